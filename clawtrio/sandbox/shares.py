"""Copies of skills and attachments, in the folder that one container mounts read-only. It blocks.

A copy keeps its source's size and time, so an unchanged one is recognised, also after a restart.
"""

import errno
import os
import shutil
import stat
import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from clawtrio.sandbox.folders import NO_LINK, open_trusted
from clawtrio.sandbox.settings import PERSONA_FOLDER, digest

MAX_FILES = 5000
MAX_BYTES = 256 << 20
MAX_DEPTH = 32
KEEP_SECONDS = 7 * 24 * 3600


def share(source: Path, shared: Path, writable: Sequence[Path]) -> Path:
    """Bring the copy up to date, and return its path relative to `shared`."""
    descriptor = open_trusted(source, writable)
    try:
        holder = shared / digest(os.fsencode(source))
        holder.mkdir(exist_ok=True)
        holder.chmod(0o755)
        os.utime(holder)
        try:
            _Copier(source).copy(descriptor, holder / source.name, 0)
        except OSError:
            _discard(holder)
            raise
    finally:
        os.close(descriptor)
    return Path(holder.name, source.name)


def drop_unused(shared: Path) -> None:
    """`shared` itself stays, since a container may have it mounted."""
    for holder in shared.iterdir():
        if holder.name != PERSONA_FOLDER and holder.stat().st_mtime < time.time() - KEEP_SECONDS:
            _discard(holder)


class _Copier:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._files = self._bytes = 0

    def copy(self, descriptor: int, target: Path, depth: int) -> None:
        status = os.fstat(descriptor)
        if stat.S_ISDIR(status.st_mode):
            self._copy_folder(descriptor, target, depth)
        elif stat.S_ISREG(status.st_mode):
            self._bytes += status.st_size
            self._check(depth)
            _copy_file(descriptor, status, target)
        else:
            raise OSError(errno.EINVAL, "not a regular file or a folder", str(self._source))

    def _check(self, depth: int) -> None:
        if self._files > MAX_FILES or self._bytes > MAX_BYTES or depth > MAX_DEPTH:
            limits = f"{MAX_FILES} files, {MAX_BYTES >> 20} MiB and {MAX_DEPTH} levels"
            raise OSError(errno.EFBIG, f"too large for a sandbox, which takes {limits}", str(self._source))

    def _copy_folder(self, descriptor: int, target: Path, depth: int) -> None:
        if not target.is_dir():
            _discard(target)
            target.mkdir()
            target.chmod(0o755)
        with os.scandir(descriptor) as entries:
            wanted = (
                entry.name
                for entry in entries
                if entry.name != ".git" and not entry.is_symlink() and (entry.is_file() or entry.is_dir())
            )
            names = set(islice(wanted, MAX_FILES + 1))
        self._files += len(names)
        self._check(depth)
        for old in target.iterdir():
            if old.name not in names:
                _discard(old)
        for name in names:
            inner = os.open(name, NO_LINK, dir_fd=descriptor)
            try:
                self.copy(inner, target / name, depth + 1)
            finally:
                os.close(inner)


def _copy_file(descriptor: int, status: os.stat_result, target: Path) -> None:
    mode = stat.S_IFREG | (0o755 if status.st_mode & 0o100 else 0o644)
    if target.exists():
        old = target.stat()
        if (old.st_size, old.st_mtime_ns, old.st_mode) == (status.st_size, status.st_mtime_ns, mode):
            return
        _discard(target)
    with target.open("xb") as copy:
        left = status.st_size
        while left and (chunk := os.read(descriptor, min(left, 1 << 20))):
            left -= copy.write(chunk)
    target.chmod(stat.S_IMODE(mode))
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
