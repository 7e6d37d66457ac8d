"""One WebSocket: its handshake, then its requests, which run side by side."""

import contextlib
import platform
import uuid
from collections.abc import Iterator

import h11
import msgspec
import trio
import wsproto
from wsproto.utilities import ProtocolError

from clawtrio import __version__, jsonio
from clawtrio.clock import now_ms
from clawtrio.config import default_agent_id
from clawtrio.gateway.api import Api, ApiCall
from clawtrio.gateway.auth.client_address import ClientAddress
from clawtrio.gateway.auth.devices import DeviceToken
from clawtrio.gateway.auth.handshake import WrongProtocol, read_connect
from clawtrio.gateway.auth.scopes import ADMIN, EVENTS, READ
from clawtrio.gateway.connections.connection import MAX_BUFFERED_BYTES, ClientConnection
from clawtrio.gateway.connections.presence import TICK_SECONDS
from clawtrio.gateway.health import gateway_health
from clawtrio.gateway.methods.dispatch import dispatch
from clawtrio.gateway.methods.table import SCOPES
from clawtrio.gateway.routes.exchange import HttpRefusal
from clawtrio.net.trio_websocket import CloseReason, ConnectionClosed, WebSocketConnection, wrap_server_stream
from clawtrio.protocol import MAX_FRAME_BYTES, PROTOCOL, ApiError, Event, Failure, Request, Response, decode
from clawtrio.routing import canonical_key
from clawtrio.session_key import SessionKey

HANDSHAKE_SECONDS = 10
MAX_RUNNING_REQUESTS = 64
_READ_BYTES = 64 * 1024
_MAX_REASON_BYTES = 120


class _FrameId(msgspec.Struct):
    id: str


class _ReplayStream(trio.abc.ReceiveStream):
    """Replays to trio-websocket the upgrade request, which the HTTP server has already read."""

    def __init__(self, head: bytes, stream: trio.SocketStream) -> None:
        self._head = head
        self._stream = stream

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        head, self._head = self._head, b""
        return head or await self._stream.receive_some(max_bytes)

    async def aclose(self) -> None:
        await self._stream.aclose()


async def serve_socket(
    api: Api, stream: trio.SocketStream, head: h11.Request, address: ClientAddress
) -> None:
    replayed = trio.StapledStream(stream, _ReplayStream(_upgrade_bytes(head), stream))
    try:
        async with trio.open_nursery() as handlers, trio.open_nursery() as socket_tasks:
            with trio.fail_after(HANDSHAKE_SECONDS):
                proposal = await wrap_server_stream(
                    socket_tasks, replayed, max_message_size=MAX_FRAME_BYTES, receive_buffer_size=_READ_BYTES
                )
                socket = await proposal.accept()
            try:
                if connection := await _handshake(api, socket, address):
                    with _registered(api, connection, head):
                        await _serve_requests(api, socket, connection, socket_tasks, handlers)
            except ConnectionClosed:
                pass
            socket_tasks.cancel_scope.cancel()
    except* ProtocolError:
        pass


@contextlib.contextmanager
def _registered(api: Api, connection: ClientConnection, head: h11.Request) -> Iterator[None]:
    """Set up a node, and remove any client from the connections when the block ends."""
    try:
        if connection.role == "node":
            api.nodes.on_connect(connection, dict(head.headers))
        yield
    finally:
        api.presence.leave(connection)


def _upgrade_bytes(head: h11.Request) -> bytes:
    try:
        data = h11.Connection(h11.CLIENT).send(head)
        wsproto.WSConnection(wsproto.ConnectionType.SERVER).receive_data(data)
    except (ProtocolError, h11.ProtocolError, ValueError):
        raise HttpRefusal(400, "The request is not a valid WebSocket handshake.") from None
    return data


async def _handshake(
    api: Api, socket: WebSocketConnection, address: ClientAddress
) -> ClientConnection | None:
    nonce = str(uuid.uuid4())
    request, code, reason = None, 1000, ""
    with trio.move_on_after(HANDSHAKE_SECONDS):
        await _send(socket, Event(event="connect.challenge", payload={"nonce": nonce, "ts": now_ms()}))
        try:
            request = decode(await _receive(socket, MAX_FRAME_BYTES), Request)
            connect = read_connect(request)
            token = await api.authenticator.admit(connect, address, nonce)
            connection = ClientConnection(connect, address, api.devices.member_id(connect.device_id))
            # The size limit rises only now, so that a stranger never gets a node's. It has no public setter.
            socket._max_message_size = connection.max_frame_bytes
            await _welcome(api, connection, request.id, token)
            return connection
        except msgspec.ValidationError:
            code, reason = 1008, "invalid request frame"
        except msgspec.DecodeError:
            pass
        except ApiError as rejected:
            assert request
            await _send(socket, Response(id=request.id, ok=False, error=rejected.failure))
            code, reason = 1002 if isinstance(rejected, WrongProtocol) else 1008, str(rejected)
    with trio.move_on_after(1):
        await socket.aclose(code, reason.encode()[:_MAX_REASON_BYTES].decode(errors="ignore"))
    return None


