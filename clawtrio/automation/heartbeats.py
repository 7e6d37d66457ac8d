"""Each agent's regular check, for its holder and for each owner and member whom it answers.

A beat that a crash interrupts goes on from the inbox like any turn.
"""

import logging
import uuid
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from typing import Literal, NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.automation import heartbeat_plan as plan
from clawtrio.automation.system_events import HEARTBEAT_PREFIX, MAX_WAITING, start_wake_turns
from clawtrio.automation.targets import Target, addressed, heartbeat_target, tell_once
from clawtrio.clock import now_ms
from clawtrio.config.schema.automation import Heartbeat
from clawtrio.errors import UserError
from clawtrio.journal import inbox, marks
from clawtrio.journal.records import Options, Outcome, Work
from clawtrio.people.household import Household
from clawtrio.people.seats import rights_of_home, role_of, seat_of
from clawtrio.person import OWNER, is_group_home
from clawtrio.ports import ModelError
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.events import Event, Events, Finished
from clawtrio.runtime.queue.home_chats import chats_of
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.session_key import SessionKey
from clawtrio.supervise import supervise

log = logging.getLogger(__name__)

MAX_FAILURES = 3
# A beat that fell due while the gateway was down waits for the accounts to connect.
GRACE_MS = 30_000
PREVIEW_CHARS = 200
NO_CHECKS = "empty-heartbeat-file"


