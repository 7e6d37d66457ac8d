"""From an envelope to the inbox. The cursor holds the latest message of each recent chat, for catching up.

Slack forgets an event once it is acknowledged, and also after about five minutes of trying. A crash
before the commit leaves the message to Slack's next try, or to catching up. After a crash that follows
the commit, the inbox recognises the repeat.
"""

import contextlib
import logging
import time
from collections.abc import Collection
from functools import partial

import msgspec
import trio
from msgspec.structs import replace

from clawtrio.channels.slack.api import ApiError, WebApi
from clawtrio.channels.slack.directory import Directory
from clawtrio.channels.slack.inbound import command_text, is_wanted, names_needed, thread_of, to_inbound
from clawtrio.channels.slack.wire import (
    Callback,
    Chat,
    Envelope,
    Event,
    History,
    Identity,
    Message,
    SlashCommand,
)
from clawtrio.jsonio import decode, dumps
from clawtrio.messages import Inbound
from clawtrio.ports import Ingress

log = logging.getLogger(__name__)

MAX_CHATS = 20
MAX_MISSED_MESSAGES = 100
MAX_MISSED_SECONDS = 24 * 3600
_LONGEST_WAIT_SECONDS = 60
# Without a `latest`, Slack gives the oldest page. Our own clock may be days behind, as on a Pi at boot.
_END_OF_TIME = "9999999999.000000"


class App(msgspec.Struct, frozen=True):
    """The state of one account that outlives a connection. `menu` is None if slash commands are off."""

    id: str
    api: WebApi
    directory: Directory
    menu: Collection[str] | None


class Receiver:
    """Commits each envelope's message, and catches up on missed ones after connecting."""

    def __init__(self, account: App, bot: Identity, ingress: Ingress, cursor: str | None) -> None:
        self._account = account
        self._bot = bot
        self._ingress = ingress
        self._latest: dict[str, str] = {}
        with contextlib.suppress(ValueError):
            self._latest = decode(cursor or "{}", dict[str, str])
        # One envelope is handled at a time: two sockets overlap during a refresh, and no live message
        # may move the cursor past a missed one.
        self._lock = trio.StrictFIFOLock()

    async def take(self, envelope: Envelope) -> str | None:
        """Return once the envelope may be acknowledged, with any notice that only its sender sees."""
        async with self._lock:
            match _content(envelope):
                case (team_id, _) if self._is_foreign(team_id):
                    log.warning(
                        "slack/%s: dropped an event from the workspace %s, which botToken is not for",
                        self._account.id,
                        team_id,
                    )
                case (_, SlashCommand() as command):
                    return await self._take_command(command)
                case (_, Message() as message) if is_wanted(message, self._bot):
                    await self._accept(message.channel, [message])
            return None

    async def connected(self) -> None:
        self._ingress.connected()
        await self._catch_up()

    async def _catch_up(self) -> None:
        """A transient error ends the connection, or a live message would move the cursor past a gap."""
        async with self._lock:
            for chat_id, latest in reversed(list(self._latest.items())):
                try:
                    history = await self._history(chat_id, latest)
                except ApiError as error:
                    if error.is_transient:
                        raise
                    log.warning("slack/%s: cannot catch up on %s: %s", self._account.id, chat_id, error)
                    del self._latest[chat_id]
                    continue
                if missed := [message for message in history.messages if is_wanted(message, self._bot)]:
                    await self._accept(chat_id, sorted(missed, key=lambda message: message.ts))

    async def _history(self, chat_id: str, after: str) -> History:
        """Waits out a rate limit, since starting over with the first chat would only meet it again."""
        read = partial(
            self._account.api.call,
            "conversations.history",
            History,
            channel=chat_id,
            oldest=max(after, f"{time.time() - MAX_MISSED_SECONDS:.6f}"),
            latest=_END_OF_TIME,
            limit=MAX_MISSED_MESSAGES,
        )
        try:
            return await read()
        except ApiError as error:
            if not error.retry_after or error.retry_after > _LONGEST_WAIT_SECONDS:
                raise
            await trio.sleep(error.retry_after)
        return await read()

    def _is_foreign(self, team_id: str | None) -> bool:
        return team_id not in (None, self._bot.team_id) and not self._bot.is_enterprise_install

    async def _accept(self, chat_id: str, messages: list[Message]) -> None:
        is_direct = messages[0].channel_type == "im"
        chat = Chat(chat_id, is_im=True) if is_direct else await self._account.directory.chat(chat_id)
        if chat is None:  # Without its kind and name, the wrong access rules could apply.
            log.warning("slack/%s: dropped a message: the bot cannot look up %s", self._account.id, chat_id)
            return
        found = [inbound for message in messages if (inbound := await self._translate(message, chat))]
        latest = dict(self._latest)
        latest[chat_id] = max(latest.pop(chat_id, ""), messages[-1].ts)
        latest = dict(list(latest.items())[-MAX_CHATS:])
        await self._ingress.accept(found, dumps(latest).decode())
        self._latest = latest

    async def _translate(self, message: Message, chat: Chat) -> Inbound | None:
        directory, thread = self._account.directory, thread_of(message)
        first = await directory.first_message(chat.id, thread) if thread else None
        names = await directory.names(names_needed(message, first))
        return to_inbound(message, chat, first, names, self._bot, self._account.id)

    async def _take_command(self, command: SlashCommand) -> str | None:
        if self._account.menu is None:
            return "Slash commands are switched off for this bot (commands.native)."
        if not (chat := await self._account.directory.chat(command.channel_id)):
            return "The bot is not in this conversation. Invite it, or send it a direct message."
        text = command_text(command.command, command.text, self._account.menu)
        message = Message(f"{time.time():.6f}", user=command.user_id, text=text)
        if inbound := await self._translate(message, chat):
            # A command leaves no message in the chat, so it has no timestamp to go by.
            await self._ingress.accept(
                [replace(inbound, message_id=f"command-{command.trigger_id}", mentions_bot=True)]
            )
        return None


def _content(envelope: Envelope) -> tuple[str | None, Message | SlashCommand] | None:
    """The workspace, and what happened in it. A mention comes twice; the inbox knows it by its id."""
    try:
        if envelope.type == "slash_commands":
            command = decode(bytes(envelope.payload), SlashCommand)
            return command.team_id, command
        if envelope.type == "events_api":
            callback = decode(bytes(envelope.payload), Callback)
            if decode(bytes(callback.event), Event).type in ("message", "app_mention"):
                return callback.team_id, decode(bytes(callback.event), Message)
    except ValueError as error:
        log.warning("Skipped an event from Slack that cannot be read: %s", error)
    return None
