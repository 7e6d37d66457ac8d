"""A disk whose syncs take as long as an SD card's, one at a time, and are counted."""

import contextlib
import os
import shutil
import struct
import subprocess
from pathlib import Path

from bench import CannotRun

SYNC_MS = 30
SOURCE = Path(__file__).parent.parent / "shims" / "slow_disk.c"
# The shim's `struct card`.
_CARD = struct.Struct("qqq")


class SlowDisk:
    def __init__(self, library, state):
        self._state = state
        self.env = {"LD_PRELOAD": str(library), "SLOW_DISK": f"/proc/{os.getpid()}/fd/{state}"}

    @property
    def syncs(self):
        return _CARD.unpack(os.pread(self._state, _CARD.size, 0))[1]


@contextlib.contextmanager
def slow_disk(folder):
    """A program that gets its `env` has the slow disk. The shim is compiled into `folder`."""
    library = Path(folder, "slow_disk.so")
    if not shutil.which("cc"):
        raise CannotRun("the slow disk needs a C compiler named cc")
    if not library.exists():
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, SOURCE], check=True)
    # The state is in memory, so that counting adds nothing to the program's writes.
    with os.fdopen(os.memfd_create("slow-disk"), "wb", buffering=0) as state:
        state.write(_CARD.pack(SYNC_MS * 1_000_000, 0, 0))
        yield SlowDisk(library, state.fileno())
