"""One HTTP/1.1 connection. Its errors never quote what was sent or received."""

import contextlib
from collections.abc import Callable

from clawtrio.net.errors import HttpError
from clawtrio.net.multipart import Upload
from clawtrio.net.responses import MAX_HEAD_BYTES, ResponseReader
from clawtrio.net.transport import TlsTransport, Transport
from clawtrio.net.urls import Origin


class Connection:
    """An open connection, which carries one request at a time and may then be reused."""

    def __init__(self, origin: Origin, tcp: Transport, tls: TlsTransport | None = None) -> None:
        self.origin = origin
        # The proxy settings that it was opened under. It is reused only under the same.
        self.route: object = None
        # Whether any byte has arrived since the last request.
        self.answered = False
        self.response = ResponseReader()
        self.tcp = tcp
        self._stream = tls or tcp
        self._write_failed = False

    def is_stale(self) -> bool:
        """An idle connection has nothing to read unless the server has hung up."""
        return self._stream.is_readable()

    def close(self) -> None:
        self.tcp.close()

    def recycle(self) -> bool:
        """Make ready for another request, if the last exchange ended cleanly."""
        if self._write_failed or not self.response.is_reusable:
            return False
        self.response.expect_next()
        self.tcp.pace(False)
        self.answered = False
        return True

    async def exchange(self, head: bytes, body: bytes | Upload, progressed: Callable[[], None]) -> int:
        """Send a request, read the head of its response and return the status."""
        if isinstance(body, bytes):
            await self._send(head + body)
        elif await self._send(head):
            async with contextlib.aclosing(body.pieces()) as pieces:
                async for piece in pieces:
                    if not await self._send(piece):
                        break
                    progressed()
        while (status := self.response.status) is None:
            if self.response.room <= 0:
                raise HttpError("dropped", f"{self.origin} sent a head of more than {MAX_HEAD_BYTES:,} bytes")
            if self.response.is_broken:
                problem = (
                    "sent something that is not valid HTTP" if self.answered else "hung up without answering"
                )
                raise HttpError("dropped", f"{self.origin} {problem}")
            await self.fill()
        return status

    def take_body(self) -> bytes:
        """All of the body that has arrived and was not taken before."""
        if not (body := self.response.take_body()) and self.response.is_broken:
            raise HttpError("dropped", f"{self.origin} sent an incomplete or malformed response")
        return body

    async def fill(self) -> None:
        try:
            data = await self._stream.receive_some(self.response.room)
        except OSError:
            raise HttpError("dropped", f"the connection to {self.origin} was lost") from None
        if data:
            self.answered = True
        self.response.feed(data)

    async def _send(self, data: bytes) -> bool:
        """False if the server hung up. One that refuses a large body may have said why before that."""
        try:
            await self._stream.send_all(data)
        except OSError:
            self._write_failed = True
        return not self._write_failed
