"""`notes.*`: the caller's own notes and the household's, as the Memory view shows and changes them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
from trio.to_thread import run_sync

from clawtrio.agent.workspace import WorkspaceFile, is_starter
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.person import OWNER
from clawtrio.protocol import Name, Params, Shape
from clawtrio.recall.corpus import Searcher
from clawtrio.recall.ended import searcher_of
from clawtrio.recall.marking import Marked, mark_all
from clawtrio.tools.facts import browsing, facts, lists
from clawtrio.tools.facts.browsing import Kind, Line, NoteFile
from clawtrio.tools.facts.changes import Scope, read_note

PAGE_ROWS = 100
_NOT_THE_HOLDER = (
    "Someone else holds this agent. The notes in its workspace are theirs, and are not shown here."
)


class NotesParams(Params, frozen=True, kw_only=True):
    agent_id: Name | None = None


class NoteListParams(NotesParams, frozen=True, kw_only=True):
    note: Name | None = None
    search: Annotated[str, msgspec.Meta(max_length=1000)] = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=2**31)] = 0


class NoteAddParams(NotesParams, frozen=True, kw_only=True):
    text: str
    scope: Scope = "own"
    # The name of a list, which need not exist yet. Without it, the text is a fact.
    list: str | None = None


class LineParams(NotesParams, frozen=True, kw_only=True):
    note: Name
    line: Name


class CorrectParams(LineParams, frozen=True, kw_only=True):
    text: str


class TickParams(LineParams, frozen=True, kw_only=True):
    ticked: bool


class ListedLine(Shape, frozen=True, kw_only=True):
    id: str
    # In pieces. Every second piece is a match of the search.
    text: Marked
    heading: str = ""
    ticked: bool | None = None


class ListedNote(Shape, frozen=True, kw_only=True):
    id: str
    scope: Scope
    kind: Kind
    title: str
    # None for a note that is only named. `note` opens it.
    lines: list[ListedLine] | None = None
    problem: str | None = None


class Place(Shape, frozen=True, kw_only=True):
    """Where `notes.add` can put a line."""

    scope: Scope
    lists: list[str]


class NoteList(Shape, frozen=True, kw_only=True):
    notes: list[ListedNote]
    places: list[Place]
    # These count lines. A note that shows none counts as one.
    offset: int
    page_size: int
    total: int
    skipped: list[str]


class NoteChanged(Shape, frozen=True, kw_only=True):
    message: str


async def notes_list(call: ApiCall, params: NoteListParams) -> NoteList:
    searcher, search = _searcher(call, params), params.search.strip()
    with _explained():
        files, skipped = await run_sync(browsing.note_files, searcher.seat)
        chosen = await browsing.find_note(searcher.seat, params.note) if params.note else None
    if search:
        found = await call.gateway.memory.recall.find(searcher, search, "memory")
        paths, skipped = {each.path for each in found.results}, found.skipped
        notes = await run_sync(_matching, files, paths, search)
    elif chosen:
        notes = [await run_sync(_opened, chosen)]
    else:
        notes = await run_sync(_overview, files)
    if not (call.member or searcher.seat.holds):
        skipped.insert(0, _NOT_THE_HOLDER)
    total = sum(map(_row_count, notes))
    offset = min(params.offset, max(total - 1, 0) // PAGE_ROWS * PAGE_ROWS)
    places = [
        Place(scope=scope, lists=[e.title for e in files if (e.scope, e.kind) == (scope, "list")])
        for scope in browsing.scopes_of(searcher.seat)
    ]
    shown = list(_page(notes, offset))
    return NoteList(
        notes=shown, places=places, offset=offset, page_size=PAGE_ROWS, total=total, skipped=skipped[:10]
    )


async def notes_add(call: ApiCall, params: NoteAddParams) -> NoteChanged:
    if not call.member:
        await call.snapshot.keep_for_owner(call.session_key("main", params.agent_id).agent_id)
    seat = _searcher(call, params).seat
    with _explained():
        if params.list is None:
            kept = await facts.remember(seat, params.text, params.scope)
            return NoteChanged(message="Remembered." if kept.stored else "That was kept already.")
        listed = await lists.add(seat, params.scope, params.list, [params.text])
    return NoteChanged(message=f"{'Added to' if listed.done else 'That was already on'} {listed.name}.")


async def notes_correct(call: ApiCall, params: CorrectParams) -> NoteChanged:
    with _explained():
        file = await browsing.find_note(_searcher(call, params).seat, params.note)
        await browsing.correct_line(file, params.line, params.text)
    return NoteChanged(message="Corrected.")


async def notes_tick(call: ApiCall, params: TickParams) -> NoteChanged:
    with _explained():
        file = await browsing.find_note(_searcher(call, params).seat, params.note)
        await browsing.tick_line(file, params.line, ticked=params.ticked)
    return NoteChanged(message="Ticked." if params.ticked else "It is open again.")


async def notes_forget(call: ApiCall, params: LineParams) -> NoteChanged:
    seat = _searcher(call, params).seat
    with _explained():
        file = await browsing.find_note(seat, params.note)
        count = await browsing.forget_line(seat, file, params.line)
    if file.kind == "list":
        return NoteChanged(message=f"Removed from {file.title}.")
    done = "Forgotten." if count == 1 else f"Forgotten, in {count} notes."
    return NoteChanged(message=f"{done} A conversation in which it was said stays until you delete that.")


def _searcher(call: ApiCall, params: NotesParams) -> Searcher:
    """No parameter names a person, so the owner's client too gets only its own notes."""
    household, agent_id = call.snapshot.household, call.session_key("main", params.agent_id).agent_id
    return searcher_of(
        household, agent_id, member.person.home if (member := call.member) else household.home_of(OWNER)
    )


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"The note cannot be used: {error.strerror}. Check its file and the disk.") from None


