"""Where a request comes from, and whether a web page elsewhere could have caused it."""

import ipaddress
import re
from collections.abc import Collection, Mapping

import msgspec

_FORWARDING = ("x-forwarded-for", "x-real-ip", "forwarded", "x-forwarded-host")
# Names with these suffixes are not in public DNS, so no outsider can point one at this machine.
_PRIVATE_SUFFIXES = (".localhost", ".local", ".lan", ".internal", ".home.arpa")
_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::\d{1,5})?")


class ClientAddress(msgspec.Struct, frozen=True):
    """Where a request comes from. Behind a trusted proxy, `ip` is the one that the proxy reports."""

    ip: str
    # On this machine, and not through a proxy.
    local: bool


def client_address(ip: str, headers: Mapping[str, str], trusted_proxies: Collection[str]) -> ClientAddress:
    forwarded = any(name in headers for name in _FORWARDING)
    if forwarded and ip in trusted_proxies:
        # The last entry is the one that the proxy wrote; the client chose those before it.
        named = (headers.get("x-forwarded-for") or headers.get("x-real-ip", "")).rpartition(",")[2].strip()
        return ClientAddress(named if _parse_ip(named) else ip, local=False)
    host = _host(headers.get("host", ""))
    return ClientAddress(ip, not forwarded and _is_loopback(ip) and _is_loopback(host))


def site_refusal(headers: Mapping[str, str], allowed_hosts: Collection[str]) -> str | None:
    """Why the Host or Origin header is refused, or None. This stops DNS rebinding and cross-site use."""
    allowed = {_host(entry.rpartition("://")[2].rstrip("/")) for entry in allowed_hosts} - {""}
    authority = headers.get("host", "")
    host = _host(authority)
    if not (
        host and (host in allowed or _parse_ip(host) or "." not in host or host.endswith(_PRIVATE_SUFFIXES))
    ):
        return "This Host is not allowed. If the name is yours, add it to gateway.allowedHosts."
    if (origin := headers.get("origin")) is not None:
        scheme, _, page = origin.lower().partition("://")
        if scheme not in ("http", "https") or not (page == authority.lower() or _host(page) in allowed):
            return "This Origin is not allowed. If the page is yours, add it to gateway.allowedHosts."
    return None


def _host(authority: str) -> str:
    found = _AUTHORITY.fullmatch(authority[:300].lower())
    return found[1] or found[2] if found else ""


def _parse_ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((ip := _parse_ip(host)) and ip.is_loopback)
