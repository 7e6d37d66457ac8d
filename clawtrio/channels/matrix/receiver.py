"""The sync loop of one account.

A sync with a new token acknowledges the last: the homeserver then deletes the keys that it held. Events of
rooms stay, and can be read again from any token. So each sync is taken in this order:

1. Its keys, and the Olm ratchets that they advanced, are committed to the key store together.
   A crash before this leaves nothing changed, and the same keys come again.
2. Its messages are decrypted, which advances nothing.
   A crash here repeats the sync. Keys that were stored already are recognised, and skipped.
3. The messages and the `Position` are committed to the journal together. The position holds the token, the
   open invitations and the ids of the messages that still wait for a key.
   A long gap is committed in parts with no position. A crash repeats those, and the journal knows their ids.
4. The next sync acknowledges. A crash from here on leaves every message accepted, or listed as waiting.

A sync that brings no message writes nothing to the journal, and one that brings no key costs the key store
no fsync. After a restart, the stored token may thus be older than the last, which only repeats such syncs.

A restored backup has an older token still, and a journal that knows nothing of the messages since. Those that
precede our own last message in their room count as answered.
"""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import trio
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.channels.matrix import timeline
from clawtrio.channels.matrix.api import ApiError, path, unless_refused
from clawtrio.channels.matrix.client import Client
from clawtrio.channels.matrix.inbound import Reader, may_be_a_message
from clawtrio.channels.matrix.invitations import Invitation, Invitations, Stranger
from clawtrio.channels.matrix.rooms import Directory, Room
from clawtrio.channels.matrix.spec import MatrixAccount
from clawtrio.channels.matrix.store import Store
from clawtrio.channels.matrix.wire import (
    MEMBER,
    Event,
    JoinedRoom,
    NoKey,
    NotEncrypted,
    Relation,
    Sync,
    is_marked_automated,
    parse,
    parse_each,
    relation_of,
    unsigned_of,
)
from clawtrio.messages import Inbound
from clawtrio.ports import Ingress
from clawtrio.recent import Recent

if TYPE_CHECKING:
    from clawtrio.channels.matrix.megolm import Megolm


POLL_SECONDS = 30
TIMELINE_EVENTS = 20
MAX_UNCOMMITTED = 100
MAX_WAITING = 200
MAX_ROOMS_REMEMBERED = 16
_NOTHING = {"not_types": ["*"]}


class Waiting(msgspec.Struct, frozen=True, array_like=True):
    """A message whose key has not come. The homeserver keeps its content."""

    room_id: str
    event_id: str
    session_id: str


class Position(msgspec.Struct, frozen=True, omit_defaults=True):
    """The account's cursor."""

    user_id: str
    since: str | None = None
    waiting: tuple[Waiting, ...] = ()
    invitations: dict[str, Invitation] = msgspec.field(default_factory=dict)
    aliases: dict[str, str] = msgspec.field(default_factory=dict)
    strangers: dict[str, Stranger] = msgspec.field(default_factory=dict)
    # The last restore of a backup that has been caught up with.
    restored_at_ms: int | None = None


class Parts(NamedTuple):
    """What an account keeps from one connection to the next."""

    account_id: str
    account: MatrixAccount
    client: Client
    store: Store
    directory: Directory
    # When to give up on each waiting message, by Trio's clock. A restart gives it the whole time again.
    deadlines: dict[Waiting, float]


