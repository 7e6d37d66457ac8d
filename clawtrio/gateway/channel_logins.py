"""Attempts to link an account by QR code, which `web.login.start` begins and `web.login.wait` follows."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from clawtrio.channels.login import Login, LoginCode, Unlinked
from clawtrio.config.channel_type import ChannelType
from clawtrio.errors import UserError
from clawtrio.protocol import Shape

log = logging.getLogger(__name__)

# How long a cancelled attempt may take to release the account's files.
_STOP_SECONDS = 30


class LoginStatus(Shape, frozen=True, kw_only=True):
    connected: bool
    # Whether the attempt is still under way, so that another `web.login.wait` is worth making.
    pending: bool
    message: str
    qr_data_url: str | None = None


class LoginAccount(msgspec.Struct, frozen=True):
    """The account that a request names."""

    channel: ChannelType[Any]
    id: str
    login: Login

    @property
    def name(self) -> str:
        return f"{self.channel.name}/{self.id}"


class LoginAttempt:
    """One attempt to link an account. It goes on without a client, until the codes run out."""

    def __init__(self, account: LoginAccount) -> None:
        waiting = f"Waiting for {account.channel.label}'s code."
        self.progress = LoginStatus(connected=False, pending=True, message=waiting)
        self._account = account
        self._changed = trio.lowlevel.ParkingLot()
        self._scope = trio.CancelScope()

    async def run(self, warning: str | None) -> None:
        connected, message = False, "The login was stopped."
        with self._scope:
            try:
                linked_to = await self._account.login.link(self._show)
                connected = True
                message = f"{self._account.name} is linked to {linked_to}. {warning or ''}".rstrip()
            except (UserError, OSError) as error:
                message = str(error)
            except Exception:
                log.exception("Linking %s failed", self._account.channel.label)
                message = "Linking failed with an internal error. Look at 'clawtrio logs'."
        self._report(LoginStatus(connected=connected, pending=False, message=message))

    async def _show(self, code: LoginCode) -> None:
        picture = await trio.to_thread.run_sync(qr_data_url, code.text)
        message = f"{code.directions}, and scan this code."
        self._report(LoginStatus(connected=False, pending=True, message=message, qr_data_url=picture))

    def _report(self, progress: LoginStatus) -> None:
        self.progress = progress
        self._changed.unpark_all()

    async def wait(self, seconds: float, is_enough: Callable[[LoginStatus], object]) -> LoginStatus:
        with trio.move_on_after(seconds):
            while self.progress.pending and not is_enough(self.progress):
                await self._changed.park()
        return self.progress

    async def stop(self) -> None:
        self._scope.cancel()
        await self.wait(_STOP_SECONDS, lambda _: False)


class ChannelLogins:
    """The latest attempt for each account, by its name."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._latest: dict[str, LoginAttempt] = {}

    def latest(self, account: LoginAccount) -> LoginAttempt | None:
        return self._latest.get(account.name)

    def start(self, account: LoginAccount, warning: str | None) -> LoginAttempt:
        """The attempt that is under way, or else a new one. `warning` is added to its success message."""
        attempt = self.latest(account)
        if not (attempt and attempt.progress.pending):
            attempt = self._latest[account.name] = LoginAttempt(account)
            self._nursery.start_soon(attempt.run, warning)
        return attempt

    async def unlink(self, account: LoginAccount) -> Unlinked:
        if attempt := self._latest.pop(account.name, None):
            await attempt.stop()
        return await account.login.unlink()


def qr_data_url(text: str) -> str:
    import segno  # It is installed with the extra of the channel that gave this code.

    return segno.make_qr(text).png_data_uri(scale=6)
