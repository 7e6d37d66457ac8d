"""Runs the journal's transactions on one thread, so that concurrent commits share one fsync.

A step is all or nothing. Once `commit` has returned, it survives a power cut. Once `run` has
returned, it survives the death of the process, and a power cut too after any later `commit` that writes.
"""

import logging
import sqlite3
import threading
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import trio

from clawtrio.batching import wait_out, when_idle
from clawtrio.journal.damage import user_error_for
from clawtrio.journal.schema import open_for_writing, sync_log, wipe_deleted

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
Step = Callable[Concatenate[sqlite3.Connection, P], T]

STEP_TIMEOUT_SECONDS = 60


class StorageError(Exception):
    """The step may not have been stored, so nothing may be acknowledged on the strength of it."""


def _log_and_drop(error: Exception) -> bool:
    log.error("A record was not stored in the journal: %s", error)
    return True


class _Job:
    """One step that waits for the journal's thread, and then its result."""

    __slots__ = ("done", "durable", "error", "is_alone", "on_failure", "result", "step")

    def __init__(self, step: Callable[[sqlite3.Connection], Any], durable: bool) -> None:
        self.step = step
        self.durable = durable
        # Set if nobody waits for the step: see `Journal.post`.
        self.on_failure: Callable[[Exception], bool] | None = None
        # It runs outside a transaction.
        self.is_alone = False
        self.done = trio.Event()
        self.result: Any = None
        self.error: Exception | None = None


