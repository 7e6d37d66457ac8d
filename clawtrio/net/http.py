"""A pooled HTTP/1.1 client. It follows no redirect, asks for no compression and runs no task of its own."""

import contextlib
import copy
import re
from collections.abc import AsyncIterator, Mapping
from typing import Self

import msgspec
import trio

from clawtrio import __version__
from clawtrio.net.connection import Connection
from clawtrio.net.dial import AddressFilter, Dialer
from clawtrio.net.errors import HttpError
from clawtrio.net.multipart import Upload
from clawtrio.net.network import current_network
from clawtrio.net.proxies import Proxy
from clawtrio.net.transport import MAX_PAUSE_SECONDS
from clawtrio.net.urls import Origin, split_url

__all__ = ["HttpClient", "HttpError", "Response", "StreamedResponse"]

MAX_BODY_BYTES = 16 * 1024 * 1024
MAX_IDLE_CONNECTIONS = 32
# Home routers forget a quiet connection without telling either end.
MAX_IDLE_SECONDS = 90

_USER_AGENT = f"clawtrio/{__version__}"
_IN_NAMES = re.compile(r"[-!#$%&'*+.^_`|~0-9a-z]+")
_IN_VALUES = re.compile(r"[\t -~]*")


class Response(msgspec.Struct, frozen=True):
    """A response with its whole body."""

    status: int
    headers: dict[str, str]  # names in lower case
    body: bytes


class StreamedResponse:
    """A response whose head has arrived, and whose body is read piece by piece within a `with` block.

    Only a response read to its end leaves a connection to reuse.
    """

    def __init__(self, pool: "_Pool", connection: Connection, status: int, timeout: float) -> None:
        self.status = status
        self.headers = connection.response.headers
        self._pool = pool
        self._connection = connection
        self._timeout = timeout
        connection.tcp.pace("event-stream" in self.headers.get("content-type", ""))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.release(self._connection)

    @property
    def has_arrived(self) -> bool:
        """Whether the whole body is here, so that no read will wait."""
        return self._connection.response.has_ended

    async def receive_some(self) -> bytes:
        """Everything that has arrived, or b"" at the end."""
        connection = self._connection
        while not (data := connection.take_body()) and not connection.response.has_ended:
            with trio.move_on_after(self._timeout + MAX_PAUSE_SECONDS) as waiting:
                await connection.fill()
            if waiting.cancelled_caught:
                raise HttpError("timeout", f"{connection.origin} sent nothing for {self._timeout:g} s")
        return data

    async def read(self, max_bytes: int = MAX_BODY_BYTES) -> bytes:
        """The rest of the body."""
        pieces, size = [], 0
        while piece := await self.receive_some():
            size += len(piece)
            if size > max_bytes:
                raise HttpError("too_large", f"{self._connection.origin} sent more than {max_bytes:,} bytes")
            pieces.append(piece)
        return b"".join(pieces)


class _Pool:
    """The idle connections of a client and of those derived from it."""

    def __init__(self) -> None:
        # When each went idle, oldest first.
        self._idle: list[tuple[float, Connection]] = []
        self._closed = False

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop()[1].close()

    def take(self, origin: Origin, route: object) -> Connection | None:
        idle = self._idle
        expired = trio.current_time() - MAX_IDLE_SECONDS
        while idle and idle[0][0] < expired:
            idle.pop(0)[1].close()
        for index in reversed(range(len(idle))):
            if idle[index][1].origin == origin and idle[index][1].route == route:
                connection = idle.pop(index)[1]
                if not connection.is_stale():
                    return connection
                connection.close()
        return None

    def release(self, connection: Connection) -> None:
        if self._closed or not connection.recycle():
            connection.close()
            return
        self._idle.append((trio.current_time(), connection))
        if len(self._idle) > MAX_IDLE_CONNECTIONS:
            self._idle.pop(0)[1].close()


