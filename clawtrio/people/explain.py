"""Where a message would go, which binding decides it, and why the others do not.

The answer comes from `Household.destination` and `Household.session_of`, as that for a real message does.
"""

import msgspec

from clawtrio.access.gate import Drop, Gate, Pair
from clawtrio.config.channel_type import channel_type
from clawtrio.config.pins import Pins
from clawtrio.messages import Address, Inbound, PeerKind, Sender
from clawtrio.people.household import Household, sender_id
from clawtrio.person import Person
from clawtrio.routing import TIERS, Route, Rule, no_agent_reason, rules_of


class Query(msgspec.Struct, frozen=True):
    """A message, as someone would describe it."""

    channel: str
    account_id: str = ""
    peer_kind: PeerKind | None = None
    # For a direct chat, a person's name will do.
    peer_id: str | None = None
    guild_id: str | None = None
    team_id: str | None = None
    parent_peer_id: str | None = None
    roles: tuple[str, ...] = ()
    thread_id: str | None = None
    # Who writes in a group. If nobody is given, it is the person whose own group it is.
    sender: str | None = None


class Verdict(msgspec.Struct, frozen=True, rename="camel"):
    index: int
    agent_id: str
    match: str
    won: bool
    reason: str


class Explanation(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    agent_id: str
    session_key: str
    main_session_key: str
    matched_by: str
    binding: int | None
    bindings: list[Verdict]
    # Why the message would be parked, if it would.
    parked: str | None = None
    # The sender's name, if they are of the household.
    person: str | None = None
    # For a broadcast group: its id in the config, and the session of each agent.
    broadcast: str | None = None
    sessions: dict[str, str] | None = None
    # Why no such message would get as far as the router.
    note: str | None = None


def explain(household: Household, query: Query) -> Explanation:
    message = _message(household, query)
    agent_ids, route, is_missing = household.destination(message)
    to = message.address
    sessions = {
        agent_id: household.session_of(agent_id, message)
        if message.peer_id
        else household.session_key(agent_id, to.channel, to.account_id, None, None, message.session_thread_id)
        for agent_id in agent_ids
    }
    peer_id, parent_id = household.bound_place(message)
    asked = msgspec.structs.replace(
        query, channel=to.channel, account_id=to.account_id, peer_id=peer_id or None, parent_peer_id=parent_id
    )
    binding = route.binding if route else None
    verdicts = [
        Verdict(
            index,
            rule.missing_agent or rule.agent_id,
            rule.describe(),
            index == binding,
            _reason(index, rule, asked, route),
        )
        for index, rule in enumerate(rules_of(household.config))
    ]
    first, person = agent_ids[0], household.person(sender_id(to.channel, message.sender.id))
    return Explanation(
        first,
        sessions[first],
        household.main_session_key(first),
        route.matched_by if route else "broadcast",
        binding,
        verdicts,
        parked=no_agent_reason(first) if is_missing else None,
        person=person.name if person else None,
        broadcast=None if route else message.peer_id,
        sessions=None if route else sessions,
        note=_why_unrouted(household, message),
    )


def _why_unrouted(household: Household, message: Inbound) -> str | None:
    """A group's access is not judged, as it can depend on names that only a real message has."""
    to, kind = message.address, channel_type(message.address.channel)
    if not (accounts := kind.accounts(household.config)):
        return None  # Bindings may be tried before their channel is set up.
    if to.account_id not in accounts:
        return f"The account `{to.channel}/{to.account_id}` is not in the config, or is switched off."
    if not message.peer_id:
        return None
    if message.peer_kind == "dm" and (person := _named(household, to.channel, message.peer_id)):
        return f"{person.name} has no id on {kind.label}."
    if problem := kind.peer_problem(message.peer_kind, message.peer_id):
        return f"There can be no such chat: {problem}"
    if message.peer_kind != "dm":
        return None
    paired = household.paired.get((to.channel, to.account_id), ())
    gate = Gate(household.config, to.channel, to.account_id)
    match gate.screen(message, paired, Pins(household.records.pins)):
        case Pair(Drop() as drop) | (Drop() as drop):
            return (
                f"Going by its sender's id, it would be dropped first: {drop.reason} (see `{drop.setting}`)."
            )
    return None


def _message(household: Household, query: Query) -> Inbound:
    """The message as its adapter and screening would hand it to the router. With no peer, its id is empty."""
    channel, kind, chat_id = query.channel.lower(), query.peer_kind or "dm", query.peer_id or ""
    if kind == "dm" and chat_id:
        chat_id = _own_id(household, channel, chat_id)
    place = channel_type(channel).place(kind, chat_id, query.thread_id)
    message = Inbound(
        address=Address(channel, query.account_id or "default", chat_id, query.thread_id),
        message_id="",
        sender=Sender(""),
        text="",
        sent_at_ms=0,
        peer_kind=kind,
        peer_id=place.peer_id,
        parent_peer_id=query.parent_peer_id or place.parent_peer_id,
        session_thread_id=place.session_thread_id,
        guild_id=query.guild_id,
        team_id=query.team_id,
    )
    message, _ = household.moves.both(message)
    person = household.whose_group(message)
    sender = (
        chat_id
        if kind == "dm"
        else _own_id(household, channel, query.sender or (person.name if person else ""))
    )
    return msgspec.structs.replace(message, sender=Sender(sender, roles=query.roles))


def _own_id(household: Household, channel: str, typed: str) -> str:
    """A sender's id on this channel, from their name or from any spelling of the id."""
    if person := _named(household, channel, typed):
        own = (each.partition(":")[2] for each in person.ids if each.startswith(f"{channel}:"))
        return next(own, typed)
    canonical = channel_type(channel).canonical_id(typed)
    # A canonical id may be in lower case where the service's is not, and bindings tell the two apart.
    return typed if canonical.lower() == typed.lower() else canonical


def _named(household: Household, channel: str, typed: str) -> Person | None:
    """Whom `typed` names, unless it is an id on this channel."""
    kind = channel_type(channel)
    return household.find(typed) if typed and not kind.person_id.fullmatch(kind.canonical_id(typed)) else None


def _reason(index: int, rule: Rule, query: Query, route: Route | None) -> str:
    if mismatches := _mismatches(rule, query):
        return "; ".join(mismatches)
    if route is None:
        return "it matches, but a broadcast group outranks every binding"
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
    if not rule.covers(query.channel, query.account_id):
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
