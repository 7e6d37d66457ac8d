"""Where the browser may go."""

import re
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_network

from clawtrio.config.schema.browser import Browser
from clawtrio.net.public import is_public
from clawtrio.tools.tool import ToolError

_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?")
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]*):(?!\d+(?:[/?#]|$))", re.IGNORECASE)


def may_connect(settings: Browser, host: str, port: int, address: IPv4Address | IPv6Address) -> bool:
    """`address` is the one that `host` resolved to, and that will be dialled."""
    if settings.allow_private_network or is_public(address):
        return True
    for entry in settings.allow_hosts:
        place, only_port = _place_and_port(entry)
        if only_port in (None, port):
            if place == host.lower().rstrip("."):
                return True
            with suppress(ValueError):
                if address in ip_network(place, strict=False):
                    return True
    return False


def _place_and_port(entry: str) -> tuple[str, int | None]:
    """People paste URLs, so a scheme and a closing slash are accepted."""
    entry = re.sub(r"^https?://|/$", "", entry.lower())
    if parts := _WITH_PORT.fullmatch(entry):
        return (parts[1] or parts[2]).rstrip("."), int(parts[3]) if parts[3] else None
    return entry, None


def full_url(url: str) -> str:
    """With its scheme in lower case, and `https` if it had none. Refuses the browser's own schemes."""
    # Chromium drops these before it reads the scheme, so we must too.
    url = re.sub(r"[\x00-\x1f]", "", url).strip()
    if not url:
        raise ToolError("Give the address as targetUrl.")
    if not (found := _SCHEME.match(url)):
        return f"file://{url}" if re.match("/[^/]", url) else f"https://{url.lstrip('/')}"
    scheme = found[1].lower()
    if scheme not in ("http", "https", "file") and url != "about:blank":
        raise ToolError(f"The browser does not open {scheme[:30]}: addresses. Give an http or https URL.")
    return scheme + url[len(scheme) :]
