"""Linking and unlinking WhatsApp over the API. As the commands do, these work on the account's folder."""

import logging
from collections.abc import Callable

import trio

from clawtrio.channels.whatsapp import linking
from clawtrio.channels.whatsapp.folder import AuthFolder
from clawtrio.channels.whatsapp.frames import PairingCode, QrCode
from clawtrio.config import accounts
from clawtrio.errors import UserError
from clawtrio.gateway.state import Call, Gateway
from clawtrio.protocol import Milliseconds, Name, Params, Shape

log = logging.getLogger(__name__)

_SCAN = "On the phone, open WhatsApp > Settings > Linked devices > Link a device, and scan this code."


class StartParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    # Log out first.
    force: bool = False
    timeout_ms: Milliseconds = 30_000
    verbose: bool = False


class WaitParams(Params, frozen=True, kw_only=True):
    account_id: str | None = None
    timeout_ms: Milliseconds = 120_000
    # The code on the caller's screen. If given, the wait also ends when another replaces it.
    current_qr_data_url: str | None = None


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


class _Login:
    """One attempt. It goes on without a client, until the codes run out."""

    def __init__(self, folder: AuthFolder) -> None:
        self.progress = Progress(connected=False, pending=True, message="Waiting for WhatsApp's code.")
        self._folder = folder
        self._changed = trio.Event()
        self._scope = trio.CancelScope()

    async def run(self, afterword: str) -> None:
        connected, message = False, "The login was stopped."
        with self._scope:
            try:
                link = await linking.link(self._folder, self._show)
                connected = True
                message = f"whatsapp/{self._folder.account_id} is linked to {link.number}.{afterword}"
            except (UserError, OSError) as error:
                message = str(error)
            except Exception:
                log.exception("Linking WhatsApp failed")
                message = "Linking failed with an internal error. Look at 'clawtrio logs'."
        self._report(Progress(connected=connected, pending=False, message=message))

    async def _show(self, code: QrCode | PairingCode) -> None:
        picture = await trio.to_thread.run_sync(_as_data_url, code.text)
        self._report(Progress(connected=False, pending=True, message=_SCAN, qr_data_url=picture))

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
        await self.wait(linking.UNLINK_SECONDS, lambda _: False)


class _Logins:
    def __init__(self, gateway: Gateway) -> None:
        self.latest: dict[str, _Login] = {}

    async def unlink(self, folder: AuthFolder) -> linking.Unlinked:
        if login := self.latest.pop(folder.account_id, None):
            await login.stop()
        return await linking.unlink(folder)


def _as_data_url(text: str) -> str:
    import segno  # It comes with neonize, which has just given us this code.

    return segno.make_qr(text).png_data_uri(scale=6)


def _folder(call: Call, account_id: str | None) -> AuthFolder:
    folder = linking.account_folder(call.config, (account_id or "").strip() or None)
    declared = map(str.strip, call.config.channels.whatsapp.accounts)
    if folder.account_id not in ("default", *declared):
        raise UserError(f"There is no account {account_id!r}. Add it under channels.whatsapp.accounts.")
    return folder


async def web_login_start(call: Call, params: StartParams) -> Progress:
    folder, logins = _folder(call, params.account_id), call.gateway.shared(_Logins)
    if params.force:
        await logins.unlink(folder)
    login = logins.latest.get(folder.account_id)
    if not (login and login.progress.pending):
        login = logins.latest[folder.account_id] = _Login(folder)
        is_enabled = folder.account_id in accounts(call.config, "whatsapp")
        call.gateway.nursery.start_soon(login.run, "" if is_enabled else f" {linking.not_enabled(folder)}")
    with call.while_connected():
        return await login.wait(params.timeout_ms / 1000, lambda now: now.qr_data_url)


async def web_login_wait(call: Call, params: WaitParams) -> Progress:
    login = call.gateway.shared(_Logins).latest.get(_folder(call, params.account_id).account_id)
    if not login:
        return Progress(connected=False, pending=False, message="No login is under way. Start one first.")
    shown = params.current_qr_data_url
    with call.while_connected():
        return await login.wait(
            params.timeout_ms / 1000, lambda now: shown is not None and now.qr_data_url not in (None, shown)
        )


async def channels_logout(call: Call, params: LogoutParams) -> LoggedOut:
    linking.require_whatsapp(params.channel)
    folder = _folder(call, params.account_id)
    outcome = await call.gateway.shared(_Logins).unlink(folder)
    cleared = outcome != "not linked"
    return LoggedOut(
        channel="whatsapp",
        account_id=folder.account_id,
        cleared=cleared,
        logged_out=cleared,
        message=linking.describe(folder, outcome),
    )
