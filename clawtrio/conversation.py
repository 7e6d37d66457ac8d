"""The messages to and from a model, in the form that transcripts store. Each API converts from it."""

import math
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import msgspec

from clawtrio import jsonio

ThinkingLevel = Literal["off", "minimal", "low", "medium", "high", "xhigh"]

# Before an `Image.name`, it makes a path that the tool `read` takes, also in a sandbox.
PICTURE_SCHEME = "picture:"


class Part(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", tag_field="type"):
    """One piece of a message's content."""


class StoredPicture(msgspec.Struct, frozen=True, rename="camel"):
    name: str
    mime_type: str


class Text(Part, frozen=True, tag="text"):
    text: str
    # Gemini's thought signature, and OpenAI's mark of "commentary" or "final_answer". Each wants it back.
    text_signature: str | None = None
    phase: str | None = None
    # Only on disk: the `Image` that this text stands for. Clawdbot fails on an image part that has no data.
    picture: StoredPicture | None = None


class Span(msgspec.Struct, frozen=True):
    """A stretch of a file, in bytes."""

    path: str
    offset: int
    length: int


class Image(Part, frozen=True, tag="image"):
    """A picture. One of `data`, `name` and `inline` says where it is."""

    data: str  # base64
    mime_type: str
    # A file among the attachments of whoever the turn is for. It is never a path, so it can name nobody
    # else's file, and the state directory may move.
    name: str = ""
    # The base64 in a transcript that has its pictures inline.
    inline: Span | None = None

    @property
    def path(self) -> str | None:
        """What `read` takes to show it again."""
        name = f"@{self.inline.offset}" if self.inline else self.name
        return PICTURE_SCHEME + name if name else None

    def left_out(self, reason: str) -> Text:
        """The note that takes its place in a request."""
        way_back = f" To look at it, read the path {self.path}" if self.path else ""
        return Text(f"[An image was left out: {reason}.{way_back}]")


class Thinking(Part, frozen=True, tag="thinking"):
    thinking: str
    thinking_signature: str | None = None
    # The provider withheld the text; the signature then holds its opaque form.
    redacted: bool = False


class ToolCall(Part, frozen=True, tag="toolCall"):
    id: str
    name: str
    arguments: dict[str, Any]
    # What the model wrote, where that was not a JSON object.
    malformed_arguments: str | None = None
    thought_signature: str | None = None


class Cost(msgspec.Struct, frozen=True, rename="camel"):
    """US dollars."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    total: float = 0


class Usage(msgspec.Struct, frozen=True, rename="camel"):
    """Tokens. `input` leaves out those read from or written to the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total_tokens: int = 0
    cost: Cost = Cost()

    @property
    def prompt_tokens(self) -> int:
        return self.input + self.cache_read + self.cache_write


class Prices(msgspec.Struct, frozen=True):
    """US dollars for a million tokens."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    # In rising order: a count of tokens, and the prices of a whole call whose prompt is longer than that.
    tiers: "tuple[tuple[int, Prices], ...]" = ()

    def at(self, prompt_tokens: int) -> "Prices":
        return next((prices for above, prices in reversed(self.tiers) if prompt_tokens > above), self)

    def bill(self, fresh: int, output: int, cache_read: int, cache_write: int) -> Usage:
        tokens, rate = (fresh, output, cache_read, cache_write), self.at(fresh + cache_read + cache_write)
        prices = (rate.input, rate.output, rate.cache_read, rate.cache_write)
        dollars = [count * price / 1e6 for count, price in zip(tokens, prices, strict=True)]
        cost = Cost(dollars[0], dollars[1], dollars[2], dollars[3], sum(dollars))
        return Usage(*tokens, sum(tokens), cost)


class ChatFile(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """A file that a person or an agent put in a conversation, as API clients are told of it."""

    name: str
    # The name of the gateway's copy, and never a path. Empty if there is no copy.
    id: str = ""
    size: int = 0
    is_picture: bool = False
    # Why there is no copy, or why the model was not given the file.
    problem: str | None = None


class BaseMessage(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel", tag_field="role"):
    """A message in a conversation, tagged by its role."""


class UserMessage(BaseMessage, frozen=True, tag="user"):
    content: tuple[Text | Image, ...]
    timestamp: int
    # For API clients: the attachments, and where the text tells the model of each, as start and end.
    files: tuple[ChatFile, ...] = ()
    file_notes: tuple[tuple[int, int], ...] = ()


class AssistantMessage(BaseMessage, frozen=True, tag="assistant"):
    content: tuple[Text | Thinking | ToolCall, ...]
    api: str
    provider: str
    model: str
    usage: Usage
    stop_reason: Literal["stop", "toolUse", "length", "error", "aborted"]
    timestamp: int
    error_message: str | None = None

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [part for part in self.content if isinstance(part, ToolCall)]


class ToolResultMessage(BaseMessage, frozen=True, tag="toolResult"):
    tool_call_id: str
    tool_name: str
    content: tuple[Text | Image, ...]
    is_error: bool
    timestamp: int
    details: Any = None


Message = UserMessage | AssistantMessage | ToolResultMessage


def text_of(message: Message) -> str:
    return "".join([part.text for part in message.content if isinstance(part, Text)])


def has_images(message: "Message | ToolResult") -> bool:
    return Image in map(type, message.content)


def any_has_images(messages: Iterable[Message]) -> bool:
    return Image in [type(part) for message in messages for part in message.content]


class ToolSpec(msgspec.Struct, frozen=True, dict=True):
    """A tool as it is described to a model."""

    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema

    @cached_property
    def json(self) -> msgspec.Raw:
        """The encoded spec. Cached, because every request measures it and most send it."""
        return msgspec.Raw(jsonio.encode(self))

    @cached_property
    def forms(self) -> "dict[object, ToolSpec | None]":
        """A cache of this spec as each model API takes it, for `providers/apis/tool_schemas.py`."""
        return {}


class ToolResult(msgspec.Struct, frozen=True):
    content: tuple[Text | Image, ...]
    is_error: bool = False
    details: Any = None


class ModelInfo(msgspec.Struct, frozen=True):
    provider: str
    id: str
    api: str
    context_window: int
    max_tokens: int
    sees_images: bool = False
    reasons: bool = False
    # None where it is not known. A local model's is zero.
    price: Prices | None = None
    # The model is too small for tools, or for reply tokens such as NO_REPLY.
    chat_only: bool = False
    # It is `chat_only`, and does everyday jobs through the small-model profile.
    is_small: bool = False

    @property
    def ref(self) -> str:
        return f"{self.provider}/{self.id}"


class ModelRequest(msgspec.Struct, frozen=True):
    """Everything that one call of a model needs, in no particular API's form."""

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    thinking: ThinkingLevel = "off"
    max_tokens: int | None = None
    # The JSON Schema that the server's grammar holds the answer to, where its API has that.
    answer_schema: dict[str, Any] | None = None
    # The likeliest token each time, with no penalty for repeating the prompt's words.
    is_greedy: bool = False
    # Answers in place of this request when the model to be tried is small, or stands in for a small one.
    # It is given that model, and a function that makes one request to it.
    for_small_model: "Callable[[ModelInfo, AskModel], Awaitable[AssistantMessage]] | None" = None
    # Where each `Image.name` is looked for.
    picture_folders: tuple[Path, ...] = ()
    # An answer is of no use without the pictures, so a refused request is not sent again without them.
    needs_pictures: bool = False
    # It tries whether an outage is over, so each key and model is asked only once.
    is_probe: bool = False
    # A server that is silent for this many seconds has failed, even if its own limit is longer.
    max_silence: float = math.inf
    # Entered around each wait for a server's next bytes.
    awaiting_server: Callable[[], AbstractContextManager[None]] = nullcontext
    # The tools that policy allows a model. A fallback model is offered no others.
    allowed_tools: Callable[[ModelInfo], tuple[ToolSpec, ...]] | None = None
    # Gets the model and its output, thinking included, at the end of each attempt that the provider bills:
    # one that answered, that streamed something before it failed, or that was cancelled.
    on_billed: Callable[[tuple[ModelInfo, str]], None] | None = None


# Makes one request to one model, and passes each piece of the answer's text to the function.
AskModel = Callable[[ModelRequest, Callable[[str], None]], Awaitable[AssistantMessage]]
