"""Listing, adding, changing and removing jobs, for the API, the `cron` tool and the reminders."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.automation import run_log, turns
from clawtrio.automation.authors import agent_of, creator_after, own_session
from clawtrio.automation.editing import new_job, patched
from clawtrio.automation.job_list import JobList
from clawtrio.automation.jobs import AgentTurn, Change, Creator, Job
from clawtrio.automation.runs import Run
from clawtrio.automation.schedule import planned
from clawtrio.automation.scheduler import Scheduler
from clawtrio.automation.store import Faulty
from clawtrio.clock import now_ms
from clawtrio.conversation import ThinkingLevel
from clawtrio.errors import UserError
from clawtrio.ports import ModelError
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots

MAX_JOBS = 1000
MAX_JOBS_OF_A_SESSION = 50


class UnknownJob(UserError):
    def __init__(self, job_id: str) -> None:
        super().__init__(f"unknown cron job id: {job_id[:100]}")


class Overview(msgspec.Struct, frozen=True, rename="camel"):
    """The result of `cron.status`."""

    enabled: bool
    store_path: str
    jobs: int
    next_wake_at_ms: int | None
    problems: list[str]


class Cron:
    """The jobs and their scheduler. A method that raises UserError has changed nothing."""

    def __init__(
        self,
        snapshots: Snapshots,
        queue: WorkQueue,
        nursery: trio.Nursery,
        path: Callable[[], Path],
        publish: Callable[[str, Change], None],
    ) -> None:
        self._snapshots = snapshots
        self._queue = queue
        self._path = path
        self._publish = partial(publish, "cron")
        self._jobs = JobList(queue, path)
        self.scheduler = Scheduler(snapshots, queue, nursery, self._jobs, self._publish)

    @property
    def enabled(self) -> bool:
        return self.scheduler.enabled

    def require_enabled(self) -> None:
        if not self.enabled:
            raise UserError("Jobs do not run on this gateway (cron.enabled is false).")

    async def jobs(self) -> list[Job]:
        """All jobs, the soonest due first."""
        async with self._jobs.current():
            shown = [self._shown(job) for job in self._jobs.by_id.values()]
        return sorted(shown, key=lambda job: job.state.next_run_at_ms or float("inf"))

    async def faulty(self) -> list[Faulty]:
        """The stored jobs whose schedule cannot be used. They can be removed, or given a new one."""
        async with self._jobs.current():
            return list(self._jobs.store.faulty.values())

    async def other_problems(self) -> list[str]:
        """What is wrong with the file, besides the `faulty` jobs."""
        async with self._jobs.current():
            return self._jobs.store.other_problems

    async def overview(self) -> Overview:
        try:
            jobs, problems = await self.jobs(), self._jobs.store.problems
        except UserError as error:
            jobs, problems = [], [str(error)]
        due = jobs[0].state.next_run_at_ms if jobs and self.enabled else None
        return Overview(self.enabled, str(self._jobs.store.path), len(jobs), due, problems)

    async def thinking_notices(self) -> list[str]:
        """One for each job whose model does not have the thinking level that the job asks for."""
        snapshot, notices = self._snapshots.current, []
        for job in list(self._jobs.by_id.values()):
            if isinstance(job.payload, AgentTurn) and job.payload.thinking:
                with suppress(ModelError, UserError):
                    options = turns.turn_options(job.payload)
                    agent_id = agent_of(snapshot.config, job)
                    levels = await snapshot.models.thinking_levels(agent_id, options.model)
                    if shortfall := levels.shortfall(cast(ThinkingLevel, options.thinking or "off")):
                        notices.append(f'The job "{job.name}": {shortfall}')
        return notices

    async def add(
        self, fields: Mapping[str, Any], creator: Creator | None = None, recipient: str | None = None
    ) -> Job:
        return await self._insert(new_job(fields, now_ms(), creator, recipient))

    async def restore(self, job: Job) -> Job:
        """Put a job back as it was before it was removed or changed. Missed runs are not made up for."""
        return await self._insert(
            planned(replace(job, state=replace(job.state, running_at_ms=None)), now_ms())
        )

    async def _insert(self, job: Job) -> Job:
        await self._queue.transact(turns.check, job, sync=False)
        async with self._jobs.current():
            self._require_room(job)
            await self._jobs.put(job.id, job)
        self._publish(Change(job_id=job.id, action="added", next_run_at_ms=job.state.next_run_at_ms))
        return job

    def _require_room(self, job: Job) -> None:
        others = [other for other in self._jobs.by_id.values() if other.id != job.id]
        if len(others) >= MAX_JOBS:
            raise UserError(f"There are {MAX_JOBS} jobs already. Remove some.")
        creators = [other.creator.session_key for other in others if other.creator]
        if job.creator and creators.count(job.creator.session_key) >= MAX_JOBS_OF_A_SESSION:
            raise UserError(f"This conversation has {MAX_JOBS_OF_A_SESSION} jobs already. Remove some.")

    async def update(
        self,
        job_id: str,
        patch: Mapping[str, Any],
        editor: Creator | None = None,
        asked_in: str | None = None,
        *,
        moved_to: Creator | None = None,
    ) -> Job:
        """`editor` is the conversation that asks, and may become the creator. `moved_to` does become it.

        See `remove` for `asked_in`.
        """
        async with self._jobs.current():
            faulty = self._jobs.store.faulty.get(job_id) if "schedule" in patch else None
            old = faulty.job if faulty else self._find(job_id)
            job = patched(old, patch, now_ms())
            if moved_to:
                job = replace(job, creator=moved_to)
                self._require_room(job)
            elif editor:
                job = replace(job, creator=creator_after(self._snapshots.current.household, old, job, editor))
            if job.enabled:
                await self._queue.transact(turns.check, job, sync=False)
            elif old.enabled:
                await self._stop_waiting(old, asked_in)
            await self._jobs.put(job.id, job)
        self._publish(Change(job_id=job.id, action="updated", next_run_at_ms=job.state.next_run_at_ms))
        return self._shown(job)

    async def remove(self, job_id: str, asked_in: str | None = None) -> bool:
        """`asked_in` is the session of the turn that asks. A task that ends its own job is not stopped."""
        async with self._jobs.current():
            if job := self._jobs.by_id.get(job_id):
                await self._stop_waiting(job, asked_in)
            elif job_id not in self._jobs.store.faulty:
                return False
            await self._jobs.put(job_id, None)
        self._publish(Change(job_id=job_id, action="removed"))
        return True

    async def run_now(self, job_id: str, *, force: bool) -> Run | None:
        """None if the job is not due. A job that is running is not started beside itself."""
        async with self._jobs.current():
            job = self._find(job_id)
            due = job.state.next_run_at_ms
            if due is not None and due > now_ms():
                due = None
            if job.id not in self.scheduler.running and (force or due is not None):
                self.scheduler.start(job, due)
            return self.scheduler.running.get(job.id)

    async def runs(self, job_id: str, limit: int) -> list[Change]:
        try:
            return await trio.to_thread.run_sync(run_log.read, run_log.path_of(self._path(), job_id), limit)
        except OSError as error:
            raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None

    async def save(self) -> None:
        """Bring `jobs.json` up to date. Until then it may hold jobs that their run has removed."""
        await self._jobs.save()

    async def _stop_waiting(self, job: Job, asked_in: str | None) -> None:
        if asked_in != own_session(self._snapshots.current.config, job):
            await self._queue.transact(turns.stop_waiting, job, sync=False)

    def _find(self, job_id: str) -> Job:
        if faulty := self._jobs.store.faulty.get(job_id):
            raise UserError(f"This job needs a new time. {faulty.problem}")
        if job_id not in self._jobs.by_id:
            raise UnknownJob(job_id)
        return self._jobs.by_id[job_id]

    def _shown(self, job: Job) -> Job:
        run = self.scheduler.running.get(job.id)
        return replace(job, state=replace(job.state, running_at_ms=run.started_ms)) if run else job
