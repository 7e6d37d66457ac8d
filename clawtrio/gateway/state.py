"""What the API's connections, methods and routes share."""

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar, cast

import msgspec
import trio

from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.gateway.scopes import EVENTS
from clawtrio.gateway.secret import Secret
from clawtrio.jsonio import encode
from clawtrio.runtime.queue.work_queue import Hub

if TYPE_CHECKING:
    from clawtrio.gateway.peer import Peer

T = TypeVar("T")


class Gateway:
    # These are set once the listener runs.
    nursery: trio.Nursery
    hosts: list[str]
    port: int
    secret: Secret

    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self._started_at = trio.current_time()
        self.peers: list[Peer] = []
        self._parts: dict[object, object] = {}
        approvals = hub.tool_services.approvals
        approvals.on_requested.append(lambda asked: self.broadcast("exec.approval.requested", asked))
        approvals.on_resolved.append(lambda ended: self.broadcast("exec.approval.resolved", ended))

    @property
    def config(self) -> Config:
        return self.hub.snapshot.config

    @property
    def uptime_ms(self) -> int:
        return round((trio.current_time() - self._started_at) * 1000)

    def provide(self, part: object) -> None:
        """Hand over a part that runs beside the API, for handlers to find by its class."""
        self._parts[type(part)] = part

    def find(self, kind: type[T]) -> T | None:
        return cast("T | None", self._parts.get(kind))

    def part(self, kind: type[T]) -> T:
        if (found := self.find(kind)) is None:
            raise UserError(f"This gateway runs without {kind.__name__.lower()}.")
        return found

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
    def hub(self) -> Hub:
        return self.gateway.hub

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
