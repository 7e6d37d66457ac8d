"""The model's server: started by the first request, ended when idle, started again after a crash."""

import contextlib
import logging
import math
import secrets
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec
import trio

from clawtrio.config.schema.models import Embedded
from clawtrio.embedded import process
from clawtrio.embedded.wire import Serve
from clawtrio.errors import UserError
from clawtrio.net.connection import Connection
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.transport import Transport
from clawtrio.net.urls import Origin

log = logging.getLogger(__name__)


class _SocketClient(HttpClient):
    """Sends every request to one Unix socket, whatever host its URL names."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path

    async def _connect(self, origin: Origin) -> Connection:
        try:
            return Connection(origin, Transport(await trio.open_unix_socket(self._path)))
        except OSError:
            raise HttpError("dropped", "its process has ended") from None


class _Running(msgspec.Struct, frozen=True):
    model: Path
    settings: Embedded
    task: Serve
    lifetime: trio.CancelScope = msgspec.field(default_factory=trio.CancelScope)
    ended: trio.Event = msgspec.field(default_factory=trio.Event)


class Server:
    """Owns the child process that serves the model, and gives it one request at a time."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        # One request at a time: a second would need its own context in memory, and gain no speed.
        self._one_request = trio.Lock()
        self._running: _Running | None = None

    @contextlib.asynccontextmanager
    async def connect(self, model: Path, settings: Embedded) -> AsyncIterator[tuple[HttpClient, str]]:
        """A client that reaches the server, and its key. Raises UserError if it cannot start."""
        async with self._one_request:
            running = await self._running_with(model, settings)
            try:
                async with _SocketClient(running.task.socket) as client:
                    yield client, running.task.key
            finally:
                running.lifetime.deadline = trio.current_time() + settings.idle_seconds

    async def _running_with(self, model: Path, settings: Embedded) -> _Running:
        if old := self._running:
            fits = (old.model, old.settings) == (model, settings)
            if fits and not (old.lifetime.cancel_called or old.ended.is_set()):
                old.lifetime.deadline = math.inf
                return old
            old.lifetime.cancel()
            await old.ended.wait()
        try:
            started: _Running = await self._nursery.start(_serve, model, settings)
        except OSError as error:
            raise UserError(f"The embedded model's process cannot start: {error}.") from None
        self._running = started
        return started


async def _serve(model: Path, settings: Embedded, task_status: trio.TaskStatus[_Running]) -> None:
    # Only this user may enter the folder. The key keeps out that user's other programs.
    with tempfile.TemporaryDirectory(prefix="clawtrio-", ignore_cleanup_errors=True) as folder:
        task = Serve(
            str(model), f"{folder}/model.sock", secrets.token_hex(), settings.context_window, settings.threads
        )
        running = _Running(model, settings, task)
        try:
            async with process.running(task) as child:
                await child.follow(lambda _: None)
                log.info("The embedded model is loaded (process %d)", child.process.pid)
                task_status.started(running)
                with running.lifetime:
                    log.warning("%s", await child.wait_for_exit())
        finally:
            running.ended.set()
    log.info("The embedded model is unloaded until it is next needed")
