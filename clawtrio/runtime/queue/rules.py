"""Decides which waiting messages make the next turn."""

from collections.abc import Sequence

import msgspec

from clawtrio.journal.inbox import Row
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sessions.entry import SessionEntry


class QueueRules(msgspec.Struct, frozen=True):
    """`messages.queue` and `messages.inbound`, as they hold for one session and chat."""

    mode: str
    # Debounce for a message that arrives during a turn: how long its chat must then be silent.
    followup_ms: int
    # Debounce for any text, in case its sender has more to say.
    inbound_ms: int
    cap: int
    drop: str
    # A turn is charged to one person, so under a spending cap for each sender it answers only one.
    one_sender: bool = False


def queue_rules(
    snapshot: Snapshot, agent_id: str, entry: SessionEntry | None, chat: Address | None, mode: str | None
) -> QueueRules:
    """`chat` is None for the API. `mode` is one turn's own choice, and `entry` holds those of `/queue`."""
    queue, inbound = snapshot.config.messages.queue, snapshot.config.messages.inbound
    channel = chat.channel if chat else "webchat"
    inbound_ms = inbound.by_channel.get(channel, inbound.debounce_ms)
    if chat:
        inbound_ms = snapshot.account(chat).own_debounce_ms() or inbound_ms
    followup_ms = entry.queue_debounce_ms if entry else None
    if followup_ms is None:
        followup_ms = queue.debounce_ms_by_channel.get(channel, queue.debounce_ms)
    return QueueRules(
        mode=mode or (entry and entry.queue_mode) or queue.by_channel.get(channel, queue.mode),
        followup_ms=followup_ms,
        inbound_ms=inbound_ms,
        cap=(entry and entry.queue_cap) or queue.cap,
        drop=(entry and entry.queue_drop) or queue.drop,
        one_sender=agent_id in snapshot.capped_per_sender,
    )


def rules_for_work(snapshot: Snapshot, work: Work, entry: SessionEntry | None) -> QueueRules:
    chat = work.message.address if work.message else None
    return queue_rules(snapshot, work.agent_id, entry, chat, work.options.queue_mode)


def joins(first: Work, later: Work) -> bool:
    """Whether one answer can serve both. It goes to one chat, so they must come from that one."""
    return (
        first.origin == later.origin == "chat"
        and first.reply_to == later.reply_to
        and not (first.command or later.command or later.options.new_session)
        and later.options in (first.options, type(first.options)())
    )


def next_batch(queued: Sequence[Row], rules: QueueRules) -> list[Row]:
    first, *rest = queued
    batch = [first]
    for row in rest:
        if len(batch) >= rules.cap or row.work.command or row.work.options.new_session:
            break
        if row.work.reply_to != first.work.reply_to:
            continue
        collects = rules.mode in ("collect", "interrupt") or _within_debounce(batch[-1], row, rules)
        if not (collects and joins(first.work, row.work)):
            break
        if rules.one_sender and sender_of(row.work) != sender_of(first.work):
            break
        batch.append(row)
    return batch


def sender_of(work: Work) -> str | None:
    return work.message.sender.id if work.message else None


def _within_debounce(earlier: Row, later: Row, rules: QueueRules) -> bool:
    before, after = earlier.work.message, later.work.message
    return bool(
        before
        and after
        and before.sender.id == after.sender.id
        and later.received_at - earlier.received_at < rules.inbound_ms
    )
