"""The OpenAI chat completions API, as OpenAI and its many imitators speak it."""

import contextlib
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    ModelRequest,
    Text,
    Thinking,
    ToolResultMessage,
    Usage,
)
from clawtrio.providers import faults, history, sampling
from clawtrio.providers.apis import ModelApi
from clawtrio.providers.apis.reply import PendingPart, Reader
from clawtrio.providers.apis.wire import Json, Wire
from clawtrio.providers.endpoint import Dialect, Endpoint, Key

# In a transcript, the signature of thinking from this API is the name of the field that carried it.
_REASONING_FIELDS = ("reasoning_content", "reasoning")
# What Gemini documents as the signature of a tool call that it did not make.
_FOREIGN_CALL = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def url(endpoint: Endpoint) -> str:
    return endpoint.base_url + "/chat/completions"


def headers(endpoint: Endpoint, key: Key) -> dict[str, str]:
    return {"authorization": f"Bearer {key.secret}"} if key.secret else {}


def body(endpoint: Endpoint, request: ModelRequest) -> Json:
    info, dialect = endpoint.info, endpoint.dialect
    messages = _messages(history.portable(request.messages, info, dialect.tool_id_pattern), dialect)
    if request.system.strip():
        messages.insert(0, {"role": dialect.system_role, "content": request.system})
    if dialect.marks_cache:
        _mark_cached(messages[0])
        _mark_cached(messages[-1])
    result: Json = {
        "model": info.id,
        "stream": True,
        dialect.max_tokens_field: min(request.max_tokens or info.max_tokens, info.max_tokens),
        "messages": messages,
    }
    if request.tools:
        result["tools"] = [{"type": "function", "function": tool.json} for tool in request.tools]
    if effort := info.reasons and _effort(request, dialect):
        result["reasoning_effort"] = effort
    is_reasoning = bool(dialect.least_effort) and effort != "none"
    result |= sampling.temperature(endpoint, is_supported=not is_reasoning)
    if dialect.takes_stream_options:
        result["stream_options"] = {"include_usage": True}
    if dialect.takes_store:
        result["store"] = False
    return result


def _effort(request: ModelRequest, dialect: Dialect) -> str | None:
    if not dialect.takes_effort:
        return None
    if request.tools and not dialect.reasons_with_tools:
        return "none"
    nearest = {
        "off": dialect.least_effort,
        "minimal": "low",
        "xhigh": "xhigh" if dialect.takes_xhigh else "high",
    }
    return nearest.get(request.thinking, request.thinking)


def _messages(messages: list[Message], dialect: Dialect) -> list[Json]:
    result: list[Json] = []
    # A tool message takes only text, and nothing may come between those of one step. Their images
    # follow in a user message.
    from_user: list[Text | Image] = []
    for message in messages:
        if isinstance(message, AssistantMessage):
            if from_user:
                result.append({"role": "user", "content": _content(from_user)})
                from_user = []
            result.append(_assistant(message, dialect))
        elif isinstance(message, ToolResultMessage):
            text = _text(message.content) or "(The image follows.)"
            result.append({"role": "tool", "tool_call_id": message.tool_call_id, "content": text})
            if images := [part for part in message.content if isinstance(part, Image)]:
                from_user += [Text(f"From the {message.tool_name} tool:"), *images]
        else:
            from_user += message.content
    if from_user:
        result.append({"role": "user", "content": _content(from_user)})
    return result


def _text(parts: Sequence[object]) -> str:
    return "\n\n".join([part.text for part in parts if isinstance(part, Text)])


def _content(parts: list[Text | Image]) -> str | list[Json]:
    if all(isinstance(part, Text) for part in parts):
        return _text(parts)  # Not every server takes a list.
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": f"data:{part.mime_type};base64,{part.data}"}}
        for part in parts
    ]


def _assistant(message: AssistantMessage, dialect: Dialect) -> Json:
    result: Json = {"role": "assistant", "content": _text(message.content) or None}
    if not (calls := message.tool_calls):
        return result
    result["tool_calls"] = []
    for call in calls:
        function = {"name": call.name, "arguments": jsonio.dumps(call.arguments).decode()}
        written: Json = {"id": call.id, "type": "function", "function": function}
        signature: Json = {}
        if call.thought_signature:
            with contextlib.suppress(msgspec.DecodeError):
                signature = jsonio.loads_object(call.thought_signature)
        if "type" in signature:  # OpenRouter's; the other kind is Google's.
            result.setdefault("reasoning_details", []).append(signature)
        elif signature:
            written["extra_content"] = signature
        elif dialect.needs_thought_signature and call is calls[0]:
            written["extra_content"] = _FOREIGN_CALL
        result["tool_calls"].append(written)
    # Servers want reasoning back only beside tool calls, where it is part of an unfinished thought.
    for part in message.content:
        if isinstance(part, Thinking) and part.thinking_signature in _REASONING_FIELDS:
            result[part.thinking_signature] = result.get(part.thinking_signature, "") + part.thinking
    return result


