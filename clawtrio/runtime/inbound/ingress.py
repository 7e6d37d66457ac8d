"""Where a channel's messages come in: access, routing, and the commit that accepts them."""

import logging
from collections.abc import Callable, Sequence

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.access import Admit, Drop, Gate, Pair, Pairing, pairing_notice, why_unanswered
from clawtrio.batching import shared_read
from clawtrio.clock import now_ms
from clawtrio.config import normalise_agent_id
from clawtrio.config.channel_type import channel_type
from clawtrio.journal import marks
from clawtrio.journal.records import CONTEXT, Work
from clawtrio.journal.trace import Source, TraceStep
from clawtrio.messages import Address, Inbound, Rights
from clawtrio.people.household import sender_id
from clawtrio.runtime.inbound.transcription_queue import Transcribe, Transcribed, TranscriptionQueue, release
from clawtrio.runtime.queue.lanes import MAX_LANES_OF_A_SENDER, Lanes
from clawtrio.runtime.queue.transaction import Transaction, source_of
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot, Snapshots
from clawtrio.runtime.turn.commands.parse import interpret
from clawtrio.supervise import Health

log = logging.getLogger(__name__)


class Admitted(msgspec.Struct, frozen=True):
    """A message from someone who may talk. Whether it gets a turn also depends on its session."""

    works: tuple[Work, ...]
    # It is a direct message, mentions the bot, or is a command.
    addressed: bool
    verdict: Admit
    # By which rule it was admitted, and by which binding routed.
    steps: tuple[TraceStep, ...]
    # Why it is parked at once, if it is.
    park_for: str = ""


class Refused(msgspec.Struct, frozen=True):
    """All that is kept of a message from someone who may not talk."""

    id: str
    source: Source
    drop: Drop


class Screened(msgspec.Struct, frozen=True):
    """What access made of one batch of messages. `notices` are the pairing codes to send."""

    admitted: list[Admitted] = []
    refused: list[Refused] = []
    notices: list[tuple[Address, str]] = []


