"""Gives a repeated `node.invoke` the outcome of the first, so that a retry runs nothing twice."""

from collections.abc import Awaitable, Callable, Hashable

import trio

from clawtrio import jsonio
from clawtrio.protocol import ApiError

KEEP_SECONDS = 300
MAX_KEPT = 1000
MAX_KEPT_BYTES = 2 * 1024 * 1024


class _Outcome:
    def __init__(self) -> None:
        self.ended = trio.Event()
        self.encoded = b""
        self.error: ApiError | None = ApiError("The first call with this key did not finish.", "UNAVAILABLE")
        self.expires_at = float("inf")

    def without_result(self) -> "_Outcome":
        bare = _Outcome()
        bare.ended, bare.expires_at = self.ended, self.expires_at
        bare.error = ApiError("This call has run, and its result is no longer kept.", "UNAVAILABLE")
        return bare


class IdempotencyCache:
    """The outcomes of recent calls by their key, bounded in age, number and size."""

    def __init__(self) -> None:
        self._outcomes: dict[Hashable, _Outcome] = {}

    async def once(self, key: Hashable, call: Callable[[], Awaitable[object]]) -> bytes:
        """The value of `call` as JSON. It runs only if no outcome is kept for `key`."""
        self._evict()
        if (outcome := self._outcomes.get(key)) is None:
            outcome = self._outcomes[key] = _Outcome()
            try:
                outcome.encoded, outcome.error = jsonio.dumps(await call()), None
            except ApiError as error:
                outcome.error = error.with_traceback(None)
            finally:
                outcome.expires_at = trio.current_time() + KEEP_SECONDS
                outcome.ended.set()
                self._evict()
        await outcome.ended.wait()
        if outcome.error:
            failure = outcome.error.failure
            raise ApiError(failure.message, failure.code, details=failure.details)
        return outcome.encoded

    def _evict(self) -> None:
        bytes_left, now = MAX_KEPT_BYTES, trio.current_time()
        for count, (key, outcome) in enumerate(reversed(list(self._outcomes.items())), 1):
            if outcome.ended.is_set() and (outcome.expires_at < now or count > MAX_KEPT):
                del self._outcomes[key]
            elif len(outcome.encoded) > bytes_left:
                # The outcome is replaced, not emptied, since its callers may not have read it yet.
                self._outcomes[key] = outcome.without_result()
            else:
                bytes_left -= len(outcome.encoded)
