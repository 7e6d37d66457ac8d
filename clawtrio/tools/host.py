"""The gateway's own machine as an Executor."""

import errno
import os
import stat
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import cache
from itertools import islice
from pathlib import Path

from trio.to_thread import run_sync

from clawtrio.config import Config
from clawtrio.files import write_atomic
from clawtrio.ports import Caller, FileStatus, Process, Workplace
from clawtrio.tools.host_process import run_on_host
from clawtrio.tools.private_paths import PrivatePaths

_HARMLESS = frozenset(
    """PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ TERM TMPDIR DISPLAY WAYLAND_DISPLAY
    DBUS_SESSION_BUS_ADDRESS SSL_CERT_FILE SSL_CERT_DIR NO_PROXY no_proxy
    XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_STATE_HOME
    LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
    CLAWDBOT_PROFILE CLAWDBOT_STATE_DIR CLAWDBOT_CONFIG_PATH""".split()  # noqa: SIM905
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def harmless_environment(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """What a child may inherit. A proxy's address is left out if it holds a password."""
    return {"PATH": os.defpath} | {
        name: environ[name]
        for name in environ
        if name in _HARMLESS or (name.lower() in _PROXIES and "@" not in environ[name])
    }


def host_workplace(config: Config, caller: Caller) -> Workplace:
    executor = HostExecutor(lambda: PrivatePaths(config, caller.agent_id, caller.seat))
    return Workplace(executor=executor, workdir=str(caller.seat.folder))


class HostExecutor:
    """Reads and writes files, and runs commands, on the gateway's machine.

    `private` gives the paths that the file methods refuse. It does not restrict commands.
    """

    def __init__(self, private: Callable[[], Container[Path]] = tuple) -> None:
        self._private = private

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        return await run_sync(lambda: _read(self._resolve(path), max_bytes, offset), abandon_on_cancel=True)

    async def write(self, path: str, content: bytes) -> None:
        await run_sync(lambda: _write(self._resolve(path), content))

    async def remove(self, path: str) -> None:
        await run_sync(lambda: self._resolve(path, follow_last=False).unlink())

    async def files_under(self, path: str, limit: int) -> list[FileStatus]:
        def listed() -> list[FileStatus]:
            return list(
                islice(_walk(Path(path), self._resolve(path, follow_last=False), self._private()), limit)
            )

        return await run_sync(listed, abandon_on_cancel=True)

    def _resolve(self, path: str, *, follow_last: bool = True) -> Path:
        folder, name = (path, "") if follow_last else os.path.split(os.path.normpath(path))
        real = Path(os.path.realpath(folder), name)
        if real in self._private():
            raise PermissionError(errno.EACCES, "The gateway's settings, keys and sessions are private", path)
        return real

    def spawn(
        self, command: str, *, cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AbstractAsyncContextManager[Process]:
        return run_on_host(command, cwd, {**harmless_environment(), **env}, pty)

    async def share(self, host_path: Path) -> str:
        return str(host_path)


def _require_regular(status: os.stat_result, path: Path) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "Is a directory", str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))


def _read(path: Path, max_bytes: int, offset: int) -> bytes:
    # Before opening, which alone can set a device going, and after, in case the file was swapped.
    _require_regular(path.stat(), path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb") as file:
        _require_regular(os.fstat(file.fileno()), path)
        if offset:
            file.seek(offset)
        return file.read(max_bytes) or b""


@cache
def _new_file_mode() -> int:
    # The umask can be read only by setting it.
    umask = os.umask(0o077)
    os.umask(umask)
    return 0o666 & ~umask


def _write(target: Path, content: bytes) -> None:
    try:
        old = target.stat()
    except FileNotFoundError:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_atomic(target, content, _new_file_mode())
        return
    _require_regular(old, target)
    # Renaming over a read-only file would succeed.
    if not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "Permission denied", str(target))
    write_atomic(target, content, old.st_mode & 0o777)
    with suppress(PermissionError):
        os.chown(target, old.st_uid, old.st_gid, follow_symlinks=False)


def _walk(named: Path, real: Path, private: Container[Path]) -> Iterator[FileStatus]:
    waiting = [real]
    while waiting:
        if (path := waiting.pop()) in private:
            continue
        try:
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                waiting += sorted(path.iterdir(), reverse=True)
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
        if stat.S_ISREG(status.st_mode):
            yield FileStatus(str(named / path.relative_to(real)), status.st_size, status.st_mtime_ns)
