"""Reads an event stream in fewer, larger pieces: waking for a few letters costs more than parsing them."""

import trio

MAX_PAUSE_SECONDS = 0.1
# The pauses grow, so that a short answer is hardly held up. The last one repeats.
_PAUSES = (0, 0, 0.002, 0.008, 0.032, MAX_PAUSE_SECONDS)
_BACKLOG_BYTES = 16 * 1024


class PacedStream(trio.abc.Stream):
    """A TCP stream that can pause between reads.

    It belongs beneath TLS, which gives one record at a time however many have arrived.
    """

    def __init__(self, tcp: trio.SocketStream) -> None:
        self.socket = tcp.socket
        self._tcp = tcp
        self._reads: int | None = None
        self._pause = 0.0

    def pace(self, wanted: bool) -> None:
        self._reads, self._pause = 0 if wanted else None, 0

    async def receive_some(self, max_bytes: int | None = None) -> bytes:
        if self._pause:
            await trio.sleep(self._pause)
        data = await self._tcp.receive_some(max_bytes)
        if self._reads is not None:
            is_backlog = len(data) >= _BACKLOG_BYTES
            self._pause = 0 if is_backlog else _PAUSES[min(self._reads, len(_PAUSES) - 1)]
            self._reads += 1
        return data

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._tcp.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._tcp.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._tcp.aclose()
