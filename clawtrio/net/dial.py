"""Opening a TCP connection, and TLS over it."""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable

import trio

from clawtrio.net.errors import HttpError
from clawtrio.net.urls import Origin

# A filter may block: it is called in a thread.
AddressFilter = Callable[[ipaddress.IPv4Address | ipaddress.IPv6Address], bool]

# A link that died silently is noticed after 30 + 3 x 10 seconds. Not every system has every option.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SECONDS_PER_VETTED_ADDRESS = 10


class Dialer:
    """Opens connections, only to addresses that `allow_address` accepts if it is given."""

    def __init__(self, allow_address: AddressFilter | None) -> None:
        self._allow_address = allow_address
        self._tls: ssl.SSLContext | None = None
        self._loading_tls = trio.Lock()

    async def connect(self, origin: Origin) -> trio.SocketStream:
        try:
            if self._allow_address is None:
                tcp = await trio.open_tcp_stream(origin.host, origin.port)
            else:
                tcp = await _connect_vetted(origin, self._allow_address)
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _KEEPALIVE.items():
                if hasattr(socket, name):
                    tcp.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        except OSError as error:
            raise HttpError("unreachable", f"cannot reach {origin}: {_reason(error)}") from None
        return tcp

    async def secure(self, tcp: trio.abc.Stream, origin: Origin) -> trio.abc.Stream:
        async with self._loading_tls:
            if self._tls is None:
                # Reading the system's certificates takes a tenth of a second on a small machine.
                self._tls = await trio.to_thread.run_sync(ssl.create_default_context)
        stream = trio.SSLStream(tcp, self._tls, server_hostname=origin.host, https_compatible=True)
        try:
            await stream.do_handshake()
        except trio.BrokenResourceError as error:
            cause = error.__cause__
            if isinstance(cause, ssl.SSLCertVerificationError):
                message = f"the certificate of {origin} is not trusted: {cause.verify_message}"
            else:
                message = f"the TLS handshake with {origin} failed; does it serve https?"
            raise HttpError("tls", message) from None
        return stream


async def _connect_vetted(origin: Origin, allow: AddressFilter) -> trio.SocketStream:
    """Connect to the very address that was vetted: a second look-up could give another."""
    found = await trio.socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    allowed = await trio.to_thread.run_sync(
        lambda: [each for each in addresses if allow(_plain_address(each))]
    )
    if not allowed:
        raise HttpError("forbidden", f"{origin} is at an address that may not be contacted")
    failure = OSError("no answer")
    for address in allowed:
        try:
            with trio.move_on_after(_SECONDS_PER_VETTED_ADDRESS):
                return await trio.open_tcp_stream(address, origin.port)
        except OSError as error:
            failure = error
    raise failure


def _plain_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _reason(error: OSError) -> str:
    if isinstance(error, socket.gaierror):
        return "its name was not found"
    cause = error.__cause__ or error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    return os.strerror(cause.errno).lower() if isinstance(cause, OSError) and cause.errno else "no answer"
