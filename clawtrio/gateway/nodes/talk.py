"""A node's events. Those that reach into sessions are off until `gateway.nodes.allowCommands` names them."""

import logging
import uuid
from typing import Annotated

import msgspec

from clawtrio.gateway.asking import locate
from clawtrio.gateway.methods.runs import ChatSend, chat_send
from clawtrio.gateway.nodes.commands import is_added, is_denied
from clawtrio.gateway.nodes.naming import ID_CHARS
from clawtrio.gateway.peer import Peer
from clawtrio.gateway.relay import RUN_PREFIX, reply_message
from clawtrio.gateway.state import Call, Gateway
from clawtrio.protocol import ApiError, Event, Name, Shape
from clawtrio.runtime.queue import events

log = logging.getLogger(__name__)

MAX_SUBSCRIPTIONS = 16
_Words = Annotated[str, msgspec.Meta(max_length=20_000)]
_SPEAKING = ("voice.transcript", "agent.request")


class _Said(Shape, frozen=True, kw_only=True):
    session_key: Name | None = None
    text: _Words = ""
    message: _Words = ""
    thinking: str | None = None
    deliver: bool = False
    to: str | None = None


async def hear(call: Call, event: str, payload: object) -> None:
    node_id = (call.peer.device_id or "")[:ID_CHARS]
    if event not in (*_SPEAKING, "chat.subscribe", "chat.unsubscribe"):
        # `exec.*` repeats what the command's caller gets as its result.
        log.debug("The node %s reports %r", node_id, event)
        return
    settings, switch = call.config.gateway.nodes, event.replace("unsubscribe", "subscribe")
    if is_denied(settings, switch) or not is_added(settings, switch):
        raise ApiError(f"Nodes may not use {event}. Add {switch} to gateway.nodes.allowCommands.")
    try:
        said = msgspec.convert(payload or {}, _Said)
    except msgspec.ValidationError as error:
        raise ApiError(f"invalid {event} payload: {error}") from None
    key = said.session_key or (f"node-{call.peer.device_id}" if event == "agent.request" else "main")
    if event not in _SPEAKING:
        call.gateway.shared(Subscriptions).change(call.peer, key, event == "chat.subscribe")
    elif said.deliver and said.to:
        raise ApiError("A node cannot choose a recipient. Leave out `to`: the session's last chat is used.")
    else:
        order = ChatSend(
            session_key=key,
            message=said.text or said.message,
            idempotency_key=f"node-{uuid.uuid4()}",
            thinking=said.thinking,
            deliver=said.deliver,
        )
        await chat_send(call, order)


class Subscriptions:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        # Each session's key as it is stored, and as the node wrote it.
        self._sessions: dict[Peer, dict[str, str]] = {}

    def change(self, peer: Peer, key: str, subscribe: bool) -> None:
        _, stored = locate(self._gateway.config, key)
        if peer not in self._sessions:
            self._sessions[peer] = {}
            self._gateway.nursery.start_soon(self._follow, peer)
        sessions = self._sessions[peer]
        sessions.pop(stored, None)
        if subscribe:
            if len(sessions) >= MAX_SUBSCRIPTIONS:
                raise ApiError(f"A node can follow {MAX_SUBSCRIPTIONS} sessions. Unsubscribe from one.")
            sessions[stored] = key

    async def _follow(self, peer: Peer) -> None:
        def relay(event: events.Event) -> None:
            key = self._sessions[peer].get(event.work.session_key)
            if key and isinstance(event, events.Finished) and event.work.origin != "heartbeat":
                names = {"runId": event.work.id.removeprefix(RUN_PREFIX), "sessionKey": key, "seq": 1}
                peer.send(Event(event="chat", payload=names | _ending(event)))

        with self._gateway.events.listening(relay):
            await peer.left.wait()
        del self._sessions[peer]


def _ending(event: events.Finished) -> dict[str, object]:
    outcome = event.outcome
    if outcome.status == "error":
        return {"state": "error", "errorMessage": outcome.text}
    if outcome.status == "stopped":
        return {"state": "aborted"}
    return {"state": "final", **({"message": reply_message(outcome.text)} if outcome.text else {})}