class Receiver:
    """One connection. After any failure, a new one starts from the stored position."""

    def __init__(self, parts: Parts, megolm: "Megolm | None", ingress: Ingress) -> None:
        account_id, self._account, self._client, self._store, self._directory, self._deadlines = parts
        self._megolm = megolm
        self._ingress = ingress
        self._reader = Reader(self._client, account_id, self._account, self._directory, megolm)
        self._invitations = Invitations(self._client, account_id, self._account, self._directory, ingress)
        self._rooms: Recent[str, Room] = Recent(MAX_ROOMS_REMEMBERED)
        self._messages: list[Inbound] = []
        self._has_news = False
        # The time of a restore, until the sync has caught up with it.
        self._restored_at_ms: int | None = None

    async def run(self) -> None:
        stored = parse(await self._ingress.cursor() or "", Position)
        if not stored or stored.user_id != self._client.user_id:
            stored = Position(self._client.user_id)
        waiting = {each: self._deadlines.get(each) or self._new_deadline() for each in stored.waiting}
        self._deadlines.clear()
        self._deadlines.update(waiting)
        self._invitations.open = dict(stored.invitations)
        self._invitations.strangers = dict(stored.strangers)
        self._directory.aliases = stored.aliases
        if (restored_at_ms := await self._ingress.restored_at_ms()) != stored.restored_at_ms:
            self._restored_at_ms = restored_at_ms
        since, is_connected = stored.since, False
        async with trio.open_nursery() as nursery:
            while True:
                try:
                    sync = await self._sync(since, self._poll_seconds() if is_connected else 0)
                except ApiError as error:
                    if error.is_transient or error.status != 400 or since is None:
                        raise
                    await self._ingress.skipped(since, "the homeserver no longer knows how far I had read")
                    since = None
                    continue
                await self._take(sync, since, is_connected)
                position = self._position(since := sync.next_batch, restored_at_ms)
                if self._has_news or not stored.since or position != replace(stored, since=since):
                    await self._accept(jsonio.encode(stored := position).decode())
                self._has_news, self._restored_at_ms, is_connected = False, None, True
                self._ingress.connected()
                self._invitations.join_wanted(nursery)

    def _position(self, since: str, restored_at_ms: int | None) -> Position:
        return Position(
            self._client.user_id,
            since,
            tuple(self._deadlines),
            dict(self._invitations.open),
            self._directory.aliases,
            dict(self._invitations.strangers),
            restored_at_ms,
        )

    def _poll_seconds(self) -> float:
        now = trio.current_time()
        return max(0.1, min([POLL_SECONDS, *(at - now for at in self._deadlines.values())]))

    def _new_deadline(self) -> float:
        return trio.current_time() + self._account.key_wait_seconds

    async def _sync(self, since: str | None, seconds: float) -> Sync:
        try:
            # The first sync only finds the end of each room: what came before is history.
            return await self._request_sync(since, seconds, TIMELINE_EVENTS if since else 1)
        except ApiError as error:
            if error.status != 413:
                raise
        # The answer was too large to hold. What a smaller one leaves out is read as a gap, by pages.
        return await self._request_sync(since, 0, 1)

    async def _request_sync(self, since: str | None, seconds: float, events_a_room: int) -> Sync:
        rooms = {
            "timeline": {"limit": events_a_room},
            "state": {"types": [MEMBER], "senders": [self._client.user_id]},
            "ephemeral": _NOTHING,
            "account_data": _NOTHING,
        }
        wanted = jsonio.dumps({"room": rooms, "presence": _NOTHING, "account_data": _NOTHING}).decode()
        target = path("sync", since=since, filter=wanted, timeout=round(seconds * 1000))
        return await self._client.call("GET", target, Sync, timeout=seconds + 90)

    async def _take(self, sync: Sync, since: str | None, was_connected: bool) -> None:
        if self._megolm:
            await self._megolm.take_keys(sync)
            if (
                self._client.user_id in sync.device_lists.changed
            ):  # An app may have replaced our signing keys.
                self._ingress.alert(await self._megolm.identity.publish(self._account.reset_cross_signing))
        self._directory.named = self._ingress.named_groups() | self._account.listed_rooms().keys()
        if sync.rooms.invite or not was_connected:
            await self._directory.look_up_aliases(self._directory.aliases)
        for room_id, room in sync.rooms.join.items():
            events = parse_each(room.timeline.events, Event)
            if room.timeline.limited or any(event.state_key is not None for event in events):
                self._rooms.pop(room_id, None)
                self._directory.forget_direct_rooms()
        if sync.to_device.events or not was_connected:
            await self._retry_waiting()
        if since:
            for room_id, room in sync.rooms.join.items():
                await self._take_room(room_id, room, since)
        await self._give_up_overdue()
        await self._invitations.screen(sync, is_first=since is None)
        self._has_news |= since is None

    async def _take_room(self, room_id: str, room: JoinedRoom, since: str) -> None:
        invitation, answered_ms = self._invitations.open.get(room_id), None
        invited_ms = invitation.at_ms if invitation else None
        try:
            if self._restored_at_ms:
                answered_ms = await timeline.last_written_ms(self._client, room_id, self._restored_at_ms)
            take = partial(self._take_events, room_id, answered_ms)
            if await timeline.read_new(self._client, room_id, room, since, invited_ms, take):
                return
            reason = "too many were written before I joined"
        except ApiError as error:
            if error.is_transient:
                raise
            reason = f"the homeserver refused to show me the room {room_id} (HTTP {error.status})"
        known = [each for each in self._messages if each.address.chat_id.endswith(room_id)]
        await self._ingress.skipped(since, reason, known)

    async def _accept(self, cursor: str | None) -> None:
        await self._store.commit()
        messages, self._messages = self._messages, []
        await self._ingress.accept(messages, cursor)

    async def _room(self, room_id: str) -> Room:
        if not (room := self._rooms.get(room_id)) or (room.partner and self._directory.is_listed(room_id)):
            room = self._rooms[room_id] = await self._directory.room(room_id)
        return room

    async def _take_events(self, room_id: str, answered_ms: int | None, events: Sequence[Event]) -> None:
        for event in events:
            is_answered = answered_ms is not None and event.origin_server_ts <= answered_ms
            if may_be_a_message(event, self._client.user_id) and not is_answered:
                room = await self._room(room_id)
                try:
                    await self._read(room, event)
                except NoKey as missing:
                    await self._wait_for_key(room, event, missing.session_id)
                except NotEncrypted:
                    message, self._has_news = self._reader.blank(room, event), True
                    await self._ingress.unreadable(message, "it was not encrypted, although this room is")

    async def _read(self, room: Room, event: Event) -> None:
        if message := await self._reader.read(room, event):
            if len(self._messages) >= MAX_UNCOMMITTED:
                await self._accept(None)
            self._messages.append(message)
            self._has_news = True

    async def _wait_for_key(self, room: Room, event: Event, session_id: str) -> None:
        if (relation_of(event) or Relation()).rel_type == "m.annotation" or is_marked_automated(event):
            return  # A lost reaction is not worth a notice, and a bot's message would be dropped anyway.
        message, self._has_news = self._reader.blank(room, event), True
        if not self._megolm:
            await self._ingress.unreadable(message, "it is encrypted, and my encryption is switched off")
        elif not await self._ingress.welcomes(message):
            await self._ingress.unreadable(message, "its key had not come, and its sender may not write here")
        else:
            if not any((each.room_id, each.session_id) == (room.id, session_id) for each in self._deadlines):
                await self._megolm.request_key(room.id, event)
            self._deadlines.setdefault(Waiting(room.id, event.event_id, session_id), self._new_deadline())
            if len(self._deadlines) > MAX_WAITING:
                ((fullest, _),) = Counter(each.room_id for each in self._deadlines).most_common(1)
                await self._give_up(next(each for each in self._deadlines if each.room_id == fullest))

    async def _retry_waiting(self) -> None:
        for waiting in list(self._deadlines):
            try:
                with unless_refused():
                    if event := await self._reader.fetch(waiting.room_id, waiting.event_id):
                        await self._read(await self._room(waiting.room_id), event)
            except NoKey:
                continue
            del self._deadlines[waiting]

    async def _give_up_overdue(self) -> None:
        for waiting, deadline in list(self._deadlines.items()):
            if deadline <= trio.current_time():
                await self._give_up(waiting)

    async def _give_up(self, waiting: Waiting) -> None:
        with unless_refused():
            event = await self._reader.fetch(waiting.room_id, waiting.event_id)
            if event and not unsigned_of(event).redacted_because:
                message = self._reader.blank(await self._room(waiting.room_id), event)
                await self._ingress.unreadable(message, "its encryption key never reached me")
        del self._deadlines[waiting]
