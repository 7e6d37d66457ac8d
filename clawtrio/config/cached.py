"""A cache for what every turn would otherwise work out anew from the same config."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple

from clawtrio.config.schema.base import Section

S = TypeVar("S", bound=Section)
T = TypeVar("T")
Others = TypeVarTuple("Others")

MAX_RESULTS = 64


def cached_per_config(function: Callable[[S, *Others], T]) -> Callable[[S, *Others], T]:
    """For a pure function of a config, or a section of one, and of hashable values. Callers share a result.

    A config holds dicts, so `lru_cache` cannot hash it. Only the results for the latest config are kept.
    """
    # One value, so that a thread never sees one config beside the results of another.
    latest: tuple[S | None, dict[Hashable, Any]] = None, {}

    @wraps(function)
    def cached(config: S, *others: *Others) -> T:
        nonlocal latest
        known_for, results = latest
        if known_for is not config or len(results) > MAX_RESULTS:
            latest = _, results = config, {}
        if others not in results:
            results[others] = function(config, *others)
        result: T = results[others]
        return result

    return cached