class HttpClient:
    """Sends requests, through the proxy that `network.py` chooses, and keeps idle connections for reuse.

    `allow_address`, if given, vets every IP address before it is contacted.
    """

    def __init__(self, *, allow_address: AddressFilter | None = None) -> None:
        self._allow_address = allow_address
        self._own_proxy: Proxy | None = None
        self._dialer = Dialer()
        self._pool = _Pool()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        self._pool.close()

    def through(self, proxy: Proxy) -> Self:
        """A client that uses `proxy` whatever the variables say. It closes with this one."""
        client = copy.copy(self)
        client._own_proxy = proxy
        return client

    def proxy_for(self, origin: Origin) -> Proxy | None:
        """For a child process that dials by itself. Raises HttpError."""
        return current_network().proxy_for(origin, self._own_proxy)

    async def request(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | Upload | None = None,
        timeout: float = 30,
        max_bytes: int = MAX_BODY_BYTES,
    ) -> Response:
        """`timeout` bounds the wait for the response's head, and then again for its whole body."""
        with await self.start(method, url, headers=headers, body=body, timeout=timeout) as response:
            # Most bodies come with their head.
            with contextlib.nullcontext() if response.has_arrived else trio.move_on_after(timeout):
                return Response(response.status, response.headers, await response.read(max_bytes))
            raise HttpError("timeout", f"{split_url(url)[0]} did not finish its answer in {timeout:g} s")

    @contextlib.asynccontextmanager
    async def stream(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | Upload | None = None,
        timeout: float = 30,
    ) -> AsyncIterator[StreamedResponse]:
        """`start`, as one `async with`."""
        with await self.start(method, url, headers=headers, body=body, timeout=timeout) as response:
            yield response

    async def open_stream(self, origin: Origin) -> trio.abc.Stream:
        """A connection of the caller's own, for another protocol. The caller bounds the wait."""
        return await self._dialer.open_stream(origin, self._allow_address, self._own_proxy)

    async def start(
        self,
        method: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        body: bytes | Upload | None = None,
        timeout: float = 30,
    ) -> StreamedResponse:
        """Send a request and wait for the response's head. `timeout` bounds that, and each later read."""
        origin, target = split_url(url)
        body = body or b""
        head = _request_head(method, origin, target, headers or {}, body)
        with trio.move_on_after(timeout) as waiting:

            def progressed() -> None:
                waiting.relative_deadline = timeout

            connection = self._pool.take(origin, self._route())
            while True:
                reused = connection is not None
                connection = connection or await self._connect(origin)
                try:
                    status = await connection.exchange(head, body, progressed)
                    return StreamedResponse(self._pool, connection, status, timeout)
                except BaseException as error:
                    connection.close()
                    # The server may close an idle connection just as we write to it.
                    if not (isinstance(error, HttpError) and reused and not connection.answered):
                        raise
                connection = None
        raise HttpError("timeout", f"{origin} did not answer in {timeout:g} s")

    async def _connect(self, origin: Origin) -> Connection:
        route = self._route()
        connection = await self._dialer.open(origin, self._allow_address, self._own_proxy)
        connection.route = route
        return connection

    def _route(self) -> object:
        return self._own_proxy, current_network()


def _request_head(
    method: str, origin: Origin, target: str, headers: Mapping[str, str], body: bytes | Upload
) -> bytes:
    fields = {"host": str(origin), "user-agent": _USER_AGENT, "accept-encoding": "identity"}
    if isinstance(body, Upload):
        fields["content-type"] = body.content_type
    for name, value in headers.items():
        fields[name.lower()] = value.strip()
    length = len(body) if isinstance(body, bytes) else body.length
    fields.pop("content-length", None)
    fields.pop("transfer-encoding", None)
    if length or method in ("POST", "PUT", "PATCH"):
        fields["content-length"] = str(length)
    if "" in fields or not (
        _IN_NAMES.fullmatch("".join(fields)) and _IN_VALUES.fullmatch("".join(fields.values()))
    ):
        message = f"a header for {origin} holds a line break or a non-ASCII character; check the key or token"
        raise HttpError("request", message)
    lines = [f"{name}: {value}\r\n" for name, value in fields.items()]
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()
