"""Reads documents in the decoding child, and keeps a received one's text beside it for memory search."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from clawtrio.children.process import ChildFailed
from clawtrio.errors import UserError
from clawtrio.files import make_directory, write_atomic
from clawtrio.media.decoding import decode
from clawtrio.media.document_calls import (
    HEAD_BYTES,
    Excerpt,
    Request,
    container_of,
    is_named_as_document,
)
from clawtrio.media.session_files import text_path

MAX_DOCUMENT_BYTES = 100 * 2**20
TOO_LARGE = (
    f"it is larger than {MAX_DOCUMENT_BYTES >> 20} MiB. Save the part that matters as a file of its own"
)


class Unreadable(UserError):
    """The message is a clause with the cause and the fix, as in "it is protected by a password. Save…"."""


async def read_document(request: Request) -> Excerpt | None:
    """None for a file that is no document. Raises Unreadable."""
    if not await trio.to_thread.run_sync(_may_be_document, Path(request.path), request.name):
        return None
    try:
        return await decode("documents.reading:read", request, Excerpt | None)  # type: ignore[arg-type]
    except ChildFailed as failure:
        raise Unreadable(f"reading it {failure.clause}. Save a smaller part of it, or a new copy") from None
    except UserError as error:
        raise Unreadable(str(error)) from None


async def save_text(path: Path, name: str) -> None:
    """Write a received file's text to `text_path(path)`. Only a readable document has one."""
    with suppress(Unreadable, FileNotFoundError):
        await read_document(Request(path=str(path), name=name, save_to=str(text_path(path))))


async def add_to_text(document: Path, heading: str, text: str) -> None:
    """Add a section to the saved text, if there is one and it lacks that section."""
    path, start = text_path(document), f"\n## {heading}\n".encode()

    def add() -> None:
        if start not in (saved := path.read_bytes()):
            write_atomic(path, (saved, start, f"{text}\n".encode(errors="replace")))

    # No turn needs the saved text, so a full disk must not fail one.
    with suppress(OSError):
        await trio.to_thread.run_sync(add)


@asynccontextmanager
async def scratch_prefix(folder: Path) -> AsyncIterator[str]:
    """How the paths of scratch files begin, which are deleted afterwards. They must end in `.part`.

    They are among a seat's attachments, and not in /tmp, which a small board may keep in memory.
    Housekeeping removes those that a crash leaves.
    """
    name = f".{os.urandom(8).hex()}"

    def remove() -> None:
        for path in folder.glob(f"{name}.*"):
            path.unlink(missing_ok=True)

    await trio.to_thread.run_sync(make_directory, folder)
    try:
        yield str(folder / name)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(remove)


def _may_be_document(path: Path, name: str) -> bool:
    """Spares a recording or a video the start of a child."""
    with path.open("rb") as file:
        container = container_of(file.read(HEAD_BYTES), name)
    if path.stat().st_size <= MAX_DOCUMENT_BYTES:
        return bool(container) or is_named_as_document(name)
    if container == "pdf" or is_named_as_document(name):
        raise Unreadable(TOO_LARGE)
    return False
