"""`clawtrio message send`: a message of the owner's, through the running gateway's outbox."""

import argparse
import os
import re
import sys
import uuid
from pathlib import Path

from clawtrio.cli.output import load, print_json, print_text
from clawtrio.errors import UserError
from clawtrio.files import decode_text

MAX_INPUT_BYTES = 256 * 1024
# The gateway may have files to fetch before it waits for the service.
_WAIT_SECONDS = 600


def configure(parser: argparse.ArgumentParser) -> None:
    send = parser.add_subparsers(dest="action", required=True).add_parser("send", help="send text or files")
    add = send.add_argument
    add("-t", "--target", required=True, metavar="CHAT", help="a chat's id, or a phone number")
    add("-m", "--message", default="", metavar="TEXT", help="Markdown; - reads the standard input")
    add("--media", action="append", default=[], metavar="FILE_OR_URL", help="may be repeated")
    add("--channel", type=str.strip, help="needed where there are several")
    add("--account", type=str.strip, help="needed where there are several and none is 'default'")
    add("--thread-id", type=str.strip, metavar="ID", help="the thread or topic to write in")
    add("--reply-to", type=str.strip, metavar="ID", help="the message to quote")
    add("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    from clawtrio.gateway.client import call

    text = _as_text(_read_input() if args.message == "-" else os.fsencode(args.message))
    if not (text.strip() or args.media):
        raise UserError("There is nothing to send. Give --message, --media or both.")
    optional = {
        "channel": args.channel,
        "accountId": args.account,
        "threadId": args.thread_id,
        "replyToId": args.reply_to,
        "mediaUrls": [_source(each) for each in args.media],
    }
    params = {"to": args.target, "message": text, "idempotencyKey": str(uuid.uuid4())}
    params |= {name: value for name, value in optional.items() if value}
    sent = call(load(), "send", params, timeout=_WAIT_SECONDS)
    if args.json:
        print_json(sent)
    elif sent["status"] == "queued":
        print_text(
            f"Queued for {sent['channel']}, which has not taken it yet. See `clawtrio channels status`."
        )
    else:
        print_text(f"Sent on {sent['channel']}, as message {sent['messageId']}.")


def _read_input() -> bytes:
    content = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(content) > MAX_INPUT_BYTES:
        raise UserError(
            f"The text is longer than {MAX_INPUT_BYTES // 1024} KiB. Send it as a file, with --media."
        )
    return content


def _as_text(content: bytes) -> str:
    try:
        return decode_text(content).replace("\r\n", "\n")
    except UnicodeError:
        raise UserError("The text is not in UTF-8. Convert it, or send it as a file with --media.") from None


def _source(given: str) -> str:
    """The gateway has another working folder."""
    return (
        given if re.match(r"[A-Za-z][A-Za-z0-9+.-]*://", given) else str(Path(given).expanduser().absolute())
    )
