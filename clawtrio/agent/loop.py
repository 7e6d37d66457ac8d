"""One turn: ask the model, run the tools it calls, and ask again until it answers in words.

Each line that a turn writes carries the turn's id, so a second attempt knows where the first stopped.

    A crash...                      leaves                      and the resumed turn
    before the first answer         nothing                     starts over (the journal has the text)
    before or while a tool runs     the call, with no result    reports it as interrupted, and asks again
    after a tool                    the call and its result     asks again
    after the final answer          the whole turn              returns what it said, asking nothing

A cancellation or an error leaves the same, except that the user's message is always recorded.
"""

from collections.abc import Iterator, Sequence
from functools import partial, reduce

import trio
from msgspec.structs import replace

from clawtrio.agent.context import context_limits, fit_history, prepare, reported_tokens
from clawtrio.agent.history import INTERRUPTED, failed, result_message, unanswered_calls
from clawtrio.agent.said import Said, nothing_said
from clawtrio.agent.stalls import (
    CALL_WAS_TEXT,
    MAX_REPEATS,
    REPEAT_WARNING,
    WARN_AT_REPEATS,
    WAS_EMPTY,
    Repeats,
    answered_and_saved,
    objection_to,
    with_objections,
)
from clawtrio.agent.tokens import history_tokens
from clawtrio.agent.turn import NO_TOOLS, NullObserver, Observer, Turn, TurnResult, total_usage
from clawtrio.agent.written_calls import with_real_calls
from clawtrio.clock import now_ms
from clawtrio.conversation import (
    AssistantMessage,
    Message,
    ModelRequest,
    Text,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
)
from clawtrio.ports import Model, ModelError, Toolbox
from clawtrio.sessions.transcript import Entry, Transcript, new_entry_id, summary_messages

__all__ = ["NO_TOOLS", "NullObserver", "Observer", "Turn", "TurnResult", "run_turn"]

MAX_OVERFLOW_RETRIES = 4
_MIN_ANSWER_TOKENS = 256


async def run_turn(
    transcript: Transcript, turn: Turn, model: Model, tools: Toolbox, observer: Observer
) -> TurnResult:
    """Raises ModelError once the failure is recorded. Only one turn may run in a transcript."""
    attempt = _ToolLoop(transcript, turn, model, tools, observer)
    try:
        return await attempt.run()
    finally:
        # The note is kept only with an answer: the next attempt brings a newer one.
        attempt.unsaved = [entry for entry in attempt.unsaved if entry.message is not turn.late_note]
        if not turn.is_withdrawn():
            await attempt.save()


