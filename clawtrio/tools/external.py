"""The tools that other programs provide. Their code is imported only once the config asks for them."""

from typing import Any, Protocol

import trio

from clawtrio.config import Config
from clawtrio.tools.tool import Context, Tool


class Source(Protocol):
    def reconfigure(self, config: Config) -> None: ...

    async def tools(self, context: Context) -> list[Tool[Any]]: ...


class ExternalTools:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._sources: dict[str, Source] = {}
        self._nursery: trio.Nursery | None = None
        self._running = trio.Event()

    async def run(self) -> None:
        """Sources supervise their own tasks, so this ends only by being cancelled."""
        async with trio.open_nursery() as self._nursery:
            self.reconfigure(self._config)
            self._running.set()
            await trio.sleep_forever()

    def reconfigure(self, config: Config) -> None:
        self._config = config
        if self._nursery is None:
            return
        if "browser" not in self._sources and config.browser and config.browser.enabled:
            from clawtrio.tools.browser.tool import BrowserTool

            self._sources["browser"] = BrowserTool(self._nursery)
        has_servers = config.mcp.servers or any(entry.mcp.servers for entry in config.agents.list)
        if "mcp" not in self._sources and has_servers:
            from clawtrio.tools.mcp.servers import Servers

            self._sources["mcp"] = Servers(self._nursery)
        for source in self._sources.values():
            source.reconfigure(config)

    async def tools(self, context: Context) -> list[Tool[Any]]:
        if not self._running.is_set():
            await self._running.wait()
        return [tool for source in list(self._sources.values()) for tool in await source.tools(context)]
