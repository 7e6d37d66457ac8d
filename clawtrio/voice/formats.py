"""Tells an audio format by its first bytes. Chat services mislabel them, and servers go by the name."""

import re

HEAD_BYTES = 64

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
