"""The gateway's time, which is skipped forward whenever the gateway has nothing to do."""

import asyncio
import os
import signal
import time
from datetime import UTC, datetime, timedelta

from bench.rig import meter
from bench.rig.programs import SHIMS


def tree(pid):
    """The process and all that descend from it, in whatever session."""
    try:
        lists = [each.read_text() for each in (meter.PROC / str(pid)).glob("task/*/children")]
    except OSError:
        lists = []
    return [pid, *(each for child in " ".join(lists).split() for each in tree(int(child)))]


def _sleep_counts(pid):
    """How often each thread of the tree has run, or None unless they all sleep."""
    try:
        files = [file for each in tree(pid) for file in (meter.PROC / str(each)).glob("task/*/status")]
        states = [file.read_bytes() for file in files]
    except OSError:
        return None
    if all(b"State:\tS" in each for each in states):
        return [each.partition(b"voluntary_ctxt_switches")[2] for each in states]
    return None


async def at_rest(pid):
    """Return once no thread has run between two looks. A busy machine only makes that later."""
    before = None
    while not (now := _sleep_counts(pid)) or now != before:
        before = now
        # Two rounds, so that the services in this process answer what they were asked meanwhile.
        await asyncio.sleep(0.002)
        await asyncio.sleep(0.002)


class Clock:
    """It starts on the eve of day 0, far enough back to end before today. The gateway's time zone is UTC."""

    def __init__(self, file, days):
        self._file = file
        today = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
        self._first_day = today - timedelta(days + 2)
        self._first_shift = self._shift = int(self.moment(-1, 21) - time.time())
        self.variables = [f"BENCH_CLOCK={file}", f"PYTHONPATH={SHIMS / 'skipping'}", "TZ=UTC"]
        self._save()

    def moment(self, day, hour):
        return (self._first_day + timedelta(days=day, hours=hour)).timestamp()

    def now(self):
        return time.time() + self._shift

    def skip_to(self, moment, pid):
        self._shift += max(0, int(moment - self.now()) + 1)
        self._save()
        os.kill(pid, signal.SIGUSR1)

    def date_new_files(self, files):
        """The kernel stamps files with the real time, by which none would ever grow old."""
        for file in files:
            if file.stat().st_mtime > self.now():
                os.utime(file, (self.now(),) * 2)

    def _save(self):
        (draft := self._file.with_suffix(".part")).write_text(
            f"{self._shift} {self._shift - self._first_shift}"
        )
        draft.replace(self._file)
