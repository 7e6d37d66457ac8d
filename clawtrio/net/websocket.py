"""A WebSocket client. Its errors name the host but never the path or query, where tickets live."""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping

import h11
import trio
from wsproto.utilities import ProtocolError

from clawtrio.net import trio_websocket
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.urls import Origin, split_url

MAX_MESSAGE_BYTES = 4 * 1024 * 1024
_NO_CLOSE_FRAME = 1006
_READ_BYTES = 64 * 1024


class SocketClosed(HttpError):
    """The WebSocket has closed.

    `code` is 1005 for a close frame with no code, 1006 for no close frame, 1009 for a huge message.
    """

    def __init__(self, origin: Origin, code: int) -> None:
        super().__init__("dropped", f"the connection to {origin} was closed (code {code})")
        self.code = code


class WebSocket:
    """An open WebSocket. Pings are answered in the background, as long as messages are being received."""

    def __init__(
        self, connection: trio_websocket.WebSocketConnection, origin: Origin, timeout: float
    ) -> None:
        self._connection = connection
        self._origin = origin
        self._timeout = timeout

    async def receive(self) -> str | bytes:
        """Waits without limit: the caller knows how long its service may be quiet."""
        try:
            return await self._connection.get_message()
        except trio_websocket.ConnectionClosed:
            raise self._closed() from None

    async def send(self, message: str) -> None:
        with self._bounded():
            await self._connection.send_message(message)

    async def ping(self) -> None:
        """Return when the pong arrives."""
        with self._bounded():
            await self._connection.ping()

    async def close(self, code: int = 1000) -> None:
        """Send a close frame, waiting a second at most. Leaving the block without this just hangs up."""
        with trio.move_on_after(1), contextlib.suppress(ProtocolError):
            await self._connection.aclose(code)

    @contextlib.contextmanager
    def _bounded(self) -> Iterator[None]:
        try:
            with trio.fail_after(self._timeout):
                yield
        except (trio_websocket.ConnectionClosed, ProtocolError):
            raise self._closed() from None
        except trio.TooSlowError:
            raise HttpError("timeout", f"{self._origin} sent nothing for {self._timeout:g} s") from None

    def _closed(self) -> SocketClosed:
        reason = self._connection.closed
        return SocketClosed(self._origin, int(reason.code) if reason else _NO_CLOSE_FRAME)


class _Reader:
    """Passed to trio_websocket as its nursery, to notice when its reader task ends.

    The library would otherwise wait for ever on a server that hangs up during the handshake.
    """

    def __init__(self, nursery: trio.Nursery, opening: trio.CancelScope) -> None:
        self._nursery = nursery
        self._opening = opening
        self.has_ended = False

    def start_soon(self, read: Callable[[], Awaitable[None]]) -> None:
        self._nursery.start_soon(self._run, read)

    async def _run(self, read: Callable[[], Awaitable[None]]) -> None:
        await read()
        self.has_ended = True
        self._opening.cancel()


@contextlib.asynccontextmanager
async def open_websocket(
    http: HttpClient,
    url: str,
    *,
    headers: Mapping[str, str] = {},
    timeout: float = 30,
    max_bytes: int = MAX_MESSAGE_BYTES,
) -> AsyncIterator[WebSocket]:
    """Every failure is an HttpError. `timeout` bounds the opening, and then each send and ping.

    An error inside the block comes out as itself, not in a group, even from a nested nursery.
    """
    origin, target = split_url(re.sub("^ws", "http", url.strip()))
    deadline = trio.current_time() + timeout
    too_slow = HttpError("timeout", f"{origin} did not open a WebSocket in {timeout:g} s")
    stream = None
    with trio.move_on_at(deadline):
        stream = await http.open_stream(origin)
    if stream is None:
        raise too_slow
    try:
        async with trio.open_nursery() as nursery:
            with trio.move_on_at(deadline) as opening:
                reader = _Reader(nursery, opening)
                connection = await trio_websocket.wrap_client_stream(
                    reader,  # type: ignore[arg-type]
                    stream,  # type: ignore[arg-type]
                    str(origin),
                    target,
                    extra_headers=[(name.encode(), value.encode()) for name, value in headers.items()],
                    max_message_size=max_bytes,
                    receive_buffer_size=_READ_BYTES,
                )
            if opening.cancelled_caught:
                hung_up = HttpError("dropped", f"{origin} hung up before it opened a WebSocket")
                raise hung_up if reader.has_ended else too_slow
            yield WebSocket(connection, origin, timeout)
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise _first_error(group, origin) from None
    finally:
        await trio.aclose_forcefully(stream)


def _first_error(error: Exception, origin: Origin) -> Exception:
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, trio_websocket.ConnectionRejected):
        return HttpError("dropped", f"{origin} refused a WebSocket (HTTP {error.status_code})")
    if isinstance(error, ProtocolError | h11.ProtocolError | trio_websocket.ConnectionClosed):
        return HttpError("dropped", f"{origin} broke the WebSocket protocol")
    return error
