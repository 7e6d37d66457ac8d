"""Reads and writes the host's files for one seat. Everything here blocks.

A path is resolved and checked first, and then opened one name at a time without following a link.
A link that a command swaps in between the two therefore fails the call, and leads nowhere.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from clawtrio.tools.private_paths import Access, PrivatePaths, holds_backup, real

_FOLDER = os.O_DIRECTORY | os.O_NOFOLLOW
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
                self._keep_backup(folder, found.name)
            _replace(folder, found.name, content, old)

    def remove(self, path: str) -> None:
        found = self._resolve(path, "write", follow_last=False)
        with _named(path), open_folder(found.parent) as folder:
            self._keep_backup(folder, found.name)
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

    def _keep_backup(self, folder: int, name: str) -> None:
        try:
            if stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                with _opened(name, _FILE, folder) as descriptor:
                    self._refuse_backup(descriptor)
        except FileIsPrivate:
            raise
        except OSError:
            # A file that cannot be read may still be replaced or removed.
            return


class FileIsPrivate(PermissionError):
    """Refused for what it holds, and not by the system."""


@contextmanager
def open_folder(path: Path, *, create: bool = False) -> Iterator[int]:
    """A descriptor for `dir_fd`. It fails if any part of `path` is a link."""
    descriptor = os.open("/", os.O_PATH | _FOLDER)
    try:
        for name in path.parts[1:]:
            try:
                inner = os.open(name, os.O_PATH | _FOLDER, dir_fd=descriptor)
            except FileNotFoundError:
                if not create:
                    raise
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
                _sync(descriptor)
                inner = os.open(name, os.O_PATH | _FOLDER, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _opened(name: str, flags: int, folder: int) -> Iterator[int]:
    descriptor = os.open(name, flags, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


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


def _replace(folder: int, name: str, content: bytes, old: os.stat_result | None) -> None:
    """A crash leaves either the old file or the new one, whole."""
    scratch = f".{name[:50]}.{os.urandom(4).hex()}.tmp"
    descriptor = os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fchmod(descriptor, old.st_mode & 0o777 if old else _new_file_mode())
            if old:
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
            os.fsync(descriptor)
        os.replace(scratch, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(scratch, dir_fd=folder)
    _sync(folder)


def _sync(folder: int) -> None:
    with _opened(".", os.O_RDONLY | _FOLDER, folder) as descriptor:
        os.fsync(descriptor)


@cache
def _new_file_mode() -> int:
    # The umask can be read only by setting it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask
