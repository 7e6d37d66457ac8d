"""Messages and replies that wait for the owner, under ids short enough to type."""

import hashlib
from collections.abc import Container, Sequence
from sqlite3 import Connection
from typing import Literal

import msgspec

from clawtrio.errors import UserError
from clawtrio.journal import inbox, outbox, trace, transcriptions
from clawtrio.journal.records import Outcome, Work
from clawtrio.messages import Address
from clawtrio.registry import CHANNELS

MAX_LISTED = 1000
PREVIEW_CHARS = 200

# The accounts of the config, by channel and id. None where the config cannot be read.
Accounts = Container[tuple[str, str]] | None


class Parked(msgspec.Struct, frozen=True, rename="camel"):
    """A parked message or reply, as `clawtrio queue list` shows it."""

    id: str
    kind: Literal["message", "reply"]
    # When it was accepted, or for a reply queued.
    at: int
    reason: str
    text: str
    # `<channel>/<account>/<chat>`.
    chat: str | None
    session_key: str | None = None
    # Why it cannot be retried now.
    obstacle: str | None = None


class Overview(msgspec.Struct, frozen=True, rename="camel"):
    """What is parked, and how much waits."""

    # The oldest, where there are more than MAX_LISTED of a kind.
    parked: list[Parked] = []
    parked_count: int = 0
    waiting_messages: int = 0
    waiting_replies: int = 0
    # How many of the waiting messages are voice notes not yet transcribed, or behind one.
    held_messages: int = 0
    # A sentence for each account that replies wait for, and that is not in the config.
    notes: list[str] = []


class Released(msgspec.Struct, frozen=True):
    """What a retry or a drop changed."""

    ids: list[str]
    # The work and the chats that a running gateway has to wake.
    works: list[Work] = []
    chats: list[Address] = []


def overview(db: Connection, accounts: Accounts = None) -> Overview:
    parked = [_message(row, accounts) for row in inbox.parked(db, MAX_LISTED)]
    parked += [_reply(row, accounts) for row in outbox.parked(db, MAX_LISTED)]
    messages, replies = inbox.count_by_state(db), outbox.count_by_state(db)
    transcribing = transcriptions.total(db)
    return Overview(
        sorted(parked, key=lambda each: each.at),
        messages.get("parked", 0) + replies.get("parked", 0),
        messages.get("queued", 0) + messages.get("urgent", 0) + transcribing,
        replies.get("waiting", 0),
        transcribing,
        [
            f"{count} {'reply waits' if count == 1 else 'replies wait'}. {obstacle}"
            for account, count in outbox.count_waiting_by_account(db).items()
            if (obstacle := _obstacle(Address(*account, ""), accounts))
        ],
    )


def retry(db: Connection, ids: Sequence[str] | None, now_ms: int, accounts: Accounts = None) -> Released:
    """Queue these again; with None, all that `overview` lists and that have no obstacle.

    One whose account is gone stays parked, since in the queue it would wait unseen.
    """
    messages, replies = _find(db, ids)
    listed = [_message(row, accounts) for row in messages.values()]
    for each in (*listed, *(_reply(row, accounts) for row in replies.values())):
        if each.obstacle and ids is not None:
            raise UserError(f"{each.id} cannot be retried, so nothing was changed. {each.obstacle}")
        if each.obstacle:
            del (messages if each.kind == "message" else replies)[each.id]
    queued = []
    for work in (row.work for row in messages.values()):
        if work.unrouted and work.message:
            inbox.take_back(db, work.id)
            transcriptions.add(db, work.message.address, work)
            trace.add(db, now_ms, [work.id], "retried", "by the owner, to be screened and routed anew")
        else:
            inbox.unpark(db, work.id, now_ms)
            trace.add(db, now_ms, [work.id], "queued", "again, by the owner")
            queued.append(work)
    for reply in replies.values():
        outbox.unpark(db, reply.seq)
        trace.add(db, now_ms, reply.delivery.answers, "retried", "by the owner")
    chats = [reply.delivery.message.address for reply in replies.values()]
    return Released([*messages, *replies], queued, chats)


def drop(db: Connection, ids: Sequence[str] | None, now_ms: int) -> Released:
    """Give these up; with None, all that `overview` lists. A message's id stays known."""
    messages, replies = _find(db, ids)
    for row in messages.values():
        inbox.finish(db, [row.work], Outcome("error", row.error or "", ended_at=now_ms), now_ms)
        trace.add(db, now_ms, [row.work.id], "dropped", "by the owner")
    for reply in replies.values():
        outbox.remove(db, reply.seq)
        trace.add(db, now_ms, reply.delivery.answers, "dropped", f"{trace.OF_THE_REPLY}, by the owner")
    return Released([*messages, *replies])


def _find(db: Connection, ids: Sequence[str] | None) -> tuple[dict[str, inbox.Row], dict[str, outbox.Row]]:
    messages = {_message(row).id: row for row in inbox.parked(db, MAX_LISTED)}
    replies = {_reply(row).id: row for row in outbox.parked(db, MAX_LISTED)}
    if ids is None:
        return messages, replies
    wanted = {each.strip().lower() for each in ids}
    if unknown := wanted - messages.keys() - replies.keys():
        raise UserError(
            f"Nothing is parked as {', '.join(sorted(unknown))[:200]}, so nothing was changed. "
            "`clawtrio queue list` shows the ids."
        )
    return (
        {key: row for key, row in messages.items() if key in wanted},
        {key: row for key, row in replies.items() if key in wanted},
    )


def _obstacle(chat: Address | None, accounts: Accounts) -> str | None:
    if (
        not chat
        or accounts is None
        or chat.channel not in CHANNELS
        or (chat.channel, chat.account_id) in accounts
    ):
        return None
    name = f"{chat.channel}/{chat.account_id}"
    return f"The account `{name}` is not in the config, or is switched off. Put it back first."


def _message(row: inbox.Row, accounts: Accounts = None) -> Parked:
    work = row.work
    return Parked(
        f"m{_digest(work.id)}",
        "message",
        row.received_at,
        row.error or "",
        work.text[:PREVIEW_CHARS],
        work.reply_to.chat_key if work.reply_to else None,
        work.session_key,
        _obstacle(work.reply_to, accounts),
    )


def _reply(row: outbox.Row, accounts: Accounts = None) -> Parked:
    message = row.delivery.message
    text = message.file.file_name if message.file else message.text[:PREVIEW_CHARS]
    return Parked(
        f"r{_digest(message.key)}",
        "reply",
        row.queued_at,
        row.error or "",
        text,
        message.address.chat_key,
        obstacle=_obstacle(message.address, accounts),
    )


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:9]
