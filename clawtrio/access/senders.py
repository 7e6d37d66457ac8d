"""Lists of people, however their entries were typed. A display name never matches: anyone can take one."""

from collections.abc import Iterable
from typing import Any

from clawtrio.config.channel_type import ChannelType
from clawtrio.config.pins import Pins, user_name_key
from clawtrio.messages import Sender


class Senders:
    """One allowlist: canonical ids, `*`, and user names on a channel where those are unique."""

    def __init__(self, channel: ChannelType[Any], entries: Iterable[str | int]) -> None:
        self.ids = frozenset(map(channel.canonical_id, entries)) - {""}
        # An entry of digits is always an id, so that nobody gets in by naming themselves after one.
        names = {entry.removeprefix("@") for entry in self.ids if not entry.isdigit()} - {"", "*"}
        self._pin_keys = {
            name: user_name_key(channel.name, name) for name in names if channel.has_unique_usernames
        }

    def pin(self, sender_id: str, sender: Sender, pins: Pins) -> str | None:
        """The id that the sender's user name stands for, if it is listed. `sender_id` is canonical."""
        key = self._pin_keys.get((sender.username or "").lower())
        return pins.claim(key, sender_id) if key else None

    def include(self, sender_id: str, sender: Sender, pins: Pins) -> bool:
        return (
            self.pin(sender_id, sender, pins) == sender_id
            or "*" in self.ids
            or sender_id in self.ids
            or sender_id in map(pins.get, self._pin_keys.values())
        )
