"""The real gateway process end to end, beside the durable floor and the installed peers."""

import asyncio
import dataclasses
import json
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from bench import CannotRun
from bench.rig import loads
from bench.rig.options import SIZES, Options
from bench.rig.programs import LOOPBACK_ONLY, OPTIONAL, PEERS, PROGRAMS, is_installed
from bench.rig.report import summary
from bench.rig.run import check_scratch, started
from bench.rig.services import Unanswered


async def _first_start(start, size):
    """Fills the caches of compiled code and shows that the program answers at all."""
    async with start() as run:
        await run.talk(run.new_chats(1), 1)
        return {}


def _chosen_loads(options):
    usual = [load for load in loads.LOADS.values() if options.size == "long" or load not in loads.ON_REQUEST]
    return [loads.LOADS[name] for name in options.loads] or usual


def _rounds(load, program, size):
    """The rounds that the program takes part in. A peer's few are spread among the rest."""
    if program not in ("clawtrio", "release") and load in loads.FOR_CLAWTRIO:
        return []
    if program in PEERS and load in loads.NOT_FOR_PEERS:
        return []
    if load is _first_start or load in loads.RUN_ONCE:
        return [0]
    step = size.repeats // size.peer_repeats if program in PEERS else 1
    return range(step // 2, size.repeats, step)


async def _rows(options):
    size, samples, failures = SIZES[options.size], defaultdict(list), {}

    async def sample(load, program):
        if failures.keys() & {(program, load), (program, _first_start)}:
            return
        name = load.__name__.replace("_", " ").strip()
        print(f"  {name}: {program}", file=sys.stderr)
        # These two would take a quarter of an hour over the whole size.
        its_size = size._replace(turns=min(size.turns, 2)) if program in ("clawdbot", "openclaw") else size
        try:
            for figure, value in (await load(partial(started, program, options.scratch), its_size)).items():
                samples[figure, program] += value if isinstance(value, list) else [value]
        except (Unanswered, OSError) as error:
            failures[program, load] = {"program": program, "failed": f"{name}: {error}"}

    for load in (_first_start, *_chosen_loads(options)):
        # Taking turns spreads the machine's other load evenly over the programs.
        for number in range(size.repeats):
            due = [program for program in options.programs if number in _rounds(load, program, size)]
            if load in loads.SIDE_BY_SIDE:
                await asyncio.gather(*(sample(load, program) for program in due))
            else:
                for program in due:
                    await sample(load, program)
    return [*(summary(*key, values) for key, values in samples.items()), *failures.values()]


def measure(options=None) -> list[dict]:
    options = options or Options()
    check_scratch(options.scratch)
    for chosen, known in (options.loads, loads.LOADS), (options.programs, PROGRAMS):
        if unknown := set(chosen) - set(known):
            raise ValueError(f"there is no {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    wanted = options.programs or [name for name in PROGRAMS if name != "release" or is_installed(name)]
    notes = [
        {"note": f"{name} was not run: set {OPTIONAL[name]}."} for name in wanted if not is_installed(name)
    ]
    options = dataclasses.replace(options, programs=list(filter(is_installed, wanted)))
    if not PEERS.keys() & options.programs:
        return asyncio.run(_rows(options)) + notes
    if refusal := subprocess.run([*LOOPBACK_ONLY, "true"], capture_output=True, text=True).stderr:
        raise CannotRun(
            f"peers need a network namespace ({refusal.strip()}); use --programs clawtrio,durable"
        )
    command = [*LOOPBACK_ONLY, sys.executable, "-m", "bench.gateway", json.dumps(dataclasses.asdict(options))]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).parent.parent)) + notes


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_rows(Options(**json.loads(sys.argv[1]))))))
