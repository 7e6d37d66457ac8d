"""Divides OpenClaw's one direct conversation for everybody, so that each person goes on with their part.

Each part has a line for every line of the whole. Another person's is only a link in the chain of parents.
So is a summary, which mixes everyone's words. The turns that it stood for are read again.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from clawtrio import jsonio
from clawtrio.files import write_atomic
from clawtrio.importing.transcripts import derived_id
from clawtrio.people.household import Household
from clawtrio.sessions.entry import SessionEntry


def divide(
    household: Household, agent_id: str, folder: Path, main: SessionEntry, main_key: str
) -> dict[str, SessionEntry]:
    """Move each person's turns out of the main session, unless that is theirs. Returns their new sessions."""
    if not (whole := folder / f"{main.session_id}.jsonl").exists():
        return {}
    writers = {home for home, _ in _lines(whole)}
    added, moved = {}, set()
    for person in (each for each in household.people if each.home in writers):
        chats = [chat for chat in household.direct_chats(person) if chat.agent_id == agent_id]
        if not chats or (key := household.direct_session(chats[0])) == main_key:
            continue
        session_id = derived_id(main.session_id, person.home)
        header = {"id": session_id, "sessionKey": key}
        write_atomic(folder / f"{session_id}.jsonl", _part(whole, person.home.__eq__, header))
        added[key] = SessionEntry(session_id, main.updated_at, session_file=f"{session_id}.jsonl")
        moved.add(person.home)
    if moved:
        write_atomic(whole, _part(whole, lambda home: home not in moved, {}))
    return added


def _lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line, with the home of whoever began its turn. That is empty where it is unknown."""
    home = ""
    with path.open("rb") as file:
        for line in map(jsonio.loads_object, file):
            if line["type"] == "message" and line["message"].get("role") == "user":
                home = line.get("home", "")
            yield home, line


def _part(path: Path, is_kept: Callable[[str], bool], header: dict[str, str]) -> Iterator[bytes]:
    for home, line in _lines(path):
        if line["type"] == "session":
            yield jsonio.dumps(line | header) + b"\n"
        elif is_kept(home) and line["type"] != "compaction":
            yield jsonio.dumps(line) + b"\n"
        elif "id" in line:
            link: dict[str, Any] = {name: line[name] for name in ("id", "parentId") if name in line}
            yield jsonio.dumps({"type": "custom", **link, "customType": "anothers"}) + b"\n"
