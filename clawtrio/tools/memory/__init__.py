"""`memory_search` and `memory_get`: the seat's notes, read by the gateway also for a sandboxed session.

Each folder has an index of its own, so a search cannot return what its seat may not read.
"""

import hashlib
import posixpath
from itertools import zip_longest
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import msgspec
import trio

from clawtrio.config import Config, resolve_agent
from clawtrio.tools.memory.index import FORMAT, Matches, Passage, find
from clawtrio.tools.memory.notes import Notes, shared_notes
from clawtrio.tools.memory.text import note_lines
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError

DEFAULT_RESULTS = 6
MAX_RESULTS = 50
MAX_QUERY_CHARACTERS = 1000
MAX_GET_CHARACTERS = 50_000
MAX_SECONDS = 120
MAX_OPEN_INDEXES = 4


class SearchArguments(Arguments, frozen=True):
    query: str
    max_results: int | None = None


class GetArguments(Arguments, frozen=True):
    path: str
    first: int | None = msgspec.field(default=None, name="from")
    lines: int | None = None


class Found(msgspec.Struct, frozen=True, omit_defaults=True):
    results: list[Passage]
    # What was not searched, and why.
    skipped: list[str] = []


class Memory:
    """Provides the two tools. A home's searches run one at a time, since they update its index."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Path, trio.Lock] = WeakValueDictionary()
        self._open = trio.CapacityLimiter(MAX_OPEN_INDEXES)
        self.tools: tuple[Tool[Any], ...] = (
            Tool(
                "memory_search",
                "Find keywords in your notes (MEMORY.md, memory/).",
                SearchArguments,
                self._search,
                _enabled,
            ),
            Tool("memory_get", "Read lines of a note.", GetArguments, _get, _enabled),
        )

    async def _search(self, context: Context, arguments: SearchArguments) -> Found:
        if not 0 < len(arguments.query.strip()) <= MAX_QUERY_CHARACTERS:
            raise ToolError(f"Give a query of 1 to {MAX_QUERY_CHARACTERS:,} characters.")
        agent = resolve_agent(context.config, context.caller.agent_id)
        wanted = (
            arguments.max_results
            or agent.entry.memory_search.query.max_results
            or context.config.agents.defaults.memory_search.query.max_results
            or DEFAULT_RESULTS
        )
        limit = min(max(wanted, 1), MAX_RESULTS)
        skipped: list[str] = []
        with trio.move_on_after(MAX_SECONDS):
            found = [
                await self._find(_index_file(context, notes), notes, arguments.query, limit, skipped)
                for notes in _folders(context)
            ]
            # Scores of different indexes cannot be compared, so the folders take turns.
            best = [each for each in found if each.whole] or found
            ranks = zip_longest(*(each.passages for each in best))
            return Found([passage for rank in ranks for passage in rank if passage][:limit], skipped[:10])
        raise ToolError("The notes are still being indexed. Search again to continue.")

    async def _find(self, index: Path, notes: Notes, query: str, limit: int, skipped: list[str]) -> Matches:
        async with self._locks.setdefault(index.parent, trio.Lock()), self._open:
            files, left_out = await trio.to_thread.run_sync(notes.listing, abandon_on_cancel=True)
            skipped += left_out
            if not files and not await trio.Path(index).exists():
                return Matches([], False)
            found = await find(index, notes, files, query, limit, skipped)
        named = [msgspec.structs.replace(each, path=notes.prefix + each.path) for each in found.passages]
        return Matches(named, found.whole)


def is_enabled(config: Config, agent_id: str) -> bool:
    own = resolve_agent(config, agent_id).entry.memory_search.enabled
    return (config.agents.defaults.memory_search.enabled if own is None else own) is not False


def _enabled(context: Context) -> bool:
    return is_enabled(context.config, context.caller.agent_id)


def _folders(context: Context) -> list[Notes]:
    """All that the turn may search. The seat's own folder comes first."""
    seat, place = context.caller.seat, context.place
    # A sandbox's commands write their notes to its scratch folder.
    scratch = Notes(place.scratch, posixpath.join(place.workdir, "")) if place.scratch else None
    earlier = (Notes(folder, f"{folder}/") for folder in seat.earlier_folders)
    return list(filter(None, (Notes(seat.folder), shared_notes(seat, place), scratch, *earlier)))


def _index_file(context: Context, notes: Notes) -> Path:
    state_dir, caller = context.config.paths.state_dir, context.caller
    keeper = state_dir if notes.is_shared else caller.seat.store or state_dir / "agents" / caller.agent_id
    # Existing indexes are found again by this name, so what goes into it must not change.
    name = hashlib.sha256(repr((FORMAT, str(notes.folder), "rw", False)).encode()).hexdigest()[:32]
    return keeper / "memory-index" / f"{name}.sqlite"


async def _read(context: Context, given: str) -> tuple[str, bytes]:
    workdir = context.place.workdir
    path = posixpath.normpath(posixpath.join(workdir, given))
    relative = posixpath.relpath(path, workdir)
    own, *others = _folders(context)
    candidates = [(own, relative), *((notes, path) for notes in others)]
    # A scratch folder's note may have the name of one of the seat's own. A search gives its whole path.
    for notes, known_as in reversed(candidates) if posixpath.isabs(given) else candidates:
        if not (name := notes.name_of(known_as)):
            continue
        files, skipped = await trio.to_thread.run_sync(notes.listing, abandon_on_cancel=True)
        if name in files:
            return known_as, await trio.to_thread.run_sync(notes.read, name)
        if why := next((reason for reason in skipped if reason.startswith(f"{known_as}:")), None):
            raise ToolError(why)
    raise ToolError(f"There is no note {given}. Notes are MEMORY.md, memory.md and memory/**.md.")


async def _get(context: Context, arguments: GetArguments) -> str:
    name, content = await _read(context, arguments.path.strip())
    lines = await trio.to_thread.run_sync(note_lines, content)
    start = max(arguments.first or 1, 1) - 1
    if start and start >= len(lines):
        raise ToolError(f"{name} has only {len(lines)} lines.")
    text = "\n".join(lines[start : start + max(arguments.lines or len(lines), 1)])
    if len(text) <= MAX_GET_CHARACTERS:
        return text or "[Empty.]"
    text = text[:MAX_GET_CHARACTERS]
    following = start + max(text.count("\n"), 1) + 1
    return f"{text}\n[Cut. Continue with from={following}.]"
