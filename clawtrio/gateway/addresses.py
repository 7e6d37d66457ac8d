"""Where the gateway is found: its port, and the URLs of its dashboard."""

import contextlib
import fcntl
import socket
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from clawtrio.config import Config
from clawtrio.errors import UserError

_SIOCGIFADDR = 0x8915
# Interfaces that no other machine can reach: loopback and virtual bridges.
_INTERNAL = ("lo", "docker", "br-", "veth", "virbr")


def port_path(config: Config) -> Path:
    """The file in which a running gateway leaves its port for this machine's commands."""
    return config.paths.state_dir / "clawtrio.port"


def configured_port(config: Config) -> int:
    text = config.environment.get("CLAWDBOT_GATEWAY_PORT", "").strip()
    if text and not (text.isdecimal() and len(text) <= 5 and int(text) <= 65535):
        raise UserError(f"CLAWDBOT_GATEWAY_PORT is {text!r}. Set it to a port, up to 65535, or unset it.")
    return int(text) if text else config.gateway.port


def page_urls(hosts: Iterable[str], port: int) -> list[str]:
    """The dashboard's URLs for a gateway that listens on `hosts`. Loopback comes first."""
    names = ["127.0.0.1"]
    for host in hosts:
        names += _network_addresses() if host in ("0.0.0.0", "::") else [f"[{host}]" if ":" in host else host]
    return [f"http://{name}:{port}/" for name in dict.fromkeys(names)]


def with_code(url: str, code: str) -> str:
    """A sign-in link. The code is in the fragment, which a browser never sends, so no proxy logs it."""
    return f"{url}#code={code}"


def _network_addresses() -> Iterator[str]:
    with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            # An interface with no IPv4 address fails the call.
            with contextlib.suppress(OSError):
                if not name.startswith(_INTERNAL):
                    answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                    yield socket.inet_ntoa(answer[20:24])
