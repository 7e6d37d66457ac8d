"""`clawtrio health`. It exits with 1 unless the gateway, every account and the disk are in order."""

import argparse
from typing import Any

from clawtrio.cli import remote
from clawtrio.cli.output import print_json, print_table, print_text


def configure(parser: argparse.ArgumentParser) -> None:
    remote.add_options(parser)


def run(args: argparse.Namespace) -> int:
    with remote.connected(args) as client:
        health = client.call("health")
    if args.json:
        print_json(health)
    else:
        print_text(f"The gateway is up at {client.socket.address}.")
        print_health(health)
    return int("storageProblem" in health or not all(account["running"] for _, account in _accounts(health)))


def print_health(health: Any) -> None:
    if problem := health.get("storageProblem"):
        print_text(problem)
    if problem := health.get("configProblem"):
        print_text(f"The saved config is not the one in use: {problem}")
    rows = [
        (
            f"{channel}/{account['accountId']}",
            account.get("state"),
            account.get("lastError") or account.get("lastSendError"),
        )
        for channel, account in _accounts(health)
    ]
    if rows:
        print_table(("ACCOUNT", "STATE", "PROBLEM"), rows)
    else:
        print("No accounts are configured.")


def _accounts(health: Any) -> list[tuple[str, Any]]:
    return [
        (name, account)
        for name, channel in health["channels"].items()
        for account in channel["accounts"].values()
    ]
