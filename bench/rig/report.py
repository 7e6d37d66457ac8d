"""The results as a Markdown table, JSON and a plot."""

import json
import os
import platform
import re
import statistics
from collections import defaultdict
from pathlib import Path

from bench.rig import plot
from bench.rig.plot import number
from bench.rig.programs import PEERS, PROGRAMS

# Past this share of the time, the program may have been waiting for the local services.
BUSY_PERCENT = 50
_RATIOS = "Over the floor", "Lead on best peer", "Over the release"
_NOT_COMPARED = re.compile("busy|accounts|requests|unanswered")


def machine():
    info = Path("/proc/cpuinfo")
    names = re.findall(r"(?m)^(?:model name|Model)\s*: (.+)", info.read_text() if info.exists() else "")
    return (
        f"{names[-1] if names else platform.machine()}, {os.cpu_count()} cores, {platform.system()}, "
        f"Python {platform.python_version()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def new_results(arguments):
    """`arguments` are those of `python -m bench` that would repeat the run."""
    return {"machine": machine(), "arguments": arguments, "rows": {}, "not_run": {}}


def summary(figure, program, samples):
    return {"figure": figure, "program": program, "median": statistics.median(samples), "samples": samples}


def table(headers, rows):
    lines = [[str(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def by_figure(rows):
    figures = defaultdict(dict)
    for row in rows:
        if "samples" in row:
            figures[row["figure"]][row["program"]] = row
    return figures


def spread(row):
    low, high = min(row["samples"]), max(row["samples"])
    return number(row["median"]) + (f" ({number(low)} to {number(high)})" if low != high else "")


def _ratios(figure, rows):
    """Costs: clawtrio's over the floor's, the best peer's over clawtrio's, and ours over the release's."""
    if _NOT_COMPARED.search(figure):
        return {}
    power = -1 if figure.endswith("a second") else 1
    costs = {program: row["median"] ** power for program, row in rows.items() if row["median"] > 0}
    ours, peer = costs.get("clawtrio"), min((costs[name] for name in PEERS if name in costs), default=None)
    pairs = (ours, costs.get("durable")), (peer, ours), (ours, costs.get("release"))
    return {name: f"{number(a / b)}x" for name, (a, b) in zip(_RATIOS, pairs, strict=True) if a and b}


def comparison(figures, *, with_ratios):
    cells = {
        figure: {name: spread(row) for name, row in rows.items()}
        | (_ratios(figure, rows) if with_ratios else {})
        for figure, rows in figures.items()
    }
    columns = [name for name in (*PROGRAMS, *_RATIOS) if any(name in each for each in cells.values())]
    lines = [[figure, *(each.get(name, "") for name in columns)] for figure, each in cells.items()]
    return table(["Median (lowest to highest)", *columns], lines)


def held_back(figures):
    for figure, rows in figures.items():
        for program, row in rows.items():
            if "services busy" in figure and row["median"] > BUSY_PERCENT:
                yield f"The local services may have held {program} back ({figure}: {number(row['median'])})."


def section(rows, *, with_ratios=True):
    if figures := by_figure(rows):
        yield comparison(figures, with_ratios=with_ratios)
        yield from held_back(figures)
    plain = defaultdict(list)
    for row in rows:
        if row.keys() == {"note"}:
            yield row["note"]
        elif row.keys() == {"program", "failed"}:
            yield f"{row['program']} failed:\n\n```\n{row['failed'].strip()}\n```"
        elif "samples" not in row:
            plain[tuple(row)].append(row)
    for names, alike in plain.items():
        filled = [name for name in names if any(row[name] != "" for row in alike)]
        yield table(filled, [[row[name] for name in filled] for row in alike])


def origin(results):
    command = f"python -m bench {results['arguments']}".strip()
    return f"`{command}`: {results['machine']}."


def as_markdown(results):
    parts = ["# Benchmark results", origin(results)]
    for name, rows in results["rows"].items():
        parts += [f"## {name}", *section(rows)]
    for name, reason in results["not_run"].items():
        parts += [f"## {name}", reason]
    return "\n\n".join(parts) + "\n"


def save(results, folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "results.json").write_text(json.dumps(results, indent=2), encoding="utf-8")
    (folder / "results.md").write_text(as_markdown(results), encoding="utf-8")
    if picture := plot.draw(by_figure(results["rows"].get("gateway", ())), results["machine"]):
        (folder / "results.svg").write_text(picture, encoding="utf-8")
    else:
        (folder / "results.svg").unlink(missing_ok=True)
