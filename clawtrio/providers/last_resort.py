"""The model of an agent that has none configured and no key: a local server, else the embedded one."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

import trio

from clawtrio.config.schema.root import Config
from clawtrio.net.http import HttpClient
from clawtrio.providers.choice import Choice
from clawtrio.providers.endpoint import Endpoint
from clawtrio.providers.local import LocalModels

if TYPE_CHECKING:
    from clawtrio.providers.embedded_model import EmbeddedModel

SKIP_VARIABLE = "CLAWTRIO_SKIP_LOCAL_MODELS"


class LastResort:
    """Finds a model on this host, once for each config snapshot, and keeps what it found."""

    def __init__(self, config: Config, http: HttpClient, local: LocalModels | None) -> None:
        self._config = config
        self._http = http
        self._local = local
        self._discovering = trio.Lock()
        self.choice: Choice | None = None
        self.server: Endpoint | None = None

    @property
    def is_allowed(self) -> bool:
        return self._config.models.mode == "merge" and os.environ.get(SKIP_VARIABLE) != "1"

    @cached_property
    def embedded(self) -> "EmbeddedModel":
        """Raises UserError."""
        from clawtrio.providers.embedded_model import EmbeddedModel

        return EmbeddedModel(self._config, self._local)

    async def discover(self) -> None:
        from clawtrio.embedded.source import is_installed
        from clawtrio.providers.discovery import find_server
        from clawtrio.providers.embedded_model import DEFAULT_REF

        async with self._discovering:
            if self.choice or not self.is_allowed:
                return
            self.server = await find_server(self._http, self._config.environment)
            if self.server:
                url = self.server.base_url.removesuffix("/v1")
                self.choice = Choice(self.server.info.ref, "server", f"a server runs at {url}")
            elif is_installed():
                self.choice = Choice(DEFAULT_REF, "embedded", "no model, key or local server was found")
