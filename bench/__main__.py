"""`python -m bench [names]`: run the benchmarks and write a table, JSON and a plot.

`python -m bench jobs` judges a model on everyday jobs, and has options of its own.
"""

import argparse
import importlib
import inspect
import re
import sys
import traceback
from pathlib import Path

from bench import CannotRun
from bench.rig import report
from bench.rig.options import Options
from bench.rig.programs import PROGRAMS

HERE = Path(__file__).parent


def benchmarks():
    sources = {path.stem: path.read_text(encoding="utf-8") for path in sorted(HERE.glob("[a-z]*.py"))}
    return [name for name, source in sources.items() if re.search(r"^def measure\(", source, re.MULTILINE)]


def parse(arguments):
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"any of: {', '.join(benchmarks())} (default: all)")
    add("--quick", dest="size", action="store_const", const="quick", default="normal", help="a rough look")
    add("--long", dest="size", action="store_const", const="long", help="more repeats, and every load")
    add("--loads", default="", help="only these of the gateway's loads, with commas between")
    add("--programs", default="", help=f"only these of {', '.join(PROGRAMS)}")
    add("--scratch", default=Options.scratch, help="a folder on the disk to measure (default: %(default)s)")
    add("--out", type=Path, default=HERE / "results", help="where the results go")
    add("--embeddings", metavar="MODEL", help="for recall: also search with this local model")
    chosen = parser.parse_args(arguments)
    chosen.data = None
    if chosen.names[-2:-1] == ["recall"] and chosen.names[-1] not in benchmarks():
        chosen.data = Path(chosen.names.pop())
    if unknown := set(chosen.names) - set(benchmarks()):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; there are: {', '.join(benchmarks())}")
    return chosen


def arguments_that_matter(chosen):
    size = [] if chosen.size == "normal" else [f"--{chosen.size}"]
    narrowed = [f"--{name} {value}" for name in ("loads", "programs") if (value := getattr(chosen, name))]
    return " ".join([*chosen.names, *size, *narrowed])


def main(arguments=None):
    arguments = sys.argv[1:] if arguments is None else arguments
    if arguments[:1] == ["jobs"]:
        from bench.jobs import command

        return command.main(arguments[1:])
    chosen = parse(arguments)
    loads, programs = (text.replace(",", " ").split() for text in (chosen.loads, chosen.programs))
    options = Options(chosen.size, loads, programs, chosen.scratch, chosen.data, chosen.embeddings)
    results = report.new_results(arguments_that_matter(chosen))
    failed = False
    for name in chosen.names or benchmarks():
        print(f"Running {name}", file=sys.stderr)
        try:
            measure = importlib.import_module(f"bench.{name}").measure
            results["rows"][name] = measure(options) if inspect.signature(measure).parameters else measure()
            failed |= any("failed" in row and "program" in row for row in results["rows"][name])
        except CannotRun as reason:
            results["not_run"][name] = f"Cannot run here: {reason}"
        except Exception as error:
            traceback.print_exc()
            results["not_run"][name] = f"Failed: {error}"
            failed = True
        report.save(results, chosen.out)
    print(report.as_markdown(results))
    print(f"Saved in {chosen.out}", file=sys.stderr)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
