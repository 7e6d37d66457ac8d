"""`reminders.*`: jobs as a person sees them, with every time and state in words. A member has only theirs."""

from typing import Annotated, Literal, NamedTuple

import msgspec
import trio

from clawtrio.automation.authors import Asker, agent_of, cause_for, rights_of
from clawtrio.automation.cron import Cron
from clawtrio.automation.editing import asked_job, has_own_name, new_job
from clawtrio.automation.jobs import AgentTurn, At, Creator, Job, Status
from clawtrio.automation.reminders import Reminders
from clawtrio.automation.status import is_waiting, result_words, standing
from clawtrio.automation.time_words import UnclearTime, moment_words, read_time, schedule_words
from clawtrio.clock import now_ms
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.messages import Address
from clawtrio.people.seats import rights_of_home
from clawtrio.person import OWNER
from clawtrio.protocol import Name, Ok, Params, Shape
from clawtrio.runtime.queue.home_chats import chats_of

WEB_CHAT = "web"
SHOWN_RUNS = 10
RUN_WAIT_SECONDS = 5

Tone = Literal["good", "plain", "warn", "bad"]
Words = Annotated[str, msgspec.Meta(max_length=200)]


class PreviewParams(Params, frozen=True, kw_only=True):
    when: Words


class ReminderAddParams(PreviewParams, frozen=True, kw_only=True):
    text: str
    chat: Name | None = None


class ReminderParams(Params, frozen=True, kw_only=True):
    id: Name


class ReminderEditParams(ReminderParams, frozen=True, kw_only=True):
    text: str | None = None
    when: Words | None = None
    enabled: bool | None = None
    chat: Name | None = None


class ReminderLabel(Shape, frozen=True, kw_only=True):
    text: str
    tone: Tone = "plain"


class ReminderRow(Shape, frozen=True, kw_only=True):
    id: str
    text: str
    # Its name, where that is not just the start of its text.
    name: str | None = None
    when: str | None = None
    next: str | None = None
    last: str | None = None
    # Whose it is, and where it goes.
    facts: list[str]
    labels: list[ReminderLabel]
    # The id of its chat, which `chats` may lack. None if the caller cannot choose another.
    chat: str | None = None
    problem: str | None = None
    actions: list[Literal["edit", "run", "pause", "resume", "remove"]]


class ReminderChat(Shape, frozen=True, kw_only=True):
    id: str
    label: str


class ReminderList(Shape, frozen=True, kw_only=True):
    reminders: list[ReminderRow]
    # Where a new one can be sent. The first is the default.
    chats: list[ReminderChat]
    time_zone: str
    enabled: bool
    problems: list[str]


class TimePreview(Shape, frozen=True, kw_only=True):
    # Either the time as it was understood, or a question about it.
    when: str | None = None
    question: str | None = None


class ReminderSaved(Shape, frozen=True, kw_only=True):
    id: str
    when: str


class ReminderRun(Shape, frozen=True, kw_only=True):
    at: str
    result: str | None = None
    summary: str | None = None


class ReminderRuns(Shape, frozen=True, kw_only=True):
    runs: list[ReminderRun]


class _Chat(NamedTuple):
    label: str
    creator: Creator


async def reminders_list(call: ApiCall, params: Params) -> ReminderList:
    cron, asker = _cron(call), _asker(call)
    try:
        jobs, faulty, problems = await cron.jobs(), await cron.faulty(), await cron.other_problems()
    except UserError as error:
        jobs, faulty, problems = [], [], ["The reminders cannot be read." if call.member else str(error)]
    else:
        problems = [] if call.member else [*problems, *await cron.thinking_notices()]
    if not cron.enabled:
        problems.insert(0, "Nothing runs by itself, because cron is switched off (`cron.enabled`).")
    rows = [_faulty_row(asker, each.job, each.problem) for each in faulty if asker.sees(each.job)]
    return ReminderList(
        reminders=rows + [_row(asker, job, cron.enabled) for job in jobs if asker.sees(job)],
        chats=[ReminderChat(id=key, label=chat.label) for key, chat in (await _chats(call)).items()],
        time_zone=str(asker.zone),
        enabled=cron.enabled,
        problems=problems,
    )


