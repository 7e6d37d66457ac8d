"""From neonize's message event to the gateway's `Inbound`."""

import re

from neonize.proto.Neonize_pb2 import Message as MessageEvent
from neonize.proto.waE2E.WAWebProtobufsE2E_pb2 import ContextInfo
from neonize.utils.jid import JIDToNonAD

from clawtrio.channels.whatsapp.child.content import read_content, text_of
from clawtrio.channels.whatsapp.child.directory import Directory, Seen, is_person, parse_jid
from clawtrio.channels.whatsapp.frames import Received, Start
from clawtrio.messages import Address, Inbound, Quote, Sender

# Our clock at linking may differ from WhatsApp's.
_CLOCK_TOLERANCE_MS = 300_000
_MAX_MENTIONS = 1100
_MAX_QUOTE = 4000
_MAX_EXCERPT = 300
_MENTION = re.compile(r"@([0-9]+)")


def translate(event: MessageEvent, start: Start, directory: Directory) -> Received | None:
    """None for whatever must not be answered."""
    info, source = event.Info, event.Info.MessageSource
    content = read_content(event.Message)
    if not content or event.IsEdit or _is_history(event, start) or not is_person(source.Sender):
        return None
    number, _, device = directory.me()
    if source.IsFromMe and (source.Sender.Device == device or directory.is_ours(info.ID)):
        return None
    sender_id = number if source.IsFromMe else directory.person(source.Sender, source.SenderAlt)
    if not (chat_id := _chat_id(event, sender_id, directory)):
        return None

    in_group = source.Chat.Server == "g.us"
    text, mentioned = _with_numbers(content.text, content.context, directory)
    quote = _quote(content.context, directory)
    if start.personal or source.IsFromMe:
        addressed = bool(quote and directory.is_ours(quote.message_id))
    else:
        addressed = number in mentioned or bool(quote and quote.sender_name == number)
        # A leading mention is removed, so that "@bot /status" is a command.
        text = re.sub(rf"^@{re.escape(number)}\s+(?=\S)", "", text)

    sender = JIDToNonAD(source.Sender)
    chat = sender if source.Chat.Server == "broadcast" else JIDToNonAD(source.Chat)
    directory.remember(chat_id, info.ID, Seen(chat, sender, text[:_MAX_EXCERPT], content.context.expiration))
    message = Inbound(
        address=Address("whatsapp", start.account_id, chat_id),
        message_id=text_of(info.ID),
        sender=Sender(sender_id, text_of(info.Pushname), is_account_owner=source.IsFromMe),
        text=text,
        sent_at_ms=info.Timestamp,
        peer_kind="group" if in_group else "dm",
        peer_id=chat_id,
        chat_title=directory.title(chat_id) if in_group else None,
        mentions_bot=addressed,
        quote=quote,
        attachments=(content.attachment,) if content.attachment else (),
    )
    return Received(message, source.Sender.Device)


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
    text = ""
    if quoted := read_content(context.quotedMessage):
        kind = f"[{quoted.attachment.kind}] " if quoted.attachment else ""
        text = f"{kind}{quoted.text}".strip()[:_MAX_QUOTE]
    name = directory.person(author) if author and is_person(author) else ""
    return Quote(text_of(context.stanzaID), name, text)
