"""The time of a sandboxed `exec` and `read`, each beside a bare `docker exec` of the same work.

It needs TEST_DOCKER_HOST and the image that .ci/services/docker.sh imports. `sdk_ms` is the same exec
through the Docker SDK, which shows how much of `docker_exec_ms` is the start of the docker program.
"""

import os
import shutil
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import trio

from bench import CannotRun
from clawtrio.cli.output import print_table
from tests.sandbox.kit import DEBIAN, plan_of, running, sandboxed

ROUNDS = 40
TEXT = "a line of a note\n" * 200


async def _rows(home, host, client):
    async with running(home, host, sandboxed(docker={"image": DEBIAN})) as sandboxes:
        turn, name = sandboxes.turn(), plan_of(sandboxes.config, "main", "agent:main:main").name
        await turn.ok("write", path="note.txt", content=TEXT)
        container = client.containers.get(name)

        async def bare(argv):
            done = await trio.run_process(
                ["docker", "--host", host, "exec", name, *argv], capture_stdout=True
            )
            return done.stdout.decode()

        async def sdk(argv):
            return (await trio.to_thread.run_sync(container.exec_run, argv)).output.decode()

        cases = [
            ("exec", {"command": "echo hello"}, ["sh", "-c", "echo hello"], "hello"),
            ("read", {"path": "note.txt"}, ["cat", "note.txt"], TEXT),
        ]
        rows = []
        try:
            for tool, arguments, argv, expected in cases:
                ways = partial(turn.ok, tool, **arguments), partial(bare, argv), partial(sdk, argv)
                # Taking turns spreads the machine's other load evenly over the three.
                rounds = [[await _milliseconds(way, expected) for way in ways] for _ in range(ROUNDS)]
                ours, theirs, floor = map(statistics.median, zip(*rounds, strict=True))
                rows.append(
                    {
                        "tool": tool,
                        "clawtrio_ms": round(ours, 1),
                        "docker_exec_ms": round(theirs, 1),
                        "sdk_ms": round(floor, 1),
                        "times_docker_exec": round(ours / theirs, 2),
                    }
                )
        finally:
            container.remove(force=True)
    return rows


async def _milliseconds(way, expected):
    started = time.perf_counter()
    output = await way()
    elapsed = time.perf_counter() - started
    if output.strip() != expected.strip():
        raise AssertionError(f"{way} gave {output!r}")
    return elapsed * 1000


def measure() -> list[dict]:
    import docker

    if not (host := os.environ.get("TEST_DOCKER_HOST")) or not shutil.which("docker"):
        raise CannotRun("it needs the docker program, and TEST_DOCKER_HOST naming an engine's socket")
    client = docker.DockerClient(host)
    if not client.images.list(DEBIAN):
        raise CannotRun(f"the engine has no image {DEBIAN}")
    with tempfile.TemporaryDirectory() as home:
        return trio.run(_rows, Path(home), host, client)


if __name__ == "__main__":
    results = measure()
    print_table(list(results[0]), [row.values() for row in results])
