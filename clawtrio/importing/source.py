"""OpenClaw's folder, its files and its databases. Nothing here creates or changes anything in it."""

import os
import re
import shutil
import sqlite3
import tempfile
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyjson5

from clawtrio import jsonio
from clawtrio.config.paths import expand_home
from clawtrio.errors import UserError
from clawtrio.files import Stamp, decode_text, file_stamp

# The `user_version`s whose tables we can read. Those in between were only in OpenClaw's betas.
SHARED_VERSIONS = (0, 1, *range(13, 19))
AGENT_VERSIONS = (0, 1, *range(14, 24))
NEWEST_RELEASE = "2026.9.6"
MAX_JSON_BYTES = 64 * 2**20

_STATE_NAME = re.compile(r"\.openclaw(-[\w-]+)?")


class Located(NamedTuple):
    """A path as OpenClaw stored it: where that is now, and its place in OpenClaw's folder if it has one."""

    file: Path
    relative: Path | None


class Database:
    """One of OpenClaw's databases. A missing one has no tables."""

    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self._db = db
        self.path = path
        self.version: int = db.execute("PRAGMA user_version").fetchone()[0]
        db.row_factory = sqlite3.Row
        db.text_factory = lambda text: text.decode(errors="replace")
        self._tables = {row[0] for row in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def has(self, table: str) -> bool:
        return table in self._tables

    def rows(self, table: str, columns: str = "*", rest: str = "", *values: object) -> Iterator[sqlite3.Row]:
        """One at a time. OpenClaw makes some tables only when it needs them, so a missing one is empty."""
        if self.has(table):
            with _readable(self.path):
                for row in self._db.execute(f"SELECT {columns} FROM {table} {rest}", values):  # noqa: UP028 (`yield from` would close the cursor, perhaps after its database)
                    yield row

    def document(self, table: str, column: str, rest: str = "", *values: object) -> dict[str, Any]:
        row = next(self.rows(table, column, rest, *values), None)
        return self.parse(row[0], table) if row else {}

    def parse(self, text: str | None, table: str) -> dict[str, Any]:
        try:
            return jsonio.loads_object(text or "{}")
        except ValueError:
            raise unreadable(self.path, f"a row of {table} is not a JSON object") from None

    def blob(self, table: str, column: str, row_id: int) -> sqlite3.Blob:
        return self._db.blobopen(table, column, row_id, readonly=True)


class Source:
    def __init__(self, folder: Path, config_file: Path, home: Path, scratch: Path) -> None:
        self.folder = folder
        self.config_file = config_file
        self.home = home
        self._scratch = scratch
        self._stamps: dict[Path, Stamp | None] = {}

    def locate(self, stored: str) -> Located:
        """The folder may be a copy from another home or a container, whose paths still name the original."""
        path = Path(os.path.normpath(self.home / expand_home(stored.strip(), self.home)))
        for parent in reversed((path, *path.parents)):
            if os.path.realpath(parent) == str(self.folder):
                return Located(self.folder / path.relative_to(parent), path.relative_to(parent))
        for parent in reversed((path, *path.parents)):
            if _STATE_NAME.fullmatch(parent.name):
                here = self.folder / (relative := path.relative_to(parent))
                is_elsewhere = os.path.lexists(path) and not os.path.lexists(here)
                return Located(path if is_elsewhere else here, relative)
        return Located(path, None)

    def read(self, file: Path) -> dict[str, Any]:
        self._stamps[file] = file_stamp(file)
        return read_object(file)

    @contextmanager
    def database(self, file: Path, known: Container[int]) -> Iterator[Database]:
        """SQLite makes files beside a database whose log it reads, so such a one is read from a copy."""
        log = file.with_name(f"{file.name}-wal")
        self._stamps |= {each: file_stamp(each, strict=True) for each in (file, log)}
        with ExitStack() as cleanup, _readable(file):
            if not self._stamps[file]:
                uri = "file::memory:"
            elif (stamp := self._stamps[log]) and stamp.size:
                copy = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=self._scratch)), "copy")
                shutil.copyfile(file, copy)
                shutil.copyfile(log, f"{copy}-wal")
                uri = f"{copy.as_uri()}?mode=ro"
            else:
                uri = f"{file.as_uri()}?mode=ro&immutable=1"
            database = Database(cleanup.enter_context(closing(sqlite3.connect(uri, uri=True))), file)
            if database.version not in known or (not database.version and database.has("schema_meta")):
                raise UserError(
                    f"{file} has schema version {database.version}, which clawtrio does not know. Nothing "
                    f"was imported. It reads OpenClaw's releases up to {NEWEST_RELEASE}: for a later one, "
                    "upgrade clawtrio; for a beta, upgrade OpenClaw and run 'openclaw doctor --fix'."
                )
            yield database

    def require_unchanged(self) -> None:
        for file, stamp in self._stamps.items():
            if file_stamp(file) != stamp:
                raise UserError(
                    f"{file} changed meanwhile. Nothing was imported. Stop OpenClaw, and try again."
                )


def read_object(file: Path) -> dict[str, Any]:
    """A JSON or JSON5 object. A missing file is an empty one."""
    try:
        if file.stat().st_size > MAX_JSON_BYTES:
            raise unreadable(file, f"it is over {MAX_JSON_BYTES >> 20} MiB")
        text = jsonio.well_formed_json(decode_text(file.read_bytes())).strip()
        content = pyjson5.decode(text or "{}", maxdepth=64)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (UnicodeError, pyjson5.Json5DecoderException):
        content = None
    if not isinstance(content, dict):
        raise unreadable(file, "it is not a JSON object")
    return content


def unreadable(file: Path, reason: str) -> UserError:
    return UserError(
        f"{file} cannot be read: {reason}. Nothing was imported. Repair it with 'openclaw doctor --fix', or "
        "take it from a backup."
    )


@contextmanager
def _readable(file: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise unreadable(file, str(error)) from None


def section(value: object, *path: str) -> dict[str, Any]:
    """The object at `path`. Anything else there counts as an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
