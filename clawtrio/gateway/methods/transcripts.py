"""Transcripts as clients are shown them. Reading blocks."""

from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from clawtrio.agent.said import as_shown
from clawtrio.clock import iso, now_ms
from clawtrio.config import Agent
from clawtrio.conversation import Image, Message, Text, UserMessage
from clawtrio.runtime.turn.user_message import without_time
from clawtrio.sessions.entry import SessionEntry, transcript_name
from clawtrio.sessions.transcript_file import read_backwards


def transcript_path(agent: Agent, key: str, entry: SessionEntry) -> Path:
    return agent.sessions_dir / transcript_name(key, entry)


def archive_name(path: Path, reason: str) -> Path:
    return path.with_name(f"{path.name}.{reason}.{iso(now_ms()).replace(':', '-')}")


def newest_first(path: Path, limit: int) -> Iterator[Message]:
    """The messages are read lazily, so that a caller holds only those that it keeps."""
    return map(_without_time_note, read_backwards(path, limit))


def latest_shown(path: Path, limit: int) -> list[Message]:
    """The last messages, oldest first, with the words that the chat got and no pictures."""
    messages = [
        replace(message, content=tuple(part for part in message.content if not isinstance(part, Image)))
        for message in newest_first(path, limit)
    ]
    return list(as_shown(reversed(messages)))


def _without_time_note(message: Message) -> Message:
    """The message without the time of day, which was added for the model."""
    if not isinstance(message, UserMessage):
        return message
    parts = (Text(without_time(part.text)) if isinstance(part, Text) else part for part in message.content)
    return replace(message, content=tuple(parts))
