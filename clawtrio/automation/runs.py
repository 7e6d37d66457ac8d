"""One run of a job, and the transaction that ends it."""

import uuid
from typing import NamedTuple

import trio
from msgspec.structs import replace

from clawtrio.automation import refusals, turns
from clawtrio.automation.job_list import Advance
from clawtrio.automation.jobs import At, Change, Job, Status
from clawtrio.automation.schedule import MAX_FAILURES, after_run, is_spent, with_result
from clawtrio.clock import now_ms
from clawtrio.journal.records import Outcome
from clawtrio.runtime.queue.transaction import Transaction

_STATUS: dict[str, Status] = {"ok": "ok", "error": "error", "stopped": "skipped"}


class Run:
    """A run that is under way, with its job as it was at the start. One that is forced has no due time."""

    def __init__(self, job: Job, due_ms: int | None) -> None:
        self.job = job
        self.due_ms = due_ms
        self.id = f"cron/{job.id}/{uuid.uuid4() if due_ms is None else due_ms}"
        # Lateness counts from here, also for a retry.
        self.first_due_ms = due_ms and (job.state.first_due_at_ms or due_ms)
        self.started_ms = now_ms()
        self.ended = trio.Event()


class Result(NamedTuple):
    """How a run went."""

    outcome: Outcome
    # Why the job's webhook did not take it.
    post_error: str | None = None
    # No later run would fare better.
    cannot_run: bool = False


def entry_of(run: Run, outcome: Outcome) -> Change:
    failed, text = outcome.status == "error", outcome.text[: turns.SUMMARY_CHARS] or None
    # A cap that holds until midnight does not count towards switching a job off.
    skipped = outcome.over_budget and not isinstance(run.job.schedule, At)
    return Change(
        job_id=run.job.id,
        action="finished",
        status="skipped" if skipped else _STATUS[outcome.status],
        error=text if failed else None,
        summary=None if failed else text,
        notice=outcome.notice,
        run_at_ms=outcome.started_at or run.started_ms,
        duration_ms=max(0, outcome.ended_at - outcome.started_at) if outcome.started_at else 0,
        run_id=run.id,
    )


def finish(tx: Transaction, run: Run, result: Result, job: Job | None) -> Advance:
    """Send what the run owes, and move on its `job`, which is as it stands now. Raises CannotRun."""
    outcome = result.outcome
    if not result.cannot_run:
        outcome = turns.conclude(tx, run.job, run.id, outcome, run.first_due_ms)
    entry = replace(entry_of(run, outcome), ts=tx.now)
    if reason := turns.why_undelivered(tx, run.job, outcome):
        entry = refusals.undelivered(entry, reason)
    if result.post_error:
        status = entry.status if run.job.sending.best_effort else "error"
        entry = replace(entry, status=status, error=entry.error or result.post_error)
    if not job:
        return Advance(entry, None)

    after = with_result(job, entry)
    # What was changed during the run holds: another author, or another schedule.
    if cannot_run := result.cannot_run and job.creator == run.job.creator:
        after = replace(after, enabled=False, state=replace(after.state, next_run_at_ms=None))
    elif entry.status and job.schedule == run.job.schedule:
        after = after_run(after, entry.status, run.due_ms, tx.now, in_outage=outcome.in_outage)
    has_ended = job.enabled and not after.enabled
    if has_ended and (cannot_run or after.state.failures >= MAX_FAILURES):
        turns.announce_stop(tx, after, run.id, cannot_run)
    elif after.enabled and entry.status == "error" and job.state.last_status != "error":
        turns.announce_retry(tx, after, run.id)
    entry = replace(entry, next_run_at_ms=after.state.next_run_at_ms)
    return Advance(entry, after, has_ended and is_spent(after))
