"""Starting a turn in the journal: choosing its messages, and pinning them to a transcript.

A crash before the claim leaves the rows waiting. After it they are pinned, and the next start claims
the same rows for the same transcript entry, whatever has happened to the session in between. A power cut
may undo a claim, but only while its turn has run no tool and queued no reply.
"""

import zlib

import msgspec
from msgspec.structs import replace

from clawtrio.journal import inbox
from clawtrio.journal.records import CONTEXT, KEEP, SAY, Pin, Work
from clawtrio.people.household import Household
from clawtrio.people.seats import asker_of, home_of_work, is_from_someone_removed
from clawtrio.runtime.queue.capacity import FAIR_SHARE
from clawtrio.runtime.queue.notes import is_shown_to
from clawtrio.runtime.queue.rules import (
    QueueRules,
    joins,
    next_batch,
    rules_for_work,
    sender_of,
    unaddressed_parts,
)
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.waiting import delete_draft, tell_parked
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry, transcript_name, with_last_chat
from clawtrio.sessions.transcript import new_entry_id

# A message whose turn has been interrupted this often may be what crashes the gateway, so it is parked.
# Its last attempt runs alone, so that it is not charged with another turn's crash.
MAX_ATTEMPTS = 3
# How many waiting rows one claim reads.
LOOKAHEAD = 200
# The commands that write to the transcript.
_NEVER_PASS = ("compact", KEEP, SAY)


class Claim(msgspec.Struct, frozen=True):
    """What one turn is to answer."""

    works: tuple[Work, ...]
    # What the model reads too, but does not answer: system events, and talk that did not mention it.
    context_works: tuple[Work, ...]
    entry: SessionEntry
    pin: Pin
    rules: QueueRules
    # An earlier attempt at this turn was interrupted.
    resumed: bool
    # When the first of the works was accepted.
    accepted_at: int


class MustRunAlone(msgspec.Struct, frozen=True):
    """Nothing was claimed: the next turn is on its last attempt."""


def claim_next(
    tx: Transaction, session_key: str, state: str, is_alone: bool = False
) -> Claim | Work | MustRunAlone | None:
    """The session's next turn, or a command that needs none, or None when nothing waits."""
    household = tx.snapshot.roster.refresh()
    while queued := inbox.next_in_line(tx.db, session_key, state, FAIR_SHARE, LOOKAHEAD):
        first = _first_in_line(queued)
        if removed := [row.work for row in queued if is_from_someone_removed(household, row.work)]:
            tx.park(removed, "whoever asked is no longer in the household")
        elif first.attempts >= MAX_ATTEMPTS:
            works = [row.work for row in queued if row is first or (row.pin and row.pin == first.pin)]
            tx.park(works, f"its turn was cut short {MAX_ATTEMPTS} times")
            delete_draft(tx, first.work, first.pin)
            tell_parked(tx, works, f"I was interrupted {MAX_ATTEMPTS} times while answering")
        elif (agent_id := first.work.agent_id) not in tx.snapshot.agents:
            works = [row.work for row in queued if row.work.agent_id == agent_id]
            tx.park_unrouted(works, f"the agent '{agent_id}' is no longer in the config")
            delete_draft(tx, first.work, first.pin)
            tell_parked(tx, works, "The agent that was to answer has been removed")
        elif moves := _misplaced(household, queued):
            for work, key in moves:
                tx.move(work, key)
        elif first.work.command:
            tx.claim([first.work], None)
            if first.work.command.name not in (KEEP, SAY):
                tx.step([first.work.id], "command", f"/{first.work.command.name}")
            return first.work
        elif first.attempts == MAX_ATTEMPTS - 1 and not is_alone:
            return MustRunAlone()
        elif first.pin:
            return _resume(tx, queued, first, first.pin)
        elif claim := _begin(tx, queued):
            return claim
    return None


def _first_in_line(queued: list[inbox.Row]) -> inbox.Row:
    """A turn that has begun comes first. Commands pass one that waits: `/model` may be the way out."""
    first = next((row for row in queued if row.pin), queued[0])
    if first.pin and first.pin.told is not None:
        commands = (row for row in queued if row.work.command and row.work.command.name not in _NEVER_PASS)
        return next(commands, first)
    return first


def _misplaced(household: Household, queued: list[inbox.Row]) -> list[tuple[Work, str]]:
    """Work whose person got another session while it waited, each with its key."""
    waiting = (row.work for row in queued if not row.pin)
    return [(work, key) for work in waiting if (key := _session_now(household, work)) != work.session_key]


