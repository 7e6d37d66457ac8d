"""The files of a conversation, as the gateway keeps them for API clients. Everything here blocks.

What a person sent is among their seat's attachments. What an agent gave them is a copy in `sent/` beside
those, which other people's tools cannot read. A name begins with its session's prefix, so the file is deleted
with the session and is served for no other.

A reply is in the transcript before its files are copied. They are therefore listed in a file of their own,
named after the reply's time. After a crash between the two, the resumed turn copies them.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clawtrio import jsonio
from clawtrio.conversation import ChatFile
from clawtrio.files import make_directory, open_plain, sync_directory, write_atomic
from clawtrio.media.picture_formats import HEAD_BYTES, picture_type
from clawtrio.person import Seat

SENT = "sent"
TEXT_SUFFIX = ".text.md"

# A channel's attachment begins with a digest of its chat, and any other file with its session's prefix.
_ID = re.compile(r"(?:[0-9a-f]{16}-|([0-9a-f]{12}-))[\w.-]{1,180}")


def text_path(document: Path) -> Path:
    """Where the text that was read from a received document is kept."""
    return document.with_name(document.name + TEXT_SUFFIX)


def safe_name(name: str) -> str:
    """What may stand in a path of a name that someone chose. It can be empty."""
    return re.sub(r"[^\w.-]+", "_", name)[-48:].strip("._")


def session_prefix(session_key: str) -> str:
    """How the names begin of the files that are stored for this session alone."""
    return hashlib.sha256(session_key.encode(errors="replace")).hexdigest()[:12] + "-"


def new_id(session_key: str, name: str) -> str:
    return f"{session_prefix(session_key)}{os.urandom(8).hex()}-{safe_name(name) or 'file'}"


def is_id_of(session_key: str, file_id: str) -> bool:
    """Whether it is a plain name, and not one of another session's."""
    found = _ID.fullmatch(file_id)
    return found is not None and found[1] in (None, session_prefix(session_key))


def find(seat: Seat, session_key: str, file_id: str) -> Path | None:
    folders = (*seat.picture_folders, *_sent_folders(seat)) if is_id_of(session_key, file_id) else ()
    return next((path for folder in folders if os.path.lexists(path := folder / file_id)), None)


def describe(path: Path, name: str) -> ChatFile:
    """The file's first bytes say whether it is a picture."""
    with open_plain(path) as file:
        is_picture = bool(picture_type(file.read(HEAD_BYTES)))
        return ChatFile(name, path.name, os.fstat(file.fileno()).st_size, is_picture)


def keep_sent(seat: Seat, session_key: str, copy: Path, name: str) -> ChatFile:
    """Move a copy that was made for sending to where it stays with its session."""
    folder = _sent_folders(seat)[0]
    make_directory(folder)
    path = copy.replace(folder / new_id(session_key, name))
    sync_directory(folder)
    return describe(path, name)


def record_reply(seat: Seat, session_key: str, timestamp: int, files: Sequence[ChatFile]) -> None:
    write_atomic(_sent_folders(seat)[0] / list_name(session_key, timestamp), jsonio.encode(files))


def files_of_reply(seat: Seat, session_key: str, timestamp: int) -> list[ChatFile] | None:
    """None if the reply went to a channel, or its files have expired."""
    lists = (read_list(folder / list_name(session_key, timestamp)) for folder in _sent_folders(seat))
    return next((files for files in lists if files is not None), None)


def read_list(path: Path) -> list[ChatFile] | None:
    with suppress(OSError, ValueError), open_plain(path) as file:
        return jsonio.decode(file.read(2**16), list[ChatFile])
    return None


def _sent_folders(seat: Seat) -> list[Path]:
    return [folder.with_name(SENT) for folder in seat.picture_folders]


def list_name(session_key: str, timestamp: int) -> str:
    """It can be guessed, and it gives away the files' names, so its `+` keeps it from passing for an id."""
    return f"{session_prefix(session_key)}{timestamp}+files.json"
