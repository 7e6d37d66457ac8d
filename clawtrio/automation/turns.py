"""A job's run as work for the inbox, and what is said once it has ended. These run inside a transaction."""

from typing import get_args

from msgspec.structs import replace

from clawtrio.automation import system_events
from clawtrio.automation.jobs import AgentTurn, Isolation, Job
from clawtrio.automation.schedule import MAX_FAILURES
from clawtrio.automation.system_events import (
    SYSTEM_TURN_PROMPT,
    context_work,
    enqueue_before_heartbeats,
    system_turn,
)
from clawtrio.automation.targets import heartbeat_target, target, tell_once
from clawtrio.config import Config, default_agent_id, normalise_agent_id
from clawtrio.conversation import ThinkingLevel
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import Options, Outcome, Work
from clawtrio.messages import Address, Rights
from clawtrio.routing import canonical_key
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.session_key import SessionKey

SUMMARY_CHARS = 2000
FULL_CHARS = 8000


def agent_of(config: Config, job: Job) -> str:
    return normalise_agent_id(job.agent_id) if job.agent_id else default_agent_id(config)


def own_session(config: Config, job: Job) -> str:
    return canonical_key(config, f"cron:{job.id}", agent_of(config, job))


def home_session(config: Config, job: Job) -> str:
    """Where a reminder is raised, and where an isolated job reports."""
    return job.creator.session_key if job.creator else canonical_key(config, "main", agent_of(config, job))


def turn_options(turn: AgentTurn) -> Options:
    thinking = (turn.thinking or "").strip().lower() or None
    if thinking not in (None, *get_args(ThinkingLevel)):
        raise UserError(f"thinking must be one of {', '.join(get_args(ThinkingLevel))}.")
    model = (turn.model or "").strip() or None
    return Options(model=model, thinking=thinking, timeout_seconds=turn.timeout_seconds, unattended=True)


def check(tx: Transaction, job: Job) -> None:
    """Refuse now what would fail at every run."""
    agent_id = tx.snapshot.agent(agent_of(tx.snapshot.config, job)).id
    if job.creator and SessionKey.parse(job.creator.session_key).agent_id != agent_id:
        raise UserError("A job that a chat asked for stays with its agent. Add a new job for the other.")
    if isinstance(turn := job.payload, AgentTurn):
        turn_options(turn)
        if turn.deliver is not False and turn.to and not turn.best_effort_deliver:
            _chat(tx, job)


def begin(tx: Transaction, job: Job, run_id: str) -> None:
    """Queue the run, unless it was queued before. Raises UserError where it cannot run."""
    if inbox.find(tx.db, run_id) or inbox.outcome(tx.db, run_id):
        return
    check(tx, job)
    config, label = tx.snapshot.config, f"[cron:{job.id} {job.name}]"
    if isinstance(job.payload, AgentTurn):
        to = _chat(tx, job)
        hint = "\nYour answer is sent to the chat as it is. If there is nothing to say, say NO_REPLY."
        work = Work(
            run_id,
            agent_of(config, job),
            own_session(config, job),
            "cron",
            f"{label} {job.text}{hint if to else ''}",
            reply_to=to,
            rights=_rights(job),
            options=replace(turn_options(job.payload), new_session=True),
        )
        tx.enqueue(work)
        return
    ask = "This reminder is due now. Give it to the user." if job.creator else SYSTEM_TURN_PROMPT
    enqueue_before_heartbeats(
        tx, replace(_home_turn(tx, job, run_id), text=f"System: {label} {job.text}\n{ask}")
    )


def conclude(tx: Transaction, job: Job, run_id: str, outcome: Outcome) -> Outcome:
    """Report on a run that has ended, and return its outcome for the run log. It is safe to repeat."""
    home = home_session(tx.snapshot.config, job)
    if outcome.status == "stopped" or agent_of(tx.snapshot.config, job) not in tx.snapshot.agents:
        return outcome
    if isinstance(job.payload, AgentTurn):
        _report(tx, job, f"{run_id}/report", outcome)
    elif job.creator and job.creator.address and (outcome.status == "error" or not outcome.text):
        # The model failed or said nothing, so the reminder's own text is sent.
        text = f"Reminder: {job.text}"
        tell_once(
            tx, context_work(f"{run_id}/plain", home, f"Sent to the chat: {text}"), job.creator.address, text
        )
        return replace(outcome, status="ok", text=text)
    return outcome


def announce_stop(tx: Transaction, job: Job, run_id: str) -> None:
    home = home_session(tx.snapshot.config, job)
    text = (
        f'The job "{job.name}" failed {MAX_FAILURES} times in a row, so I have switched it off. '
        f"The cause: {job.state.last_error}"
    )
    try:
        to = job.creator.address if job.creator else heartbeat_target(tx, home)
    except UserError:
        to = None
    tell_once(tx, context_work(f"{run_id}/stopped", home, text), to, text)


def _report(tx: Transaction, job: Job, work_id: str, outcome: Outcome) -> None:
    how = job.isolation or Isolation()
    limit = FULL_CHARS if how.post_to_main_max_chars is None else how.post_to_main_max_chars
    if not (result := outcome.text[: limit if how.post_to_main_mode == "full" else SUMMARY_CHARS]):
        return
    failed = outcome.status == "error"
    text = f"{how.post_to_main_prefix or 'Cron'}{' (error)' if failed else ''}: {result}"
    if job.wake_mode == "now" and not (failed or _delivers(job)):
        enqueue_before_heartbeats(
            tx, replace(_home_turn(tx, job, work_id), text=f"System: {text}\n{SYSTEM_TURN_PROMPT}")
        )
    else:
        system_events.add_context(tx, context_work(work_id, home_session(tx.snapshot.config, job), text))


def _home_turn(tx: Transaction, job: Job, work_id: str) -> Work:
    work = system_turn(tx, work_id, home_session(tx.snapshot.config, job), "cron", _rights(job))
    return replace(work, reply_to=job.creator.address) if job.creator else work


def _rights(job: Job) -> Rights:
    return job.creator.rights if job.creator else Rights(trusted=True)


def _delivers(job: Job) -> bool:
    turn = job.payload
    return isinstance(turn, AgentTurn) and (bool(turn.to) if turn.deliver is None else turn.deliver)


def _chat(tx: Transaction, job: Job) -> Address | None:
    turn = job.payload
    if not (isinstance(turn, AgentTurn) and _delivers(job)):
        return None
    if job.creator and not turn.to:
        return job.creator.address
    try:
        if to := target(tx, home_session(tx.snapshot.config, job), turn.channel, turn.to):
            return to
        raise UserError("There is no chat to deliver to. Give the job --channel and --to.")
    except UserError:
        if turn.best_effort_deliver:
            return None
        raise
