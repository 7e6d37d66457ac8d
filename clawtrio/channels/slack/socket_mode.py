"""Socket Mode. Slack retires each connection after some hours; its successor opens while it is still read."""

import logging
import math

import trio

from clawtrio.channels.slack.api import ApiError, WebApi
from clawtrio.channels.slack.receiver import Receiver
from clawtrio.channels.slack.wire import Envelope, SocketUrl
from clawtrio.errors import UserError
from clawtrio.jsonio import decode, dumps
from clawtrio.net.http import HttpError
from clawtrio.net.websocket import WebSocket, open_websocket

log = logging.getLogger(__name__)

QUIET_SECONDS = 30
ANSWER_SECONDS = 15
# Slack gives about ten seconds' notice.
RETIRING_SECONDS = 15
_SHORTEST_LIFE_SECONDS = 1
_TOO_MANY_SOCKETS_SECONDS = 60


async def listen(api: WebApi, receiver: Receiver, nursery: trio.Nursery) -> None:
    """One connection. It returns only once it has put a successor in `nursery`."""
    endpoint = await api.call("apps.connections.open", SocketUrl)
    earliest_successor = trio.current_time() + _SHORTEST_LIFE_SECONDS
    hello_by, retires_at = trio.current_time() + ANSWER_SECONDS, math.inf

    async def open_successor() -> None:
        await trio.sleep_until(earliest_successor)
        await listen(api, receiver, nursery)

    try:
        async with open_websocket(api.http, endpoint.url, timeout=ANSWER_SECONDS) as socket:
            while envelope := await _next(socket, min(hello_by, retires_at)):
                if envelope.type == "hello":
                    hello_by = math.inf
                    await receiver.connected()
                elif envelope.type == "disconnect":
                    _check_reason(envelope.reason)
                    if retires_at == math.inf:
                        retires_at = trio.current_time() + RETIRING_SECONDS
                        nursery.start_soon(open_successor)
                elif envelope.envelope_id:
                    await socket.send(_acknowledgement(envelope, await receiver.take(envelope)))
            await socket.close()
        failure = "it sent no greeting"
    except HttpError as error:
        failure = str(error)
    if retires_at == math.inf:
        raise ApiError(f"lost the connection to Slack: {failure}")


async def _next(socket: WebSocket, deadline: float) -> Envelope | None:
    """None at the deadline."""
    frame = None
    with trio.move_on_at(deadline):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_ping_while_quiet, socket)
            frame = await socket.receive()
            nursery.cancel_scope.cancel()
    try:
        return None if frame is None else decode(frame, Envelope)
    except ValueError as error:
        log.warning("Skipped a frame from Slack that cannot be read: %s", error)
        return Envelope()


async def _ping_while_quiet(socket: WebSocket) -> None:
    while True:
        await trio.sleep(QUIET_SECONDS)
        await socket.ping()


def _check_reason(reason: str) -> None:
    if reason == "link_disabled":
        raise UserError("Socket Mode is off for this Slack app. Switch it on at api.slack.com/apps.")
    if reason == "too_many_websockets":
        raise ApiError(
            "this Slack app has ten connections already; stop the other programs that use its appToken",
            retry_after=_TOO_MANY_SOCKETS_SECONDS,
        )


def _acknowledgement(envelope: Envelope, notice: str | None) -> str:
    answer = {"payload": {"text": notice}} if notice else {}
    return dumps({"envelope_id": envelope.envelope_id, **answer}).decode()
