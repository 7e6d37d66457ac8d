"""Who wrote the turns that version 0.1.0 stored in a main session, where it named nobody. It blocks.

Its journal has the chat of each message of the last 30 days, and who wrote on each of the last 400. Both
expire, so the upgrade saves them in a file beside the transcripts. People are in it only as digests.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from datetime import date
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection

import msgspec

from clawtrio import jsonio
from clawtrio.config import Agent
from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.journal import usage
from clawtrio.messages import Address
from clawtrio.people.household import sender_id, sender_in
from clawtrio.registry import CHANNELS

FILE_NAME = "earlier-writers.json"
_MAX_MESSAGES = 50_000
# A message that was answered later than this after a turn began is another one with the same id.
_LONGEST_TURN_MS = 6 * 3_600_000
_MESSAGE_ID = re.compile(r"^\[message_id: (.*)\]$", re.MULTILINE)


class _Stored(msgspec.Struct, frozen=True):
    # By a message's id: when each with that id was answered, and who wrote it, in the order of time.
    messages: dict[str, list[tuple[int, str]]] = {}
    # By the host's day.
    days: dict[str, list[str]] = {}
    # Those who wrote on some day that the journal has forgotten.
    without_day: list[str] = []


def save_writers(
    db: Connection, agent: Agent, writers: Collection[str], in_groups: Counter[tuple[str, str]]
) -> None:
    """`writers` are the ids of all who have written to the agent. Raises OSError.

    `in_groups` counts the model's answers in groups, by day and id. Someone whose calls of a day were all
    there did not write in the main session on that day.
    """
    stored = _Stored({}, {}, [])
    newest = db.execute("SELECT id, at FROM finished ORDER BY at DESC LIMIT ?", (_MAX_MESSAGES,)).fetchall()
    for work_id, at in reversed(newest):
        channel, account, chat, message, agent_id = (*work_id.split("/"), "", "", "", "")[:5]
        if channel in CHANNELS and agent_id == agent.id:
            # In a group, this gives the group's id, which is no writer's.
            who = sender_in(Address(channel, account, chat))
            if who in writers:
                stored.messages.setdefault(message, []).append((at, _digest(who)))
    calls: Counter[tuple[str, str]] = Counter()
    for spend in usage.since(db, "", agent.id):
        channel, _, own_id = spend.sender.partition(":")
        if own_id:
            calls[spend.day, sender_id(channel, own_id)] += spend.calls
    for day, who in calls - in_groups:
        stored.days.setdefault(day, []).append(_digest(who))
    with_calls = {who for _, who in calls}
    stored.without_day.extend(_digest(who) for who in writers if who not in with_calls)
    write_atomic(agent.sessions_dir / FILE_NAME, jsonio.encode(stored))


class EarlierWriters:
    """The file is read on first use, since most turns record their home."""

    def __init__(self, sessions_dir: Path) -> None:
        self._file = sessions_dir / FILE_NAME

    def exists(self) -> bool:
        return self._file.exists()

    def wrote(self, ids: Collection[str], text: str, at_ms: int) -> bool | None:
        """Whether these ids wrote all the messages of a turn. None if none of them is known."""
        writers = set()
        for message in _MESSAGE_ID.findall(text):
            answered = self._stored.messages.get(message, ())
            # A session answers one turn at a time, so the first to end is the one that had begun.
            writers.update([who for at, who in answered if 0 <= at - at_ms < _LONGEST_TURN_MS][:1])
        return writers.issubset(map(_digest, ids)) if writers else None

    def no_other_wrote(self, ids: Collection[str], at_ms: int) -> bool:
        """On that day, or on any day where nothing is known of that one."""
        return (self._writers_on(at_ms) or self._everyone).issubset(map(_digest, ids))

    def alone_wrote(self, ids: Collection[str], text: str, at_ms: int) -> bool:
        """Whether it is a chat's message, from a day when these ids wrote and no others."""
        writers = self._writers_on(at_ms)
        return bool(writers and _MESSAGE_ID.search(text)) and writers.issubset(map(_digest, ids))

    def _writers_on(self, at_ms: int) -> set[str]:
        return set(self._stored.days.get(date.fromtimestamp(at_ms / 1000).isoformat(), ()))

    @cached_property
    def _everyone(self) -> set[str]:
        return set(self._stored.without_day).union(*self._stored.days.values())

    @cached_property
    def _stored(self) -> _Stored:
        try:
            return jsonio.decode(self._file.read_bytes(), _Stored)
        except FileNotFoundError:
            return _Stored()
        except (OSError, ValueError):
            raise UserError(
                f"{FILE_NAME} in the agent's sessions folder cannot be read. Restore it from a backup, or "
                "delete it, which gives all older turns of the main session to the agent's holder."
            ) from None


def _digest(person_id: str) -> str:
    return hashlib.sha256(person_id.encode(errors="replace")).hexdigest()[:16]
