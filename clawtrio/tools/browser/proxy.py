"""The browser's only way to the network: a SOCKS5 proxy that vets each address, then dials that one.

Checking URLs in the browser would miss WebSockets and workers, and a name that resolves differently
the second time. TLS passes through unopened.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

import trio

from clawtrio.config.schema.browser import Browser
from clawtrio.net.dial import Dialer
from clawtrio.net.errors import HttpError
from clawtrio.net.urls import Origin
from clawtrio.recent import Recent
from clawtrio.tools.browser.guard import may_connect
from clawtrio.tools.tool import ToolError

MAX_CONNECTIONS = 256
_OPENING_SECONDS = 30
_REMEMBERED_FAILURES = 100
_VERSION, _CONNECT, _NAME = 5, 1, 3
_GRANTED, _NOT_ALLOWED = 0, 2
_ADDRESS_BYTES = {1: 4, 4: 16}
_BROKEN = (trio.BrokenResourceError, trio.ClosedResourceError, OSError)


class Proxy:
    """The SOCKS5 server. It listens on `host`, and serves only connections from `client`."""

    def __init__(self, settings: Browser, host: str, client: str) -> None:
        self._settings = settings
        self._host = host
        self._client = client
        self._dialer = Dialer()
        self._connections = 0
        self._failures: Recent[tuple[str, int], HttpError] = Recent(_REMEMBERED_FAILURES)
        self._lifetime = trio.CancelScope()
        self._listener: trio.SocketListener
        self.url = ""

    async def start(self, nursery: trio.Nursery) -> None:
        port = self._settings.proxy_port
        try:
            self._listener = (await trio.open_tcp_listeners(port, host=self._host))[0]
        except OSError as error:
            raise ToolError(f"Cannot listen on browser.proxyPort {port}: {error.strerror}.") from None
        self.url = f"socks5://{Origin(False, self._host, self._listener.socket.getsockname()[1])}"
        nursery.start_soon(self._listen)

    def stop(self) -> None:
        """Its port is free at once, for a successor."""
        self._lifetime.cancel()
        self._listener.socket.close()

    def failure(self, host: str, port: int) -> HttpError | None:
        """Why the last connection to there failed. SOCKS cannot tell the browser."""
        return self._failures.get((host, port))

    async def _listen(self) -> None:
        with self._lifetime, self._listener.socket:
            await trio.serve_listeners(self._serve, [self._listener])

    async def _serve(self, browser: trio.SocketStream) -> None:
        self._connections += 1
        try:
            with suppress(*_BROKEN, ValueError):
                if self._connections <= MAX_CONNECTIONS and browser.socket.getpeername()[0] == self._client:
                    await self._tunnel(browser)
        finally:
            self._connections -= 1

    async def _tunnel(self, browser: trio.SocketStream) -> None:
        site = None
        with trio.move_on_after(_OPENING_SECONDS):
            site = await self._dial(*await _read_request(browser))
        if site is None:
            await browser.send_all(_reply(_NOT_ALLOWED))
            return
        async with site:
            await browser.send_all(_reply(_GRANTED))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(_copy, browser, site, nursery.cancel_scope.cancel)
                nursery.start_soon(_copy, site, browser, nursery.cancel_scope.cancel)

    async def _dial(self, host: str, port: int) -> trio.SocketStream | None:
        self._failures.pop((host, port), None)
        settings = self._settings
        allow = None if settings.allow_private_network else partial(may_connect, settings, host, port)
        try:
            # SOCKS does not say the scheme, so every port but 80 takes the proxy for https.
            return await self._dialer.connect(Origin(port != 80, host, port), allow)
        except HttpError as error:
            self._failures[host, port] = error.with_traceback(None)
            return None


async def _read_request(browser: trio.SocketStream) -> tuple[str, int]:
    async def read(count: int) -> bytes:
        data = b""
        while len(data) < count:
            if not (more := await browser.receive_some(count - len(data))):
                raise ValueError("cut short")
            data += more
        return data

    version, methods = await read(2)
    if version != _VERSION:
        raise ValueError("not SOCKS5")
    await read(methods)
    await browser.send_all(bytes((_VERSION, 0)))
    _, command, _, kind = await read(4)
    if command != _CONNECT:
        raise ValueError("only TCP is carried")
    if kind == _NAME:
        host = (await read((await read(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await read(_ADDRESS_BYTES.get(kind, 0))))
    return host.strip("[]"), int.from_bytes(await read(2))


def _reply(status: int) -> bytes:
    return bytes((_VERSION, status, 0, 1)) + bytes(6)


async def _copy(source: trio.SocketStream, sink: trio.SocketStream, ended: Callable[[], None]) -> None:
    with suppress(*_BROKEN):
        async for data in source:
            await sink.send_all(data)
    ended()
