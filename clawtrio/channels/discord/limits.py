"""Discord's rate limits, as its answers announce them. No I/O: the caller gives the time and waits."""

import contextlib
import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from clawtrio.recent import Recent

# Discord allows 50, counted as they arrive rather than as they leave.
_REQUESTS_A_SECOND = 45
_MAX_BUCKETS = 500


class Route(NamedTuple):
    """An endpoint, and the channel or server whose allowance a call spends."""

    endpoint: str
    resource: str


def route_of(method: str, path: str) -> Route:
    resource = re.match(r"/(?:channels|guilds)/\d+", path)
    endpoint = re.sub(r"\?.*|(?<=/reactions)/.*|(?<=/)\d+", "", path)
    return Route(f"{method} {endpoint}", resource[0] if resource else "")


class _Allowance(NamedTuple):
    remaining: int
    resets_at: float


class RateLimits:
    """The remaining allowance of each bucket, and the global limit."""

    def __init__(self) -> None:
        # Several endpoints can share one bucket.
        self._bucket_names: dict[str, str] = {}
        self._allowances: Recent[tuple[str, str], _Allowance] = Recent(_MAX_BUCKETS)
        self._starts: deque[float] = deque(maxlen=_REQUESTS_A_SECOND)
        self._all_blocked_until = float("-inf")

    def reserve(self, route: Route, now: float) -> float:
        """Count a request and return 0, or return the seconds after which to ask again."""
        bucket = self._bucket(route)
        allowance = self._allowances.get(bucket)
        free_at = self._all_blocked_until
        if len(self._starts) == _REQUESTS_A_SECOND:
            free_at = max(free_at, self._starts[0] + 1)
        if allowance and allowance.remaining <= 0:
            free_at = max(free_at, allowance.resets_at)
        if free_at > now:
            return free_at - now
        self._starts.append(now)
        if allowance:
            self._allowances[bucket] = allowance._replace(remaining=allowance.remaining - 1)
        return 0

    def learn(self, route: Route, headers: Mapping[str, str], now: float) -> None:
        with contextlib.suppress(KeyError, ValueError):
            self._bucket_names[route.endpoint] = headers["x-ratelimit-bucket"]
            self._allowances[self._bucket(route)] = _Allowance(
                int(headers["x-ratelimit-remaining"]), now + float(headers["x-ratelimit-reset-after"])
            )

    def block(self, route: Route | None, until: float) -> None:
        """Block a route after a 429. None blocks every route."""
        if route is None:
            self._all_blocked_until = until
        else:
            self._allowances[self._bucket(route)] = _Allowance(0, until)

    def _bucket(self, route: Route) -> tuple[str, str]:
        return self._bucket_names.get(route.endpoint, route.endpoint), route.resource
