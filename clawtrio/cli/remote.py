"""The options of every command that talks to a running gateway."""

import argparse
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

from clawtrio.cli.output import print_error

if TYPE_CHECKING:
    from clawtrio.config import Config
    from clawtrio.gateway.client import Client

T = TypeVar("T")

# Forgetting someone reads every transcript's first line, and rewrites the journal.
CHANGE_SECONDS = 600


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", metavar="ws://HOST:PORT", help="another gateway than the config's")
    parser.add_argument("--token", "--password", metavar="SECRET", help="or set CLAWDBOT_GATEWAY_TOKEN")
    parser.add_argument("--json", action="store_true", help="print JSON")


def here_or_in_gateway(
    config: "Config", here: Callable[[], T], method: str, params: object, result: type[T]
) -> T:
    """Call `here` while owning the state directory. If a gateway owns it, call its `method` instead."""
    from clawtrio.state_lock import AlreadyRunning, own_state

    try:
        with own_state(config.paths.state_dir):
            return here()
    except AlreadyRunning:
        import msgspec

        from clawtrio.gateway.client import call_local

        return msgspec.convert(call_local(config, method, params, timeout=CHANGE_SECONDS), result)


def connected(args: argparse.Namespace) -> AbstractContextManager["Client"]:
    from clawtrio.gateway.client import connect

    return connect(load_even_if_broken(), url=args.url, token=args.token)


def load_even_if_broken() -> "Config":
    """For a command that needs only the state directory or its gateway, and is used after a mistake."""
    from clawtrio.config import ConfigError, load_config

    try:
        return load_config()
    except ConfigError as error:
        from clawtrio.config.salvage import config_for_reaching_gateway

        print_error(f"warning: {error}")
        return config_for_reaching_gateway()
