"""A person's reminders, by their words and with times in ordinary words. They are cron jobs.

A reminder is a job with a `creator` and a text, which `turns.py` sends word for word, with no model.
Every UserError raised here can be shown to the person as it is.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from clawtrio.automation.authors import Asker
from clawtrio.automation.cron import Cron
from clawtrio.automation.editing import asked_job, has_own_name
from clawtrio.automation.jobs import AgentTurn, At, Job, Schedule
from clawtrio.automation.stems import stem
from clawtrio.automation.time_words import UnclearTime, read_time, schedule_words
from clawtrio.clock import now_ms
from clawtrio.errors import UserError

MAX_NAMED = 10
# Words of a request that say nothing about which reminder is meant.
_FILLER = frozenset(
    "a an the my our me i to of for about on at in that this it one and please can could you reminder "  # noqa: SIM905
    "reminders remind alarm timer cancel delete remove stop forget drop clear don t need no longer any "
    "more anymore".split()
)
_SPOKEN = re.compile(
    r"\b(?:(?P<clock>\d\d?(?::\d\d)? ?[ap]m|\d:\d\d|noon|midnight)|today|tonight|tomorrow)\b", re.IGNORECASE
)


class Reminder(NamedTuple):
    """A job as one person is shown it."""

    job: Job
    text: str
    # "Thursday 7 January, 09:00", or "every weekday at 07:30".
    when: str

    @property
    def id(self) -> str:
        return self.job.id

    def __str__(self) -> str:
        return f'"{self.text}" ({self.when})'


class NoSuchReminder(UserError):
    """None has those words or that id. Another person's looks the same."""


class SeveralReminders(UserError):
    """The words fit more than one. The message asks which."""

    def __init__(self, matches: Sequence[Reminder]) -> None:
        super().__init__(f"Which one do you mean: {'; '.join(map(str, matches[:MAX_NAMED]))}?")
        self.matches = matches


class Reminders:
    """What `asker` may see and change. Make one for each request."""

    def __init__(self, cron: Cron, asker: Asker) -> None:
        self._cron = cron
        self._asker = asker
        self.zone = asker.zone

    async def add(self, text: str, when: str | Schedule) -> Reminder:
        """`when` is a time in words, or what `time_words` has made of one. Raises UnclearTime."""
        self._cron.require_enabled()
        fields = asked_job(self._asker.agent_id, self._schedule(when), _payload(text))
        return self.shown(await self._cron.add(fields, self._asker.creator(await self._cron.jobs())))

    async def upcoming(self) -> list[Reminder]:
        """Those that are switched on, soonest first, with the ones that others set for this person."""
        return [self.shown(job) for job in await self._cron.jobs() if job.enabled and self._asker.sees(job)]

    async def find(self, words: str) -> Reminder:
        """The upcoming one with these words or this time. Raises SeveralReminders or NoSuchReminder."""
        reminders = await self.upcoming()
        found = matching(reminders, words) or matching(reminders, self._as_listed(words))
        if len(found) > 1:
            raise SeveralReminders(found)
        if not found:
            have = (
                f"You have: {'; '.join(map(str, reminders[:MAX_NAMED]))}." if reminders else "You have none."
            )
            raise NoSuchReminder(f'I found no reminder for "{words[:80]}". {have}')
        return found[0]

    async def get(self, job_id: str) -> Reminder:
        """Also a paused or finished one, and one whose schedule is faulty."""
        for job in (*await self._cron.jobs(), *(each.job for each in await self._cron.faulty())):
            if job.id == job_id and self._asker.sees(job):
                return self.shown(job)
        raise NoSuchReminder("That reminder is no longer there.")

    async def edit(
        self,
        job_id: str,
        *,
        text: str | None = None,
        when: str | Schedule | None = None,
        enabled: bool | None = None,
        to_this_chat: bool = False,
    ) -> Reminder:
        """A new time also switches it on. `to_this_chat` moves it to the asker's conversation."""
        job = (await self.get(job_id)).job
        self._asker.require_own(job)
        patch: dict[str, Any] = {}
        if when is not None:
            patch |= {"schedule": self._schedule(when), "enabled": True}
        if enabled is not None:
            patch["enabled"] = enabled
        if text is not None and text.strip() != job.text:
            words = _payload(text)
            patch["payload"] = {"message": words["text"]} if isinstance(job.payload, AgentTurn) else words
            patch |= {} if has_own_name(job) else {"name": None}
        asker = self._asker
        if to_this_chat:
            if not asker.may_move(job):
                raise UserError("Only a reminder that you set for yourself can go to another chat.")
            patch["agentId"] = asker.agent_id
            return self.shown(await self._cron.update(job.id, patch, moved_to=asker.source))
        editor = asker.editor(job, await self._cron.jobs())
        return self.shown(await self._cron.update(job.id, patch, editor, asker.session_key))

    async def cancel(self, job_id: str) -> Reminder:
        """Returns what was removed, for `restore`."""
        reminder = await self.get(job_id)
        if not await self._cron.remove(job_id, self._asker.session_key):
            raise NoSuchReminder("That reminder is no longer there.")
        return reminder

    async def restore(self, job: Job) -> Reminder:
        """Undo a cancellation or an edit. `job` is the earlier `Reminder.job`, never a user's input."""
        if not self._asker.sees(job):
            raise NoSuchReminder("That reminder is not yours.")
        if isinstance(job.schedule, At) and job.schedule.at_ms <= now_ms():
            raise UnclearTime(f"The time of {self.shown(job)} has passed. When should it be?")
        return self.shown(await self._cron.restore(job))

    def shown(self, job: Job) -> Reminder:
        return Reminder(
            job, self._asker.text_of(job), schedule_words(job.schedule, self._asker.zone, now_ms())
        )

    def _schedule(self, when: str | Schedule) -> dict[str, Any]:
        schedule = read_time(when, self._asker.zone, now_ms()) if isinstance(when, str) else when
        fields: dict[str, Any] = msgspec.to_builtins(schedule)
        return fields

    def _as_listed(self, words: str) -> str:
        """With "6pm" and "tomorrow" as a reminder's `when` has them: "18:00" and "Tuesday 5 January"."""
        zone, now = self._asker.zone, now_ms()

        def listed(found: re.Match[str]) -> str:
            when = schedule_words(read_time(found["clock"] or f"{found[0]} 23:59", zone, now), zone, now)
            return when.partition(", ")[2 if found["clock"] else 0]

        try:
            return _SPOKEN.sub(listed, words)
        except UnclearTime:
            return words


def matching(reminders: Sequence[Reminder], words: str) -> list[Reminder]:
    """Those whose text and time have every word that matters: "call Sam" must not find "call the bank"."""
    wanted = _stems(words)
    same = [each for each in reminders if each.text.casefold() == words.strip().casefold()]
    return same or [each for each in reminders if wanted <= _stems(f"{each.text} {each.when}")]


def _stems(text: str) -> set[str]:
    words = set(re.findall(r"\d\d?:\d\d|\w+", re.sub(r"['\u2019]s\b", "", text.casefold()))) - _FILLER
    return set(map(stem, words))


def _payload(text: str) -> dict[str, Any]:
    if not text.strip():
        raise UserError("What should the reminder say?")
    return {"kind": "systemEvent", "text": text.strip()}
