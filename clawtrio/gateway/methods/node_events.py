"""Handles `node.event`. Events that touch sessions need an entry in `gateway.nodes.allowCommands`."""

import logging
import uuid
from typing import Annotated

import msgspec

from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.methods.runs import ChatSendParams, chat_send
from clawtrio.gateway.nodes.commands import is_allowed_by_config, is_denied
from clawtrio.gateway.nodes.selection import ID_CHARS
from clawtrio.gateway.params import resolve_key
from clawtrio.protocol import ApiError, Name, Shape

log = logging.getLogger(__name__)

_Text = Annotated[str, msgspec.Meta(max_length=20_000)]
_STARTS_TURN = ("voice.transcript", "agent.request")


class _Payload(Shape, frozen=True, kw_only=True):
    session_key: Name | None = None
    text: _Text = ""
    message: _Text = ""
    thinking: str | None = None
    deliver: bool = False
    to: str | None = None


async def handle_event(call: ApiCall, event: str, payload: object) -> None:
    node_id = (call.connection.device_id or "")[:ID_CHARS]
    if event not in (*_STARTS_TURN, "chat.subscribe", "chat.unsubscribe"):
        # Other events are only logged. `exec.*` repeats what a command's caller gets as its result.
        log.debug("The node %s reports %r", node_id, event)
        return
    settings, switch = call.config.gateway.nodes, event.replace("unsubscribe", "subscribe")
    if is_denied(settings, switch) or not is_allowed_by_config(settings, switch):
        raise ApiError(f"Nodes may not use {event}. Add {switch} to gateway.nodes.allowCommands.")
    try:
        fields = msgspec.convert(payload or {}, _Payload)
    except msgspec.ValidationError as error:
        raise ApiError(f"invalid {event} payload: {error}") from None
    key = fields.session_key or (f"node-{call.connection.device_id}" if event == "agent.request" else "main")
    if event not in _STARTS_TURN:
        stored = resolve_key(call.config, key).text
        call.api.nodes.subscriptions.change(call.connection, stored, key, event == "chat.subscribe")
    elif fields.deliver and fields.to:
        raise ApiError("A node cannot choose a recipient. Leave out `to`: the session's last chat is used.")
    else:
        params = ChatSendParams(
            session_key=key,
            message=fields.text or fields.message,
            idempotency_key=f"node-{uuid.uuid4()}",
            thinking=fields.thinking,
            deliver=fields.deliver,
        )
        await chat_send(call, params)
