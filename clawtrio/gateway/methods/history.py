"""Transcripts: `chat.history`, `chat.inject`, `sessions.preview` and `sessions.compact`."""

import os
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.agent.said import as_shown
from clawtrio.clock import now_ms
from clawtrio.conversation import (
    AssistantMessage,
    Image,
    Message,
    Text,
    ToolResultMessage,
    Usage,
    has_images,
    text_of,
)
from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.connections.relay import reply_message
from clawtrio.gateway.methods.transcripts import archive_name, latest_shown, newest_first, transcript_path
from clawtrio.journal import inbox, session_index
from clawtrio.journal.records import SAY, Work
from clawtrio.media.pictures import as_base64, locate
from clawtrio.messages import Rights
from clawtrio.people.seats import seat_of
from clawtrio.protocol import Name, Params, Shape
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.turn.commands.history import said_by
from clawtrio.runtime.turn.session import Session
from clawtrio.sessions.inline_pictures import line_spans
from clawtrio.sessions.transcript import Entry

MAX_HISTORY_BYTES = 6 * 2**20


class HistoryParams(Params, frozen=True, kw_only=True):
    session_key: Name
    limit: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 200


class InjectParams(Params, frozen=True, kw_only=True):
    session_key: Name
    message: Annotated[str, msgspec.Meta(min_length=1)]
    label: Annotated[str, msgspec.Meta(max_length=100)] | None = None


class PreviewParams(Params, frozen=True, kw_only=True):
    keys: Annotated[tuple[Name, ...], msgspec.Meta(max_length=64)]
    limit: Annotated[int, msgspec.Meta(ge=1, le=50)] = 12
    max_chars: Annotated[int, msgspec.Meta(ge=1, le=2000)] = 240


class CompactParams(Params, frozen=True, kw_only=True):
    key: Name
    max_lines: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 400


class ChatHistory(Shape, frozen=True, kw_only=True):
    session_key: str
    session_id: str | None = None
    messages: list[Message]
    thinking_level: str


class InjectResult(Shape, frozen=True, kw_only=True):
    ok: bool
    message_id: str


class PreviewItem(Shape, frozen=True, kw_only=True):
    role: str
    text: str


class SessionPreview(Shape, frozen=True, kw_only=True):
    key: str
    status: Literal["ok", "empty", "missing"]
    items: list[PreviewItem]


class Previews(Shape, frozen=True, kw_only=True):
    ts: int
    previews: list[SessionPreview]


class CompactResult(Shape, frozen=True, kw_only=True):
    ok: bool
    key: str
    compacted: bool
    archived: str | None = None
    kept: int


async def chat_history(call: ApiCall, params: HistoryParams) -> ChatHistory:
    default = call.config.agents.defaults.thinking_default or "off"
    if not (session := await _find(call, params.session_key)):
        return ChatHistory(session_key=params.session_key, messages=[], thinking_level=default)
    # A reminder is shown at its time, but enters the transcript only after the turn that runs or waits.
    queued = await call.gateway.queue.read(inbox.in_state, session.key.text, "queued")
    said = [said_by(row.work) for row in queued if row.work.command and row.work.command.name == SAY]
    stored = await trio.to_thread.run_sync(_within_limit, session, params.limit)
    return ChatHistory(
        session_key=params.session_key,
        session_id=session.entry.session_id,
        messages=[*stored, *(each for each in said if each not in stored)][-params.limit :],
        thinking_level=session.entry.thinking_level or default,
    )


async def chat_inject(call: ApiCall, params: InjectParams) -> InjectResult:
    session = await _find_idle(call, params.session_key)
    text = f"[{params.label}]\n\n{params.message}" if params.label else params.message
    entry = Entry(AssistantMessage((Text(text),), "", "gateway", "injected", Usage(), "stop", now_ms()))
    transcript = await session.transcript(call.gateway.transcripts)
    await transcript.append(entry)
    await transcript.sync()
    names = {"runId": f"inject-{entry.id}", "sessionKey": params.session_key}
    message = reply_message(text, stopReason="injected")
    call.api.connections.broadcast("chat", {**names, "seq": 0, "state": "final", "message": message})
    call.api.relay.changed(session.key.text)
    return InjectResult(ok=True, message_id=entry.id)


