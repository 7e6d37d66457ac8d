"""Rewrites the absolute paths in unpacked files, for the places that they are about to have."""

import re
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

import pyjson5

from clawtrio.config.editing.splice import Splicer
from clawtrio.config.reader import MAX_BYTES, parse
from clawtrio.config.tree import ConfigError, Source
from clawtrio.files import write_atomic
from clawtrio.jsonio import dumps, loads

_SESSION_FILE = re.compile(r'("sessionFile"\s*:\s*)("(?:[^"\\\n]|\\.)*")')
_VARIABLE = re.compile(r"""(?m)^([^#=\n]+=[ \t]*["']?)(/[^"'\r\n]*)""")
# A table, its JSON column, and the path in that.
_STORED_PATHS = (("outbox", "delivery", "$.message.file.path"), ("sessions", "entry", "$.sessionFile"))


class PathRewriter:
    """Replaces old path prefixes with new ones, in each kind of file that stores paths."""

    def __init__(self, new_by_old: Mapping[str, str]) -> None:
        self._longest_first = sorted(new_by_old.items(), key=lambda move: -len(move[0]))

    def apply(self, text: str) -> str:
        """`text` may go on after the path with a colon, as a Docker bind does."""
        for old, new in self._longest_first:
            if text.startswith(old) and text[len(old) : len(old) + 1] in ("", "/", ":"):
                return new + text[len(old) :]
        return text

    def in_settings(self, file: Path) -> None:
        """Only the values change, so comments stay. A file that does not parse is left as it is."""
        text = _read(file)
        if len(text) > MAX_BYTES:
            return
        source = Source(str(file), text.removeprefix("\ufeff"))
        with suppress(ConfigError):
            parse(source)
            splicer = Splicer(source)
            for span in source.spans:
                in_container = "docker" in span.path and not {"binds", "seccompProfile"} & set(span.path)
                if source.text[span.start] in "\"'" and not in_container:
                    value = pyjson5.decode(source.text[span.start : span.end])
                    if (moved := self.apply(value)) != value:
                        splicer.replace(span, moved)
            _save(file, text, text.removesuffix(source.text) + splicer.result())

    def in_variables(self, file: Path) -> None:
        text = _read(file)
        _save(file, text, _VARIABLE.sub(lambda found: found[1] + self.apply(found[2]), text))

    def in_index(self, file: Path) -> None:
        """Clawdbot follows `sessionFile`, though we do not."""

        def moved(found: re.Match[str]) -> str:
            with suppress(ValueError):
                return found[1] + dumps(self.apply(loads(found[2]))).decode()
            return found[0]

        text = _read(file)
        _save(file, text, _SESSION_FILE.sub(moved, text))

    def in_journal(self, file: Path) -> None:
        """A damaged journal is restored as it is, and then reported."""
        with suppress(sqlite3.Error), closing(sqlite3.connect(file)) as db, db:
            db.create_function("moved", 1, self.apply)
            for table, column, key in _STORED_PATHS:
                document = f"CAST({column} AS TEXT)"
                value = f"json_extract({document}, ?1)"
                changed = f"CAST(json_set({document}, ?1, moved({value})) AS BLOB)"
                db.execute(f"UPDATE {table} SET {column} = {changed} WHERE {value} IS NOT NULL", (key,))


def _read(file: Path) -> str:
    return file.read_bytes().decode(errors="surrogateescape")


def _save(file: Path, before: str, after: str) -> None:
    if after != before:
        write_atomic(file, after.encode(errors="surrogateescape"), file.stat().st_mode & 0o777)
