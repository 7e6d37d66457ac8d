"""Tells a damaged journal from a sound one, and from a disk that is only failing for now. It blocks."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from clawtrio import jsonio
from clawtrio.errors import CannotStart, UserError
from clawtrio.journal.records import Delivery, Ending, Outcome, Pin, Work
from clawtrio.messages import Address, Sent
from clawtrio.sessions.entry import SessionEntry

# The columns that hold JSON. SQLite checks the shape of its pages, not what a row says.
DOCUMENTS: dict[str, dict[str, Any]] = {
    "inbox": {"work": Work, "pin": Pin},
    "held": {"chat": Address, "work": Work},
    "outbox": {"delivery": Delivery},
    "sent": {"sent": Sent},
    "endings": {"ending": Ending},
    "finished": {"outcome": Outcome},
    "sessions": {"entry": SessionEntry},
    "session_extras": {"fields": dict},
}
# The tables that an older journal lacks, and the version that added each.
ADDED_IN = {"sent": 2, "endings": 2, "unsynced": 3}


class Damaged(CannotStart):
    """The journal's file is corrupt, and only a rebuild helps."""

    def __init__(self, path: Path, detail: object) -> None:
        super().__init__(
            f"The journal {path} is damaged ({detail}). Stop the gateway and run `clawtrio journal rebuild`, "
            "which keeps the file and saves all that can be read of it."
        )


def user_error_for(path: Path, error: Exception) -> UserError:
    """An error for people. Only damage is CannotStart: systemd should keep trying a disk that may recover."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    # A corrupt name of a table or a column comes out as a plain SQL error, or as text that is not UTF-8.
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR) or isinstance(
        error, UnicodeError
    ):
        return Damaged(path, error)
    hint = (
        "Make room on the disk"
        if code == sqlite3.SQLITE_FULL
        else "Check that the disk has room and is not read-only, and that this user may write there"
    )
    return UserError(f"The journal {path} cannot be used ({error}). {hint}.")


def check(db: sqlite3.Connection, path: Path) -> None:
    """Reads all of it. Raises Damaged, or sqlite3.Error."""
    verdict: str = db.execute("PRAGMA integrity_check(1)").fetchone()[0]
    if verdict != "ok":
        raise Damaged(path, verdict.splitlines()[-1])
    # A journal that a command only reads may be of an older version.
    version = db.execute("PRAGMA user_version").fetchone()[0]
    for table, columns in DOCUMENTS.items():
        if version < ADDED_IN.get(table, 0):
            continue
        with closing(db.execute(f"SELECT {', '.join(columns)} FROM {table}")) as rows:
            if not all(is_readable(table, list(columns), row) for row in rows):
                raise Damaged(path, f"a row of {table} cannot be read")


def is_readable(table: str, columns: Sequence[str], row: Sequence[Any]) -> bool:
    shapes = DOCUMENTS.get(table, {})
    try:
        for column, value in zip(columns, row, strict=True):
            if column in shapes and value is not None:
                jsonio.decode(value, shapes[column])
    except (msgspec.DecodeError, ValueError, TypeError):
        return False
    return True
