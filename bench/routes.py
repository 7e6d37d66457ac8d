"""Routes a second: the compiled router beside two plain Python routers that give the same answers.

`indexed` finds its candidates by dict lookups and is the fair baseline. `scan` reads every binding.
Clawdbot's own router gets the same messages, where it is installed.
"""

import json
import os
import random
import subprocess
import tempfile
import time

from bench.rig.programs import LOOPBACK_ONLY, SHIMS, is_installed
from clawtrio.cli.output import print_table
from clawtrio.config import config_from_dict
from clawtrio.routing import build_router
from tests.routing.reference import IndexedReference, Reference
from tests.support.cli import clean_env

SIZES = (10, 1_000, 10_000)
CHANNELS = ("telegram", "whatsapp", "discord", "slack")
MESSAGES = 5_000
PASSES, ROUNDS = 5, 12


def workload(size):
    """`size` bindings, and messages of which about half come from a bound peer."""
    chance = random.Random(size)
    peers = [(CHANNELS[n % 4], "group" if n % 3 else "dm", str(10**9 + n)) for n in range(size - 3)]
    matches = [{"channel": channel, "peer": {"kind": kind, "id": peer}} for channel, kind, peer in peers]
    matches += [
        {"channel": "discord", "guildId": "900"},
        {"channel": "slack", "teamId": "T1"},
        {"channel": "telegram", "accountId": "*"},
    ]
    config = {
        "agents": {"list": [{"id": f"agent{n}"} for n in range(5)]},
        "bindings": [{"agentId": f"agent{n % 5}", "match": match} for n, match in enumerate(matches)],
        "session": {"dmScope": "per-channel-peer"},
    }
    messages = []
    for _ in range(MESSAGES):
        channel, kind, peer = chance.choice(peers)
        peer = str(int(peer) + chance.choice((0, 10**9)))
        guild, team = "900" if channel == "discord" else None, "T1" if channel == "slack" else None
        messages.append((channel, "default", kind, peer, guild, team))
    return config, messages


def seconds_a_call(resolve, messages):
    started = time.process_time()
    for message in messages:
        resolve(*message)
    return (time.process_time() - started) / len(messages)


def clawdbot_seconds(config, messages, router):
    node = os.environ.get("BENCH_NODE", "node")
    command = [*LOOPBACK_ONLY, node, SHIMS / "clawdbot_routes.mjs", os.environ["BENCH_CLAWDBOT"]]
    # Node gets more rounds, to compile its hot code first.
    job = json.dumps({"config": config, "messages": messages, "rounds": ROUNDS * 4})
    with tempfile.TemporaryDirectory() as home:
        found = json.loads(subprocess.check_output(command, input=job, text=True, env=clean_env(home)))
    if found["keys"] != [router.resolve(*message).session_key for message in messages]:
        raise AssertionError("Clawdbot's router gives other keys")
    return found["seconds"]


def measure(options=None) -> list[dict]:
    rows = []
    has_peer = is_installed("clawdbot") and "clawdbot" in ((options and options.programs) or ["clawdbot"])
    for size in SIZES:
        config, messages = workload(size)
        router, indexed, scan = (
            build_router(config_from_dict(config)),
            IndexedReference(config),
            Reference(config),
        )
        for message in messages:
            route = router.resolve(*message)
            if (route.agent_id, route.session_key) != indexed.resolve(*message)[:2]:
                raise AssertionError(f"the routers disagree on {message}")
        runs = [(router, messages * 5), (indexed, messages), (scan, messages[: 50_000 // size * 2])]
        rounds, peer_seconds = [], []
        # Taking turns spreads the machine's other load evenly over the routers.
        for _ in range(PASSES):
            rounds += [[seconds_a_call(each.resolve, sample) for each, sample in runs] for _ in range(ROUNDS)]
            if has_peer:
                peer_seconds.append(clawdbot_seconds(config, runs[-1][1], router))
        compiled, python_indexed, python_scan = map(min, zip(*rounds, strict=True))
        rows.append(
            {
                "bindings": size,
                "ns_per_route": round(compiled * 1e9),
                "routes_per_second": round(1 / compiled),
                "python_indexed_per_second": round(1 / python_indexed),
                "python_scan_per_second": round(1 / python_scan),
                "times_indexed": round(python_indexed / compiled, 1),
            }
        )
        if has_peer:
            rows[-1]["clawdbot_ns_per_route"] = round(min(peer_seconds) * 1e9)
    return rows


def main() -> None:
    rows = measure()
    print_table(list(rows[0]), [[f"{value:,}" for value in row.values()] for row in rows])


if __name__ == "__main__":
    main()
