"""`node.invoke.request` and its `node.invoke.result`."""

import uuid
from typing import Any, TypeVar

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.gateway.connections.connection import ClientConnection
from clawtrio.gateway.nodes.commands import command_refusal
from clawtrio.gateway.nodes.wire import InvokeRequest, InvokeResult, NodeError
from clawtrio.protocol import ApiError, Event, decode
from clawtrio.runtime.snapshot import Snapshots

T = TypeVar("T")

TIMEOUT_SECONDS = 30
MAX_SECONDS = 24 * 3600
MAX_WAITING_PER_NODE = 32


class _PendingCall:
    def __init__(self, connection: ClientConnection) -> None:
        self.connection = connection
        self.result: InvokeResult | None = None
        self.ended = trio.Event()


class Invoker:
    """Sends a node a command and waits for its result."""

    def __init__(self, snapshots: Snapshots) -> None:
        self._snapshots = snapshots
        self._pending: dict[str, _PendingCall] = {}

    def check(self, connection: ClientConnection, command: str) -> None:
        if reason := command_refusal(
            self._snapshots.current.config.gateway.nodes, connection.declared, command
        ):
            raise ApiError("node command not allowed", details={"reason": reason, "command": command})

    async def invoke(
        self,
        connection: ClientConnection,
        command: str,
        params: object = None,
        seconds: float = TIMEOUT_SECONDS,
        key: str | None = None,
    ) -> Any:
        """The result's payload. Every failure is an ApiError."""
        self.check(connection, command)
        if sum(each.connection is connection for each in self._pending.values()) >= MAX_WAITING_PER_NODE:
            raise ApiError(f"{MAX_WAITING_PER_NODE} commands are running on this node. Wait.", "UNAVAILABLE")
        seconds = min(seconds, MAX_SECONDS)
        request = InvokeRequest(
            id=str(uuid.uuid4()),
            node_id=connection.device_id or "",
            command=command,
            params_json=None if params is None else jsonio.dumps(params).decode(),
            timeout_ms=round(seconds * 1000),
            idempotency_key=key,
        )
        pending = self._pending[request.id] = _PendingCall(connection)
        try:
            connection.send(Event(event="node.invoke.request", payload=request))
            with trio.move_on_after(seconds), connection.on_close(pending.ended.set):
                await pending.ended.wait()
        finally:
            del self._pending[request.id]
            if not pending.ended.is_set():
                connection.send(Event(event="node.invoke.cancel", payload={"id": request.id}))
        if pending.result:
            return _payload(pending.result)
        if pending.ended.is_set():
            raise _failed("NOT_CONNECTED", f"The node disconnected during {command}, which may have run.")
        raise _failed("TIMEOUT", f"The node did not finish {command} in {seconds:g} s. It may have run.")

    def deliver(self, connection: ClientConnection, result: InvokeResult) -> bool:
        """Hand a result to its caller. False if none is waiting for it from this node."""
        pending = self._pending.get(result.id)
        if not pending or pending.connection.device_id != connection.device_id or pending.ended.is_set():
            return False
        pending.result = result
        pending.ended.set()
        return True


def read_as(payload: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(payload, kind)
    except msgspec.ValidationError as error:
        raise _unreadable(error) from None


def _payload(result: InvokeResult) -> Any:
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
