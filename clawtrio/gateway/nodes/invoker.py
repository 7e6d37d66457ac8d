"""Sends a node a command and waits for its result."""

import uuid
from typing import Any, TypeVar

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.gateway.connections.connection import Peer
from clawtrio.gateway.nodes.commands import refusal
from clawtrio.gateway.nodes.wire import Invocation, NodeError, Result
from clawtrio.protocol import ApiError, Event, decode
from clawtrio.runtime.snapshot import Snapshots

T = TypeVar("T")

TIMEOUT_SECONDS = 30
MAX_SECONDS = 24 * 3600
MAX_WAITING_PER_NODE = 32


class _Waiting:
    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self.result: Result | None = None
        self.ended = trio.Event()


class Invoker:
    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._waiting: dict[str, _Waiting] = {}

    def check(self, peer: Peer, command: str) -> None:
        if reason := refusal(self._snapshots.current.config.gateway.nodes, peer.connect, command):
            raise ApiError("node command not allowed", details={"reason": reason, "command": command})

    async def invoke(
        self,
        peer: Peer,
        command: str,
        params: object = None,
        seconds: float = TIMEOUT_SECONDS,
        key: str | None = None,
    ) -> Any:
        """The result's payload. Every failure is an ApiError."""
        self.check(peer, command)
        if sum(each.peer is peer for each in self._waiting.values()) >= MAX_WAITING_PER_NODE:
            raise ApiError(f"{MAX_WAITING_PER_NODE} commands are running on this node. Wait.", "UNAVAILABLE")
        seconds = min(seconds, MAX_SECONDS)
        request = Invocation(
            id=str(uuid.uuid4()),
            node_id=peer.device_id or "",
            command=command,
            params_json=None if params is None else jsonio.dumps(params).decode(),
            timeout_ms=round(seconds * 1000),
            idempotency_key=key,
        )
        waiting = self._waiting[request.id] = _Waiting(peer)
        try:
            peer.send(Event(event="node.invoke.request", payload=request))
            with trio.move_on_after(seconds), peer.on_leaving(waiting.ended.set):
                await waiting.ended.wait()
        finally:
            del self._waiting[request.id]
            if not waiting.ended.is_set():
                peer.send(Event(event="node.invoke.cancel", payload={"id": request.id}))
        if waiting.result:
            return _payload(waiting.result)
        if waiting.ended.is_set():
            raise _failed("NOT_CONNECTED", f"The node disconnected during {command}, which may have run.")
        raise _failed("TIMEOUT", f"The node did not finish {command} in {seconds:g} s. It may have run.")

    def deliver(self, peer: Peer, result: Result) -> bool:
        """False if nobody waits for this from this node."""
        waiting = self._waiting.get(result.id)
        if not waiting or waiting.peer.device_id != peer.device_id or waiting.ended.is_set():
            return False
        waiting.result = result
        waiting.ended.set()
        return True


def read_as(payload: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(payload, kind)
    except msgspec.ValidationError as error:
        raise _unreadable(error) from None


def _payload(result: Result) -> Any:
    if not result.ok:
        reported = result.error or NodeError()
        raise _failed(reported.code, reported.message or "node invoke failed")
    try:
        return decode(result.payload_json, object) if result.payload_json else result.payload
    except msgspec.DecodeError as error:
        raise _unreadable(error) from None


def _unreadable(error: Exception) -> ApiError:
    return _failed("INVALID_RESULT", f"The node's answer cannot be read: {error}. Update the node.")


def _failed(code: str | None, message: str) -> ApiError:
    code, message = code and code[:100], message[:2000]
    return ApiError(message, "UNAVAILABLE", details={"nodeError": {"code": code, "message": message}})
