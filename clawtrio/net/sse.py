"""Server-sent events, with no I/O. Only `data` is kept: model APIs repeat the event's name inside it."""

from clawtrio.net.errors import HttpError

MAX_EVENT_BYTES = 16 * 1024 * 1024
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class EventStream:
    """An incremental parser: it is fed bytes as they arrive, and returns whole events."""

    def __init__(self, max_event_bytes: int = MAX_EVENT_BYTES) -> None:
        self._max_event_bytes = max_event_bytes
        self._partial_line = bytearray()
        # Each line of the event so far, with a line break after it.
        self._data = bytearray()
        self._at_start = True
        self._after_carriage_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The payloads of the events that `chunk` completes."""
        events = []
        data = self._data
        for line in self._complete_lines(chunk):
            if not line:
                if data:
                    self._check(len(data) - 1)
                    events.append(bytes(data[:-1]))
                    data.clear()
            elif line.startswith(b"data:") or line == b"data":
                data += line[5:].removeprefix(b" ") + b"\n"
        self._check(len(data) + len(self._partial_line))
        return events

    def _check(self, size: int) -> None:
        if size > self._max_event_bytes:
            raise HttpError("too_large", f"the server sent an event of over {self._max_event_bytes:,} bytes")

    def _complete_lines(self, chunk: bytes) -> list[bytes]:
        if chunk:
            if self._after_carriage_return:
                chunk = chunk.removeprefix(b"\n")
            self._after_carriage_return = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if chunk and not chunk.endswith((b"\n", b"\r")) else b""
        if lines and self._partial_line:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        if lines and self._at_start:
            lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            self._at_start = False
        self._partial_line += rest
        return lines
