"""Names people, links their ids and sets their roles, in the config's `people`. Everything here blocks.

Each function reads the config afresh, and saves all of its change or raises UserError. A running gateway
takes the change up with its next reload. A `plan_*` function saves nothing, so that its warning can be shown.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from clawtrio.config import Config, agent_ids
from clawtrio.config.editing.edit import Draft
from clawtrio.config.people import is_time_zone, parse_group, parse_person_id, split_channel
from clawtrio.config.variables import variables_in
from clawtrio.errors import NeedsConsent, UserError
from clawtrio.people.advice import NAME_AN_OWNER, how_to
from clawtrio.people.folders import store_of
from clawtrio.people.holders import follow_homes
from clawtrio.people.household import Household
from clawtrio.people.names import MAX_NAME_CHARS
from clawtrio.people.overview import agents_held
from clawtrio.people.records import GuessedOwner
from clawtrio.people.references import drop_references, references_to
from clawtrio.people.roster import Roster
from clawtrio.people.sharing import link_warning, unlink_warning
from clawtrio.person import OWNER, Person, Role

NO_OWNER = f"Nobody is the owner yet. To name one, {NAME_AN_OWNER}"
AS_ROLE: Mapping[Role, str] = {"owner": "an owner", "member": "a member", "guest": "a guest"}


class Changed(msgspec.Struct, frozen=True):
    """A person after a change."""

    person: Person
    # Sentences on what else the change did, for whoever asked for it.
    notes: list[str]

    @property
    def text(self) -> str:
        person = self.person
        places = ", ".join([*person.ids, *person.groups])
        return "\n".join([f"{person.name} is {AS_ROLE[person.role]} ({places}).", *self.notes])


class Plan(NamedTuple):
    """A change that is not saved yet."""

    edit: "Edit"
    person_id: str
    # What the change gives to whom, where that needs the owner's consent.
    warning: str | None = None

    def save(self, *, confirmed: bool = False) -> Changed:
        if self.warning and not confirmed:
            raise NeedsConsent(self.warning)
        return self.edit.save(self.person_id)


def plan_add(name: str, ids: Sequence[str], role: Role | None = None, timezone: str | None = None) -> Plan:
    """List someone, or give a name to ids that are admitted already. The owner stays the owner."""
    edit, ids = Edit(), [parse_person_id(each) for each in ids]
    edit.add(name, ids, role, timezone)
    known = next(filter(edit.before.person, ids), ids[0])
    return Plan(edit, known, link_warning(edit.before, edit.check(), known, asks_for_owner=role != "owner"))


def plan_link(who: str, text: str, *, group: bool = False) -> Plan:
    """Say that `<channel>:<id>` is the person whom `who` names, or a group that is their own."""
    edit = Edit()
    person = find_person(edit.before, who)
    if group:
        return Plan(edit, edit.link_group(person, parse_group(text)))
    edit.link(person, parse_person_id(text))
    return Plan(edit, person.home, link_warning(edit.before, edit.check(), person.home))


def plan_unlink(who: str, text: str, *, group: bool = False) -> Plan:
    """Take an id or a group from a person. An id that something else admits is then a person of its own."""
    edit = Edit()
    person = find_person(edit.before, who)
    if group:
        return Plan(edit, edit.unlink_group(person, parse_group(text)))
    kept_id = edit.unlink(person, person_id := parse_person_id(text))
    return Plan(edit, kept_id, unlink_warning(edit.before, edit.check(), person_id))


def set_details(who: str, name: str | None, timezone: str | None) -> Changed:
    """Rename a person, or set their time zone."""
    if name is None and timezone is None:
        raise UserError("Give a new name, a time zone, or both.")
    edit = Edit()
    person = find_person(edit.before, who)
    if timezone is not None:
        edit.set_timezone(person, timezone)
    if name is not None:
        edit.rename(person, name)
    changed = edit.save(person.home)
    zone = [f"Their time zone is {changed.person.timezone}."] if timezone else []
    return Changed(changed.person, [*zone, *changed.notes])


def set_role(who: str, role: Role) -> Changed:
    """A new owner takes the place of one who was guessed, and joins one whom the config names."""
    edit = Edit()
    person = find_person(edit.before, who)
    changed = edit.save(edit.set_role(person, role, replaces_guess=True))
    if role != "owner":
        return changed
    return Changed(
        changed.person, [*changed.notes, *_held_by_others(Roster(edit.draft.check()).household, person)]
    )


def describe_hand_over(before: Household, person: Person, agent_id: str) -> Changed:
    notes = [f"They hold the agent {agent_id}: its workspace, with the notes and files there, is theirs."]
    if (home := before.workspace_home(agent_id)) != person.home:
        was = before.person(home)
        name = was.name if was else "the owner" if home == OWNER else home
        notes.append(f"Its main session starts afresh, and the conversations of {name} are not handed over.")
    if (store := store_of(before.config, agent_id, person.home)).is_dir():
        notes.append(
            f"Their earlier notes and files stay in {store}, where they can still be read and searched."
        )
    return Changed(person, notes)


def record_onboarded(config: Config, person_id: str, former_owner: Person | None) -> str | None:
    """Make whoever `onboard` was given the owner, unless that is settled. Returns what to tell them."""
    roster = Roster(config)
    guess, heard = roster.household.guessed_owner, {each.id for each in roster.household.records.heard}
    if guess and (guess.id == person_id or not (guess.id in heard or guess.source == "onboard")):
        roster.change(lambda records: replace(records, owner=GuessedOwner(person_id, "onboard")))
    household = roster.household
    if (person := household.person(person_id)) and person.role == "owner":
        was = household.person(former_owner.home) if former_owner else None
        if not was or was.role == "owner":
            return None
        return (
            f"{person_id} is the owner now, and {was.name} is {AS_ROLE[was.role]}. "
            f"If both are you, {how_to('Change', f'link {was.home} {person_id}')}"
        )
    if not (owner := household.owner):
        return household.problem or NO_OWNER
    return (
        f"The owner is {owner.name} already, so {person_id} is a member. If both are you, "
        f"{how_to('Change', f'link {owner.home} {person_id}')} "
        f"To make them the owner, {how_to('Change', f'role {person_id} owner')}"
    )


def find_person(household: Household, who: str) -> Person:
    """By a name, or by an id in any of its spellings. Raises UserError."""
    channel, rest = split_channel(who)
    found = household.find(who) or (
        channel and household.person(f"{channel.name}:{channel.canonical_id(rest)}")
    )
    if not found:
        names = ", ".join(person.name for person in household.people)
        known = f"The household has: {names}." if names else "'clawtrio people add' lists someone."
        raise UserError(household.problem or f'Nobody is called "{who}". {known}')
    return found


class Edit:
    """One change of the config, with the household as it was before. Each step returns its person's id."""

    def __init__(self) -> None:
        self.draft = Draft()
        self.roster = Roster(self.draft.check())
        self.before = self.roster.household
        if self.before.problem:
            raise UserError(self.before.problem)
        self._replaces_guess = False

    def add(self, name: str, ids: Sequence[str], role: Role | None, timezone: str | None = None) -> str:
        name = _checked_name(name)
        if not ids:
            raise UserError(f"{name} needs an id, as <channel>:<id>. /whoami shows a person theirs.")
        if (twin := self.named(name)) and (set(twin.ids).isdisjoint(ids) or self._key_of(twin)):
            raise UserError(
                f"There is a {twin.name} already ({', '.join(twin.ids)}). Choose another name, "
                f"or, if this is another id of theirs, {how_to('Change', 'link')}"
            )
        if role == "owner":
            self._keep_owner(unless_among=ids)
        entry: dict[str, object] = {}
        for person_id in ids:
            entry |= self._release(person_id)
        entry |= {"role": role} if role else {}
        entry |= {"timezone": checked_zone(timezone)} if timezone is not None else {}
        self.draft.set(("people", name), {**entry, "ids": list(map(self._as_written, dict.fromkeys(ids)))})
        self._keep_first_owner(name, ids)
        return ids[0]

    def link(self, person: Person, person_id: str) -> str:
        if person_id not in person.ids:
            self._release(person_id)
            self._append(self._listed(person), "ids", self._as_written(person_id))
        return person_id

    def link_group(self, person: Person, home: str) -> str:
        if other := next((p for p in self.before.people if home in p.groups and p != person), None):
            raise UserError(f"That group is {other.name}'s. Unlink it from them first.")
        if home not in person.groups:
            self._append(self._listed(person), "groups", home.replace(":group:", ":", 1))
        return person.home

    def unlink(self, person: Person, person_id: str) -> str:
        if person_id not in person.ids:
            raise UserError(f"{person_id} is not {person.name}'s, who has {', '.join(person.ids)}.")
        if not (rest := [each for each in person.ids if each != person_id]):
            raise UserError(
                f"{person_id} is their only id. To shut them out, {how_to('Remove', f'remove {person_id}')}"
            )
        key = self._listed(person)
        # Their entry gets all the other ids, since the identity link that held those may go.
        for each in rest:
            if not any(r.list_path[0] == "people" for r in references_to(self.draft, self.before, [each])):
                self._append(key, "ids", self._as_written(each))
        found = references_to(self.draft, self.before, [person_id])
        drop_references(self.draft, [each for each in found if each.list_path[0] in ("people", "session")])
        if person.role == "guest" and self.check().person(person_id):
            # An id that is admitted and has no entry would be a member.
            self.draft.set(("people", person_id), {"role": "guest", "ids": [self._as_written(person_id)]})
        return rest[0]

    def unlink_group(self, person: Person, home: str) -> str:
        moves = self.before.moves
        if (home := moves.first_home(home)) not in person.groups:
            raise UserError(f"That group is not {person.name}'s. 'clawtrio people list' shows theirs.")
        path = ("people", self._listed(person), "groups")
        written = zip(self.draft.get(path), person.groups, strict=True)
        self.draft.set(path, [text for text, each in written if each != home])
        return person.home

    def set_timezone(self, person: Person, timezone: str) -> None:
        self.draft.set(("people", self._listed(person), "timezone"), checked_zone(timezone))

    def rename(self, person: Person, name: str) -> None:
        name = _checked_name(name)
        if (twin := self.named(name)) and twin != person:
            raise UserError(f"There is a {twin.name} already ({', '.join(twin.ids)}). Choose another name.")
        if (key := self._listed(person)) == name:
            return
        self._move_to_end(key, name)
        self._keep_first_owner(name, person.ids)

    def _keep_first_owner(self, key: str, ids: Sequence[str]) -> None:
        """The API acts as the first owner in `people`, so a new key must not put them behind another."""
        if self.before.owner and not set(self.before.owner.ids).isdisjoint(ids):
            for other, entry in self.before.config.people.items():
                if other != key and entry.role == "owner" and self.draft.get(("people", other)):
                    self._move_to_end(other, other)

    def _move_to_end(self, key: str, new_key: str) -> None:
        entry = self.draft.get(("people", key))
        self.draft.unset(("people", key))
        self.draft.set(("people", new_key), entry)

    def set_role(self, person: Person, role: Role, *, replaces_guess: bool = False) -> str:
        if role == "owner" and replaces_guess and self.before.guessed_owner:
            self._replaces_guess = True
        elif role == "owner":
            self._keep_owner(unless_among=person.ids)
        self.draft.set(("people", self._listed(person), "role"), role)
        return person.home

    def named(self, name: str) -> Person | None:
        return next((p for p in self.before.people if p.name.casefold() == name.strip().casefold()), None)

    def check(self, leaving: Collection[str] = ()) -> Household:
        """The household as it would be. Raises UserError if it would have lost its last owner."""
        after = Roster(self.draft.check()).household
        owners = {each for person in self.before.people if person.role == "owner" for each in person.ids}
        stays = after.owner and (self._replaces_guess or owners.difference(leaving) & set(after.owner.ids))
        if self.before.owner and not stays:
            raise UserError(
                f"{self.before.owner.name} is the owner, and the household would be left without one. "
                f"To name another first, {NAME_AN_OWNER}"
            )
        return after

    def save(self, person_id: str) -> Changed:
        self.roster.record_owner()
        self.check()
        roster = Roster(self.draft.save())
        moved = list(follow_homes(self.before, roster.household))
        after = roster.refresh()
        person = find_person(after, person_id)
        return Changed(person, [*_notes(self.before, after, person), *moved])

    def _keep_owner(self, unless_among: Sequence[str]) -> None:
        """Naming any owner ends the guess, and one in `people` comes before the others."""
        if (owner := self.before.owner) and set(owner.ids).isdisjoint(unless_among):
            self.draft.set(("people", self._listed(owner), "role"), "owner")

    def _key_of(self, person: Person) -> str | None:
        return key_in_people(self.before.config, person)

    def _listed(self, person: Person) -> str:
        """The person's key in `people`, where they are put if they were only admitted."""
        if key := self._key_of(person):
            return key
        if self.draft.get(("people", person.name)) is None:
            self.draft.set(("people", person.name), {"ids": list(map(self._as_written, person.ids))})
        return person.name

    def _release(self, person_id: str) -> dict[str, object]:
        """Free an id for another entry. Returns the settings of the nameless entry that had it, if any."""
        person = self.before.person(person_id)
        if not (person and (key := self._key_of(person))):
            return {}
        if (key,) != person.ids:
            raise UserError(
                f"{person_id} is {person.name}'s. To move it, first unlink it from them, or remove them."
            )
        entry: dict[str, object] = self.draft.get(("people", key)) or {}
        self.draft.unset(("people", key))
        return entry

    def _append(self, key: str, field: str, text: str) -> None:
        path = ("people", key, field)
        self.draft.set(path, [*(self.draft.get(path) or ()), text])

    def _as_written(self, person_id: str) -> str:
        """An id that the config keeps in a variable stays in it."""
        for reference in references_to(self.draft, self.before, [person_id]):
            if reference.list_path[0] == "channels" and variables_in(reference.written):
                channel, _, own_id = person_id.partition(":")
                if own_id not in self.before.records.pins.values():
                    return f"{channel}:{reference.written}"
        return person_id


