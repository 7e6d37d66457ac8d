"""OAuth 2.1 for a program on the user's own machine: the code flow with PKCE, and tokens kept fresh.

Many servers rotate refresh tokens: using one spends it, and the answer holds the only copy of the next.
So `GrantFile` renews under a lock that other processes share, only once it has seen that the file can
be written, and shielded from cancellation until the answer is on disk. What remains is a crash or a
lost connection between the server's answer and that write, after which the user signs in again.
"""

import base64
import hashlib
import ipaddress
import logging
import re
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qsl, quote, urlencode

import msgspec
import trio

from clawtrio import jsonio
from clawtrio.clock import now_ms
from clawtrio.errors import UserError
from clawtrio.files import locked, write_atomic
from clawtrio.net.http import HttpClient, HttpError, Response
from clawtrio.net.urls import split_url

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 20
MAX_ANSWER_BYTES = 256 * 1024
# A token is renewed this long before it expires, or halfway if its life is shorter than twice this.
_EARLY_SECONDS = 60
_MAX_LIFE_SECONDS = 10**9
_REFUSALS = ("invalid_grant", "invalid_client", "unauthorized_client", "invalid_scope", "invalid_target")

AuthMethod = Literal["none", "client_secret_post", "client_secret_basic"]


class SignInNeeded(UserError):
    """There is no grant, or the server no longer honours it. Whoever catches it names the command."""


class OAuthUnavailable(Exception):
    """The authorization server or the disk failed. The grant is unharmed, and a later try may work."""


