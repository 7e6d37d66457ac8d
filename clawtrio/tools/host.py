"""The gateway's own machine as an Executor."""

import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from trio.to_thread import run_sync

from clawtrio.config import Config
from clawtrio.files import make_directory
from clawtrio.net.network import current_network
from clawtrio.person import Seat
from clawtrio.ports import Caller, Process, Workplace

if TYPE_CHECKING:
    from clawtrio.tools.host_files import HostFiles
    from clawtrio.tools.private_paths import PrivatePaths

_HARMLESS = frozenset(
    """PATH HOME USER LOGNAME SHELL LANG LANGUAGE TZ TERM TMPDIR DISPLAY WAYLAND_DISPLAY
    DBUS_SESSION_BUS_ADDRESS SSL_CERT_FILE SSL_CERT_DIR NO_PROXY no_proxy
    XDG_RUNTIME_DIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_CACHE_HOME XDG_STATE_HOME
    LC_ALL LC_CTYPE LC_COLLATE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
    CLAWDBOT_PROFILE CLAWDBOT_STATE_DIR CLAWDBOT_CONFIG_PATH""".split()  # noqa: SIM905
)
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_FOR_INSTALLERS = (
    r"(PIP|PIPX|UV|CMAKE|CARGO|RUSTUP|XDG)(_\w+)?|NETRC|(REQUESTS|CURL)_CA_BUNDLE|(?i:(https?|all)_proxy)"
    r"|CC|CXX|(C|CXX|CPP|LD|MAKE)FLAGS|LD_LIBRARY_PATH|PKG_CONFIG_PATH"
)


def harmless_environment() -> dict[str, str]:
    """What a child may inherit. A proxy's address is left out if it holds a password."""
    environ = {**os.environ, **current_network().variables}
    return {"PATH": os.defpath} | {
        name: environ[name]
        for name in environ
        if name in _HARMLESS or (name.lower() in _PROXIES and "@" not in environ[name])
    }


def installers_environment() -> dict[str, str]:
    """The settings of pip, uv, pipx and the compiler. A build script runs with it, so it has no other key."""
    settings = {name: value for name, value in os.environ.items() if re.fullmatch(_FOR_INSTALLERS, name)}
    return harmless_environment() | settings


def host_workplace(config: Config, caller: Caller, *, unconfined: bool = False) -> Workplace:
    """`unconfined` is for a command that the exec gate has let out."""
    seat = caller.seat
    executor = SeatExecutor(config, caller.agent_id, seat, confined=not (seat.is_owner or unconfined))
    return Workplace(executor=executor, workdir=str(seat.folder), note=None if seat.is_owner else _note(seat))


def _note(seat: Seat) -> str:
    shared = f" and {seat.shared}, which the household shares" if seat.shared else ""
    return (
        f"Your file tools and commands reach only your workspace{shared}. "
        "Attachments and skills are read-only. Commands have no network."
    )


class HostExecutor:
    """Reads and writes any file, and runs commands, on the gateway's machine."""

    async def read(self, path: str, max_bytes: int, offset: int = 0) -> bytes:
        return await run_sync(lambda: self._files().read(path, max_bytes, offset), abandon_on_cancel=True)

    async def write(self, path: str, content: bytes) -> None:
        await run_sync(lambda: self._files().write(path, content))

    async def remove(self, path: str) -> None:
        await run_sync(lambda: self._files().remove(path))

    def spawn(
        self, command: str, *, cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AbstractAsyncContextManager[Process]:
        from clawtrio.tools.host_process import run_on_host

        return run_on_host(command, cwd, {**harmless_environment(), **env}, pty)

    async def share(self, host_path: Path) -> str:
        return str(host_path)

    def _private(self) -> "PrivatePaths | None":
        return None

    def _files(self) -> "HostFiles":
        from clawtrio.tools.host_files import HostFiles

        return HostFiles(self._private())


class SeatExecutor(HostExecutor):
    """The host as one turn's seat may use it. Unless they are `confined`, commands are not restricted."""

    def __init__(self, config: Config, agent_id: str, seat: Seat, *, confined: bool) -> None:
        self._config = config
        self._agent_id = agent_id
        self._seat = seat
        self._confined = confined
        self._offered: set[Path] = set()

    @asynccontextmanager
    async def spawn(
        self, command: str, *, cwd: str, env: Mapping[str, str], pty: bool = False
    ) -> AsyncIterator[Process]:
        running: AbstractAsyncContextManager[Process]
        if self._confined:
            from clawtrio.tools.confine import run_confined

            running = run_confined(self._private, command, cwd, env, pty)
        else:
            await run_sync(self._make_folders)
            running = super().spawn(command, cwd=cwd, env=env, pty=pty)
        async with running as process:
            yield process

    async def share(self, host_path: Path) -> str:
        self._offered.add(host_path)
        return str(host_path)

    def _private(self) -> "PrivatePaths":
        from clawtrio.tools.private_paths import PrivatePaths

        return PrivatePaths(self._config, self._agent_id, self._seat, tuple(self._offered))

    def _make_folders(self) -> None:
        for folder in filter(None, (self._seat.folder, self._seat.shared)):
            make_directory(folder)
