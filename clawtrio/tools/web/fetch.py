"""`web_fetch`: one public page or document, as text."""

import re
from collections.abc import Hashable
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import trio
from msgspec.structs import replace

from clawtrio import __version__
from clawtrio.config import required
from clawtrio.config.schema.tools import WebFetch
from clawtrio.conversation import ToolResult
from clawtrio.media.document_calls import HEAD_BYTES, Request, container_of
from clawtrio.media.documents import MAX_DOCUMENT_BYTES, TOO_LARGE, Unreadable, scratch_prefix
from clawtrio.net.dial import AddressFilter
from clawtrio.net.download import Download, open_url
from clawtrio.net.errors import HttpError
from clawtrio.tools.documents import copy_to, position, tool_result
from clawtrio.tools.tool import Context, ToolError
from clawtrio.tools.web.cache import TextCache
from clawtrio.tools.web.fetch_arguments import FetchArguments

MAX_PAGE_BYTES = 4 * 1024 * 1024
MAX_URL_CHARACTERS = 8000
_MAX_ERROR_CHARACTERS = 500
_ACCEPT = "text/html, text/markdown, text/plain;q=0.9, */*;q=0.8"
_BINARY_TYPES = ("image/", "audio/", "video/", "font/", "application/zip")
# Text that is read as a document, by the ending that the child knows it by.
_TEXT_DOCUMENTS = {
    "text/csv": ".csv",
    "text/tab-separated-values": ".tsv",
    "text/vcard": ".vcf",
    "text/x-vcard": ".vcf",
}


def request_headers(settings: WebFetch, accept: str) -> dict[str, str]:
    agent = required(settings.user_agent) or f"Mozilla/5.0 (compatible; clawtrio/{__version__})"
    return {"user-agent": agent, "accept": accept}


def explain(error: HttpError) -> str:
    if error.fault == "forbidden":
        return f"{error}; only public internet addresses are fetched, not private or local ones"
    return str(error)


class Fetcher:
    """Runs `web_fetch`, with its cache."""

    def __init__(self, allow_address: AddressFilter) -> None:
        self._allow_address = allow_address
        self._cache = TextCache()
        # Bounds the memory that pages take at one time.
        self._slots = trio.CapacityLimiter(4)

    async def run(self, context: Context, arguments: FetchArguments) -> str | ToolResult:
        settings, url = context.config.tools.web.fetch, arguments.url.strip()
        if len(url) > MAX_URL_CHARACTERS:
            raise ToolError(f"The URL is longer than {MAX_URL_CHARACTERS:,} characters.")
        limit = min(max(arguments.max_chars or settings.max_chars, 100), settings.max_chars)
        start = position(arguments.page, arguments.offset)
        # By session, so that a quick or stale answer never shows what someone else has read.
        key = (context.caller.session_key, url, arguments.extract_mode, settings.max_chars)
        if excerpt := self._cache.get((key, start, limit), settings.cache_ttl_minutes):
            return excerpt
        text = self._cache.get(key, settings.cache_ttl_minutes)
        if text is None:
            try:
                async with AsyncExitStack() as scratch:
                    found = await self._fetch(context, url, arguments.extract_mode == "markdown", scratch)
                    if isinstance(found, Request):
                        request = replace(found, start=start, max_characters=limit)
                        return await self._document(context, request, (key, start, limit))
            except Unreadable as error:
                raise ToolError(f"Cannot read the document at that URL: {error}.") from None
            text = found[: settings.max_chars + 1]
            self._cache.put(key, text, settings.cache_ttl_minutes)
        return text if len(text) <= limit else f"{text[:limit]}\n[Cut at {limit:,} characters.]"

    async def _document(self, context: Context, request: Request, key: Hashable) -> str | ToolResult:
        if not (result := await tool_result(context, request, "web_fetch")):
            raise ToolError("That URL holds an archive or other binary data, not text.")
        if isinstance(result, str):
            self._cache.put(key, result, context.config.tools.web.fetch.cache_ttl_minutes)
        return result

    async def _fetch(
        self, context: Context, url: str, markdown: bool, scratch: AsyncExitStack
    ) -> str | Request:
        """A page's text, or a document in a file that lasts as long as `scratch`."""
        settings = context.config.tools.web.fetch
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
                    body = bytearray()
                    await _fill(body, download, HEAD_BYTES)
                    if (name := _document_name(download, bytes(body[:HEAD_BYTES]))) is not None:
                        folder = context.caller.seat.attachments
                        prefix = await scratch.enter_async_context(scratch_prefix(folder))
                        return await _save(download, bytes(body), f"{prefix}.part", name)
                    text = await _read(download, body, markdown)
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


async def _fill(body: bytearray, download: Download, size: int) -> None:
    while len(body) <= size and (piece := await download.receive_some()):
        body += piece


def _document_name(download: Download, head: bytes) -> str | None:
    """None for a response that is no document. Servers often give a wrong type, so the content decides."""
    name = urlsplit(download.url).path
    container = container_of(head, name)
    if not (container and 200 <= download.status < 300):
        return None
    if container != "text":
        return name
    if ending := _TEXT_DOCUMENTS.get(download.media_type):
        return ending
    is_named = name.lower().endswith(tuple(_TEXT_DOCUMENTS.values()))
    return name if is_named and "html" not in download.media_type else None


async def _save(download: Download, head: bytes, path: str, name: str) -> Request:
    size = download.headers.get("content-length", "")
    if size.isdecimal() and float(size) > MAX_DOCUMENT_BYTES:
        raise Unreadable(TOO_LARGE)
    pieces = [head]

    async def next_piece() -> bytes:
        return pieces.pop() if pieces else await download.receive_some()

    await copy_to(Path(path), next_piece)
    charset = re.search(r'charset="?([\w-]+)', download.headers.get("content-type", ""), re.IGNORECASE)
    return Request(path=path, name=name, charset=charset[1] if charset else None)


async def _read(download: Download, body: bytearray, markdown: bool) -> str | None:
    """None for what is not text. `body` is what has arrived so far."""
    if download.media_type.startswith(_BINARY_TYPES):
        return None
    await _fill(body, download, MAX_PAGE_BYTES)

    def convert() -> str | None:
        from clawtrio.tools.web.page import page_text

        content_type = download.headers.get("content-type", "")
        return page_text(bytes(body[:MAX_PAGE_BYTES]), content_type, download.url, markdown=markdown)

    text = await trio.to_thread.run_sync(convert, abandon_on_cancel=True)
    if text is not None and len(body) > MAX_PAGE_BYTES:
        return f"[Only the first {MAX_PAGE_BYTES >> 20} MiB were read.]\n{text}"
    return text
