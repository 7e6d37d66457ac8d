"""The journal's tables, and opening the file."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from clawtrio.errors import CannotStart, UserError
from clawtrio.files import make_directory, sync_directory, sync_file
from clawtrio.journal.damage import check, user_error_for

# Each step takes the schema from one version to the next. A released step never changes.
# A step only adds tables, columns and indexes, and waiting work stays in `inbox`, `held` and `outbox`. After
# a failed update, the earlier version can then drop what it does not know (`update/journal_back.py`).
MIGRATIONS = (
    """
    CREATE TABLE inbox (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        session_key TEXT NOT NULL,
        state TEXT NOT NULL CHECK (state IN ('queued', 'urgent', 'aside', 'parked')),
        received_at INTEGER NOT NULL,
        work BLOB NOT NULL,
        pin BLOB,
        attempts INTEGER NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX inbox_by_session ON inbox (session_key, state);
    CREATE TABLE held (
        seq INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        account TEXT NOT NULL,
        chat BLOB NOT NULL,
        work BLOB NOT NULL,
        attempts INTEGER NOT NULL DEFAULT 0
    );
    CREATE INDEX held_by_chat ON held (chat);
    CREATE TABLE finished (id TEXT PRIMARY KEY, at INTEGER NOT NULL, outcome BLOB) WITHOUT ROWID;
    CREATE TABLE outbox (
        seq INTEGER PRIMARY KEY,
        channel TEXT NOT NULL,
        account_id TEXT NOT NULL,
        chat_id TEXT NOT NULL,
        queued_at INTEGER NOT NULL,
        delivery BLOB NOT NULL,
        held_until INTEGER NOT NULL DEFAULT 0,
        held_for INTEGER NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX outbox_by_chat ON outbox (channel, account_id, chat_id);
    CREATE TABLE marks (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE sessions (
        agent_id TEXT NOT NULL,
        key TEXT NOT NULL,
        updated_at INTEGER NOT NULL,
        entry BLOB NOT NULL,
        PRIMARY KEY (agent_id, key)
    );
    CREATE TABLE session_extras (
        agent_id TEXT NOT NULL,
        key TEXT NOT NULL,
        fields BLOB NOT NULL,
        PRIMARY KEY (agent_id, key)
    );
    CREATE TABLE usage (
        day TEXT NOT NULL,
        agent_id TEXT NOT NULL,
        sender TEXT NOT NULL,
        origin TEXT NOT NULL,
        model TEXT NOT NULL,
        calls INTEGER NOT NULL,
        input INTEGER NOT NULL,
        output INTEGER NOT NULL,
        cache_read INTEGER NOT NULL,
        cache_write INTEGER NOT NULL,
        usd REAL NOT NULL,
        PRIMARY KEY (day, agent_id, sender, origin, model)
    ) WITHOUT ROWID;
    CREATE TABLE trace (
        seq INTEGER PRIMARY KEY,
        work_id TEXT NOT NULL,
        at INTEGER NOT NULL,
        step TEXT NOT NULL,
        detail TEXT NOT NULL,
        setting TEXT,
        source TEXT
    );
    """,
    # `sent` has no index, since each would cost a write for every reply, and it is small and seldom read.
    """
    CREATE TABLE sent (
        seq INTEGER PRIMARY KEY,
        channel TEXT NOT NULL,
        account_id TEXT NOT NULL,
        chat_id TEXT NOT NULL,
        thread_id TEXT,
        reply_to TEXT,
        message_id TEXT NOT NULL,
        session_key TEXT NOT NULL,
        at INTEGER NOT NULL,
        sent BLOB NOT NULL
    );
    CREATE TABLE endings (
        seq INTEGER PRIMARY KEY,
        session_id TEXT NOT NULL,
        session_key TEXT NOT NULL,
        work_id TEXT NOT NULL,
        ending BLOB NOT NULL
    );
    CREATE INDEX endings_by_conversation ON endings (session_id);
    ALTER TABLE usage ADD COLUMN unpriced INTEGER;
    """,
    """
    CREATE TABLE unsynced (
        seq INTEGER PRIMARY KEY,
        file TEXT NOT NULL,
        start INTEGER NOT NULL,
        lines BLOB NOT NULL
    );
    """,
)

BUSY_SECONDS = 10
MAX_IDLE_WAL_BYTES = 8 * 2**20


def journal_path(state_dir: Path) -> Path:
    return state_dir / "journal.sqlite3"


def open_for_writing(path: Path) -> sqlite3.Connection:
    """Open and migrate the journal. On return, all that it holds has been checked and is on the disk."""
    make_directory(path.parent)
    if not path.exists():
        path.touch(mode=0o600)  # SQLite gives its -wal and -shm files this file's mode.
    try:
        db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    except sqlite3.Error as error:
        raise user_error_for(path, error) from error
    try:
        # A commit writes whole pages and rows are small, so small pages spare an SD card.
        db.execute("PRAGMA page_size = 512")
        if not path.stat().st_size:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.execute("PRAGMA journal_mode = WAL")
        db.execute(f"PRAGMA journal_size_limit = {MAX_IDLE_WAL_BYTES}")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA wal_autocheckpoint = 4000")
        # The default cache fills with 2 MiB of finished messages, which the kernel caches as well.
        db.execute("PRAGMA cache_size = -256")
        db.execute("PRAGMA temp_store = MEMORY")
        version = require_known_version(db, path)
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;")
        check(db, path)
        # A process killed between a write and its fsync leaves rows that we would take for accepted.
        sync_log(path)
        sync_directory(path.parent)
    except BaseException as error:
        db.close()
        if isinstance(error, sqlite3.Error | UnicodeError):
            raise user_error_for(path, error) from error
        raise
    return db


def sync_log(path: Path) -> None:
    """Sync the WAL, and so each commit that did not."""
    with suppress(FileNotFoundError):
        sync_file(Path(f"{path}-wal"))


def give_back_space(db: sqlite3.Connection) -> None:
    """Shrink the file by the pages that deleted rows have left free."""
    for _ in range(db.execute("PRAGMA freelist_count").fetchone()[0]):
        db.execute("PRAGMA incremental_vacuum(1)").fetchall()


def wipe_deleted(db: sqlite3.Connection) -> None:
    """Rewrite the file and empty the WAL, which keep the bytes of deleted rows. Not inside a transaction."""
    db.execute("VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise UserError(
            "Another program is reading the journal, so deleted text is still in its file. Try again."
        )


def problem_of(state_dir: Path) -> str | None:
    """Why the journal cannot be used, with a hint at the fix. Safe beside a running gateway."""
    try:
        with reading(state_dir) as db:
            check(db, journal_path(state_dir))
    except UserError as error:
        return str(error)
    return None


def needs_migrating(state_dir: Path) -> bool:
    """Whether opening the journal for writing would leave it unreadable to the version that wrote it."""
    with reading(state_dir) as db:
        return 0 < require_known_version(db, journal_path(state_dir)) < len(MIGRATIONS)


def open_for_reading(path: Path) -> sqlite3.Connection | None:
    """A second view, safe beside a running gateway. None before the first start."""
    if not path.exists():
        return None
    try:
        db = sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=BUSY_SECONDS)
        if require_known_version(db, path):
            return db
    except sqlite3.Error as error:
        raise user_error_for(path, error) from error
    db.close()
    return None


@contextmanager
def reading(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """For a command that only looks. Before the first start, the journal reads as empty."""
    path = journal_path(state_dir)
    if not (db := open_for_reading(path)):
        db = sqlite3.connect(":memory:")
        db.executescript("".join(MIGRATIONS))
    with closing(db):
        try:
            yield db
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise user_error_for(path, error) from error


@contextmanager
def changing(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """One durable transaction, for a command that owns the state directory."""
    path = journal_path(state_dir)
    with closing(open_for_writing(path)) as db:
        try:
            with db:
                db.execute("BEGIN IMMEDIATE")
                yield db
        except sqlite3.Error as error:
            raise user_error_for(path, error) from error


def require_known_version(db: sqlite3.Connection, path: Path) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        db.close()
        raise CannotStart(f"{path} was written by a newer clawtrio. Upgrade clawtrio to open it.")
    return version
