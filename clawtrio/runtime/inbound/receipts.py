"""Read receipts and the reaction that says "seen". They are courtesies: not stored, and never retried."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from clawtrio.config.schema.channels import WhatsAppAccount
from clawtrio.journal.records import Work
from clawtrio.messages import Inbound
from clawtrio.ports import MarksRead, Reacts
from clawtrio.runtime.queue.events import Event, Finished
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.snapshot import Snapshot

MAX_WAITING = 100
MAX_REMEMBERED = 1000


def ack_emoji(snapshot: Snapshot, message: Inbound, addressed: bool) -> str | None:
    is_direct, settings = message.peer_kind == "dm", snapshot.config.messages
    account = snapshot.account(message.address)
    if isinstance(account, WhatsAppAccount) and (own := account.ack_reaction):
        in_group = own.group == "always" or (own.group == "mentions" and addressed)
        return own.emoji if (own.direct if is_direct else in_group) else None
    scopes = ("all", "direct") if is_direct else ("all", "group-all", "group-mentions" if addressed else "")
    return settings.ack_reaction if settings.ack_reaction_scope in scopes else None


class Receipts:
    def __init__(self, hub: Hub, sender: OutboxWorker) -> None:
        self._hub = hub
        self._sender = sender
        self._reacted: dict[str, tuple[Inbound, str]] = {}
        self._add, self._waiting = trio.open_memory_channel[Callable[[], Awaitable[None]]](MAX_WAITING)

    async def run(self) -> None:
        with self._hub.events.listening(self._on_event):
            async for action in self._waiting:
                await self._sender.best_effort(action)

    def accepted(self, work: Work, addressed: bool) -> None:
        assert work.message
        channel, snapshot = self._sender.channel, self._hub.snapshot
        account = snapshot.account(work.message.address)
        if getattr(account, "send_read_receipts", False) and isinstance(channel, MarksRead):
            self._queue(partial(channel.mark_read, work.message))
        if (emoji := ack_emoji(snapshot, work.message, addressed)) and isinstance(channel, Reacts):
            self._queue(partial(channel.react, work.message, emoji))
            if snapshot.config.messages.remove_ack_after_reply:
                self._reacted[work.id] = (work.message, emoji)
                if len(self._reacted) > MAX_REMEMBERED:
                    del self._reacted[next(iter(self._reacted))]

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Finished) and (reacted := self._reacted.pop(event.work.id, None)):
            assert isinstance(self._sender.channel, Reacts)
            self._queue(partial(self._sender.channel.react, *reacted, remove=True))

    def _queue(self, action: Callable[[], Awaitable[None]]) -> None:
        with suppress(trio.WouldBlock):
            self._add.send_nowait(action)
