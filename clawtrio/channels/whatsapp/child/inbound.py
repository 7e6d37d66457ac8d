"""From neonize's message event to the gateway's `Inbound`."""

import re

from msgspec.structs import replace
from neonize.proto.Neonize_pb2 import Message as MessageEvent
from neonize.proto.waE2E.WAWebProtobufsE2E_pb2 import (
    ContextInfo,
    Message,
    MessageAssociation,
    ProtocolMessage,
    SecretEncryptedMessage,
)
from neonize.utils.jid import JIDToNonAD

from clawtrio.channels.whatsapp.child.content import Content, read_content, text_of, unwrapped
from clawtrio.channels.whatsapp.child.directory import Directory, Seen, is_person, parse_jid
from clawtrio.channels.whatsapp.child.sealed import Sealed
from clawtrio.channels.whatsapp.frames import Received, Start
from clawtrio.messages import Address, Edit, Inbound, Pick, Quote, Reaction, Sender

# Our clock at linking may differ from WhatsApp's.
_CLOCK_TOLERANCE_MS = 300_000
_MAX_MENTIONS = 1100
_MAX_QUOTE = 4000
_MAX_EXCERPT = 300
_MENTION = re.compile(r"@([0-9]+)")
_MAX_EMOJI = 32
# A second copy of a picture or video that has come already.
_COPIES = (
    MessageAssociation.HD_IMAGE_DUAL_UPLOAD,
    MessageAssociation.HD_VIDEO_DUAL_UPLOAD,
    MessageAssociation.HEVC_VIDEO_DUAL_UPLOAD,
    MessageAssociation.MOTION_PHOTO,
)


def translate(event: MessageEvent, start: Start, directory: Directory, sealed: Sealed) -> Received | None:
    """None for whatever must not be answered. Raises ValueError for an edit or vote that cannot be opened."""
    info, source = event.Info, event.Info.MessageSource
    body, about = unwrapped(event.Message)
    link = about.messageAssociation
    if link.associationType in _COPIES or not (empty := _located(event, start, directory)):
        return None
    if body.HasField("placeholderMessage"):
        return Received(empty, source.Sender.Device, is_unreadable=True)
    votes: tuple[bytes, ...] = ()
    if (reaction := body.reactionMessage).key.ID:
        # WhatsApp does not say which reaction was taken back.
        emoji = text_of(reaction.text, _MAX_EMOJI)
        message = replace(empty, event=Reaction(text_of(reaction.key.ID), emoji, removed=not emoji))
    elif poll_id := text_of(body.pollUpdateMessage.pollCreationMessageKey.ID):
        if not directory.is_ours(poll_id):
            return None
        message, votes = replace(empty, event=Pick(poll_id, ())), sealed.open_vote(event)
    elif edit := _edit(event, body, empty.sender.id, sealed):
        if not (content := read_content(edit[1])):
            return None
        message = replace(_filled(empty, content, start, directory), attachments=(), event=Edit(edit[0]))
    elif not event.IsEdit and (content := read_content(body)):
        in_album = link.associationType == MessageAssociation.MEDIA_ALBUM
        album_id = text_of(link.parentMessageKey.ID) if in_album else ""
        message = replace(_filled(empty, content, start, directory), album_id=album_id or None)
        sealed.keep_secret(message.sender.id, message.message_id, about.messageSecret)
        sender = JIDToNonAD(source.Sender)
        chat = sender if source.Chat.Server == "broadcast" else JIDToNonAD(source.Chat)
        seen = Seen(chat, sender, message.text[:_MAX_EXCERPT], content.context.expiration)
        directory.remember(message.peer_id, info.ID, seen)
    else:
        return None
    title = directory.title(message.peer_id) if message.peer_kind == "group" else None
    return Received(replace(message, chat_title=title), source.Sender.Device, votes)


def _located(event: MessageEvent, start: Start, directory: Directory) -> Inbound | None:
    """An empty message of that sender in that chat."""
    info, source = event.Info, event.Info.MessageSource
    if _is_history(event, start) or not is_person(source.Sender):
        return None
    number, _, device = directory.me()
    if source.IsFromMe and (source.Sender.Device == device or directory.is_ours(info.ID)):
        return None
    sender_id = number if source.IsFromMe else directory.person(source.Sender, source.SenderAlt)
    if not (chat_id := _chat_id(event, sender_id, directory)):
        return None
    return Inbound(
        address=Address("whatsapp", start.account_id, chat_id),
        message_id=text_of(info.ID),
        sender=Sender(sender_id, text_of(info.Pushname), is_account_owner=source.IsFromMe),
        text="",
        sent_at_ms=info.Timestamp,
        peer_kind="group" if source.Chat.Server == "g.us" else "dm",
        peer_id=chat_id,
    )


