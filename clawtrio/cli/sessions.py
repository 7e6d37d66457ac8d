"""`clawtrio sessions`. It reads the index only, so it is quick beside a running gateway."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from clawtrio.cli.output import load, print_json, print_table
from clawtrio.clock import now_ms
from clawtrio.config import Config, agent_ids, existing_agent_id, resolve_agent
from clawtrio.journal import session_index
from clawtrio.journal.schema import journal_path, open_for_reading
from clawtrio.journal.sessions_file import is_our_mirror, read_entries
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=["list"], help=argparse.SUPPRESS)
    parser.add_argument("--agent", metavar="ID", help="only this agent's sessions")
    parser.add_argument("--active", metavar="MINUTES", type=int, help="only those used this recently")
    parser.add_argument("--store", metavar="PATH", type=Path, help="read this sessions.json instead")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    config, now = load(), now_ms()
    agents = (existing_agent_id(config, args.agent),) if args.agent else agent_ids(config)
    found: list[tuple[str | None, str, SessionEntry]]
    if args.store:
        found = [(None, key, entry) for key, (entry, _) in read_entries(args.store.expanduser()).items()]
    else:
        found = [
            (agent, key, entry) for agent in agents for key, entry in stored_entries(config, agent).items()
        ]
    rows = [_row(*each, now) for each in found]
    rows = [row for row in rows if args.active is None or row["ageMs"] <= args.active * 60_000]
    rows.sort(key=lambda row: row["ageMs"])
    if args.json:
        path = args.store or resolve_agent(config, agents[0]).sessions_file
        print_json({"path": path, "count": len(rows), "activeMinutes": args.active, "sessions": rows})
    elif rows:
        print_table(
            ("SESSION", "KIND", "LAST USED", "MODEL", "TOKENS"),
            [(row["key"], row["kind"], _age(row["ageMs"]), row["model"], row["totalTokens"]) for row in rows],
        )
    else:
        print("No sessions.")


def stored_entries(config: Config, agent_id: str) -> dict[str, SessionEntry]:
    """The journal's, and any newer ones in `sessions.json` that the next start will import."""
    entries: dict[str, SessionEntry] = {}
    path = resolve_agent(config, agent_id).sessions_file
    importable = path.exists()
    if db := open_for_reading(journal_path(config.paths.state_dir)):
        with closing(db):
            entries = dict(session_index.newest(db, agent_id))
            importable = importable and not is_our_mirror(db, agent_id, path)
    for key, (entry, _) in (read_entries(path) if importable else {}).items():
        if key not in entries or entries[key].updated_at < entry.updated_at:
            entries[key] = entry
    return entries


def _row(agent_id: str | None, key: str, entry: SessionEntry, now: int) -> dict[str, Any]:
    always = dict.fromkeys(("model", "contextTokens", "inputTokens", "outputTokens", "totalTokens"))
    summary = {
        "key": key,
        "agentId": agent_id,
        "kind": SessionKey.parse(key).listed_kind,
        "ageMs": now - entry.updated_at,
    }
    return summary | always | dict(msgspec.to_builtins(entry))


def _age(age_ms: int) -> str:
    minutes = max(age_ms, 0) // 60_000
    if minutes < 120:
        return f"{minutes} min ago"
    return f"{minutes // 60} h ago" if minutes < 48 * 60 else f"{minutes // (24 * 60)} days ago"
