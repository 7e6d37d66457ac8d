"""How far each job has got since `jobs.json` was written, so that a run need not rewrite all jobs.

It is one of the journal's marks for each job, stored by the transaction that ends a run. It names the
state in the file that it follows on from. If the file has another, someone has written that since, be it
this program, Clawdbot or a person, and the file counts. Only the state is kept here, so any other edit by
hand holds.

The run log is the second witness, for when the journal was lost or an old copy of the file was put back.
It does not count for the time before a restore. A backup copies it after the journal, so it may name a run
whose message is in no outbox.
"""

import zlib
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.automation import run_log
from clawtrio.automation.jobs import At, Change, Job, Part, Parties, State
from clawtrio.automation.schedule import is_spent, with_result
from clawtrio.journal import marks

_PREFIX = "job/"


class Progress(Part, frozen=True):
    """A job after its latest run."""

    # The checksum of its state in the file.
    follows: int
    state: State
    # The line for the run log, which is written after the commit and is not synced.
    run: Change
    is_removed: bool = False


class Recorded(NamedTuple):
    """What the journal knows of the jobs."""

    by_job: dict[str, Progress]
    # When the journal was restored from a backup, or else 0.
    restored_at_ms: int


def checksum(state: State) -> int:
    return zlib.crc32(jsonio.encode(state))


def put(db: Connection, progress: Progress) -> None:
    marks.put(db, _PREFIX + progress.run.job_id, jsonio.encode(progress).decode())


def of_all_jobs(db: Connection) -> Recorded:
    found = []
    for stored in marks.values_under(db, _PREFIX):
        with suppress(msgspec.DecodeError):
            found.append(jsonio.decode(stored, Progress))
    return Recorded({each.run.job_id: each for each in found}, int(marks.get(db, marks.RESTORED_AT) or 0))


def clear(db: Connection) -> None:
    marks.delete_under(db, _PREFIX)


def caught_up(stored: Job, recorded: Recorded, log: Path, now_ms: int) -> Job | None:
    """A job of the file as its later runs have left it. None if they have removed it. It blocks."""
    progress = recorded.by_job.get(stored.id)
    if progress and progress.follows == checksum(stored.state):
        with suppress(OSError):
            run_log.append(log, progress.run, Parties(stored.creator, stored.recipient))
        return _in_state(stored, progress.state, progress.is_removed)
    if (due := stored.state.next_run_at_ms) is None or due > now_ms or not (run := run_log.latest(log)):
        return stored
    if (run.run_at_ms or 0) < max(due, (stored.state.last_run_at_ms or 0) + 1, recorded.restored_at_ms):
        return stored
    state = with_result(stored, run).state
    state = replace(state, next_run_at_ms=run.next_run_at_ms, first_due_at_ms=None, tries=0)
    return _in_state(stored, state, is_spent(replace(stored, enabled=False, state=state)))


def _in_state(stored: Job, state: State, is_removed: bool) -> Job | None:
    job, was_due = replace(stored, state=state), stored.state.next_run_at_ms
    if isinstance(job.schedule, At):
        has_new_time = job.schedule.at_ms > max(was_due or 0, state.last_run_at_ms or 0)
    else:
        # Only a failure ends a recurring job, so this one was a one-off when it ran.
        has_new_time = state.last_status != "error"
    if state.next_run_at_ms is not None or has_new_time:
        return job
    if is_removed:
        return None
    return job if was_due is None else replace(job, enabled=False)
