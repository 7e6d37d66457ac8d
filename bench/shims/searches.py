"""Runs `memory_search` for each query on stdin, in whichever clawtrio this Python has. Prints the results."""

import json
import sys
import time
from pathlib import Path

import msgspec
import trio

from clawtrio.config import config_from_dict, resolve_paths
from clawtrio.conversation import ModelInfo
from clawtrio.net.http import HttpClient
from clawtrio.ports import Caller
from clawtrio.tools.host import host_workplace
from clawtrio.tools.tool import Context

CALLER = {"agent_id": "main", "session_key": "agent:main:bench", "origin": "chat", "run_id": "bench"}
MODEL = ModelInfo("a", "b", "api", 9000, 900, True)


def written():
    counts = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counts["write_bytes"]), int(counts["wchar"])


def released(config):
    from clawtrio.tools.memory import Memory

    return Memory().tools[0], Context(
        config, Caller(model=MODEL, **CALLER), host_workplace(config, "main"), None
    )


async def current(config, nursery, http):
    """With a model, every passage is embedded before the first search."""
    from clawtrio.people.roster import Roster
    from clawtrio.people.seats import seat_for
    from clawtrio.recall import service
    from clawtrio.recall.corpus import Searcher
    from clawtrio.recall.tools import Memory

    roster = Roster(config)
    seat = seat_for(roster.household, "main", "owner", "", "owner")
    has_model = bool(config.agents.defaults.memory_search.provider)
    memory = Memory(lambda _: roster, http, nursery if has_model else None)
    if has_model:
        # On a busy machine, a query must wait for its embedding and not do without.
        service.EMBEDDING_SECONDS = 600
        await memory.recall.catch_up(Searcher(roster.household, "main", seat))
    caller = Caller(model=MODEL, seat=seat, **CALLER)
    return memory.tools[0], Context(config, caller, host_workplace(config, caller), None)


async def main(home, queries, model, is_release):
    settings = {"provider": "local", "local": {"modelPath": model}} if model else {}
    config = config_from_dict(
        {"agents": {"defaults": {"memorySearch": settings}}}, paths=resolve_paths({"HOME": home})
    )
    answers = []
    async with HttpClient() as http, trio.open_nursery() as nursery:
        tool, context = released(config) if is_release else await current(config, nursery, http)
        for query in queries:
            before, started = written(), time.process_time()
            found = await tool.run(context, tool.arguments(query=query, max_results=10))
            cpu, most = (
                time.process_time() - started,
                max(a - b for a, b in zip(written(), before, strict=True)),
            )
            if any("embeddings" in reason for reason in found.skipped):
                sys.exit(f"{model} gave no embedding.")
            answers.append({"results": msgspec.to_builtins(found.results), "cpu": cpu, "written": most})
        nursery.cancel_scope.cancel()
    print(json.dumps(answers))


trio.run(lambda: main(**json.load(sys.stdin)))
