"""One step of a lane: the next turn or command of its session."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import count

import trio

from clawtrio.journal import inbox
from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Work
from clawtrio.runtime.queue.claim import claim_next
from clawtrio.runtime.queue.lanes import Lane
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn.commands.run import run_command
from clawtrio.runtime.turn.run import take_turn
from clawtrio.supervise import restart_delay


async def step(hub: Hub, lane: Lane) -> bool:
    """Returns whether more may be waiting."""
    # Durable: a pin lost in a power cut would let the turn start over, and run its tools twice.
    claimed = await hub.commit(claim_next, lane.session_key, "urgent" if lane.urgent else "queued")
    if claimed is None:
        return False
    try:
        if isinstance(claimed, Work):
            await run_command(hub, lane, claimed)
            return True
        return await take_turn(hub, lane, claimed)
    except* (trio.Cancelled, StorageError):
        await _undo_attempt(hub, [claimed] if isinstance(claimed, Work) else claimed.works)
        raise


async def _undo_attempt(hub: Hub, works: Sequence[Work]) -> None:
    """Neither a shutdown nor a full disk is the message's fault, so they must not get it parked."""
    for failures in count(1):
        with suppress(StorageError):
            return await hub.journal.run(inbox.undo_attempt, [work.id for work in works])
        await trio.sleep(restart_delay(failures))
