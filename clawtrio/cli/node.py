"""`clawtrio node run`: run commands on this machine for a gateway."""

import argparse
import logging
import platform
from typing import TYPE_CHECKING

from clawtrio.cli.output import load
from clawtrio.errors import CannotStart

if TYPE_CHECKING:
    from clawtrio.config import Config

MAX_NAME_CHARS = 100


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("run",), help="stay in the foreground, and reconnect as needed")
    parser.add_argument("--host", help="the gateway's (default: gateway.remote.url, else this machine)")
    parser.add_argument("--port", type=int, help="the gateway's (default: gateway.port)")
    parser.add_argument("--tls", action="store_true", help="connect with wss://")
    parser.add_argument("--url", metavar="ws://HOST:PORT", help="in place of --host, --port and --tls")
    parser.add_argument("--token", "--password", metavar="SECRET", help="or set CLAWDBOT_GATEWAY_TOKEN")
    parser.add_argument("--display-name", metavar="NAME", help="default: this machine's name")


def run(args: argparse.Namespace) -> None:
    import trio

    from clawtrio.node.host import NodeHost

    config = load()
    url, secret = _gateway(config, args)
    name = (args.display_name or "").strip() or platform.node() or "node"
    if len(name) > MAX_NAME_CHARS or not name.isprintable():
        raise CannotStart(f"Give a --display-name of at most {MAX_NAME_CHARS} printable characters.")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("clawtrio").setLevel(logging.INFO)
    trio.run(NodeHost(config, url, secret, name).run)


def _gateway(config: "Config", args: argparse.Namespace) -> tuple[str, str | None]:
    """The gateway's URL and secret. A secret from the config goes only to the gateway it belongs to."""
    from clawtrio.config import required
    from clawtrio.gateway.addresses import configured_port
    from clawtrio.gateway.auth.secret import find_secret

    environment, remote = config.environment, config.gateway.remote
    secret = (args.token or environment.get("CLAWDBOT_GATEWAY_TOKEN", "")).strip()
    secret = secret or environment.get("CLAWDBOT_GATEWAY_PASSWORD")
    has_parts = args.host or args.port is not None or args.tls
    if args.url:
        if has_parts:
            raise CannotStart("--url takes the place of --host, --port and --tls. Give one or the other.")
        return args.url, secret
    if remote.url and not has_parts:
        return required(remote.url), secret or required(remote.token or remote.password or "") or None
    host = (args.host or "127.0.0.1").strip().strip("[]")
    port = configured_port(config) if args.port is None else args.port
    if not 0 < port <= 65535 or "/" in host or host.count(":") == 1:
        raise CannotStart("Give --host a bare name or address and --port 1 to 65535, or use --url.")
    if not secret and host in ("127.0.0.1", "localhost", "::1") and (own := find_secret(config)):
        secret = own.value
    return f"{'wss' if args.tls else 'ws'}://{f'[{host}]' if ':' in host else host}:{port}", secret