class AccountIngress:
    """The `ports.Ingress` of one account: it screens, routes and stores what the channel receives."""

    def __init__(
        self,
        account: tuple[str, str],
        health: Health,
        snapshots: Snapshots,
        queue: WorkQueue,
        lanes: Lanes,
        transcribe: Transcribe,
        on_accepted: Callable[[Work, bool], None],
    ) -> None:
        """`on_accepted` gets each message that will be answered, once it is on disk, and its `addressed`."""
        self.last_message_at_ms: int | None = None
        self.transcription_queue = TranscriptionQueue(queue, account, transcribe, self._release)
        self._account = account
        self._health = health
        self._snapshots = snapshots
        self._queue = queue
        self._lanes = lanes
        self._on_accepted = on_accepted
        self._cursor_name = f"cursor/{account[0]}/{account[1]}"
        # The snapshot that the gate was built from.
        self._snapshot = snapshots.current
        self._gate = Gate(self._snapshot.config, *account)
        self._pairing = Pairing(self._snapshot.config.paths.credentials_dir, *account)

    def connected(self) -> None:
        if self._health.state != "running":
            self._health.state = "running"
            log.info("%s/%s is connected", *self._account)
            self.transcription_queue.wake()

    async def cursor(self) -> str | None:
        return await self._queue.read(marks.get, self._cursor_name)

    async def accept(self, messages: Sequence[Inbound], cursor: str | None = None) -> None:
        await self._lanes.wait_for_room()
        screened = await self._screen(messages) if messages else Screened()
        if screened.admitted or screened.notices or cursor is not None:
            for work, addressed in await self._queue.transact(self._store_new, screened, cursor):
                self._on_accepted(work, addressed)
            self.transcription_queue.committed()
        elif screened.refused:
            # Only traces are written, so a stranger's message costs no fsync.
            await self._queue.transact(self._store, screened, None, sync=False)

    async def _release(self, waiting: Work, transcribed: Transcribed) -> None:
        """Screen a transcribed message again: its text may name the agent, or the config have changed."""
        screened = await self._screen([transcribed.message])
        # Its trace has these steps already.
        admitted = [replace(each, steps=()) for each in screened.admitted]

        def store(tx: Transaction) -> list[tuple[Work, bool]]:
            if not release(tx, waiting, transcribed, addressed=any(each.addressed for each in admitted)):
                return []
            return self._store(tx, replace(screened, admitted=admitted), None)

        for work, addressed in await self._queue.transact(store):
            self._on_accepted(work, addressed)

    async def _screen(self, messages: Sequence[Inbound]) -> Screened:
        self.last_message_at_ms = now_ms()
        if self._snapshot is not self._snapshots.current:
            if self._account not in self._snapshots.current.accounts:
                await trio.sleep_forever()  # A reload is about to stop this account.
            self._snapshot = self._snapshots.current
            self._gate = Gate(self._snapshot.config, *self._account)
        roster = self._snapshot.roster
        await shared_read(roster.refresh)
        screened = Screened()
        for number, message in enumerate(messages):
            if number and message.peer_kind != "dm":
                await trio.lowlevel.checkpoint()  # Searching a whole page for mentions can take a while.
            match self._gate.screen(message, roster.household.paired.get(self._account, ())):
                case Admit() as verdict:
                    agent_ids, routed = _route(self._snapshot, message)
                    if roster.is_new(message, agent_ids):
                        await trio.to_thread.run_sync(roster.record_first, message, agent_ids)
                    admitted = admit(self._snapshot, message, verdict, agent_ids, routed)
                    if self._lanes.exceeds_sender_limit(admitted.works[0]):
                        reason = f"its sender had messages waiting in {MAX_LANES_OF_A_SENDER} other sessions"
                        admitted = replace(admitted, park_for=reason)
                    screened.admitted.append(admitted)
                case Pair(drop):
                    if code := await trio.to_thread.run_sync(self._pairing.request, message.sender, now_ms()):
                        screened.notices.append(
                            (message.address, pairing_notice(self._account[0], message.sender, code))
                        )
                    screened.refused.append(self._dropped(message, drop))
                case Drop() as drop:
                    screened.refused.append(self._dropped(message, drop))
        return screened

    def _dropped(self, message: Inbound, drop: Drop) -> Refused:
        log.info(
            "%s/%s: dropped a message from %s: %s (see %s)",
            *self._account,
            message.sender.id,
            drop.reason,
            drop.setting,
        )
        return Refused(_work_id(message), source_of(message), drop)

    def _store_new(self, tx: Transaction, screened: Screened, cursor: str | None) -> list[tuple[Work, bool]]:
        ready = [
            each
            for each in screened.admitted
            if not self.transcription_queue.add_if_needed(tx, each.works, each.steps)
        ]
        return self._store(tx, replace(screened, admitted=ready), cursor)

    def _store(self, tx: Transaction, screened: Screened, cursor: str | None) -> list[tuple[Work, bool]]:
        accepted = [(each.works[0], each.addressed) for each in screened.admitted if _enqueue(tx, each)]
        for refused in screened.refused:
            tx.start_trace(
                refused.id, refused.source, [TraceStep("dropped", refused.drop.reason, refused.drop.setting)]
            )
        for address, text in screened.notices:
            tx.say(address, text)
        if cursor is not None:
            marks.put(tx.db, self._cursor_name, cursor)
        return accepted


