"""For `make run`: exits with 0 only if an agent would use the embedded model, and it is not installed."""

import contextlib
import sys

import trio

from clawtrio.config import Config, agent_ids, load_config
from clawtrio.embedded.source import is_installed
from clawtrio.errors import UserError
from clawtrio.net.http import HttpClient
from clawtrio.providers.models import Models


async def wants_embedded(config: Config) -> bool:
    async with HttpClient() as http:
        models = Models(config, http)
        return any([await models.wants_embedded(agent_id) for agent_id in agent_ids(config)])


if __name__ == "__main__":
    # The gateway, which starts next, reports a broken config.
    with contextlib.suppress(UserError, OSError):
        if not is_installed() and trio.run(wants_embedded, load_config()):
            sys.exit(0)
    sys.exit(1)
