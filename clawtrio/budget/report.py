"""The report behind `clawtrio usage` and the dashboard."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from sqlite3 import Connection

import msgspec
from msgspec.structs import replace

from clawtrio.budget.caps import BudgetStatus, Payer, budget_statuses, caps_of, own_caps, payer_of
from clawtrio.config import agent_ids, no_such_agent, resolve_agent
from clawtrio.errors import UserError
from clawtrio.journal import usage
from clawtrio.people.household import Household

DEFAULT_DAYS = 30
# The agent of a cap that counts them all.
ALL_AGENTS = "*"
# What spend can be summed by, and the field of `Spend` that holds it.
GROUPS = {"agent": "agent_id", "sender": "sender", "day": "day", "origin": "origin", "model": "model"}


class Sum(msgspec.Struct, frozen=True):
    name: str
    calls: int
    tokens: int
    usd: float


class Report(msgspec.Struct, frozen=True, rename="camel"):
    first_day: date
    total: Sum
    # By each of GROUPS: days in order, the rest dearest first.
    by: dict[str, list[Sum]]
    # Of the caps for each sender, only that of whoever is nearest to it. Then each person's own.
    budgets: list[BudgetStatus]


def report(
    db: Connection, household: Household, today: date, days: int, agent_id: str | None = None
) -> Report:
    if not 1 <= days <= usage.KEPT_DAYS:
        raise UserError(f"Usage is kept for {usage.KEPT_DAYS} days. Ask for between 1 and {usage.KEPT_DAYS}.")
    config = household.config
    first_day = today - timedelta(days - 1)
    rows = usage.since(db, first_day.isoformat(), agent_id)
    if agent_id and not rows and agent_id not in agent_ids(config):
        raise no_such_agent(agent_id, agent_ids(config))
    names = {sender: payer_of(household, sender).name for sender in {row.sender for row in rows}}
    rows = [replace(row, sender=names[row.sender]) for row in rows]
    by = {}
    for group, field in GROUPS.items():
        grouped = defaultdict(list)
        for row in rows:
            grouped[getattr(row, field)].append(row)
        sums = [_sum(name, grouped[name]) for name in sorted(grouped)]
        by[group] = sums if group == "day" else sorted(sums, key=lambda each: (-each.usd, -each.tokens))
    agents = [each for each in agent_ids(config) if agent_id in (None, each)]
    budgets = [status for each in agents for status in _budgets(db, household, today, each)]
    for person in household.people:
        caps = own_caps(config).get(person.name, [])
        budgets += budget_statuses(db, today, ALL_AGENTS, Payer(person.name, person.ids), caps)
    return Report(first_day, _sum("total", rows), by, budgets)


def _sum(name: str, rows: list[usage.Spend]) -> Sum:
    return Sum(
        name, sum(row.calls for row in rows), sum(row.tokens for row in rows), sum(row.usd for row in rows)
    )


def _budgets(db: Connection, household: Household, today: date, agent_id: str) -> Iterable[BudgetStatus]:
    own = own_caps(household.config)
    for cap in caps_of(household.config, resolve_agent(household.config, agent_id)):
        spent: defaultdict[Payer, float] = defaultdict(float)
        first = today.replace(day=1) if cap.monthly else today
        for row in usage.since(db, first.isoformat(), agent_id) if cap.per_sender else ():
            payer = payer_of(household, row.sender)
            if payer.ids and all(each.kind != cap.kind for each in own.get(payer.name, ())):
                spent[payer] += row.usd if cap.in_dollars else row.tokens
        yield from budget_statuses(
            db, today, agent_id, max(spent, key=spent.__getitem__, default=Payer()), [cap]
        )
