"""Every state of a message and of its reply, and each transition between them.

A message, or any other `Work`, is in one of these states:

    state          stored as                   meaning
    transcribing   a row of `held`             a voice note, or a message behind one in its chat
    queued         inbox, `queued`             waits for its session's next turn
    urgent         inbox, `urgent`             a command that does not wait for the running turn
    context        inbox, `aside`              starts no turn; the model reads it with the next one
    running        an inbox row with a `Pin`   claimed by a turn, and tied to that turn's transcript
                                               (a claimed command has no pin, as it has no transcript)
    waiting        the same                    its turn goes on once a model or a download is back
    parked         inbox, `parked`             waits for the owner to retry or drop it
    finished       a row of `finished`         only its id is kept, so that a repeat is recognised

    from                        to                        by
    (new)                       transcribing              `await_transcription`
    transcribing                transcribing              `begin_transcription`, which counts an attempt
    transcribing                transcribing              `postpone_transcription`, which takes that back
    transcribing                (new)                     `end_transcription`; `enqueue` follows at once
    transcribing                finished                  `stop_transcriptions`
    (new)                       queued, urgent, context   `enqueue`
    (new)                       queued                    `keep_in_history`, for a copy of a stopped message
    (new)                       queued                    `say_in_session`, for words that have no chat
    (new)                       finished                  `record_outcome`, for a send that needs no turn
    queued, urgent              queued, urgent            `move`, to the session that its sender has now
    context, parked             context, parked           `reassign`, to the session of a former holder
    context                     queued                    `promote`, for a part of a thought that is answered
    queued, context             running                   `claim`, which counts an attempt
    urgent                      running                   `claim`
    running                     running                   `claim` after a crash; `set_pin`; `undo_attempt`
    running                     waiting                   `postpone`, which takes the attempt back
    waiting                     running                   `claim`
    running                     context                   `unclaim`, when the turn that was to read it fails
    running                     queued                    `unclaim`, when a turn starts again with an addition
    queued, urgent, running     finished                  `finish`: answered, failed or stopped
    queued, urgent, running     parked                    `park`, `park_unrouted`
    parked                      queued, urgent            `retry`
    parked                      transcribing              `retry`, if unrouted: it is screened anew
    parked                      finished                  `drop`
    any but context             finished                  `stop_where`, when a person or a session goes
    any                         (forgotten)               `erase`, which takes their replies too
    context                     (forgotten)               `_limit_context`, which leaves a count of reports
    context, finished           (forgotten)               `forget_before`

A reply is a row of the outbox, and is waiting or parked:

    (new)                       waiting                   `send`, `say`, `ask`
    waiting                     waiting                   `delay_reply`, when the service asks for a pause
    waiting                     (sent)                    `reply_sent`
    waiting                     parked                    `park_reply`
    (new), waiting              parked, waiting           `address_to_holders`, for a reply that has no chat
    parked                      waiting                   `retry`
    parked                      (forgotten)               `drop`
    waiting, parked             (forgotten)               `withdraw`, for an alert that tries another chat

A transaction is all or nothing, so a crash leaves each row in its old state or its new one. The same
transaction finishes a message and queues its reply. There is no separate recovery: a start wakes the
lane or the outbox worker of every row that is left.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from sqlite3 import Connection
from typing import Any

from msgspec.structs import replace

from clawtrio.clock import now_ms
from clawtrio.journal import (
    endings,
    erasure,
    inbox,
    outbox,
    parked,
    sent,
    session_index,
    trace,
    transcriptions,
    unread,
)
from clawtrio.journal.records import (
    CONTEXT,
    KEEP,
    SAY,
    Command,
    Delivery,
    Outcome,
    Pin,
    Request,
    Work,
)
from clawtrio.journal.trace import TraceStep
from clawtrio.messages import Address, Choice, Inbound
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.capacity import overflow
from clawtrio.runtime.queue.choices import offer
from clawtrio.runtime.queue.endings import ending_of, is_news, may_leave_ending
from clawtrio.runtime.queue.home_chats import NO_CHANNEL, chats_of, holder_chat
from clawtrio.runtime.queue.replies import as_text, deliveries, may_send
from clawtrio.runtime.queue.rules import QueueRules, as_meant, rules_for_work
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.sessions.entry import SessionEntry, begin_session, follow_expired, with_last_chat
from clawtrio.sessions.reset import is_fresh

log = logging.getLogger(__name__)

MAX_CONTEXT = 20
TOO_MANY = "Too many messages are waiting, so I am setting some aside. The owner can have them answered."
NO_CHAT = "the agent's holder has no chat yet; pair or list one, then use `clawtrio queue retry`"


class Transaction:
    """One transaction on the journal, which `WorkQueue.transact` hands to a function.

    It runs on the journal's thread, so it touches nothing but the database and its own lists. The lists
    tell the queue which tasks to wake once the transaction is stored.
    """

    def __init__(self, db: Connection, snapshot: Snapshot) -> None:
        self.db = db
        self.snapshot = snapshot
        self.now = now_ms()
        self.enqueued: list[tuple[Work, QueueRules]] = []
        self.overheard: list[tuple[Work, QueueRules]] = []
        self.postponed: list[Work] = []
        self.ended: list[tuple[Work, Outcome]] = []
        self.chats_with_replies: set[Address] = set()
        self.changed_agents: set[str] = set()
        self.has_changed_parked = False
        self.sent_replies: list[outbox.Row] = []

    # Voice notes

    def await_transcription(self, chat: Address, work: Work) -> None:
        transcriptions.add(self.db, chat, work)

    def begin_transcription(self, chat: Address) -> transcriptions.Pending | None:
        return transcriptions.begin_next(self.db, chat)

    def postpone_transcription(self, work: Work) -> bool:
        """False if `/stop` came first."""
        return transcriptions.undo_attempt(self.db, work.id)

    def end_transcription(self, work: Work) -> bool:
        """False if `/stop` came first."""
        return transcriptions.remove(self.db, work.id)

    def stop_transcriptions(self, chat: Address) -> None:
        for work in transcriptions.of_chat(self.db, chat):
            transcriptions.remove(self.db, work.id)
            inbox.finish(self.db, [work], Outcome("stopped"), self.now)
            self.step([work.id], "stopped")
            self.keep_in_history(work)

    # The inbox

    def enqueue(
        self, work: Work, max_context: int = MAX_CONTEXT, steps: Sequence[TraceStep] = (), park_for: str = ""
    ) -> bool:
        """Put work in the inbox, with the `steps` that led here. False if its id was accepted before."""
        work = as_meant(self.db, work)
        if not inbox.add(self.db, work, self.now):
            return False
        waiting = inbox.count(self.db, work.session_key, work.handling)
        if work.handling != CONTEXT:
            steps = [*steps, TraceStep("queued", f"behind {waiting - 1}" if waiting > 1 else "")]
        source = source_of(work.message) if work.message else trace.Source(work.origin)
        self.start_trace(
            work.id, replace(source, agent_id=work.agent_id, session_key=work.session_key), steps
        )
        if work.handling == CONTEXT:
            self._limit_context(work, max_context)
            if work.message:
                self.overheard.append((work, self.rules_for(work)))
            return True
        if park_for:
            self.park([work], park_for)
            return True
        rules = self.rules_for(work)
        self.enqueued.append((work, rules))
        if excess := overflow(self.db, work, rules, waiting, is_stored=True):
            self.park([excess.work], excess.reason)
            self.tell_of_backlog(excess.work, "overflow", TOO_MANY)
        return True

    def rules_for(self, work: Work) -> QueueRules:
        return rules_for_work(self.snapshot, work, self.entry(work.agent_id, work.session_key))

    def is_first(self, subject: str) -> bool:
        """True once for each subject, for as long as the journal remembers finished work."""
        return self.record_outcome(f"told/{subject}", Outcome("ok"))

    def tell_of_backlog(self, work: Work, subject: str, text: str) -> None:
        """Tell a message's chat, once for each subject until the session's parked messages are dealt with."""
        if not (work.message and (to := work.reply_to)):
            return
        oldest = inbox.oldest_parked(self.db, work.session_key)
        may_tell = self.may_send(work.agent_id, work.session_key, to, work.message)
        if may_tell and self.is_first(f"{subject}/{to.chat_key}/{oldest}"):
            self.say(to, text)

    def _limit_context(self, added: Work, max_context: int) -> None:
        kind, key = notes.kind_of(added), added.session_key
        is_event = bool(added.message and added.message.event)
        limit = notes.MAX_KEPT[kind] if kind else max_context
        pushed_out = inbox.push_out_context(self.db, key, limit, kind, events=is_event)
        if reports := [work for work in pushed_out if not work.message and kind != notes.OMITTED]:
            self.step(_ids(reports), "dropped", "newer context pushed it out; the next turn is told how many")
            context = (row.work for row in inbox.in_state(self.db, key, CONTEXT) if not row.pin)
            self.enqueue(notes.omitted_note(context, reports))

    def move(self, work: Work, session_key: str) -> None:
        inbox.rewrite(self.db, moved := replace(work, session_key=session_key))
        self.step([work.id], "queued", f"in {session_key}, which is now its sender's session")
        self.enqueued.append((moved, rules_for_work(self.snapshot, moved, None)))

    def reassign(self, work: Work, session_key: str) -> None:
        inbox.rewrite(self.db, replace(work, session_key=session_key))

    def promote(self, work: Work, addressed: Work) -> None:
        inbox.promote(self.db, replace(work, handling="queued", options=addressed.options))
        self.step([work.id], "queued", "after all, as it belongs with a message that is answered")

    def claim(self, works: Sequence[Work], pin: Pin | None) -> None:
        inbox.set_pin(self.db, _ids(works), pin, attempts=1)

    def set_pin(self, works: Sequence[Work], pin: Pin) -> None:
        """Remember what the chat has seen of the reply, so that a resumed turn does not send it again."""
        inbox.set_pin(self.db, _ids(works), pin)

    def undo_attempt(self, works: Sequence[Work]) -> None:
        inbox.undo_attempt(self.db, _ids(works))

    def postpone(self, works: Sequence[Work], pin: Pin) -> None:
        inbox.set_pin(self.db, _ids(works), pin, attempts=-1)
        self.postponed += works

    def keep_in_history(self, stopped: Work, pin: Pin | None = None) -> None:
        """Have a person's stopped message written to the transcript, unless its turn has done that."""
        if stopped.origin in ("chat", "api") and not (stopped.command or stopped.options.new_session):
            command = Command(KEEP, pin.entry_id if pin else "")
            kept = replace(stopped, id=f"{stopped.id}/kept", origin="system", command=command)
            inbox.add(self.db, kept := replace(kept, reply_to=None, then=None, images=()), self.now)
            self.enqueued.append((kept, rules_for_work(self.snapshot, kept, None)))

    def say_in_session(self, work: Work, text: str) -> None:
        """Answer `work` with no model. Clients see that now, and the transcript after the session's turn."""
        if self.enqueue(said := replace(work, command=Command(SAY, text), due_at=self.now)):
            self._announce(said, Outcome("ok", text, ended_at=self.now))

    def unclaim(self, works: Sequence[Work]) -> None:
        inbox.set_pin(self.db, _ids(works), None, attempts=-1)

    def finish(self, works: Sequence[Work], outcome: Outcome) -> bool:
        """False if they were finished already, in which case their answer must not be sent."""
        self._keep_ending(works, outcome)
        if not inbox.finish(self.db, works, outcome, self.now):
            return False
        ids = [work.id for work in works if work.handling != CONTEXT and not _is_kept(work)]
        step = {"ok": "answered", "error": "failed", "stopped": "stopped"}[outcome.status]
        self.step(ids, step, outcome.text if outcome.status == "error" else "")
        self._end(works, outcome)
        return True

    def record_outcome(self, work_id: str, outcome: Outcome) -> bool:
        """False if this id has an outcome already."""
        return inbox.record_outcome(self.db, work_id, outcome, self.now)

    def park(self, works: Sequence[Work], reason: str) -> None:
        self.has_changed_parked = True
        self._keep_ending(works, Outcome("error", reason))
        inbox.park(self.db, _ids(works), reason)
        self.step(_ids(works), "parked", reason)
        log.error("Parked %d message(s) of %s: %s", len(works), works[0].session_key, reason)
        # A report of the failure gets an id of its own, so that a retry can still report its answer.
        works = [
            replace(work, then=replace(work.then, id=f"{work.then.id}/parked"))
            if work.then and work.then.origin != "chat"
            else work
            for work in works
        ]
        self._end(works, Outcome("error", reason))

    def park_unrouted(self, works: Sequence[Work], reason: str) -> None:
        """Park work that has lost its agent. The bindings say anew where a chat message among it goes."""
        for work in works:
            inbox.rewrite(self.db, replace(work, unrouted=work.message is not None))
        self.park(works, reason)

    def _keep_ending(self, works: Sequence[Work], outcome: Outcome) -> None:
        """Call it while the rows are still in the inbox, since their pins name the conversation."""
        for work in works:
            if not (may_leave_ending(work, outcome) and (row := inbox.find(self.db, work.id))):
                continue
            if not (ending := ending_of(work, outcome, row.pin, self.now)):
                continue
            if row.pin:
                session_id = row.pin.session_id
            elif work.origin == "api":
                # With no turn, nothing else would begin the conversation that shows it.
                entry = self.current_entry(work.agent_id, work.session_key)
                if entry != self.entry(work.agent_id, work.session_key):
                    self.put_entry(work.agent_id, work.session_key, entry)
                session_id = entry.session_id
            elif stored := self.entry(work.agent_id, work.session_key):
                session_id = stored.session_id
            else:
                continue
            endings.add(self.db, work.id, work.session_key, session_id, ending)

    def _announce(self, work: Work, outcome: Outcome) -> None:
        self.ended.append((work, outcome))
        if is_news(work, outcome):
            unread.add(self.db, work.session_key)

    def _end(self, works: Sequence[Work], outcome: Outcome) -> None:
        for work in works:
            if work.handling != CONTEXT:
                self._announce(work, outcome)
            if work.then and (following := _following(work.then, outcome)):
                self.enqueue(following)
            session = work.options.chat_session
            if session and outcome.status == "ok" and (answer := notes.answer_of(outcome)):
                self.enqueue(notes.sent_note(work.id, session, answer))

    def retry(self, parked_ids: Sequence[str] | None) -> list[str]:
        """Messages and replies, by the ids that `clawtrio queue list` shows. None means all of them."""
        self.has_changed_parked = True
        released = parked.retry(self.db, parked_ids, self.now, self.snapshot.accounts)
        self.enqueued += [(work, rules_for_work(self.snapshot, work, None)) for work in released.works]
        self.chats_with_replies.update(released.chats)
        self.address_to_holders()
        return released.ids

    def drop(self, parked_ids: Sequence[str] | None) -> list[str]:
        self.has_changed_parked = True
        return parked.drop(self.db, parked_ids, self.now).ids

    def stop_where(self, is_meant: Callable[[Work], bool]) -> list[Work]:
        """End all such work, in whichever session, and what was to follow it."""
        self.has_changed_parked = True
        works = list(filter(is_meant, [*transcriptions.everything(self.db), *inbox.unanswered(self.db)]))
        for work in works:
            transcriptions.remove(self.db, work.id)
            self.finish([replace(work, then=None)], Outcome("stopped", ended_at=self.now))
        return works

    def erase(self, what: erasure.Erasure) -> None:
        self.has_changed_parked = True
        erasure.erase(self.db, what)

    def forget_before(self, cutoff_ms: int) -> None:
        inbox.forget_before(self.db, cutoff_ms)
        sent.forget_before(self.db, cutoff_ms)

    # The outbox

    def send(self, outgoing: Sequence[Delivery], answers: Sequence[Work] = ()) -> None:
        """`answers` is the work whose trace gets the steps of the delivery."""
        if ids := tuple(_ids(answers)):
            key, request = answers[0].session_key, answers[0].options.request
            outgoing = [replace(each, answers=ids, session_key=key, request=request) for each in outgoing]
        outbox.add(self.db, outgoing, self.now)
        self.chats_with_replies.update(delivery.message.address for delivery in outgoing)

    def say(self, to: Address | None, text: str, answers: Sequence[Work] = ()) -> None:
        """Send Markdown, in as many messages as the chat's limits need."""
        if to:
            self.send(deliveries(self.snapshot.config, to, text), answers)

    def ask(self, to: Address | None, text: str, choices: Sequence[Choice], session_key: str = "") -> None:
        """As `say`, with the answers that it offers, if any. `session_key` is the session that asks."""
        if to:
            config = self.snapshot.config
            parts = offer(config, to, text, choices) if choices else deliveries(config, to, text)
            self.send([replace(part, session_key=session_key) for part in parts])

    def address_to_holders(self) -> None:
        """Send each waiting reply that has no chat to its agent's holder, or park it if they have none."""
        for row in outbox.waiting_on(self.db, NO_CHANNEL):
            message = row.delivery.message
            if not (chat := holder_chat(self.db, self.snapshot.roster.refresh(), message.address.account_id)):
                self.park_reply(row, NO_CHAT)
                continue
            outbox.remove(self.db, row.seq)
            files = [message.file] if message.file else []
            parts = deliveries(self.snapshot.config, chat.address, message.text, files=files)
            self.send([replace(part, answers=row.delivery.answers) for part in parts])
            if message.text:
                self.enqueue(notes.sent_note(message.key, chat.session_key, message.text))

    def delay_reply(self, row: outbox.Row, seconds: float) -> None:
        outbox.delay(self.db, row.seq, seconds, self.now)

    def reply_sent(self, row: outbox.Row, message_id: str) -> None:
        outbox.remove(self.db, row.seq)
        self.sent_replies.append(row)
        if (message := row.delivery.message).text or message.file:
            self.step(row.delivery.answers, "sent", "a file" if message.file else "")
            sent.add(self.db, row.delivery, message_id, self.now)

    def park_reply(self, row: outbox.Row, reason: str) -> None:
        self.has_changed_parked = True
        outbox.park(self.db, row.seq, reason)
        self.step(row.delivery.answers, "parked", f"{trace.OF_THE_REPLY}: {reason}")
        if request := row.delivery.request:
            self.report_refusal(request, reason)

    def withdraw(self, rows: Sequence[outbox.Row]) -> None:
        """Take back an alert that is to go to another chat. No worker may hold one of its rows."""
        for row in rows:
            outbox.remove(self.db, row.seq)

    def report_refusal(self, request: Request, reason: str) -> None:
        """Tell whoever asked for a send that it did not arrive: once, however many parts it had."""
        text = f"The message to {request.recipient} was not delivered: {reason}"
        if not self.enqueue(notes.note(f"{notes.RESULT}{request.id}/refused", request.session_key, text)):
            return
        household = self.snapshot.household
        person = household.person(request.asker)
        own = chats_of(self.db, household, person) if person else []
        self.say(request.chat or (own[0].address if own else None), as_text(text))

    # The session index

    def entry(self, agent_id: str, session_key: str) -> SessionEntry | None:
        return session_index.get(self.db, agent_id, session_key)

    def current_entry(self, agent_id: str, session_key: str, channel: str | None = None) -> SessionEntry:
        """The stored entry, or a new one where that has expired. `channel` chooses the reset rule."""
        entry, settings = self.entry(agent_id, session_key), self.snapshot.config.session
        if entry and is_fresh(
            settings, session_key, channel or entry.last_channel, entry.updated_at, self.now
        ):
            return entry
        return follow_expired(session_key, entry, self.now) if entry else begin_session(None, self.now)

    def entry_for(self, work: Work) -> SessionEntry:
        """The entry that `work` would run in."""
        if work.options.new_session:
            return begin_session(self.entry(work.agent_id, work.session_key), self.now)
        channel = work.message.address.channel if work.message else None
        return self.current_entry(work.agent_id, work.session_key, channel)

    def put_entry(self, agent_id: str, session_key: str, entry: SessionEntry) -> None:
        session_index.put(self.db, agent_id, session_key, entry)
        self.changed_agents.add(agent_id)

    def change_entry(self, agent_id: str, session_key: str, changes: dict[str, Any]) -> None:
        """Set fields of the stored entry, if there is one."""
        if entry := self.entry(agent_id, session_key):
            self.put_entry(agent_id, session_key, replace(entry, **changes))

    def delete_entry(self, agent_id: str, session_key: str) -> None:
        session_index.delete(self.db, agent_id, session_key)
        self.changed_agents.add(agent_id)

    def may_send(self, agent_id: str, session_key: str, to: Address, message: Inbound | None = None) -> bool:
        """Whether the session may write to that chat. Give `message` if no turn has recorded its chat yet."""
        entry = self.entry(agent_id, session_key)
        if message:
            entry = with_last_chat(entry or begin_session(None, self.now), message, self.now)
        return may_send(self.snapshot.config.session.send_policy, session_key, entry, to)

    # Traces, which `clawtrio why` shows

    def start_trace(self, work_id: str, source: trace.Source, steps: Sequence[TraceStep]) -> None:
        for number, step in enumerate(steps):
            trace.add(self.db, self.now, [work_id], *step, source=None if number else source)

    def step(self, work_ids: Iterable[str], name: str, detail: str = "", setting: str | None = None) -> None:
        trace.add(self.db, self.now, work_ids, name, detail, setting)


def source_of(message: Inbound) -> trace.Source:
    to, sender = message.address, message.sender
    return trace.Source(
        "chat", to.channel, to.account_id, to.chat_id, sender.id, sender.username, message.message_id
    )


def _ids(works: Sequence[Work]) -> list[str]:
    return [work.id for work in works]


def _is_kept(work: Work) -> bool:
    """Such a copy of a stopped message has no trace of its own."""
    return work.command is not None and work.command.name == KEEP


def _following(then: Work, outcome: Outcome) -> Work | None:
    """`Work.then` as it is queued: a broadcast's message unchanged, or a report with the outcome added."""
    if then.origin == "chat":
        return then
    if outcome.status == "stopped" or (then.handling == CONTEXT and not outcome.text):
        return None
    result = f"It failed: {outcome.text}" if outcome.status == "error" else outcome.text or "(no reply)"
    return replace(then, text=then.text + (notes.quoted(result) if notes.kind_of(then) else result))
