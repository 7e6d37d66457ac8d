"""A Telegram message in the gateway's terms."""

import re
from typing import Literal

from clawtrio.channels.telegram.rich import plain_text
from clawtrio.channels.telegram.wire import Entity, File, Message, Origin, User
from clawtrio.messages import Address, Attachment, Inbound, Quote, Sender

GENERAL_TOPIC = 1

_ADDRESSED_COMMAND = re.compile(r"(/\w+)@(\w+)(?=\s|$)", re.ASCII)


def to_inbound(message: Message, bot: User, account_id: str) -> Inbound | None:
    """None for a service message, such as a member joining, the bot's own, and another bot's command."""
    text, attachments, sender = _text(message), _attachments(message), _sender(message)
    if sender is None or sender.id == str(bot.id) or not (text or attachments):
        return None
    if command := _ADDRESSED_COMMAND.match(text):
        if command[2].lower() != (bot.username or "").lower():
            return None
        text = command[1] + text[command.end() :]

    chat_id, is_dm = str(message.chat.id), message.chat.type == "private"
    thread_id = _thread_id(message)
    in_topic = thread_id is not None and not is_dm
    replied = message.reply_to_message
    if replied and replied.forum_topic_created is not None:
        replied = None  # Every message in a topic "replies" to the one that created the topic.
    replies_to_bot = bool(replied and replied.author and replied.author.id == bot.id)
    return Inbound(
        address=Address("telegram", account_id, chat_id, thread_id),
        message_id=str(message.message_id),
        sender=sender,
        text=text,
        sent_at_ms=message.date * 1000,
        peer_kind="dm" if is_dm else "group",
        peer_id=f"{chat_id}:topic:{thread_id}" if in_topic else chat_id,
        parent_peer_id=chat_id if in_topic else None,
        session_thread_id=thread_id if is_dm else None,
        chat_title=message.chat.title or None,
        mentions_bot=bool(command) or replies_to_bot or _mentions(message, bot),
        quote=_quote(message, replied) if replied else None,
        attachments=attachments,
    )


def _thread_id(message: Message) -> str | None:
    # In a group, a plain chain of replies has a `message_thread_id` too.
    if message.message_thread_id and (message.is_topic_message or message.chat.type == "private"):
        return str(message.message_thread_id)
    return str(GENERAL_TOPIC) if message.chat.is_forum else None


def _sender(message: Message) -> Sender | None:
    # For an anonymous admin or a channel, `from` is a stand-in that all of Telegram shares.
    if chat := message.sender_chat:
        return Sender(str(chat.id), message.author_signature or chat.title, chat.username)
    if user := message.author:
        return Sender(str(user.id), user.name, user.username, is_bot=user.is_bot)
    return None


def _quote(message: Message, replied: Message) -> Quote:
    sender = _sender(replied)
    text = message.quote.text if message.quote else _text(replied)
    files = " ".join(f"[{attachment.kind}]" for attachment in _attachments(replied))
    return Quote(str(replied.message_id), sender.name if sender else "", text or files)


def _written(message: Message) -> tuple[str, tuple[Entity, ...]]:
    return message.text or message.caption, message.entities or message.caption_entities


def _slice(text: str, start: int, end: int | None) -> str:
    """A part of `text`, by the UTF-16 offsets that Telegram counts in."""
    return text.encode("utf-16-le")[2 * start : end and 2 * end].decode("utf-16-le", "replace")


def _mentions(message: Message, bot: User) -> bool:
    text, entities = _written(message)
    handle = f"@{bot.username}".lower()
    return any(
        _slice(text, entity.offset, entity.offset + entity.length).lower().endswith(handle)
        if entity.type in ("mention", "bot_command")
        else entity.user is not None and entity.user.id == bot.id
        for entity in entities
    )


def _text(message: Message) -> str:
    text = _with_hidden_links(*_written(message)) or _described(message)
    if message.forward_origin and (text or _attachments(message)):
        # The label also keeps a forwarded "/reset" from running as a command.
        return f"[Forwarded from {_origin_name(message.forward_origin)}]\n{text}".rstrip()
    return text


def _with_hidden_links(text: str, entities: tuple[Entity, ...]) -> str:
    links = sorted((e.offset + e.length, e.url) for e in entities if e.type == "text_link")
    parts, start = [], 0
    for end, url in links:
        parts.append(f"{_slice(text, start, end)} ({url})")
        start = end
    return "".join(parts) + _slice(text, start, None) if links else text


def _described(message: Message) -> str:
    if message.sticker:
        return f"[Sticker {message.sticker.emoji}]" if message.sticker.emoji else "[Sticker]"
    if place := message.location:
        venue = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"[Location: {venue}{place.latitude:.6f}, {place.longitude:.6f}]"
    if contact := message.contact:
        name = f"{contact.first_name} {contact.last_name}".strip()
        return f"[Contact: {name}, {contact.phone_number}]"
    if poll := message.poll:
        return f"[Poll: {poll.question} {' / '.join(option.text for option in poll.options)}]"
    if checklist := message.checklist:
        return f"[Checklist: {checklist.title}: {' / '.join(task.text for task in checklist.tasks)}]"
    if dice := message.dice:
        return f"[Dice {dice.emoji}: {dice.value}]"
    return plain_text(message.rich_message)


def _origin_name(origin: Origin) -> str:
    if chat := origin.sender_chat or origin.chat:
        return chat.title
    return origin.sender_user.name if origin.sender_user else origin.sender_user_name


def _attachments(message: Message) -> tuple[Attachment, ...]:
    """A message holds one file at most; an animation is repeated as a document."""
    if message.photo:
        return (_attachment("image", max(message.photo, key=lambda size: size.width), "image/jpeg"),)
    if audio := message.voice or message.audio:
        return (_attachment("audio", audio, "audio/ogg" if message.voice else None),)
    if video := message.video or message.video_note or message.animation:
        return (_attachment("video", video, "video/mp4"),)
    if document := message.document:
        is_image = (document.mime_type or "").startswith("image/")
        return (_attachment("image" if is_image else "file", document, None),)
    return ()


def _attachment(
    kind: Literal["image", "audio", "video", "file"], file: File, usual: str | None
) -> Attachment:
    return Attachment(kind, file.file_id, file.mime_type or usual, file.file_name, file.file_size)
