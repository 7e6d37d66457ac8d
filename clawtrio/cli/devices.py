"""`clawtrio devices`: the API clients that are paired, or ask to be."""

import argparse
from typing import Any

from clawtrio.cli import remote
from clawtrio.cli.output import print_json, print_table, print_text
from clawtrio.errors import UserError

_ID_CHARS = 12
_ACTIONS = {
    "list": "show waiting and paired devices (the default action)",
    "approve": "let a waiting device in",
    "reject": "turn a waiting device away",
    "rotate": "replace a device's token",
    "revoke": "end a device's token; it must be approved again",
    "remove": "forget a device",
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "; ".join(f"{name}: {summary}" for name, summary in _ACTIONS.items())
    parser.add_argument("action", nargs="?", choices=_ACTIONS, default="list")
    parser.add_argument("id", nargs="?", help="of the request or the device; its start is enough")
    parser.add_argument("--role", choices=("operator", "node"), help="which token, where a device has two")
    parser.add_argument("--scope", action="append", help="for rotate: a scope of the new token")
    remote.add_options(parser)


def run(args: argparse.Namespace) -> None:
    with remote.connected(args) as client:
        result = client.call("device.pair.list")
        if args.action != "list":
            result = client.call(*_request(args, result))
    if args.json:
        print_json(result)
    elif args.action == "list":
        _print_list(result)
    else:
        device_id = result.get("device", result)["deviceId"][:_ID_CHARS]
        done = args.action.removesuffix("e").capitalize() + "ed"
        print_text(
            f"{done} {device_id}." + (f" Its new token: {result['token']}" if "token" in result else "")
        )


def _request(args: argparse.Namespace, listed: Any) -> tuple[str, dict[str, object]]:
    start = (args.id or "").strip().lower()
    if args.action in ("approve", "reject"):
        request = _only(listed["pending"], "requestId", start, "waiting request")
        return f"device.pair.{args.action}", {"requestId": request["requestId"]}
    device = _only(listed["paired"], "deviceId", start, "paired device")
    params = {"deviceId": device["deviceId"]}
    if args.action == "remove":
        return "device.pair.remove", params
    roles = [args.role] if args.role else [token["role"] for token in device["tokens"]]
    if len(roles) != 1:
        raise UserError("Say which of its tokens, with --role operator or --role node.")
    scopes = {"scopes": args.scope} if args.scope and args.action == "rotate" else {}
    return f"device.token.{args.action}", {**params, "role": roles[0], **scopes}


def _only(rows: list[Any], field: str, start: str, what: str) -> Any:
    if not start:
        raise UserError(f"Give the id of a {what}. 'clawtrio devices list' shows them.")
    matches = [row for row in rows if row[field].startswith(start)]
    if len(matches) != 1:
        problem = "More than one" if matches else "No"
        raise UserError(
            f"{problem} {what} has an id that starts with '{start}'. See 'clawtrio devices list'."
        )
    return matches[0]


def _print_list(listed: Any) -> None:
    def about(row: Any) -> tuple[str, str | None]:
        return row.get("displayName") or row.get("clientId"), row.get("remoteIp")

    def grant(row: Any) -> str:
        scopes = ", ".join(scope.removeprefix("operator.") for scope in row.get("scopes", ()))
        return str(row["role"]) + (
            " (revoked)" if row.get("revokedAtMs") else f" ({scopes})" if scopes else ""
        )

    if listed["pending"]:
        rows = [(row["requestId"], *about(row), grant(row)) for row in listed["pending"]]
        print_table(("WAITING REQUEST", "NAME", "FROM", "ASKS FOR"), rows)
    if listed["paired"]:
        rows = [
            (row["deviceId"][:_ID_CHARS], *about(row), "; ".join(map(grant, row["tokens"])))
            for row in listed["paired"]
        ]
        print_table(("PAIRED DEVICE", "NAME", "FROM", "TOKENS"), rows)
    if not (listed["pending"] or listed["paired"]):
        print("No device is paired or waiting.")
