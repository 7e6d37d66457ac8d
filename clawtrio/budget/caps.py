"""Which spending caps hold for an agent, and how much of each is used. Days are the host's."""

from datetime import date, timedelta
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from clawtrio.config import Agent, Config
from clawtrio.config.agents import agent_setting
from clawtrio.config.schema.budget import Budget, Caps
from clawtrio.journal import usage
from clawtrio.people.household import Household, sender_id

_KINDS = dict(zip(Caps.__struct_fields__, Caps.__struct_encode_fields__, strict=True))
_NO_CAPS = Caps()


class Cap(msgspec.Struct, frozen=True, rename="camel"):
    """One limit on spending, of an agent, of each of its senders, or of one person."""

    # `dailyTokens`, `dailyUsd` or `monthlyUsd`.
    kind: str
    per_sender: bool
    limit: float
    # The config path that sets it.
    setting: str
    # One person's own cap counts what they spend with every agent.
    all_agents: bool = False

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


class Payer(NamedTuple):
    """Whom spend is counted against: a person with all their ids, or a stranger with one."""

    name: str = ""
    ids: tuple[str, ...] = ()


def payer_of(household: Household, sender: str) -> Payer:
    """`sender` is an id as a usage row holds it. It is empty for work that no person asked for."""
    channel, _, own_id = sender.partition(":")
    if not own_id:
        return Payer()
    person = household.person(canonical := sender_id(channel, own_id))
    return Payer(person.name, person.ids) if person else Payer(canonical, (canonical,))


class BudgetStatus(msgspec.Struct, frozen=True, rename="camel"):
    """How much of one cap is spent in its current day or month."""

    agent_id: str
    # A person's name, or a stranger's id. Empty for a cap on the whole agent.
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
        f"{agent_setting(config, agent.id)}.budget": agent.entry.budget,
        "agents.defaults.budget": config.agents.defaults.budget,
    }


def caps_of(config: Config, agent: Agent, name: str | None = None) -> list[Cap]:
    """With a person's `name`, their own caps take the place of those for each sender."""
    found = {(True, cap.kind): cap for cap in own_caps(config).get(name or "", ())}
    for path, budget in budgets_of(config, agent).items():
        for cap in (*_read(budget, path, False), *_read(budget.per_sender, f"{path}.perSender", True)):
            found.setdefault((cap.per_sender, cap.kind), cap)
    return list(found.values())


def own_caps(config: Config) -> dict[str, list[Cap]]:
    """Those under `people`, by the person's name."""
    return {
        name.strip(): _read(entry.budget, f"people.{name}.budget", True, all_agents=True)
        for name, entry in config.people.items()
        if entry.budget != _NO_CAPS
    }


def every_cap(config: Config, agent: Agent) -> list[Cap]:
    """All that a turn of the agent could meet."""
    return [*caps_of(config, agent), *(cap for caps in own_caps(config).values() for cap in caps)]


def _read(caps: Caps, path: str, per_sender: bool, *, all_agents: bool = False) -> list[Cap]:
    return [
        Cap(kind, per_sender, limit, f"{path}.{kind}", all_agents)
        for field, kind in _KINDS.items()
        if (limit := getattr(caps, field)) is not None
    ]


def budget_statuses(
    db: Connection, today: date, agent_id: str, payer: Payer, caps: list[Cap]
) -> list[BudgetStatus]:
    """Work that no person asked for meets only the agent's own caps."""
    found = []
    for cap in caps:
        if cap.per_sender and not payer.ids:
            continue
        first = today.replace(day=1) if cap.monthly else today
        following = (first + timedelta(32)).replace(day=1) if cap.monthly else first + timedelta(1)
        name, ids = payer if cap.per_sender else ("", None)
        tokens, usd = usage.total(db, first, following, None if cap.all_agents else agent_id, ids)
        found.append(BudgetStatus(agent_id, name, cap, usd if cap.in_dollars else tokens, following))
    return found
