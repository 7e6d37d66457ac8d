"""Turns one of OpenClaw's transcripts into ours, an event at a time.

OpenClaw's `/new` is an event inside a transcript, and ours begins a new file, so each reset starts one.
Its `leaf` event chooses a branch. We follow `parentId` from the last line, so a line that only points to the
branch has the same effect.
"""

import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from clawtrio import jsonio
from clawtrio.importing.source import items, section
from clawtrio.registry import CHANNELS
from clawtrio.session_key import SessionKey
from clawtrio.sessions.transcript_file import read_chain
from clawtrio.sessions.transcript_lines import VERSION

Event = dict[str, Any]
# Copies a received file to its person's folder, and returns its path there. None if it is gone.
# It first takes the sender's home, where the session is one that several people share.
Attach = Callable[[str | None, str], str | None]
# The home of a sender, by their channel and id.
HomeOf = Callable[[str, str], str]

NEWEST_VERSION = 4
MAX_KEPT_ON_RESET = 200
_NAMESPACE = uuid.UUID("6c0ed6d8-5d4e-4f0b-9a55-0d3c1b7e2a41")
_IN_CONVERSATION = frozenset(
    "message compaction reset branch_summary custom custom_message label session_info model_change "  # noqa: SIM905
    "thinking_level_change".split()
)
_MEDIA = re.compile(r"(?:media:/|/[^\s\]|]*/media)/inbound/[^\s\]|)]+")


class UnknownFormat(ValueError):
    pass


def derived_id(*parts: str) -> str:
    """A session id that is the same at each import."""
    return str(uuid.uuid5(_NAMESPACE, "/".join(parts)))


class Converter:
    """`home_of` is given for a session that several people share, so that each can search their own turns."""

    def __init__(self, folder: Path, key: str | None, attach: Attach, home_of: HomeOf | None) -> None:
        self._folder = folder
        self._key = key
        self._attach = attach
        self._home_of = home_of
        self._names_senders = bool(key and SessionKey.parse(key).is_group)
        self.messages = 0
        self.files = 0

    def convert(self, session_id: str, events: Iterable[Event]) -> str:
        """Returns the id of the last file, which is the conversation as it stands."""
        current = session_id
        header: Event = {}
        # The end of the conversation, and the line that OpenClaw would name as the next one's parent.
        leaf = tail = None
        with ExitStack() as opened:
            write: Callable[[bytes], object] | None = None
            for event in events:
                kind, own_id, parent = event.get("type"), event.get("id"), event.get("parentId", leaf)
                if kind == "session":
                    if not isinstance(version := event.get("version", 1), int) or version > NEWEST_VERSION:
                        raise UnknownFormat
                    header = event
                    continue
                if kind == "reset":
                    opened.close()
                    kept = self._kept(current, event.get("firstKeptEntryId")) if write else []
                    current = derived_id(session_id, str(own_id))
                    write = self._begin(opened, current, header | {"timestamp": event.get("timestamp")})
                    for line in kept:
                        write(line)
                    event = {"type": "custom", "customType": "reset", "id": own_id}
                    write(jsonio.dumps(event if kept else event | {"parentId": None}) + b"\n")
                    leaf = tail = own_id
                    continue
                if kind == "leaf":
                    parent, tail = event.get("targetId"), event.get("appendParentId") or event.get("targetId")
                    event = {"type": "custom", "customType": "branch", "id": own_id}
                elif not isinstance(kind, str) or kind not in _IN_CONVERSATION or event.get("appendMode"):
                    tail = own_id or tail
                    continue
                else:
                    follows = parent == tail or (parent is None and current != session_id)
                    parent, tail = leaf if follows else parent, own_id
                write = write or self._begin(opened, current, header)
                write(jsonio.dumps(self._line(event) | ({"parentId": parent} if own_id else {})) + b"\n")
                leaf = own_id
        return current

    def _begin(self, opened: ExitStack, session_id: str, header: Event) -> Callable[[bytes], object]:
        path = self._folder / f"{session_id}.jsonl"
        path.touch(mode=0o600)
        file = opened.enter_context(path.open("wb"))
        line = {"type": "session", "version": VERSION, "id": session_id, "timestamp": header.get("timestamp")}
        line |= {"cwd": str(header.get("cwd") or "")} | ({"sessionKey": self._key} if self._key else {})
        file.write(jsonio.dumps(line) + b"\n")
        self.files += 1
        return file.write

    def _kept(self, session_id: str, first_id: object) -> list[bytes]:
        """An automatic reset may keep the last few messages."""
        lines = []
        for line, _ in islice(read_chain(self._folder / f"{session_id}.jsonl"), MAX_KEPT_ON_RESET):
            if not first_id:
                break
            if line.type == "message":
                kept = {"type": "message", "id": line.id, "message": line.message}
                lines.append(jsonio.dumps(kept | ({"home": line.home} if line.home else {})) + b"\n")
            if line.id == first_id:
                return lines[::-1]
        return []

    def _line(self, event: Event) -> Event:
        message, kind = section(event, "message"), event["type"]
        if kind == "branch_summary" and event.get("summary"):
            message = {"role": "user", "content": f"[Summary of a branch that was left]\n{event['summary']}"}
        elif kind == "custom_message" and event.get("display"):
            message = {"role": "user", "content": event.get("content")}
        elif kind != "message":
            return event
        head: Event = {key: event[key] for key in ("id", "timestamp") if key in event}
        # OpenClaw shows no model these: copies of what it sent, and its own notes.
        if message.get("excludeFromContext") or message.get("model") in (
            "delivery-mirror",
            "gateway-injected",
        ):
            return {"type": "custom", **head, "customType": "not-in-context", "data": message}
        self.messages += 1
        if message.get("role") == "user":
            facts = section(message, "__openclaw")
            channel = section(facts, "transport").get("channel")
            if self._home_of and facts.get("senderId") and isinstance(channel, str) and channel in CHANNELS:
                head["home"] = self._home_of(channel, str(facts["senderId"]))
            elif kind == "branch_summary":
                head["origin"] = "system"
            elif message.get("content") == "[OpenClaw heartbeat poll]":
                head["origin"] = "heartbeat"
            message = message | {"content": list(self._user_parts(message, head.get("home")))}
        return {"type": "message", **head, "message": {k: v for k, v in message.items() if k != "__openclaw"}}

    def _user_parts(self, message: Event, home: str | None) -> Iterator[Any]:
        """OpenClaw keeps the sender and the files beside the text, and we keep them in it."""
        content, facts = message.get("content"), section(message, "__openclaw")
        attach = partial(self._attach, home)
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else items(content):
            if isinstance(text := section(part).get("text"), str):
                part = part | {"text": _MEDIA.sub(lambda found: attach(found[0]) or found[0], text)}
            yield part
        files = [
            (each.get("kind"), each.get("path") or each.get("url"))
            for each in map(section, items(facts.get("media")))
        ]
        files += [(None, path) for path in items(message.get("MediaPaths")) or [message.get("MediaPath")]]
        notes = [
            f"[{kind or 'file'} attached: {place}]"
            for kind, path in files
            if isinstance(path, str) and (place := attach(path))
        ]
        if self._names_senders and facts.get("senderId"):
            name = " ".join(re.sub(r"[\[\]()]", " ", str(facts.get("senderName") or "someone")[:80]).split())
            notes.append(f"[from: {name} ({facts['senderId']})]")
        if notes:
            yield {"type": "text", "text": "\n".join(notes)}
