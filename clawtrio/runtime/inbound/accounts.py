"""One supervised task tree for each channel account, kept in step with the config."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from sqlite3 import Connection
from typing import NamedTuple

import msgspec
import trio

from clawtrio.channels import open_channel
from clawtrio.config.channel_type import channel_type
from clawtrio.config.schema.channels import Account
from clawtrio.config.watch import has_changed
from clawtrio.files import file_stamp
from clawtrio.journal import sent, trace
from clawtrio.journal.database import StorageError
from clawtrio.journal.transcriptions import Pending
from clawtrio.net.http import HttpClient
from clawtrio.net.network import current_network
from clawtrio.ports import Recovers
from clawtrio.runtime.inbound.ingress import AccountIngress
from clawtrio.runtime.inbound.receipts import Receipts
from clawtrio.runtime.inbound.transcription_queue import Transcribed
from clawtrio.runtime.queue.events import Events
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.outages import Outages
from clawtrio.runtime.queue.outbox_worker import OutboxWorker, OutboxWorkers
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.runtime.turn.attachments import Downloader
from clawtrio.runtime.turn.commands.parse import MENU
from clawtrio.runtime.turn.ledger import Ledger
from clawtrio.supervise import Health, supervise
from clawtrio.voice.host import HostVoice


class LastMessages(NamedTuple):
    in_at_ms: int | None = None
    out_at_ms: int | None = None


class AccountStatus(msgspec.Struct, frozen=True):
    """What `status` and `health` show of one account."""

    channel: str
    account_id: str
    health: Health
    last_inbound_at_ms: int | None
    last_outbound_at_ms: int | None
    last_send_error: str | None
    # The last message in and out before this start of the account, as far as the journal remembers.
    earlier: LastMessages = LastMessages()


class _RunningAccount:
    """The state of one account's tasks: its receiver, outbox worker, receipts and transcriptions."""

    def __init__(
        self, settings: Account, health: Health, ingress: AccountIngress, receipts: Receipts
    ) -> None:
        self.settings = settings
        self.health = health
        self.ingress = ingress
        self.receipts = receipts
        self.earlier = LastMessages()
        self.scope = trio.CancelScope()
        self.ended = trio.Event()

    async def stop(self) -> None:
        self.scope.cancel()
        await self.ended.wait()


