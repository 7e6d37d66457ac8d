"""A GET of an untrusted URL: each hop's address is checked, and gzip is unpacked in bounded pieces."""

import contextlib
import zlib
from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote, urljoin

import trio

from clawtrio.net.dial import AddressFilter
from clawtrio.net.http import HttpClient, HttpError, StreamedResponse

_REDIRECTS = (301, 302, 303, 307, 308)
_PIECE_BYTES = 256 * 1024
_PRINTABLE_ASCII = bytes(range(0x21, 0x7F))


class Download:
    """The final response to a GET, after redirects, with its body decompressed."""

    def __init__(self, url: str, response: StreamedResponse) -> None:
        # Where the redirects ended.
        self.url = url
        self.status = response.status
        self.headers = response.headers
        self.media_type = self.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._response = response
        encoding = self.headers.get("content-encoding", "").strip().lower()
        if encoding in ("br", "zstd", "compress") or "," in encoding:
            raise HttpError("request", "the server compressed its answer in a way that was not asked for")
        packed = encoding in ("gzip", "x-gzip", "deflate")
        self._inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if packed else None

    async def receive_some(self) -> bytes:
        """The next piece of the unpacked body, or b"" at its end. The caller bounds the total."""
        inflater = self._inflater
        if inflater is None:
            return await self._response.receive_some()
        while not inflater.eof:
            await trio.lowlevel.checkpoint()
            packed = inflater.unconsumed_tail or await self._response.receive_some()
            try:
                if piece := inflater.decompress(packed, _PIECE_BYTES):
                    return piece
            except zlib.error:
                raise HttpError("dropped", "the server's compressed answer is damaged") from None
            if not packed and not inflater.eof:
                raise HttpError("dropped", "the server's compressed answer is cut short")
        return b""


@contextlib.asynccontextmanager
async def open_url(
    url: str, *, allow_address: AddressFilter, max_redirects: int, timeout: float, headers: Mapping[str, str]
) -> AsyncIterator[Download]:
    """Raises HttpError. `timeout` bounds each read, so the caller sets a deadline for the whole."""
    headers = {"accept-encoding": "gzip", **headers}
    async with HttpClient(allow_address=allow_address) as client:
        for _ in range(max_redirects + 1):
            async with client.stream("GET", url, headers=headers, timeout=timeout) as response:
                location = response.headers.get("location")
                if response.status not in _REDIRECTS or not location:
                    yield Download(url, response)
                    return
            try:
                url = urljoin(url, quote(location.encode("latin-1"), safe=_PRINTABLE_ASCII))
            except ValueError:
                raise HttpError("request", "the server redirects to a malformed URL") from None
    raise HttpError("request", f"the server redirects more than {max_redirects} times")
