"""`clawtrio logs`: the latest lines that the running gateway has logged."""

import argparse
import sys
import time
from datetime import datetime

from clawtrio import jsonio
from clawtrio.cli import remote
from clawtrio.cli.output import print_error, print_text
from clawtrio.errors import UserError

FOLLOW_SECONDS = 1
MAX_LINES = 5000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=int, default=200, metavar="LINES")
    parser.add_argument("-f", "--follow", action="store_true", help="go on printing until Ctrl-C")
    remote.add_options(parser)


def run(args: argparse.Namespace) -> None:
    from clawtrio.gateway.client import NotRunning

    if not 1 <= args.limit <= MAX_LINES:
        raise UserError(f"--limit must be from 1 to {MAX_LINES}.")
    try:
        with remote.connected(args) as client:
            tail = client.call("logs.tail", {"limit": args.limit})
            _print(tail["lines"], args.json)
            while args.follow:
                time.sleep(FOLLOW_SECONDS)
                tail = client.call("logs.tail", {"cursor": tail["cursor"], "limit": MAX_LINES})
                if tail["truncated"]:
                    print_error("some lines came too fast, and are left out")
                _print(tail["lines"], args.json)
    except NotRunning as error:
        raise UserError(f"{error}\n'clawtrio gateway status' says where a service's older log is.") from None


def _print(lines: list[str], as_json: bool) -> None:
    for line in lines:
        record = jsonio.loads(line)
        # The message is under "0". Clawdbot's gateway has its subsystem there, and the message under "1".
        level, message = record["_meta"]["logLevelName"], record.get("1") or record["0"]
        if as_json:
            fields = {"time": record["time"], "level": level.lower(), "message": message}
            print(jsonio.dumps(fields, ascii_only=True).decode())
        else:
            print_text(
                f"{datetime.fromisoformat(record['time']).astimezone():%Y-%m-%d %H:%M:%S} {level} {message}"
            )
    sys.stdout.flush()
