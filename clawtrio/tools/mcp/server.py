"""One configured server: connecting to it, keeping its list of tools, and calling them."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

import trio

from clawtrio.alerts import Alerts
from clawtrio.config import Paths
from clawtrio.config.schema.mcp import McpOAuth, McpServer
from clawtrio.config.watch import FileWatcher
from clawtrio.conversation import ToolResult
from clawtrio.errors import UserError, first_cause
from clawtrio.files import make_directory
from clawtrio.net.network import current_network
from clawtrio.net.oauth import GrantFile
from clawtrio.supervise import Health, supervise
from clawtrio.tools.mcp.client import Client
from clawtrio.tools.mcp.faults import FaultWatch
from clawtrio.tools.mcp.keys import Key, grant_path, label_of
from clawtrio.tools.mcp.stdio import open_stdio
from clawtrio.tools.mcp.streamable import open_streamable
from clawtrio.tools.mcp.translate import result_of, tool_names
from clawtrio.tools.mcp.wire import Json, Refused, RemoteTool, Unauthorized
from clawtrio.tools.tool import ToolError

FRESH_SECONDS = 60
PARKED_SECONDS = 300
# A server that announces a change whenever it is asked must not keep us asking.
_SECONDS_BETWEEN_LISTS = 1


class _Refusal(NamedTuple):
    """A call that was refused for want of a sign-in. Other tools of its server may need none."""

    tool: str
    error: Unauthorized
    # Cancelled once a call of that tool works.
    lasting: trio.CancelScope


class Server:
    """One MCP server, kept connected under the supervisor, and the tools that it last listed."""

    def __init__(self, key: Key, settings: McpServer, paths: Paths) -> None:
        self.key, self.name = key, key[1]
        self.settings = settings
        self.health = Health()
        # By the name that models see. They stay while it is down, so that a call can say what is wrong.
        self.tools: dict[str, RemoteTool] = {}
        self.instructions = ""
        self.grants = GrantFile(grant_path(paths, key))
        self.created_at = self._listed_at = trio.current_time()
        # Set once the first attempt has succeeded or failed.
        self.tried = trio.Event()
        self.stopped = trio.Event()
        self.lifetime = trio.CancelScope()
        self._home = paths.home
        self._client: Client | None = None
        self._outdated = trio.Event()
        self._network = current_network()
        self._refusal: _Refusal | None = None
        self._refused = trio.Event()

    @property
    def has_old_route(self) -> bool:
        """A program is given the proxies and certificates once, at its start."""
        return bool(self.settings.command) and self._network != current_network()

    async def run(self, predecessor: "Server | None", alerts: Alerts) -> None:
        """Until `lifetime` is cancelled. Two processes of one server never run together."""
        if predecessor:
            await predecessor.stopped.wait()
            # The predecessor's grant file may hold a renewed token that the disk has not taken yet.
            self.grants = predecessor.grants
            del predecessor
        faults = FaultWatch(self.key, alerts)
        with self.lifetime:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(faults.run)
                nursery.start_soon(self._report_refusals, faults)
                while True:
                    await supervise(
                        f"The MCP server {label_of(self.key)}", partial(self._serve, faults), self.health
                    )
                    await self._wait_while_parked()
        self.tried.set()
        self.stopped.set()

    @asynccontextmanager
    async def connect(self, *, signed_in: bool = True) -> AsyncIterator[Client]:
        """Inside the block, `tools` is filled."""
        settings = self.settings
        check_settings(self.name, settings)
        async with (
            open_stdio(settings, self._home, self._note_change)
            if settings.command
            else open_streamable(self.key, settings, self.grants if signed_in else None, self._note_change)
        ) as transport:
            client = Client(self.name, transport)
            with self._timeout():
                await client.handshake()
            await self._list(client)
            yield client

    def refresh_if_old(self) -> None:
        """List the tools again if the list is old.

        Over HTTP no change is announced between calls. Each turn calls this, so that nothing polls.
        """
        if trio.current_time() - self._listed_at > FRESH_SECONDS:
            self._outdated.set()

    async def call(self, tool: RemoteTool, arguments: Json) -> ToolResult:
        if self._client is None:
            raise ToolError(f"The MCP server {self.name} is not running. `clawtrio mcp list` says why.")
        try:
            with self._timeout():
                result = await self._client.call(tool, arguments)
        except (ToolError, UserError) as error:
            if isinstance(error, Unauthorized) and not self._refusal:
                self._refusal = _Refusal(tool.name, error, trio.CancelScope())
                self._refused.set()
            if not isinstance(error, Refused):
                # Listing its tools shows whether the server is dead, which over HTTP nothing else would.
                self._outdated.set()
            raise ToolError(f"The MCP server {self.name} failed: {error}") from None
        if self._refusal and self._refusal.tool == tool.name:
            self._refusal.lasting.cancel()
        return result_of(result)

    async def _serve(self, faults: FaultWatch) -> None:
        try:
            async with self.connect() as client:
                self._client, self.health.state = client, "running"
                faults.connected()
                self.tried.set()
                try:
                    while True:
                        await self._outdated.wait()
                        await self._list(client)
                        await trio.sleep(_SECONDS_BETWEEN_LISTS)
                finally:
                    self._client = None
        except Exception as error:
            faults.failed(first_cause(error))
            raise
        finally:
            self.tried.set()

    async def _report_refusals(self, faults: FaultWatch) -> None:
        """A server may list its tools to anyone, and want a sign-in only for calls."""
        while True:
            await self._refused.wait()
            assert self._refusal
            faults.calls_refused(self._refusal.error)
            with self._refusal.lasting:
                await self._wait_for_sign_in()
            self._refusal, self._refused = None, trio.Event()
            faults.calls_refused(None)

    async def _wait_while_parked(self) -> None:
        """Until someone signs in, or for a while: installing a missing program causes no reload."""
        with trio.move_on_after(PARKED_SECONDS):
            await self._wait_for_sign_in()

    async def _wait_for_sign_in(self) -> None:
        if self.settings.url:
            before = self.grants.last_seen
            with suppress(OSError), closing(FileWatcher()) as watcher:
                await trio.to_thread.run_sync(make_directory, self.grants.path.parent)
                await trio.to_thread.run_sync(watcher.watch, [self.grants.path])
                while not await self.grants.differs_from(before):
                    await watcher.changed()
                return
        await trio.sleep_forever()

    async def _list(self, client: Client) -> None:
        self._outdated = trio.Event()
        self._listed_at = trio.current_time()
        with self._timeout():
            self.tools = tool_names(self.name, await client.list_tools())
        self.instructions = client.instructions

    def _note_change(self) -> None:
        self._outdated.set()

    @contextmanager
    def _timeout(self) -> Iterator[None]:
        seconds = self.settings.timeout_seconds
        with trio.move_on_after(seconds) as waiting:
            yield
        if waiting.cancelled_caught:
            raise ToolError(f"it did not answer in {seconds} s, which is its timeoutSeconds")


def check_settings(name: str, settings: McpServer) -> None:
    # With "__" in it, one server's name could pass for the start of another's tools.
    if len(name) > 32 or not re.fullmatch(r"[a-z0-9-]+(_[a-z0-9-]+)*", name):
        raise UserError("its name must be up to 32 letters, digits, '-' and single '_' between them.")
    if bool(settings.command) == bool(settings.url):
        raise UserError("it needs either a command or a url, and not both.")
    if settings.command and settings.oauth != McpOAuth():
        raise UserError("oauth is for a server with a url. Give this one its keys in env.")
    if settings.type == "sse":
        raise UserError(
            'the old transport "sse" is not supported. Use its streamable HTTP url, with no type.'
        )
    if settings.type and (settings.type == "stdio") != bool(settings.command):
        raise UserError(f'its type "{settings.type}" contradicts its command or url. Remove the type.')
