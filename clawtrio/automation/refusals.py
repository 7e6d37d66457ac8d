"""Runs whose answer did not reach its chat. A service refuses a message only after the run has ended.

The owner may then retry the parked message, so a run's record can change twice.
"""

import logging
from collections import deque
from collections.abc import Callable, Container
from functools import partial
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio.automation import run_log
from clawtrio.automation.job_list import Advance, JobList
from clawtrio.automation.jobs import Change, Job
from clawtrio.automation.schedule import is_spent, with_result
from clawtrio.automation.status import standing
from clawtrio.journal import outbox
from clawtrio.runtime.queue.work_queue import WorkQueue

log = logging.getLogger(__name__)

MAX_ROWS = 1000
MAX_SPENT = 50


class Refusals:
    """Brings the runs' records in line with the outbox. That keeps a refusal, so a crash loses none."""

    def __init__(
        self, queue: WorkQueue, jobs: JobList, publish: Callable[[Change], None], wake: Callable[[], None]
    ) -> None:
        """`wake` has `record` called."""
        # The one-off jobs that their run has removed. One comes back if its chat refuses the text.
        self.spent: deque[Job] = deque(maxlen=MAX_SPENT)
        self._queue = queue
        self._jobs = jobs
        self._publish = publish
        self._wake = wake
        # The runs whose refusal is on record, and whether the outbox may hold another.
        self._recorded: set[str] = set()
        self._may_have_more = True
        # The runs of which a reply has just been sent. It may be one that was parked.
        self._sent: deque[str] = deque(maxlen=MAX_ROWS)
        queue.on_parked_changed.append(self.look_again)
        queue.on_reply_sent.append(self._note_sent)

    def look_again(self) -> None:
        self._may_have_more = True
        self._wake()

    def _note_sent(self, reply: outbox.Row) -> None:
        if run_ids := _runs_of(reply):
            self._sent.extend(run_ids)
            self.look_again()

    async def record(self, running: Container[str]) -> None:
        """The caller holds the jobs. `running` has the ids of those whose run has no record yet."""
        if not self._may_have_more:
            return
        self._may_have_more = False
        sent = set(self._sent)
        self._sent.clear()
        refused = await self._queue.read(_refused_runs)
        self._recorded.intersection_update(refused)
        for run_id in (refused.keys() - self._recorded) | (sent - refused.keys()):
            if (job_id := run_id.split("/")[1]) in running:
                # The end of its run looks again.
                self._sent.extend({run_id} & sent)
            elif run_id in refused:
                await self._amend(job_id, run_id, partial(_refused, refused[run_id]))
                self._recorded.add(run_id)
            else:
                await self._amend(job_id, run_id, _delivered)

    async def _amend(self, job_id: str, run_id: str, change: Callable[[Change], Change]) -> None:
        jobs = self._jobs
        path = run_log.path_of(jobs.store.path, job_id)
        try:
            run = await trio.to_thread.run_sync(run_log.amend, path, run_id, change)
        except OSError as error:
            log.warning("Cannot write the run log %s: %s", path, error.strerror)
            return
        if not run:
            return
        job = jobs.by_id.get(job_id) or next((each for each in self.spent if each.id == job_id), None)
        if job and job.state.last_run_at_ms == run.run_at_ms:
            job = with_result(job, run)
            advance = Advance(run, job, is_spent(job) and standing(job) == "finished")
            if advance.is_spent:
                self.spent.append(job)
            if job_id in jobs.store.checksums:
                await jobs.advance(lambda tx: advance)
            elif not advance.is_spent:
                await jobs.put(job_id, job)
        self._publish(Change(job_id=job_id, action="updated" if job_id in jobs.by_id else "removed"))


def _refused_runs(db: Connection) -> dict[str, str]:
    """The reason for each run that has a parked reply, by the run's id."""
    return {run_id: row.error or "" for row in outbox.parked(db, MAX_ROWS) for run_id in _runs_of(row)}


def _runs_of(reply: outbox.Row) -> set[str]:
    """The ids of the runs that it answers, each as `cron/<job>/<due time>`."""
    request = reply.delivery.request
    work_ids = (*reply.delivery.answers, request.id if request else "")
    return {"/".join(each.split("/")[:3]) for each in work_ids if each.startswith("cron/")}


def undelivered(run: Change, reason: str) -> Change:
    """It is no failure of the job: running it again would only add another parked reply."""
    return replace(run, status="skipped", error=reason, undelivered=True)


def _refused(reason: str, run: Change) -> Change:
    return undelivered(run, f"Its chat refused the message: {reason}") if run.status == "ok" else run


def _delivered(run: Change) -> Change:
    return replace(run, status="ok", error=None, undelivered=False) if run.undelivered else run
