"""`web.login.*` and `channels.logout`: linking an account by QR code, on a channel that has a login."""

from clawtrio.channels.login import (
    choose_account,
    login_channel,
    not_enabled,
    open_login,
)
from clawtrio.config.channel_accounts import DEFAULT_ACCOUNT
from clawtrio.errors import UserError
from clawtrio.gateway.api import ApiCall
from clawtrio.gateway.channel_logins import LoginAccount, LoginStatus
from clawtrio.protocol import Milliseconds, Name, Params, Shape


class LoginStartParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    # Log out first.
    force: bool = False
    timeout_ms: Milliseconds = 30_000
    verbose: bool = False
    # By default, the first channel that has a login.
    channel: Name | None = None


class LoginWaitParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    timeout_ms: Milliseconds = 120_000
    # The code on the caller's screen. If given, the wait also ends when another replaces it.
    current_qr_data_url: str | None = None
    channel: Name | None = None


class LogoutParams(Params, frozen=True, kw_only=True):
    channel: Name
    account_id: str | None = None


class LogoutResult(Shape, frozen=True, kw_only=True):
    channel: str
    account_id: str
    cleared: bool
    logged_out: bool
    message: str


def _named_account(call: ApiCall, params: LoginStartParams | LoginWaitParams | LogoutParams) -> LoginAccount:
    """Unlike the commands, the API takes only the default account and those in the config."""
    channel = login_channel(params.channel)
    account_id = choose_account(call.config, channel, (params.account_id or "").strip() or None)
    if account_id not in (DEFAULT_ACCOUNT, *channel.declared_accounts(call.config)):
        raise UserError(
            f"There is no account {params.account_id!r}. Add it under channels.{channel.name}.accounts."
        )
    return LoginAccount(channel, account_id, open_login(call.config, channel, account_id))


async def web_login_start(call: ApiCall, params: LoginStartParams) -> LoginStatus:
    account, logins = _named_account(call, params), call.api.channel_logins
    if params.force:
        await logins.unlink(account)
    attempt = logins.start(account, not_enabled(call.config, account.channel, account.id))
    with call.while_connected():
        return await attempt.wait(params.timeout_ms / 1000, lambda now: now.qr_data_url)


async def web_login_wait(call: ApiCall, params: LoginWaitParams) -> LoginStatus:
    attempt = call.api.channel_logins.latest(_named_account(call, params))
    if not attempt:
        return LoginStatus(connected=False, pending=False, message="No login is under way. Start one first.")
    shown = params.current_qr_data_url
    with call.while_connected():
        return await attempt.wait(
            params.timeout_ms / 1000, lambda now: shown is not None and now.qr_data_url not in (None, shown)
        )


async def channels_logout(call: ApiCall, params: LogoutParams) -> LogoutResult:
    account = _named_account(call, params)
    outcome = await call.api.channel_logins.unlink(account)
    return LogoutResult(
        channel=account.channel.name,
        account_id=account.id,
        cleared=outcome.was_linked,
        logged_out=outcome.was_linked,
        message=outcome.message,
    )
