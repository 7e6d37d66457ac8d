"""What CDP and MCP share: numbered requests on one connection, and the wait for their replies."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import trio

from clawtrio.tools.tool import ToolError

T = TypeVar("T")


class Future(Generic[T]):
    """A value or an error that is set once, and that tasks can wait for."""

    def __init__(self) -> None:
        self._arrived = trio.Event()
        self._outcome: T | ToolError

    def settle(self, outcome: T | ToolError) -> None:
        if not self._arrived.is_set():
            self._outcome = outcome
            self._arrived.set()

    async def get(self) -> T:
        await self._arrived.wait()
        if isinstance(self._outcome, ToolError):
            raise self._outcome
        return self._outcome


class PendingReplies(Generic[T]):
    """The requests on one connection that await their replies, by number."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._waiting: dict[object, Future[T]] = {}
        self._ended: str | None = None

    @contextmanager
    def expect(self) -> Iterator[tuple[int, Future[T]]]:
        if self._ended:
            raise ToolError(self._ended)
        number = next(self._numbers)
        self._waiting[number] = Future()
        try:
            yield number, self._waiting[number]
        finally:
            del self._waiting[number]

    def deliver(self, number: object, reply: T) -> None:
        """A reply that nobody waits for any more is dropped."""
        if future := self._waiting.get(number):
            future.settle(reply)

    def end(self, reason: str) -> None:
        self._ended = self._ended or reason
        for future in self._waiting.values():
            future.settle(ToolError(self._ended))
