"""The project's targets, each with what was measured and a verdict."""

from typing import NamedTuple

from bench import month, scheduler
from bench.rig import loads
from bench.rig.report import by_figure, spread, summary

HEADERS = ["Measure", "clawtrio", "Target", "Verdict", "Beside it"]
OVER_FLOOR = "25 chats: CPU against the durable floor, times"
UNDER_NANOBOT = "25 chats: nanobot's CPU against clawtrio's, times"
MANY_BINDINGS = "One route among 10,000 bindings: CPU against 10, times"
FULLEST_PROMPT = "The same with every optional tool, characters"
COMMANDS = {"doctor": "`doctor`, s", "skills list": "`skills list`, s"}


class Target(NamedTuple):
    figure: str
    limit: float
    is_least: bool = False


TARGETS = [
    Target(loads.SLOW_WAIT, 2.5),
    Target(loads.SLOW_SYNCS, 0.8),
    Target(loads.QUIET_DISK, 20),
    Target(scheduler.WRITTEN, 1.5),
    Target(scheduler.WAIT, 1),
    Target(OVER_FLOOR, 2),
    Target(UNDER_NANOBOT, 45, is_least=True),
    Target(loads.READ_BACK, 1.25),
    Target("10,000 sessions: CPU against 10, times", 1.2),
    Target("200 earlier turns: CPU against one, times", 2),
    Target(MANY_BINDINGS, 2),
    Target(loads.BURST_DELTA, 30),
    Target(loads.PACED_DELTA, 30),
    Target(loads.IDLE_RSS, 39),
    Target(month.END_RSS, 50),
    Target(month.GAINED, 1),
    Target("Idle: wake-ups in 30 s", 30),
    *(Target(figure, 0.3) for figure in COMMANDS.values()),
    Target(loads.PROMPT, 12_000),
    Target(FULLEST_PROMPT, 12_000),
]


def _derived(sections):
    """The figures that follow from one run's rows. So a ratio never spans two runs."""
    cpu = {
        name: row["median"] for name, row in by_figure(sections.get("gateway", ()))[loads.CHATS_CPU].items()
    }
    for figure, top, bottom in (OVER_FLOOR, "clawtrio", "durable"), (UNDER_NANOBOT, "nanobot", "clawtrio"):
        if top in cpu and bottom in cpu:
            yield figure, cpu[top] / cpu[bottom]
    if routes := sections.get("routes"):
        yield MANY_BINDINGS, routes[-1]["ns_per_route"] / routes[0]["ns_per_route"]
    if prompts := sections.get("prompt"):
        yield FULLEST_PROMPT, prompts[-1]["characters"]
    for row in sections.get("commands", ()):
        if row["command"] in COMMANDS:
            yield COMMANDS[row["command"]], row["seconds"]


def holds(row):
    """Whether the table of targets shows this row of a benchmark."""
    return row.get("command") in COMMANDS or any(row.get("figure") == each.figure for each in TARGETS)


def rows(runs):
    """Each of `runs` holds a run's rows, by benchmark."""
    measured = [row for sections in runs for rows in sections.values() for row in rows]
    measured += [summary(figure, "clawtrio", [value]) for each in runs for figure, value in _derived(each)]
    figures = by_figure(measured)
    for figure, limit, is_least in TARGETS:
        others = dict(figures[figure])
        verdict = "not measured"
        if ours := others.pop("clawtrio", None):
            is_met = ours["median"] >= limit if is_least else ours["median"] <= limit
            verdict = "met" if is_met else "**missed**"
        beside = "; ".join(f"{name} {spread(row)}" for name, row in others.items())
        target = f"at {'least' if is_least else 'most'} {limit:,}"
        yield [figure, spread(ours) if ours else "", target, verdict, beside]
