"""What the API's connections, methods and routes share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

import msgspec
import trio

from clawtrio.automation.service import Automation
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.gateway.scopes import EVENTS
from clawtrio.gateway.secret import Secret
from clawtrio.journal.database import Journal
from clawtrio.jsonio import encode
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
    from clawtrio.gateway.peer import Peer

T = TypeVar("T")


class Gateway:
    """The parts of the running gateway that the API works with, and its connected clients."""

    # These are set once the listener runs.
    nursery: trio.Nursery
    hosts: list[str]
    port: int
    secret: Secret

    def __init__(
        self,
        *,
        snapshots: Snapshots,
        journal: Journal,
        queue: WorkQueue,
        events: Events,
        lanes: Lanes,
        workers: OutboxWorkers,
        transcripts: Transcripts,
        approvals: Approvals,
        shell: Shell,
        tool_contexts: ToolContexts,
        automation: Automation,
        accounts: Accounts,
        reloader: Reloader,
    ) -> None:
        self.snapshots = snapshots
        self.journal = journal
        self.queue = queue
        self.events = events
        self.lanes = lanes
        self.workers = workers
        self.transcripts = transcripts
        self.approvals = approvals
        self.shell = shell
        self.tool_contexts = tool_contexts
        self.automation = automation
        self.accounts = accounts
        self.reloader = reloader
        self.peers: list[Peer] = []
        # The `nodes` and `canvas` tools, from the moment that a node which can serve them first connects.
        self.node_tools: list[Tool[Any]] = []
        self._started_at = trio.current_time()
        self._parts: dict[object, object] = {}
        approvals.on_requested.append(lambda asked: self.broadcast("exec.approval.requested", asked))
        approvals.on_resolved.append(lambda ended: self.broadcast("exec.approval.resolved", ended))
        automation.listeners.append(self.broadcast)

    @property
    def snapshot(self) -> Snapshot:
        return self.snapshots.current

    @property
    def config(self) -> Config:
        return self.snapshots.current.config

    @property
    def uptime_ms(self) -> int:
        return round((trio.current_time() - self._started_at) * 1000)

    def shared(self, make: Callable[["Gateway"], T]) -> T:
        """An area's own state, made on first use."""
        if make not in self._parts:
            self._parts[make] = make(self)
        return cast("T", self._parts[make])

    def broadcast(
        self, event: str, payload: object, *, droppable: bool = False, versions: dict[str, int] | None = None
    ) -> None:
        """Queue an event for every client entitled to it. A client that lags skips a droppable one."""
        need = EVENTS[event]
        if listeners := [peer for peer in self.peers if need in peer.entitlements]:
            encoded = msgspec.Raw(encode(payload))
            for peer in listeners:
                peer.emit(event, encoded, droppable=droppable, versions=versions)


class Call(msgspec.Struct, frozen=True):
    """One request. Its handler runs to its end even if the client leaves."""

    gateway: Gateway
    peer: "Peer"
    id: str

    @property
    def snapshot(self) -> Snapshot:
        return self.gateway.snapshot

    @property
    def config(self) -> Config:
        return self.gateway.config

    def reply_early(self, payload: object) -> None:
        """Send a response ahead of the handler's own, under the same id."""
        self.peer.respond(self.id, payload)

    @contextlib.contextmanager
    def while_connected(self) -> Iterator[None]:
        """Wrap a long wait: if the client leaves, the wait and the handler end."""
        with trio.CancelScope() as scope, self.peer.on_leaving(scope.cancel):
            yield
        if scope.cancelled_caught:
            raise UserError("The client has left.")
