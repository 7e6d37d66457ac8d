"""`clawtrio channels`: each account's state. Logging in and out is in channel_login.py."""

import argparse
from typing import TYPE_CHECKING, Any

from clawtrio.cli import channel_login
from clawtrio.cli.output import load, local_minute, print_json, print_table, print_text

if TYPE_CHECKING:
    from clawtrio.config import Config

Row = dict[str, Any]

_FIELDS = (
    "accountId",
    "state",
    "lastInboundAt",
    "lastOutboundAt",
    "lastError",
    "lastErrorAt",
    "lastSendError",
)
_RETRYING = " It tries again by itself. If this lasts, check the network."


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action")
    parser.set_defaults(json=False)
    status = actions.add_parser("status", help="show each account's state, last messages and last error")
    status.add_argument("--json", action="store_true", help="print JSON")
    channel_login.configure(actions)


def run(args: argparse.Namespace) -> int:
    if args.action in channel_login.ACTIONS:
        return channel_login.run(args)
    from clawtrio.gateway.client import NotRunning, call

    config, absence = load(), None
    try:
        reported = call(config, "channels.status")["channelAccounts"]
        rows = [_row(channel, each) for channel, listed in reported.items() for each in listed]
    except NotRunning as error:
        rows, absence = _configured(config), str(error)
    if args.json:
        print_json({"running": absence is None, "accounts": rows})
        return 0
    if rows:
        print_table(("ACCOUNT", "STATE", "LAST IN", "LAST OUT"), map(_cells, rows))
    else:
        print("There are no accounts. Add one under `channels` in the config, or run `clawtrio onboard`.")
    for note in filter(None, [*(note for row in rows for note in _notes(row)), absence]):
        print_text(f"\n{note}")
    return 0


def _row(channel: str, account: Row) -> Row:
    return {"channel": channel} | {field: account.get(field) for field in _FIELDS}


def _configured(config: "Config") -> list[Row]:
    from clawtrio.config import CHANNELS, accounts

    return [
        _row(channel, {"accountId": account_id, "state": "stopped"})
        for channel in CHANNELS
        for account_id in accounts(config, channel)
    ]


def _name(row: Row) -> str:
    return f"{row['channel']}/{row['accountId']}"


def _when(time_ms: int | None) -> str:
    return local_minute(time_ms) if time_ms else "-"


def _cells(row: Row) -> tuple[str, ...]:
    return _name(row), row["state"], _when(row["lastInboundAt"]), _when(row["lastOutboundAt"])


def _notes(row: Row) -> list[str]:
    """An error that parks an account already says how to fix it, so only retries get a hint."""
    notes = []
    if error := row["lastError"]:
        what_next = _RETRYING if row["state"] == "retrying" else ""
        notes.append(f"{_name(row)}, at {_when(row['lastErrorAt'])}: {error.rstrip('.')}.{what_next}")
    if error := row["lastSendError"]:
        notes.append(f"{_name(row)} could not send: {error.rstrip('.')}. See `clawtrio queue`.")
    return notes
