"""Tells an audio format by its first bytes. Chat services mislabel them, and servers go by the name."""

import os
import re
from typing import BinaryIO

HEAD_BYTES = 64
_OGG_PAGE_HEAD_BYTES = 27
_MAX_OGG_PAGE_BYTES = 65_307
# A program that writes to a pipe states a size at least this large, as it cannot know the true one.
_UNKNOWN_WAV_BYTES = 0x7FFF_0000

_FORMATS = (
    (rb"OggS", "ogg", "audio/ogg"),
    (rb"RIFF....WAVE", "wav", "audio/wav"),
    (rb"....ftyp", "m4a", "audio/mp4"),
    (rb"fLaC", "flac", "audio/flac"),
    (rb"\x1a\x45\xdf\xa3", "webm", "audio/webm"),
    (rb"ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", "mp3", "audio/mpeg"),
)


def name_and_type(content: bytes) -> tuple[str, str] | None:
    for pattern, suffix, mime_type in _FORMATS:
        if re.match(pattern, content, re.DOTALL):
            return f"voice.{suffix}", mime_type
    return None


def is_ogg_opus(content: bytes) -> bool:
    return content.startswith(b"OggS") and b"OpusHead" in content[:HEAD_BYTES]


def is_cut_short(file: BinaryIO) -> bool:
    """Whether an Ogg or WAV file ends too early. FFmpeg takes their length from what there is. It blocks."""
    size = os.fstat(file.fileno()).st_size
    head = os.pread(file.fileno(), HEAD_BYTES, 0)
    if head.startswith(b"RIFF"):
        return size < int.from_bytes(head[4:8], "little") < _UNKNOWN_WAV_BYTES
    if not head.startswith(b"OggS"):
        return False
    tail = os.pread(file.fileno(), _MAX_OGG_PAGE_BYTES, max(0, size - _MAX_OGG_PAGE_BYTES))
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < _OGG_PAGE_HEAD_BYTES:
        return True
    # The head's last byte counts the lengths that follow it, and those add up to the page's content.
    body = _OGG_PAGE_HEAD_BYTES + page[_OGG_PAGE_HEAD_BYTES - 1]
    return len(page) < body + sum(page[_OGG_PAGE_HEAD_BYTES:body])
