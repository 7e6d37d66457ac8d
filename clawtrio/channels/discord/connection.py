"""The Gateway connection: identify, heartbeats, resuming and close codes."""

import contextlib
import logging
import random
import sys
from collections.abc import Awaitable, Callable
from typing import NoReturn, TypeVar

import msgspec
import trio

from clawtrio.channels.discord.rest import DiscordError, Rest
from clawtrio.channels.discord.wire import Frame, GatewayInfo, Hello, Ready
from clawtrio.errors import UserError
from clawtrio.jsonio import decode, dumps
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.websocket import SocketClosed, WebSocket, open_websocket

log = logging.getLogger(__name__)

T = TypeVar("T")
# The event handler, given an event's name and body. Discord sends the event again unless this returns.
Dispatch = Callable[[str, msgspec.Raw], Awaitable[None]]

SECONDS_BETWEEN_IDENTIFIES = 5
# A connection that lasted this long ended in the ordinary way, and is reopened at once.
STEADY_SECONDS = 30

_DISPATCH, _HEARTBEAT, _IDENTIFY, _RESUME, _RECONNECT, _INVALID_SESSION, _ACK = 0, 1, 2, 6, 7, 9, 11
_GUILDS, _GUILD_MESSAGES, _DIRECT_MESSAGES, _MESSAGE_CONTENT = 1 << 0, 1 << 9, 1 << 12, 1 << 15
# Each of these has one bit for servers and one for direct chats. Neither is privileged.
_REACTIONS, _POLL_VOTES = 1 << 10 | 1 << 13, 1 << 24 | 1 << 25
_INTENTS = _GUILDS | _GUILD_MESSAGES | _DIRECT_MESSAGES | _MESSAGE_CONTENT | _REACTIONS | _POLL_VOTES

_HELLO_SECONDS = 30
_MAX_FRAME_BYTES = 16 * 1024 * 1024
_MAX_RESUME_TRIES = 3
# Discord resets the token of a bot that uses up its 1000 logins a day.
_SPARE_IDENTIFIES = 10

_BAD_TOKEN = 4004
_ENDS_THE_SESSION = (4003, 4007, 4009)
_FATAL_CLOSE_CODES = {
    4010: "Discord expects this bot to use shards, which clawtrio does not support.",
    4011: "This bot is in too many servers for one connection. Use a bot that is in fewer than 2500.",
    4012: "Discord no longer serves version 10 of its Gateway. Update clawtrio.",
    4013: "Discord does not know the intents that clawtrio asks for. Update clawtrio.",
    4014: "Discord refuses this bot the Message Content intent. Switch it on in the Developer Portal, "
    "under Bot, Privileged Gateway Intents, and restart the gateway.",
}


class _Disconnected(DiscordError):
    """The WebSocket ended in a way that reconnecting can fix."""


class _Session(msgspec.Struct):
    """What Discord needs in order to resume after a disconnect."""

    id: str
    url: str
    sequence: int | None = None
    # Since the last event: the break, and each failed try to resume. A try that we cancel is no failure.
    failures: int = 0