class _ToolLoop:
    """One attempt at a turn. New messages collect in `unsaved`, and `save` appends them together."""

    def __init__(
        self, transcript: Transcript, turn: Turn, model: Model, tools: Toolbox, observer: Observer
    ) -> None:
        self.transcript = transcript
        self.turn = turn
        self.model = model
        self.tools = tools
        self.observer = observer
        self.limits = context_limits(model.info, turn.context, turn.system, tools.specs)
        self.unsaved: list[Entry] = []
        self.answers: list[AssistantMessage] = []
        self.said = Said()
        self.repeats = Repeats()
        # Why the model is being asked again, if it is.
        self.objection: UserMessage | None = None
        self.compaction_usage: list[Usage] = []
        self.compactions = 0
        self.may_compact = True
        self.flushed = False

    async def run(self) -> TurnResult:
        """Call the model and its tools in turn, until it answers without a tool call."""
        if await self.start_or_resume():
            return self.result()
        while len(self.answers) < self.turn.context.max_steps:
            if self.repeats.count >= MAX_REPEATS:
                return self.give_up("I stopped, because I kept repeating a step with the same result.")
            answer = await self.next_answer()
            self.answers.append(answer)
            self.add(answer)
            self.observer.model_answered(answer)
            await self.save()
            self.tell(self.said.after(answer))
            if self.is_answered():
                return self.result()
            if answer.tool_calls:
                await self.run_tools(answer.tool_calls)
                if not self.step_without_model():
                    await self.steer()
        return self.give_up(
            f"I stopped after {len(self.answers)} tool steps without finishing. Tell me if I should go on."
        )

    async def next_answer(self) -> AssistantMessage:
        if isinstance(step := self.step_without_model(), ToolCall):
            return replace(self.synthetic_answer(), content=(step,), stop_reason="toolUse")
        if step:
            return self.synthetic_answer(step)
        answer = await self.call_model()
        return with_real_calls(answer, self.tools.specs, self.turn.system, self.all_messages())

    def step_without_model(self) -> ToolCall | str | None:
        return self.turn.small.next_step(self.own_messages()) if self.turn.small else None

    def own_messages(self) -> list[Message]:
        return [entry.message for entry in self.turn_entries()]

    def is_answered(self) -> bool:
        """Whether the last message ends the turn. One that is no answer is objected to, once in a turn."""
        *earlier, last = self.answers
        self.objection = None
        if last.tool_calls:
            return False
        objection = objection_to(last)
        if not objection or (objection is WAS_EMPTY and earlier and answered_and_saved(earlier[-1])):
            return True
        if all(answer.tool_calls for answer in earlier):
            self.objection = objection
            return False
        if objection is CALL_WAS_TEXT:
            self.give_up("I stopped, because the model writes its tool calls in a form that cannot be run.")
        return True

    async def run_tools(self, calls: Sequence[ToolCall]) -> None:
        self.repeats.begin_step()
        for call in calls:
            await trio.lowlevel.checkpoint_if_cancelled()
            self.observer.tool_started(shown := self.tools.unwrapped(call))
            told = result = await self.tools.call(call)
            self.repeats.record(call, result)
            if self.repeats.count >= WARN_AT_REPEATS:
                told = replace(result, content=(*result.content, REPEAT_WARNING))
            self.add(message := result_message(call, told, now_ms()))
            await self.save()
            if (said := self.said.after(message)) is not self.said:
                self.tell(said)
            self.observer.tool_finished(shown, result)

    async def steer(self) -> None:
        for entry_id, message in await self.turn.steering() if self.turn.steering else ():
            if entry_id not in self.transcript:
                self.repeats.count = 0
                self.add(message, entry_id)
                await self.save()

    async def start_or_resume(self) -> bool:
        """Add the user's message, or continue an earlier attempt. Returns whether that one had finished."""
        entries, turn = self.transcript.entries, self.turn
        said = nothing_said(self.transcript.messages, self.model.info)
        if turn.resumed:
            await self.transcript.sync()
            messages = [entry.message for entry in entries if entry.turn == turn.entry_id]
            self.answers = [m for m in messages if isinstance(m, AssistantMessage) and not failed(m)]
            steps = [
                m
                for m in messages
                if isinstance(m, ToolResultMessage) or (isinstance(m, AssistantMessage) and not failed(m))
            ]
            self.repeats.replay(messages)
            said = reduce(Said.after, steps, said)
        self.tell(said)
        if self.answers and self.is_answered():
            return True
        continuing = turn.resumed and bool(entries) and entries[-1].turn == turn.entry_id
        self.unsaved += [
            Entry(result_message(call, INTERRUPTED, now_ms()), turn=entries[-1].turn)
            for call in unanswered_calls(self.transcript.messages)
        ]
        interrupted = bool(self.unsaved)
        if not continuing:
            # A repeated id would make a cycle in the parent chain.
            may_repeat = turn.entry_id in self.transcript or (turn.resumed and self.transcript.summary)
            self.add(turn.message, None if may_repeat else turn.entry_id)
        if interrupted:  # Saved now, so that a compaction cannot come between a call and its result.
            await self.save()
        # An objection is not stored, and is put back only where nothing stands between it and its answer.
        if continuing and turn.late_note and not self.objection:
            self.add(turn.late_note)
        return False

    async def call_model(self) -> AssistantMessage:
        """One answer. A request that overflows the window is retried with a shorter history."""
        overflows = 0
        request = await self.next_request()
        small = partial(self.turn.small.answer, self.own_messages()) if self.turn.small else None
        while True:
            try:
                asked = replace(request, for_small_model=small) if small else request
                return await self.model.complete(asked, self.observer)
            except ModelError as error:
                refused = request.messages
                if error.fault == "overflow" and overflows < MAX_OVERFLOW_RETRIES:
                    overflows += 1
                    self.limits = self.limits.halved(history_tokens(refused))
                    request = await self.next_request(overflowed=True)
                if request.messages == refused:
                    self.add(replace(self.synthetic_answer(), stop_reason="error", error_message=str(error)))
                    raise

    async def next_request(self, *, overflowed: bool = False) -> ModelRequest:
        """A request that fits the context window, after compacting if that is due."""
        history = self.history()
        size = history_tokens(history)
        # The server's own count catches text that takes more tokens than we estimate.
        used = max(size, reported_tokens(self.transcript) - self.limits.fixed)
        # A small model is shown only the latest messages, so a summary would be of no use to it.
        is_due = used > self.limits.compact_at and not self.model.info.is_small
        if (is_due or self.transcript.is_nearly_full) and self.may_compact:
            await self.compact(min(self.limits.recent, size // 3), flush=not overflowed)
            history = self.history()
            size = history_tokens(history)
        if size > self.limits.max_history:
            own = with_objections(self.own_messages())
            questions = sum(isinstance(message, UserMessage) for message in own) + bool(self.objection)
            history = fit_history(history, questions, self.limits.max_history, self.turn.context)
            size = history_tokens(history)
        return self.request(history, size)

    async def compact(self, keep_tokens: int, *, flush: bool) -> None:
        """Summarise earlier turns. The running one has to stay whole, so that it can be resumed."""
        from clawtrio.agent.compaction import compact_oldest, cut_point

        entries = [*self.transcript.entries, *self.unsaved]
        past = [entry.message for entry in entries[: len(entries) - len(self.turn_entries())]]
        count = min(cut_point(entries, keep_tokens), len(past))
        if history_tokens(past[:count]) < self.limits.summary:
            return  # The summary could be as long as what it replaces.
        if flush and not self.flushed:
            self.flushed = True
            await self.save_notes([*summary_messages(self.transcript.summary), *past])
        self.may_compact = await compact_oldest(
            self.transcript, count, self.model, self.limits, self.record_usage
        )
        self.compactions += self.may_compact

    async def save_notes(self, past: Sequence[Message]) -> None:
        from clawtrio.agent.compaction import flush_memory

        limits, settings = self.limits, self.turn.context
        request = self.request(fit_history(prepare(past, limits, settings), 1, limits.max_history, settings))
        await flush_memory(
            self.transcript, request, self.model, self.tools, settings, limits, self.record_usage
        )

    def all_messages(self) -> Iterator[Message]:
        yield from self.transcript.messages
        yield from (entry.message for entry in self.unsaved)

    def history(self) -> list[Message]:
        messages, own = list(self.all_messages()), self.own_messages()
        # The file may have been deleted under a running turn.
        if UserMessage not in map(type, own):
            messages.insert(len(messages) - len(own), self.turn.message)
        messages = with_objections(messages) + ([self.objection] if self.objection else [])
        return prepare(messages, self.limits, self.turn.context)

    def turn_entries(self) -> list[Entry]:
        """The entries from this turn's first message on."""
        entries = [*self.transcript.entries, *self.unsaved]
        entry_id = self.turn.entry_id
        return entries[next((i for i, e in enumerate(entries) if e.turn == entry_id), len(entries)) :]

    def request(self, history: Sequence[Message], size: int | None = None) -> ModelRequest:
        messages = tuple(history)
        # Some servers refuse a request whose prompt and longest possible answer exceed the window.
        prompt = self.limits.fixed + (history_tokens(messages) if size is None else size)
        left = max(_MIN_ANSWER_TOKENS, self.model.info.context_window - prompt * 21 // 20)
        limit = left if left < self.model.info.max_tokens else None
        return ModelRequest(self.turn.system, messages, self.tools.specs, self.turn.thinking, limit)

    def add(self, message: Message, entry_id: str | None = None) -> None:
        self.unsaved.append(Entry(message, entry_id or new_entry_id(), self.turn.entry_id))

    async def save(self) -> None:
        entries, self.unsaved = self.unsaved, []
        await self.transcript.append(*entries)

    def record_usage(self, answer: AssistantMessage) -> None:
        self.compaction_usage.append(answer.usage)
        self.observer.model_answered(replace(answer, content=()))

    def synthetic_answer(self, text: str = "") -> AssistantMessage:
        """An assistant message that we write ourselves, with no model call."""
        info = self.model.info
        content = (Text(text),) if text else ()
        return AssistantMessage(content, info.api, info.provider, info.id, Usage(), "stop", now_ms())

    def tell(self, said: Said) -> None:
        self.said = said
        self.observer.said(said)

    def give_up(self, text: str) -> TurnResult:
        """End the turn with our own words, after whatever the model has said."""
        self.add(final := self.synthetic_answer(text))
        self.tell(self.said.after(final))
        return self.result()

    def result(self) -> TurnResult:
        usage = total_usage([*(answer.usage for answer in self.answers), *self.compaction_usage])
        # The profile's last words are ours, so the model and its usage are those of the call before them.
        of_models = [each for each in self.answers if not self.turn.small or each.usage.total_tokens]
        last = (of_models or self.answers)[-1] if self.answers else None
        return TurnResult(self.said, usage, last, self.compactions)
