"""One configured server: connecting to it, keeping its list of tools, and calling them."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import trio

from clawtrio.config import Config, normalise_agent_id
from clawtrio.config.schema.mcp import McpServer
from clawtrio.conversation import ToolResult
from clawtrio.errors import UserError
from clawtrio.supervise import Health, supervise
from clawtrio.tools.mcp.client import Client
from clawtrio.tools.mcp.stdio import open_stdio
from clawtrio.tools.mcp.streamable import open_streamable
from clawtrio.tools.mcp.translate import result_of, tool_names
from clawtrio.tools.mcp.wire import Json, RemoteTool
from clawtrio.tools.tool import ToolError

FRESH_SECONDS = 60
# A server that announces a change whenever it is asked must not keep us asking.
_SECONDS_BETWEEN_LISTS = 1

# The agent that has it to itself, if any, and its name.
Key = tuple[str | None, str]


def configured(config: Config) -> dict[Key, McpServer]:
    """Those switched off too. Of two entries for one agent the first counts, as everywhere."""
    own = {normalise_agent_id(entry.id): entry.mcp.servers for entry in reversed(config.agents.list)}
    return {
        (agent_id, name.strip().lower()): settings
        for agent_id, servers in ((None, config.mcp.servers), *reversed(own.items()))
        for name, settings in servers.items()
    }


def keys_for(servers: dict[Key, McpServer], agent_id: str) -> list[Key]:
    """An agent's entry replaces the global one of that name."""
    return [
        key for key in servers if key[0] == agent_id or (not key[0] and (agent_id, key[1]) not in servers)
    ]


class Server:
    """One MCP server, kept connected under the supervisor, and the tools that it last listed."""

    def __init__(self, key: Key, settings: McpServer, home: Path) -> None:
        self.agent_id, self.name = key
        self.settings = settings
        self.health = Health()
        # By the name that models see. They stay while it is down, so that a call can say what is wrong.
        self.tools: dict[str, RemoteTool] = {}
        self.created_at = self._listed_at = trio.current_time()
        # Set once the first attempt has succeeded or failed.
        self.tried = trio.Event()
        self.stopped = trio.Event()
        self.lifetime = trio.CancelScope()
        self._home = home
        self._client: Client | None = None
        self._outdated = trio.Event()

    async def run(self, predecessor: "Server | None") -> None:
        """Until `lifetime` is cancelled. Two processes of one server never run together."""
        if predecessor:
            await predecessor.stopped.wait()
            del predecessor
        owner = f" of {self.agent_id}" if self.agent_id else ""
        with self.lifetime:
            await supervise(f"The MCP server {self.name}{owner}", self._serve, self.health)
        self.tried.set()
        self.stopped.set()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Client]:
        """Inside the block, `tools` is filled."""
        settings = self.settings
        _check(self.name, settings)
        async with (
            open_stdio(settings, self._home, self._note_change)
            if settings.command
            else open_streamable(settings, self._note_change)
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
            raise ToolError(f"The MCP server {self.name} failed: {error}") from None
        return result_of(result)

    async def _serve(self) -> None:
        try:
            async with self.connect() as client:
                self._client, self.health.state = client, "running"
                self.tried.set()
                try:
                    while True:
                        await self._outdated.wait()
                        await self._list(client)
                        await trio.sleep(_SECONDS_BETWEEN_LISTS)
                finally:
                    self._client = None
        finally:
            self.tried.set()

    async def _list(self, client: Client) -> None:
        self._outdated = trio.Event()
        self._listed_at = trio.current_time()
        with self._timeout():
            self.tools = tool_names(self.name, await client.list_tools())

    def _note_change(self) -> None:
        self._outdated.set()

    @contextmanager
    def _timeout(self) -> Iterator[None]:
        seconds = self.settings.timeout_seconds
        with trio.move_on_after(seconds) as waiting:
            yield
        if waiting.cancelled_caught:
            raise ToolError(f"it did not answer in {seconds} s, which is its timeoutSeconds")


def _check(name: str, settings: McpServer) -> None:
    # With "__" in it, one server's name could pass for the start of another's tools.
    if len(name) > 32 or not re.fullmatch(r"[a-z0-9-]+(_[a-z0-9-]+)*", name):
        raise UserError("its name must be up to 32 letters, digits, '-' and single '_' between them.")
    if bool(settings.command) == bool(settings.url):
        raise UserError("it needs either a command or a url, and not both.")
    if settings.type == "sse":
        raise UserError(
            'the old transport "sse" is not supported. Use its streamable HTTP url, with no type.'
        )
    if settings.type and (settings.type == "stdio") != bool(settings.command):
        raise UserError(f'its type "{settings.type}" contradicts its command or url. Remove the type.')
