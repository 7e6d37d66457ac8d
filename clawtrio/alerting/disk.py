"""Alerts for a disk that is filling, or takes no more writes."""

import shutil
from collections.abc import Callable

import trio

from clawtrio.alerts import Alert, Alerts
from clawtrio.config import Config
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.wakeup import Wakeup

SCOPE = "disk"
MB = 10**6
MIN_FREE_MB = 500
# On a small disk, this share of it is enough.
MIN_FREE_SHARE = 0.1
# An alert ends only with this much more room, so that a disk at the limit does not flap.
RECOVERY_FACTOR = 1.2
# The next look is when the disk could have filled to the limit at this speed, so a roomy one costs little.
FILL_BYTES_A_SECOND = 50 * MB
MIN_SECONDS = 20
MAX_SECONDS = 600
UNWRITABLE_SECONDS = 2
_RESOLVED = "The disk is in order again."


def disk_alerts(config: Config, was_low: bool = False) -> tuple[list[Alert], float]:
    """The alert, if there is one, and the seconds until the next look. It blocks."""
    try:
        total, _, free = shutil.disk_usage(config.paths.state_dir)
    except OSError:
        return [], MAX_SECONDS
    chosen = config.environment.get("CLAWTRIO_MIN_FREE_MB", "").strip()
    is_chosen = chosen.isdecimal() and len(chosen) < 16
    limit = int(chosen) * MB if is_chosen else min(MIN_FREE_MB * MB, total * MIN_FREE_SHARE)
    seconds = min(max((free - limit) / FILL_BYTES_A_SECOND, MIN_SECONDS), MAX_SECONDS)
    if free >= limit * (RECOVERY_FACTOR if was_low else 1):
        return [], seconds
    # The limit is named and not what is free, as each change of the words is written to this disk.
    problem = (
        f"The disk that holds `{config.paths.state_dir}` is filling: under {limit / MB:,.0f} MB were free."
    )
    fix = "Delete or move what you can spare, such as old backups. On a full disk, no message is accepted."
    return [Alert("filling", problem, fix, _RESOLVED)], seconds


async def watch_disk(
    alerts: Alerts, snapshots: Snapshots, write_problem: Callable[[], str | None], wakeup: Wakeup
) -> None:
    while True:
        if problem := write_problem():
            fix = "Make room on the disk, or repair it. The gateway then goes on by itself."
            alerts.report(
                SCOPE, [Alert("full", f"{problem} Until then, nothing is answered.", fix, _RESOLVED)]
            )
            await trio.sleep(UNWRITABLE_SECONDS)
            continue
        was_low = any(each.key == "filling" for each in alerts.by_scope.get(SCOPE, ()))
        found, seconds = await trio.to_thread.run_sync(disk_alerts, snapshots.current.config, was_low)
        alerts.report(SCOPE, found)
        await wakeup.wait(seconds)
