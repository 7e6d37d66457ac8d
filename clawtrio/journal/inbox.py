"""The inbox: accepted work. A row stays until its answer is in the outbox; then only its id is kept."""

import hashlib
from collections.abc import Iterable, Sequence
from sqlite3 import Connection

import msgspec

from clawtrio import jsonio
from clawtrio.journal.records import Outcome, Pin, Work

_decode_work = jsonio.decoder(Work)
_decode_pin = jsonio.decoder(Pin)

_SELECT = "SELECT work, received_at, pin, attempts, error FROM inbox"
_CHAT = "json_extract(CAST(work AS TEXT), '$.reply_to')"
_SENDER = "json_extract(CAST(work AS TEXT), '$.message.sender.id')"


class Row(msgspec.Struct, frozen=True):
    """Work as the inbox holds it. `attempts` counts the turns begun, and `error` says why it is parked."""

    work: Work
    received_at: int
    pin: Pin | None
    attempts: int
    error: str | None


def _rows(db: Connection, clause: str, *values: object) -> list[Row]:
    return [
        Row(_decode_work(work), received_at, pin and _decode_pin(pin), attempts, error)
        for work, received_at, pin, attempts, error in db.execute(f"{_SELECT} {clause}", values).fetchall()
    ]


def add(db: Connection, work: Work, now_ms: int) -> bool:
    """False if work with this id was accepted before."""
    inserted = db.execute(
        "INSERT INTO inbox (id, session_key, state, received_at, work) SELECT ?1, ?2, ?3, ?4, ?5"
        " WHERE NOT EXISTS (SELECT 1 FROM finished WHERE id = ?1) ON CONFLICT DO NOTHING",
        (work.id, work.session_key, work.handling, now_ms, jsonio.encode(work)),
    )
    return inserted.rowcount == 1


def of_session(db: Connection, session_key: str, limit: int = -1) -> list[Row]:
    """Queued work and context, oldest first."""
    return _rows(
        db, "WHERE session_key = ? AND state IN ('queued', 'aside') ORDER BY seq LIMIT ?", session_key, limit
    )


def in_state(db: Connection, session_key: str, state: str, limit: int = -1) -> list[Row]:
    return _rows(db, "WHERE session_key = ? AND state = ? ORDER BY seq LIMIT ?", session_key, state, limit)


def next_in_line(db: Connection, session_key: str, state: str, share: int, limit: int) -> list[Row]:
    """Oldest first. Where more than `share` wait, only the rows of the chat whose turn it is.

    That is the chat of an interrupted turn, or else the first one with no more than `share` waiting.
    """
    if len(rows := in_state(db, session_key, state, share + 1)) <= share:
        return rows
    clause = (
        f"WHERE session_key = ?1 AND state = ?2 AND {_CHAT} IS ("
        f"SELECT {_CHAT} FROM inbox WHERE session_key = ?1 AND state = ?2"
        " GROUP BY 1 ORDER BY count(pin) = 0, count(*) > ?3, min(seq) LIMIT 1) ORDER BY seq LIMIT ?4"
    )
    return _rows(db, clause, session_key, state, share, limit)


def has_more_than(db: Connection, share: int, work: Work) -> bool:
    """Whether over `share` of its sender's messages wait. Work with no sender counts as one sender's."""
    query = f"SELECT 1 FROM inbox WHERE session_key = ? AND state = ? AND {_SENDER} IS ? LIMIT 1 OFFSET ?"
    sender = work.message.sender.id if work.message else None
    return db.execute(query, (work.session_key, work.handling, sender, share)).fetchone() is not None


def queued_before(db: Connection, session_key: str, work_id: str) -> list[Row]:
    """What was queued ahead of `work_id`; everything, where that is no longer in the inbox."""
    return _rows(
        db,
        "WHERE session_key = ? AND state = 'queued'"
        " AND seq < coalesce((SELECT seq FROM inbox WHERE id = ?), seq + 1) ORDER BY seq",
        session_key,
        work_id,
    )


def pinned(db: Connection, session_key: str) -> list[Row]:
    """The work of the session's turn, whether that runs or waits."""
    return _rows(
        db, "WHERE session_key = ? AND state = 'queued' AND pin IS NOT NULL ORDER BY seq", session_key
    )


