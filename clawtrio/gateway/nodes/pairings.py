"""Clawdbot's `nodes/paired.json`: the nodes paired by `node.pair.*`, and the names that nodes were given.

It admits nobody: a node connects as a paired device. Requests wait in memory only.
"""

import os
import uuid
from typing import Any

import msgspec
import trio

from clawtrio.clock import now_ms
from clawtrio.gateway.auth.devices import MAX_DEVICES, MAX_REQUESTS, REQUEST_SECONDS
from clawtrio.gateway.auth.hello import Names
from clawtrio.gateway.paired_file import Entries, read_paired, write_paired
from clawtrio.gateway.state import Gateway
from clawtrio.protocol import ApiError, Name, Shape


class About(Shape, frozen=True, kw_only=True):
    node_id: Name
    display_name: Name | None = None
    platform: Name | None = None
    version: Name | None = None
    core_version: Name | None = None
    ui_version: Name | None = None
    device_family: Name | None = None
    model_identifier: Name | None = None
    caps: Names | None = None
    commands: Names | None = None
    remote_ip: Name | None = None


class Waiting(About, frozen=True, kw_only=True):
    request_id: str
    silent: bool | None = None
    is_repair: bool
    ts: int


class Pairing(About, frozen=True, kw_only=True):
    # None in an entry that only holds a name, and where it is listed.
    token: str | None = None
    created_at_ms: int | None = None
    approved_at_ms: int | None = None


def about(some: About) -> dict[str, Any]:
    return {name: getattr(some, name) for name in About.__struct_fields__}


class Pairings:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._path = gateway.config.paths.state_dir / "nodes" / "paired.json"
        self._requests: dict[str, tuple[float, Waiting]] = {}
        self._writing = trio.Lock()

    async def stored(self) -> dict[str, Pairing]:
        return (await trio.to_thread.run_sync(self._read))[1]

    def requests(self) -> list[Waiting]:
        now = trio.current_time()
        self._requests = {key: held for key, held in self._requests.items() if held[0] > now}
        return [request for _, request in self._requests.values()]

    async def ask(self, node: About, silent: bool | None) -> tuple[Waiting, bool]:
        """The request, and whether it is new."""
        known = (await self.stored()).get(node.node_id)
        for other in self.requests():
            if other.node_id == node.node_id:
                return other, False
        if len(self._requests) >= MAX_REQUESTS:
            raise ApiError("too many nodes are waiting to be paired; try again later", "UNAVAILABLE")
        request = Waiting(
            **about(node),
            request_id=str(uuid.uuid4()),
            silent=silent,
            is_repair=bool(known and known.token),
            ts=now_ms(),
        )
        self._requests[request.request_id] = trio.current_time() + REQUEST_SECONDS, request
        self._gateway.broadcast("node.pair.requested", request)
        return request, True

    def resolve(self, request: Waiting, decision: str) -> None:
        self._requests.pop(request.request_id, None)
        news = {"requestId": request.request_id, "nodeId": request.node_id, "decision": decision}
        self._gateway.broadcast("node.pair.resolved", {**news, "ts": now_ms()})

    async def approve(self, request: Waiting) -> Pairing:
        old, now = (await self.stored()).get(request.node_id), now_ms()
        created = old.created_at_ms if old and old.created_at_ms else now
        node = Pairing(
            **about(request), token=os.urandom(16).hex(), created_at_ms=created, approved_at_ms=now
        )
        await self.update(node)
        return node

    async def update(self, changes: Pairing) -> None:
        """Fields that `changes` leaves out are kept, those we do not know included."""
        async with self._writing:
            await trio.to_thread.run_sync(self._write, changes)

    def _write(self, changes: Pairing) -> None:
        entries, _ = self._read()
        entries[changes.node_id] = entries.get(changes.node_id, {}) | msgspec.to_builtins(changes)
        if len(entries) > MAX_DEVICES:
            raise ApiError(f"too many paired nodes; remove some from {self._path}", "UNAVAILABLE")
        write_paired(self._path, entries)

    def _read(self) -> tuple[Entries, dict[str, Pairing]]:
        return read_paired(self._path, dict[str, Pairing], "name the nodes again")
