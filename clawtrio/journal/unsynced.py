"""Copies of the lines that transcripts have been given since they were last synced."""

import os
from collections.abc import Iterable
from sqlite3 import Connection
from typing import NamedTuple

# A damaged journal, or a forged one in a backup, must not have a file outside the state directory written.
_IS_SOUND = """
    typeof(file) = 'text' AND typeof(start) = 'integer' AND typeof(lines) = 'blob' AND start >= 0
    AND file GLOB '[^/]*.jsonl' AND '/' || file NOT GLOB '*/../*' AND NOT instr(CAST(file AS BLOB), x'00')
"""


class Row(NamedTuple):
    # The transcript's path, from the state directory, so that the state may be moved.
    file: str
    # The offset in the file at which the lines were written.
    start: int
    lines: bytes


def add(db: Connection, row: Row) -> None:
    db.execute("INSERT INTO unsynced VALUES (NULL, ?, ?, ?)", row)


def everything(db: Connection) -> list[Row]:
    """A file's rows are in the order of its lines."""
    query = f"SELECT CAST(file AS BLOB), start, lines FROM unsynced WHERE {_IS_SOUND} ORDER BY start"
    return [Row(os.fsdecode(file), start, lines) for file, start, lines in db.execute(query)]


def newest_of_each_file(db: Connection) -> dict[str, int]:
    """The number of each file's newest row."""
    query = f"SELECT CAST(file AS BLOB), max(seq) FROM unsynced WHERE {_IS_SOUND} GROUP BY file"
    return {os.fsdecode(file): number for file, number in db.execute(query)}


def remove(db: Connection, up_to: int, but_for: Iterable[str]) -> None:
    """Delete the rows up to that number, except those of some files."""
    kept = list(map(os.fsencode, but_for))
    query = (
        f"DELETE FROM unsynced WHERE seq <= ? AND CAST(file AS BLOB) NOT IN ({', '.join('?' * len(kept))})"
    )
    db.execute(query, (up_to, *kept))
