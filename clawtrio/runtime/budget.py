"""What is done about an agent's spending caps: the check of prices, the warning, and the refusal."""

import logging
from collections.abc import Sequence

from clawtrio.budget.caps import BudgetStatus, budgets_of, caps_of
from clawtrio.errors import CannotStart, UserError
from clawtrio.journal.records import Work
from clawtrio.messages import Address
from clawtrio.ports import ModelError
from clawtrio.runtime.snapshot import Snapshot
from clawtrio.runtime.turn.owner import owner_chat

log = logging.getLogger(__name__)

WARN_AT = 0.8


class BudgetSpent(UserError):
    """Not a ModelError, which a turn would try to work around by dropping history."""

    def __init__(self, spent: Sequence[BudgetStatus]) -> None:
        last = max(spent, key=lambda status: status.resets_on)
        self.setting = last.cap.setting
        whose = "Your" if last.sender else "This assistant's"
        super().__init__(
            f"{whose} {last.cap.name} of {last.cap.format(last.cap.limit)} is spent. {_reset(last)}"
        )


def fallback_model(snapshot: Snapshot, agent_id: str) -> str | None:
    budgets = budgets_of(snapshot.config, snapshot.agent(agent_id)).values()
    return next((budget.fallback_model for budget in budgets if budget.fallback_model is not None), None)


async def check_prices(snapshot: Snapshot) -> None:
    """Raise CannotStart for a budget that could not be kept, or whose warning could not be sent."""
    for agent in snapshot.agents.values():
        if not caps_of(snapshot.config, agent):
            continue
        try:
            _chosen_chat(snapshot, agent.id)
            await require_prices(snapshot, agent.id, None)
            if cheaper := fallback_model(snapshot, agent.id):
                await snapshot.models.for_agent(agent.id, cheaper, alone=True)
        except ModelError as error:
            # Not fatal: a model that cannot be used spends nothing.
            log.warning("The budget of agent %s relies on a model that cannot be used. %s", agent.id, error)
        except UserError as error:
            raise CannotStart(str(error)) from None


async def require_prices(snapshot: Snapshot, agent_id: str, chosen: str | None) -> None:
    cap = next((cap for cap in caps_of(snapshot.config, snapshot.agent(agent_id)) if cap.in_dollars), None)
    if cap and (unpriced := await snapshot.models.unpriced(agent_id, chosen)):
        raise UserError(
            f"{cap.setting} is a cap in dollars, but the price of {', '.join(unpriced)} is not known. "
            "Give that model a `cost` under models.providers, or cap dailyTokens instead."
        )


def warning(snapshot: Snapshot, before: BudgetStatus, after: BudgetStatus) -> str | None:
    """Spend only grows within a period, so one call alone crosses the mark."""
    cap = after.cap
    if not before.spent < cap.limit * WARN_AT <= after.spent:
        return None
    who = f"`{after.sender}`, with agent `{after.agent_id}`," if after.sender else f"Agent `{after.agent_id}`"
    cheaper = fallback_model(snapshot, after.agent_id)
    return (
        f"{who} has used {cap.format(after.spent)} of a {cap.name} of {cap.format(cap.limit)} "
        f"(`{cap.setting}`). At the cap, {f'`{cheaper}` takes over' if cheaper else 'answers stop'}. "
        f"{_reset(after)}"
    )


def warned_chat(snapshot: Snapshot, work: Work) -> Address | None:
    return _chosen_chat(snapshot, work.agent_id) or owner_chat(snapshot, work)


def _chosen_chat(snapshot: Snapshot, agent_id: str) -> Address | None:
    for path, budget in budgets_of(snapshot.config, snapshot.agent(agent_id)).items():
        if budget.notify.to:
            try:
                return snapshot.address(budget.notify.channel, budget.notify.to, budget.notify.account_id)
            except UserError as error:
                raise UserError(f"{path}.notify is wrong. {error}") from None
    return None


def _reset(status: BudgetStatus) -> str:
    return f"It resets on {status.resets_on} at 00:00, the gateway's time."
