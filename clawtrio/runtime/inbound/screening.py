"""Takes one account's messages through access and routing, and records what they settle on the way."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.access import Admit, Drop, Gate, Pair, Pairing
from clawtrio.access.pairing import MAX_WAITING, NoCode
from clawtrio.batching import shared_read
from clawtrio.clock import now_ms
from clawtrio.config.channel_type import channel_type
from clawtrio.config.pins import Pins
from clawtrio.errors import UserError
from clawtrio.journal.records import Work
from clawtrio.journal.trace import Source
from clawtrio.messages import Inbound, Sender
from clawtrio.people.household import Household, sender_id
from clawtrio.people.records import Records
from clawtrio.routing import no_agent_reason
from clawtrio.runtime.inbound.admission import Admitted, admit, route, unrouted, work_id_of
from clawtrio.runtime.inbound.notices import PairingAttempt
from clawtrio.runtime.queue.lanes import MAX_LANES_OF_A_SENDER, Lanes
from clawtrio.runtime.queue.transaction import source_of
from clawtrio.runtime.snapshot import Snapshot, Snapshots

log = logging.getLogger(__name__)

_PAIRING_STATES: Mapping[NoCode, str] = {
    "waiting": "Pairing on the dashboard, or `clawtrio pairing list`, shows who waits",
    "rejected": "the owner rejected their request, so they get no code for a week",
    "full": f"they got no code, as {MAX_WAITING} requests wait already (`clawtrio pairing list`)",
    "unstored": "they got no code, as their request could not be stored",
}


class Refused(msgspec.Struct, frozen=True):
    """All that is kept of a message from someone who may not talk."""

    id: str
    source: Source
    drop: Drop


class Screened(msgspec.Struct, frozen=True):
    """What access made of one batch of messages."""

    admitted: list[Admitted] = []
    refused: list[Refused] = []
    pairing_attempts: list[PairingAttempt] = []
    # Admitted ids that may be the owner's own, on another channel. The owner is asked about each.
    maybe_the_owner: set[str] = set()


class Screener:
    """Screens for one account, under the config in use."""

    def __init__(self, account: tuple[str, str], snapshots: Snapshots, lanes: Lanes) -> None:
        self._account = account
        self._snapshots = snapshots
        self._lanes = lanes
        # The snapshot that the gate was built from.
        self._snapshot = snapshots.current
        self._gate = Gate(self._snapshot.config, *account)
        self._pairing = Pairing(self._snapshot.config.paths.credentials_dir, *account)

    async def _current(self) -> tuple[Snapshot, Gate]:
        if self._snapshot is not self._snapshots.current:
            if self._account not in self._snapshots.current.accounts:
                await trio.sleep_forever()  # A reload is about to stop this account.
            self._snapshot = self._snapshots.current
            self._gate = Gate(self._snapshot.config, *self._account)
        snapshot, gate = self._snapshot, self._gate
        await shared_read(snapshot.roster.refresh)
        return snapshot, gate

    async def first_admitted(self, messages: Sequence[Inbound]) -> Work | None:
        """The work that the first admitted message would make. Unlike `screen`, it records nothing."""
        snapshot, gate = await self._current()
        household = snapshot.household
        for message in messages:
            paired = household.paired.get(self._account, ())
            verdict = gate.screen(message, paired, Pins(household.records.pins))
            if isinstance(verdict, Admit) and not (routed := route(snapshot, message)).is_missing:
                return admit(snapshot, message, verdict, routed).works[0]
        return None

    async def refusal(self, message: Inbound) -> Drop | None:
        """Why the message would be dropped with no offer of pairing. It records nothing."""
        snapshot, gate = await self._current()
        household = snapshot.household
        verdict = gate.screen(message, household.paired.get(self._account, ()), Pins(household.records.pins))
        return verdict if isinstance(verdict, Drop) else None

    async def screen(self, messages: Sequence[Inbound]) -> Screened:
        snapshot, gate = await self._current()
        screened = Screened()
        for number, received in enumerate(messages):
            if number and received.peer_kind != "dm":
                await trio.lowlevel.checkpoint()  # Searching a whole page for mentions can take a while.
            message, latest = snapshot.household.moves.both(received)
            as_listed = latest if latest is not message and gate.names(latest) else message
            verdict, doubt = await self._decide(snapshot, gate, as_listed)
            match verdict:
                case Admit():
                    screened.admitted.append(await self._admit(snapshot, message, verdict, doubt))
                    who = sender_id(self._account[0], message.sender.id)
                    if snapshot.household.may_be_the_owner(who):
                        screened.maybe_the_owner.add(who)
                case Pair(drop) if message.event:
                    screened.refused.append(self.dropped(message, drop))
                case Pair(drop):
                    code, state = await trio.to_thread.run_sync(self._request, message.sender)
                    if code or state == "full":
                        screened.pairing_attempts.append(PairingAttempt(message, code))
                    drop = replace(drop, reason=f"{drop.reason}; {_PAIRING_STATES[state]}")
                    screened.refused.append(self.dropped(message, drop))
                case Drop():
                    screened.refused.append(self.dropped(message, verdict))
        return screened

    async def _decide(
        self, snapshot: Snapshot, gate: Gate, message: Inbound
    ) -> tuple[Admit | Pair | Drop, str]:
        """The gate's verdict, once the ids that names have matched are stored.

        The text beside it is empty, or says why the verdict is in doubt. An admitted message is then parked.
        """
        while True:
            household = snapshot.household
            pins = Pins(household.records.pins)
            verdict = gate.screen(message, household.paired.get(self._account, ()), pins)
            if not pins.new:
                problem = household.problem
                return verdict, problem if problem and _may_have_moved(household, message) else ""
            # Another account may pin the same name first, so the gate is asked again afterwards.
            try:
                await trio.to_thread.run_sync(snapshot.roster.change, partial(_with_pins, pins.new))
            except (UserError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else error
                return (
                    verdict,
                    f"a name admits it, and that name's id cannot be stored in people.json: {cause}",
                )

    async def _admit(self, snapshot: Snapshot, message: Inbound, verdict: Admit, doubt: str) -> Admitted:
        roster, routed = snapshot.roster, route(snapshot, message)
        if doubt or routed.is_missing:
            return unrouted(snapshot, message, verdict, routed, doubt or no_agent_reason(routed.agent_ids[0]))
        if roster.is_new(message, routed.agent_ids):
            await trio.to_thread.run_sync(roster.record_first, message, routed.agent_ids)
        admitted = admit(snapshot, message, verdict, routed)
        if self._lanes.exceeds_sender_limit(admitted.works[0]):
            reason = f"its sender had messages waiting in {MAX_LANES_OF_A_SENDER} other sessions"
            return replace(admitted, park_for=reason)
        return admitted

    def _request(self, sender: Sender) -> tuple[str | None, NoCode]:
        code = self._pairing.request(sender, now := now_ms())
        return code, "waiting" if code else self._pairing.why_no_code(sender, now)

    def dropped(self, message: Inbound, drop: Drop) -> Refused:
        log.info(
            "%s/%s: dropped a message from %s: %s (see %s)",
            *self._account,
            message.sender.id,
            drop.reason,
            drop.setting,
        )
        return Refused(work_id_of(message), source_of(message), drop)


def _may_have_moved(household: Household, message: Inbound) -> bool:
    """Whether only the records can say that this is a group of the config under a new id."""
    channel, group_id = message.address.channel, message.parent_peer_id or message.peer_id
    can_move = message.peer_kind != "dm" and channel_type(channel).moves_groups
    return can_move and group_id not in household.named_groups(channel)


def _with_pins(new: Mapping[str, str], records: Records) -> Records:
    return replace(records, pins={**new, **records.pins})
