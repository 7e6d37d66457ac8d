"""Reads and writes the host's files for one seat. Everything here blocks.

A path is resolved and checked first, and then opened one name at a time without following a link.
A link that a command swaps in between the two therefore fails the call, and leads nowhere.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from clawtrio.tools.no_follow import open_folder, opened, replace_file
from clawtrio.tools.private_paths import Access, PrivatePaths, holds_backup, real

_FILE = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY | os.O_NOFOLLOW


class HostFiles:
    """The file methods of `ports.Executor`. Without `private`, every path is open."""

    def __init__(self, private: PrivatePaths | None) -> None:
        self._private = private

    def read(self, path: str, max_bytes: int, offset: int) -> bytes:
        found = self._resolve(path, "read")
        with _named(path), open_folder(found.parent) as folder:
            # Before opening, which alone can set a device going, and after, in case the file was swapped.
            _require_regular(os.stat(found.name or ".", dir_fd=folder, follow_symlinks=False))
            with os.fdopen(os.open(found.name, _FILE, dir_fd=folder), "rb") as file:
                _require_regular(os.fstat(file.fileno()))
                self._refuse_backup(file.fileno())
                if offset:
                    file.seek(offset)
                return file.read(max_bytes) or b""

    def write(self, path: str, content: bytes) -> None:
        found = self._resolve(path, "write")
        with _named(path), open_folder(found.parent, create=True) as folder:
            try:
                old = os.stat(found.name or ".", dir_fd=folder, follow_symlinks=False)
            except FileNotFoundError:
                old = None
            if old:
                _require_regular(old)
                # Renaming over a read-only file would succeed.
                if not os.access(found.name, os.W_OK, dir_fd=folder):
                    raise PermissionError(errno.EACCES, "Permission denied")
                self._refuse_to_change_backup(folder, found.name)
                replace_file(folder, found.name, content, old.st_mode & 0o777, (old.st_uid, old.st_gid))
            else:
                replace_file(folder, found.name, content, _new_file_mode())

    def remove(self, path: str) -> None:
        found = self._resolve(path, "write", follow_last=False)
        with _named(path), open_folder(found.parent) as folder:
            self._refuse_to_change_backup(folder, found.name)
            os.unlink(found.name, dir_fd=folder)

    def _resolve(self, path: str, wanted: Access, *, follow_last: bool = True) -> Path:
        if self._private:
            return self._private.resolve(path, wanted, follow_last=follow_last)
        named = Path(os.path.normpath(path))
        return real(named) if follow_last else real(named.parent) / named.name

    def _refuse_backup(self, descriptor: int) -> None:
        # Files in /proc and /sys have no size, and some can be read only once.
        if self._private and os.fstat(descriptor).st_size and holds_backup(descriptor):
            raise FileIsPrivate(errno.EACCES, self._private.refusal)

    def _refuse_to_change_backup(self, folder: int, name: str) -> None:
        try:
            if stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                with opened(name, _FILE, folder) as descriptor:
                    self._refuse_backup(descriptor)
        except FileIsPrivate:
            raise
        except OSError:
            # A file that cannot be read may still be replaced or removed.
            return


class FileIsPrivate(PermissionError):
    """Refused for what it holds, and not by the system."""


@contextmanager
def _named(path: str) -> Iterator[None]:
    """Errors name the whole path, and not the one part of it that was being opened."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "Is a directory")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")


@cache
def _new_file_mode() -> int:
    # The umask can be read only by setting it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask
