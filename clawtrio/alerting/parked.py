"""The one alert for parked messages and replies.

Its key changes, so that the owner hears of it again, when more is parked: at once for a new reason, and
otherwise at most once an hour. What they have heard of is kept in one of the journal's marks.
"""

import math
import re
from collections import Counter
from sqlite3 import Connection

import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.alerting.wording import cause
from clawtrio.alerts import Alert, Alerts
from clawtrio.journal import inbox, marks, outbox
from clawtrio.messages import Record
from clawtrio.runtime.inbound.notices import has_owner_heard
from clawtrio.runtime.queue.replies import new_key
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshot, Snapshots
from clawtrio.wakeup import Wakeup

SCOPE = "parked"
MARK = "alerts/parked"
GATHER_SECONDS = 0.5
REPEAT_SECONDS = 3600
MAX_REASONS_SHOWN = 4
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


class Parked(Record, frozen=True):
    """How many messages and replies are parked, by reason."""

    messages: Counter[str]
    replies: Counter[str]
    # The reasons that the owner got in the answer to a message of their own.
    answered: frozenset[str]


def count_parked(db: Connection) -> Parked:
    messages, replies, answered = Counter[str](), Counter[str](), set()
    for reason, count in inbox.parked_by_reason(db).items():
        messages[own_words := _own_words(reason)] += count
        if has_owner_heard(db, reason):
            answered.add(own_words)
    for reason, count in outbox.parked_by_reason(db).items():
        # A refusal may name the file that was to be sent, or quote the text.
        replies[re.sub(r'"[^"]*"|(?<!\S)/[^:]*', "…", reason)] += count
    return Parked(messages, replies, frozenset(answered))


def _own_words(reason: str) -> str:
    """The start of a reason, fit to follow "because". The rest may be a server's quote of the message."""
    start = re.split(r": | \(", reason, maxsplit=1)[0]
    return re.sub(r"^(The|An?|No|It)\b", lambda word: word[0].lower(), start)


def parked_alerts(snapshot: Snapshot, parked: Parked, key: str = SCOPE) -> list[Alert]:
    if not (reasons := parked.messages + parked.replies):
        return []
    kinds = ((parked.messages.total(), "message", "messages"), (parked.replies.total(), "reply", "replies"))
    what = " and ".join(f"{count} {one if count == 1 else many}" for count, one, many in kinds if count)
    shown = [
        f"{count} because {cause(snapshot, why)}" for why, count in reasons.most_common(MAX_REASONS_SHOWN)
    ]
    if len(reasons) == 1:
        problem = f"{what} {'is' if reasons.total() == 1 else 'are'} parked {shown[0].partition(' ')[2]}"
    else:
        problem = f"{what} are parked: {' '.join(shown)}"
    fix = (
        "Fix the cause, then retry or drop each under Parked on the dashboard. In a terminal, use "
        "`clawtrio queue list`, then `clawtrio queue retry --all` or `clawtrio queue drop --all`."
    )
    return [Alert(key, problem, fix, "Nothing is parked any more.")]


async def watch_parked(alerts: Alerts, snapshots: Snapshots, queue: WorkQueue, wakeup: Wakeup) -> None:
    stored = await queue.read(marks.get, MARK)
    heard = jsonio.decode(stored, _Heard) if stored else _Heard()
    repeat_at = trio.current_time() + REPEAT_SECONDS
    while True:
        parked = await queue.read(count_parked)
        before, heard = heard, _next(heard, parked, may_repeat=trio.current_time() >= repeat_at)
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


def _next(heard: _Heard, parked: Parked, *, may_repeat: bool) -> _Heard:
    if not (reasons := parked.messages + parked.replies):
        return _Heard()
    count, new = reasons.total(), reasons.keys() - heard.reasons
    has_grown = heard.has_grown or count > heard.count
    if new and new <= parked.answered:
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