class _Secret(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(<hidden>)"


class OAuthClient(_Secret, frozen=True, kw_only=True):
    """Who we are to one authorization server. Codes and refresh tokens go only to the endpoints here."""

    token_endpoint: str
    client_id: str
    client_secret: str | None = None
    auth_method: AuthMethod = "none"
    revocation_endpoint: str | None = None
    # The service that the tokens are for (RFC 8707).
    resource: str | None = None


class Grant(_Secret, frozen=True, kw_only=True):
    """The result of a sign-in, with all that renewing it takes."""

    client: OAuthClient
    access_token: str
    refresh_token: str | None = None
    renew_at_ms: int | None = None
    expires_at_ms: int | None = None
    scope: str = ""


class Attempt(_Secret, frozen=True, kw_only=True):
    """One try at signing in. Its `state` and PKCE verifier are good for this try alone."""

    redirect_uri: str
    # The server that must answer, and whether it has promised to name itself in the answer (RFC 9207).
    issuer: str | None = None
    names_issuer: bool = False
    state: str = msgspec.field(default_factory=secrets.token_urlsafe)
    verifier: str = msgspec.field(default_factory=lambda: secrets.token_urlsafe(48))

    @property
    def challenge(self) -> str:
        return base64.urlsafe_b64encode(hashlib.sha256(self.verifier.encode()).digest()).decode().rstrip("=")

    def url(self, authorization_endpoint: str, client: OAuthClient, scope: str = "") -> str:
        """The page on which the user agrees."""
        require_secure(authorization_endpoint)
        query = {
            "response_type": "code",
            "client_id": client.client_id,
            "redirect_uri": self.redirect_uri,
            "state": self.state,
            "code_challenge": self.challenge,
            "code_challenge_method": "S256",
            "scope": scope,
            "resource": client.resource,
        }
        return f"{authorization_endpoint}{'&' if '?' in authorization_endpoint else '?'}{_form(query)}"

    def is_answered_by(self, address: str) -> bool:
        """Whether this is the address that the browser was sent to at the end of this attempt."""
        query = query_of(address)
        return query.get("state") == self.state and ("code" in query or "error" in query)

    def code_in(self, address: str) -> str:
        query = query_of(address)
        if not self.is_answered_by(address):
            raise UserError("That is not the address at which this sign-in ended. Copy all of it.")
        if self.issuer and (self.names_issuer or "iss" in query) and query.get("iss") != self.issuer:
            raise UserError("The answer is not from the server that was asked, so it is not used.")
        if "error" in query:
            reason = _plain(query.get("error_description") or query["error"])
            raise UserError(f"The sign-in was refused: {reason}")
        return query["code"]


class _Answer(msgspec.Struct, frozen=True):
    access_token: str | None = None
    refresh_token: str | None = None
    expires_in: float | None = None
    scope: str | list[str] | None = None
    error: object = None


async def exchange_code(
    http: HttpClient, client: OAuthClient, attempt: Attempt, code: str, scope: str = ""
) -> Grant:
    """Raises SignInNeeded or OAuthUnavailable. `scope` is what was asked for."""
    form = {"code": code, "redirect_uri": attempt.redirect_uri, "code_verifier": attempt.verifier}
    return await _request_tokens(http, client, {"grant_type": "authorization_code", **form}, scope)


async def revoke(http: HttpClient, grant: Grant) -> bool:
    """Ask the server to forget a grant (RFC 7009). False if it has no way to, or did not."""
    if endpoint := grant.client.revocation_endpoint:
        kind = "refresh_token" if grant.refresh_token else "access_token"
        form = {"token": grant.refresh_token or grant.access_token, "token_type_hint": kind}
        with suppress(OAuthUnavailable, UserError):
            return (await _post(http, endpoint, grant.client, form)).status == 200
    return False


class GrantFile:
    """One grant in a private file, which the gateway and commands may use at the same time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = trio.Lock()
        # A renewal that the disk refused: the grant that is still in the file, and its successor.
        self._unsaved: tuple[Grant, Grant] | None = None
        self.last_seen: Grant | None = None

    async def read(self) -> Grant | None:
        """None if there is none, or if the file is damaged."""
        stored: Grant | None
        try:
            stored = jsonio.decode(await trio.to_thread.run_sync(self.path.read_bytes), Grant)
        except (FileNotFoundError, msgspec.DecodeError):
            stored = None
        self.last_seen = stored
        return self._unsaved[1] if self._unsaved and self._unsaved[0] == stored else stored

    async def differs_from(self, seen: Grant | None) -> bool:
        """Whether the file holds another grant than `seen`, an earlier value of `last_seen`."""
        await self.read()
        return self.last_seen != seen

    async def save(self, grant: Grant) -> None:
        async with self._exclusive():
            await self._write(grant)

    async def delete(self) -> None:
        async with self._exclusive():
            await trio.to_thread.run_sync(self.path.unlink, True)

    async def fresh(self, http: HttpClient, rejected: str | None = None) -> Grant:
        """The grant, renewed first if it is due or if its access token is the `rejected` one.

        Raises SignInNeeded or OAuthUnavailable.
        """
        grant = None
        try:
            grant = await self._require()
            if not (self._unsaved or _is_due(grant, rejected)):
                return grant
            async with self._exclusive():
                # Another task or process may have renewed it meanwhile.
                grant = await self._require()
                if self._unsaved or _is_due(grant, rejected):
                    await self._write(grant)
                return await self._renew(http, grant) if _is_due(grant, rejected) else grant
        except (OSError, OAuthUnavailable) as error:
            if grant and grant.access_token != rejected and not _has_passed(grant.expires_at_ms):
                return grant
            raise OAuthUnavailable(f"the sign-in cannot be renewed now: {error}") from None

    async def _require(self) -> Grant:
        if (grant := await self.read()) is None:
            raise SignInNeeded("nobody has signed in")
        return grant

    async def _renew(self, http: HttpClient, old: Grant) -> Grant:
        if not old.refresh_token:
            raise SignInNeeded("the sign-in has expired")
        form = {"grant_type": "refresh_token", "refresh_token": old.refresh_token}
        with trio.CancelScope(shield=True):
            new = await _request_tokens(http, old.client, form, old.scope)
            self._unsaved = (old, new)
            try:
                await self._write(new)
            except OSError as error:
                log.warning("A renewed sign-in is kept in memory until it can be saved: %s", error)
        return new

    async def _write(self, grant: Grant) -> None:
        await trio.to_thread.run_sync(write_atomic, self.path, jsonio.encode(grant))
        self._unsaved, self.last_seen = None, grant

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        async with self._lock:
            with ExitStack() as stack:
                await trio.to_thread.run_sync(stack.enter_context, locked(self.path.with_suffix(".lock")))
                yield


def require_secure(url: str) -> None:
    """Raises UserError unless the URL is HTTPS, or stays on this machine."""
    try:
        origin = split_url(url)[0]
    except HttpError as error:
        raise UserError(f"An address for signing in cannot be used: {error}.") from None
    with suppress(ValueError):
        if origin.tls or origin.host == "localhost" or ipaddress.ip_address(origin.host).is_loopback:
            return
    raise UserError(f"Signing in needs https://, but the address of {origin} has http://.")


def _is_due(grant: Grant, rejected: str | None) -> bool:
    due_at = grant.renew_at_ms if grant.refresh_token else grant.expires_at_ms
    return grant.access_token == rejected or _has_passed(due_at)


def _has_passed(at_ms: int | None) -> bool:
    return at_ms is not None and at_ms <= now_ms()


async def _request_tokens(http: HttpClient, client: OAuthClient, form: dict[str, str], scope: str) -> Grant:
    response = await _post(http, client.token_endpoint, client, {**form, "resource": client.resource})
    try:
        answer = jsonio.decode(response.body, _Answer, strict=False)
    except msgspec.DecodeError:
        answer = _Answer()
    if response.status != 200 or not answer.access_token:
        # Only a known code is quoted, since the server's own words may repeat the token.
        reason = answer.error if answer.error in _REFUSALS else f"HTTP {response.status}"
        host = split_url(client.token_endpoint)[0]
        # Some servers refuse with the status 200.
        if response.status in (400, 401) or (response.status in (200, 403) and answer.error):
            raise SignInNeeded(f"{host} refused the sign-in ({reason})")
        raise OAuthUnavailable(f"{host} gave no token ({reason})")
    life, now = min(max(0.0, answer.expires_in or 0), _MAX_LIFE_SECONDS), now_ms()
    return Grant(
        client=client,
        access_token=answer.access_token,
        refresh_token=answer.refresh_token or form.get("refresh_token"),
        renew_at_ms=now + int(1000 * max(life - _EARLY_SECONDS, life / 2)) if life else None,
        expires_at_ms=now + int(1000 * life) if life else None,
        scope=" ".join(answer.scope) if isinstance(answer.scope, list) else answer.scope or scope,
    )


async def _post(http: HttpClient, url: str, client: OAuthClient, form: Mapping[str, str | None]) -> Response:
    require_secure(url)
    headers = {"content-type": "application/x-www-form-urlencoded", "accept": "application/json"}
    form = {**form, "client_id": client.client_id}
    if client.auth_method == "client_secret_post":
        form["client_secret"] = client.client_secret
    elif client.auth_method == "client_secret_basic":
        pair = f"{quote(client.client_id, safe='')}:{quote(client.client_secret or '', safe='')}"
        headers["authorization"] = f"Basic {base64.b64encode(pair.encode()).decode()}"
    body = _form(form).encode()
    try:
        return await http.request(
            "POST", url, headers=headers, body=body, timeout=TIMEOUT_SECONDS, max_bytes=MAX_ANSWER_BYTES
        )
    except HttpError as error:
        raise OAuthUnavailable(str(error)) from None


def _form(fields: Mapping[str, str | None]) -> str:
    return urlencode({name: value for name, value in fields.items() if value}, quote_via=quote)


def query_of(address: str) -> dict[str, str]:
    return dict(parse_qsl(address.strip().partition("?")[2].partition("#")[0]))


def _plain(text: str) -> str:
    return re.sub(r"[^ -~]", "?", text)[:200]
