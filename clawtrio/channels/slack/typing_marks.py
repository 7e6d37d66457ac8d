"""Slack has no typing indicator for apps. An hourglass on the message stands in, until it is not renewed.

A thread's status line will not do: `assistant.threads.setStatus` is deprecated, and its successor is
only for apps that are declared as agents.
"""

import contextlib
import math

import trio

from clawtrio.channels.slack.api import WebApi, as_send_errors
from clawtrio.messages import Address
from clawtrio.ports import SendFailed, SendRefused
from clawtrio.wakeup import Wakeup

LASTS_SECONDS = 8
_MAX_MARKS = 100
_TAKE_DOWN_SECONDS = 2


class TypingMarks:
    """The hourglass reactions that are showing, each with the time at which `run` removes it."""

    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._deadlines: dict[tuple[Address, str], float] = {}
        self._changed = Wakeup()

    async def show(self, address: Address, ts: str) -> None:
        mark = (address, ts)
        is_new = mark not in self._deadlines
        if is_new and len(self._deadlines) >= _MAX_MARKS:
            return
        self._deadlines[mark] = trio.current_time() + LASTS_SECONDS
        if is_new:
            try:
                await self._set(address, ts, shown=True)
            finally:
                # A reply may have ended the mark while Slack was still adding it.
                self._deadlines.setdefault(mark, -math.inf)
                self._changed.set()

    def end(self, address: Address) -> None:
        for mark in self._deadlines:
            if mark[0] == address:
                self._deadlines[mark] = -math.inf
                self._changed.set()

    async def run(self) -> None:
        try:
            while True:
                await self._changed.wait(
                    min(self._deadlines.values(), default=math.inf) - trio.current_time()
                )
                await self._take_down(trio.current_time())
        finally:
            with trio.move_on_after(_TAKE_DOWN_SECONDS, shield=True):
                await self._take_down(math.inf)

    async def _take_down(self, due: float) -> None:
        for mark in [mark for mark, deadline in self._deadlines.items() if deadline <= due]:
            del self._deadlines[mark]
            with contextlib.suppress(SendFailed, SendRefused):
                await self._set(*mark, shown=False)

    async def _set(self, address: Address, ts: str, *, shown: bool) -> None:
        with as_send_errors(unless="already_reacted"):
            method = "reactions.add" if shown else "reactions.remove"
            await self._api.do(method, channel=address.chat_id, timestamp=ts, name="hourglass_flowing_sand")
