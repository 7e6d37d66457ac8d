"""What is done about a spending cap: the check that it can be kept, the warning, and the refusal."""

import logging
from collections.abc import Callable, Sequence

from clawtrio.budget.caps import BudgetStatus, Cap, budgets_of, caps_of, every_cap
from clawtrio.config import Agent, Config
from clawtrio.errors import CannotStart, UserError
from clawtrio.messages import Address
from clawtrio.ports import ModelError
from clawtrio.providers import Models

log = logging.getLogger(__name__)

# The share of a cap at which the warning is given.
WARN_AT = 0.8

# Finds a chat by its channel, its id and its account, or raises UserError.
FindChat = Callable[[str | None, str, str | None], Address]


class BudgetSpent(UserError):
    """A cap is reached. It is no ModelError, which a turn would try to work around by dropping history."""

    def __init__(self, spent: Sequence[BudgetStatus]) -> None:
        last = max(spent, key=lambda status: status.resets_on)
        self.setting = last.cap.setting
        whose = "Your" if last.sender else "This assistant's"
        super().__init__(
            f"{whose} {last.cap.name} of {last.cap.format(last.cap.limit)} is spent. {_reset(last)}"
        )


def fallback_model(config: Config, agent: Agent) -> str | None:
    """The cheaper model that takes over at the cap."""
    budgets = budgets_of(config, agent).values()
    return next((budget.fallback_model for budget in budgets if budget.fallback_model is not None), None)


async def check_budget(config: Config, agent: Agent, models: Models, find_chat: FindChat) -> None:
    """Raise CannotStart for a budget that could not be kept, or whose warning could not be sent."""
    if not (caps := every_cap(config, agent)):
        return
    try:
        warning_chat(config, agent, find_chat)
        await require_prices(config, agent, models, None, caps)
        if cheaper := fallback_model(config, agent):
            await models.for_agent(agent.id, cheaper, alone=True)
    except ModelError as error:
        # Not fatal: a model that cannot be used spends nothing.
        log.warning("The budget of agent %s relies on a model that cannot be used. %s", agent.id, error)
    except UserError as error:
        raise CannotStart(str(error)) from None


async def require_prices(
    config: Config, agent: Agent, models: Models, chosen: str | None, caps: Sequence[Cap] = ()
) -> None:
    """Raise UserError for a cap in dollars, the agent's or among `caps`, if a model's price is not known."""
    cap = next((cap for cap in (*caps_of(config, agent), *caps) if cap.in_dollars), None)
    if cap and (unpriced := await models.unpriced(agent.id, chosen)):
        raise UserError(
            f"{cap.setting} is a cap in dollars, but the price of {', '.join(unpriced)} is not known. "
            "Give that model a `cost` under models.providers, or cap dailyTokens instead."
        )


def passes_warning(before: BudgetStatus, after: BudgetStatus) -> bool:
    """Spend only grows within a period, so just one call passes WARN_AT."""
    return before.spent < after.cap.limit * WARN_AT <= after.spent


def warning(config: Config, agent: Agent, status: BudgetStatus) -> str:
    """For the owner."""
    cap, cheaper = status.cap, fallback_model(config, agent)
    who = f"`{status.sender}`" if status.sender else f"Agent `{status.agent_id}`"
    if status.sender and not cap.all_agents:
        who += f", with agent `{status.agent_id}`,"
    return (
        f"{who} has used {_share(status)} (`{cap.setting}`). "
        f"At the cap, {f'`{cheaper}` takes over' if cheaper else 'answers stop'}. {_reset(status)}"
    )


def own_warning(config: Config, agent: Agent, status: BudgetStatus) -> str:
    """For the person whose cap it is."""
    then = "a cheaper model takes over" if fallback_model(config, agent) else "answers stop"
    return f"You have used {_share(status)}. At the cap, {then}. {_reset(status)}"


def _share(status: BudgetStatus) -> str:
    cap = status.cap
    return f"{cap.format(status.spent)} of a {cap.name} of {cap.format(cap.limit)}"


def warning_chat(config: Config, agent: Agent, find_chat: FindChat) -> Address | None:
    """The chat that `budget.notify` names, if it names one."""
    for path, budget in budgets_of(config, agent).items():
        if budget.notify.to:
            try:
                return find_chat(budget.notify.channel, budget.notify.to, budget.notify.account_id)
            except UserError as error:
                raise UserError(f"{path}.notify is wrong. {error}") from None
    return None


def _reset(status: BudgetStatus) -> str:
    return f"It resets on {status.resets_on} at 00:00, the gateway's time."
