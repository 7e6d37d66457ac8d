"""`memory_search` and `memory_get`: the notes in a workplace, read only through its executor."""

import hashlib
import posixpath
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import trio

from clawtrio.config import resolve_agent
from clawtrio.tools.memory.index import FORMAT, Passage, find
from clawtrio.tools.memory.notes import list_notes, read_note
from clawtrio.tools.memory.text import note_lines
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError

DEFAULT_RESULTS = 6
MAX_RESULTS = 50
MAX_QUERY_CHARACTERS = 1000
MAX_GET_CHARACTERS = 50_000
MAX_SECONDS = 120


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
    """Provides the two tools. An agent's searches run one at a time, since they update its index."""

    def __init__(self) -> None:
        self._agent_locks: defaultdict[str, trio.Lock] = defaultdict(trio.Lock)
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
        with trio.move_on_after(MAX_SECONDS):
            async with self._agent_locks[agent.id]:
                notes, skipped = await list_notes(context.place)
                limit = min(max(wanted, 1), MAX_RESULTS)
                passages = await find(
                    _index_file(context), context.place, notes, arguments.query, limit, skipped
                )
                return Found(passages, skipped[:10])
        raise ToolError("The notes are still being indexed. Search again to continue.")


def _enabled(context: Context) -> bool:
    own = resolve_agent(context.config, context.caller.agent_id).entry.memory_search.enabled
    return (context.config.agents.defaults.memory_search.enabled if own is None else own) is not False


def _index_file(context: Context) -> Path:
    place, caller = context.place, context.caller
    # Every sandbox calls its folder by the same name, so only the session tells them apart.
    identity = (FORMAT, place.workdir, place.workspace_access, place.sandboxed and caller.session_key)
    name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
    return context.config.paths.state_dir / "agents" / caller.agent_id / "memory-index" / f"{name}.sqlite"


async def _get(context: Context, arguments: GetArguments) -> str:
    place = context.place
    name = posixpath.relpath(posixpath.join(place.workdir, arguments.path.strip()), place.workdir)
    # The listing follows no link, so being in it proves that the file is a note.
    notes, skipped = await list_notes(place)
    if name not in notes:
        why = next((reason for reason in skipped if reason.startswith(f"{name}:")), None)
        raise ToolError(why or f"There is no note {name}. Notes are MEMORY.md, memory.md and memory/**.md.")
    lines = await trio.to_thread.run_sync(note_lines, await read_note(place, notes[name]))
    start = max(arguments.first or 1, 1) - 1
    if start and start >= len(lines):
        raise ToolError(f"{name} has only {len(lines)} lines.")
    text = "\n".join(lines[start : start + max(arguments.lines or len(lines), 1)])
    if len(text) <= MAX_GET_CHARACTERS:
        return text or "[Empty.]"
    text = text[:MAX_GET_CHARACTERS]
    following = start + max(text.count("\n"), 1) + 1
    return f"{text}\n[Cut. Continue with from={following}.]"
