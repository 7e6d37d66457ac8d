"""Files in a chat: `chat.upload`, `chat.upload.remove` and `chat.download`.

A file travels in pieces on the client's own connection, so it needs no URL, and memory holds one piece.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import trio

from clawtrio.conversation import ChatFile
from clawtrio.errors import UserError
from clawtrio.files import open_plain
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.chat_files import client_seat
from clawtrio.gateway.uploads import Uploads
from clawtrio.media import session_files
from clawtrio.media.pictures import prepare
from clawtrio.protocol import Name, Ok, Params, Shape
from clawtrio.runtime.turn.attachments import MAX_FILES
from clawtrio.session_key import SessionKey

PIECE_BYTES = 256 * 1024

T = TypeVar("T")
ByteCount = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
FileName = Annotated[str, msgspec.Meta(min_length=1, max_length=255)]


class UploadedFile(Params, frozen=True, kw_only=True):
    id: Name
    name: FileName
    size: ByteCount


class UploadParams(Params, frozen=True, kw_only=True):
    session_key: Name
    name: FileName
    size: ByteCount
    # Without it, a new upload begins.
    id: Name | None = None
    offset: ByteCount = 0
    data: bytes = b""


class FileParams(Params, frozen=True, kw_only=True):
    session_key: Name
    id: Name


class DownloadParams(FileParams, frozen=True, kw_only=True):
    offset: ByteCount = 0
    # In place of a picture, a small JPEG or PNG of it.
    preview: bool = False


class Upload(Shape, frozen=True, kw_only=True):
    id: str
    piece_bytes: int
    max_files: int


class Piece(Shape, frozen=True, kw_only=True):
    data: bytes
    # Of the whole file.
    size: int
    # Only of a preview.
    mime_type: str | None = None


async def chat_upload(call: ApiCall, params: UploadParams) -> Upload:
    uploads = _uploads(call, call.session_key(params.session_key))

    def store() -> str:
        file_id = params.id or uploads.begin(params.name, params.size)
        uploads.write(ChatFile(params.name, file_id, params.size), params.offset, params.data)
        return file_id

    return Upload(id=await _on_disk(store), piece_bytes=PIECE_BYTES, max_files=MAX_FILES)


async def chat_upload_remove(call: ApiCall, params: FileParams) -> Ok:
    uploads = _uploads(call, call.session_key(params.session_key))
    await _on_disk(lambda: uploads.remove(params.id))
    return Ok(ok=True)


async def chat_download(call: ApiCall, params: DownloadParams) -> Piece:
    key = call.session_key(params.session_key)
    seat = client_seat(call.snapshot.household, key, call.rights)
    gone = UserError("That file is no longer kept.")
    if not (path := await trio.to_thread.run_sync(session_files.find, seat, key.text, params.id)):
        raise gone
    try:
        if not params.preview:
            return await trio.to_thread.run_sync(_piece, path, params.offset, None)
        if not (image := await prepare(path, path.parent)):
            raise UserError("That file is not a picture.")
        small = path.with_name(image.name)
        return await trio.to_thread.run_sync(_piece, small, params.offset, image.mime_type)
    except OSError:
        raise gone from None


async def take_uploads(call: ApiCall, key: SessionKey, files: Sequence[UploadedFile]) -> tuple[ChatFile, ...]:
    """The attachments of a message that names these uploads."""
    if len(files) > MAX_FILES:
        raise UserError(f"There are too many files. Send at most {MAX_FILES} with one message.")
    named = {file.id: ChatFile(file.name, file.id, file.size) for file in files}
    uploads = _uploads(call, key)
    return await _on_disk(lambda: uploads.take(list(named.values())))


def _uploads(call: ApiCall, key: SessionKey) -> Uploads:
    return Uploads(client_seat(call.snapshot.household, key, call.rights), key.text)


async def _on_disk(blocking: Callable[[], T]) -> T:
    try:
        return await trio.to_thread.run_sync(blocking)
    except OSError as error:
        raise UserError(f"The file cannot be stored: {error.strerror}. Check the gateway's disk.") from None


def _piece(path: Path, offset: int, mime_type: str | None) -> Piece:
    with open_plain(path) as file:
        size = os.fstat(file.fileno()).st_size
        return Piece(data=os.pread(file.fileno(), PIECE_BYTES, offset), size=size, mime_type=mime_type)
