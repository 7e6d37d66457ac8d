"""Delivers the news of the ledger to the owner's chat.

A notice is stored in the ledger by the transaction that puts it in the outbox, and counts as told once its
rows have left. So a restart at any step neither loses nor repeats it, beyond what any send may. The outbox
gives a notice one attempt and then parks it. It is taken back here, and worded anew for the next chat.
"""

import logging
import math
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import trio
from msgspec.structs import replace

from clawtrio.alerting import ledger
from clawtrio.alerting.ledger import Ledger, Notice
from clawtrio.alerting.wording import notice_text
from clawtrio.alerts import Alerts
from clawtrio.clock import now_ms
from clawtrio.journal import outbox
from clawtrio.journal.database import StorageError
from clawtrio.messages import Address
from clawtrio.people.household import Household
from clawtrio.ports import SendFailed, SendRefused
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.home_chats import chats_of
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.replies import deliveries, new_key
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.wakeup import Wakeup

log = logging.getLogger(__name__)

# Alerts that come within this time share a message.
GATHER_SECONDS = 2
# How long a notice waits behind a chat's other replies before another chat is tried.
PATIENCE_SECONDS = 10
RETRY_SECONDS = 20
# After this many failures in a row, as when the owner has blocked the bot, a chat is tried seldom.
MAX_QUICK_RETRIES = 30
SLOW_RETRY_SECONDS = 600

Accounts = Collection[tuple[str, str]]
# An owner's chat, and the key of the session that answers there.
_Chat = tuple[Address, str | None]


