"""A lane for each session that has work, under a supervised tree for each agent.

A lane holds no work: that is in the journal's inbox. It is the task that runs a session's turns one after
another. A turn needs a slot, and the number of slots limits how many turns run at once.
"""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from functools import partial

import trio

from clawtrio.config import Config
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.runtime.queue.outages import Postponed, Waiter
from clawtrio.runtime.queue.rules import NEXT_PART_MS, QueueRules, adds_to, expects_more, is_one_thought
from clawtrio.session_key import HOOK_WAKES, SessionKey
from clawtrio.supervise import supervise

# The most lanes at once. Past it, channels stop receiving, and messages wait at the service.
MAX_LANES = 2000
# The most lanes that one sender may open, so that writing in ever new threads cannot use them all.
MAX_LANES_OF_A_SENDER = 200
# However busy a chat is, its next turn waits no longer than this many times the debounce.
MAX_DEBOUNCES = 10


class _SenderLanes:
    """Fair scheduling between senders.

    When all slots are busy, a lane must hold `queue_lock` to wait for one. A sender with many open
    lanes therefore has a single waiter, and cannot starve the others.
    """

    def __init__(self) -> None:
        self.lanes = 0
        self.queue_lock = trio.Lock()


class Lane(Waiter):
    """One session's place to wait: for an outage, its debounce and a slot. Urgent commands get their own."""

    def __init__(
        self, work: Work, slots: trio.CapacityLimiter | None, queue_lock: trio.Lock | None = None
    ) -> None:
        super().__init__()
        self.opened_by = _sender(work)
        self.agent_id = work.agent_id
        self.session_key = work.session_key
        self.urgent = work.handling == "urgent"
        # Work has been queued since the lane last looked in the inbox.
        self.woken = True
        # The lane has work that an earlier run of the gateway left, so its claims are synced at once.
        self.is_recovered = False
        self.running: tuple[Work, ...] = ()
        # Gives the claimed turn's id and its reply so far, until that turn's last transaction is stored.
        self.writing: Callable[[], tuple[str, str]] | None = None
        # The running turn was cancelled, to start again with what its sender has added.
        self.is_restarting = False
        # How often in a row. Edits add nothing to a turn, so only this count ends a flood of them.
        self._restarts = 0
        self._may_restart: Callable[[], bool] = lambda: False
        # The latest messages that no turn has begun with.
        self._arrived: deque[tuple[Work, QueueRules]] = deque(maxlen=20)
        self._slots = slots
        self._scope: trio.CancelScope | None = None
        self._stopped_ids: set[str] = set()
        self._debounce_ends = self._latest_start = 0.0
        self._debounce_wait: trio.CancelScope | None = None
        # The chat that wrote during a turn, until its next turn starts.
        self._following_up: Address | None = None
        self._has_slot = False
        self._queue_lock = queue_lock
        self._lock_wait: trio.CancelScope | None = None
        # How often the turn that waits has failed again when its model worked for others.
        self.relapses = 0
        self._outage_wait: tuple[trio.CancelScope, bool] | None = None
        # While the lane runs alone: the slots of all others, and what holds each.
        self._taken_from_others: list[tuple[trio.CapacityLimiter, object]] = []

    def wake(self, work: Work, rules: QueueRules | None) -> None:
        """Note new work: restart the debounce, or interrupt the running turn, as `rules` say."""
        self.woken = True
        self._end_outage_wait()
        if self._queue_lock and _sender(work) != self.opened_by:
            # A second sender has written here, and must not wait behind the first one's other lanes.
            self._queue_lock = None
            if self._lock_wait:
                self._lock_wait.cancel()
        if not rules or work.origin not in ("chat", "api") or self.urgent:
            return
        # Work that was queued and claimed in one commit is already running, and must not interrupt itself.
        if any(running.id == work.id for running in self.running):
            return
        if self.running and work.reply_to == self.running[0].reply_to and not work.command:
            first = self.running[0]
            interrupts = rules.mode == "interrupt" and work.origin == first.origin and not first.command
            if interrupts and not adds_to(self.running, work, rules):
                self.stop(running.id for running in self.running)
            else:
                self._following_up = work.reply_to
        self._note(work, rules)

    def overhear(self, work: Work, rules: QueueRules) -> None:
        """Note a message that gets no turn of its own, in case it belongs with one that does."""
        if self.running and adds_to(self.running, work, rules):
            self._following_up = work.reply_to
            self._note(work, rules)
        elif any(is_one_thought(earlier, work, rules) for earlier, _ in self._arrived):
            self._note(work, rules)

    def _note(self, work: Work, rules: QueueRules) -> None:
        debounce_ms = 0
        if message := work.message:
            if not message.event:
                self._arrived.append((work, rules))
            self._restart_for(work, rules)
            debounce_ms = max(
                0 if message.attachments else rules.inbound_ms,
                rules.followup_ms if work.reply_to == self._following_up else 0,
                NEXT_PART_MS if expects_more(message) else 0,
            )
        now, debounce = trio.current_time(), 0 if work.command else debounce_ms / 1000
        if now >= self._latest_start:
            self._latest_start = now + debounce * MAX_DEBOUNCES
        self._debounce_ends = min(now + debounce, self._latest_start)
        if self._debounce_wait:
            self._debounce_wait.deadline = self._debounce_ends

    def _restart_for(self, work: Work, rules: QueueRules) -> None:
        may_restart = self._restarts < rules.cap and self._may_restart()
        if self._scope and may_restart and adds_to(self.running, work, rules):
            self.is_restarting = True
            self._scope.cancel()

    def postpone(self, postponed: Postponed, seconds: float) -> None:
        """Have the lane wait before its next turn: for the outage, for new work, or at most `seconds`."""
        self.outage = postponed.outage
        if not (self.woken or self._stopped_ids):
            self._outage_wait = trio.move_on_after(seconds), not postponed.was_tried

    @property
    def is_postponed(self) -> bool:
        return self._outage_wait is not None

    async def wait_for_outage(self) -> None:
        if self.outage and self._outage_wait:
            scope, is_untried = self._outage_wait
            if is_untried:
                self.outage.hurry()
            with scope:
                await self.outage.wait(goes_first=is_untried)
        self._outage_wait = None

    def _end_outage_wait(self) -> None:
        if self._outage_wait:
            self._outage_wait[0].cancel()

    async def wait_for_debounce(self) -> None:
        if trio.current_time() < self._debounce_ends:
            with trio.move_on_at(self._debounce_ends) as self._debounce_wait:
                await trio.sleep_forever()
        self._debounce_wait, self._following_up, self._latest_start = None, None, 0

    @asynccontextmanager
    async def without_slot(self) -> AsyncIterator[None]:
        """Free the slot while a turn waits on another session or a person."""
        self.release_slot()
        try:
            yield
        finally:
            # If this is cancelled, what is left of the turn runs without a slot.
            await self.take_slot()

    async def take_slot(self) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        if not self._slots or self._has_slot:
            return
        lock = None if self._slots.available_tokens else await self._take_queue_lock()
        try:
            if self._slots.available_tokens > 0:  # Trio's waiting form would cost a round of the loop.
                self._slots.acquire_on_behalf_of_nowait(self)
            else:
                await self._slots.acquire_on_behalf_of(self)
            self._has_slot = True
        finally:
            if lock:
                lock.release()

    async def _take_queue_lock(self) -> trio.Lock | None:
        """None if the lane has none, or has lost it meanwhile."""
        if not (lock := self._queue_lock):
            return None
        if not lock.locked():
            lock.acquire_nowait()
            return lock
        with trio.CancelScope() as self._lock_wait:
            await lock.acquire()
            return lock
        return None

    async def take_all_slots(self, pools: Iterable[trio.CapacityLimiter]) -> None:
        """Wait until no other turn runs. None starts before `release_slot`."""
        for pool in pools:
            for _ in range(int(pool.total_tokens)):
                # A reload may have made the pool smaller since.
                if sum(taken is pool for taken, _ in self._taken_from_others) < pool.total_tokens:
                    await pool.acquire_on_behalf_of(holder := object())
                    self._taken_from_others.append((pool, holder))

    def release_slot(self) -> None:
        while self._taken_from_others:
            pool, holder = self._taken_from_others.pop()
            pool.release_on_behalf_of(holder)
        if self._slots and self._has_slot:
            self._slots.release_on_behalf_of(self)
            self._has_slot = False

    def begin(
        self, works: tuple[Work, ...], may_restart: Callable[[], bool] = lambda: False
    ) -> trio.CancelScope:
        """Mark `works` as running, and return the scope that `stop` or a restart cancels."""
        self.running, self._scope = works, trio.CancelScope()
        self._restarts = self._restarts + 1 if self.is_restarting else 0
        self.is_restarting, self._may_restart = False, may_restart
        # A stop or an addition can be stored between a claim's commit and this call.
        ids = {work.id for work in works}
        while self._arrived:
            if (arrived := self._arrived.popleft())[0].id not in ids:
                self._restart_for(*arrived)
        self.stop(())
        self._stopped_ids.clear()
        return self._scope

    def end(self) -> None:
        self.running, self._scope, self._may_restart = (), None, lambda: False

    def stop(self, work_ids: Iterable[str]) -> None:
        self._stopped_ids.update(work_ids)
        self._end_outage_wait()
        if self._scope and any(work.id in self._stopped_ids for work in self.running):
            self.is_restarting, self._may_restart = False, lambda: False
            self._scope.cancel()


