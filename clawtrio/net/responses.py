"""Reads the responses on one HTTP/1.1 connection, with no I/O. None may answer a HEAD request.

It uses httptools (llhttp), although the server and the WebSocket client already bring h11, because h11
parses each chunk of a streamed reply in Python. `python -m bench parsers` measures what that saves.

The `on_` methods are llhttp's callbacks.
"""

import httptools

MAX_HEAD_BYTES = 64 * 1024


class _Unwanted(Exception):
    """Stops the parser."""


class ResponseReader:
    """An incremental parser of responses. Feed it bytes, then read its attributes and `take_body`."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._parser = httptools.HttpResponseParser(self)
        # Old servers need these leniencies. Only a proxy is at risk, if its next hop parses otherwise.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )
        self.expect_next()

    def expect_next(self) -> None:
        # Set once the head is whole.
        self.status: int | None = None
        self.headers: dict[str, str] = {}
        self.has_ended = False
        # The response is malformed or cut short. What was read before that is still good.
        self.is_broken = False
        self.is_reusable = False
        # How much may be fed before the head must end or, after that, more of the body must come.
        self.room = MAX_HEAD_BYTES
        self._pieces.clear()

    def feed(self, data: bytes | bytearray) -> None:
        """No data means that the server has hung up."""
        if not data:
            framed = "content-length" in self.headers or "transfer-encoding" in self.headers
            self.has_ended = self.status is not None and not framed
            self.is_broken = not self.has_ended
            return
        self.room -= len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.is_broken, self.is_reusable = not self.has_ended, False
        if self._pieces:
            self.room = MAX_HEAD_BYTES
        self.is_broken |= self.room <= 0 and not self.has_ended

    def take_body(self) -> bytes:
        """All of it that was fed, and not taken before."""
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body

    def on_message_begin(self) -> None:
        if self.has_ended:
            raise _Unwanted

    def on_header(self, raw_name: bytes, raw_value: bytes) -> None:
        if self.status is None:  # Or else it is a trailer.
            name, value = raw_name.decode("latin-1").lower(), raw_value.strip(b" \t").decode("latin-1")
            # llhttp would heed "Content-Length : 9" and `feed` would not, so a cut body would pass.
            if " " in name or "\0" in value:
                raise _Unwanted
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status == 101 or self.headers.get("transfer-encoding", "chunked").lower() != "chunked":
            raise _Unwanted
        if status < 200:
            self.headers = {}
        else:
            self.status, self.room = status, MAX_HEAD_BYTES

    def on_message_complete(self) -> None:
        if self.status is not None:
            self.has_ended, self.is_reusable = True, self._parser.should_keep_alive()
