"""`chat.subscribe`: a node gets the last `chat` event of each turn of the sessions that it names."""

import trio

from clawtrio.gateway.connections.connection import ClientConnection
from clawtrio.gateway.connections.relay import RUN_PREFIX, reply_message
from clawtrio.protocol import ApiError, Event
from clawtrio.runtime.queue.events import Event as RuntimeEvent
from clawtrio.runtime.queue.events import Events, Finished

MAX_SUBSCRIPTIONS = 16


class Subscriptions:
    """The sessions that each connected node follows."""

    def __init__(self, events: Events, nursery: trio.Nursery) -> None:
        self._events = events
        self._nursery = nursery
        # Each session's key as it is stored, and as the node wrote it.
        self._sessions: dict[ClientConnection, dict[str, str]] = {}

    def change(self, connection: ClientConnection, stored_key: str, given_key: str, subscribe: bool) -> None:
        if connection not in self._sessions:
            self._sessions[connection] = {}
            self._nursery.start_soon(self._follow, connection)
        sessions = self._sessions[connection]
        sessions.pop(stored_key, None)
        if subscribe:
            if len(sessions) >= MAX_SUBSCRIPTIONS:
                raise ApiError(f"A node can follow {MAX_SUBSCRIPTIONS} sessions. Unsubscribe from one.")
            sessions[stored_key] = given_key

    async def _follow(self, connection: ClientConnection) -> None:
        def relay(event: RuntimeEvent) -> None:
            given_key = self._sessions[connection].get(event.work.session_key)
            if given_key and isinstance(event, Finished) and event.work.origin != "heartbeat":
                names = {"runId": event.work.id.removeprefix(RUN_PREFIX), "sessionKey": given_key, "seq": 1}
                connection.send(Event(event="chat", payload=names | _ending(event)))

        with self._events.listening(relay):
            await connection.closed.wait()
        del self._sessions[connection]


def _ending(event: Finished) -> dict[str, object]:
    outcome = event.outcome
    if outcome.status == "error":
        return {"state": "error", "errorMessage": outcome.text}
    if outcome.status == "stopped":
        return {"state": "aborted"}
    return {"state": "final", **({"message": reply_message(outcome.text)} if outcome.text else {})}
