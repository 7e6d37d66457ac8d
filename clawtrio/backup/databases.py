"""Copies a SQLite database that some program may be writing to, such as a skill's or the browser's.

SQLite is not used for it: it opens files by path and writes beside them, and a sandbox may be changing the
folder. The database and its logs are read during a pause in the writing. The copies are then what a crash at
that instant would leave, from which SQLite recovers.
"""

import os
import shutil
import stat
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import BinaryIO

COMPANIONS = ("-wal", "-shm", "-journal")
# The file with `-shm` is worked out again from the one with `-wal`.
_PARTS = ("", "-wal", "-journal")
_HEADER = b"SQLite format 3\0"
_TRIES = 20
# Longer than a step of the clock that stamps files, so that a later write gets another stamp.
_PAUSE_SECONDS = 0.02


def is_database(descriptor: int) -> bool:
    with suppress(OSError):
        return os.pread(descriptor, len(_HEADER), 0) == _HEADER
    return False


def copy_at_rest(folder: int, name: str, new_file: Callable[[int], BinaryIO]) -> dict[str, BinaryIO] | None:
    """The copies by their suffixes, or None if the writing never paused. The caller closes them.

    `new_file` takes the size that a copy will have. Raises OSError.
    """
    for _ in range(_TRIES):
        before = _stamps(folder, name)
        time.sleep(_PAUSE_SECONDS)
        if _stamps(folder, name) != before:
            continue
        with ExitStack() as failed, suppress(FileNotFoundError):
            copies = {part: failed.enter_context(new_file(size)) for part, (size, *_) in before.items()}
            for part, copy in copies.items():
                descriptor = os.open(name + part, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW, dir_fd=folder)
                with os.fdopen(descriptor, "rb") as source:
                    shutil.copyfileobj(source, copy)
                copy.seek(0)
            if _stamps(folder, name) == before:
                failed.pop_all()
                return copies
    return None


def _stamps(folder: int, name: str) -> dict[str, tuple[int, int, int]]:
    stamps = {}
    for part in _PARTS:
        with suppress(FileNotFoundError):
            status = os.stat(name + part, dir_fd=folder, follow_symlinks=False)
            if stat.S_ISREG(status.st_mode):
                stamps[part] = (status.st_size, status.st_ctime_ns, status.st_ino)
    return stamps
