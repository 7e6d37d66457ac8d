"""Calls to Slack's Web API, which reports nearly every failure as HTTP 200 with `ok: false`."""

import contextlib
import math
import re
from collections.abc import Iterator, Mapping
from typing import TypeVar
from urllib.parse import urlencode

import trio

from clawtrio.channels.slack.wire import Wire
from clawtrio.errors import UserError
from clawtrio.jsonio import decode
from clawtrio.net.backoff import retry_after
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.ports import SendFailed, SendRefused

T = TypeVar("T")

TIMEOUT_SECONDS = 30
_MAX_PAUSES = 64
_BAD_TOKEN = re.compile(
    "not_authed|invalid_auth|token_revoked|token_expired|account_inactive|not_allowed_token_type"
    "|user_removed_from_team|team_disabled"
)
_TRANSIENT = re.compile(
    "rate_?limited|internal_error|fatal_error|service_unavailable|request_timeout|team_added_to_org"
    "|org_login_required|migration_in_progress"
)
_HINTS = {
    "not_in_channel": "invite the bot to that channel",
    "channel_not_found": "check the id, and invite the bot if the channel is private",
    "messages_tab_disabled": "switch on the Messages tab under App Home",
}


class ApiError(Exception):
    """A failed call. `code` is Slack's name for the error, or None where Slack gave no answer."""

    def __init__(self, reason: str, code: str | None = None, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.code = code
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        return self.code is None or _TRANSIENT.fullmatch(self.code) is not None


class _Outcome(Wire, frozen=True):
    ok: bool
    error: str = ""
    needed: str = ""


class WebApi:
    """The client for one token. Calls raise ApiError, or UserError for a bad token or `apiRoot`."""

    def __init__(self, http: HttpClient, root: str, token: str, setting: str) -> None:
        """`setting` is the config key that a person should check."""
        self.http = http
        self.root = root
        self.authorization = {"authorization": f"Bearer {token}"}
        self._setting = setting
        self._paused_until: dict[tuple[str, str], float] = {}

    async def call(self, method: str, result: type[T], **params: str | int | None) -> T:
        # Slack counts calls by method, and new messages by chat.
        rate_key = (method, str(params["channel"]) if method == "chat.postMessage" else "")
        if (left := self._paused_until.get(rate_key, -math.inf) - trio.current_time()) > 0:
            raise _rate_limited(method, left)
        try:
            response = await self.http.request(
                "POST",
                f"{self.root}/{method}",
                # The body is a form, because Slack's read methods take no JSON.
                headers={**self.authorization, "content-type": "application/x-www-form-urlencoded"},
                body=_form(params),
                timeout=TIMEOUT_SECONDS,
            )
        except HttpError as error:
            if error.fault == "request":
                raise UserError(f"Slack's apiRoot is not usable: {error}") from None
            raise ApiError(f"cannot reach Slack: {error}") from None
        if response.status == 429:
            wait = retry_after(response.headers) or 1
            self._paused_until[rate_key] = trio.current_time() + wait
            if len(self._paused_until) > _MAX_PAUSES:
                del self._paused_until[min(self._paused_until, key=self._paused_until.__getitem__)]
            raise _rate_limited(method, wait)
        try:
            outcome = decode(response.body, _Outcome)
            if outcome.ok:
                return decode(response.body, result)
        except ValueError:
            reason = f"the answer to {method} (HTTP {response.status}) did not come from Slack's API"
            raise ApiError(reason, retry_after=retry_after(response.headers)) from None
        raise self._failure(method, outcome, response.status)

    async def do(self, method: str, **params: str | int | None) -> None:
        await self.call(method, Wire, **params)

    def _failure(self, method: str, outcome: _Outcome, status: int) -> Exception:
        code = outcome.error[:80]
        if _BAD_TOKEN.fullmatch(code):
            return UserError(
                f"Slack does not accept the token ({code}). "
                f"Copy the current one from api.slack.com/apps to {self._setting}."
            )
        hint = _HINTS.get(code)
        if code == "missing_scope":
            hint = f"give {self._setting} the scope {outcome.needed[:120]}, and reinstall the app"
        reason = f"Slack refused {method}: {code}" + (f"; {hint}" if hint else "")
        return ApiError(reason, None if status >= 500 else code)


def _form(params: Mapping[str, str | int | None]) -> bytes:
    given = {name: value for name, value in params.items() if value is not None}
    return urlencode(given, errors="replace").encode()


def _rate_limited(method: str, seconds: float) -> ApiError:
    return ApiError(f"Slack limits the rate of {method}", "ratelimited", seconds)


@contextlib.contextmanager
def as_send_errors(unless: str = "") -> Iterator[None]:
    """`unless` is a refusal that means the chat already is as we want it."""
    try:
        yield
    except UserError as error:  # The message waits for a corrected token.
        raise SendFailed(str(error)) from None
    except ApiError as error:
        if error.is_transient:
            raise SendFailed(str(error), error.retry_after) from None
        if not (unless and error.code == unless):
            raise SendRefused(str(error)) from None
