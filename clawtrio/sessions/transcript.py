"""The part of each conversation that a model still sees, kept in memory while it is in use.

Memory changes only after the file has, so a crash leaves what `transcript_file` describes and a
failed write leaves memory as it was. A write that has begun is finished even when cancelled.
On a full or read-only disk it waits, and tries again.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.batching import queued_write
from clawtrio.conversation import Message, Text, UserMessage
from clawtrio.files import Stamp, file_stamp, is_disk_fault, make_directory
from clawtrio.sessions.transcript_file import (
    append_lines,
    read_chain,
    read_recent,
    repair_tail,
    sync_with_name,
)
from clawtrio.sessions.transcript_lines import (
    Header,
    Line,
    as_stored,
    decode_line,
    decode_message,
    encode_header,
    encode_line,
    new_entry_id,
)

__all__ = [
    "Entry",
    "Transcript",
    "Transcripts",
    "new_entry_id",
    "read_recent",
    "summary_messages",
]

log = logging.getLogger(__name__)

MAX_RETRY_SECONDS = 16
MAX_TEXT_BYTES = 6 * 2**20
# A longer write is synced at once, as that costs the disk less than a copy of it.
MAX_LOGGED_BYTES = 32 * 2**10
# A file up to this size is read in milliseconds, so it shares a thread with others.
MAX_SHORT_BYTES = 256 * 2**10

# Takes a file, and the offset and bytes of lines that it has been given, to make them durable.
LogLines = Callable[[Path, int, bytes], None]


class Entry(msgspec.Struct, frozen=True):
    """One message of a transcript, with its line's id and the turn that wrote it."""

    message: Message
    id: str = msgspec.field(default_factory=new_entry_id)
    turn: str | None = None
    # It is set once the entry is in the file.
    text_bytes: int = 0


class _State(msgspec.Struct, frozen=True):
    """What is in memory of a transcript. Each write replaces it whole."""

    entries: tuple[Entry, ...] = ()
    summary: str | None = None
    # How many of the entries were written before the summary.
    kept: int = 0
    # The id of the last line, which is the parent of the next.
    leaf: str | None = None
    stamp: Stamp | None = None
    text_bytes: int = 0
    # The entries' messages, after the summary's.
    messages: tuple[Message, ...] = ()


class _Unsynced(NamedTuple):
    """Lines that a write left unsynced, and their offset in the file."""

    start: int
    lines: bytes


