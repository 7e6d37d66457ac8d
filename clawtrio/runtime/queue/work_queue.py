"""The queue through which every source hands in work. `transaction.py` lists the states of that work."""

from collections.abc import Callable, Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple, TypeVar, TypeVarTuple

import trio
from msgspec import DecodeError

from clawtrio.journal import inbox, outbox, session_index
from clawtrio.journal.database import Journal
from clawtrio.journal.records import KEEP, SAY, STOP_WORDS, Outcome, Work
from clawtrio.messages import Address
from clawtrio.runtime.queue.events import Event, Events, Finished, Queued
from clawtrio.runtime.queue.home_chats import NO_CHANNEL
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.rules import sender_of
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.session_key import SessionKey

# How many of each agent's most recent sessions are searched for the sub-agents that a session started.
MAX_SEARCHED_FOR_CHILDREN = 1000

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")
_NextReplies = dict[Address, outbox.Row | None]


class Backlog(NamedTuple):
    """How many of one session's messages are in each state."""

    running: int
    waiting: int
    parked: int
    # The waiting ones are held up by an outage.
    is_postponed: bool = False


class WorkQueue:
    """Stores work and replies in the journal, and wakes the tasks that act on them.

    The journal is the queue. What is in memory only wakes its readers, so nothing is lost with the process.
    """

    def __init__(
        self,
        journal: Journal,
        snapshots: Snapshots,
        lanes: Lanes,
        events: Events,
        *,
        on_reply_queued: Callable[[Address, outbox.Row | None], None],
        on_sessions_changed: Callable[[Iterable[str]], None],
        on_session_stopped: Callable[[str], object],
    ) -> None:
        """The callbacks get a chat and its oldest reply; agents' ids; and a session key. None may block."""
        self.on_parked_changed: list[Callable[[], None]] = []
        self.on_reply_sent: list[Callable[[outbox.Row], None]] = []
        self._journal = journal
        self._snapshots = snapshots
        self._lanes = lanes
        self._events = events
        self._on_reply_queued = on_reply_queued
        self._on_sessions_changed = on_sessions_changed
        self._on_session_stopped = on_session_stopped

    async def transact(
        self, function: Callable[[Transaction, *Arguments], T], /, *arguments: *Arguments, sync: bool = True
    ) -> T:
        """Run `function` as one transaction, then wake whoever has more to do because of it.

        On return it survives a power cut. With `sync=False`, it waits for no fsync and survives only the
        death of the process: that is for writes which may be lost or done again. If it turns out to have
        queued a reply or ended work, it is synced all the same.
        """

        def run(db: Connection) -> tuple[Transaction, _NextReplies, T]:
            tx = Transaction(db, self._snapshots.current)
            result = function(tx, *arguments)
            return tx, {chat: _next_reply(db, chat) for chat in tx.chats_with_replies}, result

        tx, next_replies, result = await (self._journal.commit if sync else self._journal.run)(run)
        try:
            if not sync and (tx.chats_with_replies or tx.ended):
                await self._journal.sync()
        finally:
            self._wake(tx, next_replies)
        return result

    async def read(self, query: Callable[[Connection, *Arguments], T], /, *arguments: *Arguments) -> T:
        return await self._journal.run(query, *arguments)

    def _wake(self, tx: Transaction, next_replies: _NextReplies) -> None:
        for work, rules in tx.enqueued:
            self._lanes.wake(work, rules)
            self._events.publish(Queued(work))
        for work in tx.postponed:
            self._events.publish(Queued(work))
        for work, rules in tx.overheard:
            if lane := self._lanes.of(work.session_key):
                lane.overhear(work, rules)
        for chat, oldest in next_replies.items():
            self._on_reply_queued(chat, oldest)
        for work, outcome in tx.ended:
            if outcome.status == "stopped" and (lane := self._lanes.of(work.session_key)):
                lane.stop([work.id])
            self._events.publish(Finished(work, outcome))
        if tx.has_changed_parked:
            for listener in self.on_parked_changed:
                listener()
        for row in tx.sent_replies:
            for on_sent in self.on_reply_sent:
                on_sent(row)
        if tx.changed_agents:
            self._on_sessions_changed(tx.changed_agents)

    async def submit(self, work: Work) -> bool:
        """Return once `work` is on disk. False if work with its id was accepted before."""
        self._snapshots.current.agent(work.agent_id)
        return await self.transact(Transaction.enqueue, work)

    async def outcome(self, work_id: str) -> Outcome:
        """Wait until the work has ended, in this run of the gateway or an earlier one."""
        found: list[Outcome] = []
        ended = trio.Event()

        def listen(event: Event) -> None:
            if isinstance(event, Finished) and event.work.id == work_id:
                found.append(event.outcome)
                ended.set()

        with self._events.listening(listen):
            if stored := await self.read(inbox.outcome, work_id):
                return stored
            await ended.wait()
        return found[0]

    async def stop(
        self, session_key: str, *, by: Work | None = None, only: str | None = None, keeps: bool = False
    ) -> list[Work]:
        """End the session's running turn, queue and commands, with those of its sub-agents.

        `by` is the `/stop` that asks. It spares what came after it, and what waits from other chats.
        `only` names the one work to end. With `keeps`, stopped messages stay in the session's history.
        """
        active = [lane.session_key for lane in self._lanes.active()]
        stopped = await self.transact(_stop, session_key, by, only, keeps, active)
        if only is None:
            children = await self.read(_children, self._snapshots.current.agents, session_key)
            self.end_commands({session_key, *children, *(work.session_key for work in stopped)})
        return stopped

    def end_commands(self, session_keys: Iterable[str]) -> None:
        """Kill what these sessions have left running in the background."""
        for key in session_keys:
            self._on_session_stopped(key)

    async def backlog(self, session_key: str) -> Backlog:
        lane = self._lanes.of(session_key)
        running = len(lane.running) if lane else 0
        queued = await self.read(inbox.count, session_key, "queued")
        parked = await self.read(inbox.count, session_key, "parked")
        return Backlog(running, max(queued - running, 0), parked, bool(lane and lane.is_postponed))

    async def recover(self) -> None:
        """Wake the lanes that an earlier run left work in."""
        # `clawtrio queue retry` cannot look for a chat while no gateway runs.
        if await self.read(outbox.waiting_on, NO_CHANNEL):
            await self.transact(Transaction.address_to_holders)
        for work in await self.read(inbox.oldest_of_each_lane):
            self._lanes.wake(work).is_recovered = True


