"""The `cron` tool: a person's or a chat's own jobs, and the reminders that others set for them."""

from datetime import tzinfo
from typing import Any

from msgspec.structs import replace

from clawtrio.automation.authors import Asker, cause_for
from clawtrio.automation.cron import Cron
from clawtrio.automation.cron_tool_schema import Request
from clawtrio.automation.editing import asked_job
from clawtrio.automation.jobs import AgentTurn, At, Every, Expression, Job
from clawtrio.automation.schedule import MIN_ASKED_INTERVAL_MS
from clawtrio.automation.status import result_words, standing
from clawtrio.automation.times import format_duration, format_moment, interval_ms, moment_ms, zone_of
from clawtrio.clock import now_ms
from clawtrio.people.household import Household
from clawtrio.runtime.queue.relay import recipient_named
from clawtrio.tools.tool import Context, ToolError

SHOWN_RUNS = 10
SHOWN_CHARS = 300


async def answer(cron: Cron, household: Household, context: Context, asked: Request) -> object:
    asker = Asker.of_turn(household, context.caller, sandboxed=context.place.sandboxed)
    jobs, seat = await cron.jobs(), context.caller.seat
    faulty = {each.job.id: each for each in await cron.faulty()}
    me = asker.creator(jobs)
    seen = {job.id: job for job in (*jobs, *(each.job for each in faulty.values())) if asker.sees(job)}
    zone = zone_of(asked.tz or household.time_zone(seat.person))

    def shown(job: Job) -> dict[str, object]:
        if (each := faulty.get(job.id)) and each.job is job:
            return {"id": job.id, "text": asker.text_of(job)[:SHOWN_CHARS], "doesNotRun": each.problem}
        cause = cause_for(seat.role, job.state.last_error) if asker.owns(job) else None
        error = {"lastError": cause} if cause else {}
        error |= {"lastRun": "not delivered"} if job.state.last_undelivered else {}
        error |= {"next": "none, as cron is off"} if job.enabled and not cron.enabled else {}
        return (
            _shown(job, asker.text_of(job), zone)
            | error
            | asker.parties(job)
            | _their_time(household, job, zone)
        )

    if asked.action == "list":
        return {"jobs": [shown(job) for job in seen.values()]}
    if asked.action == "add":
        cron.require_enabled()
        if not (asked.text and (schedule := _schedule(asked, zone))):
            raise ToolError("Give text, and one of at, every and cron.")
        fields = asked_job(asker.agent_id, schedule, _payload(asked.text, bool(asked.task)))
        fields["enabled"] = asked.enabled
        fields |= _delivery(asked, is_task=bool(asked.task))
        named = recipient_named(household, seat.role, asked.target) if asked.target else None
        recipient = named.home if named and named.home != seat.home else None
        return shown(await cron.add(fields, me, recipient))
    # Another person's job looks like one that does not exist.
    if not (job := seen.get((asked.id or "").strip())):
        raise ToolError("There is no job with that id here. The action list shows the ids.")
    if asked.action != "remove":
        asker.require_own(job)
    match asked.action:
        case "update":
            if asked.target and household.find(asked.target) != household.person(job.recipient or seat.home):
                raise ToolError("A job stays with the person whom it is for. Remove it, and add another.")
            return shown(await cron.update(job.id, _patch(job, asked, zone), me, context.caller.session_key))
        case "remove":
            return {"removed": await cron.remove(job.id, context.caller.session_key)}
        case "run":
            asker.require_may_run(job)
            # The run's end is not awaited: its turn may need this one's session or slot.
            await cron.run_now(job.id, force=True)
            return {"status": "started"}
        case "runs":
            return [
                {
                    "at": format_moment(run.run_at_ms or 0, zone),
                    "status": result_words(run.status, run.undelivered),
                    "result": (cause_for(seat.role, run.error) or run.summary or "")[:SHOWN_CHARS],
                }
                for run in await cron.runs(job.id, SHOWN_RUNS)
            ]


def _their_time(household: Household, job: Job, zone: tzinfo) -> dict[str, object]:
    """The next run on the recipient's clock, where that differs from the one shown."""
    person, due = household.person(job.recipient or ""), job.state.next_run_at_ms
    if not person or due is None:
        return {}
    theirs = zone_of(household.time_zone(person))
    if (local := format_moment(due, theirs)) == format_moment(due, zone):
        return {}
    return {"nextForRecipient": f"{local} ({theirs})"}


def _schedule(asked: Request, zone: tzinfo) -> dict[str, Any] | None:
    if len([given for given in (asked.at, asked.every, asked.cron) if given]) > 1:
        raise ToolError("Give only one of at, every and cron.")
    now = now_ms()
    if asked.at:
        if (due := moment_ms(asked.at, zone, now)) < now - 60_000:
            raise ToolError(f"That time has passed: it is {format_moment(now, zone)}.")
        return {"kind": "at", "atMs": due}
    if asked.every:
        if (length := interval_ms(asked.every)) < MIN_ASKED_INTERVAL_MS:
            raise ToolError("The shortest interval is 1m.")
        return {"kind": "every", "everyMs": length}
    if asked.cron:
        if len(asked.cron.split()) > 5:
            raise ToolError("Give five fields: minute, hour, day, month and weekday.")
        return {"kind": "cron", "expr": asked.cron, "tz": None if zone is zone_of(None) else str(zone)}
    return None


def _payload(text: str, task: bool) -> dict[str, Any]:
    if task:
        return {"kind": "agentTurn", "message": text, "deliver": True}
    return {"kind": "systemEvent", "text": text}


def _patch(job: Job, asked: Request, zone: tzinfo) -> dict[str, Any]:
    patch: dict[str, Any] = {}
    if isinstance(job.schedule, Expression) and not (asked.at or asked.every):
        if asked.tz:
            asked = replace(asked, cron=asked.cron or job.schedule.expr)
        else:
            zone = zone_of(job.schedule.tz)
    if schedule := _schedule(asked, zone):
        patch = {"schedule": schedule, "enabled": True}
    if asked.enabled is not None:
        patch["enabled"] = asked.enabled
    is_task = isinstance(job.payload, AgentTurn)
    if asked.text or asked.task not in (None, is_task):
        patch["payload"] = _payload(asked.text or job.text, is_task if asked.task is None else asked.task)
        if is_task and asked.task is not False:
            del patch["payload"]["deliver"]
        if job.creator:
            patch["name"] = None
    return patch | _delivery(asked, is_task=is_task if asked.task is None else asked.task)


def _delivery(asked: Request, *, is_task: bool) -> dict[str, Any]:
    if asked.delivery == "none" and (asked.target or not is_task):
        raise ToolError("Only a task of your own can go undelivered. Leave delivery out.")
    return {"delivery": {"mode": asked.delivery}} if asked.delivery and is_task else {}


def _shown(job: Job, text: str, zone: tzinfo) -> dict[str, object]:
    match job.schedule:
        case At():
            schedule = "once"
        case Every(length):
            schedule = f"every {format_duration(length)}"
        case Expression(expr):
            schedule = f"{expr} ({job.state.time_zone})"
    due, never = job.state.next_run_at_ms, "finished" if standing(job) == "finished" else "disabled"
    shown = {
        "id": job.id,
        "text": text[:SHOWN_CHARS],
        "task": isinstance(job.payload, AgentTurn),
        "delivery": job.delivery and job.delivery.mode,
        "schedule": schedule,
        "next": never if due is None else format_moment(due, zone),
    }
    return {key: value for key, value in shown.items() if value}
