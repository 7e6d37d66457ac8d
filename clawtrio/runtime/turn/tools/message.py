"""The `message` tool. What it sends goes through the outbox, as a reply does."""

from typing import Annotated, Any, Literal

from msgspec import Meta
from msgspec.structs import replace

from clawtrio.messages import Address, Inbound, Sender
from clawtrio.ports import Reacts, SendFailed, SendRefused
from clawtrio.runtime.queue.outbox_worker import OutboxWorkers
from clawtrio.runtime.queue.replies import deliveries
from clawtrio.runtime.queue.transaction import Transaction
from clawtrio.runtime.queue.work_queue import WorkQueue
from clawtrio.runtime.snapshot import Snapshots
from clawtrio.runtime.turn.attachments import attach
from clawtrio.runtime.turn.tools.reach import send_refusal
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError


class Message(Arguments, frozen=True, forbid_unknown_fields=True):
    """Unknown fields are refused: if one named the recipient, ignoring it would send to this chat instead."""

    action: Literal["send", "react"] = "send"
    message: str = ""
    channel: str | None = None
    target: Annotated[str, Meta(description="chat id; default: this chat")] | None = None
    account_id: str | None = None
    thread_id: str | None = None
    reply_to: str | None = None
    media: Annotated[str, Meta(description="path or URL")] | None = None
    as_voice: bool = False
    message_id: str | None = None
    emoji: str | None = None
    remove: bool = False


class Messenger:
    """The `message` tool."""

    def __init__(self, snapshots: Snapshots, queue: WorkQueue, workers: OutboxWorkers) -> None:
        self._snapshots = snapshots
        self._queue = queue
        self._workers = workers
        self.tools: list[Tool[Any]] = [
            Tool("message", "Send to a chat now, or react to a message in this one.", Message, self._run)
        ]

    async def _run(self, context: Context, asked: Message) -> object:
        if asked.action == "react":
            return await self._react(context, asked)
        to = self._address(context, asked)
        if refusal := send_refusal(
            context.config.tools.message, self._snapshots.current.router, context.caller, to
        ):
            raise ToolError(refusal)
        if not (asked.message.strip() or asked.media):
            raise ToolError("Give a message, media or both.")
        files = []
        if asked.media:
            file = await attach(self._snapshots.current, context, asked.media, to)
            files.append(replace(file, as_voice=asked.as_voice))
        await self._queue.transact(
            Transaction.send, deliveries(context.config, to, asked.message, files=files, quote=asked.reply_to)
        )
        return {"status": "queued", "channel": to.channel, "to": to.chat_id}

    def _address(self, context: Context, asked: Message) -> Address:
        here = context.caller.address
        channel = (asked.channel or (here.channel if here else "")).strip().lower()
        same_channel = here is not None and channel == here.channel
        if asked.target:
            account_id = asked.account_id or (here.account_id if here and same_channel else None)
            return self._snapshots.current.address(channel or None, asked.target, account_id, asked.thread_id)
        if not (here and same_channel):
            raise ToolError("Give a target: this turn has no chat on that channel.")
        return replace(here, thread_id=asked.thread_id or here.thread_id)

    async def _react(self, context: Context, asked: Message) -> object:
        here, message_id = context.caller.address, asked.message_id or context.caller.message_id
        worker = self._workers.of(here) if here else None
        if not (here and message_id and asked.emoji and worker and isinstance(worker.channel, Reacts)):
            raise ToolError("A reaction needs an emoji, and a message in this turn's own chat.")
        author = context.caller.senders[-1] if context.caller.senders else Sender(here.chat_id)
        message = Inbound(here, message_id, author, "", 0, "dm", here.chat_id)
        try:
            await worker.channel.react(message, asked.emoji, remove=asked.remove)
        except (SendFailed, SendRefused) as failure:
            raise ToolError(str(failure)) from None
        return {"status": "ok"}
