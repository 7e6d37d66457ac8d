"""What the runtime's parts share, and the door through which every source hands in work."""

import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from sqlite3 import Connection
from typing import Concatenate, ParamSpec, TypeVar

import trio
from msgspec import DecodeError
from msgspec.structs import replace

from clawtrio.config import Config
from clawtrio.journal import inbox, outbox, session_index
from clawtrio.journal.database import Journal
from clawtrio.journal.records import Outcome, Work
from clawtrio.messages import Address
from clawtrio.net.http import HttpClient
from clawtrio.ports import Caller
from clawtrio.runtime.budget import check_prices
from clawtrio.runtime.queue.events import Event, Events, Finished
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.queue.replies import may_send
from clawtrio.runtime.queue.session_mirror import Mirror
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.shared_timer import SharedTimer
from clawtrio.runtime.turn.tool_services import ToolServices
from clawtrio.session_key import SessionKey
from clawtrio.sessions.transcript import Transcripts

# Of each agent's sessions, the most recently used.
MAX_SEARCHED_FOR_CHILDREN = 1000
# An answer that comes sooner needs no typing indicator, and one sent late would outlast the answer.
SLOW_TURN_SECONDS = 0.1

P = ParamSpec("P")
T = TypeVar("T")
Step = Callable[Concatenate[Transaction, P], T]
_NextReplies = dict[Address, outbox.Row | None]


