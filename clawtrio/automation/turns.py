"""A job's run as work for the inbox, and what is said once it has ended. These run inside a transaction."""

from sqlite3 import Connection
from typing import NamedTuple, get_args

from msgspec.structs import replace

from clawtrio.automation import system_events
from clawtrio.automation.authors import agent_of, cause_for, has_left, own_session, rights_of, role_of_job
from clawtrio.automation.jobs import AgentTurn, Isolation, Job
from clawtrio.automation.schedule import MAX_FAILURES
from clawtrio.automation.system_events import (
    SYSTEM_TURN_PROMPT,
    enqueue_before_heartbeats,
    hook_wake_session,
    system_turn,
)
from clawtrio.automation.targets import Target, addressed, heartbeat_target, holder_rights, target, tell_once
from clawtrio.conversation import ThinkingLevel
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import Options, Outcome, Request, Work
from clawtrio.journal.trace import Source, TraceStep
from clawtrio.messages import Rights
from clawtrio.person import OWNER, WEBHOOKS, Person
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.home_chats import chats_of, no_chat, person_at, session_at
from clawtrio.runtime.queue.relay import UNNAMED_OWNER, last_chat, may_write_to, relay
from clawtrio.runtime.queue.replies import as_text, lines_as_text
from clawtrio.runtime.queue.transaction import NO_CHAT, Transaction
from clawtrio.runtime.queue.waiting import late_by, with_lateness
from clawtrio.session_key import SessionKey

SUMMARY_CHARS = 2000
FULL_CHARS = 8000
AUTHOR_LEFT = "Whoever asked for this job is no longer in the household."


class CannotRun(UserError):
    """No later run would fare better, so the job is switched off."""


class Base(NamedTuple):
    """Where a job's reminder is raised and its report is left, and with which rights."""

    session_key: str
    rights: Rights
    # The chat that asked. None for a job from the API, whose answers go where the heartbeat's do.
    chat: Target | None


def base_of(tx: Transaction, job: Job) -> Base:
    config, household = tx.snapshot.config, tx.snapshot.household
    agent_id = agent_of(config, job)
    main = canonical_key(config, "main", agent_id)
    if not job.creator:
        return Base(main, holder_rights(household, agent_id), None)
    key, chat = job.creator.session_key, job.creator.address
    rights = rights_of(household, job.creator)
    person = household.person(rights.asker) if rights.home == household.home_of(rights.asker) else None
    if person and not (chat or job.creator.in_session):
        # Delegated work has no chat, so its person's own takes the place.
        chats = chats_of(tx.db, household, person)
        if own := next((each for each in chats if each.agent_id == agent_id), None):
            key = own.session_key
        chat = own.address if own else chats[0].address if chats else None
    elif household.is_main(SessionKey.parse(key)) and rights.home != household.holder(agent_id):
        # An older job was asked for when everyone shared the main session.
        channel, _, own_id = rights.asker.partition(":")
        if rights.home == WEBHOOKS:
            key = hook_wake_session(agent_id)
        elif chat and own_id:
            key = household.session_key(agent_id, channel, chat.account_id, "dm", own_id)
        elif (author := household.person(rights.home)) and author.home != household.workspace_home(agent_id):
            # It was set in the web chat, before the agent changed hands.
            key = household.own_sessions(agent_id, author)[0]
        elif rights.home == OWNER:
            key = household.owners_session(agent_id)
    # A job that a webhook or another job has set answers in a chat whose own session is not the asker's.
    reader = session_at(tx.db, household, tx.snapshot.router, chat, key) if chat else None
    return Base(key, rights, Target(chat, reader))


def is_reminder(job: Job) -> bool:
    """A reminder needs no turn, so it waits for no model and behind no other work."""
    return job.creator is not None and not isinstance(job.payload, AgentTurn)


def turn_options(turn: AgentTurn) -> Options:
    thinking = (turn.thinking or "").strip().lower() or None
    if thinking not in (None, *get_args(ThinkingLevel)):
        raise UserError(f"thinking must be one of {', '.join(get_args(ThinkingLevel))}.")
    model = (turn.model or "").strip() or None
    return Options(model=model, thinking=thinking, timeout_seconds=turn.timeout_seconds, unattended=True)


def require_author(tx: Transaction, job: Job) -> None:
    if job.creator and has_left(tx.snapshot.roster.refresh(), job.creator):
        raise CannotRun(AUTHOR_LEFT)


