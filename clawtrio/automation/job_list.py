"""The jobs in memory, in step with `jobs.json` and with the journal.

An edit replaces the file, and then clears the journal's record of progress. A crash between the two leaves
progress that no longer fits the file, which is passed over. A run only adds to that record, so the file
lacks the latest runs until the next edit or a clean stop. After a crash, the next start reads both.
"""

import logging
from bisect import bisect_left, insort
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import trio

from clawtrio.automation import progress, run_log
from clawtrio.automation.jobs import Change, Job
from clawtrio.automation.progress import Progress
from clawtrio.automation.store import Store
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.journal.database import StorageError
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue

log = logging.getLogger(__name__)


class Advance(NamedTuple):
    """A run, and its job as that run leaves it. There is no job if it was removed meanwhile."""

    run: Change
    job: Job | None
    is_spent: bool = False


class JobList:
    """Read or change the jobs only inside `current`, or else while holding `lock`."""

    def __init__(self, queue: WorkQueue, path: Callable[[], Path]) -> None:
        self.store = Store(path())
        self.by_id: dict[str, Job] = {}
        # The due time and id of each job that has one, soonest first.
        self.by_due: list[tuple[int, str]] = []
        self.lock = trio.Lock()
        self.on_change: Callable[[], None] = lambda: None
        self._queue = queue
        self._path = path
        self._reported: list[str] = []
        self._has_progress = False

    @asynccontextmanager
    async def current(self) -> AsyncIterator[None]:
        """Hold the jobs, with any edit by hand. Raises UserError if the file cannot be used."""
        async with self.lock:
            if (path := self._path()) != self.store.path:
                with suppress(UserError):
                    await self._load_changes()
                    await self._write_if_behind()
                self.store = Store(path)
            await self._load_changes()
            self.report(self.store.problems)
            yield

    def report(self, problems: list[str]) -> None:
        """Log those that are new."""
        for problem in problems:
            if problem not in self._reported:
                log.error("%s", problem)
        self._reported = problems

    async def put(self, job_id: str, job: Job | None) -> None:
        """Add, replace or remove a job, in the file."""
        await self.put_all({job_id: job})

    async def put_all(self, changed: Mapping[str, Job | None]) -> None:
        jobs = {key: value for key, value in {**self.by_id, **changed}.items() if value}
        await trio.to_thread.run_sync(self.store.save, jobs.values(), changed.keys())
        self._replace_all(jobs)
        await self._tidy()

    async def advance(self, step: Callable[[Transaction], Advance]) -> Advance:
        """Store what `step` makes of a job, in the transaction that it runs in."""

        def record(tx: Transaction) -> Advance:
            run, job, is_spent = advance = step(tx)
            if job:
                progress.put(tx.db, Progress(self.store.checksums[job.id], job.state, run, is_spent))
            return advance

        advance = await self._queue.transact(record)
        if job := advance.job:
            self._has_progress = self.store.is_behind = True
            self._replace(job.id, None if advance.is_spent else job)
        return advance

    async def save(self) -> None:
        """Bring the file up to date, and leave nothing of any job in the journal's record."""
        async with self.current():
            await self._write_if_behind()
            await self._tidy()

    async def _load_changes(self) -> None:
        if not await trio.to_thread.run_sync(self.store.has_changed):
            return
        try:
            recorded = await self._queue.read(progress.of_all_jobs)
        except StorageError as error:
            raise UserError(str(error)) from None
        self._has_progress = bool(recorded.by_job)
        self._replace_all(await trio.to_thread.run_sync(self.store.load, now_ms(), recorded))

    async def _write_if_behind(self) -> None:
        if self.store.is_behind:
            await trio.to_thread.run_sync(self.store.save, self.by_id.values())

    async def _tidy(self) -> None:
        """What fails here is done after the next write."""
        with trio.CancelScope(shield=True), suppress(StorageError, OSError):
            if self._has_progress:
                await self._queue.transact(lambda tx: progress.clear(tx.db))
                self._has_progress = False
            await trio.to_thread.run_sync(run_log.prune, self.store.path, frozenset(self.by_id))

    def _replace_all(self, jobs: dict[str, Job]) -> None:
        self.by_id, self.by_due = jobs, sorted(filter(None, map(_place, jobs.values())))
        self.on_change()

    def _replace(self, job_id: str, job: Job | None) -> None:
        if place := _place(self.by_id.get(job_id)):
            del self.by_due[bisect_left(self.by_due, place)]
        if place := _place(job):
            insort(self.by_due, place)
        if job:
            self.by_id[job_id] = job
        else:
            self.by_id.pop(job_id, None)
        self.on_change()


def _place(job: Job | None) -> tuple[int, str] | None:
    return (job.state.next_run_at_ms, job.id) if job and job.state.next_run_at_ms is not None else None
