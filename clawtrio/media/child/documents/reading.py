"""Finds a file's format, and cuts an excerpt from it. A UserError here is a clause about "it"."""

import errno
import math
import mmap
import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from clawtrio.errors import UserError
from clawtrio.files import write_atomic
from clawtrio.media.child.documents.parts import ENCRYPTED, Content, Document
from clawtrio.media.document_calls import (
    DAMAGED,
    HEAD_BYTES,
    Excerpt,
    Position,
    Request,
    Scan,
    container_of,
    is_named_as_document,
)

if TYPE_CHECKING:
    from clawtrio.media.child.documents.archive import Archive

MAX_SAVED_BYTES = 2_000_000
# Well under the child's time limit, so that a long book on a slow board is cut short and not refused.
_SAVE_SECONDS = 15
# Longer lines are broken, so that an excerpt can end anywhere and lose nothing.
_LINE_CHARACTERS = 2000
# The stream that marks each of Office's old formats. A new format with a password is wrapped in the first.
_OLE_STREAMS = ("EncryptedPackage", "WordDocument", "PowerPoint Document", "Workbook")
# The members of a zip that are drawings and leave no mark in the text, as a docx or pptx file's pictures do.
_UNMARKED_DRAWING = re.compile(r"(\w+/(charts|diagrams)|xl/media|Pictures|Object \d+)/.")


def read(request: Request) -> Excerpt | None:
    """None for a file that is no document."""
    try:
        if not (document := _open(request)):
            if is_named_as_document(request.name):
                raise UserError(DAMAGED)
            return None
        excerpt = _excerpt(document, request)
        if request.save_to:
            write_atomic(Path(request.save_to), _whole_text(document, request.name))
        return excerpt
    except (UserError, MemoryError, ImportError):
        raise
    except Exception as error:
        # Each parser has errors of its own for bad input. One with a number is the system's.
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise UserError(f"the disk reported: {error.strerror}") from None
        raise UserError(DAMAGED) from None


def _open(request: Request) -> Document | None:
    """Each format's library is imported only for that format, which keeps the child small."""
    path = Path(request.path)
    with path.open("rb") as file:
        container = container_of(file.read(HEAD_BYTES), request.name)
    if container == "pdf":
        from clawtrio.media.child.documents.pdf import open_pdf

        return open_pdf(path)
    if container == "text":
        from clawtrio.media.child.documents.plain import open_text

        return open_text(path, request.name, request.charset)
    if container == "ole":
        return _open_ole(path)
    return _open_zip(path) if container == "zip" else None


def _open_ole(path: Path) -> Document | None:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        places = {stream: content.find(f"{stream}\0".encode("utf-16-le")) for stream in _OLE_STREAMS}
    # A file may embed one of another format, whose stream is listed later.
    stream = min(((at, stream) for stream, at in places.items() if at >= 0), default=(0, None))[1]
    if stream == "EncryptedPackage":
        raise UserError(ENCRYPTED)
    if stream == "Workbook":
        from clawtrio.media.child.documents.xls import open_xls

        document = open_xls(path)
    elif stream:
        from clawtrio.media.child.documents.office import open_old_office

        document = open_old_office(path, "doc" if stream == "WordDocument" else "ppt")
    else:
        return None
    # The readers of the old formats do not say whether there are any.
    return document._replace(kind=f"{document.kind} shown without any pictures or charts that it has")


def _open_zip(path: Path) -> Document | None:
    from clawtrio.media.child.documents.archive import Archive

    document = _open_archive(archive := Archive(path))
    if document and any(map(_UNMARKED_DRAWING.match, archive.sizes)):
        return document._replace(kind=f"{document.kind} with pictures or charts that are not shown")
    return document


def _open_archive(archive: "Archive") -> Document | None:
    if archive.has("content.xml"):
        from clawtrio.media.child.documents.opendocument import open_opendocument

        return open_opendocument(archive)
    main = next((to for kind, to in archive.links("").values() if kind == "officeDocument"), "")
    if main.startswith("xl/") and main.endswith(".xml"):
        from clawtrio.media.child.documents.xlsx import open_xlsx

        return open_xlsx(archive, main)
    if main.startswith(("word/", "ppt/")):
        from clawtrio.media.child.documents.office import open_office

        return open_office(archive, "docx" if main.startswith("word/") else "pptx")
    return None


def _excerpt(document: Document, request: Request) -> Excerpt:
    count, start = len(document.parts), request.start
    summary = document.kind
    if document.unit:
        summary += f", {count} {document.unit}{'' if count == 1 else 's'}"
    if start.page > max(count, 1):
        raise UserError(f"it ends at page={count}")
    if document.unit == "sheet" and count > 1:
        titles = (f"{number} {part.title[:40]}" for number, part in enumerate(document.parts[:30], 1))
        summary += f" ({', '.join(titles)})"
    shown: list[str] = []
    scans: list[Scan] = []
    room, lines_left = request.max_characters, request.max_lines or request.max_characters
    bytes_left = math.inf if request.max_bytes is None else request.max_bytes

    def ending(rest: Position | None) -> Excerpt:
        return Excerpt(summary, "\n".join(shown).strip("\n"), tuple(scans), rest)

    if not request.max_characters:
        return ending(start)
    for page in range(start.page, count + 1):
        content, first = document.parts[page - 1].read(), start.line if page == start.page else 1
        if content.draw and request.scan_prefix and len(scans) == request.max_scans:
            return ending(Position(page))
        for number, line in enumerate(islice(_lines(content), first - 1, None), first):
            bytes_left -= len(line.encode(errors="replace")) + 1
            if (shown or request.may_be_empty) and (len(line) >= room or bytes_left < 0 or lines_left <= 0):
                return ending(Position(page, number))
            if number == first:
                shown += (heading := _heading(document, page, content))
                room, bytes_left = room - len("".join(heading)), bytes_left - len("".join(heading))
                if content.draw:
                    picture = request.scan_prefix and f"{request.scan_prefix}.{page}.part"
                    scans.append(Scan(page, picture))
                    if picture:
                        content.draw(Path(picture))
            shown.append(line)
            room, lines_left = room - len(line) - 1, lines_left - 1
    return ending(None)


def _heading(document: Document, page: int, content: Content) -> list[str]:
    if not document.unit:
        return []
    title = " ".join(document.parts[page - 1].title.split())[:200]
    scanned = ", scanned" if content.draw else ""
    return [f"\n## {document.unit.title()} {page}{scanned}{title and ': '}{title}"]


def _lines(content: Content) -> Iterator[str]:
    """At least one, so that an empty page still gets its heading."""
    is_empty = True
    for text in content.lines:
        for line in text.replace("\0", "").split("\n"):
            is_empty = False
            for at in range(0, len(line) or 1, _LINE_CHARACTERS):
                yield line[at : at + _LINE_CHARACTERS]
    if is_empty:
        yield "" if content.draw else "(no text)"


def _whole_text(document: Document, name: str) -> Iterator[bytes]:
    def lines() -> Iterator[str]:
        yield f"# {' '.join(name.splitlines())}"
        for page, part in enumerate(document.parts, 1):
            content = part.read()
            yield from _heading(document, page, content)
            yield from _lines(content)

    size, deadline = 0, time.monotonic() + _SAVE_SECONDS
    for line in lines():
        size += len(encoded := f"{line}\n".encode(errors="replace"))
        if size > MAX_SAVED_BYTES or time.monotonic() > deadline:
            yield b"\n[The rest is only in the document itself.]\n"
            return
        yield encoded
