"""One Discord bot as a channel."""

import base64
import contextlib
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

import trio

from clawtrio.channels import has_command_menu
from clawtrio.channels.discord import threads
from clawtrio.channels.discord.connection import GatewayConnection
from clawtrio.channels.discord.menu import Menu
from clawtrio.channels.discord.outbound import Body, body_of
from clawtrio.channels.discord.receiver import Receiver
from clawtrio.channels.discord.rest import FILE_LIMIT, DiscordError, Rest
from clawtrio.channels.discord.spec import DISCORD
from clawtrio.channels.discord.wire import Identified, Message
from clawtrio.channels.downloads import downloading, save
from clawtrio.channels.markdown import Tables
from clawtrio.config import Config, required
from clawtrio.errors import UserError
from clawtrio.jsonio import dumps
from clawtrio.messages import Address, Attachment, Inbound, Outbound, OutboundFile, Quote
from clawtrio.net.http import HttpClient
from clawtrio.net.multipart import FilePart, multipart
from clawtrio.ports import DownloadFailed, Ingress, SendFailed, SendRefused
from clawtrio.recent import Recent

_MAX_NONCE = 25
# The largest request. A file may have 20 MiB, and more only in a boosted server, which Discord then decides.
_MAX_UPLOAD_BYTES = 25 * 1024 * 1024
_MAX_OPEN_DMS = 200
_UNKNOWN_MESSAGE = 10008
_MAY_NOT_REPLY = 160002
_IS_VOICE_MESSAGE = 1 << 13
_MAX_WAVEFORM_POINTS = 256
_ID = re.compile("[0-9]{1,20}")


class Discord:
    """The `ports.Channel` of one Discord bot."""

    typing_seconds = 10.0

    def __init__(self, http: HttpClient, rest: Rest, receiver: Receiver, tables: Tables) -> None:
        self._http = http
        self._rest = rest
        self._receiver = receiver
        self._tables = tables
        self._dm_of_user: Recent[str, str] = Recent(_MAX_OPEN_DMS)

    async def run(self, ingress: Ingress) -> None:
        await self._receiver.run(ingress)

    async def send(self, message: Outbound) -> str:
        content = await body_of(message, self._tables)
        body = content | {"nonce": message.key[:_MAX_NONCE], "enforce_nonce": True}
        with _as_send_errors():
            path = f"{await self._chat(message.address)}/messages"
            if message.reply_to and _ID.fullmatch(message.reply_to):
                reference = {"message_id": message.reply_to, "fail_if_not_exists": False}
                try:
                    return await self._post(path, body | {"message_reference": reference}, message.file)
                except DiscordError as error:
                    if error.code != _MAY_NOT_REPLY:
                        raise
            return await self._post(path, body, message.file)

    def edit_interval(self, address: Address) -> float:
        # A chat usually allows five edits in five seconds.
        return 1.2

    async def edit(self, message: Outbound, message_id: str) -> None:
        with _as_send_errors():
            path = await self._message(message.address, message_id)
            await self._rest.do("PATCH", path, await body_of(message, self._tables))

    async def remove_buttons(self, address: Address, message_id: str) -> None:
        with _as_send_errors():
            await self._rest.do("PATCH", await self._message(address, message_id), {"components": []})

    async def delete(self, address: Address, message_id: str) -> None:
        with _as_send_errors(unless=_UNKNOWN_MESSAGE):
            await self._rest.do("DELETE", await self._message(address, message_id))

    async def show_typing(self, message: Inbound) -> None:
        with _as_send_errors():
            await self._rest.do("POST", f"{await self._chat(message.address)}/typing")

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        if not _ID.fullmatch(message.message_id):
            return  # A slash command, or an event on a message.
        # A server's own emoji is written <:name:id> in a chat, and name:id here.
        name = quote(re.sub(r"^<a?:(.*)>$", r"\1", emoji.strip()), safe="")
        with _as_send_errors():
            path = await self._message(message.address, message.message_id)
            await self._rest.do("DELETE" if remove else "PUT", f"{path}/reactions/{name}/@me")

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        chat_id, message_id, file_id, url = attachment.ref.split(" ", 3)
        async with downloading(attachment, target, max_bytes):
            with _as_send_errors():
                # The link carries its own signature, so the file server never sees the token.
                async with self._http.stream("GET", url) as response:
                    if response.status not in (403, 404):
                        return await save(response, target, max_bytes, "Discord")
                message = await self._rest.find(f"/channels/{chat_id}/messages/{message_id}", Message)
                fresh = [file.url for file in message.files if file.id == file_id] if message else []
                if not fresh:
                    raise DownloadFailed("The file is no longer on Discord.")
                async with self._http.stream("GET", fresh[0]) as response:
                    await save(response, target, max_bytes, "Discord")

    async def thread_before(self, message: Inbound, limit: int) -> Sequence[Quote]:
        with _as_send_errors():
            return await threads.thread_before(self._rest, message, limit)

    async def _post(self, path: str, body: Body, file: OutboundFile | None) -> str:
        if file is None:
            return (await self._rest.call("POST", path, body, Identified)).id
        try:
            if file.as_voice and (voice := await trio.to_thread.run_sync(_as_voice_message, Path(file.path))):
                try:
                    return await self._upload(path, body | voice, file)
                except DiscordError as error:
                    # Where voice messages are forbidden, the audio goes as a file.
                    if not error.is_permanent or error.code == _MAY_NOT_REPLY:
                        raise
            return await self._upload(path, body | {"attachments": [{"id": 0}]}, file)
        except OSError as error:
            raise SendRefused.unreadable(file, error) from None

    async def _upload(self, path: str, body: Body, file: OutboundFile) -> str:
        part = FilePart(Path(file.path), file.file_name, file.mime_type)
        upload = await multipart({"payload_json": dumps(body).decode(), "files[0]": part})
        if upload.length > _MAX_UPLOAD_BYTES:
            raise SendRefused(f"{file.file_name} is too large: {FILE_LIMIT}")
        return (await self._rest.call("POST", path, upload, Identified)).id

    async def _chat(self, address: Address) -> str:
        chat_id = address.thread_id or address.chat_id
        if not chat_id.startswith("user:"):
            return f"/channels/{_checked(chat_id)}"
        user_id = _checked(chat_id.removeprefix("user:").strip())
        if user_id not in self._dm_of_user:
            opened = await self._rest.call(
                "POST", "/users/@me/channels", {"recipient_id": user_id}, Identified
            )
            self._dm_of_user[user_id] = opened.id
        return f"/channels/{self._dm_of_user[user_id]}"

    async def _message(self, address: Address, message_id: str) -> str:
        return f"{await self._chat(address)}/messages/{_checked(message_id)}"