class Beat(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The `heartbeat` event."""

    ts: int
    status: Literal["sent", "ok-empty", "ok-token", "skipped", "failed"]
    duration_ms: int
    agent_id: str
    reason: str | None = None
    preview: str | None = None
    # Whose check it was, unless it was the holder's.
    person: str | None = None


class Check(NamedTuple):
    """One home's heartbeat with one agent."""

    agent_id: str
    home: str
    holds: bool

    @property
    def mark(self) -> str:
        return f"{HEARTBEAT_PREFIX}{self.agent_id}{'' if self.holds else f'/{self.home}'}"


class HeartbeatState(msgspec.Struct, frozen=True):
    """What the journal keeps of a heartbeat across restarts."""

    last_ms: int
    failures: int = 0


class Heartbeats:
    """Runs each agent's heartbeat on its interval, and pauses one that keeps failing."""

    def __init__(
        self, snapshots: Snapshots, queue: WorkQueue, events: Events, publish: Callable[[str, Beat], None]
    ) -> None:
        self.last: Beat | None = None
        self._snapshots = snapshots
        self._queue = queue
        self._events = events
        self._publish = publish
        self._enabled = True
        self._paused: set[Check] = set()
        self._replan = trio.Event()

    def switch(self, enabled: bool) -> None:
        self._enabled = enabled
        self.reconfigure()

    def reconfigure(self) -> None:
        """Follow a changed config, and give a paused heartbeat another try."""
        self._paused.clear()
        self._replan.set()

    def interval_ms(self, agent_id: str) -> int | None:
        return plan.describe(self._snapshots.current.config, agent_id).every_ms

    async def run(self) -> None:
        while True:
            self._replan = trio.Event()
            async with trio.open_nursery() as nursery:
                for agent_id in self._snapshots.current.agents:
                    run = partial(self._run_heartbeat, agent_id)
                    nursery.start_soon(supervise, f"The heartbeat of {agent_id}", run)
                await self._replan.wait()
                nursery.cancel_scope.cancel()

    async def _run_heartbeat(self, agent_id: str) -> None:
        if not (every := plan.every_ms(self._snapshots.current.config, agent_id)):
            # This agent has no heartbeat, so the wake-ups that wait for one get a turn now.
            await self._queue.transact(start_wake_turns, agent_id, "system", sync=False)
            return
        state = await self._queue.transact(_load_state, Check(agent_id, OWNER, holds=True), sync=False)
        # The first wait is bounded on both sides, since the wall clock may be wrong at boot.
        await trio.sleep(min(every, max(GRACE_MS, state.last_ms + every - now_ms())) / 1000)
        while True:
            household = await trio.to_thread.run_sync(self._snapshots.current.roster.refresh)
            async with trio.open_nursery() as nursery:
                for number, home in enumerate(plan.homes_of(household, agent_id)):
                    nursery.start_soon(self._run_check, household, Check(agent_id, home, holds=number == 0))
            is_paused = any(check.agent_id == agent_id for check in self._paused)
            with self._events.listening(self._resume_on_success) if is_paused else nullcontext():
                await trio.sleep(every / 1000)

    async def _run_check(self, household: Household, check: Check) -> None:
        started = now_ms()
        if check.holds:
            await self._queue.transact(_mark_start, check, started, sync=False)
        beat, in_outage = await self._beat(household, check, started)
        # An outage ends by itself, and only a check would notice that in a house where nobody writes.
        counts = beat.status != "skipped" and not in_outage
        if counts and await self._queue.transact(_record, check, beat) >= MAX_FAILURES:
            self._paused.add(check)
        if not check.holds:
            if beat.reason in (NO_CHECKS, "disabled"):
                return
            beat = replace(beat, person=person.name if (person := household.person(check.home)) else None)
        self.last = beat
        self._publish("heartbeat", beat)

    def _resume_on_success(self, event: Event) -> None:
        if isinstance(event, Finished) and event.outcome.status == "ok" and event.outcome.model:
            self._paused = {check for check in self._paused if check.agent_id != event.work.agent_id}

    async def _beat(self, household: Household, check: Check, started: int) -> tuple[Beat, bool]:
        """The event, and whether the check met an outage."""
        agent_id = check.agent_id
        beat = Beat(started, "skipped", 0, agent_id)
        try:
            work = None
            if check.holds:
                work = await self._queue.transact(start_wake_turns, agent_id, "heartbeat", sync=False)
            # A webhook's turn does not see the holder's checks, so it cannot stand in for them.
            stands_in = work is not None and SessionKey.parse(work.session_key).kind != "hook"
            if not stands_in:
                reason = await self._reason_to_skip(household, check)
                work = (None if reason else await self._queue.transact(_begin_check, check)) or work
            if not work:
                return replace(beat, reason=reason or "requests-in-flight"), False
        except UserError as error:
            log.warning("The heartbeat of %s cannot run. %s", agent_id, error)
            return replace(beat, status="failed", reason=str(error)), False
        outcome = await self._queue.outcome(work.id)
        beat = replace(beat, duration_ms=max(0, now_ms() - started))
        if work.id.startswith(HEARTBEAT_PREFIX) and await self._is_by_small_model(agent_id, outcome):
            with suppress(UserError):
                await self._queue.transact(_tell_model_is_small, check)
            return replace(beat, reason="small-model"), False
        return _ended(beat, work, outcome), outcome.in_outage

    async def _is_by_small_model(self, agent_id: str, outcome: Outcome) -> bool:
        """Only the outcome says which model answered: it may be the session's choice, or a fallback."""
        models = self._snapshots.current.models
        with suppress(UserError, ModelError):
            if outcome.status == "ok" and outcome.model and not outcome.text:
                ref = f"{outcome.provider}/{outcome.model}"
                return (await models.for_agent(agent_id, ref, alone=True)).info.is_small
        return False

    async def _reason_to_skip(self, household: Household, check: Check) -> str | None:
        snapshot, settings = self._snapshots.current, _settings(household, check)
        if not self._enabled:
            return "disabled"
        if household.problem or not (
            check.home == OWNER or is_group_home(check.home) or household.person(check.home)
        ):
            return "no-holder"
        seat = seat_of(household, [_work(household, check, "")])
        files = await snapshot.workspace_files(check.agent_id, seat).read()
        checks = next((file.text for file in files if file.name == "HEARTBEAT.md"), "")
        if not (plan.has_checks(checks) or (settings.prompt or "").strip()):
            return NO_CHECKS
        if check in self._paused:
            return "paused-after-failures"
        zone = snapshot.household.time_zone(seat.person)
        return None if plan.is_active(settings.active_hours, zone, now_ms()) else "quiet-hours"


def _ended(beat: Beat, work: Work, outcome: Outcome) -> Beat:
    if outcome.over_budget:
        return replace(beat, reason="budget-spent")
    if outcome.status == "error":
        return replace(beat, status="failed", reason=outcome.text)
    if outcome.status == "stopped":
        return replace(beat, reason="requests-in-flight")
    if not (outcome.text or outcome.media):
        return replace(beat, status="ok-token")
    beat = replace(beat, preview=outcome.text[:PREVIEW_CHARS])
    if outcome.parked:
        return replace(beat, reason="parked-no-chat")
    if not work.reply_to:
        return replace(beat, status="ok-empty", reason="no-target")
    return replace(beat, status="sent")


def _settings(household: Household, check: Check) -> Heartbeat:
    settings = plan.settings_of(household.config, check.agent_id)
    return settings if check.holds else plan.for_others(settings)


def _work(household: Household, check: Check, session_key: str) -> Work:
    settings = _settings(household, check)
    ack_max_chars = plan.describe(household.config, check.agent_id).ack_max_chars
    return Work(
        f"{HEARTBEAT_PREFIX}{uuid.uuid4()}",
        check.agent_id,
        session_key,
        "heartbeat",
        (settings.prompt or "").strip() or plan.DEFAULT_PROMPT,
        rights=rights_of_home(household, check.home),
        options=Options(model=settings.model, unattended=True, ack_max_chars=ack_max_chars),
    )


def _session_and_target(tx: Transaction, check: Check) -> tuple[str, Target]:
    """Raises UserError."""
    household, agent_id = tx.snapshot.household, check.agent_id
    settings, person = _settings(household, check), household.person(check.home)
    chats = chats_of(tx.db, household, person) if person else []
    own = next((chat for chat in chats if chat.agent_id == agent_id), None)
    if not check.holds:
        if not own:
            raise UserError("That person no longer has a chat with this agent.")
        return own.session_key, Target() if settings.target else Target.of(own)
    if not settings.session:
        key = own.session_key if own else canonical_key(household.config, "main", agent_id)
        return key, heartbeat_target(tx, agent_id)
    key = canonical_key(household.config, settings.session, agent_id)
    if agent_of_key(key) != agent_id:
        raise UserError(f"heartbeat.session is {key}, which is another agent's. Name one of {agent_id}.")
    entry, is_unaddressed = tx.entry(agent_id, key), (settings.target or "last") == "last" and not settings.to
    if is_unaddressed and SessionKey.parse(key).is_group and entry and entry.last_address:
        return key, Target(entry.last_address)
    return key, heartbeat_target(tx, agent_id)


def _begin_check(tx: Transaction, check: Check) -> Work | None:
    """Queue the heartbeat's turn. None while the session has other work."""
    key, to = _session_and_target(tx, check)
    # People who share a session have their checks one after another.
    if any(
        row.work.origin != "heartbeat" or row.work.rights.home == check.home
        for row in inbox.in_state(tx.db, key, "queued", MAX_WAITING)
    ):
        return None
    work = addressed(_work(tx.snapshot.household, check, key), to)
    tx.enqueue(work)
    return work


def _record(tx: Transaction, check: Check, beat: Beat) -> int:
    """Returns how many checks in a row have failed."""
    state = _load_state(tx, check)
    failures = state.failures + 1 if beat.status == "failed" else 0
    _store(tx, check, replace(state, failures=failures))
    if failures == MAX_FAILURES:
        log.error("A heartbeat of %s is paused after %d failures: %s", check.agent_id, failures, beat.reason)
        with suppress(UserError):
            _tell_paused(tx, check, beat)
    return failures


def _tell_paused(tx: Transaction, check: Check, beat: Beat) -> None:
    key, to = _session_and_target(tx, check)
    household = tx.snapshot.household
    # Only an owner is told what is wrong with the set-up.
    is_owner = role_of(household, _work(household, check, key)) == "owner"
    cause = f" The cause: {beat.reason}" if is_owner else ""
    text = (
        f"The regular checks failed {MAX_FAILURES} times in a row, so I have paused them. They start again "
        f"once I can answer a message, or the config changes.{cause}"
    )
    tell_once(tx, notes.note(f"{HEARTBEAT_PREFIX}{uuid.uuid4()}/paused", key, text), to, text)


def _tell_model_is_small(tx: Transaction, check: Check) -> None:
    key, to = _session_and_target(tx, check)
    text = (
        "I did not do the regular checks of `HEARTBEAT.md`, as a small model has no tools for them. "
        "They need a larger model, which the owner can name in `agents.defaults.heartbeat.model`."
    )
    if tx.is_first(f"{check.mark}/small-model"):
        tell_once(tx, notes.note(f"{HEARTBEAT_PREFIX}{uuid.uuid4()}/small", key, text), to, text)


def _mark_start(tx: Transaction, check: Check, started: int) -> None:
    _store(tx, check, replace(_load_state(tx, check), last_ms=started))


def _load_state(tx: Transaction, check: Check) -> HeartbeatState:
    if stored := marks.get(tx.db, check.mark):
        return jsonio.decode(stored, HeartbeatState)
    _store(tx, check, HeartbeatState(tx.now))
    return HeartbeatState(tx.now)


def _store(tx: Transaction, check: Check, state: HeartbeatState) -> None:
    marks.put(tx.db, check.mark, jsonio.encode(state).decode())
