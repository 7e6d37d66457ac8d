"""One line of a transcript, to and from bytes, in the format that Clawdbot reads and writes."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.clock import iso, now_ms
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    Span,
    StoredPicture,
    Text,
    Thinking,
    ToolCall,
    Usage,
    has_images,
)

VERSION = 3

_STOP_REASONS = ("stop", "toolUse", "length", "error", "aborted")
# What `inline_pictures.py` leaves in place of base64: its offset in the file, and its length.
_INLINE = re.compile(r"@([1-9]\d{0,15})\+(\d{1,16})")


class Line(msgspec.Struct, frozen=True, rename="camel"):
    """The fields we read, from lines of every type."""

    type: str
    id: str | None = None
    # None starts a conversation. A line without the field follows the one above it.
    parent_id: str | msgspec.UnsetType | None = msgspec.UNSET
    # Our own addition: the turn that wrote the line.
    turn: str | None = None
    # Also ours, on a user's message: the person or group that the turn was for.
    home: str | None = None
    # What began the turn, unless a chat did; and the length of the notes that its first message begins with.
    origin: str | None = None
    system_chars: int = 0
    message: msgspec.Raw = msgspec.Raw(b"null")
    summary: str = ""
    first_kept_entry_id: str | None = None


class Header(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    id: str
    cwd: str
    # Our own addition, by which a lost session index is rebuilt.
    session_key: str | None = None


_decode_line = jsonio.decoder(Line)
_decode_message: Callable[[msgspec.Raw], Message] = jsonio.decoder(Message)


def new_entry_id() -> str:
    return os.urandom(4).hex()


def encode_header(header: Header) -> bytes:
    head = {"type": "session", "version": VERSION, "id": header.id, "timestamp": iso(now_ms())}
    return jsonio.dumps(head | msgspec.to_builtins(header)) + b"\n"


def encode_line(fields: dict[str, Any], parent_id: str | None) -> bytes:
    """`fields` holds at least `type` and `id`."""
    head = {"type": fields["type"], "id": fields["id"], "parentId": parent_id, "timestamp": iso(now_ms())}
    return jsonio.encode(head | fields) + b"\n"


def decode_line(raw: bytes) -> Line | None:
    """None for a blank or damaged line."""
    try:
        return _decode_line(raw)
    except ValueError:
        return None


def as_stored(message: Message) -> Message:
    """With a text for each picture that is a file."""
    if not has_images(message):
        return message
    parts = (
        Text(f"[picture: {part.name}]", picture=StoredPicture(part.name, part.mime_type))
        if isinstance(part, Image) and part.name
        else part
        for part in message.content
    )
    return replace(message, content=tuple(parts))


def decode_message(line: Line, path: Path | None = None) -> Message | None:
    """None where the line holds nothing that a model should see. `path` is the file that it is from."""
    message = _stored_message(line)
    if message is None or isinstance(message, AssistantMessage):
        return message
    for part in message.content:
        if isinstance(part, Image) or part.picture:
            return replace(message, content=tuple([_as_in_memory(part, path) for part in message.content]))
    return message


def _as_in_memory(part: Text | Image, path: Path | None) -> Text | Image:
    if isinstance(part, Text):
        return Image("", part.picture.mime_type, part.picture.name) if part.picture else part
    # It is built anew, so that no line can point into another file.
    if path and (inline := _INLINE.fullmatch(part.data)):
        return Image("", part.mime_type, inline=Span(str(path), int(inline[1]), int(inline[2])))
    return Image(part.data, part.mime_type)


def _stored_message(line: Line) -> Message | None:
    if line.type != "message":
        return None
    try:
        return _decode_message(line.message)
    except ValueError:
        pass
    try:
        fields = jsonio.loads_object(line.message)
        message: Message = msgspec.convert(_completed(fields), Message)
    except ValueError:
        return None
    return message


def _completed(fields: dict[str, Any]) -> dict[str, Any]:
    """Fill in what other writers leave out, and leave out the parts we cannot use."""
    content = fields.get("content")
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    usable = Text | Thinking | ToolCall if fields.get("role") == "assistant" else Text | Image
    return (
        {"api": "", "provider": "", "model": "", "toolName": "", "isError": False}
        | {name: value for name, value in fields.items() if value is not None}
        | {
            "content": [part for part in parts if _fits(part, usable)] if isinstance(parts, list) else [],
            "usage": fields["usage"] if _fits(fields.get("usage"), Usage) else {},
            "stopReason": fields["stopReason"] if fields.get("stopReason") in _STOP_REASONS else "stop",
            "timestamp": fields["timestamp"] if _fits(fields.get("timestamp"), int) else 0,
        }
    )


def _fits(value: object, shape: Any) -> bool:
    try:
        msgspec.convert(value, shape)
    except msgspec.ValidationError:
        return False
    return True
