"""Where a message would go, which binding decides it, and why the others do not."""

from collections.abc import Callable

import msgspec

from clawtrio.config import Config
from clawtrio.config.channel_type import channel_type
from clawtrio.routing import TIERS, Route, Rule, build_router, rules_of


class Query(msgspec.Struct, frozen=True):
    """The arguments of `Router.resolve`."""

    channel: str
    account_id: str
    peer_kind: str | None
    peer_id: str | None
    guild_id: str | None
    team_id: str | None
    parent_peer_id: str | None
    roles: tuple[str, ...]
    thread_id: str | None


class Verdict(msgspec.Struct, frozen=True, rename="camel"):
    index: int
    agent_id: str
    match: str
    won: bool
    reason: str


class Explanation(msgspec.Struct, frozen=True, rename="camel"):
    agent_id: str
    session_key: str
    main_session_key: str
    matched_by: str
    binding: int | None
    bindings: list[Verdict]


def explain(config: Config, query: Query, session_key: Callable[..., str]) -> Explanation:
    """`session_key` is `Household.session_key`, which chooses the session once the agent is known."""
    query = _completed(query)
    route = build_router(config).resolve(**msgspec.structs.asdict(query))
    verdicts = [
        Verdict(
            index, rule.agent_id, rule.describe(), index == route.binding, _reason(index, rule, query, route)
        )
        for index, rule in enumerate(rules_of(config))
    ]
    key = session_key(
        route.agent_id, query.channel, query.account_id, query.peer_kind, query.peer_id, query.thread_id
    )
    return Explanation(route.agent_id, key, route.main_session_key, route.matched_by, route.binding, verdicts)


def _completed(query: Query) -> Query:
    """Fills in what the channel would supply: the default account, and a forum topic's group."""
    channel, parent = query.channel.lower(), query.parent_peer_id
    if not parent and query.peer_id:
        parent = channel_type(channel).parent_peer_id(query.peer_id) or parent
    account_id = query.account_id or "default"
    return msgspec.structs.replace(query, channel=channel, account_id=account_id, parent_peer_id=parent)


def _reason(index: int, rule: Rule, query: Query, route: Route) -> str:
    if mismatches := _mismatches(rule, query):
        return "; ".join(mismatches)
    if index == route.binding:
        return "the most specific match"
    inherited = rule.tier == "binding.peer" and rule.peer_id != query.peer_id
    tier = "binding.peer.parent" if inherited else rule.tier
    if TIERS.index(route.matched_by) < TIERS.index(tier):
        return f"it matches, but {route.matched_by} outranks {tier}"
    return f"it matches, but bindings[{route.binding}] comes first in the file"


def _mismatches(rule: Rule, query: Query) -> list[str]:
    if "" in (rule.channel, rule.peer_id, rule.guild_id, rule.team_id):
        return ["a blank value never matches"]
    if rule.channel != query.channel:
        return ["another channel"]
    found = []
    if rule.account_id not in ("*", query.account_id):
        found.append(f'only for account {rule.account_id} (accountId: "*" covers all)')
    if rule.peer_id is not None:
        if query.peer_id is None:
            found.append("needs a peer")
        elif rule.peer_id not in ("*", query.peer_id, query.parent_peer_id):
            found.append("another peer")
        elif rule.peer_kind != query.peer_kind:
            found.append(f"for a {rule.peer_kind}, not a {query.peer_kind}")
    if rule.guild_id not in (None, query.guild_id):
        found.append(f"needs guild {rule.guild_id}")
    if rule.team_id not in (None, query.team_id):
        found.append(f"needs team {rule.team_id}")
    if rule.roles and set(rule.roles).isdisjoint(query.roles):
        found.append(f"needs role {' or '.join(rule.roles)}")
    return found