def key_in_people(config: Config, person: Person) -> str | None:
    return next((key for key in config.people if key.strip() == person.name), None)


def _checked_name(text: str) -> str:
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME_CHARS or set(name) & set(":@$") or not name.isprintable():
        raise UserError(
            f"{text!r} cannot be a name. Use up to {MAX_NAME_CHARS} characters, without : @ or $."
        )
    return name


def checked_zone(text: str) -> str:
    if not is_time_zone(zone := text.strip()):
        raise UserError(f'"{text}" is no time zone. Write it like Europe/Berlin.')
    return zone


def _held_by_others(household: Household, person: Person) -> Iterator[str]:
    for agent_id in agent_ids(household.config):
        if (holder := household.person(household.holder(agent_id) or "")) and holder.home != person.home:
            yield (
                f"The agent {agent_id} stays with {holder.name}, with its notes and main session. "
                f"To hand it over, {how_to('Change', f'hold {person.home} {agent_id}')}"
            )


def _notes(before: Household, after: Household, person: Person) -> list[str]:
    notes = []
    for was in before.people:
        now = person if set(person.ids) < set(was.ids) else after.person(was.home)
        for each in (each for each in was.ids if now and each not in now.ids):
            alone = after.person(each)
            fate = f"is {AS_ROLE[alone.role]} of their own" if alone else "is no longer in the household"
            notes.append(f"{each} {fate}.")
        if now and now != person and now.role != was.role:
            notes.append(f"{now.name} was {AS_ROLE[was.role]}, and is now {AS_ROLE[now.role]}.")
        elif (
            now and now != person and was == before.owner and before.guessed_owner and not after.guessed_owner
        ):
            notes.append(f"{now.name} stays an owner, and the config now says so.")
        for agent_id in agents_held(before, was):
            if (holder := after.person(after.workspace_home(agent_id))) and holder != now:
                notes.append(
                    f"The agent {agent_id} passes from {was.name} to {holder.name}, with its notes and main "
                    f"session. To undo that, {how_to('Change', f'hold {(now or was).home} {agent_id}')}"
                )
    reached = {chat.address for was in before.people for chat in before.direct_chats(was)}
    new = [chat.address for chat in after.direct_chats(person) if chat.address not in reached]
    if accounts := dict.fromkeys(f"{each.channel}/{each.account_id}" for each in new):
        notes.append(f"They can now write to {', '.join(accounts)}.")
    if not after.owner:
        notes.append(NO_OWNER)
    return notes
