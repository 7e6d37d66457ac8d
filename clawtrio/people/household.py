"""Who is in the household, who holds each agent, and which session is whose. Nothing here does I/O."""

from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from clawtrio.config import Config, agent_ids, default_agent_id, normalise_agent_id, resolve_agent
from clawtrio.config.channel_type import channel_type, channel_types
from clawtrio.config.schema.routing import DmScope
from clawtrio.errors import UserError
from clawtrio.messages import Address, Inbound
from clawtrio.people.moves import Moves, named_groups
from clawtrio.people.persons import Lists, Paired, names_an_owner, people_of
from clawtrio.people.records import GuessedOwner, Records
from clawtrio.person import OWNER, ROLES, WEBHOOKS, Person, Role, group_home
from clawtrio.routing import Route, Router, Rule, build_router, missing_agent, rules_of
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

# The name of the owner's own session, while they have no id that could name it.
_OWNER_WITH_NO_ID = "owner-chat"


class DirectChat(NamedTuple):
    """One way in which a person reaches an agent."""

    address: Address
    agent_id: str


class Destination(NamedTuple):
    """The agents that a message goes to: one, or each of a broadcast group."""

    agent_ids: list[str]
    # None for a broadcast group, which no binding decides.
    route: Route | None
    # The agent does not exist, so the message is parked.
    is_missing: bool = False


