"""Which files a seat may search, and which index holds each. File access blocks.

Each home has an index of its own, so a search cannot return what its seat may not read.
"""

import hashlib
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import BinaryIO
from zoneinfo import ZoneInfo

import msgspec

from clawtrio.config import Agent, Config, resolve_agent
from clawtrio.config.schema.agents import MemorySearch
from clawtrio.journal.sessions_file import read_entries
from clawtrio.media.session_files import TEXT_SUFFIX, text_path
from clawtrio.people.folders import INBOUND
from clawtrio.people.household import Household
from clawtrio.person import Seat
from clawtrio.ports import Spending, Workplace
from clawtrio.recall.conversations import IsOwn, is_direct_chat
from clawtrio.recall.ownership import Ownership
from clawtrio.recall.writers import EarlierWriters
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import transcript_name
from clawtrio.sessions.transcript_file import read_header
from clawtrio.tools.memory import memory_settings
from clawtrio.tools.memory.notes import Notes

INDEX_FOLDER = "memory-index"
INDEX_SUFFIX = ".2.sqlite"
# The start of the paths that only `memory_get` knows.
CONVERSATIONS, DOCUMENTS = "conversations/", "documents/"
SOURCES = {"memory": "Notes", "sessions": "Conversations", "documents": "Documents"}
_UNLISTED = 'memorySearch.sources lacks "%s".'

# A file's size, and the time of its last change in nanoseconds.
Version = tuple[int, int]


class Searcher(msgspec.Struct, frozen=True):
    """For whom a search runs."""

    household: Household
    agent_id: str
    seat: Seat
    # Pays for a provider's embeddings.
    spending: Spending | None = None
    # Of a turn: where its tools act, and its session, whose unanswered question is no result.
    place: Workplace | None = None
    session_key: str = ""

    @property
    def config(self) -> Config:
        return self.household.config

    @property
    def agent(self) -> Agent:
        return resolve_agent(self.config, self.agent_id)

    @property
    def settings(self) -> MemorySearch:
        return memory_settings(self.config, self.agent_id)

    @property
    def sources(self) -> set[str]:
        settings = self.settings
        chosen = set[str](settings.sources or SOURCES)
        return chosen - {"sessions"} if settings.experimental.session_memory is False else chosen

    @property
    def unsearched(self) -> list[str]:
        """A sentence for each source that a setting leaves out."""
        listed, searched = self.settings.sources or SOURCES, self.sources
        return [
            f"{what} are not searched: "
            + ("memorySearch.experimental.sessionMemory is false." if name in listed else _UNLISTED % name)
            for name, what in SOURCES.items()
            if name not in searched
        ]

    @property
    def zone(self) -> tzinfo | None:
        """None for the host's. A turn reports a name that is no time zone."""
        with suppress(ValueError, KeyError, OSError):
            return ZoneInfo(self.household.time_zone(self.seat.person) or "")
        return None


class Transcripts:
    """An agent's transcripts, as one seat may read them."""

    def __init__(self, searcher: Searcher) -> None:
        self._agent = searcher.agent
        self.folder = self._agent.sessions_dir
        self.ownership = Ownership(
            searcher.household, searcher.agent_id, searcher.seat, EarlierWriters(self.folder)
        )

    def names(self) -> set[str]:
        with suppress(OSError):
            names = os.listdir(self.folder)  # noqa: PTH208 (a Path costs more than the call)
            return {name for name in names if name.endswith(".jsonl") and name.isprintable()}
        return set()

    def key_of(self, name: str) -> SessionKey | None:
        header = read_header(self.folder / name)
        text = (header and header.session_key) or self._current.get(name)
        return SessionKey.parse(text) if text else None

    @contextmanager
    def opened(self, name: str) -> Iterator[tuple[BinaryIO, SessionKey | None, IsOwn]]:
        """The file, its session's key, and the test of whether a turn is the seat's."""
        with (self.folder / name).open("rb") as file:
            key = self.key_of(name)
            may = self.ownership.may_have_turns(key)
            is_unnamed = key is None and self._has_unnamed and is_direct_chat(file)
            yield file, key, lambda *turn: may and self.ownership.has_turn(key, is_unnamed, *turn)

    @cached_property
    def _current(self) -> dict[str, str]:
        """Clawdbot's transcripts hold no key. That of a session's current one is in `sessions.json`."""
        with suppress(OSError):
            entries = read_entries(self._agent.sessions_file)
            return {transcript_name(key, entry): key for key, (entry, _) in entries.items()}
        return {}

    @cached_property
    def _has_unnamed(self) -> bool:
        keys = {name: SessionKey.parse(key) for name, key in self._current.items()}
        headers = {key: read_header(self.folder / name) for name, key in keys.items() if key.kind == "dm"}
        return self.ownership.has_unnamed({key: bool(h and not h.session_key) for key, h in headers.items()})


