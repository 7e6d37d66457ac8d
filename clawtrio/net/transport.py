"""The socket and the TLS beneath an HTTP connection. Every failure is an OSError, as `ssl.SSLError` is.

Trio's streams allow a reader beside a writer, so they take a lock and give way to other tasks at each
step: five trips round the event loop for one request. HTTP sends and then receives, in one task, so these
give way only where they wait. A WebSocket needs Trio's.
"""

import select
import socket
import ssl
from collections.abc import Awaitable, Callable

import trio

MAX_PAUSE_SECONDS = 0.1
# The pauses grow, so that a short answer is hardly held up. The last one repeats.
_PAUSES = (0, 0, 0.002, 0.008, 0.032, MAX_PAUSE_SECONDS)
_BACKLOG_BYTES = 16 * 1024
_READ_BYTES = 64 * 1024


class Transport:
    """A connected socket, taken over from `stream`."""

    def __init__(self, stream: trio.SocketStream) -> None:
        self._socket = socket.socket(fileno=stream.socket.detach())
        self._socket.setblocking(False)
        self._poll = select.poll()
        self._poll.register(self._socket, select.POLLIN)
        self._reads: int | None = None
        self._pause = 0.0

    def pace(self, wanted: bool) -> None:
        """Read an event stream in fewer, larger pieces: waking for a few letters costs more than parsing."""
        self._reads, self._pause = 0 if wanted else None, 0

    def is_readable(self) -> bool:
        return bool(self._poll.poll(0))

    def close(self) -> None:
        # Trio knows a waiter by the socket's number, which the next socket will get.
        if self._socket.fileno() >= 0:
            trio.lowlevel.notify_closing(self._socket)
        self._socket.close()

    async def send_all(self, data: bytes) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        unsent = memoryview(data)
        while unsent:
            try:
                unsent = unsent[self._socket.send(unsent) :]
            except BlockingIOError:
                await self._wait(trio.lowlevel.wait_writable)

    async def receive_some(self, max_bytes: int) -> bytes:
        """b"" at the end. It always gives way first, so a server that never stops starves no other task."""
        if self._pause:
            await trio.sleep(self._pause)
        while True:
            await self._wait(trio.lowlevel.wait_readable)
            try:
                data = self._socket.recv(max_bytes)
            except BlockingIOError:
                continue
            if self._reads is not None:
                is_backlog = len(data) >= _BACKLOG_BYTES
                self._pause = 0 if is_backlog else _PAUSES[min(self._reads, len(_PAUSES) - 1)]
                self._reads += 1
            return data

    async def _wait(self, until_ready: Callable[[int], Awaitable[None]]) -> None:
        if (descriptor := self._socket.fileno()) < 0:
            raise ConnectionError("the connection has been closed")
        try:
            await until_ready(descriptor)
        except trio.ClosedResourceError:
            raise ConnectionError("the connection has been closed") from None


class TlsTransport:
    """TLS over a `Transport`.

    A server may hang up without TLS's notice, as many do. HTTP can tell a cut body by its length or chunks.
    One that has neither is taken as whole.
    """

    def __init__(self, tcp: Transport, context: ssl.SSLContext, host: str) -> None:
        self._tcp = tcp
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        # Bytes have arrived since TLS last asked for more.
        self._may_have_unread = False
        self._has_ended = False
        self._is_broken = False

    def is_readable(self) -> bool:
        """Also after a read that filled its `max_bytes`, which at worst costs a new connection."""
        return self._may_have_unread or self._tcp.is_readable()

    async def do_handshake(self) -> None:
        await self._complete(self._tls.do_handshake)

    async def send_all(self, data: bytes) -> None:
        await self._complete(self._tls.write, data)

    async def receive_some(self, max_bytes: int) -> bytes:
        """All the records that have arrived. A bad one raises only once those before it are delivered."""
        while not (data := self._decrypt(max_bytes)) and not self._has_ended:
            if self._is_broken:
                raise ConnectionError("a TLS record cannot be read")
            await self._trade_records()
        return data

    def _decrypt(self, max_bytes: int) -> bytes:
        records = []
        try:
            while max_bytes and self._may_have_unread and not self._is_broken:
                if not (record := self._tls.read(max_bytes)):
                    self._has_ended = True
                    break
                records.append(record)
                max_bytes -= len(record)
        except ssl.SSLWantReadError:
            self._may_have_unread = False
        except ssl.SSLError:
            self._is_broken = True
        return b"".join(records)

    async def _complete(self, step: Callable[..., object], *arguments: bytes) -> None:
        """Repeat a step until TLS has heard what it needs for it, and send what the step wrote."""
        while not self._has_ended:
            try:
                step(*arguments)
            except ssl.SSLWantReadError:
                await self._trade_records()
            else:
                return await self._tcp.send_all(self._outgoing.read())
        raise ConnectionError("the server has hung up")

    async def _trade_records(self) -> None:
        """Wait for the server's next bytes. TLS may first owe it some, as when it renews its keys."""
        if self._outgoing.pending:
            await self._tcp.send_all(self._outgoing.read())
        data = await self._tcp.receive_some(_READ_BYTES)
        self._incoming.write(data)
        self._may_have_unread, self._has_ended = True, not data
