"""`send`: a message to a chat, with no turn. It goes through the outbox, as a reply does."""

from typing import Literal

import trio

from clawtrio.clock import now_ms
from clawtrio.config import CHANNELS
from clawtrio.conversation import ModelInfo
from clawtrio.errors import UserError
from clawtrio.gateway.asking import locate
from clawtrio.gateway.state import Call, Gateway
from clawtrio.journal import inbox
from clawtrio.journal.records import Delivery, Outcome, Work
from clawtrio.messages import Address, OutboundFile, Rights
from clawtrio.protocol import ApiError, Name, Params, Shape
from clawtrio.runtime.queue.replies import deliveries
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.turn.attachments import MAX_FILES, attach
from clawtrio.runtime.turn.prepare import Preparation
from clawtrio.sessions.entry import SessionEntry
from clawtrio.tools.tool import ToolError

# Clawdbot's clients give up after 10.
WAIT_SECONDS = 8
_NO_MODEL = ModelInfo("", "", "", 0, 0)


class Send(Params, frozen=True, kw_only=True):
    to: Name
    message: str = ""
    idempotency_key: Name
    channel: str | None = None
    account_id: str | None = None
    thread_id: str | None = None
    reply_to_id: str | None = None
    media_url: str | None = None
    media_urls: tuple[str, ...] = ()
    # Whose tool policy and workspace an attachment is fetched with.
    session_key: str | None = None
    gif_playback: bool = False


class Sent(Shape, frozen=True, kw_only=True):
    run_id: str
    # The service's; while the message is queued, the outbox's.
    message_id: str
    channel: str
    chat_id: str
    status: Literal["sent", "queued"]


async def send(call: Call, params: Send) -> Sent:
    hub, run_id = call.hub, params.idempotency_key
    if params.channel and params.channel.strip().lower() not in CHANNELS:
        raise ApiError(f"unsupported channel: {params.channel}")
    to = hub.snapshot.address(params.channel, params.to, params.account_id, params.thread_id)
    agent_id, key = locate(call.config, params.session_key or "main")
    # Two finished rows remember it: that it was queued, and what the service then said.
    queued, settled = (
        Work(f"{step}:{run_id}", agent_id, key, "api", "", rights=Rights(owner=True))
        for step in ("send", "sent")
    )
    if not await hub.journal.run(inbox.outcome, queued.id):
        sources = dict.fromkeys(filter(None, (params.media_url, *params.media_urls)))
        files = await _files(call, queued, list(sources), to)
        outgoing = deliveries(call.config, to, params.message, files=files, quote=params.reply_to_id)
        if not outgoing:
            raise UserError("There is nothing to send. Give a message, media or both.")
        if result := await _deliver(call, queued, outgoing, to):
            await hub.journal.run(inbox.finish, [settled], result, result.ended_at)
    result = await hub.journal.run(inbox.outcome, settled.id)
    if result and result.status == "error":
        raise ApiError(result.text, "UNAVAILABLE")
    latest = result or await hub.outcome(queued.id)
    return Sent(
        run_id=run_id,
        message_id=latest.text,
        channel=to.channel,
        chat_id=to.chat_id,
        status="sent" if result else "queued",
    )


async def _files(call: Call, work: Work, sources: list[str], to: Address) -> list[OutboundFile]:
    if len(sources) > MAX_FILES:
        raise UserError(f"There are too many files. Send at most {MAX_FILES} at once.")
    if not sources:
        return []
    context = Preparation(call.hub, [work], SessionEntry("", 0)).context_for(_NO_MODEL)
    try:
        return [await attach(call.hub, context, source, to) for source in sources]
    except ToolError as error:
        raise UserError(str(error)) from None


class _Receipts:
    """Hands what a sender says of a message to the request that waits for it."""

    def __init__(self, _: Gateway) -> None:
        self.waiting: dict[str, trio.MemorySendChannel[str | None]] = {}

    def hear(self, key: str, message_id: str | None) -> None:
        if channel := self.waiting.pop(key, None):
            channel.send_nowait(message_id)


async def _deliver(call: Call, work: Work, outgoing: list[Delivery], to: Address) -> Outcome | None:
    """None if the service has not taken all of it in time. The outbox then goes on trying."""
    receipts, keys = call.gateway.shared(_Receipts), [delivery.message.key for delivery in outgoing]
    report, reports = trio.open_memory_channel[str | None](len(keys))
    receipts.waiting.update(dict.fromkeys(keys, report))
    if sender := call.hub.sender(to):
        sender.on_settled = receipts.hear
    try:
        if await call.hub.commit(_queue, work, outgoing) and sender:
            with trio.move_on_after(WAIT_SECONDS):
                for _ in keys:
                    if (message_id := await reports.receive()) is None:
                        refusal = f"{to.channel} refused the message: {sender.last_error}"
                        return Outcome("error", refusal, ended_at=now_ms())
                return Outcome("ok", message_id or "", ended_at=now_ms())
    finally:
        for key in keys:
            receipts.waiting.pop(key, None)
    return None


def _queue(tx: Transaction, work: Work, outgoing: list[Delivery]) -> bool:
    if inbox.outcome(tx.db, work.id):
        return False
    inbox.finish(tx.db, [work], Outcome("ok", outgoing[-1].message.key), tx.now)
    tx.send(outgoing)
    return True
