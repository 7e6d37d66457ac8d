"""Restarts a task tree when it fails, and keeps its failures from cancelling its siblings."""

import logging
from collections.abc import Awaitable, Callable
from typing import Literal

import msgspec
import trio

from clawtrio.clock import now_ms
from clawtrio.errors import UserError, first_cause
from clawtrio.net.backoff import backoff

log = logging.getLogger(__name__)

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 20
JITTER = 0.2
STABLE_SECONDS = 60


class Health(msgspec.Struct):
    """What `status` shows of one tree."""

    state: Literal["starting", "running", "retrying", "parked"] = "starting"
    last_error: str | None = None
    last_error_at_ms: int | None = None
    restarts: int = 0


async def supervise(name: str, run: Callable[[], Awaitable[object]], health: Health | None = None) -> None:
    """Rerun `run` after each failure, with back-off, until it returns or raises a UserError."""
    health = health or Health()
    failures = 0
    while True:
        started = trio.current_time()
        try:
            await run()
            return
        except* Exception as group:  # Nurseries raise groups; Cancelled still passes through.
            error = first_cause(group)
        health.last_error, health.last_error_at_ms = str(error) or type(error).__name__, now_ms()
        if isinstance(error, UserError):
            health.state = "parked"
            log.error("%s has stopped: %s", name, error)
            return
        failures = 1 if trio.current_time() - started > STABLE_SECONDS else failures + 1
        delay = max(restart_delay(failures), getattr(error, "retry_after", None) or 0)
        health.state = "retrying"
        health.restarts += 1
        log.warning(
            "%s failed: %s. Trying again in %.1f s",
            name,
            health.last_error.rstrip("."),
            delay,
            exc_info=error if _is_bug(error) else None,
        )
        await trio.sleep(delay)


def restart_delay(failures: int) -> float:
    return backoff(failures, FIRST_DELAY_SECONDS, MAX_DELAY_SECONDS, JITTER)


def _is_bug(error: BaseException) -> bool:
    """Whether to log a traceback. Expected failures have a type of their own, and a clear message."""
    return type(error).__module__ == "builtins" and not isinstance(error, OSError)
