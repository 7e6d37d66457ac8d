"""Finds the traces of a sender or a chat, however a person typed its id, and says what each comes to."""

from sqlite3 import Connection
from typing import Protocol

import msgspec

from clawtrio.config import normalise_agent_id
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.journal import outbox, trace
from clawtrio.journal.verdict import Unsent, Verdict, verdict_of
from clawtrio.person import Person
from clawtrio.registry import CHANNELS

DEFAULT_TRACES = 10
MAX_TRACES = 500
MAX_SIMILAR = 5


class People(Protocol):
    """What the `Household` knows of names."""

    def person(self, person_id: str) -> Person | None: ...

    def find(self, name: str) -> Person | None: ...


class Explained(trace.Trace, frozen=True):
    verdict: Verdict
    # The sender's name, if they are of the household.
    person: str | None


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """What `clawtrio why` and the dashboard show."""

    messages: list[Explained]
    # What it means that there are none.
    note: str | None = None


def report(
    db: Connection,
    people: People,
    limit: int = DEFAULT_TRACES,
    sender: str | None = None,
    chat: str | None = None,
    channel: str | None = None,
    agent: str | None = None,
) -> Report:
    """`sender` may also be a person's name."""
    named = people.find(sender) if sender and not _prefix(sender) else None
    found = traces(db, limit, sender, chat, channel, agent, named)
    if not found:
        return Report([], _why_none(db, people, [each for each in (sender, chat, agent) if each]))
    unsent = outbox.count_answering(db, (each.id for each in found))
    return Report(
        [
            Explained(
                each.id,
                each.source,
                each.steps,
                verdict_of(each.steps, Unsent(*unsent.get(each.id, ()))),
                _name_of(people, each.source),
            )
            for each in found
        ]
    )


def _name_of(people: People, source: trace.Source) -> str | None:
    if not (source.channel and source.sender_id):
        return None
    person = people.person(f"{source.channel}:{channel_type(source.channel).canonical_id(source.sender_id)}")
    # Someone who has no name yet goes by their id.
    return person.name if person and person.name not in person.ids else None


def _why_none(db: Connection, people: People, filters: list[str]) -> str:
    if not (sources := trace.recent_sources(db, MAX_TRACES)):
        return (
            "No message is on record. If one was sent lately, it has not reached the gateway: "
            "Channels on the dashboard, or `clawtrio status`, shows whether the account is connected."
        )
    known = {
        value.lower(): value
        for each in sources
        for value in (each.sender_id, each.username, each.chat_id, each.agent_id, _name_of(people, each))
        if value
    }
    if not (unknown := [typed for each in filters if (typed := _bare(each).lower()) not in known]):
        return "No message on record matches."
    from difflib import get_close_matches

    similar = dict.fromkeys(
        known[each]
        for typed in unknown
        for each in [each for each in known if typed in each] or get_close_matches(typed, known, cutoff=0.7)
    )
    hint = f" These are similar: {', '.join(list(similar)[:MAX_SIMILAR])}." if similar else ""
    return f"No message on record matches. A filter takes a whole id or name.{hint}"


def traces(
    db: Connection,
    limit: int = DEFAULT_TRACES,
    sender: str | None = None,
    chat: str | None = None,
    channel: str | None = None,
    agent: str | None = None,
    person: Person | None = None,
) -> list[trace.Trace]:
    """`person` is whom `sender` names. Their ids match too."""
    if not 1 <= limit <= MAX_TRACES:
        raise UserError(f"The limit is {limit}. Ask for between 1 and {MAX_TRACES} messages.")
    channel = channel.strip().lower() if channel else _prefix(sender) or _prefix(chat)
    if channel and channel not in CHANNELS:
        raise UserError(f"There is no channel '{channel}'. The channels are: {', '.join(CHANNELS)}.")
    own_ids = [each.partition(":")[2] for each in person.ids] if person else []
    return trace.latest(
        db,
        limit,
        senders=[*_id_forms(_bare(sender)), *own_ids] if sender else (),
        chat_id=channel_type(channel or "").parse_target(_bare(chat), None).chat_id if chat else None,
        channel=channel,
        agent_id=normalise_agent_id(agent) if agent else None,
    )


def _prefix(target: str | None) -> str | None:
    first, colon, _ = (target or "").strip().lower().partition(":")
    return first if colon and first in CHANNELS else None


def _bare(target: str) -> str:
    return (target.partition(":")[2] if _prefix(target) else target).strip()


def _id_forms(sender: str) -> list[str]:
    found = [sender.removeprefix("user:").removeprefix("@")]
    if not sender.strip("+0123456789 ()-./"):
        found.append("+" + "".join(filter(str.isdigit, sender)))
    return found
