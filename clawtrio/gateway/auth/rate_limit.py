"""Locks out an address that keeps sending wrong secrets."""

import logging
import math

import trio

from clawtrio.gateway.auth.client_address import ClientAddress
from clawtrio.recent import Recent

log = logging.getLogger(__name__)

MAX_FAILURES = 10
WINDOW_SECONDS = 60
MAX_ADDRESSES = 1024


class AuthRateLimiter:
    """Counts recent failures for each address and realm.

    A realm is a kind of secret: the gateway's, the webhooks' or a sign-in code. They are counted apart, so
    that a wrong webhook token does not lock its address out of the API.
    """

    def __init__(self) -> None:
        self.failures_total = 0
        self._failures: Recent[tuple[str, ClientAddress], list[float]] = Recent(MAX_ADDRESSES)

    def wait_seconds(self, address: ClientAddress, realm: str = "gateway") -> int:
        times = self._failures.get((realm, address), [])
        if len(times) < MAX_FAILURES:
            return 0
        return max(0, math.ceil(times[0] + WINDOW_SECONDS - trio.current_time()))

    def failed(self, address: ClientAddress, realm: str = "gateway") -> None:
        self.failures_total += 1
        earlier = self._failures.get((realm, address), [])
        self._failures[realm, address] = [*earlier, trio.current_time()][-MAX_FAILURES:]
        log.warning("%s gave a wrong %s secret", address.ip, realm)
