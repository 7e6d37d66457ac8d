"""Discord queues nothing for an absent bot, so we note how far each chat was read and ask for the rest."""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from clawtrio.channels.discord.rest import Rest
from clawtrio.channels.discord.wire import Chat, Member, Message, Snowflake
from clawtrio.clock import now_ms
from clawtrio.jsonio import decode, encode
from clawtrio.recent import Recent

MAX_CHATS_OF_A_KIND = 100
_PAGE = 100
_MAX_PAGES = 5


class ReadPosition(msgspec.Struct, frozen=True, array_like=True):
    chat_id: Snowflake
    guild_id: Snowflake | None
    message_id: int


class _Cursor(msgspec.Struct, frozen=True):
    bot_id: str
    marks: list[ReadPosition]
    unknown_after: int | None = None
    listening_at_ms: int | None = None


class Missed(NamedTuple):
    # Oldest first.
    messages: list[Message]
    # False if there are older ones too.
    is_whole: bool


class ReadPositions:
    """The last message read in each recent chat. Busy servers cannot crowd out direct chats."""

    def __init__(self, bot_id: str, cursor: str | None) -> None:
        self._bot_id = bot_id
        self._direct: Recent[str, ReadPosition] = Recent(MAX_CHATS_OF_A_KIND)
        self._in_guilds: Recent[str, ReadPosition] = Recent(MAX_CHATS_OF_A_KIND)
        # In a chat with no position, no message after this id has been read. What came before the first
        # message that we read is left alone, since another program may have answered it.
        self.unknown_after: int | None = None
        # When the cursor that we started from was stored.
        self.listening_at_ms: int | None = None
        with contextlib.suppress(msgspec.DecodeError):
            stored = decode(cursor or "", _Cursor)
            # Another bot's cursor is ignored: after a change of token, its backlog must not be answered.
            if stored.bot_id == bot_id:
                for position in stored.marks:
                    self._kind(position.guild_id)[position.chat_id] = position
                newest = max((position.message_id for position in stored.marks), default=None)
                self.unknown_after = stored.unknown_after or newest
                self.listening_at_ms = stored.listening_at_ms

    def __contains__(self, chat_id: str) -> bool:
        return chat_id in self._direct or chat_id in self._in_guilds

    def of(self, guild_id: str | None) -> list[ReadPosition]:
        return [position for position in self._kind(guild_id).values() if position.guild_id == guild_id]

    def unknown_in(self, guild_id: str, latest: Mapping[str, int], joined_id: int) -> list[ReadPosition]:
        """The server's chats that have no position, and a message newer than any read there. Newest first."""
        if self.unknown_after is None:
            return []
        after = max(self.unknown_after, joined_id)
        newest_read = max([after, *(position.message_id for position in self.of(guild_id))])
        active = [chat_id for chat_id, last in latest.items() if last > newest_read and chat_id not in self]
        return [
            ReadPosition(each, guild_id, after) for each in sorted(active, key=lambda each: -latest[each])
        ]

    def advance(self, chat: Chat, message_id: str) -> None:
        marks = self._kind(chat.guild_id)
        self.unknown_after = self.unknown_after or int(message_id)
        if chat.id not in marks and len(marks) == MAX_CHATS_OF_A_KIND:  # The oldest is about to be forgotten.
            self.unknown_after = max(self.unknown_after, next(iter(marks.values())).message_id)
        before = marks[chat.id].message_id if chat.id in marks else 0
        marks[chat.id] = ReadPosition(chat.id, chat.guild_id, max(before, int(message_id)))

    def as_cursor(self) -> str:
        marks = [*self._direct.values(), *self._in_guilds.values()]
        return encode(_Cursor(self._bot_id, marks, self.unknown_after, now_ms())).decode()

    def _kind(self, guild_id: str | None) -> Recent[str, ReadPosition]:
        return self._in_guilds if guild_id else self._direct


async def missed(rest: Rest, position: ReadPosition, before: str | None = None) -> Missed:
    """The messages after `position`, and before the id `before`. Of too many, the newest are kept."""
    path = f"/channels/{position.chat_id}/messages?limit={_PAGE}"
    first = await _page(rest, f"{path}&after={position.message_id}")
    earlier = [message for message in first if not before or int(message.id) < int(before)]
    if len(earlier) < _PAGE:
        return Missed(earlier, True)
    found: list[Message] = []
    for _ in range(_MAX_PAGES):
        end = found[0].id if found else before
        page = await _page(rest, f"{path}&before={end}" if end else path)
        newer = [message for message in page if int(message.id) > position.message_id]
        found = newer + found
        if len(newer) < _PAGE:
            return Missed(found, True)
    return Missed(found, found[0].id == first[0].id)


async def with_members(rest: Rest, guild_id: str, messages: list[Message]) -> list[Message]:
    """Adds each author's roles, which bindings match and which Discord leaves out of history."""
    members = {
        user_id: await rest.find(f"/guilds/{guild_id}/members/{user_id}", Member)
        for user_id in {message.author.id for message in messages if not message.webhook_id}
    }
    return [msgspec.structs.replace(message, member=members.get(message.author.id)) for message in messages]


async def _page(rest: Rest, path: str) -> list[Message]:
    return sorted(await rest.find(path, list[Message]) or (), key=lambda message: int(message.id))