class Journal:
    """The open journal. Each method runs a `step`, a function of the connection, on the journal's thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Why the last write failed, until one succeeds.
        self.problem: str | None = None
        self.on_problem: Callable[[], None] = lambda: None
        # This list is bounded by the number of tasks: each waits for its job, and a turn posts only a few.
        self._waiting: list[_Job] = []
        # Whether a task waits for one of them. Posted steps alone are not handed over.
        self._is_awaited = False
        # Posted steps that failed and may not be dropped. They are few, as no turn can end while one is here.
        self._overdue: list[_Job] = []
        self._batches: SimpleQueue[list[_Job] | None] = SimpleQueue()
        self._busy = False
        self._closed = trio.Event()
        self._closing = False
        self._syncing = True

    async def __aenter__(self) -> Self:
        db = await trio.to_thread.run_sync(open_for_writing, self.path)
        token = trio.lowlevel.current_trio_token()
        threading.Thread(target=self._serve, args=(db, token), name="journal", daemon=True).start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing = True
        self._hand_over()
        self._batches.put(None)
        with trio.move_on_after(STEP_TIMEOUT_SECONDS, shield=True):
            await self._closed.wait()

    async def commit(self, step: Step[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `step` and wait until what it wrote is on the disk."""
        return cast(T, await self._perform(_Job(lambda db: step(db, *args, **kwargs), durable=True)))

    async def run(self, step: Step[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `step` with no fsync of its own: for reads, and writes that may be done again."""
        return cast(T, await self._perform(_Job(lambda db: step(db, *args, **kwargs), durable=False)))

    def post(
        self,
        step: Callable[[sqlite3.Connection], object],
        on_failure: Callable[[Exception], bool] = _log_and_drop,
    ) -> None:
        """Have `step` run ahead of the next step that someone waits for, and in the same transaction.

        `on_failure` runs on the journal's thread, before that next step. It may block, but must not raise. It
        returns whether the step may be dropped. If not, no commit or sync succeeds until the step is stored.
        """
        job = _Job(step, durable=False)
        job.on_failure = on_failure
        self._waiting.append(job)

    async def sync(self) -> None:
        """Make all earlier steps survive a power cut. It needs no room on the disk."""
        try:
            await self._perform_alone(self._sync_blocking)
        except OSError as error:
            raise StorageError(f"{self.path} cannot be synced ({error.strerror}). Check the disk.") from error

    async def scrub(self) -> None:
        """Leave no byte of a deleted row in the journal's files. Other steps wait meanwhile."""
        await self._perform_alone(wipe_deleted)

    async def _perform_alone(self, step: Callable[[sqlite3.Connection], None]) -> None:
        job = _Job(step, durable=True)
        job.is_alone = True
        await self._perform(job)

    async def _perform(self, job: _Job) -> Any:
        if self._closing:
            raise StorageError(f"{self.path} has been closed")
        self._waiting.append(job)
        is_first, self._is_awaited = not self._is_awaited, True
        if not self._busy:
            self._busy = True
            when_idle(self._hand_over)
        # A cancelled caller waits on, to learn what it stored and wake its readers. Only the first caller of
        # a batch sets a timer, since one warning of a hung disk is enough.
        if is_first:
            with trio.move_on_after(STEP_TIMEOUT_SECONDS, shield=True):
                await job.done.wait()
            if not job.done.is_set():
                # Giving up would not withdraw the step: it would be stored later, with nobody woken.
                log.error("The disk holding %s has not answered for a minute. Still waiting", self.path)
                await job.done.wait()
        else:
            await wait_out(job.done, STEP_TIMEOUT_SECONDS)
        if job.error and _is_the_files_fault(job.error):
            raise StorageError(str(user_error_for(self.path, job.error))) from job.error
        if job.error:
            raise job.error
        return job.result

    def _hand_over(self) -> None:
        if self._waiting:
            self._batches.put(self._waiting)
            self._waiting, self._is_awaited = [], False

    def _wake(self, batch: list[_Job]) -> None:
        for job in batch:
            job.done.set()
        if self.problem:
            self.on_problem()
        self._busy = self._is_awaited
        if self._busy:
            when_idle(self._hand_over)

    def _serve(self, db: sqlite3.Connection, token: trio.lowlevel.TrioToken) -> None:
        while batch := self._batches.get():
            if together := [job for job in batch if not job.is_alone]:
                self._transact(db, together)
            for job in batch:
                if job.is_alone:
                    self._run_alone(db, job)
            token.run_sync_soon(self._wake, batch)
        db.close()
        token.run_sync_soon(self._closed.set)

    def _sync_blocking(self, db: sqlite3.Connection) -> None:
        if self._overdue:
            self._transact(db, [job := _Job(lambda db: None, durable=True)])
            if job.error:
                raise job.error
        sync_log(self.path)

    def _run_alone(self, db: sqlite3.Connection, job: _Job) -> None:
        try:
            job.result = job.step(db)
        except Exception as error:
            job.error = error

    def _transact(self, db: sqlite3.Connection, batch: list[_Job]) -> None:
        try:
            durable = any(job.durable for job in batch)
            if durable != self._syncing:
                db.execute("PRAGMA synchronous = FULL" if durable else "PRAGMA synchronous = NORMAL")
                self._syncing = durable
            changes = db.total_changes
            with db:
                db.execute("BEGIN IMMEDIATE")
                for job in self._overdue + batch if durable else batch:
                    job.result = job.step(db)
            if durable:
                self._overdue.clear()
            if self.problem and db.total_changes > changes:
                self.problem = None
                log.info("The journal can be written again")
        except Exception as error:
            if len(batch) == 1:
                (job := batch[0]).error = error
                self._note_fault(error)
                if job.on_failure and not job.on_failure(error) and _is_the_files_fault(error):
                    self._overdue.append(job)
                return
            # All was rolled back. Steps touch only the database, so each can be tried again alone.
            for job in batch:
                self._transact(db, [job])

    def _note_fault(self, error: Exception) -> None:
        if _is_the_files_fault(error) and (problem := str(user_error_for(self.path, error))) != self.problem:
            self.problem = problem
            log.error("%s Until then, no message is accepted.", problem)


def _is_the_files_fault(error: Exception) -> bool:
    """Whether the disk or the file failed. Other errors, such as a broken constraint, are the step's own."""
    return isinstance(error, sqlite3.OperationalError) or type(error) is sqlite3.DatabaseError