class Lanes:
    """All lanes, and the slots that they share. A lane exists only while its session has work."""

    def __init__(self, config: Config) -> None:
        self._lanes: dict[tuple[str, bool], Lane] = {}
        self._by_sender: defaultdict[tuple[str, str] | None, _SenderLanes] = defaultdict(_SenderLanes)
        self._slots = {kind: trio.CapacityLimiter(1) for kind in ("main", "subagent", "cron")}
        self._start: Callable[[Lane], None] | None = None
        self._lane_ended = trio.Event()
        self._taking_all_slots = trio.Lock()
        # By session key: the event that ends its pause.
        self._paused: dict[str, trio.Event] = {}
        self.resize(config)

    def resize(self, config: Config) -> None:
        self._slots["main"].total_tokens = config.agents.defaults.max_concurrent
        self._slots["subagent"].total_tokens = config.agents.defaults.subagents.max_concurrent
        self._slots["cron"].total_tokens = config.cron.max_concurrent_runs

    async def run(self, run_next: Callable[[Lane], Awaitable[bool]]) -> None:
        """Call `run_next` for each lane that is woken, until it says that nothing more waits."""
        arrivals: dict[str, trio.MemorySendChannel[Lane]] = {}

        def start(lane: Lane) -> None:
            if lane.agent_id not in arrivals:
                # The channel needs no bound of its own: MAX_LANES limits what is sent on it.
                arrivals[lane.agent_id], lanes = trio.open_memory_channel[Lane](float("inf"))
                nursery.start_soon(self._run_agent, lanes, run_next, name=f"agent {lane.agent_id}")
            arrivals[lane.agent_id].send_nowait(lane)

        async with trio.open_nursery() as nursery:
            self._start = start
            try:
                for lane in self._lanes.values():
                    start(lane)
                await trio.sleep_forever()
            finally:
                self._start = None

    def wake(self, work: Work, rules: QueueRules | None = None) -> Lane:
        key = (work.session_key, work.handling == "urgent")
        if key not in self._lanes:
            sender_lanes = self._by_sender[_sender(work)]
            sender_lanes.lanes += 1
            slots = None if key[1] else self._slots[_slot_pool(work.session_key)]
            self._lanes[key] = Lane(work, slots, sender_lanes.queue_lock if _sender(work) else None)
            if self._start:
                self._start(self._lanes[key])
        self._lanes[key].wake(work, rules)
        return self._lanes[key]

    async def run_alone(self, lane: Lane) -> None:
        """Trade the lane's slot for all slots. The chats' go last, so that they wait for no long job."""
        lane.release_slot()
        async with self._taking_all_slots:
            await lane.take_all_slots(reversed(self._slots.values()))

    @asynccontextmanager
    async def paused(self, session_key: str) -> AsyncIterator[None]:
        """No turn or queued command of the session begins meanwhile. One that is running goes on."""
        await self.wait_while_paused(session_key)
        self._paused[session_key] = trio.Event()
        try:
            yield
        finally:
            self._paused.pop(session_key).set()

    async def wait_while_paused(self, session_key: str) -> None:
        while resumed := self._paused.get(session_key):
            await resumed.wait()

    def of(self, session_key: str) -> Lane | None:
        return self._lanes.get((session_key, False))

    def active(self) -> list[Lane]:
        return [lane for lane in self._lanes.values() if not lane.urgent]

    def exceeds_sender_limit(self, work: Work) -> bool:
        """Whether this message would open a lane for a sender who has too many."""
        sender_lanes = self._by_sender.get(_sender(work))
        is_full = sender_lanes is not None and sender_lanes.lanes >= MAX_LANES_OF_A_SENDER
        return is_full and work.handling != "urgent" and not self.of(work.session_key)

    async def wait_for_room(self) -> None:
        while len(self._lanes) >= MAX_LANES:
            await self.wait_for_an_end()

    async def wait_for_an_end(self) -> None:
        """Return when the next lane has run out of work."""
        self._lane_ended = trio.Event() if self._lane_ended.is_set() else self._lane_ended
        await self._lane_ended.wait()

    async def _run_agent(
        self, lanes: trio.MemoryReceiveChannel[Lane], run_next: Callable[[Lane], Awaitable[bool]]
    ) -> None:
        async with trio.open_nursery() as nursery:
            async for lane in lanes:
                nursery.start_soon(self._run_lane, lane, run_next, name=lane.session_key)

    async def _run_lane(self, lane: Lane, run_next: Callable[[Lane], Awaitable[bool]]) -> None:
        try:
            await supervise(f"Session {lane.session_key}", partial(_drain, lane, run_next))
        finally:
            del self._lanes[lane.session_key, lane.urgent]
            self._by_sender[lane.opened_by].lanes -= 1
            if not self._by_sender[lane.opened_by].lanes:
                del self._by_sender[lane.opened_by]
            self._lane_ended.set()


async def _drain(lane: Lane, run_next: Callable[[Lane], Awaitable[bool]]) -> None:
    more = True
    while more or lane.woken:
        await lane.wait_for_outage()
        await lane.wait_for_debounce()
        await lane.take_slot()
        try:
            lane.woken = False
            more = await run_next(lane)
        finally:
            lane.release_slot()
    lane.outage = None


def _sender(work: Work) -> tuple[str, str] | None:
    if work.message:
        return work.message.address.channel, work.message.sender.id
    # Of the API's clients, only a member's browser names who asks.
    return ("api", work.rights.asker) if work.origin == "api" and work.rights.asker else None


def _slot_pool(session_key: str) -> str:
    """Which limit on concurrent turns a session counts against."""
    key = SessionKey.parse(session_key)
    if key.name == HOOK_WAKES:
        return "main"  # A wake must not wait for a long job.
    return {"subagent": "subagent", "cron": "cron", "hook": "cron"}.get(key.kind, "main")
