"""Keeps the alert for parked messages and replies up to date.

Its key changes, so that the owner hears of it again, when more is parked: at once for a new reason, and
otherwise at most once an hour. What they have heard of is kept in one of the journal's marks.
"""

import math
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.alerting.parked import SCOPE, Parked, count_parked, own_words, parked_alerts
from clawtrio.alerts import Alerts
from clawtrio.journal import inbox, marks
from clawtrio.messages import Record
from clawtrio.runtime.inbound.notices import has_owner_heard
from clawtrio.runtime.queue.replies import new_key
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.wakeup import Wakeup

MARK = "alerts/parked"
GATHER_SECONDS = 0.5
REPEAT_SECONDS = 3600
# Beyond this many, a new reason waits for the hour like an old one.
MAX_REASONS_TOLD = 8


class _Heard(Record, frozen=True):
    key: str = ""
    reasons: frozenset[str] = frozenset()
    count: int = 0
    # More has been parked since the key was made.
    has_grown: bool = False
    # The owner was told in the answer to a message of their own.
    is_told: bool = False


async def watch_parked(alerts: Alerts, snapshots: Snapshots, queue: WorkQueue, wakeup: Wakeup) -> None:
    stored = await queue.read(marks.get, MARK)
    heard = jsonio.decode(stored, _Heard) if stored else _Heard()
    repeat_at = trio.current_time() + REPEAT_SECONDS
    while True:
        parked, answered = await queue.read(_look)
        before, heard = heard, _next(heard, parked, answered, may_repeat=trio.current_time() >= repeat_at)
        if heard.key != before.key:
            repeat_at = trio.current_time() + REPEAT_SECONDS
        if heard != before:
            await queue.transact(
                lambda tx, value: marks.put(tx.db, MARK, value), jsonio.encode(heard).decode()
            )
        found = parked_alerts(snapshots.current, parked, heard.key)
        alerts.report(SCOPE, [replace(each, is_told=heard.is_told) for each in found])
        await wakeup.wait(
            repeat_at - trio.current_time() if heard.has_grown else math.inf, gather=GATHER_SECONDS
        )


def _look(db: Connection) -> tuple[Parked, set[str]]:
    """What is parked, and the reasons that the owner got in the answer to a message of their own."""
    answered = {own_words(reason) for reason in inbox.parked_by_reason(db) if has_owner_heard(db, reason)}
    return count_parked(db), answered


def _next(heard: _Heard, parked: Parked, answered: set[str], *, may_repeat: bool) -> _Heard:
    if not (reasons := parked.messages + parked.replies):
        return _Heard()
    count, new = reasons.total(), reasons.keys() - heard.reasons
    has_grown = heard.has_grown or count > heard.count
    if new and new <= answered:
        known = heard.reasons | new
        return (
            replace(heard, reasons=known, count=count)
            if heard.key
            else _Heard(new_key(), known, count, is_told=True)
        )
    if (new and len(heard.reasons) < MAX_REASONS_TOLD) or (has_grown and may_repeat):
        known = frozenset(reasons) if may_repeat else heard.reasons | new
        return _Heard(new_key(), known, count)
    return replace(heard, count=count, has_grown=has_grown)
