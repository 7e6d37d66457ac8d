"""`python -m bench.publish [FOLDER...]`: rewrite the figures and the plot of docs/reference/performance.md.

Each folder holds the results of one run. Where two hold the same figure, the later one counts. A block
of the page is named for its benchmark, and reads "Not measured" if none of the runs has that.
"""

import argparse
import json
import re
from pathlib import Path

from bench import targets
from bench.rig import plot, report
from bench.rig.programs import PEERS

ROOT = Path(__file__).parent.parent


def _for_the_page(run):
    """The page describes this version alone."""
    if failed := [row["failed"] for rows in run["rows"].values() for row in rows if "failed" in row]:
        raise SystemExit(f"This run failed, so nothing was published: {report.origin(run)}\n{failed[0]}")
    rows = {
        name: [row for row in rows if row.get("program") != "release"] for name, rows in run["rows"].items()
    }
    return run | {"rows": rows}


def _gateway_figures(runs):
    return report.by_figure(row for run in runs for row in run["rows"].get("gateway", ()))


def _gateway_blocks(runs):
    figures, tables = _gateway_figures(runs), {"peers": {}, "gateway": {}}
    for figure, rows in figures.items():
        says_nothing = "services busy" in figure or not any(row["median"] for row in rows.values())
        if not (says_nothing or targets.holds({"figure": figure})):
            tables["peers" if PEERS.keys() & rows else "gateway"][figure] = rows
    found = {
        name: [report.comparison(each, with_ratios=False)] if each else [] for name, each in tables.items()
    }
    found["gateway"] += report.held_back(figures)
    return found


def blocks(runs):
    """The paragraphs between each pair of markers."""
    found = {
        name: list(report.section([row for row in rows if not targets.holds(row)], with_ratios=False))
        for run in runs
        for name, rows in run["rows"].items()
    }
    return (
        found
        | _gateway_blocks(runs)
        | {
            "targets": [report.table(targets.HEADERS, targets.rows([run["rows"] for run in runs]))],
            "runs": ["\n".join(f"- {report.origin(run)}" for run in runs)],
        }
    )


def publish(runs, docs):
    runs, page = list(map(_for_the_page, runs)), docs / "reference" / "performance.md"
    found = blocks(runs)

    def filled(marked):
        paragraphs = found.get(marked[1]) or ["Not measured."]
        return "\n\n".join([f"<!-- {marked[1]} -->", *paragraphs, f"<!-- /{marked[1]} -->"])

    text = re.sub(r"(?s)<!-- (\w+) -->.*?<!-- /\1 -->", filled, page.read_text(encoding="utf-8"))
    page.write_text(text, encoding="utf-8")
    if picture := plot.draw(_gateway_figures(runs), runs[-1]["machine"].partition(", load")[0]):
        (docs / "images").mkdir(exist_ok=True)
        (docs / "images" / "performance.svg").write_text(picture + "\n", encoding="utf-8")


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.publish", description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path, default=[ROOT / "bench" / "results"])
    files = [folder / "results.json" for folder in parser.parse_args().folders]
    if missing := [str(file) for file in files if not file.exists()]:
        parser.error(f"there is no {', '.join(missing)}; run `python -m bench` first")
    publish([json.loads(file.read_text(encoding="utf-8")) for file in files], ROOT / "docs")


if __name__ == "__main__":
    main()