def oldest_parked(db: Connection, session_key: str) -> str:
    """Its id, or nothing. It stays the same until the owner has dealt with what is parked."""
    return next((row.work.id for row in in_state(db, session_key, "parked", 1)), "")


def find(db: Connection, work_id: str) -> Row | None:
    return next(iter(_rows(db, "WHERE id = ?", work_id)), None)


def parked(db: Connection, limit: int) -> list[Row]:
    return _rows(db, "WHERE state = 'parked' ORDER BY seq LIMIT ?", limit)


def stems_of(work: Work, number: int) -> tuple[str, str]:
    """How the name of a received file begins, and how it began in earlier versions.

    It is the same for each message of the chat that has or quotes the file. It is a digest, so nobody can
    guess another person's.
    """
    assert work.message
    chat, file = work.message.address, work.message.files[number]
    name = f"{chat.chat_key}/{file.lasting_id or file.ref}"
    names = (name, f"{work.id}/{number}/{file.ref}")
    stem, earlier = (hashlib.sha256(each.encode()).hexdigest()[:16] for each in names)
    return stem, earlier


def file_stems(db: Connection) -> frozenset[str]:
    """Those of the files of all waiting and parked messages, also those held for transcription."""
    pictures = (
        "SELECT json_extract(image.value, '$.name')"
        " FROM inbox, json_each(CAST(work AS TEXT), '$.images') AS image"
    )
    stems = {name.partition("-")[0] for (name,) in db.execute(pictures) if name}
    for (stored,) in db.execute("SELECT work FROM inbox UNION ALL SELECT work FROM held"):
        work = jsonio.decode(stored, Work)
        stems.update(file.id.partition("-")[0] for file in work.uploads)
        for number in range(len(work.message.files) if work.message else 0):
            stems.update(stems_of(work, number))
    return frozenset(stems)


