"""Where a lane's work starts: the next turn or command of its session."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import count

import trio

from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Work
from clawtrio.runtime.queue.claim import Claim, MustRunAlone, claim_next
from clawtrio.runtime.queue.lanes import Lane, Lanes
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.runtime.turn.run import TurnParts, TurnRun
from clawtrio.supervise import restart_delay


class Dispatcher:
    """Claims what is next in a lane's session, and runs it as a turn or as a command."""

    def __init__(
        self,
        snapshots: Snapshots,
        lanes: Lanes,
        parts: TurnParts,
        run_command: Callable[[Lane, Work], Awaitable[None]],
    ) -> None:
        self._snapshots = snapshots
        self._lanes = lanes
        self._parts = parts
        self._run_command = run_command

    async def run_next(self, lane: Lane) -> bool:
        """Returns whether more may be waiting."""
        state = "urgent" if lane.urgent else "queued"
        # A claim is synced later, with the turn's first tool or its reply. After a restart it is synced now,
        # so that a message that makes the machine lose power has its attempts counted, and is parked.
        claimed = await self._parts.queue.transact(
            claim_next, lane.session_key, state, sync=lane.is_recovered
        )
        if isinstance(claimed, MustRunAlone):
            await self._lanes.run_alone(lane)
            claimed = await self._parts.queue.transact(claim_next, lane.session_key, state, True)
        if not isinstance(claimed, Claim | Work):
            return False
        works = [claimed] if isinstance(claimed, Work) else claimed.works
        try:
            if works[0].origin == "api" and not works[0].rights.asker:
                await self._snapshots.current.keep_for_owner(works[0].agent_id)
            if not lane.urgent:
                await self._lanes.wait_while_paused(lane.session_key)
            if isinstance(claimed, Work):
                await self._run_command(lane, claimed)
                return True
            turn = TurnRun(self._parts, self._snapshots.current, claimed)
            lane.writing = turn.written
            return await turn.run(lane)
        except* (trio.Cancelled, StorageError):
            await self._undo_attempt(works)
            raise
        finally:
            lane.writing = None

    async def _undo_attempt(self, works: Sequence[Work]) -> None:
        """Neither a shutdown nor a full disk is the message's fault, so they must not get it parked."""
        for failures in count(1):
            with suppress(StorageError):
                return await self._parts.queue.transact(Transaction.undo_attempt, works, sync=False)
            await trio.sleep(restart_delay(failures))
