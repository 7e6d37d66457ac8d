"""Encrypted events between two devices, which carry the keys of rooms.

We send only on sessions that began in this run of the account. One from the disk may come from a restored
backup, and would then use a message key twice. Stored sessions still decrypt.
"""

import base64
import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import trio
import vodozemac
from msgspec import Raw

from clawtrio import jsonio
from clawtrio.channels.matrix import devices
from clawtrio.channels.matrix.api import ApiError, path
from clawtrio.channels.matrix.client import Client
from clawtrio.channels.matrix.devices import Device, Json
from clawtrio.channels.matrix.identity import PICKLE_KEY, Identity
from clawtrio.channels.matrix.store import Store
from clawtrio.channels.matrix.wire import EMPTY, ENCRYPTED, OLM, Event, Wire, parse
from clawtrio.recent import Recent

log = logging.getLogger(__name__)

MAX_SESSIONS_OF_A_DEVICE = 8
MAX_DEVICES_REMEMBERED = 2000
REPAIR_INTERVAL_SECONDS = 3600


class _Ciphertext(Wire, frozen=True):
    type: int
    body: str


class _Envelope(Wire, frozen=True):
    algorithm: str
    sender_key: str
    ciphertext: dict[str, _Ciphertext]


class _SigningKey(Wire, frozen=True):
    ed25519: str


class _Payload(Wire, frozen=True):
    type: str
    sender: str
    recipient: str
    recipient_keys: _SigningKey
    keys: _SigningKey
    content: Raw = EMPTY
    sender_device_keys: Raw = EMPTY


class Received(NamedTuple):
    device: Device
    type: str
    content: Raw


