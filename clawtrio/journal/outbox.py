"""The outbox: one row for each message to send, in order. A row goes once the service has taken it."""

from collections.abc import Iterable
from sqlite3 import Connection

import msgspec

from clawtrio import jsonio
from clawtrio.journal.records import Delivery
from clawtrio.messages import Address

_IS_ALERT = "json_extract(CAST(delivery AS TEXT), '$.is_alert')"

_decode = jsonio.decoder(Delivery)


class Row(msgspec.Struct, frozen=True):
    """A reply as the outbox holds it."""

    seq: int
    delivery: Delivery
    queued_at: int
    # The pause that the service asked for: when it ends, and how long it is.
    delayed_until: int
    delay_ms: int
    # Set once the row is parked.
    error: str | None

    def seconds_to_wait(self, now_ms: int) -> float:
        """Never longer than the service asked, even if the wall clock has since jumped back."""
        return max(0, min(self.delayed_until - now_ms, self.delay_ms)) / 1000


def _rows(db: Connection, clause: str, *values: object) -> list[Row]:
    query = f"SELECT seq, delivery, queued_at, held_until, held_for, error FROM outbox {clause}"
    return [Row(seq, _decode(body), *rest) for seq, body, *rest in db.execute(query, values).fetchall()]


def add(db: Connection, deliveries: Iterable[Delivery], now_ms: int) -> None:
    for delivery in deliveries:
        to = delivery.message.address
        db.execute(
            "INSERT INTO outbox (channel, account_id, chat_id, queued_at, delivery) VALUES (?, ?, ?, ?, ?)",
            (to.channel, to.account_id, to.chat_id, now_ms, jsonio.encode(delivery)),
        )


def oldest(db: Connection, chat: Address) -> Row | None:
    clause = "WHERE channel = ? AND account_id = ? AND chat_id = ? AND error IS NULL ORDER BY seq LIMIT 1"
    return next(iter(_rows(db, clause, chat.channel, chat.account_id, chat.chat_id)), None)


def waiting_chats(db: Connection, channel: str, account_id: str) -> list[Address]:
    query = "SELECT DISTINCT chat_id FROM outbox WHERE channel = ? AND account_id = ? AND error IS NULL"
    return [Address(channel, account_id, chat_id) for (chat_id,) in db.execute(query, (channel, account_id))]


def waiting_on(db: Connection, channel: str) -> list[Row]:
    return _rows(db, "WHERE channel = ? AND error IS NULL ORDER BY seq", channel)


def remove(db: Connection, seq: int) -> None:
    db.execute("DELETE FROM outbox WHERE seq = ?", (seq,))


def delay(db: Connection, seq: int, seconds: float, now_ms: int) -> None:
    wait_ms = round(seconds * 1000)
    db.execute(
        "UPDATE outbox SET held_until = ?, held_for = ? WHERE seq = ?", (now_ms + wait_ms, wait_ms, seq)
    )


def park(db: Connection, seq: int, reason: str) -> None:
    db.execute("UPDATE outbox SET error = ? WHERE seq = ?", (reason, seq))


def unpark(db: Connection, seq: int) -> Address | None:
    if not (rows := _rows(db, "WHERE seq = ? AND error IS NOT NULL", seq)):
        return None
    db.execute("UPDATE outbox SET error = NULL WHERE seq = ?", (seq,))
    return rows[0].delivery.message.address


def parked(db: Connection, limit: int) -> list[Row]:
    return _rows(db, "WHERE error IS NOT NULL ORDER BY seq LIMIT ?", limit)


def parked_by_reason(db: Connection) -> dict[str, int]:
    """Alerts are left out, or one that cannot be delivered would cause the next."""
    query = f"SELECT error, count(*) FROM outbox WHERE error IS NOT NULL AND {_IS_ALERT} IS NULL GROUP BY 1"
    return dict(db.execute(query))


def alerts_to(db: Connection, chat: Address) -> list[Row]:
    """Waiting and parked."""
    clause = f"WHERE channel = ? AND account_id = ? AND chat_id = ? AND {_IS_ALERT}"
    return _rows(db, clause, chat.channel, chat.account_id, chat.chat_id)


def file_paths(db: Connection) -> frozenset[str]:
    """The paths of the files that waiting and parked rows are to send."""
    query = "SELECT json_extract(CAST(delivery AS TEXT), '$.message.file.path') FROM outbox"
    return frozenset(path for (path,) in db.execute(query) if path)


def count_answering(db: Connection, work_ids: Iterable[str]) -> dict[str, tuple[int, int]]:
    """For each of these messages whose reply has rows: how many wait, and how many are parked."""
    query = """
        SELECT answered.value, sum(error IS NULL), count(error)
        FROM outbox, json_each(CAST(delivery AS TEXT), '$.answers') AS answered
        WHERE answered.value IN (SELECT value FROM json_each(?)) GROUP BY 1
    """
    found = db.execute(query, (jsonio.dumps(list(work_ids)).decode(),))
    return {work_id: (waiting, parked) for work_id, waiting, parked in found}


def has_waiting_for(db: Connection, id_start: str) -> bool:
    """Whether a reply waits that answers, or was asked for by, work whose id begins so."""
    query = "SELECT 1 FROM outbox WHERE error IS NULL AND instr(CAST(delivery AS TEXT), ?) LIMIT 1"
    return db.execute(query, (f'"{id_start}',)).fetchone() is not None


def count_waiting_by_account(db: Connection) -> dict[tuple[str, str], int]:
    query = "SELECT channel, account_id, count(*) FROM outbox WHERE error IS NULL GROUP BY 1, 2"
    return {(channel, account_id): count for channel, account_id, count in db.execute(query)}


def count_by_state(db: Connection) -> dict[str, int]:
    return dict(db.execute("SELECT iif(error IS NULL, 'waiting', 'parked'), count(*) FROM outbox GROUP BY 1"))
