"""Prepares a config's bindings for the compiled router, and reads session keys."""

from collections.abc import Iterator, Sequence

import msgspec

from clawtrio._fastroute import TIERS, Route, Router, trim
from clawtrio.config import Config, agent_ids, default_agent_id, normalise_agent_id
from clawtrio.config.schema.routing import DmScope
from clawtrio.config.variables import required
from clawtrio.errors import UserError
from clawtrio.session_key import SessionKey

__all__ = [
    "TIERS",
    "UNBOUND",
    "Route",
    "Router",
    "Rule",
    "agent_of_key",
    "build_router",
    "canonical_key",
    "missing_agent",
    "no_agent_reason",
    "rules_of",
    "trim",
]

# What stands for the agent of a chat that `agents.ownership: "explicit"` leaves without one.
UNBOUND = "no-agent"


class Rule(msgspec.Struct, frozen=True):
    """A binding, cleaned up. None asks for nothing; a blank value never matches."""

    agent_id: str
    channel: str
    account_id: str
    peer_kind: str | None
    peer_id: str | None
    guild_id: str | None
    team_id: str | None
    roles: tuple[str, ...]
    # The agent that the binding names, if there is none such. The gateway then parks its chats' messages.
    missing_agent: str | None = None

    @property
    def tier(self) -> str:
        """The step at which it competes: that of its most specific field."""
        if self.peer_id is not None:
            return "binding.peer.wildcard" if self.peer_id == "*" else "binding.peer"
        if self.roles:
            return "binding.guild+roles"
        if self.guild_id is not None:
            return "binding.guild"
        if self.team_id is not None:
            return "binding.team"
        return "binding.channel" if self.account_id == "*" else "binding.account"

    def covers(self, channel: str, account_id: str) -> bool:
        return self.channel == channel and self.account_id in ("*", account_id)

    def describe(self) -> str:
        """For example `<channel> accountId=personal peer=group:1001`."""
        fields = {
            "accountId": None if self.account_id == "default" else self.account_id,
            "peer": None if self.peer_id is None else f"{self.peer_kind}:{self.peer_id}",
            "guild": self.guild_id,
            "team": self.team_id,
            "roles": ",".join(self.roles) or None,
        }
        return " ".join(
            [self.channel, *(f"{name}={text}" for name, text in fields.items() if text is not None)]
        )


def build_router(config: Config, scope: DmScope | None = None) -> Router:
    """`scope` replaces `session.dmScope`."""
    return Router(
        rules_of(config),
        default_agent_id(config),
        scope or config.session.dm_scope or "main",
        _main_key(config),
        _identity_links(config),
        normalise_agent_id,
    )


def rules_of(config: Config) -> list[Rule]:
    """One rule for each of `config.bindings`, with the default agent in place of a missing one."""
    existing = set(agent_ids(config))
    default = default_agent_id(config)
    rules = []
    for binding in config.bindings:
        agent_id = normalise_agent_id(binding.agent_id)
        exists = trim(binding.agent_id) and agent_id in existing
        match, peer = binding.match, binding.match.peer
        rules.append(
            Rule(
                agent_id=agent_id if exists else default,
                channel=trim(match.channel).lower(),
                account_id=trim(match.account_id) or "default",
                peer_kind=None if peer is None else peer.kind,
                peer_id=None if peer is None else trim(peer.id),
                guild_id=trim(match.guild_id) if match.guild_id else None,
                team_id=trim(match.team_id) if match.team_id else None,
                roles=tuple(map(trim, match.roles)),
                missing_agent=None if agent_id in existing else agent_id,
            )
        )
    return rules


def missing_agent(config: Config, rules: Sequence[Rule], route: Route) -> str | None:
    """Set where the route reaches no agent: its binding names a missing one, or it needs a binding."""
    if route.binding is not None:
        return rules[route.binding].missing_agent
    agents = config.agents
    needs_binding = agents.ownership and len(agents.list) > 1 and not agents.defaults.system_agent.agent_id
    return UNBOUND if needs_binding and not any(entry.default for entry in agents.list) else None


def canonical_key(config: Config, key: str, agent_id: str | None = None) -> str:
    """A session key in the form in which it is stored.

    `agent_id`, or else the default agent, owns a key that names no agent. A key that names one keeps
    it, so a caller that confines access must check `agent_of_key` of the result.
    """
    given = SessionKey.parse(trim(key))
    owner = normalise_agent_id(trim(given.agent_id) or agent_id or default_agent_id(config))
    name = trim(given.name)
    return SessionKey.of(owner, _main_key(config) if name in ("", "main") else name).text


def agent_of_key(key: str) -> str:
    if not (owner := trim(SessionKey.parse(trim(key)).agent_id)):
        raise UserError(f"The session key {key!r} names no agent. Write it as agent:<agentId>:<name>.")
    return normalise_agent_id(owner)


def _main_key(config: Config) -> str:
    return trim(required(config.session.main_key)).lower() or "main"


def _identity_links(config: Config) -> Iterator[tuple[str, str]]:
    """Pairs of an id and what replaces it in a key. The first pair that fits is used."""
    people = [(trim(name), ids) for name, ids in config.session.identity_links.items() if trim(name)]
    for name, ids in people:
        yield from ((trim(identity).lower(), name) for identity in ids)
    # A stranger whose id happens to be someone's link name would otherwise land in that person's session.
    for name, _ in people:
        yield name.lower(), f"unlinked:{name}"


def no_agent_reason(agent_id: str) -> str:
    if agent_id == UNBOUND:
        return 'no binding matches, and agents.ownership is "explicit" with no agents.defaults.systemAgent'
    return f"its binding names the agent '{agent_id}', which is not in agents.list"
