"""The spend of one piece of work: who pays, which caps hold, and the record with its warnings."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import date
from functools import partial
from sqlite3 import Connection

import trio

from clawtrio.budget import rules as budget
from clawtrio.budget.caps import BudgetStatus, Payer, budget_statuses, caps_of, payer_of
from clawtrio.budget.estimates import service_usage
from clawtrio.config import resolve_agent
from clawtrio.conversation import Usage
from clawtrio.journal import usage
from clawtrio.journal.database import StorageError
from clawtrio.journal.records import Work
from clawtrio.people.seats import asker_of
from clawtrio.ports import Bill
from clawtrio.runtime.queue.home_chats import chats_of
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.owner import owner_chat

log = logging.getLogger(__name__)


class Ledger:
    """Charges a piece of work's calls to whoever asked for it. It is the `ports.Spending` of its tools."""

    def __init__(self, snapshot: Snapshot, work: Work, queue: WorkQueue) -> None:
        self._snapshot = snapshot
        self._work = work
        self._queue = queue
        # A voice note may still wait when its agent is removed from the config.
        self._agent = snapshot.agents.get(work.agent_id) or resolve_agent(snapshot.config, work.agent_id)
        is_uncapped = work.agent_id in snapshot.uncapped
        self._payer = Payer() if is_uncapped else payer_of(snapshot.household, asker_of(work))
        self.caps = [] if is_uncapped else caps_of(snapshot.config, self._agent, self._payer.name)

    async def spent(self) -> list[BudgetStatus]:
        """The caps that are reached."""
        found = await self._queue.read(self._statuses) if self.caps else []
        return [status for status in found if status.exhausted]

    @asynccontextmanager
    async def paying(self, service: str, units: float) -> AsyncIterator[Bill]:
        bill, usage_at = Bill(), partial(service_usage, self._snapshot.config, self._agent, service, units)
        if usage_at(None) and (spent := await self.spent()):
            raise budget.BudgetSpent(spent)
        has_failed = False
        try:
            yield bill
        except Exception:  # A cancellation is no failure: the service bills a call that nobody waits for.
            has_failed = True
            raise
        finally:
            if (bill.usd or not has_failed) and (used := usage_at(bill.usd)):
                with suppress(StorageError), trio.CancelScope(shield=True):
                    await self._queue.transact(self.store_and_warn, service, used, sync=False)

    def store(self, db: Connection, day: date, model: str, used: Usage, is_priced: bool) -> None:
        work = self._work
        usage.record(
            db, day.isoformat(), work.agent_id, asker_of(work), work.origin, model, used, is_priced=is_priced
        )

    def store_and_warn(self, tx: Transaction, model: str, used: Usage, is_priced: bool = True) -> None:
        before = self._statuses(tx.db)
        self.store(tx.db, date.today(), model, used, is_priced)
        for earlier, status in zip(before, self._statuses(tx.db), strict=True):
            if budget.passes_warning(earlier, status):
                self._warn(tx, status)

    def _statuses(self, db: Connection) -> list[BudgetStatus]:
        return budget_statuses(db, date.today(), self._agent.id, self._payer, self.caps)

    def _warn(self, tx: Transaction, status: BudgetStatus) -> None:
        snapshot, agent, household = self._snapshot, self._agent, tx.snapshot.household
        text = budget.warning(snapshot.config, agent, status)
        log.warning("%s", text)
        chosen = budget.warning_chat(snapshot.config, agent, snapshot.address)
        tx.say(chosen or owner_chat(household, self._work.reply_to), text)
        person = household.person(asker_of(self._work)) if status.sender else None
        if person and (chosen or person != household.owner):
            chats = [chat.address for chat in chats_of(tx.db, household, person)]
            if chats and chosen not in chats:
                tx.say(chats[0], budget.own_warning(snapshot.config, agent, status))
