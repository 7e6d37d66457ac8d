"""Ollama's own chat API. Unlike its imitation of OpenAI's, it lets a request set the context window."""

from typing import Any

from clawtrio import jsonio
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelRequest,
    Thinking,
    ToolResultMessage,
    Usage,
)
from clawtrio.providers import faults, history, sampling
from clawtrio.providers.apis import ModelApi
from clawtrio.providers.apis.reply import PendingPart, Reader
from clawtrio.providers.apis.wire import Json, JsonLines, Wire, bearer_headers, function_tools
from clawtrio.providers.endpoint import Endpoint

_TOOL_ID = r"[\w.:-]{1,64}"
# gpt-oss takes a level and cannot stop thinking. Other models take only on or off.
_GPT_OSS_LEVELS = {"off": "low", "minimal": "low", "xhigh": "high"}


def root(base_url: str) -> str:
    """The server's address. Configs often give that of its OpenAI routes, or of its own."""
    return base_url.removesuffix("/v1").removesuffix("/api")


def url(endpoint: Endpoint) -> str:
    return root(endpoint.base_url) + "/api/chat"


def body(endpoint: Endpoint, request: ModelRequest) -> Json:
    info = endpoint.info
    portable = history.with_text_only_results(history.portable(request.messages, info, _TOOL_ID))
    messages = [_message(message) for message in portable]
    if request.system.strip():
        messages.insert(0, {"role": "system", "content": request.system})
    think: bool | str = info.reasons and request.thinking != "off"
    if info.reasons and "gpt-oss" in info.id:
        think = _GPT_OSS_LEVELS.get(request.thinking, request.thinking)
    limit = sampling.output_limit(endpoint, request, request.thinking if think else None)
    result: Json = {
        "model": info.id,
        "stream": True,
        "messages": messages,
        "think": think,
        # Without these, Ollama drops the start of a long conversation and says nothing.
        "truncate": False,
        "shift": False,
        "options": {"num_ctx": info.context_window, "num_predict": limit}
        | sampling.temperature(endpoint, is_supported=True),
    }
    if request.answer_schema:
        result["format"] = request.answer_schema
    if request.is_greedy:
        result["options"]["repeat_penalty"] = 1
    if request.tools:
        result["tools"] = function_tools(request.tools)
    return result


def _message(message: Message) -> Json:
    result: Json = {"role": "user", "content": history.joined_text(message.content)}
    if isinstance(message, ToolResultMessage):
        return result | {"role": "tool", "tool_name": message.tool_name, "tool_call_id": message.tool_call_id}
    if isinstance(message, AssistantMessage):
        result["role"] = "assistant"
        if calls := message.tool_calls:
            result["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                for call in calls
            ]
            if thinking := "".join(part.thinking for part in message.content if isinstance(part, Thinking)):
                result["thinking"] = thinking
    elif images := [part.data for part in message.content if isinstance(part, Image)]:
        result["images"] = images
    return result


class _Function(Wire, frozen=True):
    name: str = ""
    arguments: Json | None = None


class _Call(Wire, frozen=True):
    function: _Function
    id: str = ""


class _Message(Wire, frozen=True):
    content: str | None = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None


class _Line(Wire, frozen=True):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None
    status: int | None = None


_decode = jsonio.decoder(_Line)


class StreamReader(Reader):
    """Reads lines, which add to one text and one thinking part, or hold whole calls."""

    def __init__(self, endpoint: Endpoint, sent: Json) -> None:
        super().__init__(endpoint)
        self._thinking = self._start(PendingPart("thinking"))
        self._text = self._start(PendingPart("text"))
        self._last = _Line()

    def feed(self, data: bytes) -> str:
        line = _decode(data)
        if line.error:
            raise faults.from_error(line.error, line.status)
        message = line.message or _Message()
        if message.thinking:
            self._thinking.pieces.append(message.thinking)
            self._thinking.signature = "thinking"  # Only signed thinking is sent back.
        for call in message.tool_calls or ():
            arguments = jsonio.dumps(call.function.arguments or {}).decode()
            self._start(PendingPart("tool", [arguments], call.id, call.function.name))
        self._text.pieces.append(message.content or "")
        if line.done:
            self._last = line
            self._stop(line.done_reason or "stop")
            self.finished = self.closed = True
        return message.content or ""

    def _usage(self) -> Usage:
        return self._endpoint.prices.bill(self._last.prompt_eval_count, self._last.eval_count, 0, 0)


API = ModelApi(
    url=url, headers=bearer_headers, body=body, reader=StreamReader, framing=JsonLines, stream_type="json"
)
