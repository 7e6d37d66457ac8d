"""Copies the rows that can still be read out of a damaged journal. It blocks."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from clawtrio.journal.damage import ADDED_IN, is_readable

# Rows between two damaged pages are looked up one by one, up to this many numbers.
MAX_LOOKUPS = 200_000

# Columns that an older journal lacks, by table.
_ADDED_COLUMNS = {"usage": "unpriced"}

_Row = tuple[Any, ...]
# Garbage where SQLite keeps a table's definition comes out as any of these.
_UNREADABLE = (sqlite3.Error, UnicodeError, MemoryError)


def salvage(old: sqlite3.Connection, new: sqlite3.Connection) -> list[str]:
    """Returns the tables that may have lost rows."""
    with suppress(*_UNREADABLE):
        # Without this pragma, a truncated file or one bad definition makes every table unreadable.
        old.execute("PRAGMA writable_schema = ON")
    tables = new.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
    incomplete = [table for (table,) in tables if not _copy_table(old, new, table)]
    return [table for table in incomplete if not _predates(old, table)]


def _predates(old: sqlite3.Connection, table: str) -> bool:
    """Whether the journal is of a version that had no such table."""
    with suppress(*_UNREADABLE):
        return bool(0 < old.execute("PRAGMA user_version").fetchone()[0] < ADDED_IN.get(table, 0))
    return False


def _copy_table(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> bool:
    described = new.execute(f"SELECT name, pk FROM pragma_table_info('{table}')").fetchall()
    columns = [name for name, _ in described]
    if table in _ADDED_COLUMNS and not _has_column(old, table, _ADDED_COLUMNS[table]):
        columns.remove(_ADDED_COLUMNS[table])
    insert = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    select = f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED"
    whole = True

    def rows(query: str, *values: object) -> Iterator[_Row]:
        nonlocal whole
        try:
            yield from old.execute(query, values)
        except _UNREADABLE:
            whole = False

    def keep(found: Iterator[_Row]) -> None:
        nonlocal whole
        for row in found:
            if is_readable(table, columns, row):
                new.execute(insert, row)
            else:
                whole = False

    try:
        old.execute(f"{select} LIMIT 0")
    except _UNREADABLE:
        return False
    keep(rows(select))
    if not whole:
        keys = [name for name, place in sorted(described, key=lambda column: column[1]) if place]
        keep(rows(f"{select} ORDER BY {', '.join(f'{key} DESC' for key in keys)}"))
        if _has_rowid(new, table):
            last_read = None
            # This query reads all columns, so that it stops at the same row as the first one did.
            for number, *_ in rows(f"SELECT rowid, {', '.join(columns)} FROM {table} NOT INDEXED"):
                last_read = number
            ends = (next(rows(f"SELECT {end}(rowid) FROM {table}"), (None,))[0] for end in ("min", "max"))
            for number in _unread(last_read, *ends):
                keep(rows(f"{select} WHERE rowid = ?", number))
    return whole


def _has_column(db: sqlite3.Connection, table: str, column: str) -> bool:
    try:
        db.execute(f"SELECT {column} FROM {table} LIMIT 0")
    except _UNREADABLE:
        return False
    return True


def _has_rowid(db: sqlite3.Connection, table: str) -> bool:
    definition = db.execute("SELECT sql FROM sqlite_master WHERE name = ?", (table,)).fetchone()[0]
    return "WITHOUT ROWID" not in definition


def _unread(last_read: int | None, lowest: object, highest: object) -> range:
    """The numbers to look up. Either end of a damaged table may be unknown, or garbage."""
    top = highest if isinstance(highest, int) else None
    if last_read is not None and (top is None or last_read <= top):
        start = last_read + 1
    elif isinstance(lowest, int):
        start = lowest
    else:
        start = max(0, (top or 0) - MAX_LOOKUPS + 1)
    return range(start, min(start + MAX_LOOKUPS, 2**63 if top is None else top + 1))
