"""Text decoding, durable writes, locks and change stamps.

Whatever takes a path blocks: inside the gateway, call it in a thread.
"""

import codecs
import errno
import fcntl
import os
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

# Files' times move in ticks, so a file this fresh can change again unnoticed.
SETTLE_NS = 2 * 10**9
_LOCK_SECONDS = 10
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


class Stamp(NamedTuple):
    """What `stat` says of a file. Two stamps differ if the file was written, replaced or changed mode."""

    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int


def file_stamp(file: Path | str | int, *, strict: bool = False, follow_symlinks: bool = True) -> Stamp | None:
    """The stamp of a path or a descriptor. None if the file is missing, or cannot be reached.

    With `strict` the latter raises, for a caller that would create a missing file.
    """
    try:
        status = os.stat(file, follow_symlinks=follow_symlinks)  # noqa: PTH116 (a Path costs more than the call)
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        if strict:
            raise
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FileStamps:
    """The stamps of the paths that a result depends on. Each path is added before it is read."""

    def __init__(self) -> None:
        self._stamps: dict[str, Stamp | None] = {}
        self._settled = True

    def add(self, path: Path) -> bool:
        """Whether it exists."""
        stamp = self._stamps.setdefault(str(path), file_stamp(str(path)))
        if stamp and abs(time.time_ns() - stamp.ctime_ns) < SETTLE_NS:
            self._settled = False
        return stamp is not None

    def unchanged(self) -> bool:
        return self._settled and all(file_stamp(path) == stamp for path, stamp in self._stamps.items())


def decode_text(content: bytes, errors: str = "strict") -> str:
    """The text of a file as editors save it: UTF-8, or what its byte-order mark says. Line ends stay.

    `errors` is as for `bytes.decode`, so by default other bytes raise UnicodeDecodeError.
    """
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig", errors)


def open_plain(path: Path) -> BinaryIO:
    """Open a regular file to read. A link is refused, since it could lead to another person's file."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(f"{path} is not a file")
    return os.fdopen(descriptor, "rb")


def write_atomic(path: Path, content: bytes | Iterable[bytes], mode: int = 0o600) -> None:
    """Replace `path` so that a crash leaves either the old file or the new one, whole."""
    make_directory(path.parent)
    scratch = path.with_name(f".{path.name[:200]}.{os.urandom(4).hex()}.tmp")
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
    sync_directory(path.parent)


def make_directory(directory: Path) -> None:
    """Private, with its missing parents. A file is only as durable as the folders above it."""
    if not directory.is_dir():
        make_directory(directory.parent)
        directory.mkdir(mode=0o700, exist_ok=True)
        sync_directory(directory.parent)


def is_disk_fault(error: BaseException) -> bool:
    """Whether the disk is full or read-only, so that the same write may succeed later."""
    return isinstance(error, OSError) and error.errno in _DISK_FAULTS


def sync_file(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def sync_directory(directory: Path) -> None:
    """Make a file's creation or renaming durable; syncing the file covers only its content."""
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(top: Path) -> None:
    for folder, _, names in os.walk(top):
        for path in (Path(folder, name) for name in names):
            if not path.is_symlink() and path.is_file():
                sync_file(path)
        sync_directory(Path(folder))


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep out other threads and processes. The system frees the lock if its holder dies."""
    make_directory(path.parent)
    deadline = time.monotonic() + _LOCK_SECONDS
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process has held {path} for {_LOCK_SECONDS} s") from None
                time.sleep(0.01)
        yield
