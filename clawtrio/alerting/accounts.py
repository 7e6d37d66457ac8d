"""Alerts for accounts that are parked, or have long been failing to connect or to send."""

import math

import trio

from clawtrio.alerting.wording import cause
from clawtrio.alerts import Alert, Alerts
from clawtrio.journal import outbox
from clawtrio.runtime.inbound.accounts import Accounts, AccountStatus
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.supervise import MAX_DELAY_SECONDS, STABLE_SECONDS
from clawtrio.wakeup import Wakeup

# A shorter failure is most often the home's connection, which needs nobody.
LONG_MINUTES = 5
RECHECK_SECONDS = 10
# When the network returns, every account has tried again within this time.
CATCH_UP_SECONDS = MAX_DELAY_SECONDS + 5


class _Trouble:
    """Since when one account has been failing, by Trio's clock."""

    def __init__(self) -> None:
        # Kept over a short connection, or an account that fails just after connecting would never count.
        self.down_since: float | None = None
        self.up_since: float | None = None
        self.unsent_since: float | None = None
        self.last_sent_at_ms: int | None = None


class AccountWatcher:
    """Reports the scope `account/<channel>/<id>` of each account."""

    def __init__(self, alerts: Alerts, snapshots: Snapshots, queue: WorkQueue, accounts: Accounts) -> None:
        self.wakeup = Wakeup()
        self._alerts = alerts
        self._snapshots = snapshots
        self._queue = queue
        self._accounts = accounts
        self._troubles: dict[tuple[str, str], _Trouble] = {}

    def working(self) -> list[tuple[str, str]]:
        """The accounts that may carry a notice.

        One that is back from a long outage waits for the others, lest it report them just as they return.
        """
        now, statuses = trio.current_time(), self._accounts.statuses()
        are_others_down = any(each.health.state == "retrying" for each in statuses)

        def is_just_back(account: tuple[str, str]) -> bool:
            trouble = self._troubles.get(account)
            if not trouble or trouble.down_since is None or not _is_long(trouble.down_since, now):
                return False
            return trouble.up_since is None or now < trouble.up_since + CATCH_UP_SECONDS

        return [
            (each.channel, each.account_id)
            for each in statuses
            if each.health.state == "running"
            and not self._alerts.by_scope.get(_scope(each))
            and not (are_others_down and is_just_back((each.channel, each.account_id)))
        ]

    async def run(self) -> None:
        while True:
            statuses = {(each.channel, each.account_id): each for each in self._accounts.statuses()}
            self._troubles = {account: self._troubles.get(account) or _Trouble() for account in statuses}
            for account, status in statuses.items():
                await self._check(status, self._troubles[account])
            is_timing = any(
                each.down_since is not None or each.unsent_since is not None
                for each in self._troubles.values()
            )
            await self.wakeup.wait(RECHECK_SECONDS if is_timing else math.inf)

    async def _check(self, status: AccountStatus, trouble: _Trouble) -> None:
        now, scope = trio.current_time(), _scope(status)
        if status.health.state == "parked":
            trouble.down_since = trouble.up_since = trouble.unsent_since = None
            self._report(status, "stopped", "has stopped", status.health.last_error)
        elif status.health.state != "running":
            trouble.up_since = None
            if trouble.down_since is None:
                trouble.down_since = now
            if _is_long(trouble.down_since, now):
                self._report(
                    status, "offline", "cannot connect", status.health.last_error or "It gets no answer"
                )
        else:
            if trouble.up_since is None:
                trouble.up_since = now
            if not status.health.restarts or now >= trouble.up_since + STABLE_SECONDS:
                trouble.down_since = None
            was_stuck = any(alert.key == "sending" for alert in self._alerts.by_scope.get(scope, ()))
            if not await self._is_stuck(status, trouble, was_stuck):
                trouble.unsent_since = None
                self._alerts.report(scope, [])
            elif trouble.unsent_since is not None and _is_long(trouble.unsent_since, now):
                self._report(status, "sending", "cannot send", status.last_send_error)
            elif not was_stuck:
                self._alerts.report(scope, [])

    async def _is_stuck(self, status: AccountStatus, trouble: _Trouble, was_stuck: bool) -> bool:
        """Whether replies wait, and none has been sent since one failed."""
        if trouble.unsent_since is None or trouble.last_sent_at_ms != status.last_outbound_at_ms:
            trouble.unsent_since, trouble.last_sent_at_ms = trio.current_time(), status.last_outbound_at_ms
        # After a restart, the worker has no error until it has tried again.
        is_suspect = status.last_send_error or (was_stuck and status.last_outbound_at_ms is None)
        return bool(
            is_suspect and await self._queue.read(outbox.waiting_chats, status.channel, status.account_id)
        )

    def _report(self, status: AccountStatus, key: str, fault: str, error: str | None) -> None:
        name = f"The account `{status.channel}/{status.account_id}`"
        if key == "stopped":
            fix = (
                "Put that right. If the account does not then start by itself, save the config or restart "
                "the gateway. Its replies are kept."
            )
        else:
            fault += f", and has tried for over {LONG_MINUTES} minutes"
            fix = "Check the network and the service. It keeps trying, and its replies are kept."
        problem = f"{name} {fault}. {cause(self._snapshots.current, error)}"
        self._alerts.report(_scope(status), [Alert(key, problem, fix, f"{name} works again.")])


def _scope(status: AccountStatus) -> str:
    return f"account/{status.channel}/{status.account_id}"


def _is_long(since: float, now: float) -> bool:
    return now - since >= LONG_MINUTES * 60
