"""One timer for all turns. A task for each, cancelled unused, is much of what a quick turn would cost."""

from collections.abc import Callable

import trio


class SharedTimer:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # Soonest first, since all wait equally long.
        self._due: dict[Callable[[], None], float] = {}
        self._added = trio.Event()

    def add(self, callback: Callable[[], None]) -> None:
        """`callback` must neither block nor raise."""
        self._due[callback] = trio.current_time() + self._seconds
        self._added.set()

    def withdraw(self, callback: Callable[[], None]) -> None:
        self._due.pop(callback, None)

    async def run(self) -> None:
        while True:
            await self._added.wait()
            while self._due:
                callback, at = next(iter(self._due.items()))
                if at > trio.current_time():
                    await trio.sleep_until(at)
                else:
                    del self._due[callback]
                    callback()
            self._added = trio.Event()
