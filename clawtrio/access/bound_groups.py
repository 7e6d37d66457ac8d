"""The groups that an account's bindings name, one by one."""

from collections import defaultdict

from clawtrio.config import Config
from clawtrio.config.schema.routing import Match
from clawtrio.messages import Inbound


class BoundGroups:
    """A binding counts only where all its fields match, so whoever it admits reaches a bound agent."""

    def __init__(self, config: Config, channel: str, account_id: str) -> None:
        self._by_peer: defaultdict[tuple[str, str | None], list[tuple[int, Match]]] = defaultdict(list)
        for index, binding in enumerate(config.bindings):
            match = binding.match
            covers = ((match.account_id or "").strip() or "default") in ("*", account_id)
            if match.peer and covers and match.channel.strip().lower() == channel:
                self._by_peer[match.peer.kind, match.peer.id.strip()].append((index, match))

    def binding_for(self, message: Inbound) -> str | None:
        """The config path of a binding that names the message's chat, or the chat that it is part of."""
        for peer_id in (message.peer_id, message.parent_peer_id):
            for index, match in self._by_peer.get((message.peer_kind, peer_id), ()):
                if _other_fields_match(match, message):
                    return f"bindings[{index}]"
        return None


def _other_fields_match(match: Match, message: Inbound) -> bool:
    return (
        (not match.guild_id or match.guild_id.strip() == message.guild_id)
        and (not match.team_id or match.team_id.strip() == message.team_id)
        and (not match.roles or any(role.strip() in message.sender.roles for role in match.roles))
    )
