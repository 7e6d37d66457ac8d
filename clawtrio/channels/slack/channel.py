"""One Slack app in one workspace as a channel."""

import re
from collections.abc import Sequence
from pathlib import Path

import trio

from clawtrio.channels import has_command_menu
from clawtrio.channels.markdown import off_the_loop
from clawtrio.channels.slack import files, history
from clawtrio.channels.slack.api import ApiError, WebApi, as_send_errors
from clawtrio.channels.slack.buttons import with_buttons
from clawtrio.channels.slack.directory import Directory
from clawtrio.channels.slack.emoji import reaction_name
from clawtrio.channels.slack.formatting import as_mrkdwn
from clawtrio.channels.slack.inbound import as_quote, is_written, names_needed
from clawtrio.channels.slack.receiver import App, Receiver
from clawtrio.channels.slack.socket_mode import listen
from clawtrio.channels.slack.spec import SLACK
from clawtrio.channels.slack.typing_marks import TypingMarks
from clawtrio.channels.slack.wire import TIMESTAMP, Identity, Posted
from clawtrio.config import Config, required
from clawtrio.errors import UserError, first_cause
from clawtrio.messages import Address, Attachment, Inbound, Outbound, Quote
from clawtrio.net.http import HttpClient
from clawtrio.ports import Ingress

# Session keys hold ids in lower case, and Slack takes them only in capitals.
_TARGET = re.compile(r"(?:user:|channel:|@)?([UWCGD][A-Z0-9]+)", re.IGNORECASE)


class Slack:
    """The `ports.Channel` of one Slack app."""

    typing_seconds = 3.0

    def __init__(self, account: App, app_api: WebApi) -> None:
        self._account = account
        self._api = account.api
        self._app_api = app_api
        self._typing = TypingMarks(account.api)

    async def run(self, ingress: Ingress) -> None:
        try:
            bot = await self._api.call("auth.test", Identity)
            receiver = Receiver(self._account, bot, ingress, await ingress.cursor())
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._typing.run)
                nursery.start_soon(listen, self._app_api, receiver, nursery)
        except Exception as group:
            error = first_cause(group)
            if isinstance(error, ApiError) and not error.is_transient:
                raise UserError(f"{error}.") from None
            raise error from None

    async def send(self, message: Outbound) -> str:
        thread = message.address.thread_id
        if not thread and TIMESTAMP.fullmatch(message.reply_to or ""):
            thread = message.reply_to
        with as_send_errors():
            chat_id = await self._chat_id(message.address)
            if message.file:
                sent = await files.upload(self._api, message.file, chat_id, thread)
            else:
                content = await _content(message)
                posted = await self._api.call(
                    "chat.postMessage", Posted, channel=chat_id, thread_ts=thread, **content
                )
                sent = posted.ts
        self._typing.end(message.address)
        return sent

    def edit_interval(self, address: Address) -> float:
        # Slack allows some 50 edits a minute in a whole workspace.
        return 1.5

    async def edit(self, message: Outbound, message_id: str) -> None:
        with as_send_errors():
            chat_id, content = await self._chat_id(message.address), await _content(message)
            try:
                # Unlike a new message, an edit would by default make a mention of "@here".
                await self._api.do("chat.update", channel=chat_id, ts=message_id, parse="none", **content)
            except ApiError as error:
                # An edit holds less than a new message. The text will be sent anew, so delete the draft.
                if error.code == "msg_too_long":
                    await self.delete(message.address, message_id)
                raise

    async def remove_buttons(self, address: Address, message_id: str) -> None:
        """An edit replaces the whole message, so its text is read back first."""
        with as_send_errors():
            chat_id = await self._chat_id(address)
            if text := await history.text_of(self._api, chat_id, address.thread_id or message_id, message_id):
                await self._api.do(
                    "chat.update", channel=chat_id, ts=message_id, parse="none", text=text, blocks="[]"
                )

    async def delete(self, address: Address, message_id: str) -> None:
        with as_send_errors(unless="message_not_found"):
            await self._api.do("chat.delete", channel=await self._chat_id(address), ts=message_id)

    async def show_typing(self, message: Inbound) -> None:
        if TIMESTAMP.fullmatch(message.message_id):
            await self._typing.show(message.address, message.message_id)

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        if not TIMESTAMP.fullmatch(message.message_id):
            return  # A slash command or an event leaves no message.
        with as_send_errors(unless="no_reaction" if remove else "already_reacted"):
            await self._api.do(
                "reactions.remove" if remove else "reactions.add",
                channel=message.address.chat_id,
                timestamp=message.message_id,
                name=reaction_name(emoji),
            )

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        await files.download(self._api, attachment, target, max_bytes)

    async def thread_before(self, message: Inbound, limit: int) -> Sequence[Quote]:
        if not (thread := message.address.thread_id):
            return ()
        before = message.message_id
        if not TIMESTAMP.fullmatch(before):
            before = f"{message.sent_at_ms / 1000:017.6f}"
        with as_send_errors():
            bot = await self._api.call("auth.test", Identity)
            read = await history.thread_before(self._api, message.address.chat_id, thread, before)
            replies = [each for each in read if is_written(each) and each.ts != thread]
            kept = [each for each in read if is_written(each) and each.ts == thread]
            kept += replies[max(0, len(replies) - limit) :]
            names = await self._account.directory.names(names_needed(*kept))
        return [as_quote(each, names, bot) for each in kept]

    async def _chat_id(self, address: Address) -> str:
        if not (target := _TARGET.fullmatch(address.chat_id.strip())):
            return address.chat_id.strip()
        if (target_id := target[1].upper())[0] not in "UW":
            return target_id
        return await self._account.directory.direct_chat(target_id)


async def _content(message: Outbound) -> dict[str, str]:
    return with_buttons(await off_the_loop(as_mrkdwn, message.text), message.choices)


def open_account(
    config: Config, account_id: str, http: HttpClient, commands: Sequence[tuple[str, str]]
) -> Slack:
    account = SLACK.accounts(config)[account_id]
    section = SLACK.config_path(config, account_id)

    def api(key: str, written: str | None, prefix: str, place: str) -> WebApi:
        token = required(written).strip() if written else ""
        if not re.fullmatch(rf"{prefix}[\w.-]+", token, re.ASCII):
            raise UserError(
                f"{section}.{key} must be the token that starts with {prefix}. "
                f"Copy it from {place} at api.slack.com/apps."
            )
        return WebApi(http, required(account.api_root), token, f"{section}.{key}")

    bot_api = api("botToken", account.bot_token, "xoxb-", "OAuth & Permissions")
    app_api = api("appToken", account.app_token, "xapp-", "Basic Information")
    menu = frozenset(name for name, _ in commands) if has_command_menu(config, account.commands) else None
    return Slack(App(account_id, bot_api, Directory(bot_api), menu), app_api)
