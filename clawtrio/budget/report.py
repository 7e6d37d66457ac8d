"""The report behind `clawtrio usage` and the dashboard."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date, timedelta
from sqlite3 import Connection

import msgspec

from clawtrio.budget.caps import BudgetStatus, budget_statuses, caps_of
from clawtrio.config import Config, agent_ids, no_such_agent, resolve_agent
from clawtrio.errors import UserError
from clawtrio.journal import usage

DEFAULT_DAYS = 30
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
    # Of the caps for each sender, only that of whoever is nearest to it.
    budgets: list[BudgetStatus]


def report(db: Connection, config: Config, today: date, days: int, agent_id: str | None = None) -> Report:
    if not 1 <= days <= usage.KEPT_DAYS:
        raise UserError(f"Usage is kept for {usage.KEPT_DAYS} days. Ask for between 1 and {usage.KEPT_DAYS}.")
    first_day = today - timedelta(days - 1)
    rows = usage.since(db, first_day.isoformat(), agent_id)
    if agent_id and not rows and agent_id not in agent_ids(config):
        raise no_such_agent(agent_id, agent_ids(config))
    by = {}
    for group, field in GROUPS.items():
        grouped = defaultdict(list)
        for row in rows:
            grouped[getattr(row, field)].append(row)
        sums = [_sum(name, grouped[name]) for name in sorted(grouped)]
        by[group] = sums if group == "day" else sorted(sums, key=lambda each: (-each.usd, -each.tokens))
    agents = [each for each in agent_ids(config) if agent_id in (None, each)]
    budgets = [status for each in agents for status in _budgets(db, config, today, each)]
    return Report(first_day, _sum("total", rows), by, budgets)


def _sum(name: str, rows: list[usage.Spend]) -> Sum:
    return Sum(
        name, sum(row.calls for row in rows), sum(row.tokens for row in rows), sum(row.usd for row in rows)
    )


def _budgets(db: Connection, config: Config, today: date, agent_id: str) -> Iterable[BudgetStatus]:
    for cap in caps_of(config, resolve_agent(config, agent_id)):
        sender = ""
        if cap.per_sender:
            first = today.replace(day=1) if cap.monthly else today
            sender = usage.biggest_sender(db, first, agent_id, in_dollars=cap.in_dollars)
        yield from budget_statuses(db, today, agent_id, sender, [cap])
