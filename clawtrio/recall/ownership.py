"""Whose each turn of a transcript is.

A turn records its home, so it stays with that person or group when a session passes to someone else.
An older turn records none. It goes by its session's key, and in the main session, which people shared, by
whatever tells who wrote it. If nothing does, it is the holder's only where nobody else may have written it.
"""

import hashlib
import re
from collections.abc import Mapping
from functools import cached_property

from clawtrio.people.household import Household, sender_id
from clawtrio.person import OWNER, Seat, group_home
from clawtrio.recall.writers import EarlierWriters
from clawtrio.registry import CHANNELS
from clawtrio.session_key import SessionKey

# Clawdbot begins each message with its chat, as in `[<Channel> <name> id:<id> <time>]`.
ENVELOPE = re.compile(r"^\[([A-Za-z]+) ([^\]\n]*)\] ?", re.MULTILINE)
# Some releases of OpenClaw begin it with a block of JSON.
SENDER_LABEL = re.compile(r"^[\w ]+ \(untrusted metadata\):\n```json\n[^`]{1,4000}\n```\n?", re.MULTILINE)
# A chat's message, or the label of a job, a webhook or a report. Anything else was typed by the owner.
_NOT_FROM_THE_API = re.compile(r"^\[|^System: |^A background task ", re.MULTILINE)
_SENDER_ID = re.compile(r'"sender_id": ?"?([^",\s}]+)')


def chat_in(envelope: re.Match[str]) -> tuple[str, str]:
    """The channel and the chat's id. A name may hold anything, so only the last `id:` counts."""
    words = envelope[2].lower().split()
    ids = [word[3:] for word in words if word.startswith("id:")]
    return envelope[1].lower(), (ids[-1:] or words[:1] or [""])[0]


class Ownership:
    """Which of one agent's turns are one seat's."""

    def __init__(self, household: Household, agent_id: str, seat: Seat, earlier: EarlierWriters) -> None:
        self._earlier = earlier
        self._household, self._agent_id, self._seat = household, agent_id, seat
        config, person = household.config, household.person(seat.home)
        self._homes = {seat.home, *(person.ids if person else ())}
        if household.home_of(OWNER) == seat.home:
            self._homes.add(OWNER)
        self._groups = set(person.groups if person else ())
        # The API and the heartbeats of a group's agent use its main session, which the group never sees.
        self._has_main = seat.holds and not seat.is_group
        self._sharers: set[str] = set()
        if self._has_main and config.session.dm_scope == "main" and person and person.role == "owner":
            self._sharers = {
                each for other in household.people if other.role == "owner" for each in other.ids
            }
        reach = {
            other.home
            for other in household.people
            if any(chat.agent_id == agent_id for chat in household.direct_chats(other))
        }
        self._is_alone = reach == {seat.home}
        self._had_main = config.session.dm_scope in (None, "main") and OWNER in self._homes
        self._declared = {group for other in household.people for group in other.groups}
        self._holder = household.holder(agent_id)

    @cached_property
    def fingerprint(self) -> str:
        """It changes with whatever the answers below depend on."""
        session = self._household.config.session
        sets = map(sorted, (self._homes, self._groups, self._sharers))
        of_groups = (sorted(self._declared), self._holder) if self._seat.is_group else ()
        links = sorted(session.identity_links.items())
        facts = (*sets, self._has_main, self._is_alone, self._had_main, of_groups, links, session.main_key)
        return hashlib.sha256(repr((facts, self._earlier.exists())).encode()).hexdigest()

    def may_have_turns(self, key: SessionKey | None) -> bool:
        """Jobs, sub-agents and webhooks talk to nobody. What they report is in the chat's own session."""
        if key is None:
            return True
        if key.is_task or key.kind in ("hook", "node") or key.agent_id not in (self._agent_id, ""):
            return False
        if key.is_group:
            return self._seat.is_group or bool(self._groups)
        if self._seat.is_group:
            return False
        home = self._household.home_of_session(key, None) or ""
        return self._household.is_main(key) or home in self._homes or home.startswith("dm:")

    def has_unnamed(self, direct: Mapping[SessionKey, bool]) -> bool:
        """Whether Clawdbot's direct chats that nothing names any more are the seat's.

        By default they were the main session. `direct` has the sessions that people have to themselves,
        and whether Clawdbot began each. One of the owner's shows that `dmScope` was once set.
        """
        are_own = [self._household.home_of_session(key, None) in self._homes for key in direct]
        was_default = self._had_main and not any(are_own) and not any(direct.values())
        return self._has_main and (was_default or (self._is_alone and all(are_own)))

    def has_turn(
        self, key: SessionKey | None, is_unnamed: bool, home: str | None, text: str, at_ms: int
    ) -> bool:
        """`home` is what the turn recorded, and `text` and `at_ms` are of its first message.

        `is_unnamed` says that the transcript is a direct chat with no key, and that `has_unnamed` holds.
        """
        if (is_known := self._known(key, home, text, at_ms)) is not None:
            return is_known
        if not (key and self._household.is_main(key)):
            return self._has_main and is_unnamed
        own = self._homes | self._sharers
        if not _NOT_FROM_THE_API.search(text):
            return OWNER in self._homes
        if self._earlier.alone_wrote(own, text, at_ms):
            return True
        return self._has_main and self._earlier.no_other_wrote(own, at_ms)

    def is_certain_of(self, key: SessionKey, home: str | None, text: str, at_ms: int) -> bool:
        """Like `has_turn`, but an older turn is not the seat's merely because it holds the agent today."""
        if (is_known := self._known(key, home, text, at_ms)) is not None:
            return is_known
        return self._earlier.alone_wrote(self._homes | self._sharers, text, at_ms)

    def _known(self, key: SessionKey | None, home: str | None, text: str, at_ms: int) -> bool | None:
        """Whether a turn is the seat's. None if nothing names its writer."""
        is_main = bool(key and self._household.is_main(key))
        if key and not (key.peer or is_main):
            return OWNER in self._homes
        if home:
            return home in self._homes or (is_main and home in self._sharers)
        if key and key.is_group:
            return self._has_group(key.channel or "", key.peer or "", key.thread or "")
        if key and not is_main:
            return self._household.home_of_session(key, None) in self._homes
        own = self._homes | self._sharers
        # Clawdbot joined the messages that had waited into one, each with its envelope.
        if envelopes := [each for each in ENVELOPE.finditer(text) if chat_in(each)[0] in CHANNELS]:
            if "\n[from: " in text:
                return self._has_group(*chat_in(envelopes[0]), "")
            named = [chat_in(each) for each in envelopes if "id:" in each[2] or chat_in(each)[1][:1] == "+"]
            if named:
                return all(sender_id(*chat) in own for chat in named)
        if not is_main:
            return None
        if labelled := _SENDER_ID.findall("".join(SENDER_LABEL.findall(text))):
            return {each.partition(":")[2] for each in own}.issuperset(map(str.lower, labelled))
        return self._earlier.wrote(own, text, at_ms)

    def _has_group(self, channel: str, peer: str, thread: str) -> bool:
        own, parent = group_home(channel, peer), group_home(channel, peer.partition(":topic:")[0])
        if not thread.endswith("others") and not self._declared.isdisjoint((own, parent)):
            return not self._groups.isdisjoint((own, parent))
        return self._seat.home == (own if own == self._holder else parent)
