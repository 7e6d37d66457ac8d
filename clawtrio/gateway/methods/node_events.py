"""A node's events. Those that reach into sessions are off until `gateway.nodes.allowCommands` names them."""

import logging
import uuid
from typing import Annotated

import msgspec

from clawtrio.gateway.api import Call
from clawtrio.gateway.methods.runs import ChatSend, chat_send
from clawtrio.gateway.nodes.commands import is_added, is_denied
from clawtrio.gateway.nodes.selection import ID_CHARS
from clawtrio.gateway.params import resolve_key
from clawtrio.protocol import ApiError, Name, Shape

log = logging.getLogger(__name__)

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
        stored = resolve_key(call.config, key).text
        call.api.nodes.subscriptions.change(call.peer, stored, key, event == "chat.subscribe")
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
