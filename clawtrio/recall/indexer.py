"""Keeps an index in step with its files, in steps that are each one transaction. Everything here blocks.

A crash loses at most one step, which the next search repeats.
"""

import hashlib
import os
import re
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import BinaryIO

import msgspec

from clawtrio import jsonio
from clawtrio.files import SETTLE_NS
from clawtrio.recall import vectors
from clawtrio.recall.conversations import Position, turns
from clawtrio.recall.corpus import CONVERSATIONS, DOCUMENTS, INDEX_SUFFIX, Corpus, Transcripts, Version
from clawtrio.recall.index import Index, delete_index, ids_of, opened
from clawtrio.recall.text import Said, note_lines, note_passages, talk_passages

MAX_INDEXES_PER_HOME = 16
# A search takes one short step. Those of a backlog are longer, which halves the writes.
FIRST_STEP_BYTES = 256 * 1024
STEP_BYTES = 2 * 2**20
# What a file costs apart from its size, and how much of a transcript's size is as dear as text.
_FILE_BYTES = 1024
_TRANSCRIPT_SHARE = 8
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d-\d\d-\d\d(?!\d)")


class Change(msgspec.Struct, frozen=True):
    """A file that waits to be indexed."""

    path: str
    version: Version
    # Its source, if what the index has of it may since have been deleted.
    outdated: int | None = None


class Plan(msgspec.Struct):
    # The newest is last, and is indexed first.
    changes: list[Change] = []
    skipped: list[str] = []
    # Whether `unread_files` has any.
    has_unread: bool = False
    # Why the changes cannot be indexed now.
    fault: str = ""


class _Resume(msgspec.Struct, frozen=True):
    """The end of a transcript's last finished turn."""

    position: Position = Position()
    # The id of the last passage before it, and the time of the last words.
    passage: int = 0
    at: int = 0
    # Of the inode and the bytes before it. If it differs, the file was rewritten.
    check: int = 0


def plan(corpus: Corpus) -> Plan:
    """Remove what is gone, or no longer the seat's, and say what is left to do."""
    files, skipped = corpus.listing()
    transcripts = corpus.transcripts
    names = transcripts.names() if transcripts else set()
    if not corpus.index.exists():
        _delete_unused(corpus)
        if not (files or names):
            return Plan([], skipped)
    with opened(corpus.index) as index:
        run = index.db.execute
        if transcripts:
            if index.change_setting("ownership", transcripts.ownership.fingerprint):
                index.remove_sources(index.ids("SELECT id FROM sources WHERE resume IS NOT NULL"))
                run("DELETE FROM ignored")
                run("DELETE FROM unread")
            ignored = {name for (name,) in run("SELECT path FROM ignored")}
            files |= _versions(transcripts, names - ignored)
        changes, gone = [], []
        for source, path, size, modified_ns in run("SELECT id, path, size, modified_ns FROM sources"):
            if (version := files.pop(path, None)) is None:
                gone.append(source)
            elif version != (size, modified_ns):
                has_grown = path.startswith(CONVERSATIONS) and version[0] > size
                changes.append(Change(path, version, None if has_grown else source))
        index.remove_sources(gone)
        has_unread = bool(unread_files(index))
    changes += [Change(path, version) for path, version in files.items()]
    return Plan(sorted(changes, key=lambda change: change.version[1]), skipped, has_unread)


def step(corpus: Corpus, todo: Plan, budget: int) -> None:
    """Index about `budget` bytes of the newest changes, and take them off the list."""
    left = len(todo.changes)
    with opened(corpus.index) as index:
        while left and budget > 0:
            change, is_done, cost = todo.changes[left - 1], True, 0
            try:
                if corpus.transcripts and change.path.startswith(CONVERSATIONS):
                    is_done, cost = _index_transcript(index, corpus, corpus.transcripts, change, budget)
                else:
                    cost = _index_note(index, corpus, change)
            except OSError as error:
                index.remove_sources(index.ids("SELECT id FROM sources WHERE path = ?", change.path))
                todo.skipped.append(f"{corpus.prefix}{change.path}: {error.strerror or error}")
            left, budget = left - is_done, budget - cost - _FILE_BYTES
        todo.has_unread = bool(unread_files(index))
    del todo.changes[left:]


def unread_files(index: Index) -> list[str]:
    """Some of the files that arrived before documents had their text saved.

    Only those count that one of the seat's own turns names: a holder's folder once had everyone's files.
    """
    return [name for (name,) in index.db.execute("SELECT name FROM unread LIMIT 16")]


def mark_read(index: Index, names: list[str]) -> None:
    index.db.executemany("DELETE FROM unread WHERE name = ?", zip(names))


def unanswered(index: Index, session_key: str) -> range:
    """The passages of the turn that is running in this session."""
    query = "SELECT id, resume FROM sources WHERE asking = ? ORDER BY modified_ns DESC LIMIT 1"
    row = index.db.execute(query, (_hashed(session_key),)).fetchone()
    return range(jsonio.decode(row[1], _Resume).passage + 1, ids_of(row[0])[1]) if row else range(0)


