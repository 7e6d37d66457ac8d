"""The latest lines of the log, for `logs.tail`. They stay in memory, since a log file wears an SD card."""

import logging
from collections import deque

import msgspec

MAX_BYTES = 256 * 1024
MAX_LINE_CHARS = 8000


class LogLine(msgspec.Struct, frozen=True):
    # Offsets from the start of the process's log. Clients use them as cursors.
    start: int
    end: int
    at_ms: int
    level: str
    source: str
    text: str


class LogBuffer(logging.Handler):
    """A logging handler that keeps the newest `MAX_BYTES` of lines."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[LogLine] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            encoded = self.format(record)[:MAX_LINE_CHARS].encode(errors="replace")
        except Exception:
            self.handleError(record)
            return
        start = self._lines[-1].end if self._lines else 0
        # A line's other fields take about 200 bytes, in memory and on the wire.
        end = start + len(encoded) + 200
        self._lines.append(
            LogLine(start, end, int(record.created * 1000), record.levelname, record.name, encoded.decode())
        )
        while end - self._lines[0].start > MAX_BYTES:
            self._lines.popleft()

    def lines(self) -> list[LogLine]:
        assert self.lock
        with self.lock:
            return list(self._lines)


LOG_BUFFER = LogBuffer()