def _children(db: Connection, agent_ids: Iterable[str], session_key: str) -> list[str]:
    """The sessions that this one started. Finished ones count, as they may have left a command running."""
    return [
        key
        for agent_id in agent_ids
        for key, entry in session_index.newest(db, agent_id, MAX_SEARCHED_FOR_CHILDREN)
        if entry.spawned_by == session_key
    ]


def _stop(
    tx: Transaction, session_key: str, by: Work | None, only: str | None, keeps: bool, active: Sequence[str]
) -> list[Work]:
    rows = inbox.queued_before(tx.db, session_key, by.id if by else "")
    rows = [row for row in rows if not (keeps and row.work.command and row.work.command.name in (KEEP, SAY))]
    if by and by.command in STOP_WORDS:
        rows = [row for row in rows if (row.work.origin, sender_of(row.work)) == (by.origin, sender_of(by))]
    if by and by.message:
        # People who share a session must not lose their messages to each other's "stop".
        elsewhere = {row.work.id for row in rows if row.work.message and row.work.reply_to != by.reply_to}
        rows = [row for row in rows if row.pin or row.work.id not in elsewhere]
        if interrupted := next((row.work for row in rows if row.work.id in elsewhere), None):
            _tell_of_stop(tx, interrupted)
    rows = [row for row in rows if only in (None, row.work.id)]
    for row in rows if keeps else ():
        tx.keep_in_history(row.work, row.pin)
    works = [row.work for row in rows]
    if only is None:
        for key in active:
            if SessionKey.parse(key).kind == "subagent":
                rows = inbox.in_state(tx.db, key, "queued")
                works += [row.work for row in rows if row.work.options.spawned_by == session_key]
    for work in works:
        tx.finish([work], Outcome("stopped", ended_at=tx.now))
    return works


def _tell_of_stop(tx: Transaction, work: Work) -> None:
    if (to := work.reply_to) and tx.may_send(work.agent_id, work.session_key, to):
        tx.say(to, "I was stopped from another chat before I could answer. Please ask again.", [work])


def _next_reply(db: Connection, chat: Address) -> outbox.Row | None:
    """Read here, it saves the outbox worker a trip to the journal. The worker reports a damaged row."""
    try:
        return outbox.oldest(db, chat)
    except DecodeError:
        return None
