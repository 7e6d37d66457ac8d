"""What the requests and streams of all model APIs share."""

import re
from typing import Any

import msgspec

from clawtrio.conversation import Image, ToolSpec
from clawtrio.net.errors import HttpError
from clawtrio.net.sse import MAX_EVENT_BYTES
from clawtrio.providers.endpoint import Endpoint, Key

Json = dict[str, Any]

# What Gemini documents as the signature of a tool call that it did not make.
FOREIGN_CALL_SIGNATURE = "skip_thought_signature_validator"

_FIRST_HALF_AT_END = re.compile(rb'(?<!\\)\\u[dD][89abAB][0-9a-fA-F]{2}(?=")')
_SECOND_HALF_AT_START = re.compile(rb'(?<=")(?=\\u[dD][c-fC-F])')


class Wire(msgspec.Struct, frozen=True, gc=False):
    """Part of a streamed event. One is made for every few letters of a reply, and none holds a cycle."""


class PictureLimits(msgspec.Struct, frozen=True):
    """The pictures of one request. Anthropic takes 100, in 32 MB with the text, and OpenAI takes more."""

    count: int = 100
    base64_bytes: int = 24_000_000


def bearer_headers(endpoint: Endpoint, key: Key) -> dict[str, str]:
    return {"authorization": f"Bearer {key.secret}"} if key.secret else {}


def function_tools(tools: tuple[ToolSpec, ...]) -> msgspec.Raw:
    """A request's `tools` in OpenAI's form, from the JSON that each spec has. There must be one."""
    start = b'{"type":"function","function":'
    return msgspec.Raw(b"[%b%b}]" % (start, (b"}," + start).join([tool.json for tool in tools])))


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


class JsonLines:
    """Cuts a stream that has one JSON value on each line, as `EventStream` cuts server-sent events."""

    def __init__(self) -> None:
        self._partial_line = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        self._partial_line += rest
        if len(self._partial_line) > MAX_EVENT_BYTES:
            raise HttpError("too_large", f"the server sent an event of over {MAX_EVENT_BYTES:,} bytes")
        return [line.strip() for line in lines]


class SurrogateJoiner:
    """Mends an emoji whose two UTF-16 halves are in different events. Apart, each would be read as "?"."""

    def __init__(self) -> None:
        self._first_half = b""

    def mend(self, event: bytes) -> bytes:
        if b"\\u" not in event:
            return event
        if self._first_half and (second := _SECOND_HALF_AT_START.search(event)):
            event = event[: second.start()] + self._first_half + event[second.start() :]
        first = _FIRST_HALF_AT_END.search(event)
        self._first_half = first[0] if first else b""
        return event[: first.start()] + event[first.end() :] if first else event