def _index_note(index: Index, corpus: Corpus, change: Change) -> int:
    content, path = corpus.read(change.path), change.path
    size, modified_ns = change.version
    source = _source(index, path)
    kept = vectors.by_text(index, *ids_of(source))
    index.remove_passages(*ids_of(source))
    lines, name = note_lines(content), path.rpartition("/")[2]
    if corpus.attachments and path.startswith(DOCUMENTS):
        index.add(ids_of(source)[0], note_passages(lines, lines[0][:120]), modified_ns // 10**9, None)
    else:
        title = "" if name.lower() == "memory.md" else _DATE.sub("", name[:-3])
        index.add(ids_of(source)[0], note_passages(lines, title), modified_ns // 10**9, _day_in(name))
    vectors.restore(index, *ids_of(source), kept)
    # The next search reads a fresh file once more.
    settled_ns = -1 if abs(time.time_ns() - modified_ns) < SETTLE_NS else modified_ns
    index.db.execute("UPDATE sources SET size = ?, modified_ns = ? WHERE id = ?", (size, settled_ns, source))
    return len(content)


def _index_transcript(
    index: Index, corpus: Corpus, transcripts: Transcripts, change: Change, budget: int
) -> tuple[bool, int]:
    """Go on from where the last step stopped. Returns whether the end was reached, and the cost."""
    name, run = change.path.removeprefix(CONVERSATIONS), index.db.execute
    if not transcripts.ownership.may_have_turns(transcripts.key_of(name)):
        index.remove_sources(index.ids("SELECT id FROM sources WHERE path = ?", change.path))
        run("INSERT OR IGNORE INTO ignored VALUES (?)", (name,))
        return True, 0
    with transcripts.opened(name) as (file, key, is_own):
        source = _source(index, change.path)
        lowest, highest = ids_of(source)
        stored, size = run("SELECT resume, size FROM sources WHERE id = ?", (source,)).fetchone()
        resume = jsonio.decode(stored, _Resume) if stored else None
        if not resume or size >= change.version[0] or resume.check != _check(file, resume.position):
            resume = _Resume(passage=lowest)
        kept = vectors.by_text(index, resume.passage + 1, highest)
        index.remove_passages(resume.passage + 1, highest)
        finished: list[Said] = []
        running: list[Said] = []
        position, is_done, characters = resume.position, True, 0
        for turn in turns(file, position, is_own):
            finished += running
            running, position = [], turn.start
            if characters + (position.offset - resume.position.offset) // _TRANSCRIPT_SHARE > budget:
                is_done = False
                break
            characters += sum([len(said.text) for said in turn.talk])
            if turn.is_finished:
                for unread in filter(corpus.without_text, turn.files):
                    run("INSERT OR IGNORE INTO unread VALUES (?)", (unread,))
                finished += turn.talk
                position = turn.end
            else:
                running = turn.talk
        last = index.add(resume.passage, talk_passages(finished, resume.at), None, None)
        at = finished[-1].at if finished else resume.at
        index.add(last, talk_passages(running, at), None, None)
        vectors.restore(index, resume.passage + 1, highest, kept)
        asking = _hashed(key.text) if key and running else None
        version = change.version if is_done else (position.offset, -1)
        stored = jsonio.encode(_Resume(position, last, at, _check(file, position)))
    query = "UPDATE sources SET size = ?, modified_ns = ?, resume = ?, asking = ? WHERE id = ?"
    run(query, (*version, stored, asking, source))
    return is_done, characters + (position.offset - resume.position.offset) // _TRANSCRIPT_SHARE


def _source(index: Index, path: str) -> int:
    index.db.execute("INSERT OR IGNORE INTO sources (path, size) VALUES (?, 0)", (path,))
    return index.one("SELECT id FROM sources WHERE path = ?", path)


def _check(file: BinaryIO, position: Position) -> int:
    length = min(position.offset, 512)
    before = os.pread(file.fileno(), length, position.offset - length)
    return zlib.crc32(before, os.fstat(file.fileno()).st_ino & 0xFFFFFFFF)


def _hashed(session_key: str) -> str:
    return hashlib.sha256(session_key.encode(errors="replace")).hexdigest()[:16]


def _day_in(name: str) -> int:
    with suppress(ValueError):
        return date.fromisoformat(found[0]).toordinal() if (found := _DATE.search(name)) else 0
    return 0


def _versions(transcripts: Transcripts, names: set[str]) -> Iterator[tuple[str, Version]]:
    folder = f"{transcripts.folder}/"
    for name in names:
        try:
            status = os.stat(folder + name)  # noqa: PTH116 (a Path costs more than the call)
        except OSError:
            continue
        yield CONVERSATIONS + name, (status.st_size, status.st_mtime_ns)


def _delete_unused(corpus: Corpus) -> None:
    """Those of an older format, and all but the most recently changed."""
    others = sorted(corpus.index.parent.glob("*.sqlite"), key=os.path.getmtime, reverse=True)
    kept = [file for file in others if file.name.endswith(INDEX_SUFFIX)][: MAX_INDEXES_PER_HOME - 1]
    for file in set(others).difference(kept):
        delete_index(file)
