"""Tokens and dollars spent, summed by local day, agent, sender, origin and model."""

from collections.abc import Sequence
from datetime import date
from sqlite3 import Connection

import msgspec

from clawtrio.conversation import Usage

KEPT_DAYS = 400
_TOKENS = "input + output + cache_read + cache_write"


class Spend(msgspec.Struct, frozen=True, rename="camel"):
    """One row of the table: the calls of one day, agent, sender, origin and model."""

    day: str
    agent_id: str
    # `<channel>:<id>`, or empty where no person asked.
    sender: str
    origin: str
    model: str
    calls: int
    input: int
    output: int
    cache_read: int
    cache_write: int
    usd: float

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


def record(
    db: Connection, day: str, agent_id: str, sender: str, origin: str, model: str, used: Usage
) -> None:
    whose = (day, agent_id, sender, origin, model)
    db.execute(
        "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, 1, ?6, ?7, ?8, ?9, ?10) ON CONFLICT DO UPDATE SET"
        " calls = calls + 1, input = input + ?6, output = output + ?7, cache_read = cache_read + ?8,"
        " cache_write = cache_write + ?9, usd = usd + ?10",
        (*whose, used.input, used.output, used.cache_read, used.cache_write, used.cost.total),
    )


def since(db: Connection, first_day: str, agent_id: str | None = None) -> list[Spend]:
    query = "SELECT * FROM usage WHERE day >= ?1 AND (?2 IS NULL OR agent_id = ?2)"
    return [Spend(*row) for row in db.execute(query, (first_day, agent_id))]


def total(
    db: Connection, first: date, following: date, agent_id: str | None, senders: Sequence[str] | None
) -> tuple[int, float]:
    """Tokens and dollars from the day `first` until the day `following` begins. None stands for all."""
    # Older rows have an id as its service wrote it, and newer ones in lower case.
    whose = "" if senders is None else f" AND lower(sender) IN ({', '.join('?' * len(senders))})"
    query = (
        f"SELECT total({_TOKENS}), total(usd) FROM usage"
        f" WHERE day >= ?1 AND day < ?2 AND (?3 IS NULL OR agent_id = ?3){whose}"
    )
    values = (first.isoformat(), following.isoformat(), agent_id, *map(str.lower, senders or ()))
    tokens, usd = db.execute(query, values).fetchone()
    return int(tokens), round(usd, 9)  # Ten calls of $0.10 must reach a cap of $1.


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def forget_before(db: Connection, day: str) -> None:
    db.execute("DELETE FROM usage WHERE day < ?", (day,))
