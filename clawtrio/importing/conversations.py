"""An agent's conversations: their entries, their transcripts, and the files sent there."""

import re
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.config.channel_type import channel_type
from clawtrio.errors import UserError
from clawtrio.files import make_directory
from clawtrio.importing.move import Move
from clawtrio.importing.shared_session import divide
from clawtrio.importing.source import NEWEST_RELEASE, items, section
from clawtrio.importing.stage import copy_file
from clawtrio.importing.stores import Store, Transcript, our_key
from clawtrio.importing.transcripts import Converter, UnknownFormat, derived_id
from clawtrio.journal.sessions_file import split_entry
from clawtrio.people.folders import INBOUND, holder_attachments, store_of
from clawtrio.people.household import Household, sender_id
from clawtrio.registry import CHANNELS
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

_LABEL = re.compile(r"^Conversation info \(untrusted metadata\):\n```json\n([^`]{1,4000})\n```", re.MULTILINE)
_SAFE_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
# OpenClaw's counts describe its own prompt, and the rest are ours to set.
_NOT_TAKEN = ("sessionFile", "home", "contextTokens", "inputTokens", "outputTokens", "totalTokens")
_ROUTE = {"lastChannel": "channel", "lastTo": "to", "lastAccountId": "accountId", "lastThreadId": "threadId"}


