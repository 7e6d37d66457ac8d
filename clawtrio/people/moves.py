"""Groups that their service has given a new id.

Such a group keeps its first id in session keys, folders and holders. The config may name it by either.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from clawtrio.config import Config
from clawtrio.config.channel_type import channel_type
from clawtrio.config.people import parse_group
from clawtrio.messages import Inbound
from clawtrio.people.records import Records
from clawtrio.person import group_home

# Anyone can add a bot to a group, so only this many moves are kept of groups that the config does not name.
MAX_UNNAMED = 1000


class Moves:
    """Converts a peer's id, or that of one of its topics. An id that has not moved stays as it is."""

    def __init__(self, moved: Mapping[str, str]) -> None:
        self._first = moved
        self._latest = {
            f"{key.partition(':')[0]}:{first}": key.partition(":")[2] for key, first in moved.items()
        }

    def first(self, channel: str, peer_id: str) -> str:
        return _converted(self._first, channel, peer_id)

    def latest(self, channel: str, peer_id: str) -> str:
        return _converted(self._latest, channel, peer_id)

    def first_home(self, home: str) -> str:
        channel, _, peer_id = home.partition(":group:")
        return group_home(channel, self.first(channel, peer_id))

    def both(self, message: Inbound) -> tuple[Inbound, Inbound]:
        """The message under its chat's first id, and under the latest. Its address stays."""
        return _renamed(self._first, message), _renamed(self._latest, message)


def _converted(ids: Mapping[str, str], channel: str, peer_id: str) -> str:
    if not ids:
        return peer_id
    group = channel_type(channel).parent_peer_id(peer_id) or peer_id
    return ids.get(f"{channel}:{group}", group) + peer_id.removeprefix(group)


def _renamed(ids: Mapping[str, str], message: Inbound) -> Inbound:
    channel, parent = message.address.channel, message.parent_peer_id
    if (peer_id := _converted(ids, channel, message.peer_id)) == message.peer_id:
        return message
    return replace(message, peer_id=peer_id, parent_peer_id=parent and _converted(ids, channel, parent))


def named_groups(config: Config, channel: str) -> frozenset[str]:
    """The ids of the channel's groups that have a binding, an entry of rules or an owner."""
    kind = channel_type(channel)
    return frozenset(kind.parent_peer_id(each) or each for each in map(str.strip, _named(config, channel)))


def _named(config: Config, channel: str) -> Iterator[str]:
    kind = channel_type(channel)
    for match in (binding.match for binding in config.bindings):
        if match.peer and match.peer.kind != "dm" and match.channel.strip().lower() == channel:
            yield match.peer.id
    for account in (*kind.accounts(config).values(), *kind.declared_accounts(config).values()):
        for peer_ids in kind.access(account).rooms.listed().values():
            yield from peer_ids
    for home in (parse_group(text) for entry in config.people.values() for text in entry.groups):
        if home.startswith(prefix := group_home(channel, "")):
            yield home.removeprefix(prefix)


def with_move(config: Config, channel: str, old_id: str, new_id: str, records: Records) -> Records:
    moved = {**records.moved, f"{channel}:{new_id}": records.moved.get(f"{channel}:{old_id}", old_id)}
    named = named_groups(config, channel)
    unnamed = [
        key
        for key, first in moved.items()
        if key.startswith(f"{channel}:") and named.isdisjoint((first, key.partition(":")[2]))
    ]
    for key in unnamed[:-MAX_UNNAMED]:
        del moved[key]
    return replace(records, moved=moved)
