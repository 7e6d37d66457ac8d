"""Whether a gateway that has just been started works as well as the one before it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.gateway.client import call_local
from clawtrio.setup.service import Service

CONNECT_SECONDS = 120
_SECONDS_BETWEEN_LOOKS = 0.5


def working_accounts(config: Config) -> list[str]:
    with suppress(UserError, OSError):
        return [
            name for name, account in _accounts(call_local(config, "health")).items() if account["running"]
        ]
    return []


def watch(config: Config, service: Service, accounts: Sequence[str], seconds: float) -> None:
    """Returns once one process has been healthy for `seconds` without a break. Raises UserError."""
    process, began = service.state().main_pid, time.monotonic()
    healthy_since = began
    while True:
        state = service.state()
        if state.active_state != "active" or state.main_pid != process:
            raise UserError(
                f"The gateway stopped soon after it had started. See: {service.log_command} -n 50"
            )
        problem, now = _problem(config, accounts), time.monotonic()
        if problem and now - began > CONNECT_SECONDS:
            raise UserError(problem)
        if problem:
            healthy_since = now
        elif now - healthy_since >= seconds:
            return
        time.sleep(_SECONDS_BETWEEN_LOOKS)


def _problem(config: Config, accounts: Sequence[str]) -> str | None:
    try:
        health = call_local(config, "health")
    except (UserError, OSError) as error:
        return f"The gateway does not answer. {error}"
    now = _accounts(health)
    for name in accounts:
        if not (account := now.get(name, {})).get("running"):
            return f"The account {name} no longer works ({account.get('lastError') or 'it is down'})."
    problem: str | None = health.get("storageProblem")
    return problem


def _accounts(health: Any) -> dict[str, Any]:
    return {
        f"{channel}/{name}": account
        for channel, state in health["channels"].items()
        for name, account in state["accounts"].items()
    }
