"""Starts each job when it is due, and sees its run to the end.

A run's work id names its job and due time. The due time moves on in the transaction that ends the run and
queues what it has to say. So after a crash at any earlier step the same run is due again, the inbox knows
its id, and the scheduler merely waits for its outcome.
"""

import logging
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import trio
from msgspec.structs import replace

from clawtrio.automation import run_log, runs, turns
from clawtrio.automation.backlog import Backlog
from clawtrio.automation.job_list import JobList
from clawtrio.automation.jobs import Change, Job, Parties
from clawtrio.automation.refusals import Refusals
from clawtrio.automation.runs import Result, Run
from clawtrio.automation.schedule import brought_back
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.journal.records import Outcome
from clawtrio.runtime.queue.waiting import LATE_MS
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.supervise import supervise
from clawtrio.wakeup import Wakeup

log = logging.getLogger(__name__)

# The longest sleep. Timers ignore the wall clock, so a jump of it, or an edit of the file, is seen this late.
RECHECK_SECONDS = 60
# A clock that is behind at boot is set within minutes. One that stays behind the jobs this long is right.
TRUST_CLOCK_SECONDS = 3600
SHUTDOWN_SECONDS = 10
# More jobs than this that come due at one moment are a backlog, as overdue ones are.
MAX_TOGETHER = 10


class Scheduler:
    """The runs that are under way, and the task that starts them."""

    def __init__(
        self,
        snapshots: Snapshots,
        queue: WorkQueue,
        nursery: trio.Nursery,
        jobs: JobList,
        publish: Callable[[Change], None],
    ) -> None:
        self.running: dict[str, Run] = {}
        self._snapshots = snapshots
        self._queue = queue
        self._nursery = nursery
        self._jobs = jobs
        self._publish = publish
        self._wakeup = Wakeup()
        self._trust_clock_at = trio.current_time() + TRUST_CLOCK_SECONDS
        self._backlog = Backlog(queue, nursery, self._start_if_owed)
        self._refusals = Refusals(queue, jobs, publish, self.wake)
        jobs.on_change = self.wake

    @property
    def enabled(self) -> bool:
        config = self._snapshots.current.config
        return config.cron.enabled and config.environment.get("CLAWDBOT_SKIP_CRON") != "1"

    def wake(self) -> None:
        self._wakeup.set()

    async def run(self) -> None:
        try:
            while True:
                try:
                    async with self._jobs.current():
                        await self._follow_corrected_clock()
                        wait = await self._start_due_runs() if self.enabled else float("inf")
                        await self._refusals.record(self.running)
                except UserError as error:
                    self._jobs.report([str(error)])
                    wait = RECHECK_SECONDS
                await self._wakeup.wait(wait)
        finally:
            with trio.move_on_after(SHUTDOWN_SECONDS, shield=True):
                try:
                    await self._jobs.save()
                except UserError as error:
                    self._jobs.report([str(error)])

    def start(self, job: Job, due_ms: int | None) -> Run:
        run = self.running[job.id] = Run(job, due_ms)
        self._nursery.start_soon(self._supervise_run, run, name=f"cron {job.id}")
        return run

    async def _follow_corrected_clock(self) -> None:
        if trio.current_time() < self._trust_clock_at:
            return
        self._trust_clock_at = trio.current_time() + TRUST_CLOCK_SECONDS
        jobs = (brought_back(job, now_ms()) for job in self._jobs.by_id.values())
        if changed := {job.id: job for job in jobs if job}:
            log.warning("The clock has gone back by over a day. %d job(s) go on from now", len(changed))
            await self._jobs.put_all(changed)

    async def _start_due_runs(self) -> float:
        """Returns the seconds until the jobs have to be checked again."""
        now, by_due = now_ms(), self._jobs.by_due
        count = bisect_right(by_due, now, key=lambda each: each[0])
        owed = [each for each in by_due[:count] if not (each[1] in self.running or each in self._backlog)]
        late = sum(now - due >= LATE_MS for due, _ in owed)
        for due, job_id in owed:
            is_one_of_many = late > 1 if now - due >= LATE_MS else len(owed) - late > MAX_TOGETHER
            if is_one_of_many:
                await self._backlog.add(self._jobs.by_id[job_id], due)
            else:
                self.start(self._jobs.by_id[job_id], due)
        if count == len(by_due):
            return RECHECK_SECONDS if by_due else float("inf")
        return min(max(0, by_due[count][0] - now_ms()) / 1000, RECHECK_SECONDS)

    async def _start_if_owed(self, job_id: str, due_ms: int) -> Run | None:
        """A job of the backlog may have been changed, removed or run while it waited."""
        with suppress(UserError):
            async with self._jobs.current():
                job = self._jobs.by_id.get(job_id)
                if self.enabled and job and job.state.next_run_at_ms == due_ms and job_id not in self.running:
                    return self.start(job, due_ms)
        self.wake()
        return None

    async def _supervise_run(self, run: Run) -> None:
        self._publish(Change(job_id=run.job.id, action="started", run_at_ms=run.started_ms))
        try:
            await supervise(f"Cron job {run.job.id}", partial(self._run, run))
        finally:
            del self.running[run.job.id]
            run.ended.set()
            self._refusals.look_again()

    async def _run(self, run: Run) -> None:
        try:
            outcome = await self._outcome(run)
            await self._finish(run, Result(outcome, await self._post(run, outcome)))
        except turns.CannotRun as error:
            await self._finish(run, Result(Outcome("error", str(error)), cannot_run=True))

    async def _outcome(self, run: Run) -> Outcome:
        """Raises CannotRun."""
        try:
            # A run that is due needs no sync: a power cut that loses its work leaves it due.
            await self._queue.transact(
                turns.begin, run.job, run.id, run.first_due_ms, sync=run.due_ms is None
            )
            return await self._queue.outcome(run.id)
        except turns.CannotRun:
            raise
        except UserError as error:
            return Outcome("error", str(error))

    async def _post(self, run: Run, outcome: Outcome) -> str | None:
        """Try the job's webhook, and say why it failed. After a crash here it is posted again."""
        failed = outcome.status == "error"
        if run.job.sending.mode != "webhook" or not (failed or outcome.text):
            return None
        from clawtrio.automation.webhook import post

        await self._queue.transact(turns.require_author, run.job, sync=False)
        event = replace(runs.entry_of(run, outcome), summary=None if failed else outcome.text)
        try:
            await post(self._snapshots.current.config.cron, run.job.sending.to or "", event)
        except UserError as error:
            return str(error)
        return None

    async def _finish(self, run: Run, result: Result) -> None:
        async with self._jobs.lock:
            before = self._jobs.by_id.get(run.job.id)
            entry, job, is_spent = await self._jobs.advance(lambda tx: runs.finish(tx, run, result, before))
            path, parties = (
                run_log.path_of(self._jobs.store.path, run.job.id),
                Parties(run.job.creator, run.job.recipient),
            )
            try:
                with trio.CancelScope(shield=True):
                    await trio.to_thread.run_sync(run_log.append, path, entry, parties)
            except OSError as error:
                log.warning("Cannot write the run log %s: %s", path, error.strerror)
        if entry.status == "error":
            log.warning("Cron job %s failed: %s", run.job.id, entry.error)
            if before and job and before.enabled and not job.enabled:
                log.error("Cron job %s is switched off: %s", job.id, entry.error)
        self._publish(replace(entry, ts=None))
        if job and is_spent:
            self._refusals.spent.append(job)
            self._publish(Change(job_id=job.id, action="removed"))
