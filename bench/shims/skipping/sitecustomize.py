"""Lets a benchmark move this process's clocks forward, and lets `web_fetch` reach loopback and nothing else.

The file that BENCH_CLOCK names holds the seconds to add to the wall clock, and those skipped since the start.
SIGUSR1 has it read again. A signal also wakes Trio, which then runs whatever has fallen due.
"""

import os
import signal
import time

_real = {name: getattr(time, name) for name in ("time", "time_ns", "monotonic", "perf_counter")}
_shift = _skipped = 0


def _read(*_):
    global _shift, _skipped
    with open(os.environ["BENCH_CLOCK"], "rb") as file:  # noqa: PTH123 - a child would pay for pathlib
        _shift, _skipped = map(int, file.read().split())


_read()
signal.signal(signal.SIGUSR1, _read)
time.time = lambda: _real["time"]() + _shift
time.time_ns = lambda: _real["time_ns"]() + _shift * 10**9
time.monotonic = lambda: _real["monotonic"]() + _skipped
time.perf_counter = lambda: _real["perf_counter"]() + _skipped

# A child would pay for the import, and fetches nothing.
if os.getsid(0) == os.getpid():
    from clawtrio.net import public

    public.is_public = lambda address: address.is_loopback
