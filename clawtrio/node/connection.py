"""One connection of a node to its gateway. Commands end with it, since their results could not be sent."""

import logging
import sys
import uuid
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from clawtrio import __version__, jsonio
from clawtrio.errors import UserError, first_cause
from clawtrio.gateway.auth.connect import ClientInfo, ConnectAuth, ConnectParams
from clawtrio.gateway.auth.signature import prove
from clawtrio.gateway.nodes.commands import ALLOWLIST_CAP
from clawtrio.gateway.nodes.wire import InvokeRequest, InvokeResult, NodeError
from clawtrio.net.errors import HttpError
from clawtrio.net.websocket import WebSocket
from clawtrio.node.commands import COMMANDS, CommandRunner
from clawtrio.node.credentials import Credentials
from clawtrio.protocol import MAX_FRAME_BYTES, PROTOCOL, Failure, decode
from clawtrio.tools.host import harmless_environment
from clawtrio.tools.tool import ToolError

log = logging.getLogger(__name__)

# Two of the gateway's ticks, and a margin.
SILENCE_SECONDS = 75
MAX_RUNNING = 16


class Rejected(Exception):
    """The gateway refused the login."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class _Frame(msgspec.Struct, frozen=True):
    type: str
    event: str = ""
    payload: dict[str, Any] | None = None
    error: Failure | None = None


class _HelloAuth(msgspec.Struct, frozen=True, rename="camel"):
    device_token: str | None = None


class _Hello(msgspec.Struct, frozen=True):
    auth: _HelloAuth = _HelloAuth()


class Connection:
    """Logs in to the gateway, then answers its requests.

    A network fault is an HttpError, and a frame that is not the protocol's is a DecodeError.
    """

    def __init__(self, socket: WebSocket, runner: CommandRunner) -> None:
        self._socket = socket
        self._runner = runner
        self._running: dict[str, trio.CancelScope] = {}

    async def log_in(self, name: str, credentials: Credentials, auth: ConnectAuth) -> str:
        """The node's id. Raises Rejected."""
        nonce = ((await self._receive()).payload or {}).get("nonce")
        connect = ConnectParams(
            min_protocol=PROTOCOL,
            max_protocol=PROTOCOL,
            client=ClientInfo(
                id="node-host", version=__version__, platform=sys.platform, mode="node", display_name=name
            ),
            role="node",
            auth=auth,
            caps=("system", ALLOWLIST_CAP),
            commands=COMMANDS,
            path_env=harmless_environment()["PATH"],
        )
        device = await trio.to_thread.run_sync(prove, connect, str(nonce), credentials.key_file)
        await self._request("connect", _without_nulls(msgspec.to_builtins(replace(connect, device=device))))
        while (answer := await self._receive()).type != "res":
            pass
        if answer.error:
            raise Rejected(answer.error)
        token = msgspec.convert(answer.payload, _Hello).auth.device_token
        if token and token != auth.token:
            await trio.to_thread.run_sync(credentials.save_token, device.id, token)
        return device.id

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                frame = await self._receive()
                if frame.event == "node.invoke.request":
                    request = msgspec.convert(frame.payload, InvokeRequest)
                    if len(self._running) >= MAX_RUNNING:
                        await self._send_error(
                            request, f"{MAX_RUNNING} commands are running on this node. Wait."
                        )
                    elif request.id not in self._running:
                        self._running[request.id] = trio.CancelScope()
                        nursery.start_soon(self._answer, request)
                elif frame.event == "node.invoke.cancel":
                    self._cancel(str((frame.payload or {}).get("id")))

    def _cancel(self, request_id: str) -> None:
        if scope := self._running.get(request_id):
            scope.cancel()

    async def _answer(self, request: InvokeRequest) -> None:
        try:
            with self._running[request.id] as scope:
                payload = await self._runner.run(request.command, request.params_json or "{}")
        except Exception as raised:
            await self._send_error(request, _error_text(first_cause(raised)))
            return
        finally:
            del self._running[request.id]
        if scope.cancelled_caught:
            return
        encoded = jsonio.encode(payload).decode()
        result = InvokeResult(id=request.id, node_id=request.node_id, ok=True, payload_json=encoded)
        if len(jsonio.encode(result)) > MAX_FRAME_BYTES - 1024:
            await self._send_error(
                request, f"The result is over {MAX_FRAME_BYTES >> 10} KiB, too large to send."
            )
        else:
            await self._request("node.invoke.result", result)

    async def _send_error(self, request: InvokeRequest, message: str) -> None:
        error = NodeError(code="UNAVAILABLE", message=message[:2000])
        await self._request(
            "node.invoke.result", InvokeResult(id=request.id, node_id=request.node_id, ok=False, error=error)
        )

    async def _request(self, method: str, params: object) -> None:
        frame = {"type": "req", "id": str(uuid.uuid4()), "method": method, "params": params}
        await self._socket.send(jsonio.encode(frame).decode())

    async def _receive(self) -> _Frame:
        with trio.move_on_after(SILENCE_SECONDS):
            return decode(await self._socket.receive(), _Frame)
        raise HttpError("timeout", f"the gateway sent nothing for {SILENCE_SECONDS} s")


def _error_text(error: BaseException) -> str:
    if isinstance(error, msgspec.DecodeError):
        return f"invalid params: {error}"
    if isinstance(error, UserError | ToolError | OSError):
        return str(error)
    log.error("A command failed", exc_info=error)
    return f"The node failed with {type(error).__name__}. Its log has the details."


def _without_nulls(fields: dict[str, Any]) -> dict[str, Any]:
    """Clawdbot's gateway takes no null for a field that is left out."""
    return {
        name: _without_nulls(value) if isinstance(value, dict) else value
        for name, value in fields.items()
        if value is not None
    }
