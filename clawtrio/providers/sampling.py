"""The configured temperature, for which some models would refuse the whole request."""

import functools
import logging

from clawtrio.providers.apis.wire import Json
from clawtrio.providers.endpoint import Endpoint

log = logging.getLogger(__name__)


def temperature(endpoint: Endpoint, *, is_supported: bool) -> Json:
    if endpoint.temperature is None:
        return {}
    if is_supported:
        return {"temperature": endpoint.temperature}
    _warn_once(endpoint.info.ref)
    return {}


@functools.lru_cache(maxsize=64)
def _warn_once(model_ref: str) -> None:
    log.warning("params.temperature is left out for %s, which takes none at this thinking level", model_ref)
