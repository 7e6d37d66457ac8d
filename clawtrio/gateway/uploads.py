"""The files that a client uploads, from their first piece until a message takes them. Everything here blocks.

An upload is the file `.<id>.part` among its seat's attachments. Nothing of it is in memory, so it outlasts a
reconnect and a restart. The message that names it renames it to `<id>`, before the message is accepted.
One that no message takes makes way for newer ones, or is deleted by the housekeeping after a day.
"""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from clawtrio.conversation import ChatFile
from clawtrio.errors import UserError
from clawtrio.files import make_directory, sync_directory, sync_file
from clawtrio.media.session_files import describe, is_id_of, new_id, session_prefix
from clawtrio.person import Seat
from clawtrio.runtime.turn.attachments import MAX_CLIENT_FILE_BYTES, MB, room_for_a_file

# The most uploads that wait for a message, in one seat.
MAX_UNSENT = 30
# It matches no download from a channel, whose name has 16 digits before the dash.
_UNSENT = f".{'?' * 12}-*.part"


class Uploads:
    """Those of one seat to one session. A method raises UserError, or OSError if the disk fails."""

    def __init__(self, seat: Seat, session_key: str) -> None:
        self._seat = seat
        self._key = session_key

    def begin(self, name: str, size: int) -> str:
        """Returns the new upload's id."""
        folder = self._seat.attachments
        if not size:
            raise UserError(f"{name} is empty.")
        if size > MAX_CLIENT_FILE_BYTES:
            raise UserError(f"{name} is larger than {MAX_CLIENT_FILE_BYTES // MB:,} MB. Send a smaller file.")
        make_directory(folder)
        self._check_room(name, size)
        for path in sorted(folder.glob(_UNSENT), key=_changed_at, reverse=True)[MAX_UNSENT - 1 :]:
            path.unlink(missing_ok=True)
        file_id = new_id(self._key, name)
        self._unsent(file_id).touch(0o600, exist_ok=False)
        return file_id

    def write(self, file: ChatFile, offset: int, piece: bytes) -> None:
        """A piece may be written again, but none may leave a gap."""
        if not offset + len(piece) <= file.size <= MAX_CLIENT_FILE_BYTES:
            raise UserError(f"{file.name} is larger than its declared size. Attach it again.")
        try:
            descriptor = os.open(self._unsent(file.id), os.O_WRONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            raise _gone(file) from None
        with os.fdopen(descriptor, "wb") as target:
            if offset > os.fstat(descriptor).st_size:
                raise UserError(f"A piece of {file.name} is missing. Attach it again.")
            # Checked for each piece, since other uploads may have used the room meanwhile.
            self._check_room(file.name, file.size - offset)
            target.seek(offset)
            target.write(piece)

    def remove(self, file_id: str) -> None:
        self._unsent(file_id).unlink(missing_ok=True)

    def take(self, files: Sequence[ChatFile]) -> tuple[ChatFile, ...]:
        """Make them attachments, durably. One that an earlier message took can be taken again."""
        folder = self._seat.attachments
        for file in files:
            if file.size not in (_size(self._unsent(file.id)), _size(folder / file.id)):
                raise _gone(file)
        for file in files:
            with suppress(FileNotFoundError):
                sync_file(self._unsent(file.id))
                self._unsent(file.id).replace(folder / file.id)
        sync_directory(folder)
        return tuple(describe(folder / file.id, file.name) for file in files)

    def _unsent(self, file_id: str) -> Path:
        if not (is_id_of(self._key, file_id) and file_id.startswith(session_prefix(self._key))):
            raise UserError("That is not an upload to this session. Use the id that chat.upload gave.")
        return self._seat.attachments / f".{file_id}.part"

    def _check_room(self, name: str, size: int) -> None:
        disk = shutil.disk_usage(self._seat.attachments)
        if size > (room := room_for_a_file(disk.total, disk.free, self._seat.role)):
            raise UserError(f"{name} is larger than the {room // MB:,} MB that the gateway's disk can spare.")


def _gone(file: ChatFile) -> UserError:
    return UserError(f"The upload of {file.name} is incomplete or has expired. Attach it again.")


def _size(path: Path) -> int | None:
    with suppress(FileNotFoundError):
        return path.lstat().st_size
    return None


def _changed_at(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.lstat().st_mtime
    return 0
