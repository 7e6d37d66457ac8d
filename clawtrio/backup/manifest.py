"""The archive's layout: a gzipped tar of `manifest.json`, then `<number of a root>/...`, then `end`.

Add a field with a default. A change that an older release would misread needs a new FORMAT.
"""

from collections.abc import Container
from pathlib import Path
from typing import Literal

import msgspec

FORMAT = 1
MANIFEST = "manifest.json"
# tar cannot tell a whole archive from one that stops between two members.
END = "end"
MAX_DEPTH = 100
MAX_HEADER_BYTES = 2**20
MAX_ROOTS = 1000
MAX_LINKS = 100_000

# Folders that a restore makes inside a root, and that no backup takes.
STAGING = ".restoring-"
ASIDE = ".before-restore-"

Role = Literal["state", "config", "credentials", "workspace", "other"]


class Root(msgspec.Struct, frozen=True, rename="camel"):
    """A file or folder in the archive. `workspace` is the one whose place no setting gives."""

    role: Role
    path: str
    is_folder: bool


class Manifest(msgspec.Struct, frozen=True, rename="camel"):
    """The archive's first member: what it holds, and where each part came from."""

    format: int
    version: str
    created_at: str
    home: str
    roots: tuple[Root, ...]
    # Files whose text may hold absolute paths: JSON5 settings, and session indexes.
    settings: tuple[str, ...] = ()
    indexes: tuple[str, ...] = ()


def contains(outer: str | Path, inner: str | Path) -> bool:
    return Path(inner).is_relative_to(outer)


def outermost_container(places: Container[str], inner: str | Path) -> str | None:
    """The outermost of `places` that holds `inner`. With a set, their number costs no time."""
    path = Path(inner)
    return next((outer for outer in map(str, (*reversed(path.parents), path)) if outer in places), None)
