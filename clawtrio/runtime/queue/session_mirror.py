"""Keeps each agent's `sessions.json` close behind the journal, without any message waiting for it."""

import logging
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path

import trio

from clawtrio.config import Agent
from clawtrio.errors import CannotStart, UserError
from clawtrio.files import is_disk_fault
from clawtrio.journal import sessions_file
from clawtrio.journal.database import Journal, StorageError
from clawtrio.journal.schema import open_for_reading

log = logging.getLogger(__name__)

MIN_INTERVAL_SECONDS = 30
# A large index is rewritten less often, so that an SD card sees this much a second at most.
MAX_BYTES_PER_SECOND = 20_000
SHUTDOWN_SECONDS = 10


class SessionMirror:
    """Writes each agent's `sessions.json` from the journal, so that a user can go back to Clawdbot."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # An agent that a reload removes stays here, since its last turns may still change its sessions.
        self._paths: dict[str, Path] = {}
        self._behind: set[str] = set()
        self._changed = trio.Event()
        self._writing = trio.Lock()

    async def import_newer(self, agents: Mapping[str, Agent]) -> None:
        """Import each file that is newer than the journal. Only a file that was read here is ever written."""
        paths = {}
        for agent_id, agent in agents.items():
            try:
                path = agent.sessions_file
            except UserError as error:
                log.error("Agent %s: %s", agent_id, error)
                continue
            if self._paths.get(agent_id) == path:
                continue
            try:
                paths[agent_id] = path, await self._journal.commit(sessions_file.import_newer, agent_id, path)
            except StorageError as error:
                raise UserError(str(error)) from None
            except OSError as error:
                if is_disk_fault(error):
                    raise UserError(f"Cannot copy {path}: {error.strerror}. Check the disk.") from None
                # If the gateway started, it would replace the file with a mirror that lacks its sessions.
                raise CannotStart(f"Cannot read {path}: {error.strerror}. Fix it or move it away.") from None
        for agent_id, (path, behind) in paths.items():
            self._paths[agent_id] = path
            self.touch([agent_id] if behind else [])

    def touch(self, agent_ids: Iterable[str]) -> None:
        for agent_id in filter(self._paths.__contains__, agent_ids):
            self._behind.add(agent_id)
            self._changed.set()

    async def run(self) -> None:
        written = 0
        try:
            while True:
                await self._changed.wait()
                await trio.sleep(max(MIN_INTERVAL_SECONDS, written / MAX_BYTES_PER_SECOND))
                self._changed = trio.Event()
                written = await self.flush()
        finally:
            with trio.move_on_after(SHUTDOWN_SECONDS, shield=True):
                await self.flush()

    async def flush(self) -> int:
        written = 0
        async with self._writing:
            for agent_id in list(self._behind):
                await trio.lowlevel.checkpoint_if_cancelled()
                self._behind.remove(agent_id)
                try:
                    with trio.CancelScope(shield=True):
                        path = self._paths[agent_id]
                        stamp, size = await trio.to_thread.run_sync(self._write, agent_id, path)
                    await self._journal.run(sessions_file.store_stamp, agent_id, stamp)
                    written += size
                except (OSError, StorageError, UserError) as error:
                    self._behind.add(agent_id)  # For the next flush, at the latest the one at shutdown.
                    log.warning("sessions.json of agent %s is out of date: %s", agent_id, error)
        return written

    def _write(self, agent_id: str, path: Path) -> tuple[str, int]:
        if not (db := open_for_reading(self._journal.path)):
            raise StorageError(f"{self._journal.path} has been removed")
        with closing(db):
            # A small page cache: one pass needs none, and each thread that fills one keeps its 2 MiB.
            db.execute("PRAGMA cache_size = 64")
            return sessions_file.write_mirror(db, agent_id, path), path.stat().st_size
