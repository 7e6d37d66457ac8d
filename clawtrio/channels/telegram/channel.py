"""One Telegram bot as a channel."""

import contextlib
import re
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import trio

from clawtrio.channels import has_command_menu
from clawtrio.channels.downloads import downloading, save
from clawtrio.channels.markdown import off_the_loop
from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.channels.telegram.choices import keyboard, poll_parameters
from clawtrio.channels.telegram.formatting import as_html, as_plain_text
from clawtrio.channels.telegram.inbound import GENERAL_TOPIC, poll_name
from clawtrio.channels.telegram.menu import Menu
from clawtrio.channels.telegram.polling import poll
from clawtrio.channels.telegram.spec import TELEGRAM, TelegramAccount
from clawtrio.channels.telegram.wire import File, Posted, User
from clawtrio.config import Config, required
from clawtrio.errors import UserError
from clawtrio.messages import Address, Attachment, Inbound, Outbound
from clawtrio.net.http import HttpClient
from clawtrio.ports import DownloadFailed, Ingress, SendFailed, SendRefused

T = TypeVar("T")
Params = dict[str, object]

_NOT_ON_THIS_DISK = (
    "The Bot API server runs with --local, and its file cannot be read here. "
    "The gateway must be able to read the server's folder, under the same path."
)
_TOO_BIG_FOR_A_BOT = "The file is larger than the 20 MB that a Telegram bot may download."
_TIMEOUT_SECONDS = 30


class Telegram:
    """The `ports.Channel` of one Telegram bot."""

    typing_seconds = 5.0

    def __init__(
        self, account_id: str, account: TelegramAccount, api: BotApi, menu: Menu, backlog: Path
    ) -> None:
        self._account_id = account_id
        self._account = account
        self._api = api
        self._menu = menu
        self._backlog = backlog

    async def run(self, ingress: Ingress) -> None:
        bot = await self._api.call("getMe", {}, User)
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._menu.publish, self._api)
                await poll(self._api, bot, self._account_id, ingress, self._backlog)
        except ExceptionGroup as group:  # Only the poller fails, and callers look at its error.
            raise group.exceptions[0] from None

    async def send(self, message: Outbound) -> str:
        with _as_send_errors():
            target = _target(message.address)
            try:
                return await self._send(message, target | _reply_parameters(message))
            except ApiError as error:
                if not (moved_to := error.migrate_to_chat_id):
                    raise
            sent = await self._send(message, {"chat_id": moved_to})
            # The supergroup numbers its messages afresh, so this id names its chat for later edits.
            return sent if message.poll else f"{sent}@{moved_to}"

    def edit_interval(self, address: Address) -> float:
        # Telegram allows a message a second in one chat, and 20 a minute in a group.
        return 3.5 if _is_group(address) else 1.1

    async def edit(self, message: Outbound, message_id: str) -> None:
        with _as_send_errors(unless="message is not modified"):
            target = _existing(message.address, message_id) | keyboard(message.choices)
            await self._formatted(message.text, lambda text: self._do("editMessageText", target | text))

    async def remove_buttons(self, address: Address, message_id: str) -> None:
        with _as_send_errors(unless="message is not modified"):
            await self._do("editMessageReplyMarkup", _existing(address, message_id))

    async def delete(self, address: Address, message_id: str) -> None:
        with _as_send_errors(unless="message to delete not found"):
            await self._do("deleteMessage", _existing(address, message_id))

    async def show_typing(self, message: Inbound) -> None:
        address = message.address
        # Unlike a message, an action names the General topic too.
        thread = {"message_thread_id": _number(address.thread_id)} if address.thread_id else {}
        with _as_send_errors():
            await self._do("sendChatAction", {"chat_id": address.chat_id, "action": "typing", **thread})

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        # Telegram's list of reactions has them without the variation selector.
        reaction = [] if remove else [{"type": "emoji", "emoji": emoji.strip().replace("\ufe0f", "")}]
        with _as_send_errors():
            target = _existing(message.address, message.message_id)
            await self._do("setMessageReaction", target | {"reaction": reaction})

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        async with downloading(attachment, target, max_bytes):
            with _as_send_errors():
                try:
                    file = await self._api.call("getFile", {"file_id": attachment.ref}, File)
                except ApiError as error:
                    if error.is_bad_request("file is too big"):
                        raise DownloadFailed(_TOO_BIG_FOR_A_BOT) from None
                    raise
                path = file.file_path or ""
                if path.startswith("/") and await self._api.copy_local_file(path, target, max_bytes):
                    return
                # A web server in front of a `--local` one may serve its files.
                async with await self._api.file(path) as response:
                    if path.startswith("/") and response.status == 404:
                        raise DownloadFailed(_NOT_ON_THIS_DISK)
                    await save(response, target, max_bytes, "Telegram")

    async def _do(self, method: str, params: Params) -> None:
        await self._api.call(method, params, object)

    async def _post(self, method: str, params: Params) -> Posted:
        return await self._api.call(method, params, Posted)

    async def _send(self, message: Outbound, target: Params) -> str:
        if message.poll:
            return await self._send_poll(target | poll_parameters(message, message.poll))
        target = target | keyboard(message.choices)
        if message.file:
            from clawtrio.channels.telegram.uploads import send_file

            max_mb = TELEGRAM.file_limits(self._account).upload_mb
            posted = await send_file(self._api, message.file, target, max_mb)
        else:
            posted = await self._formatted(
                message.text, lambda text: self._post("sendMessage", target | text)
            )
        return str(posted.message_id)

    async def _send_poll(self, params: Params) -> str:
        """Telegram reports the votes only of a poll that is not anonymous, which a channel cannot have."""
        try:
            posted = await self._post("sendPoll", params | {"is_anonymous": False})
        except ApiError as error:
            if not error.is_bad_request("anonymous"):
                raise
            posted = await self._post("sendPoll", params)
        return poll_name(posted.poll.id) if posted.poll else str(posted.message_id)

    async def _formatted(self, markdown: str, call: Callable[[Params], Awaitable[T]]) -> T:
        tables = self._account.markdown.tables
        options: Params = (
            {} if self._account.link_preview else {"link_preview_options": {"is_disabled": True}}
        )
        markup = await off_the_loop(as_html, markdown, tables)
        try:
            return await call(options | {"text": markup, "parse_mode": "HTML"})
        except ApiError as error:
            if not error.is_bad_request(r"entit(y|ies)|\bURL\b|too long|empty"):
                raise
        return await call(options | {"text": await off_the_loop(as_plain_text, markdown, tables)})


