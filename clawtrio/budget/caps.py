"""Which spending caps hold for an agent, and how much of each is used. Days are the host's."""

from datetime import date, timedelta
from sqlite3 import Connection

import msgspec

from clawtrio.config import Agent, Config
from clawtrio.config.schema.budget import Budget, Caps
from clawtrio.journal import usage

_KINDS = dict(zip(Caps.__struct_fields__, Caps.__struct_encode_fields__, strict=True))


class Cap(msgspec.Struct, frozen=True, rename="camel"):
    """One limit on spending, of an agent or of each of its senders."""

    # `dailyTokens`, `dailyUsd` or `monthlyUsd`.
    kind: str
    per_sender: bool
    limit: float
    # The config path that sets it.
    setting: str

    @property
    def in_dollars(self) -> bool:
        return self.kind.endswith("Usd")

    @property
    def monthly(self) -> bool:
        return self.kind.startswith("monthly")

    @property
    def name(self) -> str:
        return f"{'monthly' if self.monthly else 'daily'} {'spending' if self.in_dollars else 'token'} budget"

    def format(self, amount: float) -> str:
        return usage.dollars(amount) if self.in_dollars else f"{amount:,.0f} tokens"


class BudgetStatus(msgspec.Struct, frozen=True, rename="camel"):
    """How much of one cap is spent in its current day or month."""

    agent_id: str
    # Empty for a cap on the whole agent.
    sender: str
    cap: Cap
    spent: float
    resets_on: date

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.cap.limit


def budgets_of(config: Config, agent: Agent) -> dict[str, Budget]:
    """The agent's own budget and the default one, by config path. For each key, the first one counts."""
    return {
        f"agents.list[{agent.id}].budget": agent.entry.budget,
        "agents.defaults.budget": config.agents.defaults.budget,
    }


def caps_of(config: Config, agent: Agent) -> list[Cap]:
    found: dict[tuple[bool, str], Cap] = {}
    for path, budget in budgets_of(config, agent).items():
        for per_sender, caps, prefix in (
            (False, budget, path),
            (True, budget.per_sender, f"{path}.perSender"),
        ):
            for field, kind in _KINDS.items():
                if (limit := getattr(caps, field)) is not None:
                    found.setdefault((per_sender, kind), Cap(kind, per_sender, limit, f"{prefix}.{kind}"))
    return list(found.values())


def budget_statuses(
    db: Connection, today: date, agent_id: str, sender: str, caps: list[Cap]
) -> list[BudgetStatus]:
    """Work that no person asked for has no `sender`, and meets only the agent's own caps."""
    found = []
    for cap in caps:
        if cap.per_sender and not sender:
            continue
        first = today.replace(day=1) if cap.monthly else today
        following = (first + timedelta(32)).replace(day=1) if cap.monthly else first + timedelta(1)
        whose = sender if cap.per_sender else ""
        tokens, usd = usage.total(db, first, following, agent_id, whose or None)
        found.append(BudgetStatus(agent_id, whose, cap, usd if cap.in_dollars else tokens, following))
    return found
