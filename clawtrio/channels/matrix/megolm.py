"""The encryption of rooms.

A session that we encrypt with lives in memory alone, and each start of the account makes new ones. So no
crash and no restored backup can use a ratchet twice, and a reply costs no write. A session that decrypts is
stored as it first came and never advances, so an event can be decrypted as often as it is offered.
"""

import os
from collections.abc import Sequence
from contextlib import suppress

import trio
import vodozemac
from msgspec import Raw
from msgspec.structs import replace

from clawtrio import jsonio
from clawtrio.channels.matrix import devices
from clawtrio.channels.matrix.api import ApiError, unless_refused
from clawtrio.channels.matrix.client import Client
from clawtrio.channels.matrix.devices import Device, Json
from clawtrio.channels.matrix.identity import PICKLE_KEY, Identity
from clawtrio.channels.matrix.olm import Olm, Received, send_to_devices
from clawtrio.channels.matrix.rooms import Room
from clawtrio.channels.matrix.store import Store
from clawtrio.channels.matrix.wire import (
    AUTOMATED,
    ENCRYPTED,
    MEGOLM,
    Event,
    NoKey,
    Sync,
    Wire,
    parse,
    parse_each,
)
from clawtrio.recent import Recent

MAX_SENDING_ROOMS = 100
DEVICES_IN_A_REQUEST = 100


class _RoomKey(Wire, frozen=True):
    algorithm: str
    room_id: str
    session_id: str
    session_key: str


class _Envelope(Wire, frozen=True):
    session_id: str
    ciphertext: str
    sender_key: str | None = None


class _Payload(Wire, frozen=True):
    type: str
    room_id: str
    content: Raw


class _Sending:
    """The session that encrypts for one room, and who has its key."""

    def __init__(self, room: Room) -> None:
        self.session = vodozemac.GroupSession()
        self.started = trio.current_time()
        self.departures = room.departures
        # A device is a holder from before the key is sent, since a request that fails may have arrived.
        self.holders: set[Device] = set()
        self.served: set[Device] = set()

    def is_spent(self, room: Room, readers: set[Device]) -> bool:
        assert room.rotation
        return (
            self.session.message_index >= room.rotation.messages
            or trio.current_time() - self.started >= room.rotation.seconds
            or room.departures != self.departures
            or not self.holders <= readers
        )


