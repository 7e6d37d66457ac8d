"""`web.login.*` and `channels.logout`: linking an account by QR code, on a channel that has a login."""

import logging
from collections.abc import Callable
from typing import Any

import msgspec
import trio

from clawtrio.channels.login import (
    Login,
    LoginCode,
    Unlinked,
    choose_account,
    login_channel,
    not_enabled,
    open_login,
)
from clawtrio.config.channel_accounts import DEFAULT_ACCOUNT
from clawtrio.config.channel_type import ChannelType
from clawtrio.errors import UserError
from clawtrio.gateway.state import Call, Gateway
from clawtrio.protocol import Milliseconds, Name, Params, Shape

log = logging.getLogger(__name__)

# How long a cancelled attempt may take to release the account's files.
_STOP_SECONDS = 30


class StartParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    # Log out first.
    force: bool = False
    timeout_ms: Milliseconds = 30_000
    verbose: bool = False
    # By default, the first channel that has a login.
    channel: Name | None = None


class WaitParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    timeout_ms: Milliseconds = 120_000
    # The code on the caller's screen. If given, the wait also ends when another replaces it.
    current_qr_data_url: str | None = None
    channel: Name | None = None


class LogoutParams(Params, frozen=True, kw_only=True):
    channel: Name
    account_id: str | None = None


class Progress(Shape, frozen=True, kw_only=True):
    connected: bool
    # Whether a further `web.login.wait` may bring news.
    pending: bool
    message: str
    qr_data_url: str | None = None


class LoggedOut(Shape, frozen=True, kw_only=True):
    channel: str
    account_id: str
    cleared: bool
    logged_out: bool
    message: str


class _Account(msgspec.Struct, frozen=True):
    """The account that a request names."""

    channel: ChannelType[Any]
    id: str
    login: Login

    @property
    def name(self) -> str:
        return f"{self.channel.name}/{self.id}"


class _Attempt:
    """One attempt to link an account. It goes on without a client, until the codes run out."""

    def __init__(self, account: _Account) -> None:
        waiting = f"Waiting for {account.channel.label}'s code."
        self.progress = Progress(connected=False, pending=True, message=waiting)
        self._account = account
        self._changed = trio.Event()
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
        self._report(Progress(connected=connected, pending=False, message=message))

    async def _show(self, code: LoginCode) -> None:
        picture = await trio.to_thread.run_sync(_as_data_url, code.text)
        message = f"{code.directions}, and scan this code."
        self._report(Progress(connected=False, pending=True, message=message, qr_data_url=picture))

    def _report(self, progress: Progress) -> None:
        self.progress = progress
        self._changed.set()
        self._changed = trio.Event()

    async def wait(self, seconds: float, is_enough: Callable[[Progress], object]) -> Progress:
        with trio.move_on_after(seconds):
            while self.progress.pending and not is_enough(self.progress):
                await self._changed.wait()
        return self.progress

    async def stop(self) -> None:
        self._scope.cancel()
        await self.wait(_STOP_SECONDS, lambda _: False)


class _Attempts:
    """The latest attempt for each account, by its name."""

    def __init__(self, gateway: Gateway) -> None:
        self.latest: dict[str, _Attempt] = {}

    async def unlink(self, account: _Account) -> Unlinked:
        if attempt := self.latest.pop(account.name, None):
            await attempt.stop()
        return await account.login.unlink()


def _as_data_url(text: str) -> str:
    import segno  # It is installed with the extra of the channel that gave this code.

    return segno.make_qr(text).png_data_uri(scale=6)


def _named_account(call: Call, params: StartParams | WaitParams | LogoutParams) -> _Account:
    """Unlike the commands, the API takes only the default account and those in the config."""
    channel = login_channel(params.channel)
    account_id = choose_account(call.config, channel, (params.account_id or "").strip() or None)
    if account_id not in (DEFAULT_ACCOUNT, *channel.declared_accounts(call.config)):
        raise UserError(
            f"There is no account {params.account_id!r}. Add it under channels.{channel.name}.accounts."
        )
    return _Account(channel, account_id, open_login(call.config, channel, account_id))


async def web_login_start(call: Call, params: StartParams) -> Progress:
    account, attempts = _named_account(call, params), call.gateway.shared(_Attempts)
    if params.force:
        await attempts.unlink(account)
    attempt = attempts.latest.get(account.name)
    if not (attempt and attempt.progress.pending):
        attempt = attempts.latest[account.name] = _Attempt(account)
        call.gateway.nursery.start_soon(attempt.run, not_enabled(call.config, account.channel, account.id))
    with call.while_connected():
        return await attempt.wait(params.timeout_ms / 1000, lambda now: now.qr_data_url)


async def web_login_wait(call: Call, params: WaitParams) -> Progress:
    attempt = call.gateway.shared(_Attempts).latest.get(_named_account(call, params).name)
    if not attempt:
        return Progress(connected=False, pending=False, message="No login is under way. Start one first.")
    shown = params.current_qr_data_url
    with call.while_connected():
        return await attempt.wait(
            params.timeout_ms / 1000, lambda now: shown is not None and now.qr_data_url not in (None, shown)
        )


async def channels_logout(call: Call, params: LogoutParams) -> LoggedOut:
    account = _named_account(call, params)
    outcome = await call.gateway.shared(_Attempts).unlink(account)
    return LoggedOut(
        channel=account.channel.name,
        account_id=account.id,
        cleared=outcome.was_linked,
        logged_out=outcome.was_linked,
        message=outcome.message,
    )