def check(tx: Transaction, job: Job) -> None:
    """Refuse now what would fail at every run."""
    require_author(tx, job)
    household = tx.snapshot.roster.refresh()
    agent_id = tx.snapshot.agent(agent_of(tx.snapshot.config, job)).id
    if job.creator and SessionKey.parse(job.creator.session_key).agent_id != agent_id:
        raise UserError("A job that a chat asked for stays with its agent. Add a new job for the other.")
    if job.recipient:
        _recipient(tx, job)
    if job.sending.mode == "webhook" and role_of_job(household, job) != "owner":
        raise CannotRun("Only an owner's job may deliver to a webhook.")
    if isinstance(turn := job.payload, AgentTurn):
        turn_options(turn)
        if job.sending.to and not job.sending.best_effort:
            _chat(tx, job)


def begin(tx: Transaction, job: Job, run_id: str, due_ms: int | None) -> None:
    """Queue the run, unless it was queued before. Raises UserError where it cannot run."""
    if inbox.find(tx.db, run_id) or inbox.outcome(tx.db, run_id):
        return
    check(tx, job)
    config, label, base = tx.snapshot.config, f"[cron:{job.id} {job.name}]", base_of(tx, job)
    if isinstance(job.payload, AgentTurn):
        to = _chat(tx, job)
        hint = "\nYour answer is sent to the chat as it is. If there is nothing to say, say NO_REPLY."
        work = Work(
            run_id,
            agent_of(config, job),
            own_session(config, job),
            "cron",
            f"{label} {job.text}{hint if to.address or to.parks or job.recipient else ''}",
            rights=_rights(job, base),
            options=replace(turn_options(job.payload), new_session=True),
            due_at=due_ms,
        )
        tx.enqueue(addressed(work, to, base.session_key))
    elif is_reminder(job):
        # `conclude` sends it.
        tx.record_outcome(run_id, Outcome("ok", started_at=tx.now, ended_at=tx.now))
    else:
        work = system_turn(tx, run_id, base.session_key, "cron", _rights(job, base), base.chat)
        text, options = f"System: {label} {job.text}\n{SYSTEM_TURN_PROMPT}", work.options
        work = replace(work, text=text, options=replace(options, never_waits=True), due_at=due_ms)
        enqueue_before_heartbeats(tx, work)


def stop_waiting(tx: Transaction, job: Job) -> None:
    """End a run that waits out an outage, which would otherwise be answered long after its job has gone."""
    for row in inbox.pinned(tx.db, own_session(tx.snapshot.config, job)):
        if row.work.origin == "cron" and row.pin and row.pin.told is not None:
            tx.finish([row.work], Outcome("stopped", ended_at=tx.now))


def conclude(tx: Transaction, job: Job, run_id: str, outcome: Outcome, due_ms: int | None) -> Outcome:
    """Report on a run that has ended, and return its outcome for the run log. It is safe to repeat.

    Raises CannotRun.
    """
    require_author(tx, job)
    if outcome.status == "stopped" or agent_of(tx.snapshot.config, job) not in tx.snapshot.agents:
        return outcome
    base, is_ok, late = base_of(tx, job), outcome.status == "ok", late_by(due_ms or tx.now, tx.now)
    if isinstance(job.payload, AgentTurn):
        # The time that a task takes does not make it late.
        waited_ms = (outcome.started_at or tx.now) - due_ms if due_ms else 0
        if job.recipient and is_ok:
            _pass_on(tx, job, base, run_id, outcome.text, late_by(0, waited_ms))
        elif is_ok or not job.state.tries:
            _report(tx, job, base, f"{run_id}/report", outcome, waited_ms)
        return outcome
    if job.recipient and is_ok:
        _pass_on(tx, job, base, run_id, job.text, late)
    elif _owes_its_text(job, outcome):
        to = _chat_for_notices(tx, job, base)
        _remind(tx, job, base, to, run_id, late)
        outcome = replace(outcome, parked=to.parks)
    else:
        return outcome
    return replace(outcome, status="ok", text=job.text)


def reporting_turn(db: Connection, run_id: str) -> str | None:
    """The id of the turn in which a session acts on the run's result, while that has yet to end."""
    row = inbox.find(db, f"{run_id}/report")
    return row.work.id if row and row.work.handling == "queued" else None


