"""What the first start with a household does for state that an earlier version, or Clawdbot, left.

Those who wrote then count as heard, so that the owner and the holders are as settled as their data is.
They shared an agent's notes, and by default its main session. Both stay with the holder, who is told.
A crash before the transaction's commit only repeats the changes to the records.
"""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from clawtrio.config.channel_type import channel_type
from clawtrio.config.pins import user_name_key
from clawtrio.errors import UserError
from clawtrio.journal import marks, session_index, trace, usage
from clawtrio.people.household import Household, sender_id, sender_in
from clawtrio.people.records import Heard, Records
from clawtrio.people.roster import with_heard, with_holders
from clawtrio.registry import CHANNELS
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.session_key import SessionKey
from clawtrio.sessions.transcript_file import read_header

log = logging.getLogger(__name__)

MAX_SESSIONS = 1000
_NOTICE = (
    "Each person now has their own conversation, notes and files with me. The earlier ones stay with you. "
    "Other people wrote there too, so they may hold what those people said. "
    "`/new` starts a fresh conversation, and the notes are in `MEMORY.md` and `memory/`."
)


def upgrade_to_household(tx: Transaction) -> None:
    """Once for each state directory. It waits for a start that has an account."""
    snapshot, roster = tx.snapshot, tx.snapshot.roster
    if marks.get(tx.db, marks.PEOPLE_UPGRADED) or not snapshot.accounts or snapshot.household.problem:
        return
    writers = {agent_id: _writers(tx, agent_id) for agent_id in snapshot.agents}
    if any(writers.values()):
        try:
            household = roster.change(partial(_with_pins, tx))
            roster.change(partial(_with_writers, household, writers))
            _save_writers(tx, writers)
        except (UserError, OSError) as error:
            log.warning("Who wrote before this version cannot be recorded yet. %s", error)
            return
    marks.put(tx.db, marks.PEOPLE_UPGRADED, "1")
    household = snapshot.household
    for agent_id, ids in writers.items() if snapshot.config.session.dm_scope != "main" else ():
        holder = household.person(household.holder(agent_id) or "")
        if holder and ids.difference(holder.ids):
            chats = (chat.address for chat in household.direct_chats(holder) if chat.agent_id == agent_id)
            tx.say(next(chats, None), _NOTICE)


def _writers(tx: Transaction, agent_id: str) -> set[str]:
    """Transcripts do not name who wrote. The usage does, and so does each session's last chat."""
    payers = (spend.sender.partition(":") for spend in usage.since(tx.db, "", agent_id) if spend.sender)
    found = {sender_id(channel, own_id) for channel, _, own_id in payers}
    for _, entry in session_index.newest(tx.db, agent_id, MAX_SESSIONS):
        if entry.chat_type == "direct" and (chat := entry.last_address) and chat.channel in CHANNELS:
            found.add(sender_in(chat))
    return found


def _save_writers(tx: Transaction, writers: dict[str, set[str]]) -> None:
    from clawtrio.recall.writers import save_writers

    for agent_id, ids in writers.items():
        if ids:
            agent = tx.snapshot.agents[agent_id]
            save_writers(tx.db, agent, ids, Counter(_answers_in_groups(agent.sessions_dir)))


def _answers_in_groups(sessions_dir: Path) -> Iterator[tuple[str, str]]:
    """The day and the sender's canonical id of each."""
    from clawtrio.recall.conversations import answers_in_group

    for path in sessions_dir.glob("*.jsonl"):
        header = read_header(path)
        key = SessionKey.parse(header.session_key) if header and header.session_key else None
        if key and key.is_group and key.channel and key.channel in CHANNELS:
            with path.open("rb") as file:
                yield from ((day, sender_id(key.channel, who)) for day, who in answers_in_group(file))


def _with_pins(tx: Transaction, records: Records) -> Records:
    """The traces say which id a listed user name has admitted."""
    pins = {
        user_name_key(channel, name): channel_type(channel).canonical_id(found.source.sender_id)
        for channel, name in tx.snapshot.household.awaited_names
        for found in trace.latest(tx.db, 1, senders=[name], channel=channel)
        if found.source.sender_id and found.source.agent_id
    }
    # The first of the list may only now have an id.
    guess_again = pins and records.owner and records.owner.source == "allowFrom"
    return replace(records, pins=pins | dict(records.pins), owner=None if guess_again else records.owner)


def _with_writers(household: Household, writers: dict[str, set[str]], records: Records) -> Records:
    for person in household.people:
        # A person's name is not known here. It is filled in when they next write.
        for person_id in (each for each in person.ids if any(each in ids for ids in writers.values())):
            records = with_heard(household, records, Heard(person_id, ""))
        used = (agent_id for agent_id, ids in writers.items() if not ids.isdisjoint(person.ids))
        records = with_holders(household, records, (a for a in used if household.holder(a) == person.home))
    return records
