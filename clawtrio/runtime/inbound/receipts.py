"""Read receipts, the reaction that says "seen", and the removal of buttons that have been answered.

They are best effort: not stored, and never retried.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from clawtrio.journal.records import Work
from clawtrio.messages import Inbound, Pick
from clawtrio.ports import Channel, HasButtons, MarksRead, Reacts
from clawtrio.recent import Recent
from clawtrio.runtime.inbound.answers import question_of
from clawtrio.runtime.queue.events import Event, Events, Finished
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot, Snapshots

MAX_WAITING = 100
MAX_REMEMBERED = 1000

_Action = Callable[[Channel], Awaitable[None]]


def ack_emoji(snapshot: Snapshot, message: Inbound, addressed: bool) -> str | None:
    is_direct, settings = message.peer_kind == "dm", snapshot.config.messages
    if own := snapshot.account(message.address).own_ack_reaction():
        in_group = own.group == "always" or (own.group == "mentions" and addressed)
        return own.emoji if (own.direct if is_direct else in_group) else None
    scopes = ("all", "direct") if is_direct else ("all", "group-all", "group-mentions" if addressed else "")
    return settings.ack_reaction if settings.ack_reaction_scope in scopes else None


class Receipts:
    """Marks one account's accepted messages as read, and reacts to them."""

    def __init__(self, snapshots: Snapshots, events: Events, queue: WorkQueue) -> None:
        self._work_queue = queue
        self._snapshots = snapshots
        self._events = events
        # By work id, the reactions to remove once the message is answered.
        self._reacted: Recent[str, tuple[Inbound, str]] = Recent(MAX_REMEMBERED)
        self._add, self._waiting = trio.open_memory_channel[_Action](MAX_WAITING)

    async def run(self, worker: OutboxWorker) -> None:
        with self._events.listening(self._on_event):
            async for action in self._waiting:
                await worker.best_effort(partial(action, worker.channel))

    def accepted(self, work: Work, addressed: bool) -> None:
        assert work.message
        if work.message.event:
            # In a group the buttons stay, for others' answers and for an owner's after a refused one.
            if isinstance(work.message.event, Pick) and work.message.peer_kind == "dm":
                self._queue(partial(self._remove_buttons, work.message))
            return
        snapshot = self._snapshots.current
        if snapshot.account(work.message.address).marks_read():
            self._queue(partial(_mark_read, work.message))
        if emoji := ack_emoji(snapshot, work.message, addressed):
            self._queue(partial(_react, work.message, emoji))
            if snapshot.config.messages.remove_ack_after_reply:
                self._reacted[work.id] = (work.message, emoji)

    async def _remove_buttons(self, answer: Inbound, channel: Channel) -> None:
        if isinstance(channel, HasButtons):
            question = await self._work_queue.read(question_of, answer, answer.visible_id)
            if question and not question.sent.poll:
                await channel.remove_buttons(answer.address, question.message_id)

    def _on_event(self, event: Event) -> None:
        if isinstance(event, Finished) and (reacted := self._reacted.pop(event.work.id, None)):
            self._queue(partial(_react, *reacted, remove=True))

    def _queue(self, action: _Action) -> None:
        with suppress(trio.WouldBlock):
            self._add.send_nowait(action)


async def _mark_read(message: Inbound, channel: Channel) -> None:
    if isinstance(channel, MarksRead):
        await channel.mark_read(message)


async def _react(message: Inbound, emoji: str, channel: Channel, *, remove: bool = False) -> None:
    if isinstance(channel, Reacts):
        await channel.react(message, emoji, remove=remove)