class Household:
    """The people under one config, one state of the pairings and one of the records. It never changes."""

    def __init__(
        self, config: Config, router: Router, paired: Paired, records: Records, problem: str | None = None
    ) -> None:
        """`problem` says why the records could not be read."""
        self.config = config
        self.paired = paired
        self.records = records
        self.problem = problem
        self.moves = Moves(records.moved)
        self._router = router
        self._lists = Lists(config, paired, records)
        self.people = tuple(people_of(config, self._lists, records))
        self._by_id = {each: person for person in self.people for each in person.ids}
        self._holders: dict[str, str | None] = {}
        self._named_groups: dict[str, frozenset[str]] = {}

    # People

    @cached_property
    def owner(self) -> Person | None:
        """The one whom the API acts as. Others may have the same role."""
        if guess := self.guessed_owner:
            person = self.person(guess.id)
        elif self.people and names_an_owner(self.config):
            # Of several, the one who holds the default agent stays first, however the config is reordered.
            holder = self._by_id.get(self.records.holders.get(default_agent_id(self.config), ""))
            person = holder if holder and holder.role == "owner" else self.people[0]
        else:
            person = None
        return person if person and person.role == "owner" else None

    @property
    def guessed_owner(self) -> GuessedOwner | None:
        """None where the config names the owner."""
        return None if names_an_owner(self.config) else self.records.owner

    def person(self, person_id: str) -> Person | None:
        """By a canonical id, or by `OWNER`."""
        return self.owner if person_id == OWNER else self._by_id.get(person_id)

    def find(self, name: str) -> Person | None:
        """By a name or an id, as someone would type it. A first name is enough if only one person has it."""
        wanted = name.strip().removeprefix("@").casefold()
        whole = [p for p in self.people if wanted in (p.name.casefold(), *map(str.casefold, p.ids))]
        first = [p for p in self.people if wanted == p.name.casefold().partition(" ")[0]]
        holder = self.person(self.holder(wanted) or "") if wanted in agent_ids(self.config) else None
        return (whole[0] if whole else None) or (first[0] if len(first) == 1 else None) or holder

    def time_zone(self, person: Person | None) -> str | None:
        """Their own, or else the config's. None for the host's."""
        return (person and person.timezone) or self.config.agents.defaults.user_timezone

    def home_of(self, who: str) -> str:
        """Today's name for a home or a person's id, which may have been linked to another since."""
        return person.home if (person := self.person(who)) else who

    def direct_chats(self, person: Person) -> list[DirectChat]:
        """The person's `addresses` that reach an agent. One that is bound to a missing agent reaches none."""
        chats = []
        for to in self.addresses(person):
            route = self._router.resolve(
                to.channel, to.account_id, "dm", channel_type(to.channel).dm_person(to)
            )
            if not self.missing_agent(route):
                chats.append(DirectChat(to, route.agent_id))
        return chats

    def addresses(self, person: Person) -> list[Address]:
        """On each running account that admits the person, those that have heard from them first."""
        heard = {(each.id, each.account_id) for each in self.records.heard}
        found = []
        for person_id in person.ids:
            channel, _, own = person_id.partition(":")
            for account_id, account in self.config.merged_accounts.get(channel, {}).items():
                listed = person_id in self._lists.by_account.get((channel, account_id), ())
                admitted = listed or person_id in self._lists.in_people or account.dm_policy == "open"
                if admitted and account.dm_policy != "disabled":
                    chat = channel_type(channel).dm_address(account_id, own)
                    found.append(((person_id, account_id) not in heard, not listed, chat))
        return [chat for *_, chat in sorted(found, key=lambda each: each[:2])]

    @property
    def awaited_names(self) -> list[tuple[str, str]]:
        """The channel and user name of each entry of an `allowFrom` that no sender has matched yet."""
        return self._lists.awaited_names

    def may_be_the_owner(self, person_id: str) -> bool:
        """Whether nothing says whose this id is, and the owner has none on its channel."""
        person, owner = self._by_id.get(person_id), self.owner
        if not (person and owner) or len(person.ids) > 1 or person_id in self._lists.in_people:
            return False
        return person_id.partition(":")[0] not in (each.partition(":")[0] for each in owner.ids)

    # Chats

    @cached_property
    def _rules(self) -> list[Rule]:
        return rules_of(self.config)

    def missing_agent(self, route: Route) -> str | None:
        """The agent that the route's binding names, if there is no such agent. Its chats then reach none."""
        return missing_agent(self.config, self._rules, route)

    def destination(self, message: Inbound) -> Destination:
        """Where a message goes, once it has its chat's first id (`Moves.both`)."""
        to = message.address
        listed = self.config.broadcast.peers.get(message.peer_id)
        if listed and channel_type(to.channel).has_broadcast:
            return Destination(list(dict.fromkeys(map(normalise_agent_id, listed))), None)
        peer_id, parent_id = self.bound_place(message)
        route = self._router.resolve(
            to.channel,
            to.account_id,
            message.peer_kind if peer_id else None,
            peer_id or None,
            message.guild_id,
            message.team_id,
            parent_id,
            message.sender.roles,
            message.session_thread_id,
        )
        missing = self.missing_agent(route)
        return Destination([missing or route.agent_id], route, missing is not None)

    def bound_place(self, message: Inbound) -> tuple[str, str | None]:
        """The message's peer and its parent, by the ids that the bindings know."""
        to = message.address
        peer_id = self.bound_peer(to.channel, to.account_id, message.peer_id)
        if peer_id == message.peer_id:
            return peer_id, message.parent_peer_id
        return peer_id, channel_type(to.channel).parent_peer_id(peer_id)

    def main_session_key(self, agent_id: str) -> str:
        return self._router.main_session_key(agent_id)

    def bound_peer(self, channel: str, account_id: str, peer_id: str) -> str:
        """The id by which the bindings know a chat: its first, unless one names its latest."""
        first, latest = self.moves.first(channel, peer_id), self.moves.latest(channel, peer_id)
        if first == latest:
            return peer_id
        bound = {r.peer_id for r in self._rules if r.channel == channel and r.account_id in ("*", account_id)}
        parent = channel_type(channel).parent_peer_id(latest) or latest
        return latest if latest in bound or (first not in bound and parent in bound) else first

    def named_groups(self, channel: str) -> frozenset[str]:
        """The groups that the config names, each by its latest id."""
        if channel not in self._named_groups:
            named = named_groups(self.config, channel)
            self._named_groups[channel] = frozenset(self.moves.latest(channel, each) for each in named)
        return self._named_groups[channel]

    # Holders

    def holder(self, agent_id: str) -> str | None:
        """The home that has the agent's workspace and main session. None while only the API uses it."""
        if agent_id not in self._holders:
            chosen = self.records.holders.get(agent_id) or self.first_holder(agent_id)
            home = self.home_of(chosen or OWNER)
            self._holders[agent_id] = home if chosen and home != OWNER else None
        return self._holders[agent_id]

    def workspace_home(self, agent_id: str) -> str:
        """The home that works in the agent's workspace: the holder, or the owner while there is none."""
        return self.holder(agent_id) or self.home_of(OWNER)

    def agents_held_by(self, homes: Container[str]) -> list[str]:
        return [each for each in agent_ids(self.config) if self.holder(each) in homes]

    def holder_role(self, agent_id: str) -> Role:
        """The lowest role that may write the agent's workspace, which another agent may also have."""
        return self._holder_roles.get(agent_id) or self._role_of_holder(agent_id)

    @cached_property
    def workspaces(self) -> Mapping[str, Path]:
        """By agent. A workspace that cannot be used has no files, and is left out."""
        found = {}
        for agent_id in agent_ids(self.config):
            with suppress(UserError):
                found[agent_id] = resolve_agent(self.config, agent_id).workspace
        return found

    @cached_property
    def _holder_roles(self) -> dict[str, Role]:
        sharing: dict[Path, list[str]] = {}
        for agent_id, workspace in self.workspaces.items():
            sharing.setdefault(workspace, []).append(agent_id)
        roles: dict[str, Role] = {}
        for agents in sharing.values():
            roles |= dict.fromkeys(agents, min(map(self._role_of_holder, agents), key=ROLES.index))
        return roles

    def _role_of_holder(self, agent_id: str) -> Role:
        """A group counts as a guest, since anyone in it may write its folder."""
        if (home := self.holder(agent_id)) is None:
            return "owner"
        return person.role if (person := self.person(home)) else "guest"

    def first_holder(self, agent_id: str) -> str | None:
        """Who gets an agent that has no recorded holder."""
        if self.problem:
            return None
        bound = dict.fromkeys(self._bound_to(agent_id))
        reach = [
            person.home
            for person in self.people
            if any(chat.agent_id == agent_id for chat in self.direct_chats(person))
        ]
        everyone = {*bound, *reach}
        if len(everyone) == 1 and (only := next(iter(bound), None)) and not self._is_public(agent_id):
            return only
        if self.owner and self.owner.home in reach:
            return self.owner.home
        # The default agent's workspace waits for the owner, who may be using it through the API.
        if not self.owner and (self._lists.out_of_turn or agent_id == default_agent_id(self.config)):
            return None
        members = (home for home in (*bound, *reach) if home in reach and self._by_id[home].role != "guest")
        return next(members, None)

    def _bound_to(self, agent_id: str) -> Iterator[str | None]:
        """The home that each binding of the agent names, or None for one that covers more than one chat."""
        for binding, rule in zip(self.config.bindings, self._rules, strict=True):
            if normalise_agent_id(binding.agent_id) != agent_id:
                continue
            if rule.peer_id in (None, "*"):
                yield None
            elif rule.peer_kind == "dm":
                yield self.home_of(sender_id(rule.channel, rule.peer_id))
            else:
                parent = channel_type(rule.channel).parent_peer_id(rule.peer_id)
                home = group_home(rule.channel, self.moves.first(rule.channel, parent or rule.peer_id))
                yield next((person.home for person in self.people if home in person.groups), home)

    def _is_public(self, agent_id: str) -> bool:
        """Whether a stranger's direct message would reach the agent."""
        return any(
            (account.dm_policy == "open" or "*" in account.allow_from)
            and (route := self._router.resolve(channel, account_id, "dm", "0")).agent_id == agent_id
            and not self.missing_agent(route)
            for channel, accounts in self.config.merged_accounts.items()
            for account_id, account in accounts.items()
        )

    # Sessions

    def session_key(
        self,
        agent_id: str,
        channel: str,
        account_id: str,
        kind: str | None,
        peer: str | None,
        thread: str | None = None,
    ) -> str:
        """The session that a chat really gets, once the router has chosen its agent."""
        router, scope = self._router, self.config.session.dm_scope
        peer = peer and self.moves.first(channel, peer)
        if kind == "dm" and self._has_scoped_bindings:
            route = router.resolve(channel, account_id, kind, peer)
            if route.binding is not None and (own := self.config.bindings[route.binding].session.dm_scope):
                router, scope = self._router_for(own), own
        if kind == "dm" and peer and scope in (None, "per-peer"):
            home = self.home_of(sender_id(channel, peer))
            if scope is None and home != self.holder(agent_id):
                router = self._router_for("per-channel-peer")
            elif scope and self.person(home) and home != sender_id(channel, peer):
                channel, _, peer = home.partition(":")
        return router.session_key_for(agent_id, channel, account_id, kind, peer, thread)

    def session_of(self, agent_id: str, message: Inbound) -> str:
        chat, thread = message.address, message.session_thread_id
        person = self.whose_group(message)
        if person and sender_id(chat.channel, message.sender.id) not in person.ids:
            # The session of a person's own group holds what their tools have read.
            thread = f"{thread}-others" if thread else "others"
        return self.session_key(
            agent_id, chat.channel, chat.account_id, message.peer_kind, message.peer_id, thread
        )

    def whose_group(self, message: Inbound) -> Person | None:
        """The person who has declared this chat, or the group or server around it, their own."""
        if message.peer_kind == "dm":
            return None
        places = filter(None, (message.peer_id, message.parent_peer_id, message.guild_id))
        homes = {group_home(message.address.channel, each) for each in places}
        return next((person for person in self.people if not homes.isdisjoint(person.groups)), None)

    def direct_session(self, chat: DirectChat) -> str:
        to = chat.address
        peer = channel_type(to.channel).dm_person(to)
        return self.session_key(chat.agent_id, to.channel, to.account_id, "dm", peer)

    def own_sessions(self, agent_id: str, person: Person) -> list[str]:
        """The person's direct sessions with an agent, one for each id, that nobody else writes in."""
        if self.holder(agent_id) == person.home and self.config.session.dm_scope is None:
            return [self._router.main_session_key(agent_id)]
        chats = (chat for chat in self.direct_chats(person) if chat.agent_id == agent_id)
        keys = [SessionKey.parse(self.direct_session(chat)) for chat in chats]
        own = [key.text for key in keys if key.peer and self.home_of_session(key, None) == person.home]
        channel, _, peer = person.home.partition(":")
        apart = self._router_for("per-channel-peer").session_key_for(agent_id, channel, "", "dm", peer, None)
        return list(dict.fromkeys(own)) or [apart]

    def owners_session(self, agent_id: str) -> str:
        """Where the API talks to an agent. It is the main session only if that is the owner's, or shared."""
        if self.workspace_home(agent_id) == self.home_of(OWNER) or self.config.session.dm_scope == "main":
            return self._router.main_session_key(agent_id)
        if self.owner:
            return self.own_sessions(agent_id, self.owner)[0]
        return SessionKey.of(agent_id, _OWNER_WITH_NO_ID).text

    @cached_property
    def _router_for(self) -> Callable[[DmScope], Router]:
        return cache(partial(build_router, self.config))

    @cached_property
    def _has_scoped_bindings(self) -> bool:
        return any(binding.session.dm_scope for binding in self.config.bindings)

    def home_of_session(self, key: SessionKey, entry: SessionEntry | None) -> str | None:
        """Whose session it is. None for an older one of a job or a sub-agent, which did not record that."""
        if entry and entry.home:
            return self.home_of(entry.home)
        if key.is_group and key.peer:
            return group_home(key.channel or "", key.peer)
        if key.peer:
            return self._home_of_peer(key.channel, key.peer)
        if key.is_task:
            return None
        if key.kind == "hook":
            return WEBHOOKS
        return self.workspace_home(key.agent_id) if self.is_main(key) else self.home_of(OWNER)

    def is_main(self, key: SessionKey) -> bool:
        """Whether it is an agent's main session, or a thread of it."""
        return key.without_thread == self._router.main_session_key(key.agent_id)

    def _home_of_peer(self, channel: str | None, peer: str) -> str:
        """In a direct session's key, the peer is an id or the name of an identity link."""
        for name, entries in self.config.session.identity_links.items():
            if name.strip().lower() == peer and (linked := self._lists.expand(entries)):
                return self.home_of(linked[0])
        ids = [
            sender_id(name, peer) for name in ([channel] if channel else (t.name for t in channel_types()))
        ]
        known = {self.home_of(each) for each in ids if channel or self.person(each)}
        return known.pop() if len(known) == 1 else f"dm:{peer}"


@lru_cache(maxsize=256)
def sender_id(channel: str, own_id: str) -> str:
    """The canonical `<channel>:<id>` of someone who wrote. Cached, since each step of a turn asks."""
    return f"{channel}:{channel_type(channel).canonical_id(own_id)}"


def sender_in(chat: Address) -> str:
    """The canonical id of the person in a direct chat."""
    return sender_id(chat.channel, channel_type(chat.channel).dm_person(chat))
