"""Takes one claimed turn from the model to the outbox.

One transaction queues the answer and finishes the inbox rows. A crash before it leaves them pinned,
and the resumed turn finds in the transcript whatever the model had already said.
"""

import logging
from collections.abc import Sequence

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.agent.loop import Turn, TurnResult, run_turn
from clawtrio.agent.reply import Reply, parse_reply
from clawtrio.clock import now_ms
from clawtrio.conversation import ModelInfo
from clawtrio.errors import UserError
from clawtrio.journal import inbox
from clawtrio.journal.records import Outcome, Work
from clawtrio.messages import Address, OutboundFile
from clawtrio.ports import ModelError
from clawtrio.runtime.budget import BudgetSpent
from clawtrio.runtime.queue.claim import Claim
from clawtrio.runtime.queue.events import Started
from clawtrio.runtime.queue.lanes import Lane
from clawtrio.runtime.queue.replies import deliveries, may_send, quoted_id, reply_to_mode
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn.attachments import MAX_FILES, attach
from clawtrio.runtime.turn.error_text import error_text_for
from clawtrio.runtime.turn.metering import author_of
from clawtrio.runtime.turn.prepare import Preparation
from clawtrio.runtime.turn.progress import Progress
from clawtrio.sessions.entry import SessionEntry
from clawtrio.tools.tool import ToolError

log = logging.getLogger(__name__)


class Answer(msgspec.Struct, frozen=True):
    outcome: Outcome
    # What is still to be sent.
    reply: Reply
    files: Sequence[OutboundFile] = ()
    result: TurnResult | None = None
    model: ModelInfo | None = None


async def take_turn(hub: Hub, lane: Lane, claim: Claim) -> bool:
    """Returns whether more work waits in the session."""
    work, started_at = claim.works[0], now_ms()
    preparation = Preparation(hub, claim.works, claim.entry)
    config = preparation.snapshot.config
    to = work.reply_to
    if to and not may_send(config.session.send_policy, work.session_key, claim.entry, to):
        to = None
    progress = Progress(hub, claim, preparation, None if work.options.unattended else to)
    seconds = work.options.timeout_seconds or config.agents.defaults.timeout_seconds
    answer = _failure(f"The turn took longer than {seconds:g} s (agents.defaults.timeoutSeconds).")
    hub.events.publish(Started(work))
    try:
        with lane.begin(claim.works) as stoppable:
            async with trio.open_nursery() as nursery:
                with progress.showing(nursery):
                    await preparation.wait_for_model(progress.waiting)
                    nursery.cancel_scope.relative_deadline = seconds
                    answer = await _converse(claim, preparation, progress, to, nursery.cancel_scope)
    finally:
        lane.end()
    if stoppable.cancel_called:
        answer = Answer(Outcome("stopped"), Reply(""))
    elif answer.outcome.status == "error":
        log.warning("%s got no answer: %s", work.session_key, answer.outcome.text)
    outcome = replace(
        answer.outcome, started_at=started_at, ended_at=now_ms(), session_id=claim.pin.session_id
    )
    notes = progress.unsent_notes() + preparation.problems
    # Early, so that the next turn's claim shares this commit.
    lane.give_slot_back()
    return await hub.commit(_settle, claim, replace(answer, outcome=outcome), progress, notes, to)


async def _converse(
    claim: Claim, preparation: Preparation, progress: Progress, to: Address | None, limit: trio.CancelScope
) -> Answer:
    def extend_limit(seconds: float) -> None:
        limit.deadline += seconds

    try:
        await preparation.look_for_edits()
        model = await preparation.model()
        # Before the prompt is built, since a cheaper model may have another window and other tools.
        await model.check_budget()
        tools = await preparation.tools(model.info)
        turn = Turn(
            claim.pin.entry_id,
            await preparation.user_message(claim.works, claim.context),
            await preparation.system(tools),
            preparation.thinking,
            claim.resumed,
            preparation.context,
        )
        transcript = await preparation.transcript(claim.pin.transcript, claim.pin.session_id)
        transcript.on_delay = extend_limit
        result = await run_turn(transcript, turn, model, model.equip(tools), progress)
    except (ModelError, UserError) as error:
        failed = _failure(str(error), error_text_for(error, claim.works))
        return replace(failed, outcome=replace(failed.outcome, over_budget=isinstance(error, BudgetSpent)))
    except OSError as error:
        return _failure(f"A file could not be read or written ({error.strerror}). Check the disk.")
    whole, ack_chars = parse_reply(result.text), claim.works[0].options.ack_max_chars
    if whole.heartbeat_ok and ack_chars is not None and len(whole.text) <= ack_chars:
        whole = replace(whole, text="")
    if not (result.text.strip() or progress.sent_chars) and claim.works[0].origin == "chat":
        return _failure("The model's reply was empty. Ask again, or choose another model with /model.")
    unsent = (
        replace(whole, text=parse_reply(result.text[progress.sent_chars :]).text)
        if progress.sent_chars
        else whole
    )
    provider, name = (result.last.provider, result.last.model) if result.last else (None, None)
    outcome = Outcome("ok", whole.text, whole.media, provider=provider, model=name, usage=result.usage)
    files = []
    for source in whole.media[:MAX_FILES] if to else ():
        assert to
        try:
            context = preparation.context_for(author_of(result.last, model.info))
            files.append(await attach(preparation.hub, context, source, to))
        except ToolError as error:
            preparation.problems.append(str(error))
    if to and len(whole.media) > MAX_FILES:
        preparation.problems.append(f"Only the first {MAX_FILES} of {len(whole.media)} files were attached.")
    return Answer(outcome, unsent, files, result, model.info)


