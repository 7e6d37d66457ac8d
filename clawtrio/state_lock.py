"""Only one process at a time may own a state directory. The kernel frees the lock when it dies."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clawtrio.errors import CannotStart
from clawtrio.files import make_directory


class AlreadyRunning(CannotStart):
    """Another process holds the state directory's lock."""


@contextmanager
def own_state(state_dir: Path) -> Iterator[None]:
    make_directory(state_dir)
    with os.fdopen(os.open(state_dir / "clawtrio.lock", os.O_RDWR | os.O_CREAT, 0o600), "r+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunning(
                f"Another clawtrio (pid {file.read().strip() or 'unknown'}) is already running on "
                f"{state_dir}. Stop it first, or give this one a state of its own with --profile."
            ) from None
        file.truncate()
        with suppress(OSError):  # The pid only serves the message above, so a full disk may lose it.
            os.pwrite(file.fileno(), b"%d\n" % os.getpid(), 0)
        yield
