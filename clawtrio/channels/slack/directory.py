"""What Slack's events give only by id: people and chats."""

import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, TypeVar

import trio

from clawtrio.channels.slack.api import ApiError, WebApi
from clawtrio.channels.slack.wire import Chat, ChatInfo, UserInfo
from clawtrio.recent import Recent

log = logging.getLogger(__name__)

T = TypeVar("T")

# Access rules may go by a channel's name, so a renaming has to show before long.
FRESH_SECONDS = 600
# Slack sends an event again unless it is acknowledged within three seconds.
NAMES_SECONDS = 2
_MAX_PEOPLE = 500
_MAX_CHATS = 200


class _Cache(Generic[T]):
    """Lookups that expire. A permanent error is cached as None, and a transient one is raised."""

    def __init__(self, size: int, fetch: Callable[[str], Awaitable[T | None]]) -> None:
        self._fetch = fetch
        self._entries: Recent[str, tuple[float, T | None]] = Recent(size)

    async def get(self, key: str, *, again: bool = False) -> T | None:
        entry = self._entries.pop(key, None)
        if again or entry is None or entry[0] < trio.current_time():
            try:
                found = await self._fetch(key)
            except ApiError as error:
                if error.is_transient:
                    raise
                log.log(logging.WARNING if error.code == "missing_scope" else logging.DEBUG, "%s", error)
                found = None
            entry = (trio.current_time() + FRESH_SECONDS, found)
        self._entries[key] = entry
        return entry[1]


class Directory:
    """Looks up and caches names and chats."""

    def __init__(self, api: WebApi) -> None:
        self._api = api
        self._people = _Cache(_MAX_PEOPLE, self._fetch_name)
        self._chats = _Cache(_MAX_CHATS, self._fetch_chat)
        self._direct_chats: dict[str, str] = {}

    async def chat(self, chat_id: str) -> Chat | None:
        """None unless the bot is in it. It may have been invited just now, so that is not remembered."""
        known = await self._chats.get(chat_id)
        if not (known and known.is_member):
            known = await self._chats.get(chat_id, again=True)
        return known if known and known.is_member else None

    async def direct_chat(self, user_id: str) -> str:
        """Opens the bot's chat with this person, if there is none."""
        if user_id not in self._direct_chats:
            opened = await self._api.call("conversations.open", ChatInfo, users=user_id)
            if len(self._direct_chats) >= _MAX_CHATS:
                self._direct_chats.clear()
            self._direct_chats[user_id] = opened.channel.id
        return self._direct_chats[user_id]

    async def names(self, references: Iterable[str]) -> dict[str, str]:
        """For each `@U…` and `#C…`, as far as Slack answers in time."""
        names = {}
        with trio.move_on_after(NAMES_SECONDS):
            for reference in references:
                try:
                    if name := await self._name(reference):
                        names[reference] = name
                except ApiError as error:
                    log.debug("%s", error)
        return names

    async def _name(self, reference: str) -> str | None:
        if reference.startswith("@"):
            return await self._people.get(reference[1:])
        chat = await self._chats.get(reference[1:])
        # A private channel's name is withheld: anyone could learn it by writing its id.
        return chat.name if chat and not chat.is_private else None

    async def _fetch_name(self, user_id: str) -> str:
        user = (await self._api.call("users.info", UserInfo, user=user_id)).user
        return user.profile.display_name or user.profile.real_name or user.name

    async def _fetch_chat(self, chat_id: str) -> Chat:
        return (await self._api.call("conversations.info", ChatInfo, channel=chat_id)).channel
