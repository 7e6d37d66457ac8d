"""The full-text index of one folder. It holds nothing that the notes do not, so damage costs a rebuild."""

import contextlib
import logging
import os
import sqlite3
import time
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import trio

from clawtrio.files import make_directory
from clawtrio.tools.memory import text
from clawtrio.tools.memory.notes import FileStatus, Notes
from clawtrio.tools.tool import ToolError

log = logging.getLogger(__name__)

# Part of the file's name. A row is deleted by repeating its text, so `_index_forms` must not change.
FORMAT = (1, unicodedata.unidata_version)
MAX_INDEXES_PER_HOME = 16
_BATCH_BYTES = 256 * 1024
_BATCH_FILES = 100
# A file this fresh can change again and keep its time, so the next search reads it once more.
_SETTLE_NS = 2 * 10**9

_SCHEMA = """
CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, size INTEGER, modified_ns INTEGER);
CREATE TABLE IF NOT EXISTS passages (
    id INTEGER PRIMARY KEY, path TEXT, first INTEGER, last INTEGER, text TEXT
);
CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5 (text, content='', tokenize='porter unicode61');
CREATE VIRTUAL TABLE IF NOT EXISTS parts USING fts5 (text, content='', tokenize='trigram');
"""
# bm25 is lower for a better match. A whole word scores in both tables, a part of one in `parts` alone.
_SEARCH = """
SELECT path, first, last, text FROM passages JOIN (
    SELECT id, sum(score) AS score FROM (
        SELECT rowid AS id, bm25(words) AS score FROM words WHERE words MATCH :words
        UNION ALL SELECT rowid, bm25(parts) / 2 FROM parts WHERE parts MATCH :parts
    ) GROUP BY id
) USING (id) ORDER BY score, path DESC, first LIMIT :limit
"""


class Passage(msgspec.Struct, frozen=True, rename="camel"):
    path: str
    start_line: int
    end_line: int
    snippet: str


class Matches(msgspec.Struct, frozen=True):
    passages: list[Passage]
    # False where only the ends of the query's words were found.
    whole: bool


async def find(
    file: Path, place: Notes, notes: Mapping[str, FileStatus], query: str, limit: int, skipped: list[str]
) -> Matches:
    """Bring the index up to date and search it. Notes that cannot be read are added to `skipped`."""
    for rebuilt in (False, True):
        index = _Index(file)
        try:
            await _refresh(index, await trio.to_thread.run_sync(index.open, rebuilt), place, notes, skipped)
            return await trio.to_thread.run_sync(index.search, query, limit)
        except sqlite3.DatabaseError as error:
            failure = str(error)
            log.warning("The memory index %s failed: %s", file, failure)
        finally:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(index.close)
    raise ToolError(f"The notes cannot be indexed ({failure}). That needs free disk space and SQLite 3.34.")


async def _refresh(
    index: "_Index",
    known: Mapping[str, tuple[int, int]],
    place: Notes,
    notes: Mapping[str, FileStatus],
    skipped: list[str],
) -> None:
    batch: dict[str, tuple[FileStatus, bytes] | None] = dict.fromkeys(known.keys() - notes.keys())
    size = 0
    for name, status in notes.items():
        if known.get(name) == (status.size, status.modified_ns):
            continue
        if abs(time.time_ns() - status.modified_ns) < _SETTLE_NS:
            status = msgspec.structs.replace(status, modified_ns=-1)
        try:
            batch[name] = (status, await trio.to_thread.run_sync(place.read, name))
        except OSError as error:
            batch[name] = None
            skipped.append(f"{place.prefix}{name}: {error.strerror or error}")
        size += status.size
        if size >= _BATCH_BYTES or len(batch) >= _BATCH_FILES:
            await trio.to_thread.run_sync(index.update, batch)
            batch, size = {}, 0
    if batch:
        await trio.to_thread.run_sync(index.update, batch)


class _Index:
    """One SQLite full-text index. Its methods block, and are called one after another."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._cleanup = contextlib.ExitStack()

    def open(self, rebuild: bool) -> dict[str, tuple[int, int]]:
        """The size and time of each file that is indexed."""
        file = self._file
        make_directory(file.parent)
        others = sorted(set(file.parent.glob("*.sqlite")) - {file}, key=os.path.getmtime, reverse=True)
        for unwanted in others[MAX_INDEXES_PER_HOME - 1 :] + ([file] if rebuild else []):
            Path(f"{unwanted}-journal").unlink(missing_ok=True)
            unwanted.unlink(missing_ok=True)
        file.touch(mode=0o600)
        self._db = sqlite3.connect(file, check_same_thread=False)
        self._cleanup.callback(self._db.close)
        self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")
        rows = self._db.execute("SELECT path, size, modified_ns FROM files")
        return {path: (size, modified_ns) for path, size, modified_ns in rows}

    def close(self) -> None:
        self._cleanup.close()

    def update(self, changes: Mapping[str, tuple[FileStatus, bytes] | None]) -> None:
        with self._db:
            for name, change in changes.items():
                self._remove(name)
                if change:
                    self._add(name, *change)

    def search(self, query: str, limit: int) -> Matches:
        terms = text.search_terms(query)
        whole = self._matching(terms, limit)
        return Matches(whole or self._matching(text.word_ends(terms), limit), bool(whole))

    def _matching(self, terms: Sequence[str], limit: int) -> list[Passage]:
        if not terms:
            return []
        words = " OR ".join(f'"{text.spaced(term)}"' for term in terms)
        parts = " OR ".join(f'"{term}"' for term in terms if len(term) >= 3) or '""'
        rows = self._db.execute(_SEARCH, {"words": words, "parts": parts, "limit": limit})
        return [Passage(*row) for row in rows]

    def _add(self, name: str, status: FileStatus, content: bytes) -> None:
        run = self._db.execute
        run("INSERT INTO files VALUES (?, ?, ?)", (name, status.size, status.modified_ns))
        for passage in text.passages(text.note_lines(content)):
            row = run("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?)", (name, *passage)).lastrowid
            for table, form in _index_forms(passage[2]):
                run(f"INSERT INTO {table} (rowid, text) VALUES (?, ?)", (row, form))

    def _remove(self, name: str) -> None:
        run = self._db.execute
        for row, passage in run("SELECT id, text FROM passages WHERE path = ?", (name,)):
            for table, form in _index_forms(passage):
                run(f"INSERT INTO {table} ({table}, rowid, text) VALUES ('delete', ?, ?)", (row, form))
        run("DELETE FROM passages WHERE path = ?", (name,))
        run("DELETE FROM files WHERE path = ?", (name,))


def _index_forms(passage: str) -> list[tuple[str, str]]:
    folded = text.fold(passage)
    return [("words", text.spaced(folded)), ("parts", folded)]
