"""Forgets what is too old to be needed: at each start, and then once a day."""

from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import trio

from clawtrio.clock import now_ms
from clawtrio.journal import outbox, session_index, usage
from clawtrio.journal.schema import give_back_space
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue

DAY_SECONDS = 24 * 3600
# How long a finished message's id is kept: longer than any service goes on offering an unacknowledged one.
FINISHED_DAYS = 30
MEDIA_DAYS = 30
ONE_OFF_SESSION_DAYS = 90

# The folders in which `write_atomic` runs often enough for a crash to leave its scratch file.
_BUSY_FOLDERS = (
    "",
    "agents/*/agent/",
    "agents/*/sessions/",
    "credentials/",
    "cron/",
    "cron/runs/",
    "devices/",
)


async def run_housekeeping(queue: WorkQueue, state_dir: Path) -> None:
    while True:
        # Files go first: on a full disk, the journal needs room even to delete.
        await trio.to_thread.run_sync(_remove_old_media, state_dir, await queue.read(outbox.file_paths))
        await trio.to_thread.run_sync(_remove_scratch_files, state_dir)
        await queue.transact(_forget, sync=False)
        await queue.transact(lambda tx: give_back_space(tx.db), sync=False)
        await trio.sleep(DAY_SECONDS)


def _forget(tx: Transaction) -> None:
    tx.forget_before(_days_ago(FINISHED_DAYS))
    usage.forget_before(tx.db, (date.today() - timedelta(usage.KEPT_DAYS)).isoformat())
    for agent_id, key in session_index.idle_one_offs(tx.db, _days_ago(ONE_OFF_SESSION_DAYS)):
        tx.delete_entry(agent_id, key)


def _remove_old_media(state_dir: Path, still_to_send: frozenset[str]) -> None:
    cutoff_ms = _days_ago(MEDIA_DAYS)
    folders = (
        f"{store}/{kind}" for store in ("media/*", "agents/*/homes/*") for kind in ("inbound", "outbound")
    )
    for path in (path for folder in folders for path in state_dir.glob(f"{folder}/*")):
        with suppress(OSError):
            if path.stat().st_mtime * 1000 < cutoff_ms and str(path) not in still_to_send:
                path.unlink()


def _remove_scratch_files(state_dir: Path) -> None:
    for folder in _BUSY_FOLDERS:
        for path in state_dir.glob(f"{folder}.*.????????.tmp"):
            with suppress(OSError):
                if path.stat().st_mtime * 1000 < _days_ago(1):
                    path.unlink()


def _days_ago(days: int) -> int:
    return now_ms() - days * DAY_SECONDS * 1000