async def _welcome(
    api: Api, connection: ClientConnection, request_id: str, token: DeviceToken | None
) -> None:
    """Send `hello-ok`, with only what the client's scopes allow, and add it to the connections."""
    may_read = READ in connection.effective_scopes
    health: object = await gateway_health(api.gateway) if may_read else {}
    if connection.device_id and token != api.devices.token(connection.device_id, connection.role):
        raise ApiError("unauthorized: the device token has just changed")

    config, presence = api.gateway.config, api.presence
    main = SessionKey.parse(canonical_key(config, "main"))
    snapshot: dict[str, object] = {
        "presence": presence.entries(connection) if may_read else [],
        "health": health,
        "stateVersion": presence.versions,
        "uptimeMs": api.gateway.uptime_ms,
        "sessionDefaults": {
            "defaultAgentId": default_agent_id(config),
            "mainKey": main.name,
            "mainSessionKey": main.text,
            "scope": "per-sender",
        },
    }
    if ADMIN in connection.effective_scopes:
        snapshot |= {"configPath": str(config.paths.config_file), "stateDir": str(config.paths.state_dir)}
    hello = {
        "type": "hello-ok",
        "protocol": PROTOCOL,
        "server": {"version": __version__, "host": platform.node(), "connId": connection.id},
        "features": {"methods": list(SCOPES), "events": ["connect.challenge", *EVENTS]},
        "snapshot": snapshot,
        "policy": {
            "maxPayload": connection.max_frame_bytes,
            "maxBufferedBytes": MAX_BUFFERED_BYTES,
            "tickIntervalMs": TICK_SECONDS * 1000,
        },
    }
    if person := api.gateway.snapshot.household.person(connection.member_id or ""):
        hello["member"] = {"name": person.name}
    if token:
        hello["auth"] = {
            "deviceToken": token.token,
            "role": token.role,
            "scopes": token.scopes,
            "issuedAtMs": token.rotated_at_ms or token.created_at_ms,
        }
    connection.respond(request_id, hello)
    # A browser that has changed hands may have other tabs open, which hold the former person's rights.
    for other in api.connections:
        if other.device_id == connection.device_id and other.member_id != connection.member_id:
            other.close(1008, "device token revoked")
    presence.join(connection)


async def _receive(socket: WebSocketConnection, max_bytes: int) -> str | bytes:
    frame = await socket.get_message()
    # trio-websocket's own limit counts a text's characters, of up to four bytes each.
    if isinstance(frame, str) and not frame.isascii() and len(frame.encode()) > max_bytes:
        reason = CloseReason(1009, f"Exceeded maximum message size: {max_bytes} bytes")
        with trio.move_on_after(1):
            await socket.aclose(reason.code, reason.reason)
        raise ConnectionClosed(reason)
    return frame


async def _send(socket: WebSocketConnection, frame: Response | Event) -> None:
    await socket.send_message(jsonio.encode(frame).decode())


async def _serve_requests(
    api: Api,
    socket: WebSocketConnection,
    connection: ClientConnection,
    socket_tasks: trio.Nursery,
    handlers: trio.Nursery,
) -> None:
    async def write() -> None:
        with contextlib.suppress(ConnectionClosed):
            await connection.write(socket)
        socket_tasks.cancel_scope.cancel()

    socket_tasks.start_soon(write)
    try:
        while True:
            request = _read_request(connection, await _receive(socket, connection.max_frame_bytes))
            if request is None or connection.closing:
                continue
            if len(handlers.child_tasks) < MAX_RUNNING_REQUESTS:
                handlers.start_soon(dispatch, ApiCall(api, connection, request.id), request)
            else:
                message = f"{MAX_RUNNING_REQUESTS} requests are running on this connection. Wait for one."
                failure = Failure(code="UNAVAILABLE", message=message, retryable=True)
                connection.send(Response(id=request.id, ok=False, error=failure))
    except ConnectionClosed:
        if connection.closing:
            # The writer is still sending the close frame, and cancels this task when it has.
            await trio.sleep_forever()


def _read_request(connection: ClientConnection, text: str | bytes) -> Request | None:
    try:
        return decode(text, Request)
    except msgspec.ValidationError as error:
        try:
            request_id = jsonio.decode(text, _FrameId).id
        except msgspec.DecodeError:
            request_id = "invalid"
        failure = Failure(code="INVALID_REQUEST", message=f"invalid request frame: {error}")
        connection.send(Response(id=request_id, ok=False, error=failure))
    except msgspec.DecodeError:
        pass
    return None
