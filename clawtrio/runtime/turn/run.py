"""Takes one claimed turn from the model to the outbox.

One transaction queues the answer and finishes the inbox rows. A crash before it leaves them pinned,
and the resumed turn finds in the transcript whatever the model had already said. A turn that meets an outage
ends in the same state, and is resumed in the same way.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.agent.history import unanswered_calls
from clawtrio.agent.loop import Turn, TurnResult, run_turn
from clawtrio.agent.reply import Reply
from clawtrio.budget.rules import BudgetSpent
from clawtrio.clock import now_ms
from clawtrio.conversation import ModelInfo, UserMessage, has_images
from clawtrio.errors import UserError
from clawtrio.journal import endings, inbox
from clawtrio.journal.records import Outcome, Work
from clawtrio.people.seats import is_from_someone_removed, role_of
from clawtrio.ports import FAULTS_OF_A_REQUEST, ModelDeclined, ModelError
from clawtrio.runtime.queue.claim import Claim, claim_steering
from clawtrio.runtime.queue.events import Events, Started
from clawtrio.runtime.queue.home_chats import no_chat
from clawtrio.runtime.queue.lanes import Lane
from clawtrio.runtime.queue.outages import Outages, Postponed
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.replies import may_send
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.waiting import (
    MIN_OUTAGE_SECONDS,
    SET_ASIDE,
    Delay,
    is_parked_on_failure,
    lateness,
    may_wait,
    postpone,
    with_lateness,
)
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.answer import Answer, failure, final_reply, read_result
from clawtrio.runtime.turn.attachments import Downloader, is_recording
from clawtrio.runtime.turn.error_text import error_text_for
from clawtrio.runtime.turn.outage_gate import OutageGate, no_model_key
from clawtrio.runtime.turn.prepare import Prepared, Preparer
from clawtrio.runtime.turn.progress import Progress
from clawtrio.runtime.turn.session import Session
from clawtrio.runtime.turn.shared_timer import SharedTimer
from clawtrio.runtime.turn.small_profile import OpenProfile, ProfileTurn, TurnFacts, needs_profile
from clawtrio.runtime.turn.threads import Thread, read_thread
from clawtrio.runtime.turn.time_limit import TimeLimit
from clawtrio.runtime.turn.user_message import late_note, system_text, user_message
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry
from clawtrio.sessions.transcript import Transcript, Transcripts
from clawtrio.tools.tool import Context

log = logging.getLogger(__name__)

FALLBACK_IS_BLIND = (
    "Another model answered in place of my usual one, and it cannot see images. "
    "If it missed what you sent, ask again later."
)


class TurnParts(msgspec.Struct, frozen=True):
    """The long-lived parts that every turn uses."""

    queue: WorkQueue
    events: Events
    workers: OutboxWorkers
    preparer: Preparer
    downloader: Downloader
    transcripts: Transcripts
    slow_turns: SharedTimer
    outages: Outages
    small_profile: OpenProfile
    # Gives the work with the words of its uploaded recordings in its text. Raises Postponed.
    transcribe: Callable[[Snapshot, Work], Awaitable[Work]]


class TurnRun:
    """One attempt at a claimed turn. It alone holds the turn's state: the parts return values to it."""

    def __init__(self, parts: TurnParts, snapshot: Snapshot, claim: Claim) -> None:
        work = claim.works[0]
        self._parts = parts
        self._claim = claim
        self._session = Session(snapshot, SessionKey.parse(work.session_key), claim.entry, work.options)
        to = no_chat(work.agent_id) if work.options.parks_answer else work.reply_to
        policy = snapshot.config.session.send_policy
        # The chat that gets the reply. None if there is none, or the session may not write to it.
        self._to = to if to and may_send(policy, work.session_key, claim.entry, to) else None
        shown_to = None if work.options.unattended else self._to
        self._progress = Progress(claim, self._session, shown_to, parts.queue, parts.events, parts.workers)
        # Messages that arrived during the turn, and were fed into it.
        self._steered: list[Work] = []
        # What to tell the chat of files that could not be fetched.
        self._problems: list[str] = []
        self._has_written = False
        self._late = lateness(work, claim.accepted_at, now_ms())

    async def run(self, lane: Lane) -> bool:
        """Returns whether more work waits in the session."""
        claim, session, started_at = self._claim, self._session, now_ms()
        work = claim.works[0]
        seconds = work.options.timeout_seconds or session.snapshot.config.agents.defaults.timeout_seconds
        answer: Answer | Postponed = failure(
            f"The turn took longer than {seconds:g} s (agents.defaults.timeoutSeconds)."
        )
        self._parts.events.publish(Started(work))
        try:
            with lane.begin(claim.works, self._may_restart) as stoppable:
                async with trio.open_nursery() as nursery:
                    with self._progress.showing(nursery, self._parts.slow_turns):
                        # The download of the embedded model does not count against the time limit.
                        await session.snapshot.models.wait_until_ready(
                            work.agent_id, session.chosen_model, self._progress.waiting
                        )
                        answer = await self._answer(lane, TimeLimit(nursery.cancel_scope, seconds))
        finally:
            lane.end()
        if lane.is_restarting:
            lane.release_slot()
            await self._parts.queue.transact(self._withdraw, sync=False)
            return True
        if stoppable.cancel_called:
            answer = Answer(Outcome("stopped"), Reply(""))
        elif isinstance(answer, Postponed):
            return await self._postpone(lane, answer)
        elif answer.outcome.status == "error":
            log.warning("%s got no answer: %s", work.session_key, answer.outcome.text)
        outcome = replace(
            answer.outcome, started_at=started_at, ended_at=now_ms(), session_id=claim.pin.session_id
        )
        lane.outage, lane.relapses = None, 0
        # The slot is freed before the commit, so that the next turn's claim shares its trip.
        lane.release_slot()
        return await self._parts.queue.transact(self._finish, replace(answer, outcome=outcome))

    def written(self) -> tuple[str, str]:
        """The turn's id, and its reply so far."""
        return self._claim.pin.entry_id, self._progress.reply_so_far()

    def _may_restart(self) -> bool:
        """Whether the turn has left no mark: in the chat, in the transcript or on the session."""
        is_first_attempt = not (self._claim.resumed or self._claim.works[0].options.new_session)
        return is_first_attempt and not (self._progress.is_under_way or self._has_written)

    def _is_withdrawn(self, lane: Lane) -> bool:
        """The loop asks before its last write. A restart during that write would record the message twice."""
        self._has_written = True
        return lane.is_restarting

    def _withdraw(self, tx: Transaction) -> None:
        claim = self._claim
        tx.unclaim(claim.works + claim.context_works)
        tx.step([work.id for work in claim.works], "queued", "again, to be answered with what was added")

    async def _postpone(self, lane: Lane, postponed: Postponed) -> bool:
        claim, outage = self._claim, postponed.outage
        if claim.pin.told is None:
            log.warning("%s waits: %s", claim.works[0].session_key, outage.cause)
        shown = self._progress.shown
        pin = replace(claim.pin, draft_id=shown.draft_id, sent_blocks=shown.sent_blocks)
        delay = Delay(outage.fault, outage.cause, outage.age)

        def store(tx: Transaction) -> int | None:
            for note in shown.unsent_notes:
                tx.say(self._to, note, claim.works)
            return postpone(tx, claim.works, claim.context_works, pin, delay)

        lane.release_slot()
        if (left_ms := await self._parts.queue.transact(store)) is not None:
            lane.postpone(postponed, max(left_ms / 1000, MIN_OUTAGE_SECONDS - outage.age, 1))
        else:
            lane.outage, lane.relapses = None, 0
        return True

    async def _answer(self, lane: Lane, time_limit: TimeLimit) -> Answer | Postponed:
        claim, session, progress = self._claim, self._session, self._progress
        try:
            transcript = await session.transcript(self._parts.transcripts, claim.pin)
            # Time spent waiting for a full disk does not count against the turn.
            transcript.on_delay = time_limit.extend
            prepared = await self._parts.preparer.prepare(
                session, claim.works, transcript.messages, progress.tool_printed
            )
            notice = await session.thinking_notice()
            if notice and not session.options.unattended:
                self._problems.append(notice)
            zone = session.time_zone(prepared.tool_context.caller.seat)
            if _is_first_talk(claim) and not transcript.summary:
                from clawtrio.runtime.turn.carry_over import carry_over

                await carry_over(session, prepared.tool_context.caller, transcript, zone)
            works, thread = await read_thread(
                session, claim, self._parts.queue, self._parts.workers, is_new=not transcript.entries
            )
            works = [await self._heard(work) for work in works]
            message = await self._user_message(
                prepared.tool_context, works, claim.context_works, self._late, thread
            )
            small = self._small_profile(works, message, prepared, transcript)
            turn = Turn(
                claim.pin.entry_id,
                message,
                prepared.system,
                session.thinking,
                claim.resumed,
                replace(session.context_settings, zone=zone),
                late_note(self._late, zone) if self._late else None,
                partial(self._steering, prepared.tool_context),
                partial(self._is_withdrawn, lane),
                small,
            )
            prepared.tool_context.history.extend(transcript.messages)
            # After an interrupted tool call, the loop records the message at once.
            self._has_written = bool(unanswered_calls(transcript.messages))
            home = prepared.tool_context.caller.seat.home
            transcript.attribute(home, claim.works[0].origin, len(system_text(claim.context_works)))
            model = OutageGate(prepared.model, self._parts.outages, lane, claim.works[0], time_limit)
            result = await run_turn(transcript, turn, model, small or prepared.tools, progress)
        except Postponed as postponed:
            return postponed
        except (ModelError, UserError, OSError) as error:
            return self._failure(error)
        if has_images(turn.message) and not prepared.model.sees_images:
            self._problems.append(FALLBACK_IS_BLIND)
        workers = self._parts.workers
        answer = await read_result(session.snapshot, workers, claim.works[0], result, prepared, self._to)
        # An API's caller has no chat in which to be told of its pictures.
        if notice := notice or (None if self._to else " ".join(self._problems)):
            log.warning("%s: %s", session.key, notice)
            answer = replace(answer, outcome=replace(answer.outcome, notice=notice))
        if self._late and answer.outcome.status == "ok" and answer.reply.text:
            text = with_lateness(answer.reply.text, self._late)
            answer = replace(answer, reply=replace(answer.reply, text=text))
        return answer

    def _small_profile(
        self, works: Sequence[Work], message: UserMessage, prepared: Prepared, transcript: Transcript
    ) -> ProfileTurn | None:
        session = self._session
        may_be_small = session.snapshot.models.may_be_small(session.agent.id)
        if not needs_profile(works, transcript, may_be_small=may_be_small):
            return None
        facts = TurnFacts(
            session=session,
            works=works,
            message=message,
            prepared=prepared,
            earlier=[entry for entry in transcript.entries if entry.turn != self._claim.pin.entry_id],
            summary=transcript.summary,
            zone=session.time_zone(prepared.tool_context.caller.seat),
            sink=self._progress,
        )
        return self._parts.small_profile(facts)

    def _failure(self, error: ModelError | UserError | OSError) -> Answer | Postponed:
        claim, session, work = self._claim, self._session, self._claim.works[0]
        fault = error.fault if isinstance(error, ModelError) else None
        if fault == "unconfigured" and may_wait(work) and not session.chosen_model:
            subject = f"a model for the agent {work.agent_id}"
            return Postponed(self._parts.outages.failed(no_model_key(work), subject, fault, str(error)))
        to_owner = any(role_of(session.snapshot.household, each) == "owner" for each in claim.works)
        failed = failure(error_text_for(error, to_owner=True), error_text_for(error, to_owner=to_owner))
        outcome = replace(
            failed.outcome,
            over_budget=isinstance(error, BudgetSpent),
            in_outage=fault is not None and fault not in (*FAULTS_OF_A_REQUEST, "unconfigured"),
        )
        # A refusal is an answer to the person who reads it.
        is_refusal = isinstance(error, BudgetSpent | ModelDeclined) and not work.options.unattended
        return replace(failed, outcome=outcome, is_refusal=is_refusal)

    async def _heard(self, work: Work) -> Work:
        if not any(map(is_recording, work.uploads)):
            return work
        return await self._parts.transcribe(self._session.snapshot, work)

    async def _user_message(
        self,
        context: Context,
        works: Sequence[Work],
        context_works: Sequence[Work] = (),
        late: str | None = None,
        thread: Thread = (),
    ) -> UserMessage:
        if any(work.images for work in works):
            from clawtrio.runtime.turn.pictures import with_pictures_shown

            works, unseen = await with_pictures_shown(context, works)
            self._problems += unseen
        receive = partial(self._parts.downloader.receive, context)
        message, problems = await user_message(
            works, context_works, receive, self._session.time_zone(context.caller.seat), late, thread
        )
        self._problems += problems
        return message

    async def _steering(self, context: Context) -> Sequence[tuple[str, UserMessage]]:
        if self._claim.rules.mode not in ("steer", "steer-backlog"):
            return ()
        seen = frozenset(work.id for work in self._steered)
        found = await self._parts.queue.transact(claim_steering, self._claim, seen, sync=False)
        self._steered += [work for _, work in found]
        return [
            (entry_id, await self._user_message(context, [await self._heard(work)]))
            for entry_id, work in found
        ]

    def _finish(self, tx: Transaction, answer: Answer) -> bool:
        """The turn's last transaction. Returns whether more work waits in the session."""
        claim, status = self._claim, answer.outcome.status
        work, answered = claim.works[0], list(claim.works)
        if claim.rules.mode == "steer" and status == "ok":
            answered += self._steered
        chat_is_told = status == "ok" or (status == "error" and not work.options.unattended)
        if work.options.unattended and is_from_someone_removed(tx.snapshot.roster.refresh(), work):
            chat_is_told = False
        parks, outcome = work.options.parks_answer, answer.outcome
        if parks and chat_is_told and self._to and (answer.reply.text or answer.files):
            outcome = replace(outcome, parked=True)
        if status == "error" and is_parked_on_failure(work) and not answer.is_refusal:
            if is_open := inbox.find(tx.db, work.id) is not None:
                tx.park(answered, outcome.text)
            text = f"{answer.reply.text}\n\nI have set your message aside. {SET_ASIDE}"
            answer = replace(answer, reply=Reply(text))
        else:
            is_open = tx.finish(answered, outcome)
        if status != "ok" and (partial_reply := self._progress.reply_so_far()):
            endings.add_partial_reply(tx.db, work.id, claim.pin.session_id, partial_reply)
        if is_open and (work.reply_to or parks) and chat_is_told:
            self._reply(tx, answered, answer)
            if parks:
                tx.address_to_holders()
        if claim.context_works and status == "ok":
            tx.finish(claim.context_works, answer.outcome)
        elif claim.context_works:
            tx.unclaim(claim.context_works)
        entry = tx.entry(work.agent_id, work.session_key)
        if entry and entry.session_id == claim.pin.session_id and answer.result and answer.model:
            if _is_first_talk(claim):
                entry = replace(entry, carried_from=())
            tx.put_entry(work.agent_id, work.session_key, _with_usage(entry, answer.result, answer.model))
        return inbox.count(tx.db, work.session_key, "queued") > 0

    def _reply(self, tx: Transaction, answered: list[Work], answer: Answer) -> None:
        ids, entry, shown = [work.id for work in answered], self._claim.entry, self._progress.shown
        if self._to:
            for note in (*shown.unsent_notes, *self._problems, *answer.problems):
                tx.say(self._to, note, answered)
            tx.send(final_reply(tx.snapshot, answered, entry, answer, shown, self._to), answered)
            if answer.problems:
                # A trace holds no reply, and so not the names of its files.
                tx.step(ids, "not attached", "a file that the reply names; the chat was told why")
            if not (answer.reply.text or answer.files or shown.sent_blocks or answer.problems):
                tx.step(ids, "silent", "the model chose to say nothing")
        elif entry.send_policy == "deny":
            tx.step(ids, "withheld", "/send off was given in this session; /send on ends it")
        else:
            tx.step(ids, "withheld", "replies to this chat are denied", "session.sendPolicy")


def _is_first_talk(claim: Claim) -> bool:
    """Whether a person begins this turn, and none has been answered since the session expired."""
    is_current = claim.entry.session_id == claim.pin.session_id
    return bool(claim.entry.carried_from) and is_current and claim.works[0].origin in ("chat", "api")


def _with_usage(entry: SessionEntry, result: TurnResult, model: ModelInfo) -> SessionEntry:
    if not result.last:
        return entry
    used = result.last.usage
    return replace(
        entry,
        model_provider=result.last.provider,
        model=result.last.model,
        context_tokens=model.context_window,
        input_tokens=used.input,
        output_tokens=used.output,
        total_tokens=used.prompt_tokens,
        compaction_count=(entry.compaction_count or 0) + result.compactions,
    )
