"""Caches values that depend only on the config, since every turn asks for them again."""

from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import TypeVar

from clawtrio.config.schema.root import Config

T = TypeVar("T")

MAX_AGENTS = 256


def per_agent(function: Callable[[Config, str], T]) -> Callable[[Config, str], T]:
    """Keeps the results for the config that was used last. A config never changes; a reload replaces it."""
    latest: tuple[Config, Callable[[str], T]] | None = None

    @wraps(function)
    def remembered(config: Config, agent_id: str) -> T:
        nonlocal latest
        known = latest  # Another thread may replace it.
        if known is None or known[0] is not config:
            known = latest = config, lru_cache(MAX_AGENTS)(partial(function, config))
        return known[1](agent_id)

    return remembered
