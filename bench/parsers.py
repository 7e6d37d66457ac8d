"""What httptools saves: the gateway's CPU a message, beside the same gateway reading responses with h11.

The server and the WebSocket client need h11 anyway, so httptools has to earn its place.
"""

import asyncio
import contextlib
import random
import statistics
import sys
from collections import defaultdict

from bench.rig.loads import DELTAS
from bench.rig.options import SIZES, Options
from bench.rig.programs import SHIMS
from bench.rig.run import check_scratch, started
from bench.rig.services import INSTANT, Script

# The control is a second gateway with httptools. Its difference from the first is the noise.
VARIANTS = {"httptools": [], "control": [], "h11": [sys.executable, SHIMS / "with_h11.py"]}
LOADS = {
    "25 chats, a reply in one piece": INSTANT,
    "25 chats, a reply in 50 deltas": Script(50, True),
    f"25 chats, a reply in {DELTAS} deltas": Script(DELTAS, True),
}


async def _cpu_ms(options):
    """By load and variant, one sample for each round. In a round the variants take turns."""
    size, samples, chance = SIZES[options.size], defaultdict(lambda: defaultdict(list)), random.Random(0)
    for _ in range(size.repeats):
        async with contextlib.AsyncExitStack() as stack:
            runs = {
                name: await stack.enter_async_context(started("clawtrio", options.scratch, under=under))
                for name, under in VARIANTS.items()
            }
            for run in runs.values():
                await run.talk(run.new_chats(4), 1, *LOADS.values())
            for load, script in LOADS.items():
                for name in chance.sample(list(runs), len(runs)):
                    cost = await runs[name].talk(runs[name].new_chats(25), size.turns, script)
                    samples[load][name].append(cost.cpu_ms)
    return samples


def _saved(ours, theirs):
    shares = [100 * (1 - a / b) for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(shares):.0f} ({min(shares):.0f} to {max(shares):.0f})"


def measure(options=None) -> list[dict]:
    options = options or Options()
    check_scratch(options.scratch)
    return [
        {
            "CPU a message, median (lowest to highest)": load,
            "httptools, ms": round(statistics.median(cpu["httptools"]), 2),
            "h11, ms": round(statistics.median(cpu["h11"]), 2),
            "Saved, %": _saved(cpu["httptools"], cpu["h11"]),
            "Against itself, %": _saved(cpu["httptools"], cpu["control"]),
        }
        for load, cpu in asyncio.run(_cpu_ms(options)).items()
    ]