@contextlib.contextmanager
def _as_send_errors(unless: str | None = None) -> Iterator[None]:
    """`unless` is a refusal that means the chat already is as we want it."""
    try:
        yield
    except UserError as error:  # The message waits for a corrected token.
        raise SendFailed(str(error)) from None
    except ApiError as error:
        if error.code not in (400, 403, 413):
            raise SendFailed(str(error), error.retry_after) from None
        if re.search("chat not found|can't initiate conversation", str(error)):
            raise SendRefused(
                f"{error}. A person must write to the bot first, and a group must have it as a member"
            ) from None
        if not (unless and error.is_bad_request(unless)):
            raise SendRefused(str(error)) from None


def _is_group(address: Address) -> bool:
    return not address.chat_id.isdecimal()


def _number(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise SendRefused(f"{text!r} is not a Telegram message or topic number") from None


def _target(address: Address) -> Params:
    target: Params = {"chat_id": address.chat_id}
    # Telegram answers "message thread not found" to a message that names the General topic.
    if address.thread_id and not (_is_group(address) and address.thread_id == str(GENERAL_TOPIC)):
        target["message_thread_id"] = _number(address.thread_id)
    return target


def _reply_parameters(message: Outbound) -> Params:
    if not (message.reply_to and message.reply_to.isdecimal()):
        return {}
    return {"reply_parameters": {"message_id": int(message.reply_to), "allow_sending_without_reply": True}}


def _existing(address: Address, message_id: str) -> Params:
    number, _, moved_to = message_id.partition("@")
    return {"chat_id": moved_to or address.chat_id, "message_id": _number(number)}


def open_account(
    config: Config, account_id: str, http: HttpClient, commands: Sequence[tuple[str, str]]
) -> Telegram:
    account = TELEGRAM.accounts(config)[account_id]
    section = TELEGRAM.config_path(config, account_id)
    token: str | Path
    if account.token_file:
        token, setting = Path(required(account.token_file)), f"{section}.tokenFile"
    elif account.bot_token:
        token, setting = required(account.bot_token), f"{section}.botToken"
    else:
        raise UserError(
            f"This Telegram account has no token. Get one from @BotFather and set {section}.botToken."
        )
    api = BotApi(
        http, required(account.api_root), token, setting, account.timeout_seconds or _TIMEOUT_SECONDS
    )

    custom = [(entry.command, entry.description) for entry in account.custom_commands]
    menu = Menu([*commands, *custom] if has_command_menu(config, account.commands) else custom)
    return Telegram(account_id, account, api, menu, TELEGRAM.backlog(config, account_id))
