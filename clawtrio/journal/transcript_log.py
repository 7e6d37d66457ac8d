"""Lets the journal's commits stand in for the syncs of transcripts, so that a turn waits for one file only.

A transcript's new lines are written at once, so every reader has them, and are copied into the journal. The
journal's next commit makes the copy durable. Later the files are synced together, and the copies deleted.

    A power cut...                 leaves                           and the next start
    before that commit             perhaps neither lines nor copy   asks the model again
    before the files are synced    the copy, and perhaps the lines  writes what the file lacks
    before the copies are deleted  both                             finds nothing missing

A kill between a write and its copy leaves lines that are neither synced nor copied. The next start syncs
their file, or a power cut could still take them, and leave a gap before the lines that are copied next.
"""

import heapq
import logging
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import trio

from clawtrio.errors import UserError
from clawtrio.files import file_stamp, sync_directory, sync_file
from clawtrio.journal import unsynced
from clawtrio.journal.database import Journal, StorageError
from clawtrio.sessions.transcript_file import restore_lines, write_again

log = logging.getLogger(__name__)

# Linux writes a file back by itself after this long, so an SD card gets no write that it would not anyway.
SYNC_AFTER_SECONDS = 30
MAX_UNSYNCED_BYTES = 2**20
SHUTDOWN_SECONDS = 10
# Lines with no copy can only be in the files that were written last: one for each turn that was running.
MAX_SYNCED_AT_START = 64
# Linux has written an older file back, even where that was put off to spare an SD card.
WRITTEN_BACK_NS = 3600 * 10**9


class TranscriptLog:
    """The journal's copies of unsynced transcript lines, and the task that syncs their files."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._state_dir = journal.path.parent
        self._prefix = f"{self._state_dir}{os.sep}"
        self._bytes = 0
        self._has_copies = trio.Event()
        self._delay = trio.CancelScope()
        self._flushing = trio.Lock()

    def add(self, path: Path, start: int, lines: bytes) -> None:
        """These lines of the file are durable once the journal's next commit has returned."""
        row = unsynced.Row(str(path).removeprefix(self._prefix), start, lines)
        # Where the journal cannot take the copy, syncing the file does as well.
        self._journal.post(partial(unsynced.add, row=row), lambda error: self._sync_uncopied(row))
        self._has_copies.set()
        self._bytes += len(lines)
        if self._bytes > MAX_UNSYNCED_BYTES:
            self._delay.cancel()

    async def recover(self) -> None:
        """Write what a power cut took from the transcripts, before anything reads or extends one."""
        rows = await self._journal.run(unsynced.everything)
        await trio.to_thread.run_sync(self._restore, rows)
        await self._flush_or_warn()

    async def run(self) -> None:
        try:
            while True:
                await self._has_copies.wait()
                with self._delay:
                    await trio.sleep(SYNC_AFTER_SECONDS)
                self._bytes, self._has_copies, self._delay = 0, trio.Event(), trio.CancelScope()
                await self._flush_or_warn()
        finally:
            with trio.move_on_after(SHUTDOWN_SECONDS, shield=True):
                await self._flush_or_warn()

    async def flush(self) -> None:
        """On return no copy is left, nor can a power cut bring one back. Raises StorageError.

        Call it before a transcript is cut, blanked or deleted, or a start could put its last lines back.
        """
        # A commit stores any copy that the journal could not take earlier, so that it is deleted too.
        await self._journal.commit(lambda db: None)
        if failed := await self._sync_and_drop_copies():
            raise StorageError(f"{self._state_dir / failed[0]} cannot be synced. Check the disk.")
        await self._journal.sync()

    async def _flush_or_warn(self) -> None:
        try:
            await self._sync_and_drop_copies()
        except StorageError as error:
            log.warning("The journal still holds copies of transcripts' lines: %s", error)

    async def _sync_and_drop_copies(self) -> list[str]:
        """Returns the files that could not be synced, whose copies stay."""
        async with self._flushing:
            if not (newest := await self._journal.run(unsynced.newest_of_each_file)):
                return []
            # A disk that hangs must not hold up a shutdown. The copies then stay.
            failed = await trio.to_thread.run_sync(self._sync, newest, abandon_on_cancel=True)
            if failed:
                rows = [row for row in await self._journal.run(unsynced.everything) if row.file in failed]
                await trio.to_thread.run_sync(self._write_again, rows, abandon_on_cancel=True)
            await self._journal.run(unsynced.remove, max(newest.values()), failed)
            return failed

    def _sync_uncopied(self, row: unsynced.Row) -> bool:
        if failed := self._sync([row.file]):
            self._write_again([row])
        return not failed

    def _write_again(self, rows: Iterable[unsynced.Row]) -> None:
        for file, start, lines in rows:
            # The failed sync has been logged, and the copies stay.
            with suppress(OSError):
                write_again(self._state_dir / file, start, lines)

    def _restore(self, rows: Iterable[unsynced.Row]) -> None:
        self._sync(self._written_last())
        for file, start, lines in rows:
            try:
                restore_lines(path := self._state_dir / file, start, lines)
            except OSError as error:
                raise UserError(f"Cannot complete {path}: {error.strerror}. Check the disk.") from None

    def _written_last(self) -> list[str]:
        since, recent = time.time_ns() - WRITTEN_BACK_NS, []
        for path in self._state_dir.glob("agents/*/sessions/*.jsonl"):
            if (stamp := file_stamp(path)) and stamp.mtime_ns > since:
                recent.append((stamp.mtime_ns, str(path).removeprefix(self._prefix)))
        return [file for _, file in heapq.nlargest(MAX_SYNCED_AT_START, recent)]

    def _sync(self, files: Iterable[str]) -> list[str]:
        """Returns the files that could not be synced."""
        by_folder: dict[Path, list[str]] = {}
        for file in files:
            by_folder.setdefault((self._state_dir / file).parent, []).append(file)
        failed = []
        for folder, its_files in by_folder.items():
            try:
                for file in its_files:
                    with suppress(FileNotFoundError):
                        sync_file(self._state_dir / file)
                with suppress(FileNotFoundError):
                    sync_directory(folder)
            except OSError as error:
                log.error("The transcripts in %s cannot be synced: %s", folder, error.strerror)
                failed += its_files
        return failed
