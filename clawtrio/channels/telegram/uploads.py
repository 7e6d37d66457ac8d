"""A file as the kind of Telegram message that shows it best."""

from collections.abc import Mapping
from pathlib import Path

import trio

from clawtrio.channels.ogg import outline
from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.channels.telegram.spec import PUBLIC_LIMITS
from clawtrio.channels.telegram.wire import Posted
from clawtrio.messages import OutboundFile
from clawtrio.net.multipart import FilePart
from clawtrio.ports import SendRefused

_MB = 1024 * 1024
_MAX_PHOTO_BYTES = 10 * _MB
_MAX_MEASURED_BYTES = 8 * _MB
# A `--local` server answers only once it has passed the whole file on to Telegram.
_LARGE_FILE_SECONDS = 240
_MUSIC_TYPES = ("audio/mpeg", "audio/mp4", "audio/x-m4a")
_VOICE_TYPES = ("audio/ogg", "audio/opus", *_MUSIC_TYPES)
_KINDS = {
    **dict.fromkeys(("image/jpeg", "image/png", "image/webp"), "photo"),
    **dict.fromkeys(_MUSIC_TYPES, "audio"),
    "image/gif": "animation",
    "video/mp4": "video",
}


async def send_file(api: BotApi, file: OutboundFile, target: Mapping[str, object], max_mb: float) -> Posted:
    """Raises SendRefused, or what `BotApi.call` raises."""
    part = FilePart(Path(file.path), file.file_name, file.mime_type)
    try:
        size = (await trio.Path(part.path).stat()).st_size
        if size > max_mb * _MB:
            raise SendRefused(
                f"{file.file_name} is larger than the {max_mb:g} MB that a Telegram bot may send"
            )
        if (kind := _kind(file, size)) != "document":
            length = await trio.to_thread.run_sync(_duration, part.path, size) if kind == "voice" else {}
            try:
                return await _upload(api, kind, part, size, {**target, **length})
            except ApiError as error:
                # Telegram refuses a photo of odd dimensions, and a kind that the chat's settings forbid.
                if error.code != 400 or error.migrate_to_chat_id:
                    raise
        return await _upload(api, "document", part, size, target)
    except OSError as error:
        raise SendRefused.unreadable(file, error) from None


def _kind(file: OutboundFile, size: int) -> str:
    mime_type = file.mime_type.partition(";")[0].strip().lower()
    if file.as_voice and mime_type in _VOICE_TYPES:
        return "voice"
    kind = _KINDS.get(mime_type, "document")
    return "document" if kind == "photo" and size > _MAX_PHOTO_BYTES else kind


def _duration(path: Path, size: int) -> dict[str, int]:
    """Without it, Telegram's apps may show a voice note as 0:00."""
    found = outline(path.read_bytes(), 1) if size <= _MAX_MEASURED_BYTES else None
    return {"duration": max(round(found.seconds), 1)} if found else {}


async def _upload(api: BotApi, kind: str, part: FilePart, size: int, target: Mapping[str, object]) -> Posted:
    is_large = size > PUBLIC_LIMITS.upload_mb * _MB
    try:
        extra_seconds = _LARGE_FILE_SECONDS if is_large else 0
        return await api.call(
            f"send{kind.title()}", {**target, kind: part}, Posted, extra_seconds=extra_seconds
        )
    except ApiError as error:
        # A relay to the public server may just hang up on a large file. Retries would hold up the chat.
        if is_large and error.code in (None, 413):
            raise SendRefused(
                f"the file was not taken ({error}). "
                f"Over {PUBLIC_LIMITS.upload_mb:g} MB, apiRoot must be a Bot API server run with --local"
            ) from None
        raise