async def reminders_preview(call: ApiCall, params: PreviewParams) -> TimePreview:
    zone, now = _asker(call).zone, now_ms()
    try:
        schedule = read_time(params.when, zone, now)
    except UnclearTime as question:
        return TimePreview(question=str(question))
    words = schedule_words(schedule, zone, now)
    if isinstance(schedule, At):
        return TimePreview(when=words)
    first = new_job(asked_job("", msgspec.to_builtins(schedule), {"text": words}), now).state.next_run_at_ms
    return TimePreview(when=f"{words}, starting {moment_words(first or now, zone, now)}")


async def reminders_add(call: ApiCall, params: ReminderAddParams) -> ReminderSaved:
    if not call.member:
        await call.snapshot.keep_for_owner(call.session_key("main").agent_id)
    source = await _chosen_chat(call, params.chat)
    added = await Reminders(_cron(call), _asker(call, source)).add(params.text, params.when)
    return ReminderSaved(id=added.id, when=added.when)


async def reminders_edit(call: ApiCall, params: ReminderEditParams) -> ReminderSaved:
    source = await _chosen_chat(call, params.chat) if params.chat else None
    edited = await Reminders(_cron(call), _asker(call, source)).edit(
        params.id, text=params.text, when=params.when, enabled=params.enabled, to_this_chat=bool(source)
    )
    return ReminderSaved(id=edited.id, when=edited.when)


async def reminders_remove(call: ApiCall, params: ReminderParams) -> Ok:
    await _own(call).cancel(params.id)
    return Ok(ok=True)


async def reminders_run(call: ApiCall, params: ReminderParams) -> Ok:
    _asker(call).require_may_run((await _own(call).get(params.id)).job)
    if run := await _cron(call).run_now(params.id, force=True):
        with trio.move_on_after(RUN_WAIT_SECONDS):
            await run.ended.wait()
    return Ok(ok=True)


async def reminders_runs(call: ApiCall, params: ReminderParams) -> ReminderRuns:
    asker = _asker(call)
    asker.require_own((await _own(call).get(params.id)).job)
    runs = [
        ReminderRun(
            at=moment_words(run.run_at_ms or run.ts or 0, asker.zone, now_ms()),
            result=result_words(run.status, run.undelivered),
            summary=cause_for(asker.role, run.error) or run.summary,
        )
        for run in await _cron(call).runs(params.id, SHOWN_RUNS)
    ]
    return ReminderRuns(runs=runs[::-1])


def _cron(call: ApiCall) -> Cron:
    return call.gateway.automation.cron


def _own(call: ApiCall) -> Reminders:
    return Reminders(_cron(call), _asker(call))


def _asker(call: ApiCall, source: Creator | None = None) -> Asker:
    """With no `source`, a new reminder goes to the person's own web chat."""
    household, member, key = call.snapshot.household, call.member, call.own_session()
    person = member.person if member else household.owner
    home = person.home if person else OWNER
    # Rights with no home would follow the agent to its next holder.
    rights = rights_of_home(household, home)
    return Asker(
        household,
        source or Creator(key.text, None, rights, in_session=True),
        member.person.role if member else "owner",
        home,
        person,
        reach="own" if member else "all",
        on_dashboard=True,
    )


async def _chats(call: ApiCall) -> dict[str, _Chat]:
    """The person's direct chats, the one that they last wrote in first, and then the web chat."""
    asker = _asker(call)
    own = await call.gateway.queue.read(chats_of, asker.household, asker.person) if asker.person else []
    names = [_chat_name(chat.address) for chat in own]
    chats = {
        to.chat_key: _Chat(
            name if names.count(name) == 1 else f"{name}, {to.chat_id}",
            Creator(session_key, to, asker.source.rights),
        )
        for name, (to, _, session_key) in zip(names, own, strict=True)
    }
    return chats | {WEB_CHAT: _Chat("Web chat", asker.source)}