def _failure(reason: str, told: str | None = None) -> Answer:
    return Answer(Outcome("error", reason), Reply(f"I could not answer. {told or reason}"))


def _settle(
    tx: Transaction, claim: Claim, answer: Answer, progress: Progress, notes: list[str], to: Address | None
) -> bool:
    work = claim.works[0]
    answered = list(claim.works)
    if claim.rules.mode == "steer" and answer.outcome.status == "ok":
        answered += progress.steered
    status = answer.outcome.status
    is_told = status == "ok" or (status == "error" and not work.options.unattended)
    if tx.finish(answered, answer.outcome) and work.reply_to and is_told:
        ids = [each.id for each in answered]
        if to:
            for note in notes:
                tx.say(to, note, answered)
            _queue_reply(tx, answered, claim.entry, answer, progress.draft_id, to)
            if not (answer.reply.text or answer.files or progress.sent_chars):
                tx.step(ids, "silent", "the model chose to say nothing")
        elif claim.entry.send_policy == "deny":
            tx.step(ids, "withheld", "/send off was given in this session; /send on ends it")
        else:
            tx.step(ids, "withheld", "replies to this chat are denied", "session.sendPolicy")
    if status == "ok":
        tx.finish(claim.context, answer.outcome)
    else:
        inbox.set_pin(tx.db, [item.id for item in claim.context], None)
    entry = tx.entry(work.agent_id, work.session_key)
    if entry and entry.session_id == claim.pin.session_id and answer.result and answer.model:
        tx.put_entry(work.agent_id, work.session_key, _with_usage(entry, answer.result, answer.model))
    return inbox.count(tx.db, work.session_key, "queued") > 0


def _queue_reply(
    tx: Transaction, works: list[Work], entry: SessionEntry, answer: Answer, draft_id: str | None, to: Address
) -> None:
    config, account = tx.snapshot.config, tx.snapshot.account(to)
    reply, message = answer.reply, works[-1].message
    text = reply.text
    if text and config.messages.response_prefix:
        text = f"{_prefix(tx, works[0], answer)} {text}"
    if text and entry.response_usage in ("tokens", "full", "on") and answer.result:
        text += _usage_footer(
            answer.outcome, works[0].session_key if entry.response_usage == "full" else None
        )
    current = message.message_id if message and reply.reply_to_current else None
    tx.send(
        deliveries(
            config,
            to,
            text,
            files=answer.files,
            quote=reply.reply_to or current or quoted_id(account, works),
            quote_all=reply_to_mode(account, message) == "all",
            draft_id=draft_id,
        ),
        works,
    )


def _prefix(tx: Transaction, work: Work, answer: Answer) -> str:
    prefix = tx.snapshot.config.messages.response_prefix or ""
    agent = tx.snapshot.agents.get(work.agent_id)
    name = agent.name if agent else work.agent_id
    provider, model = answer.outcome.provider or "", answer.outcome.model or ""
    values = {"identity.name": name, "provider": provider, "model": model, "modelFull": f"{provider}/{model}"}
    for key, value in values.items():
        prefix = prefix.replace(f"{{{key}}}", value)
    return f"[{name}]" if prefix == "auto" else prefix


def _usage_footer(outcome: Outcome, session_key: str | None) -> str:
    used = outcome.usage
    facts = [f"{used.prompt_tokens:,} tokens in", f"{used.output:,} out"]
    if used.cost.total:
        facts.append(f"${used.cost.total:.4f}")
    if session_key:
        facts.append(f"`{session_key}`")
    return f"\n\nUsage: {', '.join(facts)}"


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