class Corpus(msgspec.Struct, frozen=True):
    """The files of one index. Each is known there by its path, less `prefix`."""

    index: Path
    notes: tuple[Notes, ...]
    # Put before a path, it gives the one that the turn's tools know.
    prefix: str = ""
    attachments: tuple[Path, ...] = ()
    transcripts: Transcripts | None = None

    @property
    def is_shared(self) -> bool:
        return any(each.is_shared for each in self.notes)

    def listing(self) -> tuple[dict[str, Version], list[str]]:
        """The notes and documents, and what was left out."""
        found: dict[str, Version] = {}
        skipped: list[str] = []
        for notes in self.notes:
            files, left_out = notes.listing()
            start = notes.prefix.removeprefix(self.prefix)
            found |= {start + name: (file.size, file.modified_ns) for name, file in files.items()}
            skipped += left_out
        for folder in reversed(self.attachments):
            found |= _documents(folder)
        return found, skipped

    def without_text(self, name: str) -> Path | None:
        """The received file of this name, unless its text is saved."""
        files = (folder / name[:240] for folder in self.attachments)
        plain = (file for file in files if os.path.isfile(file) and not file.is_symlink())  # noqa: PTH113
        return next((file for file in plain if not os.path.lexists(text_path(file))), None)

    def read(self, path: str) -> bytes:
        """A note or a document that `listing` gave."""
        if self.attachments and path.startswith(DOCUMENTS):
            for folder in self.attachments:
                with suppress(FileNotFoundError):
                    return Notes(folder, DOCUMENTS).read(path.removeprefix(DOCUMENTS))
        for notes in self.notes:
            if name := notes.name_of(self.prefix + path):
                return notes.read(name)
        raise FileNotFoundError(2, "It has been deleted")


def corpora(searcher: Searcher) -> list[Corpus]:
    """All that may be searched. The seat's own comes first."""
    seat, place, sources = searcher.seat, searcher.place, searcher.sources
    state_dir, has_notes = searcher.config.paths.state_dir, "memory" in sources
    keeper = (seat.store or state_dir / "agents" / searcher.agent_id) / INDEX_FOLDER
    earlier = [folder for folder in seat.earlier_folders if folder.name != INBOUND]
    inbound = [folder for folder in seat.earlier_folders if folder.name == INBOUND]
    found = [
        Corpus(
            # A store moves with its person. An agent's own folder serves one holder after another.
            keeper / index_name("" if seat.store else seat.home),
            (Notes(seat.folder), *(Notes(each, f"{each}/") for each in earlier)) if has_notes else (),
            attachments=(seat.attachments, *inbound) if "documents" in sources else (),
            transcripts=Transcripts(searcher) if "sessions" in sources else None,
        )
    ]
    if has_notes and seat.shared and not seat.is_group:
        prefix = f"{(place and place.household) or seat.shared}/"
        notes = Notes(seat.shared, prefix, is_shared=True)
        found.append(Corpus(state_dir / INDEX_FOLDER / index_name(""), (notes,), prefix))
    if has_notes and place and place.scratch:
        # A sandbox's commands write their notes to its scratch folder.
        prefix = posixpath.join(place.workdir, "")
        found.append(Corpus(keeper / index_name(str(place.scratch)), (Notes(place.scratch, prefix),), prefix))
    return found


def index_name(subject: str) -> str:
    return hashlib.sha256(subject.encode(errors="replace")).hexdigest()[:32] + INDEX_SUFFIX


def _documents(folder: Path) -> dict[str, Version]:
    """The text of each received file that is still there."""
    found = {}
    with suppress(OSError), os.scandir(folder) as listed:
        entries = {entry.name: entry for entry in listed}
        for name, entry in entries.items():
            if (
                name.endswith(TEXT_SUFFIX)
                and name.removesuffix(TEXT_SUFFIX) in entries
                and name.isprintable()
            ):
                with suppress(OSError):
                    status = entry.stat(follow_symlinks=False)
                    found[DOCUMENTS + name] = (status.st_size, status.st_mtime_ns)
    return found
