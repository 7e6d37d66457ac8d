"""`clawtrio gateway`: run it, call its API, or manage its service."""

import argparse
import logging
from typing import TYPE_CHECKING

from clawtrio.cli import remote, service, whole_number
from clawtrio.cli.output import print_json
from clawtrio.errors import CannotStart, UserError

if TYPE_CHECKING:
    from clawtrio.config import Config

_LEVELS = {"silent": 100, "fatal": 50, "error": 40, "warn": 30, "info": 20, "debug": 10, "trace": 10}


def configure(parser: argparse.ArgumentParser) -> None:
    _add_run_options(parser)
    parser.set_defaults(port=None, bind=None, own_token=None, own_password=None, verbose=False)
    actions = parser.add_subparsers(title="actions", metavar="ACTION", dest="action")
    _add_run_options(actions.add_parser("run", help="run it here until Ctrl-C (the default action)"))
    call = actions.add_parser("call", help="call a method of the API, and print its result")
    call.add_argument("method")
    call.add_argument("--params", metavar="JSON", default="{}")
    call.add_argument("--expect-final", action="store_true", help="wait past 'accepted' for the result")
    call.add_argument("--timeout", metavar="MS", type=whole_number(1, 10**10 - 1), help="default: 30000")
    remote.add_options(call)
    actions.add_parser("schema", help="print the API's JSON Schema")
    service.configure(actions)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    # With defaults of its own, `run` would overwrite the options that were given before it.
    unset = argparse.SUPPRESS
    add = parser.add_argument
    add("--port", type=whole_number(0, 65535), default=unset, help="default: gateway.port")
    add("--bind", choices=("loopback", "lan", "custom"), default=unset, help="default: gateway.bind")
    secret = parser.add_mutually_exclusive_group()
    for name in ("token", "password"):
        advice = f"other users can see it; prefer CLAWDBOT_GATEWAY_{name.upper()}"
        secret.add_argument(f"--{name}", dest=f"own_{name}", metavar="SECRET", default=unset, help=advice)
    add("--verbose", action="store_true", default=unset, help="log more")


def run(args: argparse.Namespace) -> int | None:
    if args.action in service.ACTIONS:
        return service.run(args)
    if args.action == "schema":
        from clawtrio.gateway.methods.schema import api_schema

        print_json(api_schema())
    elif args.action == "call":
        _call(args)
    else:
        _serve(args)
    return None


def _call(args: argparse.Namespace) -> None:
    import msgspec

    from clawtrio.gateway.client import DEFAULT_SECONDS
    from clawtrio.protocol import decode

    try:
        params = decode(args.params, dict[str, object])
    except msgspec.DecodeError as error:
        raise UserError(f"""--params: {error}. Write an object, like '{{"key": "main"}}'.""") from None
    timeout = args.timeout / 1000 if args.timeout else None if args.expect_final else DEFAULT_SECONDS
    with remote.connected(args) as client:
        request_id = client.request(args.method, params)
        result = client.response(request_id, timeout=timeout)
        if args.expect_final and isinstance(result, dict) and result.get("status") == "accepted":
            result = client.response(request_id, timeout=timeout)
    print_json(result)


def _serve(args: argparse.Namespace) -> None:
    from clawtrio.cli.import_dialog import offer_at_first_start
    from clawtrio.config import ConfigError, load_config
    from clawtrio.state_lock import own_state

    offer_at_first_start()
    try:
        config = load_config()
    except ConfigError as error:
        raise CannotStart(str(error)) from None
    with own_state(config.paths.state_dir):
        _start_log(config, args.verbose)

        import trio

        from clawtrio.app import serve
        from clawtrio.gateway.auth.secret import Secret
        from clawtrio.gateway.listener import ListenOptions

        secret = None
        if token := (args.own_token or "").strip():
            secret = Secret("token", token)
        elif args.own_password:
            secret = Secret("password", args.own_password)
        trio.run(serve, config, ListenOptions(args.port, args.bind, secret))


def _start_log(config: "Config", verbose: bool) -> None:
    from clawtrio.cli.progress import log_handler
    from clawtrio.config.checks import advice
    from clawtrio.gateway.log_buffer import LOG_BUFFER
    from clawtrio.setup.journald import adapt_to_journal

    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[log_handler()]
    )
    adapt_to_journal(logging.root.handlers[0])
    log = logging.getLogger("clawtrio")
    log.addHandler(LOG_BUFFER)
    log.setLevel(logging.DEBUG if verbose else _LEVELS[config.logging.level])
    for warning in (*config.warnings, *advice(config)):
        log.warning("%s", warning)
