"""Calls to the Bot API. The token is part of every URL, so no URL may leave this module."""

import re
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TypeVar

import msgspec
import trio

from clawtrio.channels.telegram.local_files import copy_local_file
from clawtrio.errors import UserError
from clawtrio.files import decode_text
from clawtrio.jsonio import decode, dumps
from clawtrio.net.backoff import retry_after
from clawtrio.net.http import HttpClient, HttpError, StreamedResponse
from clawtrio.net.multipart import FilePart, Upload, multipart

T = TypeVar("T")

_TOKEN = re.compile(r"\d+:[\w-]+", re.ASCII)
_JSON = {"content-type": "application/json"}


class ApiError(Exception):
    """A failed call. `code` is Telegram's error code, or None where Telegram gave no answer."""

    def __init__(
        self,
        reason: str,
        code: int | None = None,
        retry_after: float | None = None,
        migrate_to_chat_id: int | None = None,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.retry_after = retry_after
        self.migrate_to_chat_id = migrate_to_chat_id

    def is_bad_request(self, pattern: str) -> bool:
        return self.code == 400 and re.search(pattern, str(self), re.IGNORECASE) is not None


class _Parameters(msgspec.Struct, frozen=True):
    retry_after: float | None = None
    migrate_to_chat_id: int | None = None


class _Answer(msgspec.Struct, frozen=True):
    ok: bool
    result: msgspec.Raw = msgspec.Raw(b"null")
    error_code: int | None = None
    description: str = ""
    parameters: _Parameters = _Parameters()


class BotApi:
    """One bot's client. Calls raise ApiError, or UserError for a bad token or `apiRoot`."""

    def __init__(self, http: HttpClient, root: str, token: str | Path, setting: str, timeout: float) -> None:
        """`token` is the token or its file, and `setting` the config key that a person should check."""
        self._http = http
        self._root = root.strip().rstrip("/")
        self._source = token
        self._setting = setting
        self._timeout = timeout
        self._token = None if isinstance(token, Path) else self._checked(token)

    async def call(
        self, method: str, params: Mapping[str, object], result: type[T], *, extra_seconds: float = 0
    ) -> T:
        token = await self._load_token()
        body = await _as_form(params) if FilePart in map(type, params.values()) else dumps(params)
        try:
            response = await self._http.request(
                "POST",
                f"{self._root}/bot{token}/{method}",
                headers=_JSON if isinstance(body, bytes) else None,
                body=body,
                timeout=self._timeout + extra_seconds,
            )
        except HttpError as error:
            if error.fault == "request":
                raise UserError(f"Telegram's apiRoot is not usable: {error}") from None
            raise ApiError(f"cannot reach Telegram: {error}") from None
        try:
            answer = decode(response.body, _Answer)
            if answer.ok:
                return decode(answer.result, result)
        except ValueError:
            # The answer came from a proxy or a captive portal, so its status says nothing about the request.
            reason = f"the answer to {method} (HTTP {response.status}) did not come from a Bot API server"
            raise ApiError(reason, retry_after=retry_after(response.headers)) from None
        raise self._failure(answer, answer.error_code or response.status, token)

    async def file(self, file_path: str) -> AbstractAsyncContextManager[StreamedResponse]:
        url = f"{self._root}/file/bot{await self._load_token()}/{file_path}"
        return self._http.stream("GET", url, timeout=self._timeout)

    async def copy_local_file(self, file_path: str, target: Path, max_bytes: int) -> bool:
        token = await self._load_token()
        return await trio.to_thread.run_sync(copy_local_file, file_path, token, target, max_bytes)

    def _failure(self, answer: _Answer, code: int, token: str) -> Exception:
        if code in (401, 404):
            self._token = None  # A corrected token file is read on the next call.
            return UserError(
                f"Telegram does not accept the bot token (HTTP {code}). "
                f"Ask @BotFather for the current one and check {self._setting}."
            )
        description = re.sub(token.replace(":", "(?::|%3[Aa])"), "<token>", answer.description)[:300]
        extra = answer.parameters
        return ApiError(f"Telegram: {description or code}", code, extra.retry_after, extra.migrate_to_chat_id)

    async def _load_token(self) -> str:
        if self._token is None:
            source = self._source
            self._token = self._checked(source if isinstance(source, str) else await self._read(source))
        return self._token

    async def _read(self, path: Path) -> str:
        try:
            return decode_text(await trio.Path(path).read_bytes())
        except OSError as error:
            # The path is left out: people paste the token itself here.
            raise UserError(f"Cannot read the file named by {self._setting}: {error.strerror}.") from None
        except UnicodeError:
            raise UserError(f"The file named by {self._setting} is not UTF-8; save it as UTF-8.") from None

    def _checked(self, token: str) -> str:
        if not _TOKEN.fullmatch(token := token.strip()):
            raise UserError(
                f"{self._setting} does not give a Telegram bot token. "
                "Copy the whole token from @BotFather: digits, a colon, then letters and digits."
            )
        return token


async def _as_form(params: Mapping[str, object]) -> Upload:
    return await multipart(
        {
            name: value if isinstance(value, str | FilePart) else dumps(value).decode()
            for name, value in params.items()
        }
    )