class Accounts:
    """Starts, stops and reports on the channel accounts."""

    def __init__(
        self,
        snapshots: Snapshots,
        queue: WorkQueue,
        lanes: Lanes,
        events: Events,
        workers: OutboxWorkers,
        downloader: Downloader,
        outages: Outages,
        http: HttpClient,
        voice: HostVoice,
    ) -> None:
        # Called when an account starts, stops, connects, or fails to connect or to send.
        self.on_change: Callable[[], None] = lambda: None
        self._snapshots = snapshots
        self._queue = queue
        self._lanes = lanes
        self._events = events
        self._workers = workers
        self._downloader = downloader
        self._outages = outages
        self._http = http
        self._voice = voice
        self._running: dict[tuple[str, str], _RunningAccount] = {}
        self._sending: set[tuple[str, str]] = set()
        self._changing = trio.Lock()
        self._network = current_network()

    async def reconcile(self, nursery: trio.Nursery) -> None:
        """Restart only accounts that changed or are parked. The old tasks end before the new start."""
        async with self._changing:
            # An open socket would stay on its old route, so a change of proxy restarts every account.
            wanted = self._snapshots.current.accounts if self._network == current_network() else {}
            self._network = current_network()
            async with trio.open_nursery() as stopping:
                for account, running in list(self._running.items()):
                    if wanted.get(account) != running.settings or running.health.state == "parked":
                        stopping.start_soon(self._running.pop(account).stop)
            for account, settings in self._snapshots.current.accounts.items():
                if account not in self._running:
                    running = self._running[account] = self._prepare(account, settings)
                    nursery.start_soon(self._run, account, running, name="/".join(account))
            self.on_change()

    def sending(self) -> frozenset[tuple[str, str]]:
        """The accounts whose outbox worker is running, whether or not they are connected."""
        return frozenset(self._sending)

    def screen_retried(self) -> None:
        """Take up the unrouted messages that a retry has handed back. Other accounts do as they connect."""
        for running in self._running.values():
            if running.health.state == "running":
                running.ingress.transcription_queue.wake()

    def statuses(self) -> list[AccountStatus]:
        found = []
        for account, running in self._running.items():
            worker = self._workers.by_account.get(account)
            sending = (worker.last_sent_at_ms, worker.last_error) if worker else (None, None)
            found.append(
                AccountStatus(
                    *account, running.health, running.ingress.last_message_at_ms, *sending, running.earlier
                )
            )
        return found

    def _prepare(self, account: tuple[str, str], settings: Account) -> _RunningAccount:
        health = Health(on_change=self.on_change)
        receipts = Receipts(self._snapshots, self._events, self._queue)
        ingress = AccountIngress(
            account, health, self._snapshots, self._queue, self._lanes, self._transcribe, receipts.accepted
        )
        return _RunningAccount(settings, health, ingress, receipts)

    async def _run(self, account: tuple[str, str], running: _RunningAccount) -> None:
        token_file = channel_type(account[0]).files(account[1], running.settings).token
        try:
            with running.scope:
                with suppress(StorageError):
                    running.earlier = await self._queue.read(_last_messages, *account)
                # `supervise` returns when the account is parked. A new token file gives it another try.
                while True:
                    stamp = await trio.to_thread.run_sync(file_stamp, token_file) if token_file else None
                    await supervise("/".join(account), partial(self._open, account, running), running.health)
                    self._close(account, running)
                    if not (token_file and await has_changed(token_file, stamp)):
                        return
                    running.health.enter("starting")
        finally:
            self._close(account, running)
            running.ended.set()

    def _close(self, account: tuple[str, str], running: _RunningAccount) -> None:
        self._sending.discard(account)
        if (worker := self._workers.by_account.pop(account, None)) and worker.last_sent_at_ms:
            running.earlier = running.earlier._replace(out_at_ms=worker.last_sent_at_ms)

    async def _open(self, account: tuple[str, str], running: _RunningAccount) -> None:
        name = "/".join(account)
        channel = open_channel(self._snapshots.current.config, *account, self._http, MENU)
        worker = OutboxWorker(account, channel, running.settings.retry, self._queue)
        worker.on_failure = self.on_change
        self._workers.by_account[account] = worker
        while True:
            self._sending.add(account)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(supervise, f"The outbox of {name}", worker.run)
                nursery.start_soon(running.receipts.run, worker)
                nursery.start_soon(
                    supervise, f"The voice notes of {name}", running.ingress.transcription_queue.run
                )
                # This returns only once the account is parked. Its replies then wait in the outbox.
                await supervise(name, partial(channel.run, running.ingress), running.health)
                nursery.cancel_scope.cancel()
            self._sending.discard(account)
            if not isinstance(channel, Recovers):
                return
            await channel.wait_for_fix()
            running.health.enter("starting")

    async def _transcribe(self, pending: Pending) -> Transcribed:
        # Imported here, so that a gateway that gets no voice notes does not load the transcribers.
        from clawtrio.runtime.inbound.voice_notes import transcribe_voice_notes

        snapshot = self._snapshots.current
        ledger = Ledger(snapshot, pending.work, self._queue)
        return Transcribed(
            *await transcribe_voice_notes(
                snapshot, self._http, self._voice, self._downloader, self._outages, ledger, pending
            )
        )


def _last_messages(db: Connection, channel: str, account_id: str) -> LastMessages:
    return LastMessages(trace.last_arrival(db, channel, account_id), sent.last_at(db, channel, account_id))