def _named(file: NoteFile, lines: list[ListedLine] | None = None, problem: str | None = None) -> ListedNote:
    return ListedNote(
        id=file.id, scope=file.scope, kind=file.kind, title=file.title, lines=lines, problem=problem
    )


def _opened(file: NoteFile, search: str = "") -> ListedNote:
    """With `search`, it has only the lines that match."""
    try:
        with _explained():
            lines, problem = ([], None) if _is_starter(file) else browsing.lines_of(file)
    except UserError as error:
        return _named(file, [], str(error))
    texts = mark_all(search, [e.text for e in lines]) if search else [[each.text] for each in lines]
    listed = [_listed(file, line, text) for line, text in zip(lines, texts, strict=True) if text]
    return _named(file, listed, problem)


def _is_starter(file: NoteFile) -> bool:
    """A new workspace's profile holds only advice for the model."""
    return file.name == browsing.PROFILE and is_starter(
        WorkspaceFile(file.name, "".join(read_note(file.folder, file.name).lines))
    )


def _listed(file: NoteFile, line: Line, text: Marked) -> ListedLine:
    ticked = bool(line.ticked) if file.kind == "list" else line.ticked
    return ListedLine(id=line.id, text=text, heading=line.heading, ticked=ticked)


def _overview(files: list[NoteFile]) -> list[ListedNote]:
    """Facts and lists with their lines, and the other notes by name."""
    notes = ((each, _named(each) if each.kind == "note" else _opened(each)) for each in files)
    return [note for file, note in notes if file.name != browsing.PROFILE or note.lines or note.problem]


def _matching(files: list[NoteFile], paths: set[str], search: str) -> list[ListedNote]:
    """`paths` are the notes that the index found. It lacks the profile, so facts are always read."""
    found = []
    for file in files:
        is_hit = file.kind == "facts" or not paths.isdisjoint((file.name, f"{file.folder}/{file.name}"))
        if is_hit and (note := _opened(file, search)).lines:
            found.append(note)
        elif search.casefold() in file.title.casefold():
            found.append(_named(file))
    return found


def _row_count(note: ListedNote) -> int:
    return len(note.lines or ()) or 1


def _page(notes: list[ListedNote], offset: int) -> Iterator[ListedNote]:
    start = 0
    for note in notes:
        first, last, start = offset - start, offset + PAGE_ROWS - start, start + _row_count(note)
        if last > 0 and start > offset:
            yield msgspec.structs.replace(note, lines=note.lines and note.lines[max(first, 0) : last])