def _as_voice_message(path: Path) -> Body | None:
    """The fields that make an upload a voice message. None unless it is Ogg Opus. It blocks."""
    from clawtrio.channels.ogg import outline

    with path.open("rb") as file:
        if not (found := outline(file.read(_MAX_UPLOAD_BYTES), _MAX_WAVEFORM_POINTS)):
            return None
    shown = {"id": 0, "duration_secs": found.seconds, "waveform": base64.b64encode(found.waveform).decode()}
    return {"flags": _IS_VOICE_MESSAGE, "attachments": [shown]}


@contextlib.contextmanager
def _as_send_errors(unless: int | None = None) -> Iterator[None]:
    """`unless` is the code of a refusal that means the chat already is as we want it."""
    try:
        yield
    except UserError as error:  # The message waits for a corrected token.
        raise SendFailed(str(error)) from None
    except DiscordError as error:
        if not error.is_permanent:
            raise SendFailed(str(error), error.retry_after) from None
        if unless is None or error.code != unless:
            raise SendRefused(str(error)) from None


def _checked(snowflake: str) -> str:
    if not _ID.fullmatch(snowflake):
        raise SendRefused(f"{snowflake!r} is not a Discord id. Name a chat as channel:<id> or user:<id>")
    return snowflake


def open_account(
    config: Config, account_id: str, http: HttpClient, commands: Sequence[tuple[str, str]]
) -> Discord:
    account = DISCORD.accounts(config)[account_id]
    setting = f"{DISCORD.config_path(config, account_id)}.token"
    token = re.sub(r"(?i)^bot\s+", "", required(account.token or "").strip())
    if not re.fullmatch("[!-~]+", token):
        raise UserError(
            "This Discord account has no usable token. "
            f"Copy it from the Bot page of Discord's Developer Portal and set {setting}."
        )
    rest = Rest(http, required(account.api_root), token, setting)
    receiver = Receiver(
        account_id,
        rest,
        GatewayConnection(http, rest, token),
        Menu(commands if has_command_menu(config, account.commands) else ()),
    )
    return Discord(http, rest, receiver, account.markdown.tables)
