"""A JSON file in `credentials/` that holds one list, shared between the gateway and commands.

A file is replaced whole, so reading needs no lock. Everything here blocks.
"""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from clawtrio import jsonio
from clawtrio.files import decode_text, file_stamp, write_atomic

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 4 * 1024 * 1024


class ListFile:
    """The list under `key` in one JSON file."""

    def __init__(self, path: Path, key: str) -> None:
        self.path = path
        self._key = key
        self._reported: object = None

    def read(self) -> list[Any]:
        """A file that cannot be read gives its whole entries, and is reported once."""
        try:
            return list(self._document()[self._key])
        except (OSError, ValueError) as error:
            if (problem := (file_stamp(self.path), str(error))) != self._reported:
                self._reported = problem
                log.warning(
                    "%s cannot be read (%s). Only its whole entries count.",
                    self.path,
                    error,
                )
            return self._salvage()

    def _salvage(self) -> list[Any]:
        from clawtrio.json_salvage import whole_entries

        with suppress(OSError):
            if self.path.stat().st_size <= MAX_FILE_BYTES:
                return list(whole_entries(decode_text(self.path.read_bytes(), "replace"), self._key))
        return []

    def write(self, entries: list[Any]) -> None:
        """Call it under `locked`. Other fields are kept, and a damaged file is set aside."""
        try:
            document = self._document()
        except ValueError:
            aside = self.path.with_name(f"{self.path.name}.damaged-{os.urandom(4).hex()}")
            # Copied, so that a crash or a full disk now does not cost the whole entries too.
            with self.path.open("rb") as damaged:
                write_atomic(aside, damaged)
            log.warning("%s was damaged. It is kept as %s, and written anew.", self.path, aside.name)
            document = {"version": 1}
        content = jsonio.dumps(document | {self._key: entries}, indent=True, ascii_only=True)
        write_atomic(self.path, content + b"\n")

    def _document(self) -> dict[str, Any]:
        try:
            if self.path.stat().st_size > MAX_FILE_BYTES:
                raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            document = jsonio.loads(decode_text(self.path.read_bytes()))
        except FileNotFoundError:
            return {"version": 1, self._key: []}
        if not isinstance(document, dict) or not isinstance(document.setdefault(self._key, []), list):
            raise ValueError(f'it should be an object with a list named "{self._key}"')
        return document
