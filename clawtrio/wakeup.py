"""Lets a task sleep until another part has news for it."""

import math

import trio


class Wakeup:
    """A `set` that comes while the one waiting task is busy ends its next `wait`."""

    def __init__(self) -> None:
        self._event = trio.Event()

    def set(self, *_: object) -> None:
        self._event.set()

    async def wait(self, seconds: float = math.inf, *, gather: float = 0) -> None:
        """`gather` is a pause after a `set`, so that a burst of them costs one round of work."""
        with trio.move_on_after(max(seconds, 0)):
            await self._event.wait()
        if self._event.is_set():
            await trio.sleep(gather)
            self._event = trio.Event()
