"""Who is connected, and what runs only while anyone is: ticks, health, and news of turns."""

import contextlib
import itertools
import platform
from collections.abc import Awaitable, Callable

import trio

from clawtrio import __version__
from clawtrio.clock import now_ms
from clawtrio.gateway.connections.connection import Peer, Peers
from clawtrio.gateway.connections.relay import Relay
from clawtrio.journal.database import StorageError
from clawtrio.protocol import Shape

TICK_SECONDS = 30


class Present(Shape, frozen=True, kw_only=True):
    host: str
    ip: str | None = None
    version: str
    platform: str
    device_family: str | None = None
    model_identifier: str | None = None
    mode: str
    reason: str
    text: str
    ts: int
    device_id: str | None = None
    instance_id: str | None = None
    roles: tuple[str, ...] | None = None
    scopes: tuple[str, ...] | None = None


class Presence:
    def __init__(
        self, peers: Peers, relay: Relay, health: Callable[[], Awaitable[object]], nursery: trio.Nursery
    ) -> None:
        self.versions = {"presence": 0, "health": 0}
        self._peers = peers
        self._relay = relay
        self._health = health
        self._nursery = nursery
        self._while_occupied = contextlib.ExitStack()

    def entries(self, *joining: Peer) -> list[Present]:
        host = platform.node()
        own = Present(
            host=host,
            version=__version__,
            platform=f"{platform.system().lower()} {platform.release()}",
            device_family=platform.system(),
            model_identifier=platform.machine(),
            mode="gateway",
            reason="self",
            text=f"Gateway: {host}, clawtrio {__version__}",
            ts=now_ms(),
        )
        return [own, *(_present(peer) for peer in (*self._peers, *joining) if _is_listed(peer))]

    def join(self, peer: Peer) -> None:
        if not self._peers:
            self._while_occupied.enter_context(self._relay.relaying())
            ticking = trio.CancelScope()
            self._while_occupied.callback(ticking.cancel)
            self._nursery.start_soon(self._tick, ticking)
        if _is_listed(peer):
            self._announce("presence", {"presence": self.entries(peer)})
        self._peers.add(peer)

    def leave(self, peer: Peer) -> None:
        self._peers.remove(peer)
        peer.leave()
        if not self._peers:
            self._while_occupied.close()
        elif _is_listed(peer):
            self._announce("presence", {"presence": self.entries()})

    def _announce(self, event: str, payload: object) -> None:
        self.versions[event] += 1
        self._peers.broadcast(event, payload, droppable=True, versions=self.versions)

    async def _tick(self, scope: trio.CancelScope) -> None:
        with scope:
            for count in itertools.count(1):
                await trio.sleep(TICK_SECONDS)
                self._peers.broadcast("tick", {"ts": now_ms()}, droppable=True)
                if count % 2 == 0:
                    with contextlib.suppress(StorageError):
                        self._announce("health", await self._health())


def _is_listed(peer: Peer) -> bool:
    return peer.connect.client.mode != "cli"


def _present(peer: Peer) -> Present:
    client = peer.connect.client
    host = client.display_name or client.id
    return Present(
        host=host,
        ip=None if peer.source.local else peer.source.address,
        version=client.version,
        platform=client.platform,
        device_family=client.device_family,
        model_identifier=client.model_identifier,
        mode=client.mode,
        reason="connect",
        text=f"Client: {host}, mode {client.mode}",
        ts=peer.connected_at,
        device_id=peer.device_id,
        instance_id=client.instance_id or peer.device_id,
        roles=(peer.role,),
        scopes=peer.connect.granted_scopes,
    )
