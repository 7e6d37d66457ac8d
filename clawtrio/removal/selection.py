"""Decides which sessions, work, jobs and chats are those of someone who has left. Nothing here does I/O."""

from collections.abc import Mapping

from clawtrio.automation.jobs import Job, Parties
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.people.household import Household, sender_in
from clawtrio.people.records import Former
from clawtrio.people.seats import asker_in, asker_of
from clawtrio.session_key import SessionKey
from clawtrio.sessions.entry import SessionEntry

# Every known session by its key. One that only a transcript still names has no entry.
Sessions = Mapping[str, SessionEntry | None]


class Belongings:
    """What is one person's, under a household that no longer has them."""

    def __init__(self, household: Household, former: Former) -> None:
        self.ids = frozenset(former.ids)
        taken = {group for person in household.people for group in person.groups}
        self.homes = self.ids | (set(former.groups) - taken)
        self._household = household
        links = {name.strip().lower() for name in household.config.session.identity_links}
        self._link_names = set(former.link_names) - links
        # Under `dmScope: "per-peer"` a key names no channel.
        self._bare_homes = {f"dm:{each.partition(':')[2].lower()}" for each in former.ids}

    def has_session(self, text: str, entry: SessionEntry | None) -> bool:
        key = SessionKey.parse(text)
        if key.kind == "dm" and key.peer in self._link_names:
            return True
        home = self._household.home_of_session(key, entry)
        if home is None and key.name.startswith("for:"):
            return self.has_session(f"agent:{key.name.removeprefix('for:')}", None)
        if home and key.peer:
            # A forum's topic has its group's home.
            home = home.partition(":topic:")[0]
        return home in self.homes or home in self._bare_homes

    def has_work(self, work: Work) -> bool:
        return asker_of(work) in self.ids

    def has_job(self, job: Job | Parties) -> bool:
        if job.recipient in self.ids:
            return True
        if not (creator := job.creator):
            return False
        if asker := asker_in(creator.rights):
            return asker in self.ids
        return creator.rights.home in self.homes or self.has_session(creator.session_key, None)

    def has_chat(self, chat: Address) -> bool:
        return sender_in(chat) in self.ids


def with_descendants(keys: set[str], sessions: Sessions) -> set[str]:
    """These sessions, their sub-agents' and those in which other agents answered them."""
    found = set(keys)
    while more := {
        key for key, entry in sessions.items() if key not in found and _parent(key, entry) in found
    }:
        found |= more
    return found


def _parent(text: str, entry: SessionEntry | None) -> str | None:
    name = SessionKey.parse(text).name
    if name.startswith("for:"):
        return f"agent:{name.removeprefix('for:')}"
    return entry.spawned_by if entry else None
