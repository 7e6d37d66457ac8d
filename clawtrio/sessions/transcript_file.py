"""A transcript on disk. Everything here blocks.

Lines are only ever added. `journal/transcript_log.py` keeps them through a power cut. A crash leaves:

- before the first write: no file or an empty one, which reads as a new conversation;
- during a write: some whole lines, which count, and perhaps a torn one. `repair_tail` moves that to
  `<name>.torn`, syncs it, and only then shortens the transcript, so at worst it is kept twice.

A write that fails, as on a full disk, is rolled back, so that it can be tried again.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import msgspec

from clawtrio import jsonio
from clawtrio.conversation import Message
from clawtrio.files import Stamp, file_stamp, sync_directory, sync_file
from clawtrio.sessions.inline_pictures import MIN_BASE64_BYTES, read_line
from clawtrio.sessions.transcript_lines import Header, Line, decode_line, decode_message

log = logging.getLogger(__name__)

# How far back a file is read: without its inline pictures, and with them.
MAX_READ_BYTES = 64 * 2**20
MAX_SCANNED_BYTES = 2 * 2**30
_BLOCK_BYTES = 64 * 2**10
# Each missing parent costs a search of the file, so a badly damaged one is read line by line.
_MAX_FAILED_SEARCHES = 8


def append_lines(path: Path, pieces: Iterable[bytes], *, sync: bool) -> Stamp | None:
    """Write the pieces at the file's end, all or none. A sync covers the file's name too."""
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
    written = 0
    try:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:
                written += (count := os.write(descriptor, rest))
                rest = rest[count:]
        if sync:
            os.fsync(descriptor)
            sync_directory(path.parent)
        return file_stamp(descriptor, strict=True)
    except OSError:
        with suppress(OSError):
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - written)
        raise
    finally:
        os.close(descriptor)


def sync_with_name(path: Path) -> None:
    sync_file(path)
    sync_directory(path.parent)


def restore_lines(path: Path, start: int, lines: bytes) -> None:
    """See that the file has these lines at `start`, where a power cut may have left less, or zeros.

    A missing file is made again only from its first lines, as those alone can have come before its name was
    synced. If the file was changed since, the lines go to `<name>.torn`.
    """
    try:
        with path.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            found = os.pread(file.fileno(), len(lines), min(start, size))
    except FileNotFoundError:
        if start or not path.parent.exists():
            return
        size, found = 0, b""
    if found == lines:
        return
    if start <= size and _is_remnant(found, lines):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as writable:
            writable.seek(start)
            writable.write(lines)
        return
    aside = _set_aside(path, [lines])
    log.warning("%s was changed after a crash; its last lines from before that are in %s", path, aside.name)


def write_again(path: Path, start: int, lines: bytes) -> None:
    """For after a failed sync: Linux then drops what it could not write, and the next sync succeeds."""
    with path.open("r+b", buffering=0) as file:
        found = os.pread(file.fileno(), len(lines), start)
        if _is_remnant(found, lines):
            os.pwrite(file.fileno(), lines[: len(found)], start)


def _is_remnant(found: bytes, lines: bytes) -> bool:
    """Whether `found` is the start of `lines`, with zeros for what never reached the disk."""
    return all(byte in (0, meant) for byte, meant in zip(found, lines, strict=False))


def _set_aside(path: Path, pieces: Iterable[bytes]) -> Path:
    append_lines(aside := path.with_name(f"{path.name}.torn"), pieces, sync=True)
    return aside


def read_header(path: Path) -> Header | None:
    try:
        with path.open("rb") as file:
            return jsonio.decode(file.readline(_BLOCK_BYTES), Header)
    except (OSError, ValueError):
        return None


def repair_tail(path: Path) -> bool:
    """Make the file end with a whole line. False if it did."""
    with path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        if not size or os.pread(file.fileno(), 1, size - 1) == b"\n":
            return False
        last = next(_lines_backwards(file.fileno(), size), None)
    if last is None or decode_line(last[1]):
        append_lines(path, [b"\n"], sync=True)
        return True
    start = last[0]
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        aside = _set_aside(path, chain(iter(lambda: file.read(_BLOCK_BYTES), b""), [b"\n"]))
    os.truncate(path, start)
    sync_file(path)
    log.warning("%s ended in the middle of a line; that part is now in %s", path, aside.name)
    return True


def read_chain(path: Path) -> Iterator[tuple[Line, int]]:
    """The lines of the conversation and their sizes, newest first, following `parentId`."""
    return ((line, size) for _, line, size in read_chain_before(path))


def read_chain_before(
    path: Path, end: int | None = None, parent: str | msgspec.UnsetType | None = msgspec.UNSET
) -> Iterator[tuple[int, Line, int]]:
    """As `read_chain`, with each line's offset first. To go on from a line, give its offset and its parent.

    Where a parent is damaged or gone, the line above stands in for it.
    """
    with path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        lines = _entries_backwards(file.fileno(), size if end is None else min(end, size))
        searches_left = _MAX_FAILED_SEARCHES
        while parent is not None and (current := next(lines, None)):
            start, line, length = current
            if line.id is None:  # No line can name it as its parent.
                yield start, line, length
                continue
            if isinstance(parent, str) and line.id != parent and searches_left:
                above = _entries_backwards(file.fileno(), start)
                if found := next((entry for entry in above if entry[1].id == parent), None):
                    lines, (start, line, length) = above, found
                else:
                    searches_left -= 1
            yield start, line, length
            parent = line.parent_id


def read_backwards(path: Path, limit: int) -> Iterator[Message]:
    """The last `limit` messages, newest first, each read as it is taken. It changes nothing."""
    messages = (message for line, _ in read_chain(path) if (message := decode_message(line, path)))
    with suppress(FileNotFoundError):
        yield from islice(messages, max(0, limit))


def read_recent(path: Path, limit: int) -> list[Message]:
    """The last `limit` messages, oldest first, compacted ones included."""
    return list(read_backwards(path, limit))[::-1]


def _entries_backwards(descriptor: int, end: int) -> Iterator[tuple[int, Line, int]]:
    for start, raw in _lines_backwards(descriptor, end):
        if raw and (line := decode_line(raw)) and line.type != "session":
            yield start, line, len(raw) + 1


def _lines_backwards(descriptor: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. The first is what follows the last newline, so normally empty."""
    room = MAX_READ_BYTES
    for start, stop, short in _spans_backwards(descriptor, end):
        line = read_line(descriptor, start, stop, room) if short is None else short
        if line is None or (room := room - len(line) - 1) < 0:
            return
        yield start, line


def _spans_backwards(descriptor: int, end: int) -> Iterator[tuple[int, int, bytes | None]]:
    """Where each line starts and stops, and its bytes if they are at hand and hold no picture."""
    floor, stop = max(0, end - MAX_SCANNED_BYTES), end
    while end > floor:
        start = max(floor, end - _BLOCK_BYTES)
        block = os.pread(descriptor, end - start, start)
        while (newline := block.rfind(b"\n", 0, stop - start)) >= 0:
            line = block[newline + 1 : stop - start]
            is_plain = stop <= end and (len(line) < MIN_BASE64_BYTES or b'"data"' not in line)
            yield start + newline + 1, stop, line if is_plain else None
            stop = start + newline
        end = start
    if floor == 0:
        yield 0, stop, None
