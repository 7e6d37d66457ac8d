"""Keeps a `Household` in step with the pairing files and the records. Its methods block."""

import logging
import os
import threading
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from clawtrio.access.accounts import pairing_stores
from clawtrio.config import Config
from clawtrio.config.channel_type import channel_type, channel_types
from clawtrio.errors import UserError
from clawtrio.files import FileStamps, file_stamp
from clawtrio.messages import Inbound
from clawtrio.people.household import Household, sender_id
from clawtrio.people.names import plain_name
from clawtrio.people.persons import Lists, Paired, guess_owner, unused_name
from clawtrio.people.records import Heard, Records, RecordsFile
from clawtrio.person import OWNER
from clawtrio.routing import Router, build_router

log = logging.getLogger(__name__)


class Roster:
    """The household under one config. Making one reads files, and writes none."""

    household: Household

    def __init__(self, config: Config, router: Router | None = None) -> None:
        self._config = config
        self._router = router or build_router(config)
        self._file = RecordsFile(config.paths)
        self._pairings = {(s.channel, s.account_id): s for s in pairing_stores(config, None, None)}
        self._lock = threading.Lock()
        self._read_at: object = None
        self._stamps: FileStamps | None = None
        self.refresh()

    def refresh(self) -> Household:
        """The household as the files have it now. Unchanged ones cost a `stat` each."""
        with self._lock:
            if self._stamps and self._stamps.unchanged():
                return self.household
            stamps = self._watch()
            paired = {account: store.paired() for account, store in self._pairings.items()}
            if (read_at := (file_stamp(self._file.path), paired)) != self._read_at:
                self._read_at = read_at
                try:
                    records, problem = self._with_guess(self._file.read(), paired), None
                except UserError as error:
                    records, problem = Records(), str(error)
                self.household = Household(self._config, self._router, paired, records, problem)
            self._stamps = stamps
            return self.household

    def _watch(self) -> FileStamps:
        stamps = FileStamps()
        stamps.add(self._file.path)
        # Most pairing files do not exist, and their folder shows when one is made.
        stamps.add(self._config.paths.credentials_dir)
        for store in self._pairings.values():
            for path in filter(os.path.lexists, store.approved_files):
                stamps.add(path)
        return stamps

    def change(self, function: Callable[[Records], Records]) -> Household:
        """Change the records, and store the guess of the owner with them. Raises UserError or OSError."""
        # Only the file's lock is held, so that `refresh` never waits for a write or for another process.
        paired = self.refresh().paired
        self._file.change(lambda stored: self._with_guess(function(self._with_guess(stored, paired)), paired))
        return self.refresh()

    def record_owner(self) -> None:
        """Store the guess of the owner, if there is one. A failure is logged: the guess can be made again."""
        if self.refresh().guessed_owner or self.household.problem:
            self._try(lambda records: records)

    def record_requester(self, person_id: str, display_name: str) -> None:
        """Name someone whose pairing is approved, since their next message may be days away."""
        household = self.refresh()

        def named(records: Records) -> Records:
            name = _own_name(household, records, person_id, display_name)
            return (
                replace(records, requested_as={person_id: name, **records.requested_as}) if name else records
            )

        self._try(named)

    def is_unclaimed(self, agent_id: str) -> bool:
        """Whether `keep_for_owner` has anything to do. It does not block."""
        household = self.household
        return not (household.problem or household.holder(agent_id) or agent_id in household.records.holders)

    def keep_for_owner(self, agent_id: str) -> None:
        """The owner uses an agent that nobody holds, so no member who comes later may be given its notes."""
        self._try(lambda records: replace(records, holders={agent_id: OWNER, **records.holders}))

    def is_new(self, message: Inbound, agent_ids: Iterable[str]) -> bool:
        """Whether `record_first` has anything to do. It does not block."""
        household = self.household
        return (
            not household.problem
            and self._with_first(household.records, message, agent_ids) != household.records
        )

    def record_first(self, message: Inbound, agent_ids: Iterable[str]) -> None:
        """Record what an admitted message settles: its sender's name, and the holders of its agents."""
        if message.sender.is_account_owner:
            # This comes first, since it may change who the owner is.
            self._try(lambda records: _with_phone(records, message))
        self._try(lambda records: self._with_first(records, message, agent_ids))

    def _with_first(self, records: Records, message: Inbound, agent_ids: Iterable[str]) -> Records:
        household, chat = self.household, message.address
        if message.sender.is_account_owner:
            records = _with_phone(records, message)
        who = sender_id(chat.channel, message.sender.id)
        if household.person(who):
            records = with_heard(household, records, Heard(who, chat.account_id, message.sender.name))
        return with_holders(household, records, agent_ids)

    def _try(self, function: Callable[[Records], Records]) -> None:
        try:
            self.change(function)
        except (UserError, OSError) as error:
            log.warning("The household's records were not updated. %s", error)

    def _with_guess(self, records: Records, paired: Paired) -> Records:
        linked = {
            f"{channel.name}/{account_id}": own_id
            for channel in channel_types()
            for account_id, account in channel.accounts(self._config).items()
            if channel.is_personal(account) and (own_id := channel.own_id(account_id, account))
        }
        records = replace(records, phones={**records.phones, **linked})
        return replace(
            records, owner=guess_owner(self._config, Lists(self._config, paired, records), records)
        )


def with_heard(household: Household, records: Records, first: Heard) -> Records:
    """Adds an id, or the name that it lacks. A name is made unique now, so it never passes to another."""
    known = next((each for each in records.heard if each.id == first.id), None)
    if known and (known.name or not plain_name(first.name)):
        return records
    name = records.requested_as.get(first.id) or _own_name(household, records, first.id, first.name)
    heard = {each.id: each for each in (*records.heard, replace(known or first, name=name))}
    return replace(records, heard=tuple(heard.values()))


def _own_name(household: Household, records: Records, person_id: str, display_name: str) -> str:
    others = [person.name for person in household.people if person_id not in person.ids]
    others += [each.name for each in records.heard] + [each.name for each in records.former]
    name = plain_name(display_name)
    return name and unused_name(name, {*others, *(each.partition(" ")[0] for each in others)})


def with_holders(household: Household, records: Records, agent_ids: Iterable[str]) -> Records:
    """`OWNER` gives way to the owner's id, so that the agent does not pass to a later owner."""
    unsettled = (each for each in agent_ids if records.holders.get(each, OWNER) == OWNER)
    new = {each: home for each in unsettled if (home := household.holder(each))}
    return replace(records, holders={**records.holders, **new}) if new else records


def _with_phone(records: Records, message: Inbound) -> Records:
    chat = message.address
    own_id = channel_type(chat.channel).canonical_id(message.sender.id)
    return replace(records, phones={**records.phones, f"{chat.channel}/{chat.account_id}": own_id})
