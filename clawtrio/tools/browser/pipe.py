"""The DevTools protocol on the pipe of a Chromium that we started: JSON texts, each ended by a zero byte."""

from clawtrio.ports import Process
from clawtrio.tools.browser.cdp import MAX_MESSAGE_BYTES
from clawtrio.tools.tool import ToolError

_ENDED = "Chromium has ended. The next call starts it again."


class Pipe:
    """A `cdp.Transport`. Unlike a debugging port, no other program can connect to it."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._received = bytearray()

    async def send(self, message: str) -> None:
        try:
            await self._process.send(message.encode() + b"\0")
        except BrokenPipeError:
            raise ToolError(_ENDED) from None

    async def receive(self) -> bytes:
        searched = 0
        while (end := self._received.find(0, searched)) < 0 and len(self._received) <= MAX_MESSAGE_BYTES:
            searched = len(self._received)
            if not (chunk := await self._process.receive_some()):
                raise ToolError(_ENDED)
            self._received += chunk
        if not 0 <= end <= MAX_MESSAGE_BYTES:
            raise ToolError(f"Chromium sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB.")
        message = bytes(self._received[:end])
        del self._received[: end + 1]
        return message

    async def close_browser(self) -> None:
        """Returns once Chromium has ended. The caller bounds the wait."""
        # The first zero byte ends a message whose writing was cancelled.
        await self.send('\0{"id":0,"method":"Browser.close"}')
        while await self._process.receive_some():
            pass
        await self._process.wait()
