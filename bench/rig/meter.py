"""What a program and its children have used, as Linux counts it."""

import contextlib
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

PROC = Path("/proc")


class Usage(NamedTuple):
    cpu: float
    written: int
    rss_mib: float
    peak_mib: float


def _field(path, name):
    found = re.search(rf"^{name}:\s*(\d+)", path.read_text(), re.MULTILINE)
    return int(found[1]) if found else 0


def _members(session):
    for folder in PROC.glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getsid(int(folder.name)) == session:
                yield folder


def _cpu_seconds(folder):
    # The clock that clock_getcpuclockid(3) names; /proc counts only in hundredths of a second.
    own = time.clock_gettime(~int(folder.name) << 3 | 2)
    ended_children = (folder / "stat").read_text().rpartition(")")[2].split()[13:15]
    return own + sum(map(int, ended_children)) / os.sysconf("SC_CLK_TCK")


def process_usage(pid):
    folder = PROC / str(pid)
    memory = [_field(folder / "status", name) / 1024 for name in ("VmRSS", "VmHWM")]
    return Usage(_cpu_seconds(folder), _field(folder / "io", "write_bytes"), *memory)


def usage(session):
    each = [(0, 0, 0, 0)]
    for folder in _members(session):
        with contextlib.suppress(OSError):
            each.append(process_usage(folder.name))
    return Usage(*map(sum, zip(*each, strict=True)))


def memory_mib(pid):
    """One process's resident memory, and its peak."""
    with contextlib.suppress(OSError):
        return [_field(PROC / str(pid) / "status", name) / 1024 for name in ("VmRSS", "VmHWM")]
    return 0, 0


def children_peak_mib(pid):
    """The sum of the peaks of the children that run now, in whatever session."""
    total = 0
    with contextlib.suppress(OSError):
        for listed in (PROC / str(pid)).glob("task/*/children"):
            for child in listed.read_text().split():
                # Until a child has started its own program, it shows its parent's memory.
                if (PROC / child / "cmdline").read_bytes() != (PROC / str(pid) / "cmdline").read_bytes():
                    total += _field(PROC / child / "status", "VmHWM") / 1024
    return total


def switches(session):
    """Context switches so far, by thread."""
    counts = {}
    for folder in _members(session):
        for status in folder.glob("task/*/status"):
            with contextlib.suppress(OSError):
                counts[status] = sum(_field(status, f"{kind}voluntary_ctxt_switches") for kind in ("", "non"))
    return counts


def memory_limit(pid):
    """The bytes that the process's own control group (version 2) may use, or None."""
    group = (PROC / str(pid) / "cgroup").read_text().rpartition("::/")[2].strip()
    with contextlib.suppress(OSError, ValueError):
        return int(Path("/sys/fs/cgroup", group, "memory.max").read_text())
    return None
