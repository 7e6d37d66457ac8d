"""When a job is next due, and what becomes of it after a run. No I/O: `now` is an argument."""

from datetime import datetime

from msgspec.structs import replace

from clawtrio.automation.jobs import At, Change, Every, Expression, Job, Status
from clawtrio.automation.times import MAX_MS, zone_of
from clawtrio.errors import UserError

# The wait after each failure in a row. The failure after the last of these disables the job.
BACKOFF_SECONDS = (30, 120, 600, 3600, 6 * 3600)
MAX_FAILURES = len(BACKOFF_SECONDS) + 1
# The wait before each retry of one run. The last repeats.
RETRY_SECONDS = (*BACKOFF_SECONDS, 24 * 3600)
# A job that was changed or run further in the future than this was planned by a wrong clock.
MAX_AHEAD_MS = 86_400_000
MAX_EXPRESSION_CHARS = 500
MIN_INTERVAL_MS = 1000
# The shortest interval that a chat or the dashboard may ask for.
MIN_ASKED_INTERVAL_MS = 60_000

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_due(job: Job, after_ms: int) -> int:
    """The first due time after `after_ms`. A one-off job is due at its time even when that has passed."""
    match job.schedule:
        case At(at_ms):
            return at_ms
        case Every(every_ms, anchor_ms):
            anchor = job.created_at_ms if anchor_ms is None else anchor_ms
            if anchor_ms is not None and after_ms < anchor:
                return anchor
            return min(anchor + max(1, (after_ms - anchor) // every_ms + 1) * every_ms, MAX_MS)
        case Expression() as expression:
            return _next_match(expression, after_ms)


def _next_match(schedule: Expression, after_ms: int) -> int:
    from cronsim import CronSim, CronSimError

    fields = _MACROS.get(schedule.expr.strip().lower(), schedule.expr).replace("?", "*").split()
    offset_ms = 0
    if len(fields) == 6 and fields[0] in {f"{second:{form}}" for second in range(60) for form in ("", "02")}:
        # cronsim minds daylight saving for five fields only.
        offset_ms = int(fields.pop(0)) * 1000
    start = datetime.fromtimestamp((after_ms - offset_ms) // 1000, zone_of(schedule.tz))
    problem = "it never comes"
    try:
        if len(schedule.expr) > MAX_EXPRESSION_CHARS:
            raise CronSimError(f"it is longer than {MAX_EXPRESSION_CHARS} characters")
        # In an hour that comes twice, the first matches may lie in its first pass.
        for moment in CronSim(" ".join(fields), start):
            if (due := round(moment.timestamp()) * 1000 + offset_ms) > after_ms:
                return due
    except CronSimError as error:
        problem = str(error).lower()
    raise UserError(
        f"'{schedule.expr[:60]}' cannot be used as a cron expression: {problem}. "
        "Write minute, hour, day, month and weekday, like `0 7 * * 1-5`."
    )


def planned(job: Job, now_ms: int) -> Job:
    """The job, with its next run worked out afresh."""
    if isinstance(job.schedule, Every) and job.schedule.every_ms < MIN_INTERVAL_MS:
        raise UserError("The interval is under a second. everyMs counts milliseconds.")
    due = next_due(job, now_ms)
    zone = str(zone_of(job.schedule.tz)) if isinstance(job.schedule, Expression) else None
    state = replace(job.state, time_zone=zone, failures=0, first_due_at_ms=None, tries=0)
    return replace(job, state=replace(state, next_run_at_ms=due if job.enabled else None))


def adopted(job: Job, now_ms: int) -> Job:
    """A stored job, ready to run. A due time that has passed stays, so that the run is made up for."""
    state, due = job.state, job.state.next_run_at_ms
    if isinstance(job.schedule, At) and job.schedule.at_ms > max(now_ms, state.last_run_at_ms or 0):
        # Its time is still to come, so any other due time is from before a change by hand.
        due = None
    elif isinstance(job.schedule, At) and due is None and state.last_status == "ok":
        job = replace(job, enabled=job.enabled and job.schedule.at_ms > (state.last_run_at_ms or MAX_MS))
    schedule, is_put_off = job.schedule, bool(state.failures or state.tries)
    # Clawdbot counts from each run's end, so its due times lie on no grid of ours.
    unanchored = isinstance(schedule, Every) and schedule.anchor_ms is None and not is_put_off
    if unanchored and due and next_due(job, due - 1) != due:
        job = replace(job, schedule=replace(schedule, anchor_ms=due))
    fresh = planned(job, now_ms).state
    if not (job.enabled and due is not None):
        due, state = fresh.next_run_at_ms, replace(state, first_due_at_ms=None, tries=0)
    elif due > now_ms and not is_put_off:
        # A schedule or zone that was changed by hand leaves a time that is not one of the job's own.
        due = due if next_due(job, due - 1) == due else fresh.next_run_at_ms
    return replace(
        job, state=replace(state, next_run_at_ms=due, running_at_ms=None, time_zone=fresh.time_zone)
    )


def brought_back(job: Job, now_ms: int) -> Job | None:
    """A recurring job that a clock far ahead has planned, planned from now. None for any other."""
    schedule, due = job.schedule, job.state.next_run_at_ms
    touched_ms = max(job.updated_at_ms, job.state.last_run_at_ms or 0)
    if due is None or isinstance(schedule, At) or touched_ms <= now_ms + MAX_AHEAD_MS:
        return None
    if isinstance(schedule, Every):
        anchor = job.created_at_ms if schedule.anchor_ms is None else schedule.anchor_ms
        job = replace(job, schedule=replace(schedule, anchor_ms=anchor % schedule.every_ms))
    return planned(job, now_ms) if max(next_due(job, now_ms), now_ms + MAX_AHEAD_MS) < due else None


def with_result(job: Job, run: Change) -> Job:
    state = replace(
        job.state,
        last_run_at_ms=run.run_at_ms,
        last_status=run.status,
        last_error=run.error,
        last_undelivered=run.undelivered,
        last_duration_ms=run.duration_ms,
    )
    return replace(job, state=state)


def is_spent(job: Job) -> bool:
    """Whether a one-off that its run has switched off is to be removed."""
    is_done = not (job.enabled or job.state.last_status == "error" or job.state.last_undelivered)
    return is_done and bool(job.delete_after_run) and isinstance(job.schedule, At)


def after_run(job: Job, status: Status, due_ms: int | None, now_ms: int, *, in_outage: bool = False) -> Job:
    """`due_ms` is None for a run that was forced before its time. An outage never switches a job off."""
    state, once = job.state, isinstance(job.schedule, At)
    if not job.enabled or due_ms not in (None, state.next_run_at_ms):
        return job  # It was switched off, or off and on, while it ran.
    # A forced run counts only where it has done what the job owes: a retry. A time still to come stays.
    if due_ms is None and not (status == "ok" and state.tries):
        return job
    # Never before the due time, even if the clock has gone back since.
    first_due = state.first_due_at_ms or due_ms or now_ms
    now_ms = max(now_ms, due_ms or first_due)
    ended = replace(state, first_due_at_ms=None, tries=0, next_run_at_ms=None)
    if status != "error":
        due = None if once else next_due(job, now_ms)
        return replace(job, enabled=not once, state=replace(ended, next_run_at_ms=due, failures=0))
    retry_at = now_ms + RETRY_SECONDS[min(state.tries, len(RETRY_SECONDS) - 1)] * 1000
    is_retried = once or retry_at < next_due(job, now_ms)
    counts = not in_outage and (once or not is_retried)
    failures = state.failures + counts
    if counts and failures >= MAX_FAILURES:
        return replace(job, enabled=False, state=replace(ended, failures=failures))
    if is_retried:
        retrying = replace(state, first_due_at_ms=first_due, tries=state.tries + 1)
        return replace(job, state=replace(retrying, next_run_at_ms=retry_at, failures=failures))
    pause_ms = BACKOFF_SECONDS[failures - 1] * 1000 if counts else 0
    due = next_due(job, max(now_ms, first_due + pause_ms))
    return replace(job, state=replace(ended, next_run_at_ms=due, failures=failures))