def _session_now(household: Household, work: Work) -> str:
    if work.message:
        return household.session_of(work.agent_id, work.message)
    # A sub-agent's report, say, for a main session that has since passed to another holder.
    channel, _, own_id = asker_of(work).partition(":")
    key, to = SessionKey.parse(work.session_key), work.reply_to
    is_anothers = (
        own_id
        and household.is_main(key)
        and household.workspace_home(key.agent_id) != home_of_work(household, work)
    )
    if is_anothers and to and to.channel == channel:
        return household.session_key(work.agent_id, channel, to.account_id, "dm", own_id)
    return work.session_key


def claim_steering(tx: Transaction, claim: Claim, seen: frozenset[str]) -> list[tuple[str, Work]]:
    """Messages to feed into the running turn, each with the id of its transcript entry."""
    first, found = claim.works[0], []
    for row in inbox.in_state(tx.db, first.session_key, "queued", LOOKAHEAD):
        if row.pin or row.work.id in seen or row.work.reply_to != first.reply_to:
            continue
        # Someone else's words must not run with the rights of this turn's sender.
        if not joins(first, row.work) or sender_of(row.work) != sender_of(first):
            break
        found.append((steered_entry_id(claim.pin, row.work), row.work))
    tx.step([work.id for _, work in found], "steered", "into the running turn")
    return found


def steered_entry_id(pin: Pin, work: Work) -> str:
    """It is the same after a crash, so that the resumed turn does not record the message twice."""
    return f"{zlib.crc32((pin.entry_id + work.id).encode()):08x}"


def _begin(tx: Transaction, queued: list[inbox.Row]) -> Claim | None:
    """None if more was queued instead, so that the line has to be read again."""
    first = queued[0].work
    entry = tx.entry_for(first)
    rules = rules_for_work(tx.snapshot, first, entry)
    batch = next_batch(queued, rules)
    context = [row.work for row in inbox.in_state(tx.db, first.session_key, CONTEXT)]
    if parts := unaddressed_parts([row.work for row in batch], context, rules):
        for part, addressed in parts:
            tx.promote(part, addressed)
        return None
    works = tuple(row.work for row in batch)
    context_works = tuple(work for work in context if is_shown_to(work, first))
    name = transcript_name(first.session_key, entry)
    pin = Pin(entry.session_id, name, new_entry_id())
    tx.claim(works + context_works, pin)
    tx.step([work.id for work in works], "started", f"{len(works)} messages in one turn" if works[1:] else "")

    if message := works[-1].message:
        entry = with_last_chat(entry, message, tx.now)
    key, household = SessionKey.parse(first.session_key), tx.snapshot.household
    # These keys name nobody. A thread of the main session must not pass to the agent's next holder.
    needs_home = key.is_task or (household.is_main(key) and ":thread:" in key.text)
    entry = replace(
        entry,
        # A heartbeat must not keep an idle session from ending.
        updated_at=entry.updated_at if first.origin == "heartbeat" else tx.now,
        label=first.options.label or entry.label,
        spawned_by=first.options.spawned_by or entry.spawned_by,
        home=home_of_work(household, first) if needs_home and not entry.home else entry.home,
    )
    tx.put_entry(first.agent_id, first.session_key, entry)
    if first.options.new_session and first.origin == "chat":
        tx.say(first.reply_to, "New session started.")
    return Claim(works, context_works, entry, pin, rules, resumed=False, accepted_at=queued[0].received_at)


def _resume(tx: Transaction, queued: list[inbox.Row], oldest: inbox.Row, pin: Pin) -> Claim:
    works = tuple(row.work for row in queued if row.pin)
    first = works[0]
    context_works = tuple(row.work for row in inbox.in_state(tx.db, first.session_key, CONTEXT) if row.pin)
    tx.claim(works, pin)
    # Each probe of an outage resumes a turn, and those steps would push all others out of the trace.
    if pin.told is None or oldest.attempts:
        tx.step([work.id for work in works], "started", "again, after an interruption")
    entry = tx.entry(first.agent_id, first.session_key) or SessionEntry(pin.session_id, tx.now)
    rules = rules_for_work(tx.snapshot, first, entry)
    return Claim(works, context_works, entry, pin, rules, resumed=True, accepted_at=oldest.received_at)
