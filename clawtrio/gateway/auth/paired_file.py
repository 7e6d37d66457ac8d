"""Clawdbot's two `paired.json` files, of devices and of nodes. Both functions block."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from clawtrio import jsonio
from clawtrio.files import decode_text, write_atomic
from clawtrio.protocol import ApiError

T = TypeVar("T")
# A file's entries by id, as plain values, so that unknown fields are written back.
Entries = dict[str, dict[str, Any]]


def read_paired(path: Path, shape: type[dict[str, T]], after_deleting: str) -> tuple[Entries, dict[str, T]]:
    try:
        entries = jsonio.loads_object(decode_text(path.read_bytes()).strip() or "{}")
        return entries, msgspec.convert(entries, shape)
    except FileNotFoundError:
        return {}, {}
    except (OSError, ValueError) as error:
        raise ApiError(
            f"Cannot read {path} ({error}). Fix it, or delete it and {after_deleting}.", "UNAVAILABLE"
        ) from None


def write_paired(path: Path, entries: Entries) -> None:
    try:
        write_atomic(path, jsonio.dumps(entries, indent=True))
    except OSError as error:
        raise ApiError(f"Cannot write {path}: {error.strerror}.", "UNAVAILABLE") from None
