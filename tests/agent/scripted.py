"""A model and tools that follow a script, and refuse what a strict provider would refuse."""

import msgspec
import trio

from clawtrio.agent.loop import NO_TOOLS, NullObserver, Turn, run_turn
from clawtrio.conversation import (
    AssistantMessage,
    ModelInfo,
    Text,
    ToolCall,
    ToolResult,
    ToolResultMessage,
    ToolSpec,
    Usage,
    UserMessage,
    text_of,
)
from clawtrio.ports import ModelError
from clawtrio.sessions.transcript import Transcripts, new_entry_id


def user(text):
    return UserMessage((Text(text),), 1)


def assistant(*parts, stop=None, tokens=10):
    content = tuple(Text(part) if isinstance(part, str) else part for part in parts)
    stop = stop or ("toolUse" if any(isinstance(part, ToolCall) for part in content) else "stop")
    return AssistantMessage(content, "api", "local", "small", Usage(input=tokens, output=2), stop, 2)


def call(call_id="c1", name="exec", **arguments):
    return ToolCall(call_id, name, arguments)


def result(call_id, text="done", name="exec"):
    return ToolResultMessage(call_id, name, (Text(text),), False, 3)


def texts(messages):
    return [text_of(message) for message in messages]


def new_transcripts(**limits):
    """With no journal behind them."""
    return Transcripts(lambda path, start, lines: None, **limits)


async def reopen(path):
    """As a new process would."""
    return await new_transcripts().open(path, "session-1", "/workspace")


async def say(
    transcript, text, model, tools=NO_TOOLS, observer=None, entry_id=None, system="Be kind.", **turn
):
    turn = Turn(
        entry_id or new_entry_id(), user(text), system, steering=getattr(observer, "steering", None), **turn
    )
    return await run_turn(transcript, turn, model, tools, observer or NullObserver())


def assert_well_formed(messages):
    assert isinstance(messages[0], UserMessage)
    owed, seen = [], set()
    for message in messages:
        assert message.content
        if isinstance(message, ToolResultMessage):
            assert message.tool_call_id == owed.pop(0)
            continue
        assert not owed
        if isinstance(message, AssistantMessage):
            assert message.stop_reason not in ("error", "aborted")
            owed = [call.id for call in message.tool_calls]
            assert len(seen | set(owed)) == len(seen) + len(owed)
            seen |= set(owed)
    assert not owed


class ScriptedModel:
    """A step is a text, a tool call, an answer, an error or an async function. The last one repeats."""

    def __init__(self, *steps, window=200_000, real_window=None, summary="They talked."):
        self.info = ModelInfo("local", "small", "api", window, 1024)
        self.real_window = real_window or window
        self.steps = list(steps) or ["ok"]
        self.summary = summary
        self.requests = []
        self.summary_requests = []
        self.overflows = 0

    async def complete(self, request, sink):
        await trio.lowlevel.checkpoint()
        assert_well_formed(request.messages)
        assert not isinstance(request.messages[-1], AssistantMessage)
        sent = [request.system, request.tools, [message.content for message in request.messages]]
        tokens = len(msgspec.json.encode(sent)) // 4
        if tokens > self.real_window:
            self.overflows += 1
            raise ModelError("overflow", "The conversation is too long.")
        if "running summary" in request.system:
            self.summary_requests.append(request)
            step = self.summary
        else:
            self.requests.append(request)
            step = self.steps.pop(0) if len(self.steps) > 1 else self.steps[0]
        if callable(step):
            step = await step(request)
        if isinstance(step, Exception):
            raise step
        answer = step if isinstance(step, AssistantMessage) else assistant(step, tokens=tokens)
        sink.begin()
        sink.text(text_of(answer))
        return answer


class Tools:
    def __init__(self, output="done", names=("exec",)):
        self.specs = tuple(ToolSpec(name, "A tool.", {"type": "object"}) for name in names)
        self.output = output
        self.calls = []

    def unwrapped(self, call):
        return call

    async def call(self, call):
        self.calls.append(call)
        return ToolResult((Text(await self.output(call) if callable(self.output) else self.output),))


class Recorder(NullObserver):
    def __init__(self, steer=()):
        self.streamed = ""
        self.events = []
        self.steer = steer

    def text(self, delta):
        self.streamed += delta

    def tool_started(self, call):
        self.events.append(f"started {call.id}")

    def tool_finished(self, call, result):
        self.events.append(f"finished {call.id}")

    def model_answered(self, message):
        self.events.append(f"answered {text_of(message)}".strip())

    async def steering(self):
        await trio.lowlevel.checkpoint()
        return self.steer
