"""The frames of the WebSocket API, which is Clawdbot's protocol 3."""

import re
from itertools import accumulate
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from clawtrio import jsonio
from clawtrio.errors import UserError
from clawtrio.files import decode_text

PROTOCOL = 3
MAX_FRAME_BYTES = 512 * 1024
# The limit for a paired node, whose results hold pictures and a command's output.
MAX_NODE_FRAME_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 64

T = TypeVar("T")
Name = Annotated[str, msgspec.Meta(min_length=1, max_length=1024)]
Milliseconds = Annotated[int, msgspec.Meta(ge=0, le=2**53)]

# The closing quote is optional, so that an unfinished string is scanned once.
_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)


class Params(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class Shape(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    # A field at its default is left out, so one that must always be sent has no default.
    pass


class Ok(Shape, frozen=True, kw_only=True):
    ok: bool


class Failure(Shape, frozen=True, kw_only=True):
    code: str
    message: str
    details: Any = None
    retryable: bool | None = None
    retry_after_ms: int | None = None


class Request(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["req"]
    id: Name
    method: Name
    params: msgspec.Raw = msgspec.field(default_factory=lambda: msgspec.Raw(b"{}"))


# Clawdbot's clients drop a frame that has null in place of `error`, `seq` or `stateVersion`.
class Response(Shape, frozen=True, kw_only=True, tag="res"):
    id: str
    ok: bool
    payload: Any = msgspec.UNSET
    error: Failure | None = None


class Event(Shape, frozen=True, kw_only=True, tag="event"):
    event: str
    payload: Any = None
    seq: int | None = None
    state_version: dict[str, int] | None = None


class ApiError(UserError):
    """A request's failure, as the client sees it. Any other UserError is sent as INVALID_REQUEST."""

    def __init__(
        self,
        message: str,
        code: str = "INVALID_REQUEST",
        *,
        details: object = None,
        retry_after_ms: int | None = None,
        payload: object = msgspec.UNSET,
    ) -> None:
        super().__init__(message)
        self.failure = Failure(
            code=code,
            message=message,
            details=details,
            retryable=None if retry_after_ms is None else True,
            retry_after_ms=retry_after_ms,
        )
        self.payload = payload


def decode(text: str | bytes, kind: type[T]) -> T:
    """Decode a client's JSON. Every fault is a DecodeError; one of shape is a ValidationError."""
    try:
        text = decode_text(text) if isinstance(text, bytes) else text
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not in UTF-8") from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        depths = accumulate(1 if mark in "[{" else -1 for mark in _ALL_BUT_BRACKETS.sub("", text))
        if any(depth > MAX_DEPTH for depth in depths):
            raise msgspec.ValidationError(f"JSON is nested more than {MAX_DEPTH} deep")
    return jsonio.decode(text, kind)
