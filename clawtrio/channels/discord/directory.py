"""Where a message was written. Events carry only ids; names are fetched when first needed."""

from typing import NamedTuple

from clawtrio.channels.discord.rest import Rest
from clawtrio.channels.discord.wire import Chat, Guild
from clawtrio.recent import Recent

_MAX_CHATS = 500
_MAX_GUILDS = 100


class Server(NamedTuple):
    name: str
    # Discord makes a role of the bot's name, which people pick by mistake when they mention it.
    bot_roles: tuple[str, ...]


class Place(NamedTuple):
    chat: Chat
    # For a thread, the channel that holds it; otherwise the chat itself.
    room: Chat
    server: Server | None


class Directory:
    """A cache of chats and servers by id."""

    def __init__(self, rest: Rest, bot_id: str) -> None:
        self._rest = rest
        self._bot_id = bot_id
        self._chats: Recent[str, Chat] = Recent(_MAX_CHATS)
        self._servers: Recent[str, Server] = Recent(_MAX_GUILDS)

    async def locate(self, chat_id: str) -> Place | None:
        """None if any part is gone or hidden: access rules need the channel and its server."""
        room = chat = await self._chat(chat_id)
        if chat and chat.is_thread:
            room = await self._chat(chat.parent_id) if chat.parent_id else None
        if not (chat and room):
            return None
        if not chat.guild_id:
            return Place(chat, room, None)
        server = await self._server(chat.guild_id)
        return Place(chat, room, server) if server else None

    def forget(self, chat_or_guild_id: str) -> None:
        self._chats.pop(chat_or_guild_id, None)
        self._servers.pop(chat_or_guild_id, None)

    def forget_guild(self, guild_id: str) -> None:
        for each in [guild_id, *(chat.id for chat in self._chats.values() if chat.guild_id == guild_id)]:
            self.forget(each)

    async def _chat(self, chat_id: str) -> Chat | None:
        if chat := self._chats.get(chat_id) or await self._rest.find(f"/channels/{chat_id}", Chat):
            self._chats[chat_id] = chat
        return chat

    async def _server(self, guild_id: str) -> Server | None:
        if guild_id not in self._servers and (guild := await self._rest.find(f"/guilds/{guild_id}", Guild)):
            own = tuple(role.id for role in guild.roles if role.tags and role.tags.bot_id == self._bot_id)
            self._servers[guild_id] = Server(guild.name, own)
        return self._servers.get(guild_id)