class GatewayConnection:
    """The WebSocket on which Discord delivers events.

    The object outlives each socket, so that the next one resumes where the last one broke.
    """

    def __init__(self, http: HttpClient, rest: Rest, token: str) -> None:
        self._http = http
        self._rest = rest
        self._token = token
        self._session: _Session | None = None
        self._identified_at = float("-inf")
        self._awaiting_ack = False
        self._dispatching = False

    async def run(self, dispatch: Dispatch) -> NoReturn:
        while True:
            url = await self._choose_url()
            opened_at = trio.current_time()
            try:
                await self._connect(url, dispatch)
            except DiscordError as error:
                if self._session:
                    self._session.failures += 1
                if not isinstance(error, _Disconnected) or trio.current_time() - opened_at < STEADY_SECONDS:
                    raise
                log.debug("Reconnecting: %s", error)

    async def _choose_url(self) -> str:
        if self._session and self._session.failures <= _MAX_RESUME_TRIES:
            return self._session.url
        self._session = None
        await trio.sleep_until(self._identified_at + SECONDS_BETWEEN_IDENTIFIES)
        gateway = await self._rest.get("/gateway/bot", GatewayInfo)
        if (limit := gateway.session_start_limit).remaining <= _SPARE_IDENTIFIES:
            raise DiscordError(
                "this bot has nearly used up its Discord logins for the day; is its token in use elsewhere?",
                retry_after=limit.reset_after / 1000,
            )
        return gateway.url

    async def _connect(self, url: str, dispatch: Dispatch) -> None:
        url = f"{url}?v=10&encoding=json"
        try:
            # Closing the socket with no close frame keeps the session open for resuming.
            async with open_websocket(self._http, url, max_bytes=_MAX_FRAME_BYTES) as socket:
                interval = await _heartbeat_interval(socket)
                await self._log_in(socket)
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(self._send_heartbeats, socket, interval)
                    while True:
                        # No variable holds the frame, which can be megabytes, while we wait for the next.
                        await self._handle(socket, _read(await socket.receive(), Frame), dispatch)
        except SocketClosed as closed:
            raise self._error_for(closed.code) from None
        except HttpError as error:
            raise DiscordError(f"cannot reach Discord: {error}") from None

    async def _log_in(self, socket: WebSocket) -> None:
        if session := self._session:
            resume = {"token": self._token, "session_id": session.id, "seq": session.sequence}
            await _send(socket, _RESUME, resume)
            return
        self._identified_at = trio.current_time()
        properties = {"os": sys.platform, "browser": "clawtrio", "device": "clawtrio"}
        await _send(socket, _IDENTIFY, {"token": self._token, "intents": _INTENTS, "properties": properties})

    async def _send_heartbeats(self, socket: WebSocket, interval: float) -> None:
        await trio.sleep(interval * random.random())
        while True:
            # While `dispatch` is blocked, Discord's acknowledgement waits unread behind the event.
            self._awaiting_ack = not self._dispatching
            await self._send_heartbeat(socket)
            await trio.sleep(interval)
            if self._awaiting_ack and not self._dispatching:
                raise _Disconnected("Discord stopped answering heartbeats")

    async def _send_heartbeat(self, socket: WebSocket) -> None:
        # The reader reports a close, once it has passed on the events that came before it.
        with contextlib.suppress(SocketClosed):
            await _send(socket, _HEARTBEAT, self._session.sequence if self._session else None)

    async def _handle(self, socket: WebSocket, frame: Frame, dispatch: Dispatch) -> None:
        if frame.op == _DISPATCH:
            await self._dispatch_event(frame, dispatch)
        elif frame.op == _ACK:
            self._awaiting_ack = False
        elif frame.op == _HEARTBEAT:
            await self._send_heartbeat(socket)
        elif frame.op == _RECONNECT:
            raise _Disconnected("Discord asked for a new connection")
        elif frame.op == _INVALID_SESSION:
            if bytes(frame.d) != b"true":
                self._session = None
            raise _Disconnected("Discord ended the session")

    async def _dispatch_event(self, frame: Frame, dispatch: Dispatch) -> None:
        ready = _read(frame.d, Ready) if frame.t == "READY" else None
        self._dispatching = True
        try:
            await dispatch(frame.t or "", frame.d)
        finally:
            self._dispatching = False
        if ready:
            self._session = _Session(ready.session_id, ready.resume_gateway_url)
        if self._session:
            self._session.sequence = frame.s or self._session.sequence
            self._session.failures = 0

    def _error_for(self, code: int) -> Exception:
        if code == _BAD_TOKEN:
            return self._rest.refused_token()
        if code in _FATAL_CLOSE_CODES:
            return UserError(f"{_FATAL_CLOSE_CODES[code]} (Close code {code}.)")
        if code in _ENDS_THE_SESSION:
            self._session = None
        return _Disconnected(f"the connection to Discord closed (code {code})")


async def _heartbeat_interval(socket: WebSocket) -> float:
    with trio.move_on_after(_HELLO_SECONDS):
        return _read(_read(await socket.receive(), Frame).d, Hello).heartbeat_interval / 1000
    raise DiscordError(f"Discord sent no greeting in {_HELLO_SECONDS} s")


async def _send(socket: WebSocket, op: int, data: object) -> None:
    await socket.send(dumps({"op": op, "d": data}).decode())


def _read(body: str | bytes | msgspec.Raw, into: type[T]) -> T:
    try:
        return decode(body, into)
    except ValueError:
        raise DiscordError(f"Discord sent a {into.__name__} that could not be read") from None
