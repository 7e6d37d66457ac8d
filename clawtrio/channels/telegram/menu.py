"""The command menu beside the message box. It is a convenience, so its failures only reach the log."""

import logging
import re
from collections.abc import Iterable

import trio

from clawtrio.channels.telegram.api import ApiError, BotApi
from clawtrio.errors import UserError
from clawtrio.net.backoff import backoff

log = logging.getLogger(__name__)

_MAX_COMMANDS = 100
_MAX_DESCRIPTION = 256


class Menu:
    """Publishes the menu once. It outlives reconnections, so its back-off does too."""

    def __init__(self, commands: Iterable[tuple[str, str]]) -> None:
        entries: dict[str, str] = {}
        for written, description in commands:
            name = written.strip().removeprefix("/").lower()
            if re.fullmatch("[a-z0-9_]{1,32}", name):
                entries.setdefault(name, description.strip()[:_MAX_DESCRIPTION] or name)
            else:  # One such name would make Telegram refuse the whole menu.
                log.warning("Telegram's menu omits %r: a name is 1 to 32 of a-z, 0-9 and _", written)
        if len(entries) > _MAX_COMMANDS:
            log.warning("Telegram's menu shows only the first %d commands", _MAX_COMMANDS)
        self._commands = [{"command": n, "description": d} for n, d in entries.items()][:_MAX_COMMANDS]
        self._settled = False
        self._failures = 0
        self._not_before = float("-inf")

    async def publish(self, api: BotApi) -> None:
        while not self._settled:
            await trio.sleep_until(self._not_before)
            try:
                if self._commands:
                    await api.call("setMyCommands", {"commands": self._commands}, bool)
                else:
                    await api.call("deleteMyCommands", {}, bool)
                self._settled = True
            except UserError:
                return  # The token is bad, which the poller reports.
            except ApiError as error:
                log.warning("Cannot set Telegram's command menu: %s", error)
                self._settled = error.code == 400
                self._failures += 1
                wait = error.retry_after or backoff(self._failures, 30, 3600)
                self._not_before = trio.current_time() + wait
