"""A Slack message or slash command in the gateway's terms."""

from collections.abc import Collection, Mapping

from clawtrio.channels.slack.formatting import as_text, mentions, unnamed, without_leading_mention
from clawtrio.channels.slack.wire import TIMESTAMP, Chat, File, Identity, Message
from clawtrio.messages import Address, Attachment, Inbound, PeerKind, Quote, Sender

# The others are edits, deletions and notices such as a member joining.
_WRITTEN = (None, "file_share", "thread_broadcast", "me_message", "bot_message")
_SLACKBOT = "USLACKBOT"
_MAX_NAMES = 20


def is_wanted(message: Message, bot: Identity) -> bool:
    """Written by someone other than the bot."""
    return (
        message.subtype in _WRITTEN
        and TIMESTAMP.fullmatch(message.ts) is not None
        and (message.user or message.bot_id) not in (None, bot.user_id)
        and not (message.bot_id and message.bot_id == bot.bot_id)
    )


def thread_of(message: Message) -> str | None:
    """A thread's first message carries the thread's id too, but is not in it."""
    return message.thread_ts if message.thread_ts != message.ts else None


def names_needed(*messages: Message | None) -> list[str]:
    authors = [f"@{message.user}" for message in messages if message and message.user]
    mentioned = [name for message in messages if message for name in unnamed(message.text or "")]
    return [*authors, *mentioned][:_MAX_NAMES]


def command_text(command: str, text: str, menu: Collection[str]) -> str:
    """Slack keeps names such as /status for itself, so `/clawd status` stands for them."""
    words = text.split()
    if command.removeprefix("/") in menu:
        return f"{command} {text}".strip()
    if not words:
        return "/help"
    return f"/{text.strip()}" if words[0].lower() in menu else text


def to_inbound(
    message: Message,
    chat: Chat,
    first_in_thread: Message | None,
    names: Mapping[str, str],
    bot: Identity,
    account_id: str,
) -> Inbound | None:
    written, sender, thread = message.text or "", _sender(message, names), thread_of(message)
    text = _text(message, without_leading_mention(written, bot.user_id), names)
    attachments = tuple(_attachment(file) for file in message.files if not file.is_external)
    quote = _shared(message, names) or (_quote(first_in_thread, names) if first_in_thread else None)
    if not (text or attachments or quote):
        return None
    kind: PeerKind = "dm" if chat.is_im else "group" if chat.is_mpim else "channel"
    return Inbound(
        address=Address("slack", account_id, chat.id, thread),
        message_id=message.ts,
        sender=sender,
        text=text,
        sent_at_ms=int(message.ts.replace(".", "")) // 1000,
        peer_kind=kind,
        peer_id=sender.id if chat.is_im else chat.id,
        session_thread_id=thread,
        team_id=bot.team_id,
        chat_title=chat.name,
        mentions_bot=mentions(written, bot.user_id) or message.parent_user_id == bot.user_id,
        quote=quote,
        attachments=attachments,
    )


def _sender(message: Message, names: Mapping[str, str]) -> Sender:
    sender_id = message.user or message.bot_id or ""
    name = names.get(f"@{sender_id}") or message.username or sender_id
    return Sender(sender_id, name, is_bot=bool(message.bot_id) or sender_id == _SLACKBOT)


def _text(message: Message, written: str, names: Mapping[str, str]) -> str:
    if message.bot_id and not written:
        written = "\n".join(card.text or card.fallback or "" for card in message.attachments)
    elsewhere = [f"[File: {file.name} ({file.url_private})]" for file in message.files if file.is_external]
    return "\n".join([as_text(written, names), *elsewhere]).strip()


def _shared(message: Message, names: Mapping[str, str]) -> Quote | None:
    for card in message.attachments:
        if (card.is_share or card.is_msg_unfurl) and card.text:
            return Quote(str(card.ts or ""), card.author_name or "", as_text(card.text, names))
    return None


def _quote(first: Message, names: Mapping[str, str]) -> Quote:
    files = " ".join(f"[{_attachment(file).kind}]" for file in first.files)
    return Quote(first.ts, _sender(first, names).name, _text(first, first.text or "", names) or files)


def _attachment(file: File) -> Attachment:
    # Slack may label a voice clip video/mp4 or video/webm.
    if file.subtype == "slack_audio":
        return Attachment("audio", file.id, file.mimetype, file.name, file.size)
    match (file.mimetype or "").partition("/")[0]:
        case "image" | "audio" | "video" as kind:
            return Attachment(kind, file.id, file.mimetype, file.name, file.size)
        case _:
            return Attachment("file", file.id, file.mimetype, file.name, file.size)
