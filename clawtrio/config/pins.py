"""A name in an allowlist stands for the first id that it matched, since anyone can take a name later."""

from collections.abc import Mapping


class NameTaken(Exception):
    """A room has the name of an entry that stands for another room."""

    def __init__(self, reason: str, setting: str) -> None:
        super().__init__(reason)
        self.setting = setting


class Pins:
    """The pins that one decision reads, and those that it adds. The caller stores `new` before it acts."""

    def __init__(self, stored: Mapping[str, str]) -> None:
        self._stored = stored
        self.new: dict[str, str] = {}

    def get(self, key: str) -> str | None:
        return self._stored.get(key, self.new.get(key))

    def claim(self, key: str, own_id: str) -> str:
        """The id that the name stands for, which is `own_id` if it had none."""
        return self._stored[key] if key in self._stored else self.new.setdefault(key, own_id)


def user_name_key(channel: str, name: str) -> str:
    return f"{channel}:@{name.removeprefix('@')}"
