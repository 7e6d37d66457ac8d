"""Forgets what is too old to be needed: at each start, and then once a day. Also gives back memory."""

import gc
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import trio

from clawtrio.clock import now_ms
from clawtrio.heap import give_back_memory
from clawtrio.journal import inbox, outbox, session_index, usage
from clawtrio.journal.schema import give_back_space
from clawtrio.media.session_files import text_path
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.sessions.transcript import Transcripts

DAY_SECONDS = 24 * 3600
GIVE_BACK_SECONDS = 600
# How long a finished message's id is kept: longer than any service goes on offering an unacknowledged one.
FINISHED_DAYS = 30
SENT_COPY_DAYS = 30
ONE_OFF_SESSION_DAYS = 90

# The folders in which `write_atomic` runs often enough for a crash to leave its scratch file.
_BUSY_FOLDERS = (
    "",
    "agents/*/agent/",
    "agents/*/sessions/",
    "agents/*/homes/*/inbound/",
    "media/*/inbound/",
    "credentials/",
    "cron/",
    "cron/runs/",
    "devices/",
)


async def run_housekeeping(queue: WorkQueue, snapshots: Snapshots) -> None:
    while True:
        config = snapshots.current.config
        state_dir, still_to_send = config.paths.state_dir, await queue.read(outbox.file_paths)
        keep_days = config.media.keep_days
        still_to_read = await queue.read(inbox.file_stems) if keep_days else frozenset[str]()
        # Files go first: on a full disk, the journal needs room even to delete.
        await trio.to_thread.run_sync(_remove_old_media, state_dir, keep_days, still_to_send, still_to_read)
        await trio.to_thread.run_sync(_remove_scratch_files, state_dir)
        await queue.transact(_forget, sync=False)
        await queue.transact(lambda tx: give_back_space(tx.db), sync=False)
        await trio.sleep(DAY_SECONDS)


async def give_back_after_turns(lanes: Lanes, transcripts: Transcripts) -> None:
    """Return to the system the memory that turns have left. With no turns, it never wakes."""
    while True:
        await lanes.wait_for_an_end()
        await trio.sleep(GIVE_BACK_SECONDS)
        transcripts.free_idle()
        # Closed connections and failed requests are cycles, which the collector would leave for days.
        gc.collect()
        await trio.to_thread.run_sync(give_back_memory)


def _forget(tx: Transaction) -> None:
    tx.forget_before(_days_ago(FINISHED_DAYS))
    usage.forget_before(tx.db, (date.today() - timedelta(usage.KEPT_DAYS)).isoformat())
    for agent_id, key in session_index.idle_one_offs(tx.db, _days_ago(ONE_OFF_SESSION_DAYS)):
        tx.delete_entry(agent_id, key)


def _remove_old_media(
    state_dir: Path, keep_days: int | None, still_to_send: frozenset[str], still_to_read: frozenset[str]
) -> None:
    def is_unneeded(path: Path) -> bool:
        return str(path) not in still_to_send and path.name.partition("-")[0] not in still_to_read

    # A `.part` file is a download that a crash cut short, or an upload that was never sent.
    days_by_pattern = {
        "outbound/*": SENT_COPY_DAYS,
        "inbound/.*.part": 1,
        "inbound/*": keep_days,
        "sent/*": keep_days,
    }
    for store in ("media/*", "agents/*/homes/*"):
        for pattern, days in days_by_pattern.items():
            if days:
                _remove_older(filter(is_unneeded, state_dir.glob(f"{store}/{pattern}")), days)


def _remove_scratch_files(state_dir: Path) -> None:
    for folder in _BUSY_FOLDERS:
        _remove_older(state_dir.glob(f"{folder}.*.????????.tmp"), 1)


def _remove_older(paths: Iterable[Path], days: int) -> None:
    cutoff_ms = _days_ago(days)
    for path in paths:
        with suppress(OSError):
            if path.stat().st_mtime * 1000 < cutoff_ms:
                # A document's text may be much younger than the document. It goes first, in case of a crash.
                text_path(path).unlink(missing_ok=True)
                path.unlink()


def _days_ago(days: int) -> int:
    return now_ms() - days * DAY_SECONDS * 1000
