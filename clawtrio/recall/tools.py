"""`memory_search` and `memory_get`. The gateway reads for them, also in a sandboxed session."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.net.http import HttpClient
from clawtrio.people.roster import Roster
from clawtrio.tools.memory import is_enabled
from clawtrio.tools.tool import Arguments, Context, Tool

if TYPE_CHECKING:
    from clawtrio.recall.corpus import Searcher
    from clawtrio.recall.results import Found
    from clawtrio.recall.service import Recall


class SearchArguments(Arguments, frozen=True):
    query: str
    max_results: int | None = None
    since: str | None = None
    until: str | None = None


class GetArguments(Arguments, frozen=True):
    path: str
    first: int | None = msgspec.field(default=None, name="from")
    lines: int | None = None


class Memory:
    """Provides the two tools, and the service behind them, which is imported on first use."""

    def __init__(
        self,
        roster: Callable[[Config], Roster] = Roster,
        http: HttpClient | None = None,
        nursery: trio.Nursery | None = None,
    ) -> None:
        """`nursery` is for the work that goes on after a search."""
        self._roster, self._http, self._nursery = roster, http, nursery
        self.tools: tuple[Tool[Any], ...] = (
            Tool(
                "memory_search",
                "Search notes, past chats and files.",
                SearchArguments,
                self.search,
                _enabled,
            ),
            Tool("memory_get", "Read around a result.", GetArguments, self._get, _enabled),
        )

    @cached_property
    def recall(self) -> "Recall":
        from clawtrio.recall.service import Recall

        return Recall(self._nursery, self._http)

    async def stop(self) -> None:
        """After a change of the config, no more text may go to a provider that it no longer names."""
        if "recall" in vars(self):
            await self.recall.stop()

    async def _searcher(self, context: Context) -> "Searcher":
        from clawtrio.recall.corpus import Searcher

        household = await trio.to_thread.run_sync(lambda: self._roster(context.config).refresh())
        caller = context.caller
        return Searcher(
            household, caller.agent_id, caller.seat, context.spending, context.place, caller.session_key
        )

    async def search(self, context: Context, asked: SearchArguments) -> "Found":
        searcher = await self._searcher(context)
        return await self.recall.search(searcher, asked.query, asked.max_results, asked.since, asked.until)

    async def _get(self, context: Context, asked: GetArguments) -> str:
        return await self.recall.read(await self._searcher(context), asked.path, asked.first, asked.lines)


def _enabled(context: Context) -> bool:
    return is_enabled(context.config, context.caller.agent_id)
