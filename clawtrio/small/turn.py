"""One turn under the profile. The agent loop runs it, so a crash leaves what `agent/loop.py` says.

A job mostly takes one call of the model, in which it chooses a tool. The result of that tool is the reply.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto
from typing import Any

import msgspec
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.agent.history import INTERRUPTED, failed
from clawtrio.agent.prompt import persona
from clawtrio.agent.remembered import MEMORY_FILES
from clawtrio.agent.reply import SILENT, parse_reply
from clawtrio.agent.tokens import text_tokens
from clawtrio.agent.turn import total_usage
from clawtrio.automation.system_events import HEARTBEAT_PREFIX
from clawtrio.clock import now_ms
from clawtrio.conversation import (
    AskModel,
    AssistantMessage,
    Message,
    ModelInfo,
    ModelRequest,
    Text,
    ToolCall,
    ToolResult,
    ToolResultMessage,
    ToolSpec,
    Usage,
    UserMessage,
    text_of,
)
from clawtrio.errors import UserError
from clawtrio.ports import ModelError
from clawtrio.runtime.queue.replies import as_text
from clawtrio.runtime.turn.small_profile import CALL_PREFIX, UNDO_COMMAND, TurnFacts
from clawtrio.sessions.transcript import summary_messages
from clawtrio.small import words
from clawtrio.small.arguments import arguments_for, needs_model
from clawtrio.small.chat import (
    DOCUMENT,
    NO_TOOLS,
    NOT_DONE,
    READ_IN_PART,
    chat_request,
    is_cut,
    is_readable,
    recall_request,
    truthful,
)
from clawtrio.small.prompt import TOOLS, Choice, choice_request, read_choice
from clawtrio.small.situation import (
    CHAT,
    Situation,
    asks_about_self,
    facts_meant,
    facts_used,
    may_be_request,
    open_tools,
    reminders_meant,
    with_message,
)
from clawtrio.small.tools import CHANGES, PARENTS, UNDO, Record, Services, as_tool, undoing, who, with_lists
from clawtrio.tools.facts import lists
from clawtrio.tools.facts.lines import Note
from clawtrio.tools.toolbox import Toolbox, policy_of, with_model

MAX_FACT_TOKENS = 400
# The most facts, the newest, and the most lists in which a message's words are looked for.
MAX_FACTS = 500
MAX_LISTS = 20

_UNDO_WORDS = re.compile(
    r"(?i)(?:(?:no|oops|oh|wait|sorry|please|actually|can you|could you)\W+)*"
    r"(?:(?:undo|revert)(?: (?:that|it|this|(?:the|my) last \w+))?|take (?:that"
    r"|it) back)(?:\W+(?:please|pls))?\W*"
)
_NOTHING_TO_UNDO = (
    "There is nothing to undo. I can take back only your last change in this conversation, "
    "and only if a small model made it."
)
_EXAMPLES = {
    "reminder_set": "remind me at 6pm to call home",
    "note_save": "remember that the key is in the shed",
    "list_add": "add eggs to the shopping list",
}


class Talk(Enum):
    """How a message is answered that leads to no tool."""

    # In the model's words.
    FREE = auto()
    # The model took English for a change, so its words may claim one. `NOT_DONE` follows them.
    DOUBTED = auto()
    # The model took words that may not be English for a request. It gets no say.
    UNVERIFIED = auto()


class SmallTurn:
    """The profile in one turn: a `ProfileTurn`."""

    def __init__(self, facts: TurnFacts, services: Services) -> None:
        self._facts = facts
        self._services = services
        self._context = facts.prepared.tool_context
        self._seat = self._context.caller.seat
        # Only a person's own words lead to a tool: those of a job, a hook or another agent do not.
        self._requests = [
            work for work in facts.works if work.origin in ("chat", "api") and work.text.strip()
        ]
        # The ids of the calls that were made here. A model cannot make one up.
        self._issued: set[str] = set()
        # The latest answer is a small model's, so no call that was read from its text may run.
        self._has_answered = False

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return self._facts.prepared.tools.specs

    def unwrapped(self, call: ToolCall) -> ToolCall:
        return call if call.id in self._issued else self._facts.prepared.tools.unwrapped(call)

    async def call(self, call: ToolCall) -> ToolResult:
        if call.id not in self._issued:
            if self._has_answered:
                return ToolResult((Text("A small model has only the profile's tools."),), is_error=True)
            return await self._facts.prepared.tools.call(call)
        if call.name == UNDO:
            name, record = self._last_change() or ("", None)
            assert record
            tool = undoing(self._services, name, record)
        else:
            tool = as_tool(self._services, call.name)
        return await self._facts.prepared.toolbox_of([tool]).call(replace(call, name=tool.name))

    def next_step(self, own: Sequence[Message]) -> ToolCall | str | None:
        self._has_answered = False
        if results := [each for each in own if isinstance(each, ToolResultMessage)]:
            return "\n\n".join(map(_confirmation, filter(_is_ours, results))) or None
        if len(self._requests) != 1:
            return None
        text = _request_in(self._requests[0].text)
        if text != UNDO_COMMAND and not (len(text) < 80 and _UNDO_WORDS.fullmatch(text)):
            return None
        if self._last_change():
            return self._issue(UNDO, {})
        if text == UNDO_COMMAND or self._context.caller.model.is_small:
            return _NOTHING_TO_UNDO
        return None

    async def answer(self, own: Sequence[Message], model: ModelInfo, ask: AskModel) -> AssistantMessage:
        if any(isinstance(each, ToolResultMessage) for each in own):
            # It would do again what the larger model has done, so the turn waits for that one.
            raise ModelError("request", "it is too small to go on from another model's tool calls")
        said = AssistantMessage((), model.api, model.provider, model.id, Usage(), "stop", now_ms())
        if all(work.id.startswith(HEARTBEAT_PREFIX) for work in self._facts.works):
            # It could only invent its findings, and would send them every half hour. `Heartbeats` says so.
            return replace(said, content=(Text(SILENT),))
        usage: list[Usage] = []

        async def counted(request: ModelRequest, text: Callable[[str], None]) -> AssistantMessage:
            answer = await ask(request, text)
            usage.append(answer.usage)
            return answer

        allowed = self._allowed(model)
        known = await self._known(model, allowed)
        # Messages that came together are each a request, unless they are the halves of one.
        texts = self._texts(known)
        steps = [await self._decide(with_message(known, text), allowed, model, counted) for text in texts]
        calls = [step for step in steps if isinstance(step, ToolCall)]
        if Talk.UNVERIFIED in steps and not calls:
            said = replace(said, content=(Text(_not_understood(allowed)),))
        elif not texts or len(calls) < len(texts):
            now = with_message(known, " ".join(texts))
            said = await self._chat(
                now, allowed, model, counted, has_calls=bool(calls), is_doubted=Talk.DOUBTED in steps
            )
        self._has_answered = True
        stop = "toolUse" if calls else said.stop_reason
        return replace(said, content=(*said.content, *calls), usage=total_usage(usage), stop_reason=stop)

    def _texts(self, known: Situation) -> list[str]:
        texts = [_request_in(work.text) for work in self._requests]
        if len(texts) == 2:
            first, second = (with_message(known, text) for text in texts)
            if open_tools(first) == ["reminder_set"] and not first.has_time and CHAT in open_tools(second):
                return [" ".join(texts)]
        return texts

    async def _decide(
        self, now: Situation, allowed: set[str], model: ModelInfo, ask: AskModel
    ) -> ToolCall | Talk:
        if not now.text:
            return Talk.FREE
        meant = open_tools(now)
        if CHAT in meant and (call := self._completed(now)):
            return call
        if meant == [CHAT] and allowed and may_be_request(now):
            return await self._guess(now, allowed, model, ask)
        if not (tools := [tool for tool in meant if tool in allowed or tool == CHAT]):
            # The toolbox refuses it, and so the person is told why.
            return self._issue(meant[0], {})
        choice: Choice | None = Choice(tools[0])
        if tools[1:] or needs_model(tools[0], now):
            choice = await _choose(now, tools, model, ask) or (None if tools[1:] else choice)
        if choice and choice.tool != CHAT and (arguments := arguments_for(choice, now)) is not None:
            return self._issue(choice.tool, arguments)
        if "note_recall" in allowed and "calculate" not in meant and asks_about_self(now):
            answer = await ask(recall_request(now.text, _fitting(now)), lambda _: None)
            # With no note of "my blood type", the model would make one up.
            if (used := facts_used(now, text_of(answer))) or words.ASKS_FOR_MY_OWN.search(now.text):
                return self._issue("note_recall", {"text": now.text, "items": used})
        return Talk.FREE

    async def _guess(
        self, now: Situation, allowed: set[str], model: ModelInfo, ask: AskModel
    ) -> ToolCall | Talk:
        """The model chooses among all tools. It takes much small talk for a change, so none is made."""
        choice = await _choose(now, [tool for tool in TOOLS if tool in allowed or tool == CHAT], model, ask)
        # A recall with no word in common with any fact would find nothing.
        if not choice or choice.tool in (CHAT, "note_recall"):
            return Talk.FREE
        # Words that the message lacks show that the model has answered it, and found no request.
        if not all(words.is_from(each, now.text) for each in (choice.about, *choice.items) if each):
            return Talk.FREE
        is_question = words.is_question(now.text)
        if not words.is_english(now.text):
            # The model may take "remind me" in another language for "show the reminders".
            if choice.tool in CHANGES or not is_question:
                return Talk.UNVERIFIED
        elif choice.tool in CHANGES:
            return Talk.DOUBTED
        elif words.is_remark(now.text):
            return Talk.FREE
        arguments = arguments_for(choice, now)
        return Talk.FREE if arguments is None else self._issue(choice.tool, arguments)

    def _completed(self, now: Situation) -> ToolCall | None:
        """The call that the last reply asked about, if this message gives its time or its reminder."""
        latest = [entry.message for entry in self._facts.earlier[-2:]]
        name, record = next(self._own_records(latest), ("", None))
        if not (record and record.unfinished) or words.is_question(now.text) or words.is_remark(now.text):
            return None
        if name == "reminder_set" and now.has_time:
            return self._issue(name, {"text": record.unfinished.text, "when": now.text})
        if name == "reminder_cancel" and (now.has_time or reminders_meant(now)):
            return self._issue(name, arguments_for(Choice(name), now) or {})
        return None

    async def _chat(
        self,
        now: Situation,
        allowed: set[str],
        model: ModelInfo,
        ask: AskModel,
        *,
        has_calls: bool,
        is_doubted: bool,
    ) -> AssistantMessage:
        facts, sink = self._facts, self._facts.sink
        history = [*summary_messages(facts.summary), *self._talk(), facts.message]
        entry, work = facts.session.agent.entry, facts.works[0]
        extra = "\n\n".join(filter(None, (work.rights.system_prompt, work.options.extra_prompt)))
        role = persona(entry.identity.name, entry.identity.theme, facts.prepared.files, extra)
        request = chat_request(
            role,
            _fitting(now),
            history,
            model,
            datetime.fromtimestamp(now_ms() / 1000, UTC).astimezone(facts.zone),
        )
        has_file = any(text_of(each).startswith(DOCUMENT) for each in request.messages)
        streamed = shown = ""

        def show(piece: str) -> None:
            nonlocal streamed, shown
            streamed += piece
            if piece.strip() != piece:
                kept = truthful(streamed, is_whole=False, has_file=has_file)[0]
                if kept.startswith(shown) and kept != shown and words.is_english(kept):
                    sink.text(kept[len(shown) :])
                    shown = kept

        sink.begin()
        answer = await ask(request, show)
        text, has_claim = truthful(text_of(answer), is_whole=True, has_file=has_file)
        if not self._requests:
            # Nobody is there to see that a task's report is invented, and no pattern could.
            text = text if parse_reply(text).silent else f"{text.strip()}\n\n{NO_TOOLS}"
        elif has_calls:
            text = text if is_readable(text, now.text) else ""
        elif has_claim or answer.tool_calls:
            text += _not_understood(allowed)
        elif is_doubted or not is_readable(text, now.text):
            text = f"{text.strip()}\n\n{NOT_DONE}"
        if text.strip() and not parse_reply(text).silent and is_cut(facts.message, request):
            text = f"{text.strip()}\n\n{READ_IN_PART}"
        stop = "length" if answer.stop_reason == "length" and not has_claim else "stop"
        return replace(answer, content=(Text(text.strip()),) if text.strip() else (), stop_reason=stop)

    def _talk(self) -> list[Message]:
        """Earlier turns that are all in the model's words. It would repeat ours to any question."""
        earlier = self._facts.earlier
        with_our_words = {entry.turn for entry in earlier if _has_our_words(entry.message)}
        kept = (entry.message for entry in earlier if entry.turn not in with_our_words)
        return [
            m
            for m in kept
            if isinstance(m, UserMessage)
            or (isinstance(m, AssistantMessage) and text_of(m) and not failed(m))
        ]

    def _allowed(self, model: ModelInfo) -> set[str]:
        tools = {name: as_tool(self._services, name) for name in PARENTS}
        toolbox = Toolbox(with_model(self._context, model), list(tools.values()))
        return {name for name, tool in tools.items() if toolbox.offers(tool.name)}

    async def _known(self, model: ModelInfo, allowed: set[str]) -> Situation:
        """What the person has, as far as the tool policy lets this model know it."""
        context, seat = with_model(self._context, model), with_lists(self._seat)
        facts: list[str] = []
        reminders: list[str] = []
        items: dict[str, list[str]] = {}
        if policy_of(context).verdict("memory_get").allowed:
            texts = (file.text for file in self._facts.prepared.files if file.name in MEMORY_FILES)
            notes = (Note(text.replace("\0", "").encode(errors="replace"), "") for text in texts)
            facts = [item.text for note in notes for item in note.items()][-MAX_FACTS:]
        # A file that cannot be read must not stop all talk. The tool that needs it says what is wrong.
        if "reminder_list" in allowed and self._requests:
            with suppress(UserError, OSError):
                reminders = [each.text for each in await self._services.reminders(context).upcoming()]
        if "list_show" in allowed and self._requests:
            with suppress(UserError, OSError):
                for name in (await lists.names(seat, scope := lists.default_scope(seat)))[:MAX_LISTS]:
                    listed = await lists.show(seat, scope, name)
                    items[name] = [entry.text for entry in listed.entries] if listed else []
        has_file = any(
            work.message and any(f.kind != "audio" for f in work.message.files) for work in self._requests
        )
        has_file = has_file or "<file-" in text_of(self._facts.message)
        return Situation(has_file=has_file, reminders=reminders, facts=facts, lists=items)

    def _issue(self, name: str, arguments: dict[str, Any]) -> ToolCall:
        call = ToolCall(f"{CALL_PREFIX}{os.urandom(8).hex()}", name, arguments)
        self._issued.add(call.id)
        return call

    def _last_change(self) -> tuple[str, Record] | None:
        """The asker's own, unless they have undone it, or a larger model may have made a later one."""
        for name, record in self._own_records([entry.message for entry in self._facts.earlier]):
            if name == UNDO:
                return None
            if record.is_change:
                return name, record
        return None

    def _own_records(self, messages: Sequence[Message]) -> Iterator[tuple[str, Record]]:
        """The asker's results with their tools' names, newest first, back to a larger model's last call."""
        for message in reversed(messages):
            if isinstance(message, ToolResultMessage) and not _is_ours(message):
                return
            if isinstance(message, ToolResultMessage) and message.details:
                with suppress(msgspec.ValidationError):
                    if (record := msgspec.convert(message.details, Record)).by == who(self._seat):
                        yield message.tool_name, record


