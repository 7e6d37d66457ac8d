"""The OpenAI chat completions API, as OpenAI and its many imitators speak it."""

import contextlib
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
from clawtrio.providers.apis.reply import MAX_PARTS, PendingPart, Reader
from clawtrio.providers.apis.tool_schemas import ToolLimits
from clawtrio.providers.apis.wire import (
    FOREIGN_CALL_SIGNATURE,
    Json,
    Wire,
    bearer_headers,
    data_url,
    function_tools,
)
from clawtrio.providers.endpoint import Endpoint

# In a transcript, the signature of thinking from this API is the name of the field that carried it,
# or the JSON of OpenRouter's `reasoning_details`.
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_FOREIGN_CALL = {"google": {"thought_signature": FOREIGN_CALL_SIGNATURE}}
# The fields of OpenRouter's `reasoning_details` that arrive in pieces.
_STREAMED_FIELDS = ("text", "summary")
# Each check for the end of a call's arguments parses all of them, so the fruitless ones are counted.
_MAX_FRUITLESS_CHECKS = 32


def url(endpoint: Endpoint) -> str:
    return endpoint.base_url + "/chat/completions"


def body(endpoint: Endpoint, request: ModelRequest) -> Json:
    info, dialect = endpoint.info, endpoint.dialect
    portable = history.portable(request.messages, info, dialect.tool_id_pattern)
    portable = history.with_text_only_results(portable)
    if dialect.needs_answer_to_results:
        portable = history.with_answered_results(portable)
    messages = [_message(message, endpoint) for message in portable]
    if request.system.strip():
        messages.insert(0, {"role": dialect.system_role, "content": request.system})
    if dialect.marks_cache:
        _mark_cached(messages[0])
        _mark_cached(messages[-1])
    result: Json = {
        "model": info.id,
        "stream": True,
        dialect.max_tokens_field: sampling.output_limit(endpoint, request),
        "messages": messages,
    }
    if request.tools:
        result["tools"] = function_tools(request.tools)
    if request.answer_schema and dialect.takes_answer_schema:
        schema = {"name": "answer", "schema": request.answer_schema}
        result["response_format"] = {"type": "json_schema", "json_schema": schema}
    if request.is_greedy and dialect.takes_repeat_penalty:
        result["repeat_penalty"] = 1
    effort = sampling.effort(endpoint, request)
    if info.reasons and dialect.takes_effort and request.tools and not dialect.reasons_with_tools:
        effort = "none"
    if effort:
        result["reasoning_effort"] = effort
    result |= sampling.openai_temperature(endpoint, effort)
    if dialect.takes_stream_options:
        result["stream_options"] = {"include_usage": True}
    if dialect.takes_store:
        result["store"] = False
    return result


def _message(message: Message, endpoint: Endpoint) -> Json:
    if isinstance(message, AssistantMessage):
        return _assistant(message, endpoint)
    if isinstance(message, ToolResultMessage):
        text = history.joined_text(message.content)
        return {"role": "tool", "tool_call_id": message.tool_call_id, "content": text}
    return {"role": "user", "content": _content(message.content)}


def _content(parts: tuple[Text | Image, ...]) -> str | list[Json]:
    if Image not in map(type, parts):
        return history.joined_text(parts)  # Not every server takes a list.
    return [
        {"type": "text", "text": part.text}
        if isinstance(part, Text)
        else {"type": "image_url", "image_url": {"url": data_url(part)}}
        for part in parts
    ]


def _assistant(message: AssistantMessage, endpoint: Endpoint) -> Json:
    dialect, calls = endpoint.dialect, message.tool_calls
    result: Json = {"role": "assistant", "content": history.joined_text(message.content) or None}
    for call in calls:
        function = {"name": call.name, "arguments": jsonio.dumps(call.arguments).decode()}
        written: Json = {"id": call.id, "type": "function", "function": function}
        signature = _decoded(call.thought_signature, Json)
        if signature and "type" in signature:  # Older transcripts keep OpenRouter's here, beside Google's.
            result.setdefault("reasoning_details", []).append(signature)
        elif signature:
            written["extra_content"] = signature
        elif dialect.needs_thought_signature and call is calls[0]:
            written["extra_content"] = _FOREIGN_CALL
        result.setdefault("tool_calls", []).append(written)
    for part in message.content:
        if not isinstance(part, Thinking):
            continue
        if (field := part.thinking_signature) in _REASONING_FIELDS:
            # Most servers want it only beside tool calls, where it is part of an unfinished thought.
            if calls or dialect.needs_reasoning_content:
                result[field] = result.get(field, "") + part.thinking
        elif message.model == endpoint.info.id and (details := _decoded(field, list[Json])):
            result.setdefault("reasoning_details", []).extend(details)
    if dialect.needs_reasoning_content:
        result.setdefault("reasoning_content", " ")  # Some relays refuse an empty one.
    return result


