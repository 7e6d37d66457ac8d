"""`web_fetch` and `web_search`."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from clawtrio.conversation import ToolResult
from clawtrio.net.dial import AddressFilter
from clawtrio.net.public import is_public
from clawtrio.tools.tool import Context, Tool
from clawtrio.tools.web.fetch_arguments import FetchArguments
from clawtrio.tools.web.search import BRAVE_URL, Searcher

if TYPE_CHECKING:
    from clawtrio.tools.web.fetch import Fetcher


class Web:
    """Provides both tools. It keeps no connection between calls, so there is nothing to close."""

    def __init__(self, *, allow_address: AddressFilter = is_public, brave_url: str = BRAVE_URL) -> None:
        self._allow_address = allow_address
        fetch = Tool(
            "web_fetch",
            "Read a public web page or document.",
            FetchArguments,
            self._fetch,
            lambda context: context.config.tools.web.fetch.enabled,
        )
        self.tools: tuple[Tool[Any], ...] = (fetch, Searcher(brave_url).tool)

    @cached_property
    def _fetcher(self) -> "Fetcher":
        from clawtrio.tools.web.fetch import Fetcher

        return Fetcher(self._allow_address)

    async def _fetch(self, context: Context, arguments: FetchArguments) -> str | ToolResult:
        return await self._fetcher.run(context, arguments)