class Transcript:
    """One session's conversation: its JSONL file, and the recent part of that in memory."""

    def __init__(self, path: Path, header: Header, log_lines: LogLines) -> None:
        self.path = path
        self.folder = path.parent
        # Why it is waiting for the disk.
        self.problem: str | None = None
        self.on_problem: Callable[[], None] = lambda: None
        # Called with the length of each such wait, before it begins.
        self.on_delay: Callable[[float], None] = lambda seconds: None
        # Written beside each user's message, so that a search knows whose turn it was: see `attribute`.
        self._attribution: dict[str, object] = {}
        # The bytes that it holds in memory.
        self.size = 0
        self._header = header
        self._log_lines = log_lines
        # Only the thread that works on the file replaces it, so writes need no lock.
        self._state = _State()
        self._loaded = False

    @property
    def entries(self) -> tuple[Entry, ...]:
        """What the summary does not cover, oldest first."""
        return self._state.entries

    @property
    def entries_since_compaction(self) -> tuple[Entry, ...]:
        return self._state.entries[self._state.kept :]

    @property
    def summary(self) -> str | None:
        return self._state.summary

    @property
    def messages(self) -> list[Message]:
        """The context as it stands, summary first."""
        return list(self._state.messages)

    @property
    def is_nearly_full(self) -> bool:
        """Whether the oldest entries will soon leave memory without a summary, unless it is compacted."""
        return self._state.text_bytes > MAX_TEXT_BYTES * 2 // 3

    def __contains__(self, entry_id: str) -> bool:
        return any(entry_id in (entry.id, entry.turn) for entry in self.entries)

    def attribute(self, home: str, origin: str, system_chars: int = 0) -> None:
        """Say whose the coming turn is, what began it, and how much of its first message is the gateway's."""
        self._attribution = {"home": home} if origin == "chat" else {"home": home, "origin": origin}
        if system_chars:
            self._attribution["systemChars"] = system_chars

    async def load(self) -> None:
        """Read the file, unless that has been done."""
        if not self._loaded:
            await self._update(self.folder, self._load_if_short)
        if not self._loaded:
            # A long file gets a queue of its own, or it would hold up the agent's other sessions.
            await self._update(self.path, self._load_blocking)

    async def sync(self) -> None:
        """Sync the file now: where no commit follows a write, or a kill may have left lines with no copy."""
        if self._state.stamp:
            await self._update(self.folder, self._sync_blocking)

    async def append(self, *messages: Message | Entry) -> None:
        """Return once they are in the file. They survive a power cut after the journal's next commit."""
        entries = [item if isinstance(item, Entry) else Entry(item) for item in messages]
        await self._write(
            [
                {"type": "message", "id": entry.id, "message": as_stored(entry.message)}
                | ({"turn": entry.turn} if entry.turn else {})
                | (self._attribution if isinstance(entry.message, UserMessage) else {})
                for entry in entries
            ]
        )

    async def append_note(self, kind: str, data: object) -> None:
        """Record something that no model is shown."""
        await self._write([{"type": "custom", "id": new_entry_id(), "customType": kind, "data": data}])

    async def append_compaction(self, summary: str, first_kept_id: str | None, tokens_before: int) -> None:
        """Let `summary` stand for all before `first_kept_id`, or for everything if that is None."""
        own_id = new_entry_id()
        fields = {"summary": summary, "firstKeptEntryId": first_kept_id or own_id}
        await self._write([{"type": "compaction", "id": own_id, **fields, "tokensBefore": tokens_before}])

    async def _write(self, records: Sequence[dict[str, Any]]) -> None:
        if records:
            await self._update(self.folder, lambda: self._write_blocking(records))

    async def _update(self, queue: Path, blocking: Callable[[], _Unsynced | None]) -> None:
        """Run `blocking` and log the lines that it returns, retrying while the disk is full or read-only.

        Giving up would throw away an answer that was paid for, or the result of a tool.
        """
        delay = 0.5
        try:
            while True:
                try:
                    if unsynced := await queued_write(queue, blocking):
                        self._log_lines(self.path, *unsynced)
                    return
                except OSError as error:
                    if not is_disk_fault(error):
                        raise
                    if not self.problem:
                        self.problem = f"{self.path} cannot be written ({error.strerror}). Check the disk."
                        log.error("%s Until then, its turn waits.", self.problem)
                        self.on_problem()
                self.on_delay(delay)
                await trio.sleep(delay)
                delay = min(2 * delay, MAX_RETRY_SECONDS)
        finally:
            self.problem = None

    def _keep(self, state: _State) -> None:
        self._state, self._loaded = state, True
        self.size = state.text_bytes + len(state.summary or "")

    def _load_if_short(self) -> None:
        if not (stamp := file_stamp(self.path, strict=True)) or stamp.size <= MAX_SHORT_BYTES:
            self._load_blocking()

    def _load_blocking(self) -> None:
        if not self._loaded:
            self._keep(_load(self.path))

    def _sync_blocking(self) -> None:
        with suppress(FileNotFoundError):
            sync_with_name(self.path)

    def _write_blocking(self, records: Sequence[dict[str, Any]]) -> _Unsynced | None:
        state = self._state
        if was_changed := file_stamp(self.path, strict=True) != state.stamp:
            state = _load(self.path)
            # A disk that turned read-only in mid-write kept part of that write, so skip those records.
            written = {state.leaf, *(entry.id for entry in state.entries)}
            records = [record for record in records if record["id"] not in written]
        parents = [state.leaf, *(record["id"] for record in records)]
        lines = [encode_line(record, parent) for record, parent in zip(records, parents, strict=False)]
        content = b"".join(lines)
        if not (start := state.stamp.size if state.stamp else 0):
            make_directory(self.folder)
            content = encode_header(self._header) + content
        syncs = was_changed or len(content) > MAX_LOGGED_BYTES
        stamp = append_lines(self.path, [content], sync=syncs)
        if any(record["type"] == "compaction" for record in records):
            self._keep(_load(self.path))
        else:
            # Decoding what was written keeps memory the same as what a restart would read.
            added = [
                entry
                for raw in lines
                if (line := decode_line(raw)) and (entry := _entry(self.path, line, len(raw)))
            ]
            self._keep(_extended(replace(state, leaf=parents[-1], stamp=stamp), added))
        return None if syncs else _Unsynced(start, content)


