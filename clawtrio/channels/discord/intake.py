"""From Discord's events to the inbox. Each step can be repeated after a failure."""

import logging
from collections.abc import Mapping, Sequence

from clawtrio.channels.discord.directory import Directory, Place
from clawtrio.channels.discord.history import ReadPositions, missed, with_members
from clawtrio.channels.discord.inbound import from_command, from_message
from clawtrio.channels.discord.rest import Rest
from clawtrio.channels.discord.wire import Interaction, Message, User
from clawtrio.ports import Ingress

log = logging.getLogger(__name__)


class Intake:
    """Turns events into `Inbound`s and commits them, with the read positions as the cursor."""

    def __init__(self, account_id: str, rest: Rest, bot: User, ingress: Ingress, cursor: str | None) -> None:
        self.directory = Directory(rest, bot.id)
        self._positions = ReadPositions(bot.id, cursor)
        self._account_id = account_id
        self._rest = rest
        self._bot = bot
        self._ingress = ingress

    async def message(self, message: Message) -> None:
        # The bot's own message matters only in a new chat, which it gives a read position.
        if message.author.id == self._bot.id and message.channel_id in self._positions:
            return
        if place := await self._locate(message.channel_id):
            await self._accept([message], place)

    async def command(self, command: Interaction) -> None:
        place = await self._locate(command.channel_id)
        if place and (inbound := from_command(command, place, self._account_id)):
            await self._ingress.accept([inbound])

    async def catch_up(self, guild_id: str | None, latest: Mapping[str, int]) -> None:
        """Fetch missed messages in one server, or in direct chats. `latest` has known last message ids."""
        for position in self._positions.of(guild_id):
            if position.chat_id in latest and latest[position.chat_id] <= position.message_id:
                continue
            messages = await missed(self._rest, position)
            if messages and (place := await self._locate(position.chat_id)):
                if guild_id:
                    messages = await with_members(self._rest, guild_id, messages)
                await self._accept(messages, place)

    async def _locate(self, chat_id: str) -> Place | None:
        place = await self.directory.locate(chat_id)
        if place is None:
            log.info("discord/%s: ignored the chat %s, which the bot cannot view", self._account_id, chat_id)
        return place

    async def _accept(self, messages: Sequence[Message], place: Place) -> None:
        translated = (from_message(message, place, self._bot, self._account_id) for message in messages)
        self._positions.advance(place.chat, messages[-1].id)
        await self._ingress.accept([each for each in translated if each], self._positions.as_cursor())
