"""`clawtrio status`."""

import argparse
from datetime import timedelta

from clawtrio.cli import remote
from clawtrio.cli.health import print_health
from clawtrio.cli.output import print_json, print_table, print_text
from clawtrio.errors import UserError


def configure(parser: argparse.ArgumentParser) -> None:
    remote.add_options(parser)


def run(args: argparse.Namespace) -> None:
    with remote.connected(args) as client:
        status, health = client.call("status"), client.call("health")
    if args.json:
        print_json({**status, "health": health})
        return
    if not (queue := status.get("queue")):
        raise UserError(f"The gateway at {client.socket.address} is not clawtrio. Stop it, or add --json.")
    uptime = timedelta(seconds=status["uptimeMs"] // 1000)
    print_text(f"clawtrio {status['version']} at {client.socket.address}, up {uptime}\n")
    print_health(health)
    print()
    print_table(
        ("AGENT", "SESSIONS", "HEARTBEAT"),
        [
            (each["agentId"], each["sessions"]["count"], each["heartbeat"]["every"])
            for each in health["agents"]
        ],
    )
    print_text(f"\nTurns under way: {', '.join(queue['running']) or 'none'}")
    print(f"Waiting: {queue['messagesWaiting']} messages, {queue['repliesWaiting']} replies")
    if parked := queue["messagesParked"] + queue["repliesParked"]:
        print(f"Parked: {parked}. See 'clawtrio queue list'.")
