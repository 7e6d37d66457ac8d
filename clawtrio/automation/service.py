"""The one entry point. The scheduler is imported only once there is a job, or someone asks for one."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import trio

from clawtrio.automation import cron_tool_schema as tool
from clawtrio.automation import system_events
from clawtrio.automation.heartbeats import Heartbeats
from clawtrio.config import Config, default_agent_id, required
from clawtrio.errors import UserError
from clawtrio.messages import Origin
from clawtrio.ports import Caller
from clawtrio.routing import canonical_key
from clawtrio.runtime.queue import notes
from clawtrio.runtime.queue.events import Events
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.supervise import supervise
from clawtrio.tools.tool import Context, Tool

if TYPE_CHECKING:
    from clawtrio.automation.cron import Cron
    from clawtrio.automation.reminders import Reminders


class Automation:
    """Cron jobs, heartbeats and wake-ups, and the `cron` tool. It starts its tasks in `nursery`."""

    def __init__(self, snapshots: Snapshots, queue: WorkQueue, events: Events, nursery: trio.Nursery) -> None:
        self._snapshots = snapshots
        self._queue = queue
        # Each is given an event's name and payload, and must neither block nor raise.
        self.listeners: list[Callable[[str, msgspec.Struct], None]] = []
        self.heartbeats = Heartbeats(snapshots, queue, events, self._publish)
        self._nursery = nursery
        self._cron: Cron | None = None
        self.tool = Tool("cron", tool.DESCRIPTION, tool.Request, self._use_tool)
        nursery.start_soon(supervise, "Heartbeats", self.heartbeats.run)
        nursery.start_soon(supervise, "Cron", self._look_for_jobs)

    async def reconfigure(self) -> None:
        """Call after a reload."""
        self.heartbeats.reconfigure()
        self._nursery.start_soon(supervise, "Cron", self._look_for_jobs)

    @property
    def cron(self) -> "Cron":
        if not self._cron:
            from clawtrio.automation.cron import Cron

            self._cron = Cron(self._snapshots, self._queue, self._nursery, self._store_path, self._publish)
            self._nursery.start_soon(supervise, "Cron", self._cron.scheduler.run)
        return self._cron

    def reminders(self, caller: Caller, *, sandboxed: bool = False) -> "Reminders":
        """The reminders of whoever this turn acts for."""
        from clawtrio.automation.authors import Asker
        from clawtrio.automation.reminders import Reminders

        return Reminders(
            self.cron, Asker.of_turn(self._snapshots.current.household, caller, sandboxed=sandboxed)
        )

    async def wake(
        self, text: str, *, now: bool, origin: Origin = "system", agent_id: str | None = None
    ) -> None:
        """Returns once it is on disk. With no heartbeat to wait for, the agent is woken now."""
        agent_id = agent_id or default_agent_id(self._snapshots.current.config)
        now = now or not self.heartbeats.interval_ms(agent_id)
        await self._queue.transact(system_events.wake, agent_id, _said(text), now, origin)

    async def note(self, text: str) -> None:
        """Show `text` with the main session's next turn."""
        main = canonical_key(self._snapshots.current.config, "main")
        await self._queue.transact(
            system_events.add_context, notes.note(system_events.new_id(), main, _said(text))
        )

    def _store_path(self) -> Path:
        return jobs_file(self._snapshots.current.config)

    async def _look_for_jobs(self) -> None:
        may_exist = await trio.to_thread.run_sync(_may_exist, self._store_path())
        if may_exist or self._cron:
            self.cron.scheduler.wake()

    async def _use_tool(self, context: Context, asked: tool.Request) -> object:
        from clawtrio.automation.cron_tool import answer

        return await answer(self.cron, self._snapshots.current.household, context, asked)

    def _publish(self, event: str, payload: msgspec.Struct) -> None:
        for listener in self.listeners:
            listener(event, payload)


def jobs_file(config: Config) -> Path:
    return config.paths.state_dir / (required(config.cron.store) or "cron/jobs.json")


def _may_exist(path: Path) -> bool:
    try:
        path.lstat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True


def _said(text: str) -> str:
    if not text.strip():
        raise UserError("text required")
    return text.strip()
