"""An HTTP request and its response, as a route sees them."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec

from clawtrio import jsonio
from clawtrio.gateway.api import Api
from clawtrio.gateway.auth.client_address import ClientAddress
from clawtrio.gateway.auth.secret import same_secret
from clawtrio.gateway.parts import Gateway
from clawtrio.protocol import decode

T = TypeVar("T")
Write = Callable[[bytes], Awaitable[None]]


class HttpResponse(msgspec.Struct, frozen=True):
    status: int
    # The body, or a function that is handed a writer and streams the body through it.
    body: bytes | Callable[[Write], Awaitable[None]] = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


class HttpRefusal(Exception):
    """Ends a route with a plain-text response."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.response = HttpResponse(status, f"{message}\n".encode(), headers=headers or {})


def json_response(value: object, status: int = 200) -> HttpResponse:
    return HttpResponse(status, jsonio.dumps(value), "application/json; charset=utf-8")


class HttpRequest(msgspec.Struct, frozen=True):
    """A request whose head has arrived. A route reads the body only if it needs it."""

    api: Api
    method: str
    # Percent-decoded, without the query.
    path: str
    query: Mapping[str, str]
    # Names are in lower case.
    headers: Mapping[str, str]
    address: ClientAddress
    # Reads the whole body, of at most so many bytes. Refuses a larger or a slow one.
    read: Callable[[int], Awaitable[bytes]]

    def __repr__(self) -> str:
        return f"HttpRequest({self.method} {self.path})"

    @property
    def gateway(self) -> Gateway:
        return self.api.gateway

    @property
    def bearer(self) -> str | None:
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        return token.strip() if scheme.lower() == "bearer" else None

    def allow(self, *methods: str) -> None:
        if self.method not in methods:
            raise HttpRefusal(405, "Method Not Allowed", {"Allow": ", ".join(methods)})

    def check_secret(self, given: str | None, wanted: str | None, realm: str) -> None:
        rate_limiter = self.api.rate_limiter
        if seconds := rate_limiter.wait_seconds(self.address, realm):
            raise HttpRefusal(
                429, f"Too many wrong secrets. Wait {seconds} s.", {"Retry-After": str(seconds)}
            )
        if not same_secret(given, wanted):
            if given:
                rate_limiter.failed(self.address, realm)
            raise HttpRefusal(401, "Unauthorized", {"WWW-Authenticate": "Bearer"})

    def authenticate(self) -> None:
        self.check_secret(self.bearer, self.api.secret.value, "gateway")

    async def json(self, kind: type[T], max_bytes: int) -> T:
        """Raises msgspec.DecodeError. An empty body is `{}`."""
        return decode((await self.read(max_bytes)).strip() or b"{}", kind)
