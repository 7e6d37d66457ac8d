"""Those who have been approved and not yet told. A command writes the list, and the gateway empties it.

Everything here blocks.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec

from clawtrio.access.store import ListFile
from clawtrio.files import locked

MAX_NEWCOMERS = 100


class Newcomer(msgspec.Struct, frozen=True, rename="camel"):
    channel: str
    account_id: str
    id: str
    # Tells this approval from an earlier one of the same sender.
    code: str


class Newcomers:
    """One list for all accounts, so that the gateway has one file to watch."""

    def __init__(self, credentials_dir: Path) -> None:
        self.path = credentials_dir / "newcomers.json"
        self._file = ListFile(self.path, "newcomers")
        self._lock = credentials_dir / ".newcomers.lock"

    def read(self) -> list[Newcomer]:
        found = []
        for entry in self._file.read():
            with suppress(msgspec.ValidationError):
                found.append(msgspec.convert(entry, Newcomer))
        return found

    def add(self, newcomer: Newcomer) -> None:
        with locked(self._lock):
            self._file.write(msgspec.to_builtins([*self.read(), newcomer][-MAX_NEWCOMERS:]))

    def remove(self, told: Collection[Newcomer]) -> None:
        with locked(self._lock):
            self._file.write(msgspec.to_builtins([each for each in self.read() if each not in told]))