class Olm:
    def __init__(self, client: Client, store: Store, identity: Identity) -> None:
        self._client = client
        self._store = store
        self._identity = identity
        # Held while a device's sessions are read, advanced and put back.
        self._lock = trio.Lock()
        # By a device's Curve25519 key: the session to send on, and when it was last replaced as broken.
        self._sending: Recent[str, str] = Recent(MAX_DEVICES_REMEMBERED)
        self._repaired_at: Recent[str, float] = Recent(MAX_DEVICES_REMEMBERED)
        self._broken: set[Device] = set()

    async def decrypt(self, event: Event, known: set[Device]) -> Received | None:
        """None for a repeat, and for what is unreadable or not from one of its sender's devices."""
        envelope = parse(event.content, _Envelope)
        ours = envelope.ciphertext.get(self._identity.device.curve25519) if envelope else None
        if not (envelope and ours and envelope.algorithm == OLM):
            return None
        sender_key = envelope.sender_key
        listed = next((d for d in known if (d.user_id, d.curve25519) == (event.sender, sender_key)), None)
        # After a crash the homeserver repeats events, whose keys have been used up.
        if await self._store.get("seen", seen := ("olm", event.sender, ours.body), bool):
            return None
        async with self._lock:
            sessions = await self._sessions(sender_key)
            try:
                session, plaintext = self._open(sessions, sender_key, ours)
            except ValueError:
                log.info("A key from %s could not be decrypted, so its session is replaced", event.sender)
                self._broken.update(filter(None, [listed]))
                return None
            self._save(event.sender, sender_key, session, sessions)
            self._store.put("seen", seen, True)
            payload = parse(plaintext, _Payload)
            device = payload and self._author(payload, event.sender, sender_key, listed)
        return Received(device, payload.type, payload.content) if payload and device else None

    async def repair(self) -> None:
        """Start a new session with each device whose last event could not be decrypted."""
        now, broken, self._broken = trio.current_time(), self._broken, set()
        due = []
        for device in broken:
            last = self._repaired_at.get(device.curve25519)
            if last is None or now - last >= REPAIR_INTERVAL_SECONDS:
                self._repaired_at[device.curve25519] = now
                self._sending.pop(device.curve25519, None)
                due.append(device)
        with suppress(ApiError):
            await self.send(due, "m.dummy", {})

    async def send(self, targets: Sequence[Device], kind: str, content: Json) -> tuple[set[Device], bool]:
        """The devices that it was sent to, and whether the homeservers of the others were reached.

        It commits the store first, since they will answer on these sessions.
        """
        keys: dict[Device, str] = {}
        reached, sent = True, set()
        if new := [device for device in targets if device.curve25519 not in self._sending]:
            keys, reached = await devices.claim(self._client, new)
        messages: dict[str, Json] = {}
        for device in targets:
            async with self._lock:
                with suppress(ValueError):  # One device's malformed key must not keep out the others.
                    if envelope := await self._encrypt(device, keys.get(device), kind, content):
                        messages.setdefault(device.user_id, {})[device.device_id] = envelope
                        sent.add(device)
        if messages:
            await self._store.commit()
            await send_to_devices(self._client, ENCRYPTED, messages)
        return sent, reached

    async def _encrypt(self, to: Device, one_time_key: str | None, kind: str, content: Json) -> Json | None:
        own, sessions = self._identity, await self._sessions(to.curve25519)
        if one_time_key:
            keys = map(vodozemac.Curve25519PublicKey.from_base64, (to.curve25519, one_time_key))
            session = own.account.create_outbound_session(*keys)
            self._sending[to.curve25519] = session.session_id
        elif found := [each for each in sessions if each.session_id == self._sending.get(to.curve25519)]:
            session = found[0]
        else:
            self._sending.pop(to.curve25519, None)
            return None
        payload = {
            "type": kind,
            "content": content,
            "sender": own.device.user_id,
            "sender_device": own.device.device_id,
            "sender_device_keys": own.device_keys,
            "keys": {"ed25519": own.device.ed25519},
            "recipient": to.user_id,
            "recipient_keys": {"ed25519": to.ed25519},
        }
        number, body = session.encrypt(jsonio.dumps(payload)).to_parts()
        self._save(to.user_id, to.curve25519, session, sessions)
        ciphertext = {to.curve25519: {"type": number, "body": base64.b64encode(body).decode().rstrip("=")}}
        return {"algorithm": OLM, "sender_key": own.device.curve25519, "ciphertext": ciphertext}

    def _open(
        self, sessions: Sequence[vodozemac.Session], sender_key: str, ciphertext: _Ciphertext
    ) -> tuple[vodozemac.Session, bytes]:
        if ciphertext.type not in (0, 1):
            raise ValueError("unknown type of message")
        message = vodozemac.AnyOlmMessage.from_parts(
            ciphertext.type, base64.b64decode(ciphertext.body + "==")
        )
        first = message.to_pre_key()
        for session in sessions:
            if first and session.session_matches(first):
                return session, session.decrypt(message)
            if not first:
                with suppress(vodozemac.OlmDecryptionException):
                    return session, session.decrypt(message)
        if not first:
            raise ValueError("no session fits")
        key = vodozemac.Curve25519PublicKey.from_base64(sender_key)
        session, plaintext = self._identity.account.create_inbound_session(key, first)
        self._identity.save()
        self._sending[sender_key] = session.session_id
        return session, plaintext

    def _author(
        self, payload: _Payload, sender: str, sender_key: str, listed: Device | None
    ) -> Device | None:
        """The checks that the specification asks of a decrypted event."""
        own = self._identity.device
        device = (
            listed if payload.sender_device_keys == EMPTY else devices.device_of(payload.sender_device_keys)
        )
        is_ours = (payload.recipient, payload.recipient_keys.ed25519) == (own.user_id, own.ed25519)
        if not (device and is_ours and payload.sender == sender and listed in (None, device)):
            return None
        claimed = (sender, sender_key, payload.keys.ed25519)
        return device if claimed == (device.user_id, device.curve25519, device.ed25519) else None

    async def _sessions(self, key: str) -> list[vodozemac.Session]:
        """The one used last comes first."""
        pickles = await self._store.get("olm", (self._identity.device.curve25519, key), list[str])
        return [vodozemac.Session.from_pickle(each, PICKLE_KEY) for each in pickles or ()]

    def _save(self, user_id: str, key: str, used: vodozemac.Session, others: list[vodozemac.Session]) -> None:
        kept = [used, *(each for each in others if each.session_id != used.session_id)]
        pickles = [each.pickle(PICKLE_KEY) for each in kept[:MAX_SESSIONS_OF_A_DEVICE]]
        self._store.put("olm", (self._identity.device.curve25519, key), pickles, user_id)


async def send_to_devices(client: Client, kind: str, messages: Mapping[str, Json]) -> None:
    await client.call("PUT", path("sendToDevice", kind, os.urandom(16).hex()), Wire, {"messages": messages})
