"""`sessions.json`: read where Clawdbot wrote it last, and written as a mirror for going back to it.

The journal is the truth. A crash can leave the mirror half a minute behind, never torn.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.files import decode_text, file_stamp, write_atomic
from clawtrio.journal import marks, session_index
from clawtrio.sessions.entry import SessionEntry

log = logging.getLogger(__name__)

_KNOWN_FIELDS = frozenset(SessionEntry.__struct_encode_fields__)


def read_entries(path: Path) -> dict[str, tuple[SessionEntry, dict[str, Any]]]:
    """Each key's entry, and the fields that we do not know. A damaged file gives what is left of it."""
    text = decode_text(path.read_bytes(), "replace")
    return {key: split for key, fields in _records(text) if key and (split := split_entry(fields))}


def _records(text: str) -> Sequence[tuple[str | None, dict[str, Any]]]:
    with suppress(ValueError):
        if isinstance(document := jsonio.loads(text), dict):
            return [(key, fields) for key, fields in document.items() if isinstance(fields, dict)]
    from clawtrio.json_salvage import whole_objects

    return whole_objects(text, {"sessionId", "updatedAt"})


def split_entry(fields: dict[str, Any]) -> tuple[SessionEntry, dict[str, Any]] | None:
    updated_at = fields.get("updatedAt")
    is_time = isinstance(updated_at, int | float) and 0 <= updated_at < 2**53
    if not (is_time and isinstance(fields.get("sessionId"), str)):
        return None
    # A known field with a value that we cannot use is kept among the unknown ones.
    base = {"sessionId": fields["sessionId"], "updatedAt": int(fields["updatedAt"])}
    known = {name: value for name, value in fields.items() if name in _KNOWN_FIELDS} | base
    if not _fits(known):
        known = {name: value for name, value in known.items() if _fits(base | {name: value})}
    extras = {name: value for name, value in fields.items() if name not in known}
    return msgspec.convert(known, SessionEntry), extras


def _fits(fields: dict[str, Any]) -> bool:
    try:
        msgspec.convert(fields, SessionEntry)
    except msgspec.ValidationError:
        return False
    return True


def import_newer(db: Connection, agent_id: str, path: Path) -> bool:
    """Take in the entries that are newer than the journal's. Say whether the mirror is behind."""
    if not path.exists():
        return session_index.count(db, agent_id) > 0
    if not is_our_mirror(db, agent_id, path):
        entries = read_entries(path)
        behind = _keep_if_damaged(path, len(entries))
        for key, (entry, extras) in entries.items():
            ours = session_index.get(db, agent_id, key)
            if not ours or ours.updated_at < entry.updated_at:
                session_index.put(db, agent_id, key, entry)
                session_index.put_extras(db, agent_id, key, extras)
            elif ours.updated_at > entry.updated_at:
                behind = True
        store_stamp(db, agent_id, _stamp(path))
        return behind or session_index.count(db, agent_id) > len(entries)
    return bool(session_index.newest(db, agent_id, 1, since_ms=path.stat().st_mtime_ns // 1_000_000 - 1000))


def is_our_mirror(db: Connection, agent_id: str, path: Path) -> bool:
    return marks.get(db, _mark(agent_id)) == _stamp(path)


def is_whole(path: Path, usable_entries: int) -> bool:
    with suppress(ValueError, TypeError):
        return len(jsonio.loads(decode_text(path.read_bytes()))) == usable_entries
    return False


def _keep_if_damaged(path: Path, usable_entries: int) -> bool:
    """The next mirror replaces the file, so copy one that holds anything we could not read."""
    if is_whole(path, usable_entries):
        return False
    kept = path.with_name(f"{path.name}.damaged-{path.stat().st_mtime_ns}")
    write_atomic(kept, path.read_bytes())
    log.warning("%s is damaged. Its whole entries are used, and the file is kept as %s", path, kept)
    return True


def write_mirror(db: Connection, agent_id: str, path: Path) -> str:
    """Write the file, and return the stamp by which `import_newer` will know it as ours."""

    def pieces() -> Iterator[bytes]:
        yield b"{"
        for number, (key, entry) in enumerate(session_index.whole_entries(db, agent_id)):
            yield b"%s\n  %s: %s" % (b"," if number else b"", jsonio.dumps(key), entry)
        yield b"\n}\n"

    write_atomic(path, pieces())
    return _stamp(path)


def store_stamp(db: Connection, agent_id: str, stamp: str) -> None:
    marks.put(db, _mark(agent_id), stamp)


def _mark(agent_id: str) -> str:
    return f"mirror/{agent_id}"


def _stamp(path: Path) -> str:
    """As the journal stores it: without the inode and ctime, which change when the state is copied."""
    stamp = file_stamp(path, strict=True)
    return f"{stamp.mtime_ns}/{stamp.size}" if stamp else "missing"
