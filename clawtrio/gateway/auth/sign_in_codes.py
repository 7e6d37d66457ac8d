"""One-time codes that sign a browser in. They are held in memory only."""

import contextlib
import logging
import os
import stat
import sys

import trio

from clawtrio.gateway.addresses import page_urls, with_code
from clawtrio.gateway.state import Gateway

log = logging.getLogger(__name__)

CODE_MINUTES = 15
MAX_CODES = 20
# 32 letters, so that a byte picks one without bias, and none looks like another.
_ALPHABET = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


class SignInCodes:
    def __init__(self, _: Gateway) -> None:
        self._deadlines: dict[str, float] = {}

    def issue(self) -> str:
        groups = ["".join(_ALPHABET[byte % 32] for byte in os.urandom(4)) for _ in range(4)]
        self._deadlines["".join(groups)] = trio.current_time() + CODE_MINUTES * 60
        if len(self._deadlines) > MAX_CODES:
            del self._deadlines[next(iter(self._deadlines))]
        return "-".join(groups)

    def redeem(self, typed: str) -> bool:
        code = "".join(filter(str.isalnum, typed[:100])).upper()
        return self._deadlines.pop(code, -1) > trio.current_time()


def print_first_link(gateway: Gateway) -> None:
    """The code goes past the log, which clients with fewer rights may read, and stays out of the journal."""
    if not (gateway.config.gateway.control_ui.enabled and sys.stdout):
        return
    urls = page_urls(gateway.hosts, gateway.port)
    with contextlib.suppress(OSError):
        # systemd's journal is a socket.
        if stat.S_ISSOCK(os.fstat(sys.stdout.fileno()).st_mode):
            log.info("The dashboard is at %s. 'clawtrio dashboard' prints a link that signs you in", urls[-1])
            return
        code = gateway.shared(SignInCodes).issue()
        links = "".join(f"    {with_code(url, code)}\n" for url in urls)
        elsewhere = "" if urls[1:] else "To open it from another machine, start with --bind lan.\n"
        print(
            f"\nOpen the web chat and dashboard:\n{links}"
            f"The link works once, for {CODE_MINUTES} minutes. 'clawtrio dashboard' prints another.\n"
            f"{elsewhere}",
            flush=True,
        )
