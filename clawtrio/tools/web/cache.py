"""Recent answers, bounded in age, number and size."""

from collections.abc import Hashable

import trio

MAX_ENTRIES = 100
MAX_CHARACTERS = 1_000_000


class TextCache:
    def __init__(self) -> None:
        # When each was stored, oldest first.
        self._entries: dict[Hashable, tuple[float, str]] = {}

    def get(self, key: Hashable, max_age_minutes: float) -> str | None:
        entry = self._entries.get(key)
        return entry[1] if entry and trio.current_time() - entry[0] < max_age_minutes * 60 else None

    def put(self, key: Hashable, text: str, max_age_minutes: float) -> None:
        """Also frees the answers that are too old to be used."""
        self._entries.pop(key, None)
        self._entries[key] = (trio.current_time(), text)
        expired = trio.current_time() - max_age_minutes * 60
        entries = self._entries = {key: each for key, each in self._entries.items() if each[0] > expired}
        while len(entries) > MAX_ENTRIES or sum(len(each) for _, each in entries.values()) > MAX_CHARACTERS:
            del entries[next(iter(entries))]
