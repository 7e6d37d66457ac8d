"""The list of alerts: the running gateway's, or else what the disk tells."""

from contextlib import suppress

from clawtrio.alerting import disk, ledger, parked
from clawtrio.alerting.checks import file_alerts, upkeep_alerts
from clawtrio.alerting.wording import departure
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.gateway.addresses import port_path
from clawtrio.journal.schema import reading
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.setup.doctor.finding import Finding
from clawtrio.supervise import STOPPED_SCOPE

GATEWAY_SECONDS = 10


def of_gateway(config: Config) -> list[Finding] | None:
    """None if this state directory's gateway does not answer. It blocks."""
    with suppress(UserError, OSError):
        if port_path(config).exists():
            from clawtrio.gateway.client import call_local

            alerts = call_local(config, "health", timeout=GATEWAY_SECONDS).get("alerts", [])
            return [_finding(each["problem"], each["fix"]) for each in alerts]
    return None


async def from_disk(snapshot: Snapshot) -> list[Finding]:
    """What can be checked now, and for the other scopes what was open when the gateway last ran."""
    checked = {
        **file_alerts(snapshot),
        **await upkeep_alerts(snapshot),
        disk.SCOPE: disk.disk_alerts(snapshot.config)[0],
    }
    # The doctor's own checks cover the first two, and a start ends the third.
    checked |= {"config": [], "people": [], STOPPED_SCOPE: []}
    stored = ledger.Ledger()
    # A journal that cannot be read is a finding of its own.
    with suppress(UserError), reading(snapshot.config.paths.state_dir) as db:
        stored = ledger.load(db)
        checked[parked.SCOPE] = parked.parked_alerts(snapshot, parked.count_parked(db))
    found = [_finding(each.problem, each.fix) for scope in sorted(checked) for each in checked[scope]]
    for scope, alerts in sorted(stored.open_alerts.items()):
        if scope not in checked and not departure(snapshot, scope):
            found += [_finding(f"When the gateway last ran: {each.problem}", each.fix) for each in alerts]
    return found


def _finding(problem: str, fix: str) -> Finding:
    """A warning, since scripts take the doctor's exit status for whether the set-up is sound."""
    return Finding("warning", "Alerts", f"{problem} {fix}")
