"""How a job stands, in the words that the dashboard, the command line and the `cron` tool show. No I/O."""

from typing import Literal

from clawtrio.automation.jobs import At, Job, Status
from clawtrio.automation.schedule import MAX_FAILURES

Standing = Literal["scheduled", "running", "paused", "finished", "switched off"]


def standing(job: Job) -> Standing:
    """A person pauses a job. The scheduler switches off one that keeps failing, or that cannot run."""
    state = job.state
    if state.running_at_ms:
        return "running"
    if job.enabled:
        return "scheduled"
    last_run = state.last_run_at_ms or 0
    if state.last_status == "error":
        by_itself = state.failures >= MAX_FAILURES or job.updated_at_ms <= last_run
        return "switched off" if by_itself else "paused"
    has_run = isinstance(job.schedule, At) and state.last_status and last_run >= job.schedule.at_ms
    return "finished" if has_run else "paused"


def is_waiting(job: Job, now_ms: int) -> bool:
    """Whether it is due and has not started, as behind other overdue jobs."""
    due = job.state.next_run_at_ms
    return standing(job) == "scheduled" and due is not None and due <= now_ms


def result_words(status: Status | None, undelivered: bool) -> str | None:
    return "not delivered" if undelivered else status
