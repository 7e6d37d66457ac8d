"""Recent answers, bounded in number and in size."""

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

    def put(self, key: Hashable, text: str) -> None:
        entries = self._entries
        entries.pop(key, None)
        entries[key] = (trio.current_time(), text)
        while len(entries) > MAX_ENTRIES or sum(len(each) for _, each in entries.values()) > MAX_CHARACTERS:
            del entries[next(iter(entries))]
