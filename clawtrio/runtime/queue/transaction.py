"""One transaction on the journal, with a note of whom to wake once it is stored."""

import logging
from collections.abc import Iterable, Sequence
from sqlite3 import Connection

from msgspec.structs import replace

from clawtrio.clock import now_ms
from clawtrio.journal import inbox, outbox, parked, session_index, trace
from clawtrio.journal.records import Delivery, Outcome, Work
from clawtrio.messages import Address, Inbound
from clawtrio.runtime.queue.replies import deliveries
from clawtrio.runtime.queue.rules import QueueRules, queue_rules
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sessions.entry import SessionEntry

log = logging.getLogger(__name__)

# For each session.
MAX_WAITING = 1000
MAX_PARKED = 1000
MAX_CONTEXT = 20
# Whoever has no more waiting than this is not the cause of a backlog: their chat goes first, and a full
# session takes their messages until it holds twice MAX_WAITING.
FAIR_SHARE = 20

# A step for `clawtrio why`: its name, its detail, and the setting behind it.
TraceStep = tuple[str, str, str | None]


class Transaction:
    """Used on the journal's thread, so it touches nothing but the database and its own lists."""

    def __init__(self, db: Connection, snapshot: Snapshot) -> None:
        self.db = db
        self.snapshot = snapshot
        self.now = now_ms()
        self.taken: list[tuple[Work, QueueRules]] = []
        self.ended: list[tuple[Work, Outcome]] = []
        self.chats: set[Address] = set()
        self.changed_agents: set[str] = set()

    def entry(self, agent_id: str, session_key: str) -> SessionEntry | None:
        return session_index.get(self.db, agent_id, session_key)

    def put_entry(self, agent_id: str, session_key: str, entry: SessionEntry) -> None:
        session_index.put(self.db, agent_id, session_key, entry)
        self.changed_agents.add(agent_id)

    def delete_entry(self, agent_id: str, session_key: str) -> None:
        session_index.delete(self.db, agent_id, session_key)
        self.changed_agents.add(agent_id)

    def step(self, work_ids: Iterable[str], step: str, detail: str = "", setting: str | None = None) -> None:
        trace.add(self.db, self.now, work_ids, step, detail, setting)

    def start_trace(self, trace_id: str, source: trace.Source, steps: Sequence[TraceStep]) -> None:
        for number, step in enumerate(steps):
            trace.add(self.db, self.now, [trace_id], *step, source=None if number else source)

    def enqueue(
        self, work: Work, max_context: int = MAX_CONTEXT, steps: Sequence[TraceStep] = (), park_for: str = ""
    ) -> bool:
        """Put work in the inbox, with `notes` on how it got here. False if its id was taken before."""
        if not inbox.add(self.db, work, self.now):
            return False
        waiting = inbox.count(self.db, work.session_key, work.handling)
        if work.handling != "aside":
            steps = [*steps, ("queued", f"behind {waiting - 1}" if waiting > 1 else "", None)]
        source = source_of(work.message) if work.message else trace.Source(work.origin)
        self.start_trace(
            work.id, replace(source, agent_id=work.agent_id, session_key=work.session_key), steps
        )
        if work.handling == "aside":
            inbox.keep_newest(self.db, work.session_key, "aside", max_context)
            return True
        if park_for:
            self.park([work], park_for)
            return True
        rules = queue_rules(self.snapshot, work, self.entry(work.agent_id, work.session_key))
        self.taken.append((work, rules))
        if waiting > MAX_WAITING and (
            waiting > 2 * MAX_WAITING or inbox.has_more_than(self.db, FAIR_SHARE, work)
        ):
            self.park([work], f"more than {MAX_WAITING} messages were waiting in this session")
        elif rules.drop != "summarize" and _may_be_shed(work):
            self._shed(work, rules)
        return True

    def _shed(self, work: Work, rules: QueueRules) -> None:
        rows = inbox.in_state(self.db, work.session_key, "queued")
        waiting = [
            row.work
            for row in rows
            if not row.pin and row.work.reply_to == work.reply_to and _may_be_shed(row.work)
        ]
        if len(waiting) > rules.cap:
            reason = f"the queue was full (messages.queue.cap is {rules.cap}, drop is '{rules.drop}')"
            self.park([waiting[0] if rules.drop == "old" else work], reason)

    def finish(self, works: Sequence[Work], outcome: Outcome) -> bool:
        """False if they were finished already, in which case their answer must not be sent."""
        if not inbox.finish(self.db, works, outcome, self.now):
            return False
        ids = [work.id for work in works if work.handling != "aside"]
        step = {"ok": "answered", "error": "failed", "stopped": "stopped"}[outcome.status]
        self.step(ids, step, outcome.text if outcome.status == "error" else "")
        self._end(works, outcome)
        return True

    def park(self, works: Sequence[Work], reason: str) -> None:
        inbox.park(self.db, [work.id for work in works], reason)
        inbox.keep_newest(self.db, works[0].session_key, "parked", MAX_PARKED)
        self.step([work.id for work in works], "parked", reason)
        log.error("Parked %d message(s) of %s: %s", len(works), works[0].session_key, reason)
        self._end(works, Outcome("error", reason))

    def retry(self, parked_ids: Sequence[str] | None) -> list[str]:
        released = parked.retry(self.db, parked_ids, self.now)
        self.taken += [(work, queue_rules(self.snapshot, work, None)) for work in released.works]
        self.chats.update(released.chats)
        return released.ids

    def _end(self, works: Sequence[Work], outcome: Outcome) -> None:
        for work in works:
            if work.handling != "aside":
                self.ended.append((work, outcome))
            if work.then and (following := _following(work.then, outcome)):
                self.enqueue(following)

    def send(self, outgoing: Sequence[Delivery], answers: Sequence[Work] = ()) -> None:
        if ids := tuple(work.id for work in answers):
            outgoing = [replace(delivery, answers=ids) for delivery in outgoing]
        outbox.add(self.db, outgoing, self.now)
        self.chats.update(delivery.message.address for delivery in outgoing)

    def say(self, to: Address | None, text: str, answers: Sequence[Work] = ()) -> None:
        if to:
            self.send(deliveries(self.snapshot.config, to, text), answers)


def source_of(message: Inbound) -> trace.Source:
    to, sender = message.address, message.sender
    return trace.Source(
        "chat", to.channel, to.account_id, to.chat_id, sender.id, sender.username, message.message_id
    )


def _may_be_shed(work: Work) -> bool:
    return work.origin == "chat" and not (work.command or work.options.new_session)


def _following(then: Work, outcome: Outcome) -> Work | None:
    if then.origin == "chat":
        return then
    if outcome.status == "stopped" or (then.handling == "aside" and not outcome.text):
        return None
    result = f"It failed: {outcome.text}" if outcome.status == "error" else outcome.text or "(no reply)"
    return replace(then, text=then.text + result)
