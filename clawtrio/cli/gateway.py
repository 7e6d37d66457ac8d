"""`clawtrio gateway`: run it, call its API, or manage its service."""

import argparse

from clawtrio.cli import remote, service
from clawtrio.cli.options import whole_number
from clawtrio.cli.output import print_json
from clawtrio.errors import UserError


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
        from clawtrio.cli.serve import run_gateway

        run_gateway(args.port, args.bind, args.own_token, args.own_password, verbose=args.verbose)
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
