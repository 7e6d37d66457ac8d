"""Who is in a room, whether it is private or encrypted, and which room a chat's id leads to."""

import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import trio
from msgspec import Raw

from clawtrio.channels.matrix.api import ApiError, path, unless_refused
from clawtrio.channels.matrix.client import Client
from clawtrio.channels.matrix.spec import USER_ID, MatrixAccount, room_key, split_chat
from clawtrio.channels.matrix.wire import (
    EMPTY,
    MEGOLM,
    MEMBER,
    Event,
    RoomId,
    Wire,
    membership_of,
    parse,
    parse_each,
    text_in,
)
from clawtrio.ports import SendRefused
from clawtrio.recent import Recent

log = logging.getLogger(__name__)

# A room may ask for its key to be replaced sooner, but not later.
MAX_KEY_MESSAGES = 100
MAX_KEY_SECONDS = 7 * 24 * 3600
MAX_DIRECT_ROOMS_REMEMBERED = 200
_EVENTS_READ_ON_THE_LOOP = 100


class Rotation(NamedTuple):
    messages: int
    seconds: float


class Room(NamedTuple):
    id: str
    name: str = ""
    created_ms: int = 0
    # Display names by user id.
    names: Mapping[str, str] = {}
    # Those who may read what is sent now.
    readers: frozenset[str] = frozenset()
    # The other person, if nobody else has ever been in the room or invited, and nobody can walk in.
    partner: str | None = None
    is_partner_present: bool = False
    # Set in an encrypted room.
    rotation: Rotation | None = None
    # In an encrypted room, only what was written before this time may be in the clear.
    encrypted_since_ms: int = 0
    # It changes whenever someone leaves.
    departures: int = 0


class _Encryption(Wire, frozen=True):
    rotation_period_msgs: int = MAX_KEY_MESSAGES
    rotation_period_ms: int = MAX_KEY_SECONDS * 1000


class _Joined(Wire, frozen=True):
    joined_rooms: tuple[str, ...]


def room_from(room_id: str, own_id: str, state: Sequence[Raw]) -> Room:
    events = parse_each(state, Event)
    settings = {event.type: event for event in events if event.state_key == ""}
    members = {event.state_key: event for event in events if event.type == MEMBER and event.state_key}
    memberships = {user: membership_of(event) for user, event in members.items()}

    def setting(kind: str, key: str) -> str:
        return text_in(settings[kind].content if kind in settings else EMPTY, key)

    history = setting("m.room.history_visibility", "history_visibility")
    is_closed = setting("m.room.join_rules", "join_rule") in ("", "invite", "knock", "private")
    others = [user for user in members if user != own_id]
    is_private = len(others) == 1 and is_closed and history != "world_readable" and len(events) == len(state)
    partner = others[0] if is_private and USER_ID.fullmatch(others[0]) else None
    reading = ("join",) if history == "joined" and not partner else ("join", "invite")
    rotation, encrypted_since_ms = None, 0
    # Emptying this event does not switch encryption off.
    if encryption := settings.get("m.room.encryption"):
        asked = parse(encryption.content, _Encryption) or _Encryption()
        seconds = min(asked.rotation_period_ms, MAX_KEY_SECONDS * 1000) / 1000
        rotation = Rotation(min(asked.rotation_period_msgs, MAX_KEY_MESSAGES), seconds)
        if not text_in(encryption.unsigned, "replaces_state"):
            encrypted_since_ms = encryption.origin_server_ts
    left = (event.event_id for user, event in members.items() if memberships[user] in ("leave", "ban"))
    return Room(
        room_id,
        setting("m.room.name", "name")[:200],
        settings["m.room.create"].origin_server_ts if "m.room.create" in settings else 0,
        {user: text_in(event.content, "displayname")[:200] for user, event in members.items()},
        frozenset(user for user, membership in memberships.items() if membership in reading),
        partner and partner.lower(),
        memberships.get(partner or "") in ("join", "invite"),
        rotation,
        encrypted_since_ms,
        hash(frozenset(left)),
    )