class Hub:
    def __init__(self, snapshot: Snapshot, journal: Journal, http: HttpClient) -> None:
        self.snapshot = snapshot
        self.journal = journal
        self.http = http
        self.events = Events()
        self.transcripts = Transcripts()
        self.tool_services = ToolServices(snapshot.config)
        self.lanes = Lanes(snapshot.config)
        self.slow_turns = SharedTimer(SLOW_TURN_SECONDS)
        self.mirror = Mirror(journal)
        self.senders: dict[tuple[str, str], OutboxWorker] = {}
        self._reconfiguring = trio.Lock()

    async def reconfigure(self, config: Config) -> None:
        """Give every later turn `config`; running turns keep theirs. After a UserError, the old one holds."""
        async with self._reconfiguring:
            snapshot = await trio.to_thread.run_sync(Snapshot, config, self.http, self.snapshot.local)
            await check_prices(snapshot)
            await self.mirror.import_newer(snapshot.agents)
            self.snapshot = snapshot
            self.lanes.resize(config)
            self.tool_services.reconfigure(config)

    async def commit(self, step: Step[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run `step` as one durable transaction, then wake whoever has more to do because of it."""
        return self._announce(
            *await self.journal.commit(self._in_transaction, lambda tx: step(tx, *args, **kwargs))
        )

    async def run(self, step: Step[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """As `commit`, with no fsync of its own."""
        return self._announce(
            *await self.journal.run(self._in_transaction, lambda tx: step(tx, *args, **kwargs))
        )

    def _in_transaction(
        self, db: Connection, step: Callable[[Transaction], T]
    ) -> tuple[Transaction, _NextReplies, T]:
        tx = Transaction(db, self.snapshot)
        result = step(tx)
        return tx, {chat: _next_reply(db, chat) for chat in tx.chats}, result

    def _announce(self, tx: Transaction, next_replies: _NextReplies, result: T) -> T:
        for work, rules in tx.taken:
            self.lanes.wake(work, rules)
        for chat, oldest in next_replies.items():
            if sender := self.sender(chat):
                sender.wake(chat, oldest)
        for work, outcome in tx.ended:
            if outcome.status == "stopped" and (lane := self.lanes.of(work.session_key)):
                lane.stop([work.id])
            self.events.publish(Finished(work, outcome))
        self.mirror.touch(tx.changed_agents)
        return result

    def sender(self, address: Address) -> OutboxWorker | None:
        return self.senders.get((address.channel, address.account_id))

    async def submit(self, work: Work) -> bool:
        """Return once `work` is on disk. False if work with its id was taken before."""
        self.snapshot.agent(work.agent_id)
        return await self.commit(Transaction.enqueue, work)

    async def outcome(self, work_id: str) -> Outcome:
        """Wait until the work has ended, in this run of the gateway or an earlier one."""
        found: list[Outcome] = []
        ended = trio.Event()

        def listen(event: Event) -> None:
            if isinstance(event, Finished) and event.work.id == work_id:
                found.append(event.outcome)
                ended.set()

        with self.events.listening(listen):
            if stored := await self.journal.run(inbox.outcome, work_id):
                return stored
            await ended.wait()
        return found[0]

    async def stop(self, session_key: str, *, by: Work | None = None, only: str | None = None) -> list[Work]:
        """End the session's running turn, queue and commands, with those of its sub-agents.

        `by` is the `/stop` that asks. It spares what came after it, and what waits from other chats.
        `only` names the one work to end.
        """
        active = [lane.session_key for lane in self.lanes.active()]
        stopped = await self.commit(_stop, session_key, by, only, active)
        if only is None:
            children = await self.run(_children, session_key)
            for key in {session_key, *children, *(work.session_key for work in stopped)}:
                self.tool_services.shell.end_session(key)
        return stopped

    def waiting(self, caller: Caller) -> AbstractAsyncContextManager[None]:
        lane = self.lanes.of(caller.session_key)
        is_its_turn = lane and any(work.id == caller.run_id for work in lane.running)
        return lane.without_slot() if lane and is_its_turn else nullcontext()

    async def say(self, caller: Caller, text: str) -> None:
        await self.commit(Transaction.say, caller.address, text)

    async def notify(self, caller: Caller, text: str) -> None:
        session = (caller.agent_id, caller.session_key)
        work = Work(str(uuid.uuid4()), *session, "system", f"System: {text}", rights=caller.rights)
        await self.submit(replace(work, reply_to=caller.address))

    async def recover(self) -> None:
        """Wake the lanes that an earlier run left work in."""
        for work in await self.journal.run(inbox.oldest_of_each_lane):
            self.lanes.wake(work)


def _children(tx: Transaction, session_key: str) -> list[str]:
    """Also those whose turn has ended, as they may have left a command running."""
    return [
        key
        for agent_id in tx.snapshot.agents
        for key, entry in session_index.newest(tx.db, agent_id, MAX_SEARCHED_FOR_CHILDREN)
        if entry.spawned_by == session_key
    ]


def _stop(
    tx: Transaction, session_key: str, by: Work | None, only: str | None, active: Sequence[str]
) -> list[Work]:
    rows = inbox.queued_before(tx.db, session_key, by.id if by else "")
    if by and by.message:
        # People who share a session must not lose their messages to each other's "stop".
        elsewhere = {row.work.id for row in rows if row.work.message and row.work.reply_to != by.reply_to}
        rows = [row for row in rows if row.pin or row.work.id not in elsewhere]
        if cut_short := next((row.work for row in rows if row.work.id in elsewhere), None):
            _tell_of_stop(tx, cut_short)
    works = [row.work for row in rows if only in (None, row.work.id)]
    if only is None:
        for key in active:
            if SessionKey.parse(key).kind == "subagent":
                rows = inbox.in_state(tx.db, key, "queued")
                works += [row.work for row in rows if row.work.options.spawned_by == session_key]
    for work in works:
        tx.finish([work], Outcome("stopped", ended_at=tx.now))
    return works


def _tell_of_stop(tx: Transaction, work: Work) -> None:
    entry, to = tx.entry(work.agent_id, work.session_key), work.reply_to
    if entry and to and may_send(tx.snapshot.config.session.send_policy, work.session_key, entry, to):
        tx.say(to, "I was stopped from another chat before I could answer. Please ask again.", [work])


def _next_reply(db: Connection, chat: Address) -> outbox.Row | None:
    """Spares the chat's sender a trip to the journal. A damaged row is left for the sender to report."""
    try:
        return outbox.oldest(db, chat)
    except DecodeError:
        return None
