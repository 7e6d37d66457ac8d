"""`clawtrio queue`: what is parked, and trying it again or giving it up."""

import argparse

from clawtrio.cli.output import local_minute, print_json, print_table, print_text
from clawtrio.cli.remote import here_or_in_gateway, load_even_if_broken
from clawtrio.clock import now_ms
from clawtrio.config import Config, ConfigError, load_config
from clawtrio.errors import UserError
from clawtrio.journal import parked
from clawtrio.journal.schema import changing, reading

TEXT_COLUMN_CHARS = 40


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "retry", "drop"], default="list")
    parser.add_argument("ids", nargs="*", metavar="ID", help="as `list` shows them")
    parser.add_argument("--all", action="store_true", help="retry or drop all that `list` shows")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    config = load_even_if_broken()
    if args.action == "list":
        if args.ids:
            raise UserError("`queue list` takes no ids. Use `queue retry ID` or `queue drop ID`.")
        _list(config, args.json)
        return
    if bool(args.ids) == args.all:
        raise UserError(f"Say what to {args.action}: either ids from `clawtrio queue list`, or --all.")
    ids, running = _change(config, args.action, args.ids or None)
    if args.json:
        print_json({"ids": ids, "gatewayRunning": running})
    elif not ids:
        print("Nothing is parked." if args.action == "drop" else "Nothing is parked that can be retried.")
    elif args.action == "drop":
        print(f"Dropped: {', '.join(ids)}")
    else:
        print(f"Queued again{'' if running else ', for when the gateway starts'}: {', '.join(ids)}")


def _list(config: Config, as_json: bool) -> None:
    with reading(config.paths.state_dir) as db:
        found = parked.overview(db, _accounts())
    if as_json:
        print_json(found)
        return
    if found.parked:
        print_table(("ID", "KIND", "SINCE", "CHAT", "TEXT", "REASON"), map(_row, found.parked))
        print()
    print(
        f"Parked: {found.parked_count}. Under way: {found.waiting_messages} to answer, "
        f"{found.waiting_replies} to send."
    )
    for note in (*dict.fromkeys(each.obstacle for each in found.parked if each.obstacle), *found.notes):
        print_text(note)
    if found.held_messages:
        print(f"Of those to answer, waiting for a voice note to be transcribed: {found.held_messages}.")


def _accounts() -> parked.Accounts:
    try:
        return {(channel, each) for channel, named in load_config().merged_accounts.items() for each in named}
    except ConfigError:
        return None


def _row(item: parked.Parked) -> tuple[object, ...]:
    since = local_minute(item.at)
    text = " ".join(item.text.split())[:TEXT_COLUMN_CHARS]
    return item.id, item.kind, since, item.chat or item.session_key, text, item.reason


def _change(config: Config, action: str, ids: list[str] | None) -> tuple[list[str], bool]:
    """The ids that were changed, and whether a running gateway did it."""
    running = True

    def here() -> dict[str, list[str]]:
        nonlocal running
        running = False
        with changing(config.paths.state_dir) as db:
            if action == "drop":
                return {"ids": parked.drop(db, ids, now_ms()).ids}
            return {"ids": parked.retry(db, ids, now_ms(), _accounts()).ids}

    params = {"ids": ids} if ids else {"all": True}
    changed = here_or_in_gateway(config, here, f"queue.{action}", params, dict[str, list[str]])
    return changed["ids"], running
