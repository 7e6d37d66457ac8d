"""How this process reaches the network: its proxies, and the certificates that it trusts.

These are variables, but `.env` and the config's `env` stay out of os.environ. So the command line and the
gateway say here where to read them, and every client asks here. No client can then forget the proxy.
This module imports no Trio, since the gateway's blocking client uses it too.
"""

import functools
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from clawtrio.net.errors import HttpError
from clawtrio.net.proxies import Proxy, is_at_home, is_exempt, is_loopback, parse_proxy
from clawtrio.net.urls import Origin

if TYPE_CHECKING:
    import ssl

# Lower case comes first, as in curl.
_FOR_ALL = ("all_proxy", "ALL_PROXY")
_FOR_TLS = ("https_proxy", "HTTPS_PROXY", *_FOR_ALL)
_FOR_PLAIN = ("http_proxy", "HTTP_PROXY", *_FOR_ALL)
_EXEMPT = ("no_proxy", "NO_PROXY")
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")
DNS_VARIABLE = "CLAWTRIO_PROXY_DNS"
VARIABLES = tuple(dict.fromkeys((*_FOR_TLS, *_FOR_PLAIN, *_EXEMPT, *CERTIFICATE_VARIABLES, DNS_VARIABLE)))


class Network:
    """The network's variables at one moment."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.variables = {name: text for name in VARIABLES if (text := environment.get(name, "").strip())}
        for name in self.variables.keys() & CERTIFICATE_VARIABLES:
            self.variables[name] = os.path.expanduser(self.variables[name])  # noqa: PTH111

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Network) and self.variables == other.variables

    @property
    def has_proxy(self) -> bool:
        return self._first((*_FOR_TLS, *_FOR_PLAIN)) is not None

    def proxy_for(self, origin: Origin, own: Proxy | None = None) -> Proxy | None:
        """None for a direct connection. An account's `own` proxy carries all but loopback.

        A malformed variable raises HttpError: going around the proxy is never the answer.
        """
        if own:
            return None if is_loopback(origin.host) else own
        name = self._first(_FOR_TLS if origin.tls else _FOR_PLAIN)
        no_proxy = self.variables.get(self._first(_EXEMPT) or "", "")
        if name is None or is_at_home(origin.host) or is_exempt(origin, no_proxy):
            return None
        try:
            return parse_proxy(self.variables[name], name)
        except ValueError as error:
            raise HttpError("unreachable", f"cannot reach {origin}: {error}") from None

    def problems(self) -> list[str]:
        """What is wrong with the variables that are in use. It blocks."""
        found = []
        for name in dict.fromkeys(filter(None, map(self._first, (_FOR_TLS, _FOR_PLAIN)))):
            try:
                parse_proxy(self.variables[name], name)
            except ValueError as error:
                found.append(f"{error}.")
        if self.variables.keys() & CERTIFICATE_VARIABLES and (unreadable := self.tls_context()[1]):
            found.append(f"Not every certificate is trusted{unreadable}.")
        return found

    def tls_context(self) -> tuple["ssl.SSLContext", str]:
        """Blocks. Trusts the system's certificates and the variables'; the text names what was unreadable."""
        from clawtrio.net.certificates import system_context

        context, problem = system_context(), ""
        for name, keyword in zip(CERTIFICATE_VARIABLES, ("cafile", "capath"), strict=True):
            try:
                if path := self.variables.get(name):
                    context.load_verify_locations(**{keyword: path})
            except (OSError, ValueError):
                problem = f" ({name} names no readable PEM certificates; correct it)"
        return context, problem

    def _first(self, names: tuple[str, ...]) -> str | None:
        return next((name for name in names if name in self.variables), None)


_read: Callable[[], Network] | None = None


def use_network(environment: Callable[[], Mapping[str, str]]) -> None:
    """`environment` is called once, at the first need, so that a command that never dials pays nothing."""
    global _read
    _read = functools.cache(lambda: Network(environment()))


def current_network() -> Network:
    return _read() if _read else Network(os.environ)
