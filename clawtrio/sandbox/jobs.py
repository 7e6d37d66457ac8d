"""Slow work that many turns may wait for, and that goes on when they give up."""

from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

import trio

from clawtrio.errors import UserError

T = TypeVar("T")


class _Job(Generic[T]):
    def __init__(self) -> None:
        self.done = trio.Event()
        self.result: list[T] = []
        self.failure = "The sandbox is shutting down."


class SharedJobs(Generic[T]):
    """Background jobs by key. Callers with the same key share one run and its result."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._running: dict[str, _Job[T]] = {}

    async def join(self, key: str, work: Callable[[], Awaitable[T]]) -> T:
        """Start `work` unless the job `key` is under way, and share that job's outcome."""
        job = self._running.get(key)
        if job is None:
            job = self._running[key] = _Job()
            self._nursery.start_soon(self._run, key, job, work)
        await job.done.wait()
        if not job.result:
            raise UserError(job.failure)
        return job.result[0]

    async def _run(self, key: str, job: _Job[T], work: Callable[[], Awaitable[T]]) -> None:
        try:
            job.result.append(await work())
        except (UserError, OSError) as error:
            job.failure = str(error)
        finally:
            del self._running[key]
            job.done.set()
