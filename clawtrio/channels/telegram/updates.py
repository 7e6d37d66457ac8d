"""From an update to what the gateway takes: messages, and events on earlier ones.

Telegram leaves the topic out of a reaction, and the chat out of a vote. Those come from the gateway's
record of what the bot sent, and without that record the event is dropped.
"""

import re

from msgspec.structs import replace

from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.channels.telegram.inbound import as_sender, located, poll_name, thread_of, to_inbound
from clawtrio.channels.telegram.wire import Chat, Message, ReactionChange, Tap, Update, User, Vote
from clawtrio.clock import now_ms
from clawtrio.messages import Edit, Inbound, Pick, Reaction, Sender, Sent
from clawtrio.ports import Ingress
from clawtrio.recent import Recent

MAX_REMEMBERED = 500
_POSITION = re.compile("[0-9]{1,3}")


class Translator:
    """Lasts for one run of the poller, so a page that was not committed is read afresh by the next."""

    def __init__(self, api: BotApi, bot: User, account_id: str, ingress: Ingress) -> None:
        self._api = api
        self._bot = bot
        self._account_id = account_id
        self._ingress = ingress
        # A hash of each of people's latest messages, by chat and message id.
        self._seen: Recent[tuple[int, int], int] = Recent(MAX_REMEMBERED)

    async def read(self, update: Update) -> list[Inbound]:
        """Raises ApiError."""
        if message := update.message or update.channel_post:
            found = [await self._message(message)]
        elif message := update.edited_message or update.edited_channel_post:
            found = [await self._edit(message, update.update_id)]
        elif update.message_reaction:
            return await self._reaction(update.message_reaction, update.update_id)
        elif update.callback_query:
            found = [await self._tap(update.callback_query)]
        else:
            found = [await self._vote(update.poll_answer, update.update_id)] if update.poll_answer else []
        return [each for each in found if each]

    async def _message(self, message: Message) -> Inbound | None:
        if not (inbound := to_inbound(message, self._bot, self._account_id)):
            return None
        # A file's `ref` can differ each time that Telegram names it.
        content = hash((inbound.text, *((each.kind, each.size) for each in inbound.attachments)))
        self._seen[message.chat.id, message.message_id] = content
        # A channel's posts name no author, not even the bot's.
        quote = inbound.quote
        if (
            quote
            and inbound.sender.is_channel
            and await self._ingress.sent(quote.message_id, inbound.peer_id)
        ):
            return replace(inbound, mentions_bot=True, quote=replace(quote, is_from_bot=True))
        return inbound

    async def _edit(self, message: Message, update_id: int) -> Inbound | None:
        """Telegram also reports as an edit a location that moves, a ticked task, and a first reaction."""
        if not message.edit_date or message.location or message.checklist or message.poll:
            return None
        key = (message.chat.id, message.message_id)
        before = self._seen.get(key)
        if not (inbound := await self._message(message)) or self._seen[key] == before:
            return None
        return replace(
            inbound,
            message_id=f"edit:{message.message_id}:{update_id}",
            sent_at_ms=message.edit_date * 1000,
            album_id=None,
            event=Edit(inbound.message_id),
        )

    async def _reaction(self, change: ReactionChange, update_id: int) -> list[Inbound]:
        chat, sender = change.chat, as_sender(change.user, change.actor_chat)
        if not sender:
            return []
        target, sent = await self._find_sent(chat, change.message_id)
        if not sent:
            return []
        name = f"reaction:{change.message_id}:{update_id}"
        old, new = change.old_reaction, change.new_reaction
        changes = [(each, True) for each in old if each not in new]
        changes += [(each, False) for each in new if each not in old]
        place = self._place_of(sent, chat, sender, name, change.date)
        return [
            replace(
                place, message_id=f"{name}:{n}", event=Reaction(target, each.emoji or f":{each.type}:", gone)
            )
            for n, (each, gone) in enumerate(changes)
        ]

    async def _tap(self, tap: Tap) -> Inbound | None:
        message, sender = tap.message, as_sender(tap.user)
        if not (message and sender and _POSITION.fullmatch(tap.data)):
            return None
        target, sent = await self._find_sent(message.chat, message.message_id)
        name, now = f"tap:{tap.id}", now_ms() // 1000
        if sent:
            place = self._place_of(sent, message.chat, sender, name, now)
        elif message.date:
            place = located(self._account_id, message.chat, thread_of(message), sender, name, now)
        else:
            return None
        return replace(place, event=Pick(target, (int(tap.data),)))

    async def _vote(self, vote: Vote, update_id: int) -> Inbound | None:
        target, sender = poll_name(vote.poll_id), as_sender(vote.user, vote.voter_chat)
        if not (sender and (sent := await self._ingress.sent(target))):
            return None
        chat = await self._chat(sent.address.chat_id)
        # Whoever is forwarded a poll can vote in it, but is not in the direct chat that it was sent to.
        if not chat or (chat.type == "private" and str(chat.id) != sender.id):
            return None
        place = self._place_of(sent, chat, sender, f"vote:{vote.poll_id}:{update_id}", now_ms() // 1000)
        return replace(place, event=Pick(target, vote.option_ids))

    def _place_of(self, sent: Sent, chat: Chat, sender: Sender, event_id: str, date: int) -> Inbound:
        """The address keeps the id that was written to, such as a group's old one: the record is under it."""
        place = located(self._account_id, chat, sent.address.thread_id, sender, event_id, date)
        return replace(place, address=replace(place.address, chat_id=sent.address.chat_id))

    async def _find_sent(self, chat: Chat, number: int) -> tuple[str, Sent | None]:
        """The id that `send` returned for a message, and its record if it has one."""
        if sent := await self._ingress.sent(str(number), str(chat.id)):
            return str(number), sent
        if chat.type != "supergroup":
            return str(number), None
        # It may have been addressed to the group that this supergroup once was.
        sent = await self._ingress.sent(moved := f"{number}@{chat.id}")
        return (moved if sent else str(number)), sent

    async def _chat(self, chat_id: str) -> Chat | None:
        """None if the bot is no longer in it. Only Telegram knows whether a group is a forum."""
        if chat_id.isdecimal():
            return Chat(int(chat_id), "private")
        try:
            return await self._api.call("getChat", {"chat_id": chat_id}, Chat)
        except ApiError as error:
            if error.code not in (400, 403):
                raise
            moved_to = error.migrate_to_chat_id
            return await self._chat(str(moved_to)) if moved_to and str(moved_to) != chat_id else None
