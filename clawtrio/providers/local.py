"""What the embedded model keeps across config reloads. Nothing of it is imported until it is used."""

import contextlib
from collections.abc import AsyncIterator
from functools import cached_property
from typing import TYPE_CHECKING

import trio

if TYPE_CHECKING:
    from clawtrio.embedded.fetcher import Fetcher
    from clawtrio.embedded.server import Server


class LocalModels:
    """The embedded model's download and server process, each created on first use."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery

    @cached_property
    def fetcher(self) -> "Fetcher":
        from clawtrio.embedded.fetcher import Fetcher

        return Fetcher(self._nursery)

    @cached_property
    def server(self) -> "Server":
        from clawtrio.embedded.server import Server

        return Server(self._nursery)


@contextlib.asynccontextmanager
async def local_models() -> AsyncIterator[LocalModels]:
    """Leaving the block ends the download and the child process."""
    async with trio.open_nursery() as nursery:
        yield LocalModels(nursery)
        nursery.cancel_scope.cancel()
