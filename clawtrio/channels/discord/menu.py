"""The bot's slash commands. They are a convenience, so failing to register them only reaches the log."""

import logging
from collections.abc import Iterable

import trio

from clawtrio.channels.discord.rest import DiscordError, Rest
from clawtrio.errors import UserError
from clawtrio.net.backoff import backoff

log = logging.getLogger(__name__)

_MAX_DESCRIPTION = 100
_FREE_TEXT = {"type": 3, "name": "input", "description": "What follows the command"}
# In servers that the bot has joined and in its own DMs: elsewhere it could not reply.
_WHERE = {"integration_types": [0], "contexts": [0, 1]}


class Menu:
    """Registers the slash commands once. It outlives reconnections, so its back-off does too."""

    def __init__(self, commands: Iterable[tuple[str, str]]) -> None:
        self._commands = [
            {"name": name, "description": text[:_MAX_DESCRIPTION] or name, "options": [_FREE_TEXT], **_WHERE}
            for name, text in commands
        ]
        self._application_id = ""
        self._application_known = trio.Event()
        self._failures = 0
        self._due: float | None = float("-inf")

    def set_application_id(self, application_id: str) -> None:
        self._application_id = application_id
        self._application_known.set()

    async def publish(self, rest: Rest) -> None:
        await self._application_known.wait()
        while self._due is not None:
            await trio.sleep_until(self._due)
            try:
                await rest.do("PUT", f"/applications/{self._application_id}/commands", self._commands)
                self._due = None
            except UserError:
                return  # The token is bad, which the connection reports.
            except DiscordError as error:
                log.warning("Cannot register Discord's slash commands: %s", error)
                self._failures += 1
                wait = error.retry_after or backoff(self._failures, 30, 3600)
                self._due = None if error.is_permanent else trio.current_time() + wait
