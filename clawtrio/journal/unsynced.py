"""Copies of the lines that transcripts have been given since they were last synced."""

from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple


class Row(NamedTuple):
    # The transcript's path, from the state directory if it is in there, so that the state may be moved.
    file: str
    # The offset in the file at which the lines were written.
    start: int
    lines: bytes


def add(db: Connection, row: Row) -> None:
    db.execute("INSERT INTO unsynced VALUES (NULL, ?, ?, ?)", row)


def everything(db: Connection) -> list[Row]:
    """Each file's are in the order of that file."""
    return [Row(*row) for row in db.execute("SELECT file, start, lines FROM unsynced ORDER BY start")]


def newest_of_each_file(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT file, max(seq) FROM unsynced GROUP BY file"))


def remove(db: Connection, up_to: int, but_for: Iterable[str]) -> None:
    """The rows until the number `up_to`, except those of some files."""
    kept = list(but_for)
    query = f"DELETE FROM unsynced WHERE seq <= ? AND file NOT IN ({', '.join('?' * len(kept))})"
    db.execute(query, (up_to, *kept))