class Directory:
    """Looks rooms up on the homeserver."""

    def __init__(self, client: Client, account: MatrixAccount) -> None:
        self._client = client
        self._account = account
        self._listed = account.listed_rooms()
        # The room that each alias of the config leads to, and the rooms that the config names by id.
        self.aliases: dict[str, str] = {}
        self.named: Collection[str] = self._listed
        self._direct: Recent[str, str] = Recent(MAX_DIRECT_ROOMS_REMEMBERED)
        self._finding = trio.Lock()

    async def room(self, room_id: str) -> Room:
        """As it is now."""
        state = await self._client.call("GET", path("rooms", room_id, "state"), list[Raw])
        if len(state) > _EVENTS_READ_ON_THE_LOOP:
            room = await trio.to_thread.run_sync(room_from, room_id, self._client.user_id, state)
        else:
            room = room_from(room_id, self._client.user_id, state)
        return room._replace(partner=None) if self.is_listed(room_id) else room

    def is_listed(self, room_id: str) -> bool:
        return room_id in self.named or self._listed_alias(room_id) is not None

    def title(self, room_id: str, name: str) -> str | None:
        """Only an alias that we have looked up starts with `#`, since the access rules go by that."""
        return self._listed_alias(room_id) or name.lstrip("# ") or None

    def _listed_alias(self, room_id: str) -> str | None:
        return next((key for key, to in self.aliases.items() if to == room_id and key in self._listed), None)

    async def look_up_aliases(self, known: Mapping[str, str]) -> None:
        """`known` stands in where an alias's homeserver is away."""
        found = {}
        for alias in {*self._listed, *map(room_key, self._account.auto_join_allowlist)}:
            if alias.startswith("#"):
                try:
                    found[alias] = await self._room_id_of(alias)
                except ApiError as error:
                    if error.is_transient and alias not in known:
                        raise ApiError(f"{alias} cannot be looked up. {error}") from None
                    if error.is_transient:
                        found[alias] = known[alias]
                    else:
                        log.warning("The Matrix room %s was not found. %s", alias, error)
        self.aliases = found

    def forget_direct_rooms(self) -> None:
        self._direct.clear()

    async def room_of(self, chat_id: str) -> Room:
        """Where to send. A person's chat is always a room that is theirs alone, if need be a new one."""
        person, room_id = split_chat(chat_id)
        if person:
            if room := await self._private(person, room_id):
                return room
            async with self._finding:
                return await self._direct_room(person)
        if chat_id.startswith("#"):
            return await self.room(await self._room_id_of(chat_id))
        if not chat_id.startswith("!"):
            raise SendRefused(f"{chat_id!r} is no Matrix chat. Give @user:server, #alias:server or !room.")
        if chat_id.islower():  # Session keys hold ids in lower case.
            chat_id = next((each for each in await self._joined() if each.lower() == chat_id), chat_id)
        return await self.room(chat_id)

    async def _private(self, person: str, room_id: str | None) -> Room | None:
        with unless_refused():
            room = await self.room(room_id) if room_id else None
            if room and room.partner == person and room.is_partner_present:
                # After we have left, the homeserver shows the room as it was then.
                return room if self._client.user_id in room.readers else None
        return None

    async def _direct_room(self, person: str) -> Room:
        """The choice depends on the homeserver alone, so a send that is repeated goes to the same room."""
        if room := await self._private(person, self._direct.get(person)):
            return room
        rooms = [room for each in await self._joined() if (room := await self._private(person, each))]
        encrypts = self._account.encryption
        if rooms:
            room = max(rooms, key=lambda each: (bool(each.rotation) == encrypts, each.created_ms))
        else:
            body: dict[str, Any] = {"is_direct": True, "preset": "trusted_private_chat", "invite": [person]}
            if encrypts:
                body["initial_state"] = [{"type": "m.room.encryption", "content": {"algorithm": MEGOLM}}]
            # Some homeservers would invite a user who does not exist.
            await self._check_exists(person)
            room = await self.room(
                (await self._client.call("POST", path("createRoom"), RoomId, body)).room_id
            )
        self._direct[person] = room.id
        return room

    async def _check_exists(self, person: str) -> None:
        try:
            await self._client.call("GET", path("profile", person), Wire)
        except ApiError as error:
            if error.is_transient:
                raise
            if error.status == 404:
                raise SendRefused(f"There is no Matrix user {person}.") from None

    async def _joined(self) -> tuple[str, ...]:
        return (await self._client.call("GET", path("joined_rooms"), _Joined)).joined_rooms

    async def _room_id_of(self, alias: str) -> str:
        return (await self._client.call("GET", path("directory", "room", alias), RoomId)).room_id
