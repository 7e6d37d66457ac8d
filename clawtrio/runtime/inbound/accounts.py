"""One supervised tree for each channel account, kept in step with the config."""

from functools import partial

import msgspec
import trio

from clawtrio.channels import open_channel
from clawtrio.config.schema.channels import Account
from clawtrio.ports import Recovers
from clawtrio.runtime.inbound.ingress import AccountIngress
from clawtrio.runtime.inbound.receipts import Receipts
from clawtrio.runtime.queue.outbox_worker import OutboxWorker
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn.commands.parse import MENU
from clawtrio.supervise import Health, supervise


class AccountStatus(msgspec.Struct, frozen=True):
    channel: str
    account_id: str
    health: Health
    last_inbound_at_ms: int | None
    last_outbound_at_ms: int | None
    last_send_error: str | None


class _Tree:
    def __init__(self, hub: Hub, account: tuple[str, str], settings: Account) -> None:
        self.settings = settings
        self.health = Health()
        self.ingress = AccountIngress(hub, *account, self.health)
        self._hub = hub
        self._account = account
        self._name = "/".join(account)
        self._scope = trio.CancelScope()
        self._ended = trio.Event()

    async def run(self) -> None:
        try:
            with self._scope:
                await supervise(self._name, self._open, self.health)
        finally:
            self._hub.senders.pop(self._account, None)
            self._ended.set()

    async def stop(self) -> None:
        self._scope.cancel()
        await self._ended.wait()

    async def _open(self) -> None:
        hub = self._hub
        channel = open_channel(hub.snapshot.config, *self._account, hub.http, MENU)
        sender = hub.senders[self._account] = OutboxWorker(
            self._account, channel, self.settings.retry, hub.journal
        )
        receipts = Receipts(hub, sender)
        self.ingress.on_accepted = receipts.accepted
        while True:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(supervise, f"The sender of {self._name}", sender.run)
                nursery.start_soon(receipts.run)
                nursery.start_soon(
                    supervise, f"The voice notes of {self._name}", self.ingress.transcription_queue.run
                )
                # Returns only once the account is parked. Its replies then wait in the outbox.
                await supervise(self._name, partial(channel.run, self.ingress), self.health)
                nursery.cancel_scope.cancel()
            if not isinstance(channel, Recovers):
                return
            await channel.wait_for_fix()
            self.health.state = "starting"


class Accounts:
    def __init__(self, hub: Hub, nursery: trio.Nursery) -> None:
        self._hub = hub
        self._nursery = nursery
        self._trees: dict[tuple[str, str], _Tree] = {}
        self._changing = trio.Lock()

    async def reconcile(self) -> None:
        """Restart only accounts that changed or are parked. An old tree ends before its successor starts."""
        async with self._changing:
            wanted = self._hub.snapshot.accounts
            async with trio.open_nursery() as stopping:
                for account, tree in list(self._trees.items()):
                    if wanted.get(account) != tree.settings or tree.health.state == "parked":
                        stopping.start_soon(self._trees.pop(account).stop)
            for account, settings in self._hub.snapshot.accounts.items():
                if account not in self._trees:
                    self._trees[account] = _Tree(self._hub, account, settings)
                    self._nursery.start_soon(self._trees[account].run, name="/".join(account))

    def statuses(self) -> list[AccountStatus]:
        found = []
        for account, tree in self._trees.items():
            sender = self._hub.senders.get(account)
            sending = (sender.last_sent_at_ms, sender.last_error) if sender else (None, None)
            found.append(AccountStatus(*account, tree.health, tree.ingress.last_message_at_ms, *sending))
        return found
