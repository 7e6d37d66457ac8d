"""What the child must not forget, in SQLite in the working directory. Any thread may call it.

WhatsApp forgets a message once whatsmeow has it, so this is its only copy until the gateway commits
it. A crash before `release` offers it again, and the journal recognises the repeat.

For the same reason a full disk shows too late to refuse a message. A reserve file is then given up to
make room for those in hand, and no later child connects until it has the reserve back.

What was said, and by whom, does not stay on the disk. Deleted rows are overwritten, the WAL that still has
them is emptied once messages pause, and a sent message's key, which names its chat, is kept as a digest.
"""

import hashlib
import os
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawtrio.channels.whatsapp.folder import RESERVE_SUFFIX, STORE_FILE

MAX_EVENTS = 10_000
# Enough for the hundred messages that neonize may hold.
_RESERVE_BYTES = 2 * 2**20
# Emptying the WAL costs a sync, so it waits for a pause this long.
_IDLE_SECONDS = 1
_MAX_SENT = 10_000
_MAX_TITLES = 2_000
# A message can be edited for 15 minutes.
_MAX_SECRETS = 1_000

_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS events (seq INTEGER PRIMARY KEY AUTOINCREMENT, event BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS sent (key TEXT PRIMARY KEY, message_id TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS sent_by_id ON sent (message_id);
CREATE TABLE IF NOT EXISTS titles (chat_id TEXT PRIMARY KEY, title TEXT, good_until REAL NOT NULL);
CREATE TABLE IF NOT EXISTS secrets (message BLOB PRIMARY KEY, secret BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS login (number BLOB NOT NULL, carried_seq INTEGER NOT NULL);
-- Always a write, so that a full disk shows before any message is taken.
PRAGMA user_version = 1;
"""


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()


class Store:
    """Incoming events that the gateway has not committed, sent messages' ids, titles, and edits' secrets."""

    def __init__(self, path: str = STORE_FILE) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.executescript(_SETUP)
        self._changed = threading.Condition()
        # An earlier version stored the keys themselves.
        self._db.create_function("digest", 1, _digest)
        self._run("UPDATE OR REPLACE sent SET key = digest(key) WHERE typeof(key) = 'text'")
        self._count: int = self._run("SELECT count(*) FROM events")[0][0]
        self._last_seq_at_start: int = self._run("SELECT coalesce(max(seq), 0) FROM events")[0][0]
        login = self._run("SELECT number, carried_seq FROM login")
        self._number: bytes | None = login[0][0] if login else None
        # The events up to this one were taken by an earlier login of the same number.
        self.carried_seq: int = login[0][1] if login else 0
        self._reserve = Path(path + RESERVE_SUFFIX)
        self._create_reserve()

    def _create_reserve(self) -> None:
        try:
            self._reserve.touch(mode=0o600)
            if self._reserve.stat().st_size < _RESERVE_BYTES:
                # Zeros would take no room on a file system that compresses.
                self._reserve.write_bytes(os.urandom(_RESERVE_BYTES))
        except OSError as error:
            self._reserve.unlink(missing_ok=True)
            raise sqlite3.OperationalError(error.strerror) from None

    def _run(self, statement: str, *values: object) -> list[Any]:
        with self._changed:
            return self._db.execute(statement, values).fetchall()

    def keep(self, event: bytes) -> None:
        """Store the event, and then block while the store is full.

        On a full disk it is stored too, and the error is raised so that the connection ends.
        """
        with self._changed:
            try:
                self.insert(event)
            except sqlite3.OperationalError:
                self._reserve.unlink(missing_ok=True)
                self.insert(event)
                raise
            self._changed.wait_for(lambda: self._count < MAX_EVENTS)

    def insert(self, event: bytes) -> None:
        with self._changed:
            self._run("INSERT INTO events (event) VALUES (?)", event)
            self._count += 1
            self._changed.notify_all()

    def oldest(self, limit: int) -> list[tuple[int, bytes]]:
        """The oldest events. Blocks until there is one."""
        with self._changed:
            while not self._changed.wait_for(lambda: self._count, _IDLE_SECONDS):
                if self.scrub():
                    self._changed.wait_for(lambda: self._count)
            return self._run("SELECT seq, event FROM events ORDER BY seq LIMIT ?", limit)

    def release(self, last_seq: int) -> None:
        with self._changed:
            self._count -= self._db.execute("DELETE FROM events WHERE seq <= ?", (last_seq,)).rowcount
            self._changed.notify_all()

    def scrub(self) -> bool:
        """Empty the WAL. False if a reader or a full disk prevents it."""
        with suppress(sqlite3.OperationalError):
            return not self._run("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        return False

    def connected_as(self, number: str, *, is_new_login: bool) -> None:
        """Keep the earlier login's events for the same number, and forget those that may be another's."""
        is_same = self._number == _digest(number)
        if is_same and not is_new_login:
            return
        if is_same:
            self.carried_seq = self._last_seq_at_start
        elif self._number or is_new_login:
            self.release(self._last_seq_at_start)
        self._number = _digest(number)
        self._put("login", 1, self._number, self.carried_seq)

    def record_sent(self, key: str, message_id: str) -> None:
        self._put("sent", _MAX_SENT, _digest(key), message_id)

    def sent_as(self, key: str) -> str | None:
        rows = self._run("SELECT message_id FROM sent WHERE key = ?", _digest(key))
        return next((row[0] for row in rows), None)

    def is_ours(self, message_id: str) -> bool:
        return bool(self._run("SELECT 1 FROM sent WHERE message_id = ?", message_id))

    def record_secret(self, sender_id: str, message_id: str, secret: bytes) -> None:
        self._put("secrets", _MAX_SECRETS, _digest(f"{sender_id} {message_id}"), secret)

    def secret(self, sender_id: str, message_id: str) -> bytes | None:
        rows = self._run("SELECT secret FROM secrets WHERE message = ?", _digest(f"{sender_id} {message_id}"))
        return next((row[0] for row in rows), None)

    def title(self, chat_id: str) -> tuple[str | None, float]:
        """A group's cached title, and when it expires."""
        rows = self._run("SELECT title, good_until FROM titles WHERE chat_id = ?", chat_id)
        return rows[0] if rows else (None, 0)

    def record_title(self, chat_id: str, title: str | None, good_until: float) -> None:
        self._put("titles", _MAX_TITLES, chat_id, title, good_until)

    def _put(self, table: str, limit: int, *row: object) -> None:
        self._run(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        self._run(f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?", limit)
