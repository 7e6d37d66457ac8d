"""One linked WhatsApp number as a channel."""

import hashlib
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import trio
from msgspec.structs import replace

from clawtrio.channels.downloads import check_size, too_large
from clawtrio.channels.markdown import off_the_loop
from clawtrio.channels.whatsapp import frames, release
from clawtrio.channels.whatsapp.endings import LoggedOut, NeedsInstall, not_linked
from clawtrio.channels.whatsapp.folder import LINK_FILE, AuthFolder, LinkedDevice
from clawtrio.channels.whatsapp.formatting import as_markup
from clawtrio.channels.whatsapp.process import Child, running
from clawtrio.channels.whatsapp.route import child_proxy
from clawtrio.channels.whatsapp.spec import WHATSAPP, WhatsAppAccount
from clawtrio.config import Config, required
from clawtrio.config.variables import unset_variable
from clawtrio.config.watch import FileWatcher
from clawtrio.errors import UserError
from clawtrio.files import Stamp
from clawtrio.messages import Attachment, Inbound, Outbound, Pick
from clawtrio.net.http import HttpClient
from clawtrio.net.proxies import Proxy
from clawtrio.ports import DownloadDelayed, DownloadFailed, Ingress, SendFailed, SendRefused

CONNECT_WAIT_SECONDS: float = 30
# whatsmeow gives up on the server after 75 s.
CALL_SECONDS: float = 120
TRANSFER_SECONDS = 240
_LOGIN_CHECK_SECONDS = 2
INSTALL_CHECK_SECONDS: float = 5
# Marks the agent's messages in the chat with oneself, where both sides' look alike.
_SELF_CHAT_LABEL = "[clawtrio]"
_UNREADABLE = "WhatsApp did not show it to my device, as happens with one that can be viewed only once"