def why_undelivered(tx: Transaction, job: Job, outcome: Outcome) -> str | None:
    """What is known as the run ends. `refusals.py` has what a chat's service says later."""
    if outcome.parked:
        return f"The answer is parked: {NO_CHAT}"
    config = tx.snapshot.config
    if (
        outcome.status != "ok"
        or not outcome.text
        or job.recipient
        or agent_of(config, job) not in tx.snapshot.agents
    ):
        return None
    base = base_of(tx, job)
    if isinstance(job.payload, AgentTurn):
        try:
            to, session_key = _chat(tx, job), own_session(config, job)
        except UserError:
            return None
    else:
        to = _chat_for_notices(tx, job, base)
        session_key = (job.creator and to.session_key) or base.session_key
    if to.address and not tx.may_send(agent_of_key(session_key), session_key, to.address):
        return "Messages to its chat are switched off (/send or session.sendPolicy)."
    return None


def _owes_its_text(job: Job, outcome: Outcome) -> bool:
    """A system event does if its turn failed, and a reminder unless it was refused or has been given."""
    if not job.creator:
        return outcome.status == "error"
    # A reminder that an earlier release queued has had a turn, whose answer is the outcome's text.
    return bool(outcome.started_at) and not (outcome.status == "ok" and outcome.text)


def _remind(tx: Transaction, job: Job, base: Base, to: Target, run_id: str, late: str | None) -> None:
    """Send the job's own text, word for word."""
    text = with_lateness(f"Reminder: {lines_as_text(job.text)}", late)
    session_key = to.session_key or base.session_key
    agent_id = agent_of_key(session_key)
    work = Work(
        f"{run_id}/text", agent_id, session_key, "cron", "System: A reminder is due.", rights=base.rights
    )
    if not (to.address or to.parks):
        # The dashboard's chat shows what its session's transcript holds.
        return tx.say_in_session(work, text)
    if not tx.record_outcome(work.id, Outcome("ok")):
        return
    source = Source("cron", agent_id=agent_id, session_key=session_key)
    if to.address and not tx.may_send(agent_id, session_key, to.address):
        return tx.start_trace(
            work.id, source, [TraceStep("withheld", "replies to this chat are switched off")]
        )
    tx.start_trace(work.id, source, [TraceStep("answered", "with the reminder's own text")])
    tx.say(to.address or no_chat(agent_id), text, [work])
    if to.address:
        tx.enqueue(notes.sent_note(run_id, session_key, f"Reminder: {job.text}"))
    else:
        tx.address_to_holders()


def announce_stop(tx: Transaction, job: Job, run_id: str, is_refusal: bool) -> None:
    """Say that the job is switched off, and why. Someone who has left is told nothing."""
    if job.creator and has_left(tx.snapshot.household, job.creator):
        return
    base = base_of(tx, job)
    fault = "cannot run" if is_refusal else f"failed {MAX_FAILURES} times in a row"
    cause = job.state.last_error
    if not is_refusal:
        cause = cause_for(role_of_job(tx.snapshot.household, job), cause)
    text = f'The job "{job.name}" {fault}, so I have switched it off. {cause}'
    to = _chat_for_notices(tx, job, base)
    tell_once(tx, notes.note(f"{run_id}/stopped", base.session_key, text), to, as_text(text))
    may_send = to.address and tx.may_send(agent_of(tx.snapshot.config, job), base.session_key, to.address)
    if may_send and _is_owners_chat(tx, to):
        tx.record_outcome(_stop_id(job), Outcome("ok"))


def was_stop_announced(db: Connection, job: Job) -> bool:
    """Whether `announce_stop` has told the owner, who then needs no alert."""
    return inbox.outcome(db, _stop_id(job)) is not None


def _stop_id(job: Job) -> str:
    return f"cron/{job.id}/{job.state.last_run_at_ms}/owner-told"


def announce_retry(tx: Transaction, job: Job, run_id: str) -> None:
    """Tell the chat that asked for a job that it has failed. The owner's own chat gets an alert instead."""
    base = base_of(tx, job)
    if base.chat and not _is_owners_chat(tx, base.chat):
        cause = cause_for("member", job.state.last_error)
        text = f'The job "{job.name}" failed, and I will try it again. {cause}'
        tell_once(tx, notes.note(f"{run_id}/retried", base.session_key, text), base.chat, as_text(text))


def _is_owners_chat(tx: Transaction, to: Target) -> bool:
    reader = to.address and person_at(tx.db, tx.snapshot.household, to.address)
    return bool(reader and reader[0] == tx.snapshot.household.owner)


def _chat_for_notices(tx: Transaction, job: Job, base: Base) -> Target:
    try:
        return base.chat or heartbeat_target(tx, agent_of(tx.snapshot.config, job))
    except UserError:
        return Target()


