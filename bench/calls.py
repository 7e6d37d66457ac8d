"""Python calls a message on the event loop's thread, with 25 chats, by the package that is called."""

import asyncio
import os
import pstats
import re
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.rig.options import SIZES, Options
from bench.rig.programs import SHIMS
from bench.rig.run import started

_PACKAGE = re.compile(r".*/(trio|outcome|clawtrio/(?:runtime|agent|providers|net|channels|sessions))/")
OTHER = "the rest, with the standard library"


async def _calls(program, options):
    turns = SIZES[options.size].turns
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "profile")
        async with started(
            program, options.scratch, under=[sys.executable, SHIMS / "profiled.py", saved]
        ) as run:
            await run.talk(run.new_chats(4), 1)
            os.kill(run.pid, signal.SIGUSR1)
            await run.talk(run.new_chats(25), turns)
            os.kill(run.pid, signal.SIGUSR2)
            async with asyncio.timeout(60):
                while not saved.exists():
                    await asyncio.sleep(0.1)
        calls = Counter()
        for (file, _, _), (_, count, *_) in pstats.Stats(str(saved)).stats.items():
            package = found[1].replace("outcome", "trio") if (found := _PACKAGE.match(file)) else OTHER
            calls[package] += count / (25 * turns)
    return calls


def measure(options=None) -> list[dict]:
    counts = {name: asyncio.run(_calls(name, options or Options())) for name in ("clawtrio", "durable")}
    packages = [package for package, _ in counts["clawtrio"].most_common()]
    for calls in counts.values():
        calls["all"] = calls.total()
    return [
        {"Python calls a message in": package}
        | {name: round(calls[package]) for name, calls in counts.items()}
        for package in (*packages, "all")
    ]
