"""What a chat and the API see while a turn runs: typing, a draft that grows, blocks, tool notes.

None of it is owed. The final answer goes through the outbox, and overwrites the draft.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import trio
from msgspec.structs import replace

from clawtrio.agent.reply import parse_reply, preview_text
from clawtrio.conversation import AssistantMessage, Thinking, ToolCall, ToolResult, UserMessage, text_of
from clawtrio.journal import inbox
from clawtrio.journal.records import Work
from clawtrio.messages import Address, Outbound
from clawtrio.ports import Edits, SendFailed, SendRefused, ShowsTyping
from clawtrio.runtime.queue.claim import Claim, claim_steering
from clawtrio.runtime.queue.events import Streamed, ToolOutput, ToolUsed, Waiting
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.queue.replies import chunks, new_key, quoted_id
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn.blocks import BlockRules, block_rules, ready_length
from clawtrio.runtime.turn.prepare import Preparation

log = logging.getLogger(__name__)

FIRST_DRAFT_SECONDS = 0.5
MAX_TOOL_NOTE_CHARS = 300
MAX_REASONING_CHARS = 8000


class Progress:
    """The agent loop's observer."""

    def __init__(self, hub: Hub, claim: Claim, preparation: Preparation, to: Address | None) -> None:
        self.draft_id = claim.pin.draft_id
        self.steered: list[Work] = []
        # How much of the current message has gone to the outbox in blocks.
        self.sent_chars = 0
        self._hub = hub
        self._claim = claim
        self._preparation = preparation
        self._snapshot = preparation.snapshot
        self._work = claim.works[0]
        self._to = to
        self._parts: list[str] = []
        self._notes: list[str] = []
        self._grew = trio.Event()
        self._has_words = trio.Event()
        self._awaits_words = False
        self._told_to_wait = False
        self._blocks = block_rules(self._snapshot, to) if to else None
        self._shows_reasoning = claim.entry.reasoning_level in ("on", "stream")
        self._sends_pieces = bool(self._blocks) or self._shows_reasoning or preparation.verbose != "off"
        config = self._snapshot.config
        self._typing_mode = config.session.typing_mode or config.agents.defaults.typing_mode
        self._running_call: ToolCall | None = None
        preparation.show_output = self._tool_printed

    @contextmanager
    def showing(self, nursery: trio.Nursery) -> Iterator[None]:
        """Keep the chat posted from tasks in `nursery`, which end with the block."""
        show_progress = partial(self._show_progress, nursery)
        if self._to and self._hub.sender(self._to):
            if self._sends_pieces:
                nursery.start_soon(self._send_pieces)
            if self._typing_mode == "instant":
                show_progress()
            else:
                self._hub.slow_turns.add(show_progress)
        try:
            yield
        finally:
            self._hub.slow_turns.withdraw(show_progress)
        if nursery.child_tasks:
            nursery.cancel_scope.cancel()

    def _show_progress(self, nursery: trio.Nursery) -> None:
        if not (self._work.message and self._to and (sender := self._hub.sender(self._to))):
            return
        if isinstance(sender.channel, ShowsTyping):
            nursery.start_soon(self._keep_typing, sender, sender.channel)
        stream_mode = getattr(self._snapshot.account(self._to), "stream_mode", "off")
        if not self._sends_pieces and stream_mode != "off" and isinstance(sender.channel, Edits):
            nursery.start_soon(self._keep_draft, sender, self._to, stream_mode == "block")

    async def waiting(self, progress: str) -> None:
        """The API sees each report, and a chat only the first."""
        self.begin()
        self._hub.events.publish(Waiting(self._work, progress))
        self._hub.events.publish(Streamed(self._work, progress))
        if self._to and self._work.message and not self._told_to_wait:
            self._told_to_wait = True
            await self._hub.commit(Transaction.say, self._to, progress)

    def begin(self) -> None:
        self._parts, self.sent_chars = [], 0
        self._hub.events.publish(Streamed(self._work, "", restart=True))

    def text(self, delta: str) -> None:
        self._parts.append(delta)
        self._grew.set()
        if self._awaits_words and preview_text("".join(self._parts)):
            self._awaits_words = False
            self._has_words.set()
        if self._hub.events.listeners:
            self._hub.events.publish(Streamed(self._work, delta))

    def model_answered(self, message: AssistantMessage) -> None:
        if self._shows_reasoning and not parse_reply(text_of(message)).silent:
            self._note(_reasoning(message))
        if self._blocks and message.tool_calls:
            self._note(parse_reply(text_of(message)[self.sent_chars :]).text)
            self._parts, self.sent_chars = [], 0

    def tool_started(self, call: ToolCall) -> None:
        self._running_call, verbose = call, self._preparation.verbose != "off"
        self._hub.events.publish(ToolUsed(self._work, call, None, verbose))
        if verbose:
            subject = next((value for value in call.arguments.values() if isinstance(value, str)), "")
            self._note(f"Tool {_as_code(f'{call.name} {subject}')}")

    def _tool_printed(self, text: str) -> None:
        if call := self._running_call:
            self._hub.events.publish(ToolOutput(self._work, call, text, self._preparation.verbose != "off"))

    def tool_finished(self, call: ToolCall, result: ToolResult) -> None:
        self._running_call = None
        self._hub.events.publish(ToolUsed(self._work, call, result, self._preparation.verbose != "off"))
        if self._preparation.verbose == "full":
            output = " ".join(getattr(part, "text", "(image)") for part in result.content)
            self._note(f"{'Failed' if result.is_error else 'Result'}: {_as_code(output or 'empty')}")

    async def steering(self) -> Sequence[tuple[str, UserMessage]]:
        if self._claim.rules.mode not in ("steer", "steer-backlog"):
            return ()
        found = await self._hub.run(claim_steering, self._claim, frozenset(work.id for work in self.steered))
        self.steered += [work for _, work in found]
        return [(entry_id, await self._preparation.user_message([work])) for entry_id, work in found]

    def unsent_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def _note(self, text: str) -> None:
        if text and self._to:
            self._notes.append(text)
            self._grew.set()

    async def _next_text(self) -> str:
        await self._grew.wait()
        self._grew = trio.Event()
        return "".join(self._parts)

    async def _keep_typing(self, sender: OutboxWorker, channel: ShowsTyping) -> None:
        session, defaults = self._snapshot.config.session, self._snapshot.config.agents.defaults
        if self._typing_mode == "never" or not (message := self._claim.works[-1].message):
            return
        if self._typing_mode == "message" and not preview_text("".join(self._parts)):
            self._awaits_words = True
            await self._has_words.wait()
        interval = session.typing_interval_seconds or defaults.typing_interval_seconds
        while True:
            await sender.best_effort(partial(channel.show_typing, message))
            await trio.sleep(interval or channel.typing_seconds * 0.9)

    async def _keep_draft(self, sender: OutboxWorker, to: Address, whole_paragraphs: bool) -> None:
        assert isinstance(sender.channel, Edits)
        await self._grew.wait()
        await trio.sleep(FIRST_DRAFT_SECONDS)
        shown = ""
        while True:
            text = preview_text(streamed := await self._next_text())
            text = text.rpartition("\n\n")[0] if whole_paragraphs else text
            first_chunk = next(iter(chunks(self._snapshot.config, to, text)), shown)
            pause = sender.channel.edit_interval(to)
            try:
                if first_chunk != shown:
                    draft = Outbound(to, new_key(), first_chunk, reply_to=self._quote(to, streamed))
                    if await self._show(sender, draft):
                        shown = first_chunk
                    else:
                        self._grew.set()
            except (SendFailed, SendRefused) as failure:
                # A first draft that may have arrived is not repeated, and neither is one refused.
                if self.draft_id is None or isinstance(failure, SendRefused):
                    log.debug("No more drafts for %s: %s", self._work.session_key, failure)
                    return
                pause = max(pause, failure.retry_after or 0)
            await trio.sleep(pause)

    def _quote(self, to: Address, streamed: str) -> str | None:
        """An edit cannot change what a message quotes, so the draft has to follow the reply's tags."""
        tags, message = parse_reply(streamed), self._claim.works[-1].message
        current = message.message_id if message and tags.reply_to_current else None
        return tags.reply_to or current or quoted_id(self._snapshot.account(to), self._claim.works)

    async def _show(self, sender: OutboxWorker, draft: Outbound) -> bool:
        draft_id = await sender.show_draft(draft, self.draft_id)
        if draft_id and draft_id != self.draft_id:
            self.draft_id = draft_id
            ids = [work.id for work in self._claim.works]
            await self._hub.journal.run(inbox.set_pin, ids, replace(self._claim.pin, draft_id=draft_id))
        return draft_id is not None

    async def _send_pieces(self) -> None:
        while True:
            text = await self._next_text()
            pieces = self.unsent_notes()
            if self._blocks:
                pieces += self._take_blocks(text, self._blocks)
            if pieces:
                await self._hub.commit(_say_all, self._to, pieces, self._claim.works)
            await trio.sleep(self._blocks.pause_seconds if self._blocks else 0)

    def _take_blocks(self, text: str, rules: BlockRules) -> list[str]:
        blocks = []
        # A reply that opens with the silent token must stay silent to its end.
        while not parse_reply(text[:40]).silent and (length := ready_length(text[self.sent_chars :], rules)):
            blocks.append(parse_reply(text[self.sent_chars : self.sent_chars + length]))
            self.sent_chars += length
        return [block.text for block in blocks if block.text]


def _say_all(tx: Transaction, to: Address | None, texts: list[str], answers: Sequence[Work]) -> None:
    for text in texts:
        tx.say(to, text, answers)


def _reasoning(message: AssistantMessage) -> str:
    parts = (part.thinking for part in message.content if isinstance(part, Thinking) and not part.redacted)
    text = "\n\n".join(parts).strip()[:MAX_REASONING_CHARS]
    return f"Reasoning:\n{text}" if text else ""


def _as_code(text: str) -> str:
    return f"`{' '.join(text[:MAX_TOOL_NOTE_CHARS].replace('`', ' ').split())}`"