class Conversations:
    def __init__(self, move: Move, household: Household, agent_id: str, store: Store) -> None:
        self._move = move
        self._household = household
        self._agent_id = agent_id
        self._store = store
        self._keys: dict[str, str] = {}
        self.entries: dict[str, SessionEntry] = {}

    def bring(self) -> None:
        self._read_entries()
        make_directory(folder := self._move.stage.folder / "agents" / self._agent_id / "sessions")
        last_ids, nobodys = {}, 0
        for transcript in self._store.transcripts():
            skipped, key = self._store.skipped, self._key_of(transcript)
            self._store.skipped = skipped  # Finding the key may have read the same lines.
            is_main = key and self._household.is_main(SessionKey.parse(key))
            converter = Converter(folder, key, partial(self._attach, key), self._home_of if is_main else None)
            own_id = _safe(transcript.session_id, transcript.archive)
            try:
                last_ids[own_id] = converter.convert(own_id, self._store.events(transcript))
            except UnknownFormat:
                raise UserError(
                    f"The transcript {transcript.session_id} of agent {self._agent_id} is in a format later "
                    f"than OpenClaw {NEWEST_RELEASE}'s. Nothing was imported. Upgrade clawtrio."
                ) from None
            nobodys += key is None and converter.files
            self._move.report.count("transcripts", converter.files)
            self._move.report.count("messages", converter.messages)
        for key, entry in self.entries.items():
            last = last_ids.get(own_id := _safe(entry.session_id), own_id)
            self.entries[key] = replace(entry, session_id=last, session_file=f"{last}.jsonl")
        self._divide_main(folder)
        self._move.report.count("conversations", len(self.entries))
        if nobodys:
            self._move.report.notes.append(
                f"Earlier transcripts of agent {self._agent_id} that do not say whose they are: {nobodys}. "
                f"They are in {self._move.stage.final(folder)}, and are in nobody's history."
            )
        if self._store.skipped:
            self._move.report.left_behind.append(
                f"Damaged or huge lines in transcripts of agent {self._agent_id}: {self._store.skipped}."
            )

    def _divide_main(self, folder: Path) -> None:
        household, agent_id = self._household, self._agent_id
        keys = map(SessionKey.parse, self.entries)
        main = next((key.text for key in keys if household.is_main(key) and key.thread is None), None)
        if main and (parts := divide(household, agent_id, folder, self.entries[main], main)):
            # Someone who also has a session of their own goes on there, and their part is its history.
            self.entries = parts | self.entries
            self._move.report.notes.append(
                f"Several people shared one conversation with agent {agent_id}. Each goes on with their own "
                "part of it. 'clawtrio config set session.dmScope main' has them share one again."
            )

    def _read_entries(self) -> None:
        """Of several that have one key with us, the newest goes on, and the others are its history."""
        found = [(key, entry) for key, fields in self._store.entries.items() if (entry := _entry(fields))]
        taken = {our_key(self._agent_id, key) for key, _ in found}
        for theirs, entry in sorted(found, key=lambda each: each[1].updated_at):
            key = our_key(self._agent_id, theirs)
            if (routed := self._as_routed(key, entry)) not in taken:
                taken.add(key := routed)
            self._keys[theirs] = key
            if SessionKey.parse(key).agent_id == self._agent_id and not self._is_restricted(theirs, key):
                self.entries[key] = entry
                if self._store.entries[theirs].get("status") == "running":
                    self._move.report.left_behind.append(
                        f"The answer that OpenClaw was writing in {key}. Its question is in the "
                        "conversation, and the model sees it with the next message there."
                    )

    def _as_routed(self, key: str, entry: SessionEntry) -> str:
        """With no `dmScope`, OpenClaw gives some accounts' direct chats keys that we never make."""
        parsed, household = SessionKey.parse(key), self._household
        if household.config.session.dm_scope or parsed.kind != "dm" or parsed.channel not in CHANNELS:
            return key
        account = entry.last_account_id or "default"
        return household.session_key(
            self._agent_id, parsed.channel or "", account, "dm", parsed.peer, parsed.thread
        )

    def _is_restricted(self, theirs: str, key: str) -> bool:
        """Such a session is only history. A chat's is refused, since it would start anew, unrestricted."""
        fields, parsed = self._store.entries[theirs], SessionKey.parse(key)
        limits = [name for name in ("toolOverrides", "sandbox") if fields.get(name)]
        limits += ["permissionMode"] if fields.get("permissionMode") not in (None, "full") else []
        if limits and (parsed.peer or self._household.is_main(parsed)):
            raise UserError(
                f"The session {theirs} has a restriction, {limits[0]}, that clawtrio cannot apply. Nothing "
                "was imported. Lift it in OpenClaw, and restrict the agent with tools.deny or sandbox."
            )
        if limits:
            self._move.report.notes.append(
                f"The session {theirs} has its own {limits[0]}, so it is only history."
            )
        return bool(limits)

    def _key_of(self, transcript: Transcript) -> str | None:
        if not (theirs := transcript.key or self._key_from_trace(transcript)):
            return self._key_from_labels(transcript)
        return self._keys.get(theirs) or our_key(self._agent_id, theirs)

    def _key_from_trace(self, transcript: Transcript) -> str | None:
        """The trace beside an earlier transcript names its session."""
        if not transcript.file:
            return None
        trace = transcript.file.with_name(f"{transcript.file.name.partition('.jsonl')[0]}.trajectory.jsonl")
        events = self._store.events(transcript._replace(file=trace)) if trace.is_file() else iter(())
        key = next(events, {}).get("sessionKey")
        return key if isinstance(key, str) else None

    def _key_from_labels(self, transcript: Transcript) -> str | None:
        """Releases without traces put the sender before each message. All must be of one direct chat."""
        senders = set()
        for event in self._store.events(transcript):
            message = section(event, "message")
            parts = items(message.get("content")) or [{"text": message.get("content")}]
            if message.get("role") == "user" and (found := _LABEL.search(str(section(parts[0]).get("text")))):
                try:
                    label = jsonio.loads_object(found[1])
                except ValueError:
                    return None
                if any("group" in name for name, value in label.items() if value):
                    return None
                senders.add(str(label.get("sender_id")))
        keys = [
            key
            for key, entry in self.entries.items()
            if entry.chat_type == "direct"
            and (chat := entry.last_address)
            and not SessionKey.parse(key).thread
            and senders == {channel_type(chat.channel).dm_person(chat)}
        ]
        return keys[0] if len(keys) == 1 else None

    def _home_of(self, channel: str, own_id: str) -> str:
        return self._household.home_of(sender_id(channel, own_id))

    def _attach(self, key: str | None, sender: str | None, stored: str) -> str | None:
        """Text can name any path, so only a file that OpenClaw had received is taken."""
        move, config = self._move, self._household.config
        if stored.startswith("media://"):
            stored = str(move.source.folder / "media" / unquote(stored.removeprefix("media://")))
        try:
            file = move.source.locate(stored).file
            real, inbound = file.resolve(), (move.source.folder / "media/inbound").resolve()
            if not (key and real.is_file() and (real.parent == inbound or "/media/inbound/" in str(real))):
                return None
        except (OSError, ValueError):
            return None
        person = self._household.person(sender or "")
        home = person.home if person else self._household.home_of_session(SessionKey.parse(key), None)
        folder = holder_attachments(config, self._agent_id)
        if home and home != self._household.workspace_home(self._agent_id):
            folder = store_of(config, self._agent_id, home) / INBOUND
        if not (copy := folder / file.name).exists():
            copy_file(file, copy)
            move.report.count("attachments")
        move.placed.add(file)
        return str(move.stage.final(copy))


def _entry(fields: dict[str, Any]) -> SessionEntry | None:
    route = section(fields, "delivery", "context") or section(fields, "deliveryContext")
    taken = {name: value for name, value in fields.items() if name not in _NOT_TAKEN}
    taken |= {ours: route[theirs] for ours, theirs in _ROUTE.items() if route.get(theirs) is not None}
    taken |= {"deliveryContext": route or None, "lastHeardAt": fields.get("lastInteractionAt")}
    if taken.get("lastChannel") not in list(CHANNELS):
        taken = {name: value for name, value in taken.items() if name not in (*_ROUTE, "deliveryContext")}
    # OpenClaw also stores a fallback that it took by itself as an override.
    if fields.get("modelOverrideSource") == "auto":
        taken |= {"modelOverride": None, "providerOverride": None}
    split = split_entry({"channel": taken.get("lastChannel")} | taken) if fields["sessionId"] else None
    return split[0] if split else None


def _safe(session_id: str, archive: str | None = None) -> str:
    """An id becomes a file's name."""
    return (
        session_id
        if _SAFE_ID.fullmatch(session_id) and not archive
        else derived_id(session_id, archive or "")
    )