def _recipient(tx: Transaction, job: Job) -> Person:
    household = tx.snapshot.household
    if not (person := household.person(job.recipient or "")):
        raise CannotRun("The person whom it is for is no longer in the household.")
    if not may_write_to(role_of_job(household, job), person):
        raise CannotRun("Its author may not write to the person whom it is for.")
    settings = tx.snapshot.config.tools.message
    if not (settings.allow_cross_context_send or settings.cross_context.allow_within_provider):
        raise CannotRun("Sending to another chat is off (tools.message.crossContext.allowWithinProvider).")
    return person


def _pass_on(tx: Transaction, job: Job, base: Base, run_id: str, text: str, late: str | None) -> None:
    """Send a reminder, or a task's answer, to the person whom it was set for."""
    person, asker = _recipient(tx, job), base.rights.asker or OWNER
    if not text or inbox.outcome(tx.db, sent_id := f"{run_id}/passed-on"):
        return
    author = tx.snapshot.household.person(asker)
    is_task = isinstance(job.payload, AgentTurn)
    heading = f"{'From' if is_task else 'Reminder from'} {author.name if author else UNNAMED_OWNER}"
    heading += f" ({late} late)" if late else ""
    request = Request(run_id, person.name, base.session_key, asker, base.chat.address if base.chat else None)
    try:
        relay(tx, request, last_chat(tx, person), heading, text, is_markdown=is_task)
    except UserError as refusal:
        raise CannotRun(str(refusal)) from None
    tx.record_outcome(sent_id, Outcome("ok"))


def _report(tx: Transaction, job: Job, base: Base, work_id: str, outcome: Outcome, waited_ms: int) -> None:
    how = job.isolation or Isolation()
    limit = FULL_CHARS if how.post_to_main_max_chars is None else how.post_to_main_max_chars
    answer = notes.answer_of(outcome) if _delivers(job) else outcome.text
    if not (result := answer[: limit if how.post_to_main_mode == "full" else SUMMARY_CHARS]):
        return
    if (failed := outcome.status == "error") and not outcome.over_budget:
        result = cause_for(role_of_job(tx.snapshot.household, job), result) or ""
    text = f"{how.post_to_main_prefix or 'Cron'}{' (error)' if failed else ''}: {result}"
    if _answers_in_session(job, base):
        # The web chat shows a transcript, which a note reaches only with the session's next turn.
        asked = f"System: The job {job.name} has run."
        work = Work(
            work_id, agent_of_key(base.session_key), base.session_key, "cron", asked, rights=base.rights
        )
        tx.say_in_session(work, as_text(f'The job "{job.name}" failed. {result}') if failed else answer)
    # A `delivery` says all that is to be sent, so no turn follows that might send more.
    elif job.wake_mode == "now" and not (failed or job.delivery or _delivers(job)):
        work = system_turn(tx, work_id, base.session_key, "cron", _rights(job, base), base.chat)
        text = f"System: {text}\n{SYSTEM_TURN_PROMPT}"
        enqueue_before_heartbeats(tx, replace(work, text=text, due_at=tx.now - waited_ms))
    else:
        system_events.add_context(tx, notes.note(work_id, base.session_key, text))


def _answers_in_session(job: Job, base: Base) -> bool:
    """Whether it was set in the web chat or through the API, and names no other chat."""
    is_in_session = base.chat and not base.chat.address and SessionKey.parse(base.session_key).is_chat
    return bool(is_in_session) and _delivers(job) and not (job.sending.to or job.recipient)


def _delivers(job: Job) -> bool:
    return isinstance(job.payload, AgentTurn) and job.sending.mode == "announce"


def _rights(job: Job, base: Base) -> Rights:
    """Those of the job's own turn. What that turn starts or schedules inherits them."""
    if (allowed := job.payload.tools_allow) is None:
        return base.rights
    return replace(base.rights, job_tools=(*base.rights.job_tools, allowed))


def _chat(tx: Transaction, job: Job) -> Target:
    sending = job.sending
    if job.recipient or not _delivers(job):
        return Target()
    # Only an owner's words go to a chat named by its id.
    is_aimed = sending.to and role_of_job(tx.snapshot.household, job) == "owner"
    if not is_aimed and (own := base_of(tx, job).chat):
        return own
    try:
        agent_id, thread = agent_of(tx.snapshot.config, job), str(sending.thread_id or "")
        to = target(tx, agent_id, sending.channel, sending.to, sending.account_id, thread)
        if not (to.address or to.parks):
            raise UserError("There is no chat to deliver to. Give the job --channel and --to.")
    except UserError:
        if sending.best_effort:
            return Target()
        raise
    return to
