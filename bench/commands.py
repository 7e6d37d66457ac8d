"""How long the everyday commands take from start to exit, beside an empty Python and Clawdbot's own.

The state has 140 sessions and no gateway runs on it. The last row times a saved config taking effect.
"""

import io
import json
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from pathlib import Path

from bench.rig.options import Options
from bench.rig.programs import LOOPBACK_ONLY, clawdbot_command, is_installed
from clawtrio.cli.output import print_table
from tests.support.cli import COMMAND, clean_env, write_config
from tests.support.gateway import Gateway, wait_until

GOAL_SECONDS = 0.3
SESSIONS = 140
ROUNDS = {"smoke": 1, "quick": 3}
# Each with whether Clawdbot has it too. `{n}` differs from round to round.
COMMANDS = {
    "--help": True,
    "agents list": True,
    "sessions": True,
    "config get gateway.port": True,
    "config set gateway.port 2000{n}": True,
    "config validate": False,
    "pairing list telegram": True,
    "route --channel telegram --peer dm:1001": False,
    "agents add a{n} --non-interactive --workspace w{n}": False,
    "skills list": False,
    "why": False,
    "usage": False,
    "queue list": False,
    "gateway install --print": False,
    "doctor": False,
}
CONFIG = {
    "gateway": {"mode": "local", "port": 18789},
    "env": {"vars": {"ANTHROPIC_API_KEY": "bench-key"}},
    "agents": {"list": [{"id": "main"}, {"id": "work"}]},
    "channels": {"telegram": {"botToken": "1:bench", "allowFrom": ["1001"]}},
    "bindings": [{"agentId": "work", "match": {"channel": "telegram", "peer": {"kind": "dm", "id": "7"}}}],
}


def furnish(home):
    folder = write_config(home, CONFIG).parent / "agents/main/sessions"
    folder.mkdir(parents=True)
    now = int(time.time() * 1000)
    entries = {f"agent:main:dm:{n}": {"sessionId": f"s{n}", "updatedAt": now} for n in range(SESSIONS)}
    (folder / "sessions.json").write_text(json.dumps(entries))
    return home


def seconds(home, *command):
    started = time.perf_counter()
    done = subprocess.run(command, cwd=home, env=clean_env(home, TMPDIR=str(home)), capture_output=True)
    if done.returncode:
        raise AssertionError(f"{command} failed: {done.stderr.decode()}")
    return time.perf_counter() - started


def typical(home, program, words, rounds):
    """The first run is left out: it fills caches."""
    runs = [seconds(home, *program, *words.format(n=n).split()) for n in range(rounds + 1)]
    return statistics.median(runs[1:])


def reload_seconds(home, rounds):
    runs = []
    with redirect_stdout(io.StringIO()), Gateway(home, {}).start() as gateway:
        for n in range(rounds):
            started = time.perf_counter()
            gateway.configure(agents={"list": [{"id": f"a{n}"}]})
            wait_until(lambda n=n: f"Reloaded the config. Agents: a{n}" in gateway.log)
            runs.append(time.perf_counter() - started)
    return statistics.median(runs)


def measure(options: Options) -> list[dict]:
    rounds = ROUNDS.get(options.size, 9)
    peer = None
    if is_installed("clawdbot") and "clawdbot" in (options.programs or ["clawdbot"]):
        peer = [*LOOPBACK_ONLY, *clawdbot_command()]
    with tempfile.TemporaryDirectory(dir=options.scratch) as scratch:
        ours, theirs = (furnish(Path(scratch, name)) for name in ("clawtrio", "clawdbot"))
        empty = typical(ours, [sys.executable], "-c pass", rounds)

        def row(name, own, goal, other=None):
            return {
                "command": name,
                "seconds": round(own, 3),
                "goal": f"{goal} s: {'met' if own <= goal else 'missed'}",
                "times_empty_python": round(own / empty, 1),
                "clawdbot_seconds": round(other, 2) if other else "",
                "times_faster": round(other / own) if other else "",
            }

        rows = [
            row(
                words.replace("{n}", "0"),
                typical(ours, [COMMAND], words, rounds),
                GOAL_SECONDS,
                typical(theirs, peer, words, min(rounds, 3)) if peer and shared else None,
            )
            for words, shared in COMMANDS.items()
        ]
        return [*rows, row("(saving the config)", reload_seconds(Path(scratch), rounds), 2)]


if __name__ == "__main__":
    table = measure(Options())
    print_table(list(table[0]), [list(each.values()) for each in table])
