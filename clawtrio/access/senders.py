"""Lists of people, however their entries were typed. A display name never matches: anyone can take one."""

from collections.abc import Iterable
from typing import Any

from clawtrio.config.channel_type import ChannelType
from clawtrio.messages import Sender


class Senders:
    """One allowlist: canonical ids, `*`, and user names on a channel where those are unique."""

    def __init__(self, channel: ChannelType[Any], entries: Iterable[str | int]) -> None:
        self.ids = frozenset(map(channel.canonical_id, entries)) - {""}
        # An entry of digits is always an id, so that nobody gets in by naming themselves after one.
        names = (entry.removeprefix("@") for entry in self.ids if not entry.isdigit())
        self._usernames = frozenset(names if channel.has_unique_usernames else ()) - {""}

    def include(self, sender_id: str, sender: Sender) -> bool:
        """`sender_id` is canonical."""
        return "*" in self.ids or sender_id in self.ids or (sender.username or "").lower() in self._usernames
