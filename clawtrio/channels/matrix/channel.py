"""One Matrix user as a channel.

An outbox key is the transaction id of its event, so the homeserver takes a repeated send only once. The
room is looked up afresh for each send: the sync may lag behind a new member, or behind encryption.
"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trio

from clawtrio.channels.markdown import off_the_loop
from clawtrio.channels.matrix import files
from clawtrio.channels.matrix.api import ApiError, Homeserver, as_send_errors, path
from clawtrio.channels.matrix.client import Client, Credentials
from clawtrio.channels.matrix.inbound import Reader
from clawtrio.channels.matrix.outbound import (
    Json,
    edit_content,
    marked,
    poll_content,
    relation_for,
    text_content,
)
from clawtrio.channels.matrix.receiver import Parts, Receiver
from clawtrio.channels.matrix.rooms import Directory, Room
from clawtrio.channels.matrix.spec import MATRIX, split_chat
from clawtrio.channels.matrix.store import Store
from clawtrio.channels.matrix.wire import (
    ENCRYPTED,
    MESSAGE,
    POLL,
    REACTION,
    Event,
    EventId,
    Wire,
    unsigned_of,
)
from clawtrio.config import Config, required
from clawtrio.errors import UserError, first_cause
from clawtrio.messages import Address, Attachment, Inbound, Outbound, Quote
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.urls import split_url
from clawtrio.ports import DownloadDelayed, Ingress, SendFailed, SendRefused
from clawtrio.recent import Recent

if TYPE_CHECKING:
    from clawtrio.channels.matrix.megolm import Megolm

SIGN_IN_WAIT_SECONDS = 10
MAX_REMEMBERED = 1000


class Matrix:
    """The `ports.Channel` of one Matrix user."""

    typing_seconds = 20.0

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._client = parts.client
        self._megolm: Megolm | None = None
        self._is_signed_in = trio.Event()
        # The homeserver limits a user's events in all rooms together.
        self._no_events_before = float("-inf")
        self._typing_in: Recent[str, bool] = Recent(MAX_REMEMBERED)
        # The id of each reaction of ours, by its message and emoji.
        self._reactions: Recent[tuple[str, str], str] = Recent(MAX_REMEMBERED)

    async def run(self, ingress: Ingress) -> None:
        try:
            await self._sign_in(ingress)
            await Receiver(self._parts, self._megolm, ingress).run()
        except Exception as group:
            error = first_cause(group)
            if isinstance(error, ApiError) and not error.is_transient:
                raise UserError(f"{error}. Check {self._client.credentials.section}.") from None
            raise error from None

    async def _sign_in(self, ingress: Ingress) -> None:
        await self._client.sign_in()
        if not self._parts.account.encryption:
            ingress.alert([])
        elif not self._megolm:
            from clawtrio.channels.matrix.identity import Identity
            from clawtrio.channels.matrix.megolm import Megolm

            identity = await Identity.load(self._client, self._parts.store)
            ingress.alert(await identity.publish(self._parts.account.reset_cross_signing))
            self._megolm = Megolm(self._client, self._parts.store, identity)
        self._is_signed_in.set()

    async def send(self, message: Outbound) -> str:
        with as_send_errors():
            room = await self._room(message.address)
            if message.file:
                is_encrypted = bool(room.rotation)
                content = marked(await files.upload(self._client, message.file, is_encrypted))
                # An upload can take minutes, in which the room's members or its encryption may change.
                room = await self._room(message.address)
                if bool(room.rotation) != is_encrypted:
                    raise SendFailed("The room's encryption changed during the upload.")
            elif message.poll:
                content = poll_content(message, message.poll.allows_several)
            else:
                content = await off_the_loop(text_content, message.text)
            # A private reply that had to move to another room leaves its thread and its quote behind.
            if _room_id(message.address) == room.id or not split_chat(message.address.chat_id)[0]:
                content |= relation_for(message)
            return await self._post(room, content, message.key, POLL if message.poll else MESSAGE)

    def edit_interval(self, address: Address) -> float:
        # By default Synapse allows ten events at once, and then one in five seconds.
        return 3.0

    async def edit(self, message: Outbound, message_id: str) -> None:
        with as_send_errors():
            room = await self._room(message.address)
            # The homeserver would take an edit of a deleted message, which nobody then sees.
            draft = await self._client.call("GET", path("rooms", room.id, "event", message_id), Event)
            if unsigned_of(draft).redacted_because:
                raise SendRefused("The message has been deleted.")
            content = await off_the_loop(text_content, message.text)
            await self._post(room, edit_content(content, message_id), message.key)

    async def delete(self, address: Address, message_id: str) -> None:
        with as_send_errors():
            await self._redact(_room_id(address) or (await self._room(address)).id, message_id)

    async def show_typing(self, message: Inbound) -> None:
        with as_send_errors():
            self._typing_in[room_id := _room_id(message.address)] = True
            await self._set_typing(room_id, {"typing": True, "timeout": round(self.typing_seconds * 1000)})

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        room_id, reaction = _room_id(message.address), (message.message_id, emoji)
        with as_send_errors():
            if not remove:
                # A reaction is nothing but a relation, which no room encrypts.
                relation = {"rel_type": "m.annotation", "event_id": message.message_id, "key": emoji}
                target = path("rooms", room_id, "send", REACTION, os.urandom(16).hex())
                self._reactions[reaction] = await self._put_event(target, {"m.relates_to": relation})
            elif event_id := self._reactions.pop(reaction, None):
                await self._redact(room_id, event_id)

    async def mark_read(self, message: Inbound) -> None:
        with as_send_errors():
            target = path("rooms", _room_id(message.address), "receipt", "m.read", message.message_id)
            await self._client.call("POST", target, Wire, {})

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        if not await self._has_signed_in():
            raise DownloadDelayed("The Matrix account has not signed in yet.")
        await files.download(self._client, attachment, target, max_bytes)

    async def upload_limit(self) -> int | None:
        with trio.move_on_after(SIGN_IN_WAIT_SECONDS), suppress(ApiError, UserError, OSError):
            await self._is_signed_in.wait()
            return await files.upload_limit(self._client)
        return None

    async def thread_before(self, message: Inbound, limit: int) -> Sequence[Quote]:
        if message.address.thread_id in (None, message.message_id):
            return ()
        if not await self._has_signed_in():
            raise SendFailed("The Matrix account has not signed in yet.")
        parts = self._parts
        reader = Reader(self._client, parts.account_id, parts.account, parts.directory, self._megolm)
        with as_send_errors():
            room = await parts.directory.room(_room_id(message.address))
            return await reader.thread_before(room, message, limit)

    async def _has_signed_in(self) -> bool:
        with trio.move_on_after(SIGN_IN_WAIT_SECONDS):
            await self._is_signed_in.wait()
        return self._is_signed_in.is_set()

    async def _room(self, address: Address) -> Room:
        self._check_rate()
        if not await self._has_signed_in():
            raise SendFailed("The Matrix account has not signed in yet.")
        room = await self._parts.directory.room_of(address.chat_id)
        if room.rotation and not self._megolm:
            raise SendRefused(
                f"The room is encrypted, and {self._client.credentials.section}.encryption is off."
            )
        return room

    async def _post(self, room: Room, content: Json, key: str, kind: str = MESSAGE) -> str:
        if room.rotation:
            assert self._megolm
            kind, content = ENCRYPTED, await self._megolm.encrypt(room, kind, content)
        event_id = await self._put_event(path("rooms", room.id, "send", kind, key), content)
        # Unlike other services, a homeserver does not end the indicator when a message comes.
        if self._typing_in.pop(room.id, None):
            with trio.move_on_after(2), suppress(ApiError, UserError):
                await self._set_typing(room.id, {"typing": False})
        return event_id

    async def _redact(self, room_id: str, event_id: str) -> None:
        await self._put_event(path("rooms", room_id, "redact", event_id, os.urandom(16).hex()), {})

    async def _set_typing(self, room_id: str, body: Json) -> None:
        await self._client.call("PUT", path("rooms", room_id, "typing", self._client.user_id), Wire, body)

    async def _put_event(self, target: str, content: Json) -> str:
        self._check_rate()
        try:
            return (await self._client.call("PUT", target, EventId, content)).event_id
        except ApiError as error:
            if error.status == 429:
                self._no_events_before = trio.current_time() + (error.retry_after or 0)
            raise

    def _check_rate(self) -> None:
        if (seconds := self._no_events_before - trio.current_time()) > 0:
            raise SendFailed("The homeserver's rate limit still holds.", seconds)


def _room_id(address: Address) -> str:
    """Empty unless the chat's id names its room."""
    room_id = split_chat(address.chat_id)[1] or ""
    return room_id if room_id.startswith("!") else ""


def open_account(
    config: Config, account_id: str, http: HttpClient, commands: Sequence[tuple[str, str]]
) -> Matrix:
    account, section = MATRIX.accounts(config)[account_id], MATRIX.config_path(config, account_id)
    url = (required(account.homeserver) or "").rstrip("/")
    try:
        split_url(url)
    except HttpError:
        raise UserError(f"{section}.homeserver must be a URL, such as https://matrix.example.org.") from None
    user_id, password = required(account.user_id), required(account.password)
    access_token, refresh_token = required(account.access_token), required(account.refresh_token)
    if not (access_token or (user_id and password)):
        raise UserError(f"{section} needs userId and password, or accessToken.")
    if access_token and not re.fullmatch(r"[!-~]+", access_token):
        raise UserError(
            f"{section}.accessToken holds a space or a character that no token has. Copy it again."
        )
    credentials = Credentials(section, user_id, access_token, refresh_token, password, account.device_name)
    store = Store(Path(account.store_file))
    client = Client(Homeserver(http, url), credentials, store)
    return Matrix(Parts(account_id, account, client, store, Directory(client, account), {}))
