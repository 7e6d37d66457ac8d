"""For whom a piece of work runs. Work stores who asked, and the role is looked up here each time."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from clawtrio.config import resolve_agent
from clawtrio.config.people import parse_group
from clawtrio.journal.records import Work
from clawtrio.messages import Inbound, Rights
from clawtrio.people.folders import FILES, INBOUND, holder_attachments, shared_folder, store_of
from clawtrio.people.household import Household, sender_id
from clawtrio.person import OWNER, ROLES, WEBHOOKS, Role, Seat, group_home, is_group_home, outranks
from clawtrio.session_key import SessionKey


def asker_of(work: Work) -> str:
    """The id of the person whose message caused this work, also by way of jobs and other sessions."""
    if said := work.message:
        return sender_id(said.address.channel, said.sender.id)
    return asker_in(work.rights)


def asker_in(rights: Rights) -> str:
    """The canonical form of the id that `rights` stores. Empty if no person asked."""
    channel, _, own_id = rights.asker.partition(":")
    return sender_id(channel, own_id) if own_id else ""


def role_of(household: Household, work: Work) -> Role:
    if work.message and work.message.sender.is_account_owner:
        return "owner"
    if not (work.message or work.rights.trusted):
        return "guest"
    if not (asker := asker_of(work)):
        return "owner"
    return person.role if (person := household.person(asker)) else "guest"


def is_from_someone_removed(household: Household, work: Work) -> bool:
    """Whether its asker was in the household when it was accepted, and no longer is."""
    if not work.rights.trusted or (work.message and work.message.sender.is_account_owner):
        return False
    return bool(asker := asker_of(work)) and household.person(asker) is None


def has_role(household: Household, work: Work, least: Role) -> bool:
    removed = is_from_someone_removed(household, work)
    return not removed and not outranks(least, role_of(household, work))


def home_of_work(household: Household, work: Work) -> str:
    asker = asker_of(work)
    if work.message:
        return _home_of_message(household, work.agent_id, work.message, asker)
    if work.rights.home:
        return household.home_of(work.rights.home)
    key = SessionKey.parse(work.options.spawned_by or work.session_key)
    if not key.is_group and (asker or not work.rights.trusted):
        return household.home_of(asker or WEBHOOKS)
    # The API works in the folder of whoever has the session that it joins.
    return household.home_of_session(key, None) or household.workspace_home(work.agent_id)


def _home_of_message(household: Household, agent_id: str, message: Inbound, asker: str) -> str:
    if message.peer_kind == "dm":
        return household.home_of(asker)
    if (person := household.whose_group(message)) and asker in person.ids:
        return person.home
    places = (message.peer_id, message.parent_peer_id)
    own, parent = (group_home(message.address.channel, each) if each else "" for each in places)
    # A topic or thread uses its group's folder, unless an agent is bound to it alone.
    return own if own == household.holder(agent_id) else parent or own


def seat_of(household: Household, works: Sequence[Work]) -> Seat:
    """For one turn that answers all these. Raises UserError where the agent's workspace cannot be used."""
    least = min(works, key=lambda work: ROLES.index(role_of(household, work)))
    home = home_of_work(household, least)
    return seat_for(household, least.agent_id, role_of(household, least), asker_of(least), home)


@lru_cache(maxsize=128)
def seat_for(household: Household, agent_id: str, role: Role, asker: str, home: str) -> Seat:
    config = household.config
    person = household.person(asker or (OWNER if role == "owner" else ""))
    speaker = household.home_of(asker or OWNER)
    holder = household.workspace_home(agent_id)
    # Owners who were told to share one session also share its notes.
    shares_main = config.session.dm_scope == "main" and role == "owner" and home == speaker
    holds = home == holder or shares_main
    store = None if holds else store_of(config, agent_id, home)
    own_folders: tuple[Path, ...] = ()
    if role == "owner" and is_group_home(home):
        own = seat_for(household, agent_id, role, asker, speaker)
        own_folders = (own.folder, own.attachments)
    folder = store / FILES if store else resolve_agent(config, agent_id).workspace
    ids = person.ids if person and person.home == home else ()
    if home == household.home_of(OWNER):
        # The owner may have used someone else's agent before they had an id.
        ids = (*ids, OWNER)
    earlier = [store_of(config, agent_id, each) for each in ids if holds or each != home]
    return Seat(
        role=role,
        asker=asker,
        person=person,
        home=home,
        is_group=is_group_home(home),
        holds=holds,
        holder_role=household.holder_role(agent_id),
        folder=folder,
        attachments=store / INBOUND if store else holder_attachments(config, agent_id),
        store=store,
        shared=None if role == "guest" else shared_folder(config),
        shared_lists=shared_folder(config) if _shares_lists(household, home) else None,
        own_folders=own_folders,
        earlier_folders=tuple(each / name for each in earlier for name in (FILES, INBOUND)),
        foreign_workspaces=_foreign_workspaces(
            household, {home, speaker} if role == "owner" else {home}, folder
        ),
    )


def _shares_lists(household: Household, home: str) -> bool:
    named = map(parse_group, household.config.tools.lists.groups)
    return home in map(household.moves.first_home, named)


def _foreign_workspaces(household: Household, own_homes: set[str], folder: Path) -> tuple[Path, ...]:
    own, foreign = {folder}, []
    for agent_id, workspace in household.workspaces.items():
        if household.workspace_home(agent_id) in own_homes:
            own.add(workspace)
        else:
            foreign.append(workspace)
    return tuple(each for each in foreign if each not in own)


def handed_on(rights: Rights, seat: Seat) -> Rights:
    """What the work carries that a turn starts: a sub-agent, a job, a report."""
    return replace(rights, trusted=seat.role != "guest", asker=seat.asker, home=seat.home)


def rights_of_home(household: Household, home: str) -> Rights:
    """For work that nobody asked for and that follows a home's own files, such as its heartbeat."""
    if home == OWNER:
        return Rights(trusted=True, home=home)
    person = household.person(home)
    return Rights(trusted=bool(person), asker=person.home if person else "", home=home)
