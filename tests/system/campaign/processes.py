"""What the gateway holds and leaves behind, as /proc shows it."""

import ctypes
import os
import time
from contextlib import suppress
from pathlib import Path

from tests.system.campaign.record import Rest

_PR_SET_CHILD_SUBREAPER = 36
# A WhatsApp child may take this long to store what it holds.
GRACE_SECONDS = 20


def children(parent):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if int(Path(f"/proc/{name}/stat").read_text().rpartition(") ")[2].split()[1]) == parent:
                found.append(int(name))
    return found


def at_rest(pid):
    targets = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(OSError):
            targets.append(str(link.readlink()))
    sockets = sum(target.startswith("socket:") for target in targets)
    return Rest(len(targets) - sockets, sockets, len(children(pid)))


class Orphans:
    """Whatever outlives its parent becomes our child, so that none goes unseen. None is signalled."""

    def __init__(self, record, grace):
        if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError("cannot adopt orphans: the campaign needs Linux")
        self._record, self._grace = record, grace
        self._adopted_at, self._reported = {}, set()

    def sweep(self, gateway_pid=None):
        """Returns whether any is still within its grace."""
        now = time.monotonic()
        for pid in set(children(os.getpid())) - {gateway_pid}:
            if os.waitpid(pid, os.WNOHANG)[0]:
                self._adopted_at.pop(pid, None)
            elif now - self._adopted_at.setdefault(pid, now) > self._grace and pid not in self._reported:
                self._reported.add(pid)
                command = Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ")
                self._record.stray_processes.append(command[:100])
        return bool(self._adopted_at.keys() - self._reported)