def _filled(empty: Inbound, content: Content, start: Start, directory: Directory) -> Inbound:
    number = directory.me()[0]
    text, mentioned = _with_numbers(content.text, content.context, directory)
    quote = _quote(content.context, directory)
    addressed = bool(quote and quote.is_from_bot)
    if not (start.personal or empty.sender.is_account_owner):
        addressed = addressed or number in mentioned or bool(quote and quote.sender_name == number)
        # A leading mention is removed, so that "@bot /status" is a command.
        text = re.sub(rf"^@{re.escape(number)}\s+(?=\S)", "", text)
    if content.context.isForwarded:
        # The label also keeps a forwarded "/reset" from running as a command.
        text = f"[Forwarded]\n{text}".rstrip()
    attachments = (content.attachment,) if content.attachment else ()
    return replace(empty, text=text, mentions_bot=addressed, quote=quote, attachments=attachments)


def _edit(event: MessageEvent, body: Message, sender_id: str, sealed: Sealed) -> tuple[str, Message] | None:
    """The id of the message that was edited, and what it now says. Newer phones encrypt that again."""
    envelope, source = body.secretEncryptedMessage, event.Info.MessageSource
    if envelope.secretEncType == SecretEncryptedMessage.MESSAGE_EDIT:
        addresses = {f"{each.User}@{each.Server}" for each in (source.Sender, source.SenderAlt) if each.User}
        if number := parse_jid(sender_id):
            addresses.add(f"{number.User}@{number.Server}")
        opened, _ = unwrapped(sealed.open_edit(envelope, sender_id, addresses))
        return text_of(envelope.targetMessageKey.ID), opened.protocolMessage.editedMessage
    if (plain := body.protocolMessage).type == ProtocolMessage.MESSAGE_EDIT:
        return text_of(plain.key.ID), plain.editedMessage
    return None


def _is_history(event: MessageEvent, start: Start) -> bool:
    # A message that we could not decrypt, and that the phone sent again, has the form of history too.
    from_archive = event.HasField("SourceWebMsg") and not event.UnavailableRequestID
    return bool(from_archive or event.Info.Timestamp < start.linked_at_ms - _CLOCK_TOLERANCE_MS)


def _chat_id(event: MessageEvent, sender_id: str, directory: Directory) -> str | None:
    source = event.Info.MessageSource
    chat = source.Chat
    if chat.Server == "g.us":
        return f"{chat.User}@g.us"
    if source.IsFromMe:  # Only notes to oneself: the owner's words to other people are not for the agent.
        is_self = is_person(chat) and directory.person(chat, source.RecipientAlt) == sender_id
        return sender_id if is_self else None
    # What someone sends through a broadcast list shows in the chat with them.
    is_direct = is_person(chat) or (chat.Server == "broadcast" and chat.User != "status")
    return sender_id if is_direct else None


def _with_numbers(text: str, context: ContextInfo, directory: Directory) -> tuple[str, set[str]]:
    """Write each mention as `@+number`, where the text may have a LID. Also say who was mentioned."""
    jids = (parse_jid(text_of(each)) for each in context.mentionedJID[:_MAX_MENTIONS])
    people = {jid.User: directory.person(jid) for jid in jids if jid and is_person(jid)}
    return _MENTION.sub(lambda found: f"@{people.get(found[1], found[1])}", text), set(people.values())


def _quote(context: ContextInfo, directory: Directory) -> Quote | None:
    if not context.stanzaID:
        return None
    author = parse_jid(text_of(context.participant))
    name = directory.person(author) if author and is_person(author) else ""
    message_id = text_of(context.stanzaID)
    quote = Quote(message_id, name, "", is_from_bot=directory.is_ours(message_id))
    if not (quoted := read_content(context.quotedMessage)):
        return quote
    if quoted.attachment and quoted.can_download:
        return replace(quote, text=quoted.text[:_MAX_QUOTE], attachments=(quoted.attachment,))
    kind = f"[{quoted.attachment.kind}] " if quoted.attachment else ""
    return replace(quote, text=f"{kind}{quoted.text}".strip()[:_MAX_QUOTE])
