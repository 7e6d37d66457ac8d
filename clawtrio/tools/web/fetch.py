"""`web_fetch`: one public page, as text."""

from typing import Literal

import trio

from clawtrio import __version__
from clawtrio.config import required
from clawtrio.config.schema.tools import WebFetch
from clawtrio.net.dial import AddressFilter
from clawtrio.net.download import Download, open_url
from clawtrio.net.errors import HttpError
from clawtrio.tools.tool import Arguments, Context, Tool, ToolError
from clawtrio.tools.web.cache import TextCache

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_URL_CHARACTERS = 8000
_MAX_ERROR_CHARACTERS = 500
_ACCEPT = "text/html, text/markdown, text/plain;q=0.9, */*;q=0.8"
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/pdf", "application/zip")


class FetchArguments(Arguments, frozen=True):
    url: str
    extract_mode: Literal["markdown", "text"] = "markdown"
    max_chars: int | None = None


def request_headers(settings: WebFetch, accept: str) -> dict[str, str]:
    agent = required(settings.user_agent) or f"Mozilla/5.0 (compatible; clawtrio/{__version__})"
    return {"user-agent": agent, "accept": accept}


def explain(error: HttpError) -> str:
    if error.fault == "forbidden":
        return f"{error}; only public internet addresses are fetched, not private or local ones"
    return str(error)


class Fetcher:
    """The `web_fetch` tool, with its cache."""

    def __init__(self, allow_address: AddressFilter) -> None:
        self._allow_address = allow_address
        self._cache = TextCache()
        # Bounds the memory that pages take at one time.
        self._slots = trio.CapacityLimiter(4)
        self.tool = Tool(
            "web_fetch",
            "Read a public web page.",
            FetchArguments,
            self._run,
            lambda context: context.config.tools.web.fetch.enabled,
        )

    async def _run(self, context: Context, arguments: FetchArguments) -> str:
        settings, url = context.config.tools.web.fetch, arguments.url.strip()
        if len(url) > MAX_URL_CHARACTERS:
            raise ToolError(f"The URL is longer than {MAX_URL_CHARACTERS:,} characters.")
        # By session, so that a quick or stale answer never shows what someone else has read.
        key = (context.caller.session_key, url, arguments.extract_mode, settings.max_chars)
        text = self._cache.get(key, settings.cache_ttl_minutes)
        if text is None:
            text = await self._fetch(url, arguments.extract_mode == "markdown", settings)
            self._cache.put(key, text := text[: settings.max_chars + 1])
        limit = min(max(arguments.max_chars or settings.max_chars, 100), settings.max_chars)
        return text if len(text) <= limit else f"{text[:limit]}\n[Cut at {limit:,} characters.]"

    async def _fetch(self, url: str, markdown: bool, settings: WebFetch) -> str:
        try:
            with trio.move_on_after(settings.timeout_seconds):
                async with (
                    self._slots,
                    open_url(
                        url,
                        allow_address=self._allow_address,
                        max_redirects=settings.max_redirects,
                        timeout=settings.timeout_seconds,
                        headers=request_headers(settings, _ACCEPT),
                    ) as download,
                ):
                    text = await _read(download, markdown)
                if not 200 <= download.status < 300:
                    excerpt = (text or "")[:_MAX_ERROR_CHARACTERS]
                    raise ToolError(f"The server answered with status {download.status}. {excerpt}".strip())
                if text is None:
                    raise ToolError(f"That URL holds {download.media_type[:100] or 'binary data'}, not text.")
                text = text or "[The page has no text. It may need JavaScript, which is not run.]"
                return text if download.url == url else f"[Redirected to {download.url[:500]}]\n{text}"
        except HttpError as error:
            raise ToolError(f"Cannot fetch the page: {explain(error)}.") from None
        raise ToolError(f"Cannot fetch the page: it took more than {settings.timeout_seconds} s.")


async def _read(download: Download, markdown: bool) -> str | None:
    """None for what is not text."""
    if download.media_type.startswith(_BINARY_TYPES):
        return None
    body = bytearray()
    while len(body) <= MAX_PAGE_BYTES and (piece := await download.receive_some()):
        body += piece

    def convert() -> str | None:
        from clawtrio.tools.web.page import page_text

        content_type = download.headers.get("content-type", "")
        return page_text(bytes(body[:MAX_PAGE_BYTES]), content_type, download.url, markdown=markdown)

    text = await trio.to_thread.run_sync(convert, abandon_on_cancel=True)
    if text is not None and len(body) > MAX_PAGE_BYTES:
        return f"[Only the first {MAX_PAGE_BYTES >> 20} MiB were read.]\n{text}"
    return text
