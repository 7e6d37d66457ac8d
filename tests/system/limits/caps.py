"""The `limit` mark: it names the rows of docs/reference/limits.md that a test tries, and runs it under caps.

The caps hold for the test's process and for each process under it. One that passes the memory cap fails to
allocate, and one that passes the time cap is ended by SIGXCPU.
"""

import os
import resource
from contextlib import suppress
from pathlib import Path

import pytest

MEMORY_BYTES = 2**30
CPU_SECONDS = 30


def _family(pid):
    yield pid
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in listing.read_text().split():
                yield from _family(int(child))


def _used(pid):
    """A process's private memory in bytes, and its processor time in seconds."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[11:13]
    return pages * resource.getpagesize(), sum(map(int, ticks)) // os.sysconf("SC_CLK_TCK")


def _set_soft_limit(pid, kind, wanted):
    hard = resource.prlimit(pid, kind)[1]
    if wanted is None or 0 <= hard < wanted:
        wanted = hard
    resource.prlimit(pid, kind, (wanted, hard))


def _cap():
    # Other tests have used this process, and perhaps a server of their module, so the caps count from now.
    for pid in _family(os.getpid()):
        with suppress(OSError):
            memory, seconds = _used(pid)
            # In whole MiB: under most other caps, Chromium's renderers crash as they start.
            _set_soft_limit(pid, resource.RLIMIT_DATA, (memory + MEMORY_BYTES) // 2**20 * 2**20)
            _set_soft_limit(pid, resource.RLIMIT_CPU, seconds + CPU_SECONDS)


def _lift():
    for pid in _family(os.getpid()):
        with suppress(OSError):
            _set_soft_limit(pid, resource.RLIMIT_DATA, None)
            _set_soft_limit(pid, resource.RLIMIT_CPU, None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not item.get_closest_marker("limit"):
        return (yield)
    _cap()
    try:
        return (yield)
    finally:
        _lift()
