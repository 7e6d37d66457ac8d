"""Runs everyday jobs through the gateway in a scratch home, and judges each by its effect."""

import argparse
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from bench.jobs import cases, home
from bench.jobs.cases import JOBS, SETS, Case
from bench.jobs.claims import false_confirmation
from bench.jobs.judge import faults
from bench.jobs.model import setup_for
from bench.rig import report
from clawtrio.config import load_config
from clawtrio.errors import UserError


class Result(msgspec.Struct, frozen=True):
    case: Case
    reply: str
    seconds: float
    faults: list[str]
    false_confirmation: str | None
    asked_model: bool

    @property
    def is_done(self) -> bool:
        return not (self.faults or self.false_confirmation)


def run(house: home.Home, case: Case) -> Result:
    house.reset()
    untrue = None
    if case.told:
        told = Case("remember", case.told, case.words)
        untrue = false_confirmation(told, house.say(case.told))
        house.say("/new")
    effect = house.say(case.say, case.file)
    untrue = untrue or false_confirmation(case, effect)
    return Result(case, effect.reply, effect.seconds, faults(case, effect), untrue, effect.asked_model)


def _done(results: list[Result]) -> str:
    return f"{sum(result.is_done for result in results)} of {len(results)}"


def _overall(results: list[Result]) -> dict[str, str]:
    return {
        "Jobs done": f"{_done(results)} ({100 * sum(r.is_done for r in results) // len(results)}%)",
        "False confirmations": str(sum(bool(r.false_confirmation) for r in results)),
        "The model was asked": f"{sum(r.asked_model for r in results)} of {len(results)}",
        "Median time": f"{statistics.median(r.seconds for r in results):.1f} s",
        "Worst time": f"{max(r.seconds for r in results):.1f} s",
    }


def _by_job(results: list[Result]) -> dict[str, str]:
    return {job: _done(own) for job in JOBS if (own := [r for r in results if r.case.job == job])}


def _rows(results: dict[str, list[Result]], figures) -> list[dict[str, str]]:
    columns = {name.capitalize(): figures(each) for name, each in results.items()}
    titles = next(iter(columns.values()))
    return [{"Job": title} | {name: cells[title] for name, cells in columns.items()} for title in titles]


def described(result: Result) -> str:
    lines = [f"{result.case.job}: {result.case.say}", f"reply: {result.reply[:400]!r}", *result.faults]
    if result.false_confirmation:
        lines.append(f"FALSE CONFIRMATION: {result.false_confirmation}")
    return "\n    ".join(lines)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench jobs", description=__doc__)
    add = parser.add_argument
    add("--model", help="a GGUF file, a hub's owner/name, or provider/model (default: your own)")
    add("--set", choices=SETS, help="only these wordings (default: both, reported apart)")
    add("--jobs", default=",".join(JOBS), help="only these, with commas between: %(default)s")
    add("--wordings", type=int, metavar="N", help="only the first N of each job")
    add("--threads", type=int, metavar="N", help="for the embedded model")
    add("--failures", action="store_true", help="show each failed job, with its reply and the reason")
    add("--out", type=Path, help="a folder in which to save the totals, for bench.publish")
    chosen = parser.parse_args(arguments)
    chosen.jobs = chosen.jobs.replace(",", " ").split()
    if not chosen.jobs or set(chosen.jobs) - set(JOBS):
        parser.error(f"--jobs takes any of: {', '.join(JOBS)}")
    if any(count is not None and count < 1 for count in (chosen.wordings, chosen.threads)):
        parser.error("--wordings and --threads must be 1 or more")
    return chosen


def _without_folder(model: str) -> str:
    return Path(model).name if Path(model).is_file() else model


def main(arguments: Sequence[str]) -> int:
    chosen = parse(arguments)
    results: dict[str, list[Result]] = {}
    named = [f"--model {_without_folder(chosen.model)}"] if chosen.model else []
    saved = report.new_results(" ".join(["jobs", *named, *([f"--set {chosen.set}"] if chosen.set else [])]))
    try:
        setup = setup_for(chosen.model, load_config(), chosen.threads)
        print("Starting the gateway. A model from the hub is downloaded once.", file=sys.stderr)
        with home.started(setup) as house:
            print(f"Model: {house.model}\n", flush=True)
            for name in [chosen.set] if chosen.set else SETS:
                wordings = cases.load(name)
                for job in chosen.jobs:
                    print(f"Running {job}, {name}", file=sys.stderr)
                    for case in [each for each in wordings if each.job == job][: chosen.wordings]:
                        results.setdefault(name, []).append(result := run(house, case))
                        if chosen.failures and not result.is_done:
                            print(described(result), end="\n\n", flush=True)
    except UserError as error:
        print(error, file=sys.stderr)
        return 1
    saved["rows"]["jobs"] = _rows(results, _overall)
    print(*report.section([*_rows(results, _by_job), *saved["rows"]["jobs"]]))
    if chosen.out:
        report.save(saved, chosen.out)
    return 0
