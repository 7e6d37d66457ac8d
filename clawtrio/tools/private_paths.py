"""The gateway's secrets and everyone's transcripts, which the file tools keep from a model."""

import os
import re
from contextlib import suppress
from pathlib import Path

from clawtrio.config import Config, agent_ids, resolve_agent
from clawtrio.errors import UserError
from clawtrio.person import Seat

_OF_A_PROCESS = re.compile(r"/proc/\d")
_BACKUP = re.compile(r"\.bak(\.\d+)?$")


class PrivatePaths:
    """The set of paths that one agent's file tools refuse. Making one resolves links, so it blocks."""

    def __init__(self, config: Config, agent_id: str, seat: Seat) -> None:
        state = config.paths.state_dir
        own = resolve_agent(config, agent_id)
        private = [state, config.paths.credentials_dir, config.paths.config_file, *config.files]
        for agent in (own, *(resolve_agent(config, each) for each in agent_ids(config))):
            private.append(agent.sessions_dir)
            # A setting that cannot be used has no file behind it.
            with suppress(UserError):
                private.append(agent.agent_dir)
            with suppress(UserError):
                private.append(agent.sessions_file)
        opened = (seat.folder, seat.attachments, state / "skills", state / "media" / own.id)
        self._is_private = dict.fromkeys(map(os.path.realpath, opened), False)
        self._is_private |= dict.fromkeys(map(os.path.realpath, private), True)

    def __contains__(self, path: object) -> bool:
        """`path` has its links resolved. The nearest listed folder around it decides."""
        if not isinstance(path, Path) or _OF_A_PROCESS.match(str(path)):
            return True
        places = (str(path), _BACKUP.sub("", str(path)), *map(str, path.parents))
        return next((self._is_private[place] for place in places if place in self._is_private), False)
