"""The picture files that models are given. They are among a seat's attachments, and are known by name.

A file is on disk before anything names it, so a crash leaves at worst one that nothing names.
"""

import base64
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import trio

from clawtrio.conversation import Image, Span
from clawtrio.errors import UserError
from clawtrio.files import make_directory, open_plain, write_atomic
from clawtrio.media.picture_formats import COPY_SUFFIXES, HEAD_BYTES, MAX_BYTES, is_fit, picture_type
from clawtrio.media.session_files import session_prefix

# What `imageModel` said of a picture is stored under the picture's name, with this after it.
DESCRIPTION_SUFFIX = ".txt"

_PIECE_BYTES = 2**16
_NAME = re.compile(r"\w[\w.-]{0,199}")


class BadPicture(UserError):
    """A picture that cannot be shown. `reason` is a clause, as in "it is damaged"."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"The picture cannot be shown: {reason}.")
        self.reason = reason


async def prepare(source: Path, folder: Path, session_key: str = "") -> Image | None:
    """`source` as any model takes it, stored in `folder`, which is a seat's attachments.

    None if it is no picture. Raises BadPicture. A source in `folder` may itself be the result, and must stay
    as it is. Any other may be deleted afterwards. Its copy is deleted with the session `session_key`.
    """
    found = await trio.to_thread.run_sync(_without_decoding, source, folder, session_key)
    if not isinstance(found, str):
        return found
    from clawtrio.children.process import ChildFailed
    from clawtrio.media.decoding import decode

    try:
        mime_type = await decode("pictures:convert", (str(source), str(folder / found)), str)
    except ChildFailed as failure:
        raise BadPicture(f"decoding it {failure.clause}. Send a smaller copy") from None
    except UserError as error:
        raise BadPicture(str(error)) from None
    return Image("", mime_type, found + COPY_SUFFIXES[mime_type])


async def store(pieces: Iterable[bytes], folder: Path, session_key: str) -> Image | None:
    """`prepare` for a picture that is in no file yet. `pieces` is read in a thread."""
    scratch = folder / f".{os.urandom(8).hex()}.part"
    try:
        await trio.to_thread.run_sync(_write_unsynced, scratch, pieces)
        return await prepare(scratch, folder, session_key)
    finally:
        with trio.CancelScope(shield=True):
            await trio.Path(scratch).unlink(missing_ok=True)


class Located(msgspec.Struct, frozen=True):
    """Where a picture's bytes are, and what they are."""

    span: Span
    mime_type: str
    is_base64: bool

    @property
    def base64_length(self) -> int:
        return self.span.length if self.is_base64 else (self.span.length + 2) // 3 * 4


def locate(image: Image, folders: Sequence[Path]) -> Located | None:
    """None if its file is gone or is no picture, or if its name is a path. It blocks."""
    if span := image.inline:
        with suppress(OSError, ValueError), Path(span.path).open("rb", buffering=0) as transcript:
            # The quotes show that the transcript has not been rewritten since it was read.
            head = os.pread(transcript.fileno(), 1 + 2 * HEAD_BYTES, span.offset - 1)
            if head[:1] == b'"' == os.pread(transcript.fileno(), 1, span.offset + span.length):
                return Located(span, picture_type(base64.b64decode(head[1:])) or "", True)
        return None
    for folder in folders if _NAME.fullmatch(image.name) else ():
        with suppress(OSError), open_plain(path := folder / image.name) as file:
            if mime_type := picture_type(file.read(HEAD_BYTES)):
                return Located(Span(str(path), 0, os.fstat(file.fileno()).st_size), mime_type, False)
    return None


def as_base64(found: Located) -> str:
    """It blocks."""
    with Path(found.span.path).open("rb", buffering=0) as file:
        content = os.pread(file.fileno(), found.span.length, found.span.offset)
    return (content if found.is_base64 else base64.b64encode(content)).decode(errors="replace")


def decoded(span: Span) -> Iterator[bytes]:
    """The bytes of a stretch of base64, in pieces. It blocks. Raises BadPicture."""
    with Path(span.path).open("rb", buffering=0) as file:
        for at in range(0, span.length, _PIECE_BYTES):
            piece = os.pread(file.fileno(), min(_PIECE_BYTES, span.length - at), span.offset + at)
            try:
                yield base64.b64decode(piece)
            except ValueError:
                raise BadPicture("it is not base64") from None


def _write_unsynced(path: Path, pieces: Iterable[bytes]) -> None:
    make_directory(path.parent)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(pieces)


def _without_decoding(source: Path, folder: Path, session_key: str) -> Image | str | None:
    """The picture, if it is fit as it is or was converted before. Otherwise the stem of its copy's name."""
    with open_plain(source) as file:
        if not (mime_type := picture_type(file.read(HEAD_BYTES))):
            return None
        file.seek(0)
        content = file.read() if os.fstat(file.fileno()).st_size <= MAX_BYTES else b""
        if is_stored := source.parent == folder and _NAME.fullmatch(source.name):
            stem = source.name
        else:
            file.seek(0)
            digest = hashlib.sha256()
            while piece := file.read(_PIECE_BYTES):
                digest.update(piece)
            stem = session_prefix(session_key) + digest.hexdigest()[:20]
    if is_fit(content):
        name = stem if is_stored else f"{stem}.{mime_type.removeprefix('image/')}"
        if not (is_stored or _renew(folder / name)):
            write_atomic(folder / name, content)
        return Image("", mime_type, name)
    for copy_type, suffix in COPY_SUFFIXES.items():
        if _renew(folder / (stem + suffix)):
            return Image("", copy_type, stem + suffix)
    return stem


def _renew(path: Path) -> bool:
    """Whether it exists. If so, `media.keepDays` now counts from today."""
    with suppress(FileNotFoundError):
        os.utime(path)
        return True
    return False
