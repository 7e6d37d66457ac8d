"""Starts the watchers and the teller, and connects each to the part whose changes wake it."""

import logging
from contextlib import closing
from functools import partial
from os.path import lexists
from pathlib import Path

import msgspec
import trio

from clawtrio.alerting.accounts import AccountWatcher
from clawtrio.alerting.checks import config_alerts, file_alerts, upkeep_alerts
from clawtrio.alerting.disk import watch_disk
from clawtrio.alerting.parked_watch import watch_parked
from clawtrio.alerting.teller import Teller
from clawtrio.alerting.wording import departure
from clawtrio.automation.service import jobs_file
from clawtrio.backup.failure import failure_file
from clawtrio.config.watch import FileWatcher
from clawtrio.errors import UserError
from clawtrio.gateway.parts import Gateway
from clawtrio.people.records import RecordsFile
from clawtrio.supervise import STOPPED_SCOPE, supervise
from clawtrio.wakeup import Wakeup

log = logging.getLogger(__name__)

DAY_SECONDS = 24 * 3600
GATHER_SECONDS = 0.3
SECONDS_WITHOUT_A_WATCH = 20


class Alerting:
    """All that reports to the list of alerts from outside the part concerned, and the teller."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._alerts = alerts = gateway.alerts
        self._accounts = AccountWatcher(alerts, gateway.snapshots, gateway.queue, gateway.accounts)
        self._teller = Teller(
            alerts,
            gateway.snapshots,
            gateway.queue,
            gateway.workers,
            working=self._accounts.working,
            sending=gateway.accounts.sending,
        )
        self._files, self._disk, self._parked, self._upkeep = Wakeup(), Wakeup(), Wakeup(), Wakeup()

    async def start(self, nursery: trio.Nursery) -> None:
        gateway, alerts = self._gateway, self._alerts
        # This run has loaded its config, and starts every task anew.
        alerts.report("config", [])
        alerts.report(STOPPED_SCOPE, alerts.by_scope.get(STOPPED_SCOPE, ()))
        await self._teller.load()
        gateway.accounts.on_change = self._account_changed
        gateway.reloader.on_attempt = self._reloaded
        gateway.queue.on_parked_changed.append(self._parked.set)
        gateway.journal.on_problem = gateway.transcripts.on_problem = self._disk.set
        gateway.automation.listeners.append(self._automation_changed)
        disk = partial(watch_disk, alerts, gateway.snapshots, lambda: gateway.storage_problem, self._disk)
        parked = partial(watch_parked, alerts, gateway.snapshots, gateway.queue, self._parked)
        nursery.start_soon(supervise, "Telling the owner", self._teller.run)
        nursery.start_soon(supervise, "Watching the accounts", self._accounts.run)
        nursery.start_soon(supervise, "Watching the disk", disk)
        nursery.start_soon(supervise, "Watching what is parked", parked)
        nursery.start_soon(supervise, "Watching the state's files", self._watch_files)
        nursery.start_soon(supervise, "The daily checks", self._check_daily)

    def _account_changed(self) -> None:
        self._accounts.wakeup.set()
        self._teller.wakeup.set()

    def _reloaded(self, error: Exception | None) -> None:
        self._alerts.report("config", config_alerts(self._gateway.snapshot, error))
        if not error:
            self._files.set()
            self._disk.set()
            self._upkeep.set()

    def _automation_changed(self, event: str, payload: msgspec.Struct) -> None:
        if event == "cron":
            from clawtrio.alerting.jobs import may_change_alerts

            if may_change_alerts(self._alerts, payload):
                self._files.set()

    async def _check_daily(self) -> None:
        gateway, alerts = self._gateway, self._alerts
        while True:
            for scope, found in (await upkeep_alerts(gateway.snapshot)).items():
                alerts.report(scope, found)
            for scope in [each for each in alerts.by_scope if departure(gateway.snapshot, each)]:
                alerts.report(scope, [])
            await self._upkeep.wait(DAY_SECONDS)

    async def _watch_files(self) -> None:
        with closing(FileWatcher()) as watcher:
            while True:
                # The files are read after the watches are set, so that no save in between goes unseen.
                is_watched = await trio.to_thread.run_sync(self._watch, watcher)
                await self._check_files()
                # The copy of a damaged file of jobs is not watched, and its alert ends when it is deleted.
                is_enough = is_watched and not self._alerts.by_scope.get("job-file")
                async with trio.open_nursery() as nursery:
                    if is_watched:
                        nursery.start_soon(self._wake_on_change, watcher)
                    seconds = DAY_SECONDS if is_enough else SECONDS_WITHOUT_A_WATCH
                    await self._files.wait(seconds, gather=GATHER_SECONDS)
                    nursery.cancel_scope.cancel()

    async def _wake_on_change(self, watcher: FileWatcher) -> None:
        while True:
            await watcher.changed()
            self._files.set()

    def _watch(self, watcher: FileWatcher) -> bool:
        paths = self._gateway.config.paths
        try:
            watcher.watch([RecordsFile(paths).path, failure_file(paths.state_dir), *self._job_files()])
        except OSError as error:
            log.debug("The state's files are not watched (%s)", error.strerror)
            return False
        return True

    def _job_files(self) -> list[Path]:
        try:
            return [jobs_file(self._gateway.config)]
        except UserError:
            return []  # The scheduler stops for the same reason, which is an alert of its own.

    async def _check_files(self) -> None:
        gateway, alerts, snapshot = self._gateway, self._alerts, self._gateway.snapshot
        for scope, found in (await trio.to_thread.run_sync(file_alerts, snapshot)).items():
            alerts.report(scope, found)
        if await trio.to_thread.run_sync(any, map(lexists, self._job_files())):
            # Imported here, as the scheduler is, so that a gateway with no jobs loads neither.
            from clawtrio.alerting.jobs import report_jobs

            await report_jobs(alerts, snapshot, gateway.queue, gateway.automation.cron)
        else:
            alerts.report("job-file", [])
            alerts.report("jobs", [])
        self._teller.wakeup.set()
