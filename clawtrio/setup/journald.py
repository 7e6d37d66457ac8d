"""Log lines for systemd's journal, which stamps the time itself and reads a priority from each line."""

import logging
import os
import sys

_PRIORITIES = ((logging.CRITICAL, 2), (logging.ERROR, 3), (logging.WARNING, 4), (logging.INFO, 6))


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        priority = next((number for level, number in _PRIORITIES if record.levelno >= level), 7)
        # Every line gets our priority prefix, so that quoted text cannot set its own.
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def adapt_to_journal(handler: logging.Handler) -> None:
    """Change the format of a handler that writes to stderr, if that is the journal."""
    stderr = os.fstat(sys.stderr.fileno())
    if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
        handler.setFormatter(_Formatter())
