"""One timer for all turns. A timer task for each, cancelled unused, would be much of a quick turn's cost."""

from collections.abc import Callable

import trio


class SharedTimer:
    """Calls each callback a fixed time after it was added, unless it is withdrawn first."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # When each is due. All wait equally long, so the order of adding is the order of firing.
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
