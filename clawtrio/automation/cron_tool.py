"""The `cron` tool: a conversation's own jobs, which run with that conversation's rights."""

from datetime import tzinfo
from typing import Any

from msgspec.structs import replace

from clawtrio.automation.cron import Cron
from clawtrio.automation.cron_tool_schema import Request
from clawtrio.automation.jobs import AgentTurn, At, Creator, Every, Expression, Job
from clawtrio.automation.times import format_duration, format_moment, interval_ms, moment_ms, zone_of
from clawtrio.automation.turns import agent_of, own_session
from clawtrio.clock import now_ms
from clawtrio.runtime.turn.tools.reach import sees_all_sessions
from clawtrio.session_key import SessionKey
from clawtrio.tools.tool import Context, ToolError

MIN_INTERVAL_MS = 60_000
SHOWN_RUNS = 10
SHOWN_CHARS = 300


async def answer(cron: Cron, context: Context, asked: Request) -> object:
    jobs = await cron.jobs()
    me = _creator(context, jobs)
    mine = [job for job in jobs if _may_see(context, me, job)]
    zone = zone_of(asked.tz or context.config.agents.defaults.user_timezone)
    if asked.action == "list":
        return {"jobs": [_shown(job, zone) for job in mine]}
    if asked.action == "add":
        if not cron.enabled:
            raise ToolError("Jobs do not run on this gateway (cron.enabled is false).")
        if not (asked.text and (schedule := _schedule(asked, zone))):
            raise ToolError("Give text, and one of at, every and cron.")
        fields: dict[str, Any] = {
            "agentId": context.caller.agent_id,
            "enabled": asked.enabled,
            "deleteAfterRun": True,
        }
        fields |= {"schedule": schedule, "wakeMode": "now", "payload": _payload(asked.text, bool(asked.task))}
        return _shown(await cron.add(fields, me), zone)
    # Another person's job looks like one that does not exist.
    if not (job := next((job for job in mine if job.id == (asked.id or "").strip()), None)):
        raise ToolError("There is no job with that id here. The action list shows the ids.")
    match asked.action:
        case "update":
            return _shown(await cron.update(job.id, _patch(job, asked, zone), me), zone)
        case "remove":
            return {"removed": await cron.remove(job.id)}
        case "run":
            # The run's end is not awaited: a reminder's turn queues behind this one.
            await cron.run_now(job.id, force=True)
            return {"status": "started"}
        case "runs":
            return [
                {
                    "at": format_moment(run.run_at_ms or 0, zone),
                    "status": run.status,
                    "result": (run.error or run.summary or "")[:SHOWN_CHARS],
                }
                for run in await cron.runs(job.id, SHOWN_RUNS)
            ]


def _creator(context: Context, jobs: list[Job]) -> Creator:
    """What a task schedules belongs to the conversation that asked for the task."""
    caller = context.caller
    parents = (job.creator for job in jobs if own_session(context.config, job) == caller.session_key)
    parent = next(filter(None, parents), None)
    key = parent.session_key if parent else caller.session_key
    return Creator(key, caller.address, replace(caller.rights, hops=0))


def _may_see(context: Context, me: Creator, job: Job) -> bool:
    config, caller = context.config, context.caller
    if agent_of(config, job) != caller.agent_id:
        return False
    if job.creator and (job.creator.session_key, job.creator.address) == (me.session_key, me.address):
        return True
    in_group = SessionKey.parse(me.session_key).is_group
    return (
        caller.seat.is_owner and not in_group and sees_all_sessions(config, caller, context.place.sandboxed)
    )


def _schedule(asked: Request, zone: tzinfo) -> dict[str, Any] | None:
    if len([given for given in (asked.at, asked.every, asked.cron) if given]) > 1:
        raise ToolError("Give only one of at, every and cron.")
    now = now_ms()
    if asked.at:
        if (due := moment_ms(asked.at, zone, now)) < now - 60_000:
            raise ToolError(f"That time has passed: it is {format_moment(now, zone)}.")
        return {"kind": "at", "atMs": due}
    if asked.every:
        if (length := interval_ms(asked.every)) < MIN_INTERVAL_MS:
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
    return patch


def _shown(job: Job, zone: tzinfo) -> dict[str, object]:
    match job.schedule:
        case At():
            schedule = "once"
        case Every(length):
            schedule = f"every {format_duration(length)}"
        case Expression(expr):
            schedule = f"{expr} ({job.state.time_zone})"
    due = job.state.next_run_at_ms
    shown = {
        "id": job.id,
        "text": job.text[:SHOWN_CHARS],
        "task": isinstance(job.payload, AgentTurn),
        "schedule": schedule,
        "next": "disabled" if due is None else format_moment(due, zone),
        "lastError": job.state.last_error,
    }
    return {key: value for key, value in shown.items() if value}
