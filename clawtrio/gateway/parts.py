"""What the rest of the process hands to the API."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

import trio

from clawtrio.alerts import Alerts
from clawtrio.automation.service import Automation
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.journal.database import Journal
from clawtrio.journal.transcript_log import TranscriptLog
from clawtrio.recall.tools import Memory
from clawtrio.runtime.inbound.accounts import Accounts
from clawtrio.runtime.queue.events import Events
from clawtrio.runtime.queue.lanes import Lanes
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.reload import Reloader
from clawtrio.runtime.snapshot import Snapshot, Snapshots
from clawtrio.runtime.turn.tool_context import ToolContexts
from clawtrio.sessions.transcript import Transcripts
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.shell import Shell
from clawtrio.tools.tool import Tool

if TYPE_CHECKING:
    from clawtrio.removal.service import Removal


class Gateway:
    """The parts of the running gateway that the API works with. `app.py` builds them."""

    def __init__(
        self,
        *,
        snapshots: Snapshots,
        journal: Journal,
        queue: WorkQueue,
        events: Events,
        alerts: Alerts,
        lanes: Lanes,
        workers: OutboxWorkers,
        transcripts: Transcripts,
        transcript_log: TranscriptLog,
        approvals: Approvals,
        shell: Shell,
        tool_contexts: ToolContexts,
        memory: Memory,
        automation: Automation,
        accounts: Accounts,
        reloader: Reloader,
        make_removal: Callable[[Callable[[], Awaitable[None]]], "Removal"],
    ) -> None:
        self.snapshots = snapshots
        self.journal = journal
        self.queue = queue
        self.events = events
        self.alerts = alerts
        self.lanes = lanes
        self.workers = workers
        self.transcripts = transcripts
        self.transcript_log = transcript_log
        self.approvals = approvals
        self.shell = shell
        self.tool_contexts = tool_contexts
        self.memory = memory
        self.automation = automation
        self.accounts = accounts
        self.reloader = reloader
        self._make_removal = make_removal
        # The `nodes` and `canvas` tools, from the moment that a node which can serve them first connects.
        self.node_tools: list[Tool[Any]] = []
        self._started_at = trio.current_time()

    def removal(self) -> "Removal":
        return self._make_removal(self.use_saved_config)

    async def use_saved_config(self) -> None:
        """After a change to the config or the records: return once the gateway acts on it."""
        await self.reloader.reload()
        if self.reloader.problem:
            raise UserError(
                f"The change is saved, but the gateway cannot use the config. {self.reloader.problem}"
            )
        await trio.to_thread.run_sync(self.snapshot.roster.refresh)

    @property
    def snapshot(self) -> Snapshot:
        return self.snapshots.current

    @property
    def config(self) -> Config:
        return self.snapshots.current.config

    @property
    def storage_problem(self) -> str | None:
        """Why the journal or a transcript cannot be written."""
        return self.journal.problem or self.transcripts.problem

    @property
    def uptime_ms(self) -> int:
        return round((trio.current_time() - self._started_at) * 1000)
