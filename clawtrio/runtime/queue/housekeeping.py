"""Forgets what is too old to be needed: at each start, and then once a day."""

from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import trio

from clawtrio.clock import now_ms
from clawtrio.journal import inbox, outbox, session_index, usage
from clawtrio.journal.schema import give_back_space
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import Hub
from clawtrio.runtime.turn import attachments as media

DAY_SECONDS = 24 * 3600
# Longer than any service goes on offering a message that we have not acknowledged.
FINISHED_DAYS = 30
MEDIA_DAYS = 30
ONE_OFF_SESSION_DAYS = 90

# Where `write_atomic` is used often enough for a crash to leave its scratch file.
_BUSY_FOLDERS = (
    "",
    "agents/*/agent/",
    "agents/*/sessions/",
    "credentials/",
    "cron/",
    "cron/runs/",
    "devices/",
)


async def run_housekeeping(hub: Hub) -> None:
    while True:
        # Files go first: on a full disk, the journal needs room even to delete.
        owed = await hub.journal.run(outbox.file_paths)
        state_dir = hub.snapshot.config.paths.state_dir
        await trio.to_thread.run_sync(media.remove_older, state_dir, _days_ago(MEDIA_DAYS), owed)
        await trio.to_thread.run_sync(_remove_scratch_files, state_dir)
        await hub.run(_forget)
        await hub.journal.run(give_back_space)
        await trio.sleep(DAY_SECONDS)


def _forget(tx: Transaction) -> None:
    inbox.forget_before(tx.db, _days_ago(FINISHED_DAYS))
    usage.forget_before(tx.db, (date.today() - timedelta(usage.KEPT_DAYS)).isoformat())
    for agent_id, key in session_index.idle_one_offs(tx.db, _days_ago(ONE_OFF_SESSION_DAYS)):
        tx.delete_entry(agent_id, key)


def _remove_scratch_files(state_dir: Path) -> None:
    for folder in _BUSY_FOLDERS:
        for path in state_dir.glob(f"{folder}.*.????????.tmp"):
            with suppress(OSError):
                if path.stat().st_mtime * 1000 < _days_ago(1):
                    path.unlink()


def _days_ago(days: int) -> int:
    return now_ms() - days * DAY_SECONDS * 1000
