"""Opening a TCP connection, directly or through a proxy, and TLS over it.

A guarded connection goes to the very address that was vetted, since a second look-up could give another.
So a proxy is given that address and not the name, unless the owner trusts it to guard (`DNS_VARIABLE`).
"""

import ipaddress
import os
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

import trio

from clawtrio.net.connection import Connection
from clawtrio.net.errors import HttpError
from clawtrio.net.network import DNS_VARIABLE, Network, current_network
from clawtrio.net.proxies import Proxy, is_at_home, literal_address
from clawtrio.net.transport import TlsTransport, Transport
from clawtrio.net.urls import Origin, split_url

# A filter may block: it is called in a thread.
AddressFilter = Callable[[ipaddress.IPv4Address | ipaddress.IPv6Address], bool]

SECONDS_FOR_A_TUNNEL = 20
# A link that died silently is noticed after 30 + 3 x 10 seconds. Not every system has every option.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
_SECONDS_PER_VETTED_ADDRESS = 10
_MAX_DNS_BYTES = 65535


class Dialer:
    """Opens connections. It keeps the trusted certificates, which are slow to read."""

    def __init__(self) -> None:
        self._tls: tuple[Network, ssl.SSLContext, str] | None = None
        self._loading_tls = trio.Lock()

    async def open(
        self, origin: Origin, allow: AddressFilter | None = None, own_proxy: Proxy | None = None
    ) -> Connection:
        """With TLS if the origin has it. The caller bounds the wait."""
        tcp = Transport(await self.connect(origin, allow, own_proxy))
        try:
            return Connection(origin, tcp, await self.secure(tcp, origin) if origin.tls else None)
        except BaseException:
            tcp.close()
            raise

    async def open_stream(
        self, origin: Origin, allow: AddressFilter | None, own_proxy: Proxy | None
    ) -> trio.abc.Stream:
        """As `open`, for a protocol in which one task reads while another writes."""
        tcp = await self.connect(origin, allow, own_proxy)
        if not origin.tls:
            return tcp
        try:
            context, unreadable = await self._trusted()
            stream = trio.SSLStream(tcp, context, server_hostname=origin.host, https_compatible=True)
            try:
                await stream.do_handshake()
            except trio.BrokenResourceError as error:
                raise _handshake_error(origin, error.__cause__, unreadable) from None
        except BaseException:
            tcp.socket.close()
            raise
        return stream

    async def connect(
        self, origin: Origin, allow: AddressFilter | None = None, own_proxy: Proxy | None = None
    ) -> trio.SocketStream:
        """Only to an address that `allow` accepts, if it is given."""
        network = current_network()
        proxy = network.proxy_for(origin, own_proxy)
        # An address, or a name of this network, needs nobody else's look-up.
        is_outside_name = literal_address(origin.host) is None and not is_at_home(origin.host)
        resolver = network.variables.get(DNS_VARIABLE, "") if proxy and is_outside_name else ""
        try:
            if allow is None or resolver == "proxy":
                return await _open(origin.host, origin.port, proxy)
            if resolver:
                addresses = await self._look_up_over_https(resolver, origin.host, proxy)
            else:
                addresses = await _look_up(origin, explains_proxy=bool(proxy))
            return await _open_vetted(origin, addresses, allow, proxy)
        except OSError as error:
            raise HttpError("unreachable", f"cannot reach {origin}: {_reason(error)}") from None

    async def secure(self, tcp: Transport, origin: Origin) -> TlsTransport:
        context, unreadable = await self._trusted()
        tls = TlsTransport(tcp, context, origin.host)
        try:
            await tls.do_handshake()
        except OSError as error:
            raise _handshake_error(origin, error, unreadable) from None
        return tls

    async def _trusted(self) -> tuple[ssl.SSLContext, str]:
        network = current_network()
        async with self._loading_tls:
            if self._tls is None or self._tls[0] != network:
                self._tls = (network, *await trio.to_thread.run_sync(network.tls_context))
            return self._tls[1:]

    async def _look_up_over_https(self, url: str, name: str, proxy: Proxy | None) -> list[str]:
        """RFC 8484, through the proxy."""
        from clawtrio.net import dns

        try:
            for kind in (dns.IPV4, dns.IPV6):
                if found := dns.addresses(await self._ask_dns(url, dns.question(name, kind), proxy)):
                    return found
        except (HttpError, ValueError) as error:
            hint = f'{DNS_VARIABLE} must be the URL of a DNS-over-HTTPS server, or "proxy"'
            raise _Unreachable(f"its name could not be looked up ({error}); {hint}") from None
        raise socket.gaierror

    async def _ask_dns(self, url: str, question: bytes, proxy: Proxy | None) -> bytes:
        server, target = split_url(url)
        head = (
            f"POST {target} HTTP/1.1\r\nhost: {server}\r\naccept: application/dns-message\r\n"
            f"content-type: application/dns-message\r\ncontent-length: {len(question)}\r\n\r\n"
        )
        connection = await self.open(server, None, None if is_at_home(server.host) else proxy)
        try:
            if (status := await connection.exchange(head.encode(), question, lambda: None)) != 200:
                raise ValueError(f"{server} answered with status {status}")
            answer = connection.take_body()
            while not connection.response.has_ended and len(answer) <= _MAX_DNS_BYTES:
                await connection.fill()
                answer += connection.take_body()
            return answer
        finally:
            connection.close()