def parked_by_reason(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT error, count(*) FROM inbox WHERE state = 'parked' GROUP BY 1"))


def first_parked_for(db: Connection, reason: str) -> str | None:
    """The id of the oldest work that is parked for this reason."""
    query = "SELECT id FROM inbox WHERE state = 'parked' AND error = ? ORDER BY seq LIMIT 1"
    found = db.execute(query, (reason,)).fetchone()
    return found[0] if found else None


def unanswered(db: Connection) -> list[Work]:
    """All that is queued, running or parked."""
    return [row.work for row in _rows(db, "WHERE state != 'aside' ORDER BY seq")]


def session_keys(db: Connection) -> list[str]:
    """Those for which anything waits. A note can wait for a session that has yet to have a turn."""
    return [key for (key,) in db.execute("SELECT DISTINCT session_key FROM inbox")]


def count(db: Connection, session_key: str, state: str) -> int:
    query = "SELECT count(*) FROM inbox WHERE session_key = ? AND state = ?"
    return int(db.execute(query, (session_key, state)).fetchone()[0])


def count_under(db: Connection, stem: str, state: str) -> int:
    """In all sessions whose keys begin with `stem` and a colon."""
    query = "SELECT count(*) FROM inbox WHERE session_key >= ? AND session_key < ? AND state = ?"
    # A semicolon is the character after the colon, and a range can use the index.
    return int(db.execute(query, (f"{stem}:", f"{stem};", state)).fetchone()[0])


def count_by_state(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT state, count(*) FROM inbox GROUP BY state"))


def oldest_of_each_lane(db: Connection) -> list[Work]:
    clause = (
        "WHERE seq IN (SELECT min(seq) FROM inbox WHERE state IN ('queued', 'urgent')"
        " GROUP BY session_key, state) ORDER BY seq"
    )
    return [row.work for row in _rows(db, clause)]


def set_pin(db: Connection, ids: Iterable[str], pin: Pin | None, attempts: int = 0) -> None:
    """Pin or unpin rows, adding `attempts` to their count of turns begun."""
    stored = pin and jsonio.encode(pin)
    db.executemany(
        "UPDATE inbox SET pin = ?, attempts = attempts + ? WHERE id = ?",
        [(stored, attempts, work_id) for work_id in ids],
    )


def undo_attempt(db: Connection, ids: Iterable[str]) -> None:
    """Take back an attempt that was cut short through no fault of the message."""
    db.executemany("UPDATE inbox SET attempts = max(attempts - 1, 0) WHERE id = ?", [(id,) for id in ids])


def finish(db: Connection, works: Sequence[Work], outcome: Outcome, now_ms: int) -> bool:
    """False if they had all been finished already, as `/stop` does to a turn that is still running."""
    removed = db.executemany("DELETE FROM inbox WHERE id = ?", [(work.id,) for work in works]).rowcount
    # A chat message's outcome is not stored: nobody asks for it, and the transcript holds the text.
    db.executemany(
        "INSERT OR IGNORE INTO finished VALUES (?, ?, ?)",
        [(work.id, now_ms, None if work.origin == "chat" else jsonio.encode(outcome)) for work in works],
    )
    return removed > 0


def record_outcome(db: Connection, work_id: str, outcome: Outcome, now_ms: int) -> bool:
    """For an id that never had a row in the inbox. False if it has an outcome already."""
    values = (work_id, now_ms, jsonio.encode(outcome))
    return db.execute("INSERT OR IGNORE INTO finished VALUES (?, ?, ?)", values).rowcount == 1


def outcome(db: Connection, work_id: str) -> Outcome | None:
    """How the work ended, parking included; None while it is open, or if it is not known."""
    if found := db.execute("SELECT outcome FROM finished WHERE id = ?", (work_id,)).fetchone():
        return jsonio.decode(found[0], Outcome) if found[0] else Outcome("ok")
    found = db.execute("SELECT error FROM inbox WHERE id = ? AND state = 'parked'", (work_id,)).fetchone()
    return Outcome("error", found[0]) if found else None


def park(db: Connection, ids: Iterable[str], reason: str) -> None:
    db.executemany(
        "UPDATE inbox SET state = 'parked', pin = NULL, error = ? WHERE id = ?", [(reason, id) for id in ids]
    )


def unpark(db: Connection, work_id: str, now_ms: int) -> Work | None:
    """Put parked work at the back of its session's queue, where it may wait as long as new work."""
    row = find(db, work_id)
    if not row or row.error is None:
        return None
    db.execute(
        "UPDATE inbox SET seq = (SELECT max(seq) + 1 FROM inbox), state = ?, attempts = 0, error = NULL,"
        " received_at = ? WHERE id = ?",
        (row.work.handling, now_ms, work_id),
    )
    rewrite(db, msgspec.structs.replace(row.work, due_at=row.work.due_at or row.received_at))
    return row.work


def rewrite(db: Connection, work: Work) -> None:
    values = (jsonio.encode(work), work.session_key, work.id)
    db.execute("UPDATE inbox SET work = ?, session_key = ? WHERE id = ?", values)


def promote(db: Connection, work: Work) -> None:
    """Queue a row of context, in the place that its age gives it."""
    rewrite(db, work)
    db.execute("UPDATE inbox SET state = 'queued' WHERE id = ?", (work.id,))


def take_back(db: Connection, work_id: str) -> None:
    """Remove work without finishing it, so that its id can be accepted again."""
    db.execute("DELETE FROM inbox WHERE id = ?", (work_id,))


def push_out_context(
    db: Connection, session_key: str, limit: int, notes: str | None, *, events: bool = False
) -> list[Work]:
    """Delete all but the newest rows of one kind of context, and return them.

    The kinds are the notes whose ids begin with `notes`, the `events` such as votes, and all the rest.
    """
    clause = (
        "WHERE session_key = ? AND state = 'aside' AND pin IS NULL AND (id GLOB ?) = ?"
        " AND (json_extract(CAST(work AS TEXT), '$.message.event') IS NOT NULL) = ?"
        " ORDER BY seq DESC LIMIT -1 OFFSET ?"
    )
    values = (session_key, f"{notes or 'note/'}*", bool(notes), events, limit)
    works = [row.work for row in _rows(db, clause, *values)]
    db.executemany("DELETE FROM inbox WHERE id = ?", [(work.id,) for work in works])
    return works


def forget_before(db: Connection, cutoff_ms: int) -> None:
    db.execute("DELETE FROM finished WHERE at < ?", (cutoff_ms,))
    # Only overheard talk expires. A note or a report waits for its reader, however long that takes.
    db.execute(
        "DELETE FROM inbox WHERE state = 'aside' AND pin IS NULL AND received_at < ?"
        f" AND {_SENDER} IS NOT NULL",
        (cutoff_ms,),
    )