async def _choose(now: Situation, tools: Sequence[str], model: ModelInfo, ask: AskModel) -> Choice | None:
    return read_choice(text_of(await ask(choice_request(now.text, tools, model), lambda _: None)), tools)


def _not_understood(allowed: set[str]) -> str:
    examples = " or ".join(f'"{said}"' for tool, said in _EXAMPLES.items() if tool in allowed)
    return f"{NOT_DONE} I understand requests in English, such as {examples}." if examples else NOT_DONE


def _request_in(text: str) -> str:
    """Without a mention of the bot, and without a label such as that of a voice note."""
    text = re.sub(r"(?m)^\[[^\]\n]{1,200}\] ?", "", text).strip()
    return re.sub(r"^(?:@\w+|<@!?\w+>)[,:]?\s+", "", text)


def _is_ours(result: ToolResultMessage) -> bool:
    return result.tool_call_id.startswith(CALL_PREFIX) and result.tool_name in (*PARENTS, UNDO)


def _has_our_words(message: Message) -> bool:
    if isinstance(message, ToolResultMessage):
        return _is_ours(message)
    marks = (NOT_DONE, NO_TOOLS, SILENT, _NOTHING_TO_UNDO)
    return isinstance(message, AssistantMessage) and any(mark in text_of(message) for mark in marks)


def _confirmation(result: ToolResultMessage) -> str:
    text = text_of(result)
    if result.content == INTERRUPTED.content:
        return (
            "I was interrupted, and cannot tell whether that went through. Please check before you ask again."
        )
    if not result.is_error:
        return text
    with suppress(msgspec.DecodeError):
        text = str(jsonio.loads_object(text).get("error", text))
    # What follows these is advice for a model.
    text = re.split(r" Your tools:| Do not try", text)[0]
    return f"I could not do that. {as_text(text)}"


def _fitting(now: Situation) -> list[str]:
    """All facts if they are few, and else those about the message and the newest."""
    kept, room = set[str](), MAX_FACT_TOKENS
    for fact in dict.fromkeys([*facts_meant(now), *reversed(now.facts)]):
        # Each is a line of a list, and may grow in the third person.
        if (size := text_tokens(fact) + 3) <= room:
            kept.add(fact)
            room -= size
    return [fact for fact in now.facts if fact in kept]