def _enqueue(tx: Transaction, admitted: Admitted) -> bool:
    """Whether the message is new, and will be answered."""
    first = admitted.works[0]
    # Only an unaddressed message needs its session's `/activation`, so the others skip the lookup.
    entry = None if admitted.addressed else tx.entry(first.agent_id, first.session_key)
    unanswered = why_unanswered(
        admitted.verdict, admitted.addressed, entry.group_activation if entry else None
    )
    if not unanswered:
        are_new = [
            tx.enqueue(work, steps=admitted.steps, park_for=admitted.park_for) for work in admitted.works
        ]
        return any(are_new) and not admitted.park_for
    steps = [*admitted.steps, TraceStep("dropped", unanswered.reason, unanswered.setting)]
    if not unanswered.history_limit:
        assert first.message
        tx.start_trace(first.id, source_of(first.message), steps)
        return False
    works = list(admitted.works)
    while works[-1].then:  # The later agents of a sequential broadcast overhear it too.
        works.append(works[-1].then)
    for work in works:
        tx.enqueue(replace(work, handling=CONTEXT, command=None, then=None), unanswered.history_limit, steps)
    return False


def _work_id(message: Inbound, agent_id: str = "") -> str:
    """The same for each delivery of one message, which is how a repeat is recognised."""
    to = message.address
    work_id = f"{to.channel}/{to.account_id}/{to.chat_id}/{message.message_id}/{agent_id}"
    return f"{work_id}/{message.sent_at_ms}" if channel_type(to.channel).reuses_message_ids else work_id


def admit(
    snapshot: Snapshot, message: Inbound, verdict: Admit, agent_ids: Sequence[str], routed: TraceStep
) -> Admitted:
    """Make the work for each agent that gets an admitted message."""
    tools, to, household = verdict.tools, message.address, snapshot.household
    chat = (to.channel, to.account_id, message.peer_kind, message.peer_id, message.session_thread_id)
    rights = Rights(
        trusted=household.person(sender_id(to.channel, message.sender.id)) is not None,
        allow_tools=tools.allow if tools else None,
        deny_tools=(tools.deny if tools else None) or (),
        skills=verdict.skills,
        system_prompt=verdict.system_prompt,
    )
    works = [
        Work(
            _work_id(message, agent_id),
            agent_id,
            household.session_key(agent_id, *chat),
            "chat",
            message.text,
            message=message,
            reply_to=message.address,
            rights=rights,
        )
        for agent_id in agent_ids
    ]
    addressed = (
        message.peer_kind == "dm"
        or message.mentions_bot
        or any(snapshot.mentions(work.agent_id).found_in(message.text) for work in works)
    )
    if verdict.authorised:
        works = [interpret(snapshot.config, work, bare_words=addressed) for work in works]
        addressed = addressed or bool(works[0].command) or works[0].options.new_session
    if snapshot.config.broadcast.strategy == "sequential" and not works[0].command:
        while len(works) > 1:
            last = works.pop()
            works[-1] = replace(works[-1], then=last)
    if (limit := snapshot.agent(works[0].agent_id).entry.group_chat.history_limit) is not None:
        verdict = replace(verdict, history_limit=limit)
    if len(agent_ids) == 1:
        routed = routed._replace(detail=f"to {works[0].session_key}, {routed.detail}")
    steps = (TraceStep("admitted", verdict.reason, verdict.setting), routed)
    return Admitted(tuple(works), addressed, verdict, steps)


def _route(snapshot: Snapshot, message: Inbound) -> tuple[list[str], TraceStep]:
    """The agent that a message is routed to; for a broadcast group, several."""
    to, router = message.address, snapshot.router
    peer = (to.channel, to.account_id, message.peer_kind, message.peer_id)
    listed = snapshot.config.broadcast.peers.get(message.peer_id)
    if listed and channel_type(to.channel).has_broadcast:
        routed = TraceStep("routed", "to each agent of a broadcast group", f"broadcast.{message.peer_id}")
        return list(dict.fromkeys(map(normalise_agent_id, listed))), routed
    route = router.resolve(
        *peer,
        message.guild_id,
        message.team_id,
        message.parent_peer_id,
        message.sender.roles,
        message.session_thread_id,
    )
    how = "as no binding matches" if route.binding is None else f"by {route.matched_by}"
    setting = "bindings" if route.binding is None else f"bindings[{route.binding}]"
    return [route.agent_id], TraceStep("routed", how, setting)