def _decoded(written: str | None, shape: Any) -> Any:
    if written:
        with contextlib.suppress(msgspec.DecodeError):
            return jsonio.decode(written, shape)
    return None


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


class _Detail(msgspec.Struct, frozen=True):
    """One of OpenRouter's `reasoning_details`: its latest fields, and the pieces of those that stream."""

    fields: Json = {}
    pieces: dict[str, list[str]] = {}

    def is_continued_by(self, piece: Json) -> bool:
        is_sealed = self.fields.get("data") or (self.fields.get("signature") and piece.get("text"))
        return not is_sealed and all(self.fields.get(key) == piece.get(key) for key in ("type", "index"))

    def whole(self) -> Json:
        return self.fields | {name: "".join(pieces) for name, pieces in self.pieces.items()}


class StreamReader(Reader):
    """Reads chunks, whose deltas add to one text, one thinking part and any number of tool calls."""

    def __init__(self, endpoint: Endpoint, sent: Json) -> None:
        super().__init__(endpoint)
        self._thinking = self._start(PendingPart("thinking"))
        self._text = self._start(PendingPart("text"))
        self._calls: dict[int | None, PendingPart] = {}
        # Calls begun only by a repeated name. One that gets no arguments was an echo of the call before.
        self._doubtful_calls: list[PendingPart] = []
        self._fruitless_checks = 0
        self._details: list[_Detail] = []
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
            self._stop(choice.finish_reason)
            self.finished = True
        if not (delta := choice.delta):
            return ""
        if thought := delta.reasoning_content or delta.reasoning:
            self._thinking.pieces.append(thought)
            self._thinking.signature = "reasoning_content" if delta.reasoning_content else "reasoning"
        for piece in delta.tool_calls or ():
            self._add_to_call(piece)
        for detail in delta.reasoning_details or ():
            self._add_detail(detail)
        content = delta.content or delta.refusal or ""
        text = content if isinstance(content, str) else "".join(piece.text for piece in content)
        self._text.pieces.append(text)
        return text

    def _add_detail(self, piece: Json) -> None:
        if not (self._details and self._details[-1].is_continued_by(piece)):
            if len(self._details) >= MAX_PARTS:
                raise faults.Failure("request", f"the reply has more than {MAX_PARTS} parts")
            self._details.append(_Detail())
        detail = self._details[-1]
        for name, value in piece.items():
            if name in _STREAMED_FIELDS and isinstance(value, str):
                detail.pieces.setdefault(name, []).append(value)
            elif value or name not in detail.fields:
                detail.fields[name] = value

    def _add_to_call(self, piece: _CallPiece) -> None:
        function = piece.function or _Function()
        call = self._calls.get(piece.index)
        # Some servers give all calls one index, or none. Others repeat a call's name in each of its pieces.
        if call is None or (function.name and call.name and _is_another_call(piece, function.name, call)):
            call = self._calls[piece.index] = self._start(PendingPart("tool"))
        elif function.name and not piece.id and self._has_all_arguments(call):
            call = self._calls[piece.index] = self._start(PendingPart("tool"))
            self._doubtful_calls.append(call)
        call.id = call.id or piece.id or ""
        call.name = call.name or function.name or ""
        if isinstance(function.arguments, dict):
            call.pieces.append(jsonio.dumps(function.arguments).decode())
        elif function.arguments:
            call.pieces.append(function.arguments)
        if piece.extra_content:
            call.signature = jsonio.dumps(piece.extra_content).decode()

    def _has_all_arguments(self, call: PendingPart) -> bool:
        if not (call.name and call.pieces) or self._fruitless_checks >= _MAX_FRUITLESS_CHECKS:
            return False
        if not call.pieces[-1].rstrip().endswith("}"):
            return False
        is_whole = _decoded("".join(call.pieces), Json) is not None
        self._fruitless_checks += not is_whole
        return is_whole

    def message(self) -> AssistantMessage:
        echoes = {id(call) for call in self._doubtful_calls if not call.pieces}
        self._pending_parts = [pending for pending in self._pending_parts if id(pending) not in echoes]
        if any(detail.fields.get("signature") or detail.fields.get("data") for detail in self._details):
            self._thinking.signature = jsonio.dumps([detail.whole() for detail in self._details]).decode()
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


def _is_another_call(piece: _CallPiece, name: str, call: PendingPart) -> bool:
    return piece.id != call.id if piece.id else piece.index is None or name != call.name


API = ModelApi(
    url=url, headers=bearer_headers, body=body, reader=StreamReader, tool_limits=ToolLimits(count=128)
)