def _mark_cached(message: Json) -> None:
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    message["content"][-1]["cache_control"] = {"type": "ephemeral"}


class _Function(Wire, frozen=True):
    name: str | None = None
    arguments: str | Json | None = None


class _CallPiece(Wire, frozen=True):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _ContentPiece(Wire, frozen=True):
    text: str = ""


class _Delta(Wire, frozen=True):
    content: str | list[_ContentPiece] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallPiece] | None = None


class _Choice(Wire, frozen=True):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _CacheTokens(Wire, frozen=True):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Tokens(Wire, frozen=True):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _CacheTokens | None = None
    cost: Any = None


class _Chunk(Wire, frozen=True):
    choices: list[_Choice] | None = None
    usage: _Tokens | None = None
    error: Any = None


_decode = jsonio.decoder(_Chunk)


class StreamReader(Reader):
    """Reads chunks, whose deltas add to one text, one thinking part and any number of tool calls."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._thinking = self._start(PendingPart("thinking"))
        self._text = self._start(PendingPart("text"))
        self._calls: dict[int | None, PendingPart] = {}
        self._signatures: dict[str, str] = {}
        self._tokens = _Tokens()

    def feed(self, data: bytes) -> str:
        if data.startswith(b"[DONE]"):
            # Some servers give no finish_reason.
            self.finished |= bool(self._calls) or any(self._text.pieces)
            self.closed = True
            return ""
        chunk = _decode(data)
        if chunk.error:
            raise faults.from_error(chunk.error)
        if chunk.usage:
            self._tokens = chunk.usage
        if not chunk.choices:
            return ""
        choice = chunk.choices[0]
        if choice.finish_reason:
            self._finish(choice.finish_reason)
        if not (delta := choice.delta):
            return ""
        if thought := delta.reasoning_content or delta.reasoning:
            self._thinking.pieces.append(thought)
            self._thinking.signature = "reasoning_content" if delta.reasoning_content else "reasoning"
        for piece in delta.tool_calls or ():
            self._add_to_call(piece)
        for detail in delta.reasoning_details or ():
            if detail.get("type") == "reasoning.encrypted":
                self._signatures[str(detail.get("id"))] = jsonio.dumps(detail).decode()
        content = delta.content or delta.refusal or ""
        text = content if isinstance(content, str) else "".join(piece.text for piece in content)
        self._text.pieces.append(text)
        return text

    def _finish(self, reason: str) -> None:
        if reason == "error":
            raise faults.Failure("server", "the reply ended in an error")
        self.finished = True
        self._truncated = reason == "length"
        self._declined = reason == "content_filter"

    def _add_to_call(self, piece: _CallPiece) -> None:
        function = piece.function or _Function()
        call = self._calls.get(piece.index)
        # Gemini and Ollama give whole calls one index, or none. A second name then starts a new call.
        if call is None or (function.name and call.name and _is_another_call(piece, call)):
            call = self._calls[piece.index] = self._start(PendingPart("tool"))
        call.id = call.id or piece.id or ""
        call.name = call.name or function.name or ""
        if isinstance(function.arguments, dict):
            call.pieces.append(jsonio.dumps(function.arguments).decode())
        elif function.arguments:
            call.pieces.append(function.arguments)
        if piece.extra_content:
            call.signature = jsonio.dumps(piece.extra_content).decode()

    def message(self) -> AssistantMessage:
        for pending in self._pending_parts:
            pending.signature = self._signatures.get(pending.id, pending.signature)
        return super().message()

    def _usage(self) -> Usage:
        tokens, cache = self._tokens, self._tokens.prompt_tokens_details or _CacheTokens()
        prompt, read, written = (
            tokens.prompt_tokens or 0,
            cache.cached_tokens or 0,
            cache.cache_write_tokens or 0,
        )
        if min(prompt, tokens.completion_tokens or 0, tokens.total_tokens or 0) < 0:
            return Usage()  # The sums below would hide the sign.
        # Gemini counts thinking only in the total.
        output = max(tokens.completion_tokens or 0, (tokens.total_tokens or 0) - prompt)
        usage = self._endpoint.prices.bill(max(prompt - read - written, 0), output, read, written)
        if type(tokens.cost) in (int, float):  # OpenRouter says what it charged.
            return replace(usage, cost=replace(usage.cost, total=tokens.cost))
        return usage


def _is_another_call(piece: _CallPiece, call: PendingPart) -> bool:
    return piece.id != call.id if piece.id else piece.index is None


API = ModelApi(url=url, headers=headers, body=body, reader=StreamReader)
