"""`clawtrio usage`. It reads the journal, so it works whether or not the gateway runs."""

import argparse
from datetime import date

from clawtrio.budget.report import DEFAULT_DAYS, GROUPS, Budget, report
from clawtrio.cli.output import load, print_json, print_table, print_text
from clawtrio.config import normalise_agent_id
from clawtrio.journal.schema import reading
from clawtrio.people.roster import Roster


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--days", type=int, default=DEFAULT_DAYS, help="how many days, counting today")
    parser.add_argument("--agent", metavar="ID", help="only this agent")
    parser.add_argument("--by", choices=GROUPS, action="append", help="by agent, sender and day unless given")
    parser.add_argument("--json", action="store_true")


def run(args: argparse.Namespace) -> None:
    config = load()
    household = Roster(config).household
    with reading(config.paths.state_dir) as db:
        found = report(db, household, date.today(), args.days, args.agent and normalise_agent_id(args.agent))
    if args.json:
        print_json(found)
        return
    total = found.total
    calls = "1 call" if total.calls == 1 else f"{total.calls:,} calls"
    print(f"Since {found.first_day}: {calls}, {total.tokens:,} tokens, {total.cost}")
    if found.note:
        print_text(found.note)
    for group in (args.by or ("agent", "sender", "day")) if total.calls else ():
        print()
        print_table(
            (group.upper(), "CALLS", "TOKENS", "COST"),
            [
                (row.name or "(nobody)", f"{row.calls:,}", f"{row.tokens:,}", row.cost)
                for row in found.by[group]
            ],
        )
    if found.budgets:
        print()
        print_table(("AGENT", "BUDGET", "USED", "OF", "RESETS", ""), map(_budget_row, found.budgets))


def _budget_row(status: Budget) -> tuple[object, ...]:
    cap = status.cap
    name = f"{cap.kind} of {status.sender}" if status.sender else cap.kind
    return status.agent_id, name, status.used, status.of, status.resets_on, "spent" if status.is_spent else ""