class Teller:
    """Tells the owner of each new alert, and of each that is over."""

    def __init__(
        self,
        alerts: Alerts,
        snapshots: Snapshots,
        queue: WorkQueue,
        workers: OutboxWorkers,
        *,
        working: Callable[[], Accounts],
        sending: Callable[[], Accounts],
    ) -> None:
        """`working` gives the accounts that may carry a notice, and `sending` those whose worker runs."""
        # Set it when an account, or who the owner is, may have changed.
        self.wakeup = Wakeup()
        self._alerts = alerts
        self._snapshots = snapshots
        self._queue = queue
        self._workers = workers
        self._working = working
        self._sending = sending
        # The two differ while the journal cannot be written.
        self._ledger = self._stored = Ledger()
        self._last_readable = snapshots.current.household
        self._closed_at: dict[str, float] = {}
        self._queued_at = trio.current_time()
        # For each chat whose last notice failed: the failures in a row, and when it may be tried again.
        self._failed: dict[Address, tuple[int, float]] = {}

    async def load(self) -> None:
        """List the alerts of the last run, each until its scope is reported anew."""
        self._ledger = self._stored = await self._queue.read(ledger.load)
        for scope, alerts in self._ledger.open_alerts.items():
            if scope not in self._alerts.by_scope:
                self._alerts.report(scope, alerts)
        for entry in self._ledger.entries.values():
            fault = (entry.scope, entry.alert.resolved)
            if entry.is_open and entry.since_ms and fault in self._alerts.since_ms:
                self._alerts.since_ms[fault] = entry.since_ms

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._follow_alerts)
            seconds: float = GATHER_SECONDS
            while True:
                await self.wakeup.wait(seconds, gather=GATHER_SECONDS)
                try:
                    seconds = await self._step()
                except StorageError:
                    await self._tell_without_journal()
                    seconds = RETRY_SECONDS
                self._alerts.is_owner_told = any(
                    e.is_open and e.is_told for e in self._ledger.entries.values()
                )

    async def _follow_alerts(self) -> None:
        while True:
            await self._alerts.changed.park()
            self.wakeup.set()

    async def _step(self) -> float:
        """Do what is due, and return the seconds until more may be."""
        household = self._household()
        self._take_reports()
        if notice := self._ledger.sending:
            await self._follow(notice)
            self._take_reports()
        if not self._ledger.sending and any(self._news()):
            chats = await self._chats(household, self._working())
            if notice := self._notice(chats):
                self._ledger = self._stored = await self._queue.transact(_send, self._ledger, notice)
                self._queued_at = trio.current_time()
        if self._ledger != self._stored:
            await self._queue.transact(lambda tx: ledger.save(tx.db, self._ledger))
            self._stored = self._ledger
        now = trio.current_time()
        if self._ledger.sending:
            return min(0.1 + (now - self._queued_at) / 2, PATIENCE_SECONDS / 2)
        waits = [at - now for at in self._over_at().values() if at > now]
        if any(self._news()):
            # An owner who is paired by another process wakes nobody here, so that is looked for.
            waits += [RETRY_SECONDS, *(at - now for _, at in self._failed.values() if at > now)]
        return min(waits, default=math.inf)

    def _take_reports(self) -> None:
        self._ledger = ledger.with_reports(self._ledger, self._alerts.by_scope, self._alerts.since_ms)
        now = trio.current_time()
        self._closed_at = {id: self._closed_at.get(id, now) for id in self._ledger.closed}

    def _over_at(self) -> dict[str, float]:
        return {id: at + self._ledger.quiet_seconds(id, now_ms()) for id, at in self._closed_at.items()}

    def _news(self) -> tuple[list[str], list[str]]:
        """The ids of the alerts that are new, and of those that are over."""
        return self._ledger.untold, [id for id, at in self._over_at().items() if at <= trio.current_time()]

    def _household(self) -> Household:
        """While `people.json` cannot be read, the owner is whoever it last named under this config."""
        household = self._snapshots.current.household
        if not household.problem or household.config != self._last_readable.config:
            self._last_readable = household
        return self._last_readable

    async def _chats(self, household: Household, accounts: Accounts) -> list[_Chat]:
        """The owner's chats that can be tried now: the one last written in first, and failed ones last."""
        if not (accounts and (owner := household.owner)):
            return []
        homes = await self._queue.read(chats_of, household, owner)
        chats: list[_Chat] = [(each.address, each.session_key) for each in homes]
        routed = [each.address for each in household.direct_chats(owner)]
        chats += [(address, None) for address in household.addresses(owner) if address not in routed]
        self._failed = {address: self._failed[address] for address, _ in chats if address in self._failed}
        ready = [
            (address, key)
            for address, key in chats
            if _account(address) in accounts and self._failed.get(address, (0, 0))[1] <= trio.current_time()
        ]
        return sorted(ready, key=lambda chat: self._failed.get(chat[0], (0, 0))[0])

    def _notice(self, chats: Sequence[_Chat]) -> Notice | None:
        if not chats:
            return None
        (raised, ended), entries = self._news(), self._ledger.entries
        text = notice_text(
            self._snapshots.current, [entries[id] for id in raised], [entries[id] for id in ended]
        )
        return Notice(new_key(), *chats[0], text, tuple(raised), tuple(ended))

    async def _follow(self, notice: Notice) -> None:
        """See what has become of the notice in the outbox."""
        is_late = trio.current_time() >= self._queued_at + PATIENCE_SECONDS
        # No checkpoint lies between this and the transaction, so a worker that starts later reads after it.
        is_sending = _account(notice.chat) in self._sending()
        if result := await self._queue.transact(_settle, self._ledger, notice, is_late, is_sending):
            self._ledger, was_sent = result
            self._stored = self._ledger
            self._note_attempt(notice.chat, was_sent)

    def _note_attempt(self, chat: Address, was_sent: bool) -> None:
        failures = self._failed.pop(chat, (0, 0))[0] + 1
        if not was_sent:
            pause = min(2**failures, RETRY_SECONDS) if failures < MAX_QUICK_RETRIES else SLOW_RETRY_SECONDS
            self._failed[chat] = (failures, trio.current_time() + pause)

    async def _tell_without_journal(self) -> None:
        """On a full disk the outbox takes nothing, so new alerts go straight to an account's worker.

        An account that cannot store what it receives is not connected, and can still send.
        """
        on_its_way = self._ledger.sending.raised if self._ledger.sending else ()
        if not (raised := tuple(id for id in self._ledger.untold if id not in on_its_way)):
            return
        snapshot, chats = self._snapshots.current, []
        with suppress(StorageError):
            chats = await self._chats(self._household(), self._sending())
        text = notice_text(snapshot, [self._ledger.entries[id] for id in raised], [])
        for chat, _ in chats:
            if not (worker := self._workers.of(chat)):
                continue
            try:
                for delivery in deliveries(snapshot.config, chat, text):
                    await worker.send_unrecorded(delivery)
            except (SendFailed, SendRefused) as error:
                log.warning("%s/%s could not carry an alert: %s", *_account(chat), error)
                self._note_attempt(chat, was_sent=False)
            else:
                notice = Notice(new_key(), chat, None, text, raised, ())
                self._ledger = ledger.with_delivery(self._ledger, notice, now_ms())
                return


def _account(chat: Address) -> tuple[str, str]:
    return chat.channel, chat.account_id


def _send(tx: Transaction, before: Ledger, notice: Notice) -> Ledger:
    tx.send(
        [replace(each, is_alert=True) for each in deliveries(tx.snapshot.config, notice.chat, notice.text)]
    )
    ledger.save(tx.db, after := replace(before, sending=notice))
    return after


def _settle(
    tx: Transaction, before: Ledger, notice: Notice, is_late: bool, is_sending: bool
) -> tuple[Ledger, bool] | None:
    """The ledger without the notice, and whether that was sent. None while it may still be."""
    after = replace(before, sending=None)
    if rows := outbox.alerts_to(tx.db, notice.chat):
        # A running worker holds its chat's oldest row, and would send it even after it was removed here.
        is_held = is_sending and outbox.oldest(tx.db, notice.chat) in rows
        if is_held or not (is_late or any(row.error is not None for row in rows)):
            return None
        tx.withdraw(rows)
    else:
        after = ledger.with_delivery(after, notice, tx.now)
        if notice.session_key:
            tx.enqueue(notes.sent_note(f"alert/{notice.id}", notice.session_key, notice.text))
    ledger.save(tx.db, after)
    return after, not rows
