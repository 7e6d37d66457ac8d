"""What CDP and MCP share: numbered requests on one connection, and the wait for their replies."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import trio

from clawtrio.tools.tool import ToolError

T = TypeVar("T")


class Awaited(Generic[T]):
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


class Replies(Generic[T]):
    def __init__(self) -> None:
        self._numbers = itertools.count(1)
        self._waiting: dict[object, Awaited[T]] = {}
        self._ended: str | None = None

    @contextmanager
    def expect(self) -> Iterator[tuple[int, Awaited[T]]]:
        if self._ended:
            raise ToolError(self._ended)
        number = next(self._numbers)
        self._waiting[number] = Awaited()
        try:
            yield number, self._waiting[number]
        finally:
            del self._waiting[number]

    def deliver(self, number: object, reply: T) -> None:
        """A reply that nobody waits for any more is dropped."""
        if awaited := self._waiting.get(number):
            awaited.settle(reply)

    def end(self, reason: str) -> None:
        self._ended = self._ended or reason
        for awaited in self._waiting.values():
            awaited.settle(ToolError(self._ended))
