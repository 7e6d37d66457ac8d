"""The API's cost in the gateway process: requests beside a bare trio-websocket echo, turns, and streaming.

Rates are for each second of the server's CPU time, so the clients' speed does not count.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
import uuid

from bench.rig.options import Options
from clawtrio.gateway.client.json_socket import JsonSocket
from tests.fakes.model import FakeModel, Reply
from tests.support.gateway import Gateway

ECHO = """
import trio, trio_websocket

async def echo(request):
    socket = await request.accept()
    try:
        while True:
            await socket.send_message(await socket.get_message())
    except trio_websocket.ConnectionClosed:
        pass

async def main():
    async with trio.open_nursery() as nursery:
        server = await nursery.start(trio_websocket.serve_websocket, echo, "127.0.0.1", 0, None)
        print(server.port, flush=True)

trio.run(main)
"""
# Requests in a round, turns, and streamed replies.
SIZES = {"smoke": (20, 2, 1), "quick": (500, 30, 2), "normal": (3000, 200, 5), "long": (20_000, 2000, 20)}
ROUNDS = 5
WATCHERS = 50
# 2,000 characters in two seconds.
STREAMED = Reply(["0123456789"] * 200, delay=0.01)


def cpu_seconds(pid):
    # The clock that clock_getcpuclockid(3) names.
    return time.clock_gettime(~pid << 3 | 2)


def cpu_each(pid, count, action):
    before = cpu_seconds(pid)
    for _ in range(count):
        action()
    return (cpu_seconds(pid) - before) / count


@contextlib.contextmanager
def echo_server():
    with subprocess.Popen([sys.executable, "-c", ECHO], stdout=subprocess.PIPE) as server:
        try:
            with contextlib.closing(
                JsonSocket(f"ws://127.0.0.1:{int(server.stdout.readline())}", 30)
            ) as socket:
                yield server.pid, socket
        finally:
            server.kill()


def requests(gateway, count):
    def ask(socket, method):
        socket.send({"type": "req", "id": "1", "method": method, "params": {}})
        while (answer := socket.receive(30))["type"] == "event":
            pass
        assert answer.get("ok", True), answer

    with gateway.api() as api, echo_server() as (echo_pid, echo_link):
        runs = {
            "bare echo": (echo_pid, lambda: ask(echo_link, "health")),
            "request (agent.identity.get)": (
                gateway.process.pid,
                lambda: ask(api.socket, "agent.identity.get"),
            ),
            "request that reads the journal (health)": (
                gateway.process.pid,
                lambda: ask(api.socket, "health"),
            ),
        }
        # Taking turns spreads the machine's other load evenly.
        rounds = [[cpu_each(pid, count, action) for pid, action in runs.values()] for _ in range(ROUNDS)]
    costs = list(map(min, zip(*rounds, strict=True)))
    return [row(name, cost, costs[0], "echo") for name, cost in zip(runs, costs, strict=True)]


def turns(gateway, count, watchers=0):
    with contextlib.ExitStack() as clients:
        api, *others = [clients.enter_context(gateway.api()) for _ in range(watchers or 1)]

        def turn():
            run_id = uuid.uuid4().hex
            api.call("chat.send", {"sessionKey": run_id, "message": "hello", "idempotencyKey": run_id})
            for client in (api, *others):
                client.event("chat", runId=run_id, state="final")
                client.frames.clear()

        turn()
        return cpu_each(gateway.process.pid, count, turn)


def row(name, seconds, baseline=None, of=""):
    ratio = f"{seconds / baseline:.2f} of {of}" if baseline else ""
    return {
        "load": name,
        "cpu_us": round(seconds * 1e6),
        "per_cpu_second": round(1 / seconds, 1),
        "ratio": ratio,
    }


def measure(options=None) -> list[dict]:
    options = options or Options()
    request_count, turn_count, stream_count = SIZES[options.size]
    with FakeModel() as model, tempfile.TemporaryDirectory(dir=options.scratch) as home:
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
        }
        with contextlib.redirect_stdout(sys.stderr), Gateway(home, config).start() as gateway:
            rows = [
                *requests(gateway, request_count),
                row("turn in a new session", turns(gateway, turn_count)),
            ]
            model.respond = lambda asked: Reply(STREAMED.text[:10]) if options.size == "smoke" else STREAMED
            alone, watched = (turns(gateway, stream_count, watchers) for watchers in (1, WATCHERS))
    return [
        *rows,
        row("streamed reply, 1 client", alone),
        row(f"streamed reply, {WATCHERS} clients", watched, alone, "1 client"),
    ]