class _Unreachable(OSError):
    """A failure to connect whose message is ours."""


def _handshake_error(origin: Origin, cause: BaseException | None, unreadable: str) -> HttpError:
    if isinstance(cause, ssl.SSLCertVerificationError):
        return HttpError(
            "tls", f"the certificate of {origin} is not trusted: {cause.verify_message}{unreadable}"
        )
    return HttpError("tls", f"the TLS handshake with {origin} failed; does it serve https?")


async def _look_up(origin: Origin, *, explains_proxy: bool) -> list[str]:
    try:
        found = await trio.socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        if not explains_proxy:
            raise
        hint = f"if only the proxy can look names up, the owner must set {DNS_VARIABLE}"
        raise _Unreachable(f"its name was not found here; {hint}") from None
    return [str(entry[4][0]) for entry in found]


async def _open_vetted(
    origin: Origin, addresses: list[str], allow: AddressFilter, proxy: Proxy | None
) -> trio.SocketStream:
    allowed = await trio.to_thread.run_sync(
        lambda: [each for each in addresses if allow(_plain_address(each))]
    )
    if not allowed:
        raise HttpError("forbidden", f"{origin} is at an address that may not be contacted")
    if proxy:
        # Many proxies have no IPv6.
        allowed.sort(key=lambda address: ":" in address)
    failure: OSError = _Unreachable(f"no answer through {proxy}" if proxy else "no answer")
    for address in allowed:
        try:
            with trio.move_on_after(_SECONDS_PER_VETTED_ADDRESS):
                return await _open(address, origin.port, None if is_at_home(address) else proxy)
        except OSError as error:
            failure = error
    raise failure


async def _open(host: str, port: int, proxy: Proxy | None) -> trio.SocketStream:
    if proxy is None:
        return await _open_tcp(host, port)
    from clawtrio.net.tunnel import TunnelRefused

    try:
        with trio.move_on_after(SECONDS_FOR_A_TUNNEL):
            tcp = await _open_tcp(proxy.host, proxy.port)
            try:
                await _ask_for_tunnel(tcp, proxy, host, port)
            except BaseException:
                tcp.socket.close()
                raise
            return tcp
        problem = f"gave no tunnel in {SECONDS_FOR_A_TUNNEL} s"
    except TunnelRefused as refusal:
        problem = str(refusal)
    except trio.BrokenResourceError:
        problem = "hung up; check its scheme and port"
    except OSError as error:
        problem = f"does not answer: {_reason(error)}"
    raise _Unreachable(f"{proxy} {problem}")


async def _open_tcp(host: str, port: int) -> trio.SocketStream:
    tcp = await trio.open_tcp_stream(host, port)
    tcp.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            tcp.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return tcp


async def _ask_for_tunnel(tcp: trio.SocketStream, proxy: Proxy, host: str, port: int) -> None:
    from clawtrio.net.tunnel import handshake

    steps = handshake(proxy, host, port)
    request, count = next(steps)
    with suppress(StopIteration):
        while True:
            if request:
                await tcp.send_all(request)
            reply = b""
            while len(reply) < count:
                if not (more := await tcp.receive_some(count - len(reply))):
                    raise trio.BrokenResourceError
                reply += more
            request, count = steps.send(reply)


def _plain_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(text)
    if isinstance(address, ipaddress.IPv6Address) and address.ipv4_mapped:
        return address.ipv4_mapped
    return address


def _reason(error: OSError) -> str:
    if isinstance(error, _Unreachable):
        return str(error)
    if isinstance(error, socket.gaierror):
        return "its name was not found"
    cause = error.__cause__ or error
    while isinstance(cause, BaseExceptionGroup):
        cause = cause.exceptions[0]
    return os.strerror(cause.errno).lower() if isinstance(cause, OSError) and cause.errno else "no answer"
