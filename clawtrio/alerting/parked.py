"""Counts the parked messages and replies, and words the one alert for them."""

import re
from collections import Counter
from sqlite3 import Connection

from clawtrio.alerting.wording import cause
from clawtrio.alerts import Alert
from clawtrio.journal import inbox, outbox
from clawtrio.messages import Record
from clawtrio.runtime.snapshot import Snapshot

SCOPE = "parked"
MAX_REASONS_SHOWN = 4


class Parked(Record, frozen=True):
    """How many messages and replies are parked, by reason."""

    messages: Counter[str]
    replies: Counter[str]


def count_parked(db: Connection) -> Parked:
    messages, replies = Counter[str](), Counter[str]()
    for reason, count in inbox.parked_by_reason(db).items():
        messages[own_words(reason)] += count
    for reason, count in outbox.parked_by_reason(db).items():
        # A refusal may name the file that was to be sent, or quote the text.
        replies[re.sub(r'"[^"]*"|(?<!\S)/[^:]*', "…", reason)] += count
    return Parked(messages, replies)


def own_words(reason: str) -> str:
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
