"""A transcript on disk. Everything here blocks.

Lines are only ever added, and each batch is synced before `append_lines` returns. A crash leaves:

- before the first write: no file or an empty one, which reads as a new conversation;
- during a write: some whole lines, which count, and perhaps a torn one. `repair_tail` moves that to
  `<name>.torn`, syncs it, and only then shortens the transcript, so at worst it is kept twice.

A write that fails, as on a full disk, is rolled back, so that it can be tried again.
"""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from clawtrio import jsonio
from clawtrio.conversation import Message
from clawtrio.files import Stamp, file_stamp, make_directory, sync_directory
from clawtrio.sessions.transcript_lines import Header, Line, decode_line, decode_message

log = logging.getLogger(__name__)

MAX_READ_BYTES = 64 * 2**20
_BLOCK_BYTES = 64 * 2**10
# Each missing parent costs a search of the file, so a badly damaged one is read line by line.
_MAX_FAILED_SEARCHES = 8


def append_lines(path: Path, lines: bytes, *, new: bool) -> Stamp | None:
    if new:
        make_directory(path.parent)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb", buffering=0) as file:
        size, rest = file.seek(0, os.SEEK_END), memoryview(lines)
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise
        stamp = file_stamp(file.fileno(), strict=True)
    if new:
        sync_directory(path.parent)
    return stamp


def read_header(path: Path) -> Header | None:
    try:
        with path.open("rb") as file:
            return jsonio.decode(file.readline(_BLOCK_BYTES), Header)
    except (OSError, ValueError):
        return None


def repair_tail(path: Path) -> None:
    """Make the file end with a whole line."""
    with path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        last = next(_lines_backwards(file.fileno(), size, max(0, size - MAX_READ_BYTES)), None)
    if last is not None and not last[1]:
        return
    if last is None or decode_line(last[1]):
        append_lines(path, b"\n", new=False)
        return
    start, fragment = last
    aside = path.with_name(f"{path.name}.torn")
    append_lines(aside, fragment + b"\n", new=True)
    os.truncate(path, start)
    log.warning("%s ended in the middle of a line; that part is now in %s", path, aside.name)


def read_chain(path: Path) -> Iterator[tuple[Line, int]]:
    """The lines of the conversation and their sizes, newest first, following `parentId`.

    Where a parent is damaged or gone, the line above stands in for it.
    """
    with path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        floor = max(0, size - MAX_READ_BYTES)
        lines = _entries_backwards(file.fileno(), size, floor)
        searches_left = _MAX_FAILED_SEARCHES
        parent: str | msgspec.UnsetType | None = msgspec.UNSET
        while parent is not None and (current := next(lines, None)):
            start, line, length = current
            if line.id is None:  # No line can name it as its parent.
                yield line, length
                continue
            if isinstance(parent, str) and line.id != parent and searches_left:
                above = _entries_backwards(file.fileno(), start, floor)
                if found := next((entry for entry in above if entry[1].id == parent), None):
                    lines, (_, line, length) = above, found
                else:
                    searches_left -= 1
            yield line, length
            parent = line.parent_id


def read_backwards(path: Path, limit: int) -> Iterator[Message]:
    """The last `limit` messages, newest first, each read as it is taken. It changes nothing."""
    messages = (message for line, _ in read_chain(path) if (message := decode_message(line)))
    with suppress(FileNotFoundError):
        yield from islice(messages, max(0, limit))


def read_recent(path: Path, limit: int) -> list[Message]:
    """The last `limit` messages, oldest first, compacted ones included."""
    return list(read_backwards(path, limit))[::-1]


def _entries_backwards(descriptor: int, end: int, floor: int) -> Iterator[tuple[int, Line, int]]:
    for start, raw in _lines_backwards(descriptor, end, floor):
        if raw and (line := decode_line(raw)) and line.type != "session":
            yield start, line, len(raw) + 1


def _lines_backwards(descriptor: int, end: int, floor: int) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. The first is what follows the last newline, so normally empty."""
    pieces: list[bytes] = []
    while end > floor:
        start = max(floor, end - _BLOCK_BYTES)
        block = os.pread(descriptor, end - start, start)
        stop = len(block)
        while (newline := block.rfind(b"\n", 0, stop)) >= 0:
            yield start + newline + 1, b"".join([block[newline + 1 : stop], *reversed(pieces)])
            pieces.clear()
            stop = newline
        pieces.append(block[:stop])
        end = start
    if floor == 0:
        yield 0, b"".join(reversed(pieces))
