"""The SQLite tables of one index. It holds nothing that its files do not, so damage costs a rebuild.

A passage's id is its source's, shifted, plus its place there. A passage that starts a new subject skips a
number, so two passages are neighbours exactly if their ids are. Everything here blocks.
"""

import math
import sqlite3
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from clawtrio import jsonio
from clawtrio.files import make_directory
from clawtrio.recall.text import Passage, searched_form, tokens_in, words_in

SOURCE_SHIFT = 21
# The setting that is set from the removal of a source or a word until `scrub`.
HAS_TRACES = "traces"
# A row is deleted from `words` by repeating its text, so a change to `searched_form` needs a new version.
_VERSION = 2000 + int(unicodedata.unidata_version.replace(".", ""))
_VOCABULARY_ROW_CHARACTERS = 16_000
_MAX_WAITING_ROWS = 1000
# Up to this many pages, the full-text table is rewritten whenever it loses a word, so that no trace stays.
_SMALL_PAGES = 256
_OF_THE_DISK = ("SQLITE_FULL", "SQLITE_BUSY", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_FSYNC")
TOKENIZER = "porter unicode61"

_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID;
-- For a transcript, `resume` says where to go on, and `asking` which session's last turn is unanswered.
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, size INTEGER, modified_ns INTEGER, resume BLOB, asking TEXT
);
CREATE INDEX sources_asking ON sources (asking) WHERE asking IS NOT NULL;
-- The transcripts that hold nothing for this index, and need not be opened again.
CREATE TABLE ignored (path TEXT PRIMARY KEY) WITHOUT ROWID;
-- The received files whose text has yet to be saved.
CREATE TABLE unread (name TEXT PRIMARY KEY) WITHOUT ROWID;
-- Talk and documents have a time, `at`. A note has the ordinal of the `day` in its name, or else 0.
CREATE TABLE passages (
    id INTEGER PRIMARY KEY, first INTEGER, last INTEGER, at INTEGER, day INTEGER,
    layout TEXT, heading TEXT, text TEXT
);
CREATE INDEX passages_by_time ON passages (day, at);
CREATE VIRTUAL TABLE words USING fts5 (text, content='', tokenize='{TOKENIZER}');
-- Each step makes one segment. Merging them writes all again, so it waits until there are many.
INSERT INTO words (words, rank) VALUES ('automerge', 32), ('crisismerge', 64), ('hashsize', 8000000);
-- Every word once, unstemmed and one to a line. Parts of words are looked for here, not in the passages.
CREATE TABLE vocabulary (id INTEGER PRIMARY KEY, words TEXT);
CREATE TABLE signs (id INTEGER PRIMARY KEY, bits BLOB);
CREATE TABLE vectors (id INTEGER PRIMARY KEY, vector BLOB);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


def is_damage(error: sqlite3.DatabaseError) -> bool:
    """Whether a new index would help. So it does for a file that has become read-only."""
    return not getattr(error, "sqlite_errorname", "").startswith(_OF_THE_DISK)


def delete_index(file: Path) -> None:
    Path(f"{file}-journal").unlink(missing_ok=True)
    file.unlink(missing_ok=True)


def ids_of(source: int) -> tuple[int, int]:
    """The lowest id that a passage of the source can have, and the highest."""
    return source << SOURCE_SHIFT, (source + 1 << SOURCE_SHIFT) - 1