async def sessions_preview(call: ApiCall, params: PreviewParams) -> Previews:
    previews = []
    for key in params.keys:
        try:
            session = await _find(call, key)
        except UserError:
            session = None
        items = await trio.to_thread.run_sync(_items, _path(session), params) if session else []
        previews.append(
            SessionPreview(key=key, status="ok" if items else "empty" if session else "missing", items=items)
        )
    return Previews(ts=now_ms(), previews=previews)


async def sessions_compact(call: ApiCall, params: CompactParams) -> CompactResult:
    # The flush comes first, as it can take long enough for a turn to begin.
    await call.gateway.transcript_log.flush()
    session = await _find_idle(call, params.key)
    archived, kept = await trio.to_thread.run_sync(_keep_last, _path(session), params.max_lines)
    if archived:
        call.gateway.transcripts.forget(_path(session))
        await call.gateway.queue.transact(
            Transaction.change_entry, session.key.agent_id, session.key.text, {"total_tokens": None}
        )
    return CompactResult(
        ok=True, key=session.key.text, compacted=bool(archived), archived=archived, kept=kept
    )


async def _find(call: ApiCall, given_key: str) -> Session | None:
    snapshot = call.snapshot
    key = call.session_key(given_key)
    entry = await call.gateway.queue.read(session_index.get, key.agent_id, key.text)
    return Session(snapshot, key, entry) if entry else None


async def _find_idle(call: ApiCall, given_key: str) -> Session:
    if not (session := await _find(call, given_key)):
        raise UserError(f"session not found: {given_key}")
    if (lane := call.gateway.lanes.of(session.key.text)) and lane.running:
        raise UserError(f"A turn is running in {session.key}. Wait for it, or stop it with chat.abort.")
    return session


def _path(session: Session) -> Path:
    return transcript_path(session.agent, session.key.text, session.entry)


def _within_limit(session: Session, limit: int) -> list[Message]:
    kept, bytes_left = [], MAX_HISTORY_BYTES
    for message in newest_first(_path(session), limit):
        if has_images(message):
            message = _with_picture_data(message, _picture_folders(session), bytes_left // 2)
        if (bytes_left := bytes_left - len(jsonio.encode(message))) < 0:
            break
        kept.append(message)
    return list(as_shown(reversed(kept)))


def _picture_folders(session: Session) -> Sequence[Path]:
    """Those of a turn that the API would start in this session."""
    key = session.key
    work = Work("", key.agent_id, key.text, "api", "", rights=Rights(trusted=True))
    with suppress(UserError):
        return seat_of(session.snapshot.household, [work]).picture_folders
    return ()


def _with_picture_data(message: Message, folders: Sequence[Path], room: int) -> Message:
    """Clients are given pictures as base64, or a note for those that do not fit in `room` bytes."""
    parts = list(message.content)
    for index, part in enumerate(parts):
        if isinstance(part, Image):
            found = locate(part, folders)
            size = found.base64_length if found else len(part.data)
            parts[index] = Text("[An image was here; it is left out now.]")
            if 0 < size <= room:
                room -= size
                with suppress(OSError):
                    parts[index] = Image(as_base64(found) if found else part.data, part.mime_type)
    return msgspec.structs.replace(message, content=tuple(parts))


def _items(path: Path, params: PreviewParams) -> list[PreviewItem]:
    return [_item(message, params.max_chars) for message in latest_shown(path, params.limit)]


def _item(message: Message, max_chars: int) -> PreviewItem:
    text = text_of(message)
    if isinstance(message, AssistantMessage) and not text and message.tool_calls:
        return PreviewItem(
            role="tool", text=f"call {', '.join(each.name for each in message.tool_calls)}"[:max_chars]
        )
    role = "tool" if isinstance(message, ToolResultMessage) else str(message.__struct_config__.tag)
    return PreviewItem(role=role, text=text[:max_chars])


def _keep_last(path: Path, max_lines: int) -> tuple[str | None, int]:
    """Cut the file to its header and last lines. A hard link archives it first, so a crash loses nothing."""
    if not path.exists():
        return None, 0
    with path.open("rb") as file:
        spans = line_spans(file)
        _, header_end = next(spans, (0, 0))
        last = deque(spans, max_lines + 1)
        if len(last) <= max_lines:
            return None, len(last)
        file.seek(last.popleft()[1])
        os.link(path, archived := archive_name(path, "bak"))
        header = os.pread(file.fileno(), header_end, 0)
        write_atomic(path, chain([header], iter(lambda: file.read(2**16), b"")))
    return str(archived), len(last)
