"""Makes a new journal out of the old one's readable rows, `sessions.json` and the transcripts. It blocks.

The caller owns the state directory. The old files are copied before anything else, and the new journal
takes their place by one rename, so after a crash it can simply be run again.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from clawtrio.config import Agent
from clawtrio.files import sync_directory, sync_file
from clawtrio.journal import session_index, sessions_file
from clawtrio.journal.salvage import salvage
from clawtrio.journal.schema import journal_path, open_for_writing, require_known_version
from clawtrio.sessions.entry import SessionEntry, transcript_name
from clawtrio.sessions.transcript_file import read_header


class Rebuilt(msgspec.Struct, frozen=True, rename="camel"):
    """What a rebuild saved. `kept` is the copy of the old file."""

    kept: str | None
    # The tables that may have lost rows.
    incomplete: list[str]
    messages: int
    replies: int
    sessions: int
    from_transcripts: int


def rebuild(state_dir: Path, agents: Iterable[Agent]) -> Rebuilt:
    path = journal_path(state_dir)
    with tempfile.TemporaryDirectory(prefix=".rebuilding-", dir=state_dir) as scratch:
        fresh = Path(scratch, "new")
        kept, incomplete = None, []
        with closing(open_for_writing(fresh)) as db, db:
            db.execute("BEGIN")
            if path.exists():
                # Opening a database can change it, so the one that is read is a second copy.
                with closing(sqlite3.connect(_copy(path, Path(scratch, "old")))) as old:
                    with suppress(sqlite3.Error, UnicodeError):
                        require_known_version(old, path)
                    incomplete = salvage(old, db)
                name = f"{path.name}.damaged-{time.strftime('%Y%m%d-%H%M%S')}-{scratch[-4:]}"
                kept = str(_copy(path, path.with_name(name)))
            found = sum(_restore_sessions(db, agent) for agent in agents)
            messages = _count(db, "inbox WHERE state != 'aside'") + _count(db, "held")
            result = Rebuilt(kept, incomplete, messages, _count(db, "outbox"), _count(db, "sessions"), found)
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        sync_directory(state_dir)
        fresh.replace(path)
    sync_directory(state_dir)
    return result


def _count(db: sqlite3.Connection, rows: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])


def _copy(path: Path, to: Path) -> Path:
    for suffix in ("", "-wal"):
        with suppress(FileNotFoundError):
            sync_file(Path(shutil.copy(f"{path}{suffix}", f"{to}{suffix}")))
    return to


def _restore_sessions(db: sqlite3.Connection, agent: Agent) -> int:
    """Returns how many sessions were found only through their transcripts."""
    index = agent.sessions_file
    sessions_file.store_stamp(db, agent.id, "")
    sessions_file.import_newer(db, agent.id, index)
    # A session that a whole index lacks, though the index is the newer, was deleted on purpose.
    is_whole = index.exists() and sessions_file.is_whole(index, len(sessions_file.read_entries(index)))
    listed_until = _changed_ms(index) if is_whole else 0
    found = set()
    for path in sorted(agent.sessions_dir.glob("*.jsonl"), key=_changed_ms):
        if not ((header := read_header(path)) and (key := header.session_key)):
            continue
        known, changed = session_index.get(db, agent.id, key), _changed_ms(path)
        if known and transcript_name(key, known) == path.name:
            continue
        if changed > (known.updated_at if known else listed_until):
            entry = msgspec.structs.replace(
                known or SessionEntry("", 0), session_id=header.id, updated_at=changed, session_file=str(path)
            )
            session_index.put(db, agent.id, key, entry)
            found.add(key)
    # The stamp is cleared, so that the next start finds the mirror behind and writes it.
    sessions_file.store_stamp(db, agent.id, "")
    return len(found)


def _changed_ms(path: Path) -> int:
    return path.stat().st_mtime_ns // 1_000_000
