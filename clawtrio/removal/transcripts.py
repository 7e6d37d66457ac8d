"""Finds all the files of a session: its current transcript, earlier ones, and their copies. It blocks."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec

from clawtrio.conversation import UserMessage, text_of
from clawtrio.recall.conversations import openings
from clawtrio.recall.ownership import ENVELOPE, chat_in
from clawtrio.sessions.inline_pictures import line_spans, read_line
from clawtrio.sessions.transcript_file import read_header
from clawtrio.sessions.transcript_lines import decode_line, decode_message

# Ours is `[<kind> attached: <path>]`, and Clawdbot's `[media attached 1/2: <path> (<type>)]`.
_ATTACHED = re.compile(r"\[\w+ attached[ \d/]*: ([^\]\n]*)\]")
_JOB_LABEL = re.compile(rb"\[cron:([A-Za-z0-9][A-Za-z0-9._-]*) ")
_SPAWNED = re.compile(rb"childSessionKey\W+(agent:[a-z0-9_-]+:subagent:[0-9a-f-]{36})")


class Stored(msgspec.Struct, frozen=True):
    """One transcript, with its `.torn`, `.bak.*` and `.deleted.*` files."""

    path: Path
    files: list[Path]
    session_id: str
    # None if Clawdbot wrote it, and it is no session's current one.
    key: str | None


def stored_transcripts(folders: Iterable[Path], current: dict[Path, str]) -> list[Stored]:
    """`current` has the key of each session by the path of its transcript."""
    groups: dict[Path, list[Path]] = {}
    for folder in folders:
        for file in sorted(folder.glob("*.jsonl*")):
            # A scratch file of `write_atomic` has a dot before the name.
            name = file.name.removeprefix(".").partition(".jsonl")[0]
            groups.setdefault(folder / f"{name}.jsonl", []).append(file)
    found = []
    for path, files in groups.items():
        headers = [header for file in files if (header := read_header(file))]
        key = current.get(path) or next((each.session_key for each in headers if each.session_key), None)
        found.append(Stored(path, files, headers[0].id if headers else path.stem, key))
    return found


def written_by(transcript: Stored, ids: Collection[str]) -> tuple[bool, bool]:
    """Of one with no key: whether any message came from these ids' direct chats, and whether all did."""
    theirs = set()
    for text in _user_texts(transcript):
        if envelope := ENVELOPE.search(text):
            theirs.add(":".join(chat_in(envelope)) in map(str.lower, ids))
    return True in theirs, theirs == {True}


def homes_in(transcript: Stored) -> set[str | None]:
    """Whom its turns were for. None stands for a turn that is too old to have recorded that."""
    homes: set[str | None] = set()
    for file in filter(Path.is_file, transcript.files):
        with file.open("rb") as lines:
            homes.update(each.home for each in openings(lines))
    return homes


def attached_in(transcripts: Iterable[Stored]) -> set[str]:
    """The names of the files that were sent there. Tools' results, which may name others', do not count."""
    notes = (note for each in transcripts for text in _user_texts(each) for note in _ATTACHED.findall(text))
    return {name for note in notes for name in re.findall(r"/([\w.-]+)(?= |$)", note)}


def jobs_run_in(transcripts: Iterable[Stored]) -> set[str]:
    """The ids of the jobs that ran there. The run logs of earlier releases name nobody."""
    return _search(transcripts, _JOB_LABEL)


def spawned_in(transcripts: Iterable[Stored]) -> set[str]:
    """The keys of the sub-agents that were started there. The index drops those after a while."""
    return _search(transcripts, _SPAWNED)


def _search(transcripts: Iterable[Stored], pattern: re.Pattern[bytes]) -> set[str]:
    return {found.decode() for each in transcripts for raw in _lines(each) for found in pattern.findall(raw)}


def _user_texts(transcript: Stored) -> Iterator[str]:
    for raw in _lines(transcript):
        if (line := decode_line(raw)) and isinstance(message := decode_message(line), UserMessage):
            yield text_of(message)


def _lines(transcript: Stored) -> Iterator[bytes]:
    for file in transcript.files:
        if file.is_file():
            with file.open("rb") as lines:
                for start, end in line_spans(lines):
                    yield read_line(lines.fileno(), start, end, end - start) or b""
