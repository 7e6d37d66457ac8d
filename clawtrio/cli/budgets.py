"""Finds a spending cap with which the gateway would not start. That needs the models, so loading does not."""

from clawtrio.config import Config, ConfigError
from clawtrio.config.schema.budget import Budget, Caps
from clawtrio.errors import CannotStart


def check_budgets(config: Config) -> Config:
    """Returns `config`, or raises ConfigError."""
    budgets = (config.agents.defaults.budget, *(each.budget for each in config.agents.list))
    if all(budget == Budget() for budget in budgets) and all(
        each.budget == Caps() for each in config.people.values()
    ):
        return config
    import trio

    from clawtrio.net.http import HttpClient
    from clawtrio.runtime.snapshot import Snapshot

    async def check() -> None:
        async with HttpClient() as http:
            await Snapshot(config, http).check_budgets()

    try:
        trio.run(check)
    except CannotStart as error:
        raise ConfigError(str(error)) from None
    return config