async def _chosen_chat(call: ApiCall, chat_id: str | None) -> Creator:
    chats = await _chats(call)
    if not (chat := chats.get(chat_id or next(iter(chats)))):
        raise UserError("That is not one of your chats. Choose another.")
    return chat.creator


def _chat_of(asker: Asker, job: Job) -> str | None:
    if not (job.creator and asker.may_move(job)):
        return None
    return job.creator.address.chat_key if job.creator.address else WEB_CHAT if job.creator.in_session else ""


def _chat_name(to: Address) -> str:
    label = channel_type(to.channel).label
    return label if to.account_id == "default" else f"{label} ({to.account_id})"


def _row(asker: Asker, job: Job, cron_is_on: bool) -> ReminderRow:
    state, zone, now, stands = job.state, asker.zone, now_ms(), standing(job)
    labels = _kind_labels(asker, job)
    if stands != "scheduled":
        tones: dict[str, Tone] = {"paused": "warn", "switched off": "bad"}
        labels.append(ReminderLabel(text=stands, tone=tones.get(stands, "plain")))
    elif cron_is_on and is_waiting(job, now):
        labels.append(ReminderLabel(text="waiting its turn", tone="plain"))
    if result := result_words(state.last_status, state.last_undelivered):
        labels.append(ReminderLabel(text=result, tone=_tone(state.last_status, state.last_undelivered)))
    due, is_own = state.next_run_at_ms, asker.owns(job)
    # A one-off's `when` is its next run already, unless a failed run is to be tried again.
    has_next = cron_is_on and due is not None and job.schedule != At(due)
    row = ReminderRow(
        id=job.id,
        text=asker.text_of(job),
        name=_name(asker, job),
        when=schedule_words(job.schedule, zone, now),
        next=moment_words(due, zone, now) if due and has_next else None,
        last=moment_words(state.last_run_at_ms, zone, now) if state.last_run_at_ms and is_own else None,
        facts=_facts(asker, job),
        labels=labels,
        chat=_chat_of(asker, job),
        problem=cause_for(asker.role, state.last_error) if is_own else None,
        actions=["edit", "run"] if is_own else [],
    )
    if is_own and stands != "finished":
        row.actions.append("pause" if job.enabled else "resume")
    row.actions.append("remove")
    return row


def _faulty_row(asker: Asker, job: Job, problem: str) -> ReminderRow:
    return ReminderRow(
        id=job.id,
        text=asker.text_of(job),
        name=_name(asker, job),
        facts=_facts(asker, job),
        labels=[*_kind_labels(asker, job), ReminderLabel(text="does not run", tone="bad")],
        problem=problem,
        actions=["edit", "remove"] if asker.owns(job) else ["remove"],
    )


def _name(asker: Asker, job: Job) -> str | None:
    return job.name if has_own_name(job) and asker.owns(job) else None


def _tone(status: Status | None, undelivered: bool) -> Tone:
    return "bad" if undelivered or status == "error" else "good" if status == "ok" else "plain"


def _kind_labels(asker: Asker, job: Job) -> list[ReminderLabel]:
    """A job that is no reminder is marked, since a model works on its text."""
    if job.creator and not isinstance(job.payload, AgentTurn):
        return []
    kind = "task" if job.creator else "job"
    return [ReminderLabel(text=f"{kind} of {agent_of(asker.household.config, job)}")]


def _facts(asker: Asker, job: Job) -> list[str]:
    facts = [f"{side} {name}" for side, name in asker.parties(job).items()]
    if not (job.creator and asker.owns(job)):
        return facts
    rights = rights_of(asker.household, job.creator)
    if rights.home != asker.home and (author := asker.household.person(rights.asker)):
        facts.insert(0, f"set by {author.name}")
    if not job.recipient and job.creator.address:
        facts.append(f"to {_chat_name(job.creator.address)}")
    elif not job.recipient and job.creator.in_session:
        facts.append("to the web chat")
    return facts
