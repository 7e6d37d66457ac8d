"""Each agent's regular check. A beat that a crash interrupts goes on from the inbox like any turn."""

import logging
import uuid
from collections.abc import Callable
from functools import partial
from typing import Literal

import msgspec
import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.automation import heartbeat_plan as plan
from clawtrio.automation.system_events import HEARTBEAT_PREFIX, context_work, start_wake_turn
from clawtrio.automation.targets import heartbeat_target, tell_once
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.journal import inbox, marks
from clawtrio.journal.records import Options, Work
from clawtrio.messages import Rights
from clawtrio.people.seats import seat_for
from clawtrio.person import OWNER
from clawtrio.routing import agent_of_key, canonical_key
from clawtrio.runtime.queue.events import Event, Events, Finished
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.supervise import supervise

log = logging.getLogger(__name__)

MAX_FAILURES = 3
# A beat that fell due while the gateway was down waits for the accounts to connect.
GRACE_MS = 30_000
PREVIEW_CHARS = 200


class Beat(msgspec.Struct, frozen=True, omit_defaults=True, rename="camel"):
    """The `heartbeat` event."""

    ts: int
    status: Literal["sent", "ok-empty", "ok-token", "skipped", "failed"]
    duration_ms: int
    agent_id: str
    reason: str | None = None
    preview: str | None = None


class HeartbeatState(msgspec.Struct, frozen=True):
    """What the journal keeps of an agent's heartbeat across restarts."""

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
        self._paused: set[str] = set()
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
            await self._queue.transact(
                start_wake_turn, canonical_key(self._snapshots.current.config, "main", agent_id), sync=False
            )
            return
        state = await self._queue.transact(_load_state, agent_id, sync=False)
        # The first wait is bounded on both sides, since the wall clock may be wrong at boot.
        wait = min(every, max(GRACE_MS, state.last_ms + every - now_ms()))
        while True:
            await trio.sleep(wait / 1000)
            wait, started = every, now_ms()
            state = replace(state, last_ms=started)
            await self._queue.transact(_store, agent_id, state, sync=False)
            beat = await self._beat(agent_id, started)
            if beat.status != "skipped":
                state = replace(state, failures=state.failures + 1 if beat.status == "failed" else 0)
                await self._queue.transact(_record, agent_id, state, beat)
            if state.failures >= MAX_FAILURES and beat.status == "failed":
                self._paused.add(agent_id)
            self.last = beat
            self._publish("heartbeat", beat)
            if agent_id in self._paused:
                with self._events.listening(self._resume_on_success):
                    await trio.sleep(wait / 1000)
                wait = 0

    def _resume_on_success(self, event: Event) -> None:
        if isinstance(event, Finished) and event.outcome.status == "ok" and event.outcome.model:
            self._paused.discard(event.work.agent_id)

    async def _beat(self, agent_id: str, started: int) -> Beat:
        beat = Beat(started, "skipped", 0, agent_id)
        try:
            work = await self._queue.transact(
                start_wake_turn, canonical_key(self._snapshots.current.config, "main", agent_id), sync=False
            )
            if not work and (reason := await self._reason_to_skip(agent_id)):
                return replace(beat, reason=reason)
            if not (work := work or await self._queue.transact(_begin_check, agent_id)):
                return replace(beat, reason="requests-in-flight")
        except UserError as error:
            log.warning("The heartbeat of %s cannot run. %s", agent_id, error)
            return replace(beat, status="failed", reason=str(error))
        outcome = await self._queue.outcome(work.id)
        beat = replace(beat, duration_ms=max(0, now_ms() - started))
        if outcome.over_budget:
            return replace(beat, reason="budget-spent")
        if outcome.status == "error":
            return replace(beat, status="failed", reason=outcome.text)
        if outcome.status == "stopped":
            return replace(beat, reason="requests-in-flight")
        if not (outcome.text or outcome.media):
            return replace(beat, status="ok-token")
        beat = replace(beat, preview=outcome.text[:PREVIEW_CHARS])
        return (
            replace(beat, status="sent")
            if work.reply_to
            else replace(beat, status="ok-empty", reason="no-target")
        )

    async def _reason_to_skip(self, agent_id: str) -> str | None:
        snapshot = self._snapshots.current
        config = snapshot.config
        settings = plan.settings_of(config, agent_id)
        if not self._enabled:
            return "disabled"
        if agent_id in self._paused:
            return "paused-after-failures"
        seat = seat_for(
            snapshot.household, agent_id, "owner", "", snapshot.household.holder(agent_id) or OWNER
        )
        files = await snapshot.workspace_files(agent_id, seat).read()
        checks = next((file.text for file in files if file.name == "HEARTBEAT.md"), "")
        if not (plan.has_checks(checks) or (settings.prompt or "").strip()):
            return "empty-heartbeat-file"
        if not plan.is_active(settings.active_hours, config.agents.defaults.user_timezone, now_ms()):
            return "quiet-hours"
        return None


def _session(tx: Transaction, agent_id: str) -> str:
    config = tx.snapshot.config
    key = canonical_key(config, plan.settings_of(config, agent_id).session or "main", agent_id)
    if agent_of_key(key) != agent_id:
        raise UserError(f"heartbeat.session is {key}, which is another agent's. Name one of {agent_id}.")
    return key


def _begin_check(tx: Transaction, agent_id: str) -> Work | None:
    """Queue the heartbeat's turn. None while the session has other work."""
    config, key = tx.snapshot.config, _session(tx, agent_id)
    if inbox.count(tx.db, key, "queued"):
        return None
    summary, model = plan.describe(config, agent_id), plan.settings_of(config, agent_id).model
    work = Work(
        f"{HEARTBEAT_PREFIX}{uuid.uuid4()}",
        agent_id,
        key,
        "heartbeat",
        summary.prompt,
        reply_to=heartbeat_target(tx, key),
        rights=Rights(trusted=True),
        options=Options(model=model, unattended=True, ack_max_chars=summary.ack_max_chars),
    )
    tx.enqueue(work)
    return work


def _record(tx: Transaction, agent_id: str, state: HeartbeatState, beat: Beat) -> None:
    _store(tx, agent_id, state)
    if state.failures != MAX_FAILURES:
        return
    text = (
        f"The regular checks failed {MAX_FAILURES} times in a row, so I have paused them. They start again "
        f"once I can answer a message, or the config changes. The cause: {beat.reason}"
    )
    log.error("The heartbeat of %s is paused after %d failures: %s", agent_id, MAX_FAILURES, beat.reason)
    try:
        key = _session(tx, agent_id)
        to = heartbeat_target(tx, key)
    except UserError:
        return
    tell_once(tx, context_work(f"{HEARTBEAT_PREFIX}{uuid.uuid4()}/paused", key, text), to, text)


def _load_state(tx: Transaction, agent_id: str) -> HeartbeatState:
    if stored := marks.get(tx.db, f"{HEARTBEAT_PREFIX}{agent_id}"):
        return jsonio.decode(stored, HeartbeatState)
    _store(tx, agent_id, HeartbeatState(tx.now))
    return HeartbeatState(tx.now)


def _store(tx: Transaction, agent_id: str, state: HeartbeatState) -> None:
    marks.put(tx.db, f"{HEARTBEAT_PREFIX}{agent_id}", jsonio.encode(state).decode())