class WhatsApp:
    """The `ports.Channel` of one linked number. It runs a child process, which holds the connection."""

    typing_seconds = 10.0

    def __init__(
        self,
        account: WhatsAppAccount,
        folder: AuthFolder,
        siblings: Sequence[AuthFolder],
        self_label: str,
        proxy: Proxy | None,
    ) -> None:
        self._account = account
        self._folder = folder
        self._siblings = siblings
        self._proxy = proxy
        self._self_label = self_label
        self._link_stamp: Stamp | None = None
        # The installation of neonize that parked the account, if one did.
        self._unusable_install: list[Stamp | None] | None = None
        self._number: str | None = None
        self._personal = account.self_chat_mode
        self._online: Child | None = None
        self._came_online = trio.Event()
        # neonize holds a file in memory several times over.
        self._one_transfer = trio.Lock()

    async def run(self, ingress: Ingress) -> None:
        self._unusable_install = None
        try:
            link = await trio.to_thread.run_sync(self._read_link)
            allowed = (WHATSAPP.canonical_id(entry) for entry in self._account.allow_from)
            self._personal = self._account.self_chat_mode or link.number in allowed
            self._number = link.number
            async with self._folder.locked(2 * frames.EXIT_SECONDS) as lock:
                install = await trio.to_thread.run_sync(release.install_stamp)
                try:
                    await self._serve(ingress, link, lock)
                except NeedsInstall:
                    self._unusable_install = install
                    raise
                except LoggedOut:
                    await trio.to_thread.run_sync(self._folder.forget_link)
                    raise
        except PermissionError as error:
            raise UserError(f"{error.filename}: permission denied. Check its owner and mode.") from None

    async def wait_for_fix(self) -> None:
        async def end_after(wait: Callable[[], Awaitable[None]]) -> None:
            await wait()
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(end_after, self._wait_for_login)
            if self._unusable_install is not None:
                nursery.start_soon(end_after, self._wait_for_install)

    async def _wait_for_install(self) -> None:
        """pip takes a while, so the new installation must look the same twice in a row."""
        before = None
        while (now := await trio.to_thread.run_sync(release.install_stamp)) != before or (
            now == self._unusable_install
        ):
            before = now
            await trio.sleep(INSTALL_CHECK_SECONDS)

    async def _wait_for_login(self) -> None:
        """Every `channels login` that succeeds writes the link anew."""
        try:
            with closing(FileWatcher()) as watcher:
                while True:
                    # The watch is renewed each time, since the change may be a new parent folder.
                    await trio.to_thread.run_sync(watcher.watch, [self._folder.path / LINK_FILE])
                    if await self._has_new_link():
                        return
                    await watcher.changed()
        except OSError:  # There is no inotify.
            while not await self._has_new_link():  # noqa: ASYNC110
                await trio.sleep(_LOGIN_CHECK_SECONDS)

    async def _has_new_link(self) -> bool:
        return await trio.to_thread.run_sync(self._folder.link_stamp) not in (None, self._link_stamp)

    def _read_link(self) -> LinkedDevice:
        self._link_stamp = self._folder.link_stamp()
        if link := self._folder.link():
            return link
        raise not_linked(self._folder, self._folder.has_clawdbot_login())

    async def _serve(self, ingress: Ingress, link: LinkedDevice, lock: int) -> None:
        folder = self._folder
        start = frames.Start(
            "run", folder.account_id, str(folder.path), link.linked_at_ms, self._personal, proxy=self._proxy
        )
        async with running(folder, lock, start) as child, trio.open_nursery() as nursery:
            try:
                async for event in child.events:
                    if isinstance(event, frames.Batch):
                        # The inbox may wait for a turn that needs this connection for its download.
                        nursery.start_soon(self._commit, ingress, child, event)
                    elif isinstance(event, frames.Online):
                        self._online = child
                        self._came_online.set()
                        self._came_online = trio.Event()
                        ingress.connected()
                    else:
                        self._online = None
            finally:
                self._online = None

    async def _commit(self, ingress: Ingress, child: Child, batch: frames.Batch) -> None:
        # Two of our accounts that admit each other would otherwise answer each other for ever.
        ours = await trio.to_thread.run_sync(self._sibling_devices) if self._siblings else set()
        theirs = [each for each in batch.messages if (each.message.sender.id, each.sender_device) not in ours]
        await ingress.accept([message for each in theirs if (message := await _completed(each, ingress))])
        await child.tell(frames.Committed())

    def _sibling_devices(self) -> set[tuple[str, int]]:
        devices = set()
        for sibling in self._siblings:
            with suppress(OSError):  # That account reports its own folder.
                if link := sibling.link():
                    devices.add((link.number, link.device))
        return devices

    async def _connected_child(self) -> Child:
        with trio.move_on_after(CONNECT_WAIT_SECONDS):
            while not self._online:
                await self._came_online.wait()
            return self._online
        raise SendFailed("WhatsApp is not connected")

    async def _ask(self, action: frames.Action, timeout: float | None = None) -> str:
        answer = await (await self._connected_child()).ask(action, timeout or CALL_SECONDS)
        if answer.outcome == "done":
            return answer.text
        if answer.outcome == "lost":
            raise DownloadFailed(f"The file could not be downloaded: {answer.text}")
        raise (SendRefused if answer.outcome == "refused" else SendFailed)(answer.text)

    async def _transfer(self, action: frames.Action) -> str:
        await self._connected_child()
        async with self._one_transfer:
            return await self._ask(action, TRANSFER_SECONDS)

    async def send(self, message: Outbound) -> str:
        chat_id = WHATSAPP.canonical_id(message.address.chat_id)
        if message.file:
            return await self._transfer(frames.Send(chat_id, message.key, "", message.file, message.reply_to))
        if message.poll:
            options, several = tuple(each.label for each in message.choices), message.poll.allows_several
            return await self._ask(
                frames.Send(chat_id, message.key, message.text, None, message.reply_to, options, several)
            )
        await self._connected_child()  # Until then, our own number is not known.
        label = self._self_label if chat_id == self._number else ""
        text = await off_the_loop(as_markup, message.text, self._account.markdown.tables, label)
        return await self._ask(frames.Send(chat_id, message.key, text, None, message.reply_to))

    async def show_typing(self, message: Inbound) -> None:
        await self._ask(frames.ShowTyping(message.address.chat_id))

    async def mark_read(self, message: Inbound) -> None:
        # On a person's own number, a receipt would hide the message from them as already read.
        if not (self._personal or message.sender.is_account_owner):
            await self._ask(frames.MarkRead(message.address.chat_id, message.sender.id, message.message_id))

    async def react(self, message: Inbound, emoji: str, *, remove: bool = False) -> None:
        emoji = "" if remove else emoji.strip()
        await self._ask(frames.React(message.address.chat_id, message.sender.id, message.message_id, emoji))

    async def download(self, attachment: Attachment, target: Path, max_bytes: int) -> None:
        check_size(attachment.size or 0, max_bytes)
        try:
            name = await self._transfer(frames.Download(attachment.ref, max_bytes))
            await trio.to_thread.run_sync(_move, self._folder.path / name, target)
        except SendRefused:
            raise too_large(max_bytes) from None
        except SendFailed as error:
            raise DownloadDelayed(f"The file could not be downloaded: {error}") from None
        except OSError as error:
            raise DownloadFailed(f"The file could not be saved: {error.strerror}.") from None


async def _completed(received: frames.Received, ingress: Ingress) -> Inbound | None:
    """The message, with a vote's positions. None if it is unreadable, or a vote in no poll of this chat."""
    message = received.message
    if received.is_unreadable:
        await ingress.unreadable(message, _UNREADABLE)
        return None
    if not isinstance(pick := message.event, Pick):
        return message
    if not (poll := await ingress.sent(pick.message_id, message.address.chat_id)):
        return None
    digests = (hashlib.sha256(each.label.encode(errors="replace")).digest() for each in poll.choices)
    positions = tuple(position for position, digest in enumerate(digests) if digest in received.votes)
    return replace(message, event=replace(pick, positions=positions))


def _move(source: Path, target: Path) -> None:
    try:
        shutil.move(source, target)
    except OSError:
        source.unlink(missing_ok=True)
        target.unlink(missing_ok=True)
        raise


def open_account(
    config: Config, account_id: str, http: HttpClient, commands: Sequence[tuple[str, str]]
) -> WhatsApp:
    others = WHATSAPP.accounts(config)
    account = others.pop(account_id)
    siblings = [
        AuthFolder(other_id, other.auth_dir)
        for other_id, other in others.items()
        if other.auth_dir and not unset_variable(other.auth_dir)
    ]
    label = _SELF_CHAT_LABEL if config.messages.response_prefix is None else ""
    folder = AuthFolder(account_id, required(account.auth_dir or ""))
    return WhatsApp(account, folder, siblings, label, child_proxy(config, account_id))
