"""The DevTools protocol over one pipe or WebSocket: commands, their replies, and events."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.tools.replies import PendingReplies
from clawtrio.tools.tool import ToolError

MAX_MESSAGE_BYTES = 32 * 1024 * 1024
MAX_UNSENT = 1000

T = TypeVar("T")
Json = dict[str, Any]
_EMPTY = msgspec.Raw(b"{}")


class Rejected(ToolError):
    """The browser answered a command with an error."""


class Wire(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    pass


class _Error(Wire, frozen=True):
    message: str = ""


class Message(Wire, frozen=True):
    """A reply or an event. Bodies stay undecoded: most events are ignored, and a page's tree is large."""

    id: int | None = None
    session_id: str | None = None
    method: str | None = None
    params: msgspec.Raw = _EMPTY
    result: msgspec.Raw = _EMPTY
    error: _Error | None = None

    def details(self) -> Json:
        return jsonio.loads_object(self.params)


class Transport(Protocol):
    """Carries whole messages, and raises once the browser is gone."""

    async def send(self, message: str, /) -> None: ...

    async def receive(self) -> str | bytes: ...


class Connection:
    """The connection to one browser, which all its sessions share."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._replies: PendingReplies[Message] = PendingReplies()
        # One task writes, so that a cancelled call never leaves half a frame.
        self._outgoing, self._unsent = trio.open_memory_channel[str](MAX_UNSENT)
        self.on_event: Callable[[Message], None] = lambda event: None

    async def call(self, session: str | None, method: str, params: Json) -> msgspec.Raw:
        with self._replies.expect() as (number, future):
            await self._outgoing.send(_encode(number, session, method, params))
            reply = await future.get()
        if reply.error:
            raise Rejected(f"The browser said: {reply.error.message[:300]}")
        return reply.result

    def post(self, session: str | None, method: str, params: Json) -> None:
        """A command whose reply does not matter. A browser that has stopped reading ends the connection."""
        self._outgoing.send_nowait(_encode(0, session, method, params))

    async def read(self) -> None:
        while True:
            data = await self._transport.receive()
            message = jsonio.decode(data, Message)
            if message.method:
                self.on_event(message)
            else:
                self._replies.deliver(message.id, message)

    async def write(self) -> None:
        async for message in self._unsent:
            await self._transport.send(message)

    def end(self) -> None:
        self._replies.end("The browser has stopped, and its tabs are gone. The next call starts it again.")


class Session(msgspec.Struct, frozen=True):
    """Speaks to one page or frame or, with no id, to the browser."""

    connection: Connection
    id: str | None = None

    async def __call__(self, method: str, /, **params: object) -> Json:
        return jsonio.loads_object(await self.raw(method, **params))

    async def raw(self, method: str, /, **params: object) -> msgspec.Raw:
        return await self.connection.call(self.id, method, params)

    def post(self, method: str, /, **params: object) -> None:
        self.connection.post(self.id, method, params)

    async def attach(self, target_id: str) -> "Session":
        attached = await Session(self.connection)("Target.attachToTarget", targetId=target_id, flatten=True)
        return Session(self.connection, attached["sessionId"])

    async def script(self, method: str, /, **params: object) -> Any:
        """Run JavaScript with a method of `Runtime`, and give its value."""
        reply = await self(f"Runtime.{method}", awaitPromise=True, returnByValue=True, **params)
        if thrown := reply.get("exceptionDetails"):
            exception = thrown.get("exception", {})
            said = exception.get("description") or exception.get("value") or thrown["text"]
            raise ToolError(str(said).partition("\n    at ")[0][:1000])
        return reply["result"].get("value")


@asynccontextmanager
async def open_cdp(transport: Transport) -> AsyncIterator[Session]:
    """Losing the connection cancels the block, and raises the transport's error."""
    async with trio.open_nursery() as nursery:
        connection = Connection(transport)
        nursery.start_soon(connection.read)
        nursery.start_soon(connection.write)
        try:
            yield Session(connection)
        finally:
            connection.end()
        nursery.cancel_scope.cancel()


def _encode(number: int, session: str | None, method: str, params: Json) -> str:
    command = {"id": number, "method": method, "params": {k: v for k, v in params.items() if v is not None}}
    return jsonio.dumps({**command, "sessionId": session} if session else command).decode()