class Megolm:
    def __init__(self, client: Client, store: Store, identity: Identity) -> None:
        self.identity = identity
        self._client = client
        self._store = store
        self._olm = Olm(client, store, identity)
        self._sending: Recent[str, _Sending] = Recent(MAX_SENDING_ROOMS)
        self._sharing = trio.Lock()

    async def take_keys(self, sync: Sync) -> None:
        """Return once the keys in `sync` are on disk, with the ratchets that they have advanced."""
        if events := [each for each in parse_each(sync.to_device.events, Event) if each.type == ENCRYPTED]:
            senders, known = {event.sender for event in events}, set()
            with unless_refused():
                known = await devices.devices_in(await devices.query(self._client, senders), senders)
            for event in events:
                # No commit may fall between a ratchet's step and the key that it gave.
                async with self._store.together():
                    if received := await self._olm.decrypt(event, known):
                        await self._take(received)
        await self._store.commit()
        await self._olm.repair()
        await self.identity.replenish(sync)

    async def decrypt(self, room_id: str, event: Event) -> Event | None:
        """The event inside. None if there is none, or it is a replay. Raises NoKey."""
        if not (envelope := parse(event.content, _Envelope)):
            return None
        # A key opens only the events of the person who gave it, so nobody can write as another.
        session = await self._receiving(name := (room_id, event.sender, envelope.session_id))
        if not session:
            raise NoKey(envelope.session_id)
        try:
            opened = session.decrypt(vodozemac.MegolmMessage.from_base64(envelope.ciphertext))
        except ValueError:
            raise NoKey(envelope.session_id) from None  # An earlier state of the ratchet may still come.
        first_id = await self._store.get("seen", use := (*name, str(opened.message_index)), str)
        if first_id is None:
            self._store.put("seen", use, event.event_id)
        payload = parse(opened.plaintext, _Payload)
        if not payload or payload.room_id != room_id or first_id not in (None, event.event_id):
            return None
        return replace(event, type=payload.type, content=payload.content)

    async def request_key(self, room_id: str, event: Event) -> None:
        """Ask the sender's devices. Clients answer if they had meant this device to have the key."""
        if envelope := parse(event.content, _Envelope):
            key = {"algorithm": MEGOLM, "room_id": room_id, "session_id": envelope.session_id}
            request = {
                "action": "request",
                "request_id": os.urandom(16).hex(),
                "requesting_device_id": self.identity.device.device_id,
                "body": key | ({"sender_key": envelope.sender_key} if envelope.sender_key else {}),
            }
            with suppress(ApiError):
                await send_to_devices(self._client, "m.room_key_request", {event.sender: {"*": request}})

    async def encrypt(self, room: Room, kind: str, content: Json) -> Json:
        """The content of the encrypted event, whose key every reader's device has been sent."""
        own = self.identity.device
        # Devices are asked for each time, as a list kept from the sync would be stale while that is stalled.
        published = await devices.query(self._client, room.readers)
        readers = await devices.devices_in(published, room.readers) - {own}
        async with self._sharing:
            sending = self._sending.get(room.id)
            if not sending or sending.is_spent(room, readers):
                sending = _Sending(room)
                ours = vodozemac.InboundGroupSession(sending.session.session_key)
                self._keep(room.id, own.user_id, ours)  # To read what a reply quotes.
                self._sending[room.id] = sending
            reached = await self._share(room, sending, readers) and not published.failures
            if not reached and all(device.user_id == own.user_id for device in sending.served):
                raise ApiError("The homeserver of the room's members cannot be reached for their keys")
            inside = {key: value for key, value in content.items() if key != "m.relates_to"}
            payload = jsonio.dumps({"type": kind, "room_id": room.id, "content": inside})
            ciphertext = sending.session.encrypt(payload).to_base64()
        await self._store.commit()
        # Another bot that lacks the key must see the mark, or the two would ask each other to write again.
        return {key: content[key] for key in ("m.relates_to", AUTOMATED) if key in content} | {
            "algorithm": MEGOLM,
            "sender_key": own.curve25519,
            "device_id": own.device_id,
            "session_id": sending.session.session_id,
            "ciphertext": ciphertext,
        }

    async def _share(self, room: Room, sending: _Sending, readers: set[Device]) -> bool:
        """Whether every homeserver was reached. A device with no one-time key is tried again next time."""
        key = {
            "algorithm": MEGOLM,
            "room_id": room.id,
            "session_id": sending.session.session_id,
            "session_key": sending.session.session_key.to_base64(),
        }
        waiting: Sequence[Device] = sorted(readers - sending.served)
        sending.holders |= readers
        all_reached = True
        for start in range(0, len(waiting), DEVICES_IN_A_REQUEST):
            sent, reached = await self._olm.send(
                waiting[start : start + DEVICES_IN_A_REQUEST], "m.room_key", key
            )
            sending.served |= sent
            all_reached &= reached
        return all_reached

    async def _take(self, received: Received) -> None:
        if received.type == "m.dummy":  # The device could not read what we sent it last.
            for sending in self._sending.values():
                sending.served.discard(received.device)
        if not (key := parse(received.content, _RoomKey)) or key.algorithm != MEGOLM:
            return
        try:
            if received.type == "m.room_key":
                session = vodozemac.InboundGroupSession(vodozemac.SessionKey(key.session_key))
            elif received.type == "m.forwarded_room_key":
                exported = vodozemac.ExportedSessionKey(key.session_key)
                session = vodozemac.InboundGroupSession.import_session(exported)
            else:
                return
        except ValueError:
            return
        sender = received.device.user_id
        held = await self._receiving((key.room_id, sender, session.session_id))
        if not held or session.first_known_index < held.first_known_index:
            self._keep(key.room_id, sender, session)

    async def _receiving(self, name: tuple[str, str, str]) -> vodozemac.InboundGroupSession | None:
        pickle = await self._store.get("megolm", name, str)
        return vodozemac.InboundGroupSession.from_pickle(pickle, PICKLE_KEY) if pickle else None

    def _keep(self, room_id: str, sender: str, session: vodozemac.InboundGroupSession) -> None:
        self._store.put("megolm", (room_id, sender, session.session_id), session.pickle(PICKLE_KEY), sender)