@contextmanager
def opened(file: Path) -> Iterator["Index"]:
    """One transaction. Nothing is written unless something changes."""
    if not file.exists():
        make_directory(file.parent)
        delete_index(file)
        file.touch(mode=0o600)
    with closing(sqlite3.connect(file)) as db:
        # The pages that a merge frees hold nothing that was deleted, and need not be overwritten.
        db.execute("PRAGMA secure_delete = FAST")
        if not (version := db.execute("PRAGMA user_version").fetchone()[0]):
            db.executescript(_SCHEMA)
        elif version != _VERSION:
            raise sqlite3.DatabaseError("it was made for another version")
        with db:
            yield (index := Index(db))
            index.flush()


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        # FTS5 writes a new segment whenever other statements come between its rows, so they wait here.
        self._added: dict[int, str] = {}
        self._removed: dict[int, str] = {}

    def one(self, query: str, *values: object) -> int:
        return int(self.db.execute(query, values).fetchone()[0] or 0)

    def setting(self, name: str) -> str:
        row = self.db.execute("SELECT value FROM settings WHERE name = ?", (name,)).fetchone()
        return str(row[0]) if row else ""

    def change_setting(self, name: str, value: str) -> bool:
        """Returns whether it had another value."""
        if is_new := self.setting(name) != value:
            self.db.execute("INSERT OR REPLACE INTO settings VALUES (?, ?)", (name, value))
        return is_new

    def add(self, after: int, passages: Iterable[Passage], at: int | None, day: int | None) -> int:
        """`at` and `day` are for passages with no time of their own. Returns the last id given."""
        rows, highest = [], ids_of(after >> SOURCE_SHIFT)[1]
        for each in passages:
            if after + 3 > highest:
                break
            after += 1 if each.follows else 2
            when = at if each.at is None else each.at
            rows.append((after, each.first, each.last, when, day, each.layout, each.heading, each.text))
            self._added[after] = searched_form(each.heading, each.text)
        self.db.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        return after

    def remove_passages(self, lowest: int, highest: int) -> None:
        span, run = (lowest, highest), self.db.execute
        if rows := run("SELECT id, heading, text FROM passages WHERE id BETWEEN ? AND ?", span).fetchall():
            run("PRAGMA secure_delete = ON")
            for row, heading, text in rows:
                if self._added.pop(row, None) is None:
                    self._removed[row] = searched_form(heading, text)
            for table in ("passages", "signs", "vectors"):
                run(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", span)

    def remove_sources(self, sources: Iterable[int]) -> None:
        for source in sorted(sources):
            self.remove_passages(*ids_of(source))
            self.db.execute("DELETE FROM sources WHERE id = ?", (source,))
            self.change_setting(HAS_TRACES, "1")
            if len(self._removed) > _MAX_WAITING_ROWS:
                self.flush()

    def scrub(self) -> None:
        """Rewrite the file without the traces of what was removed."""
        self.flush()
        self.db.execute("DELETE FROM vocabulary")
        rows = self.db.execute("SELECT heading, text FROM passages")
        words: set[str] = set()
        while batch := rows.fetchmany(1000):
            words |= words_in(tokens_in(searched_form(*row) for row in batch))
        self._store_words(words)
        self.db.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.db.commit()
        self.db.execute("VACUUM")
        self.change_setting(HAS_TRACES, "")

    def vocabulary(self) -> str:
        return "\n" + "".join([words for (words,) in self.db.execute("SELECT words FROM vocabulary")])

    def flush(self) -> None:
        """Bring the full-text table and the vocabulary in step with the passages."""
        for query, forms in (
            ("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", self._removed),
            ("INSERT INTO words (rowid, text) VALUES (?, ?)", self._added),
        ):
            if forms:
                self.db.executemany(query, sorted(forms.items()))
        tokens = tokens_in(self._added.values())
        lost = tokens_in(self._removed.values()) - tokens
        self._added, self._removed = {}, {}
        if lost and self.one("SELECT count(*) FROM words_data") <= _SMALL_PAGES:
            self.db.execute("INSERT INTO words (words) VALUES ('optimize')")
        elif lost:
            self.change_setting(HAS_TRACES, "1")
        added = words_in(tokens)
        removed = words_in(lost) - added
        has = "SELECT EXISTS (SELECT 1 FROM words WHERE words MATCH ?)"
        if gone := {word for word in removed if not self.one(has, any_of([word]))}:
            for row, words in self.db.execute("SELECT id, words FROM vocabulary").fetchall():
                if not gone.isdisjoint(known := words.split()):
                    kept = "".join(f"{word}\n" for word in known if word not in gone)
                    self.db.execute("UPDATE vocabulary SET words = ? WHERE id = ?", (kept, row))
        if added:
            for (words,) in self.db.execute("SELECT words FROM vocabulary"):
                added.difference_update(words.split())
            self._store_words(added)

    def _store_words(self, words: set[str]) -> None:
        if not words:
            return
        last = self.db.execute("SELECT id, words FROM vocabulary ORDER BY id DESC LIMIT 1").fetchone()
        row, text = last if last and len(last[1]) < _VOCABULARY_ROW_CHARACTERS else (None, "")
        text += "\n".join(sorted(words)) + "\n"
        while text:
            cut = text.find("\n", _VOCABULARY_ROW_CHARACTERS) + 1 or len(text)
            self.db.execute("INSERT OR REPLACE INTO vocabulary VALUES (?, ?)", (row, text[:cut]))
            row, text = None, text[cut:]

    def ids(self, query: str, *values: object) -> list[int]:
        """Of a query for one column `id`. One string crosses into Python much faster than many rows."""
        (joined,) = self.db.execute(f"SELECT group_concat(id) FROM ({query})", values).fetchone()
        return jsonio.decode(f"[{joined or ''}]", list[int])

    def matching(self, words: Iterable[str]) -> list[int]:
        return self.ids("SELECT rowid AS id FROM words WHERE words MATCH ?", any_of(words))

    def count(self, words: Iterable[str]) -> int:
        return self.one("SELECT count(*) FROM words WHERE words MATCH ?", any_of(words))

    def strengths(self, word: str, among: Collection[int], matches: int, total: int) -> dict[int, float]:
        """BM25's factor for how often a passage has the word, for its length. An average one has 1."""
        # FTS5 multiplies by this weight, which is nothing for a word that half of a small index has.
        weight = max(math.log((total - matches + 0.5) / (matches + 0.5)), 0) or 1e-6
        query = f"SELECT rowid, bm25(words) FROM words WHERE words MATCH ? AND +rowid IN ({listed(among)})"
        return {row: -score / weight for row, score in self.db.execute(query, (any_of([word]),))}


def listed(ids: Iterable[int]) -> str:
    return ",".join([f"{each:d}" for each in ids])


def any_of(words: Iterable[str]) -> str:
    return " OR ".join(['"' + word.replace('"', '""') + '"' for word in words])


@contextmanager
def scratch_words(forms: Iterable[tuple[int, str]]) -> Iterator[Callable[[Iterable[str]], list[int]]]:
    """A search of numbered texts, which gives the numbers of those that have any of some words.

    The texts get a table in memory, since SQLite offers its stemmer in no other way.
    """
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE words USING fts5 (text, content='', tokenize='{TOKENIZER}')")
        db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", forms)
        query = "SELECT rowid FROM words WHERE words MATCH ?"
        yield lambda words: [row for (row,) in db.execute(query, (any_of(words),))]