class Transcripts:
    """A cache of the most recently used transcripts. One that is in use is never opened twice."""

    def __init__(self, log_lines: LogLines, max_bytes: int = 4 * 2**20, max_count: int = 64) -> None:
        self._log_lines = log_lines
        # Called when a transcript begins to wait for the disk.
        self.on_problem: Callable[[], None] = lambda: None
        self._max_bytes = max_bytes
        self._max_count = max_count
        # Oldest first, by session key, so that a session's new transcript displaces its ended one.
        self._recent: dict[str | Path, Transcript] = {}
        self._alive: WeakValueDictionary[Path, Transcript] = WeakValueDictionary()

    @property
    def problem(self) -> str | None:
        return next((each.problem for each in self._alive.values() if each.problem), None)

    async def open(self, path: Path, session_id: str, cwd: str | Path, key: str | None = None) -> Transcript:
        """All but `path` go into the header, if the first append has to create the file."""
        transcript = self._alive.get(path)
        if transcript is None:
            transcript = self._alive[path] = Transcript(
                path, Header(session_id, str(cwd), key), self._log_lines
            )
            transcript.on_problem = self.on_problem
        await transcript.load()
        self._recent.pop(key or path, None)
        self._recent[key or path] = transcript
        size = sum([recent.size for recent in self._recent.values()])
        while len(self._recent) > 1 and (size > self._max_bytes or len(self._recent) > self._max_count):
            size -= self._recent.pop(next(iter(self._recent))).size
        return transcript

    def free_idle(self) -> None:
        """Free all that are not in use. Each is read again for its next turn."""
        self._recent.clear()

    def forget(self, path: Path) -> None:
        """Free a transcript whose session has ended, or whose file was changed or removed."""
        self._recent = {key: each for key, each in self._recent.items() if each.path != path}
        self._alive.pop(path, None)


def summary_messages(summary: str | None) -> list[Message]:
    heading = "[Summary of the conversation before this point]"
    return [UserMessage((Text(f"{heading}\n{summary}"),), 0)] if summary else []


def _load(path: Path) -> _State:
    if (stamp := file_stamp(path, strict=True)) is None:
        return _State()
    if repair_tail(path):
        stamp = file_stamp(path, strict=True)
    leaf: str | None = None
    compaction: Line | None = None
    since_compaction = 0

    def newest_first() -> Iterator[Entry]:
        nonlocal leaf, compaction, since_compaction
        for line, size in read_chain(path):
            leaf = leaf or line.id
            if line.type == "compaction" and compaction is None:
                compaction = line
            elif entry := _entry(path, line, size):
                since_compaction += compaction is None
                yield entry
            if compaction and compaction.first_kept_entry_id in (line.id, None):
                return

    entries = _within_limits(newest_first())
    summary = compaction.summary if compaction else None
    return _extended(_State((), summary, max(0, len(entries) - since_compaction), leaf, stamp), entries)


def _entry(path: Path, line: Line, size: int) -> Entry | None:
    message = decode_message(line, path)
    return Entry(message, line.id or new_entry_id(), line.turn, size) if message else None


def _extended(state: _State, added: Sequence[Entry]) -> _State:
    entries = (*state.entries, *added)
    text_bytes = state.text_bytes + sum(entry.text_bytes for entry in added)
    if text_bytes > MAX_TEXT_BYTES:
        within = _within_limits(reversed(entries))
        state = replace(state, kept=max(0, state.kept - len(entries) + len(within)))
        entries = tuple(within)
        text_bytes = sum(entry.text_bytes for entry in entries)
    messages = (*summary_messages(state.summary), *[entry.message for entry in entries])
    return replace(state, entries=entries, text_bytes=text_bytes, messages=messages)


def _within_limits(newest_first: Iterable[Entry]) -> list[Entry]:
    """Oldest first."""
    entries: list[Entry] = []
    text_bytes = 0
    for entry in newest_first:
        if text_bytes and text_bytes + entry.text_bytes > MAX_TEXT_BYTES:
            break
        entries.append(entry)
        text_bytes += entry.text_bytes
    return entries[::-1]
