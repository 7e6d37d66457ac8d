"""Commands stay light, since on a small board they run beside the gateway."""

import json
import subprocess
import sys

import pytest

from bench import commands
from bench.rig.options import Options
from tests.support.cli import adapter_modules, clean_env

HEAVY = {
    "trio",
    "asyncio",
    "docker",
    "clawtrio.app",
    "clawtrio.runtime.queue.work_queue",
    "clawtrio.sessions.transcript",
}


def run_and_list_imports(home, words):
    command = [sys.executable, "-X", "importtime", "-m", "clawtrio", *words.split()]
    done = subprocess.run(command, cwd=home, env=clean_env(home), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    loaded = {line.split()[-1] for line in done.stderr.splitlines() if line}
    assert "clawtrio.config" in loaded
    return done.stdout, loaded & HEAVY | adapter_modules(loaded)


def test_status_and_sessions_beside_a_gateway_load_no_adapter_and_no_transcript(gateway):
    commands.furnish(gateway.home)
    gateway.start()
    listed, heavy = run_and_list_imports(gateway.home, "sessions list --json")
    assert (json.loads(listed)["count"], heavy) == (140, set())
    status, heavy = run_and_list_imports(gateway.home, "status")
    assert ("140" in status, heavy) == (True, set())
    assert gateway.process.poll() is None


@pytest.mark.parametrize(
    "words", ["config set cron.enabled false", "agents add a --bind slack", "gateway install --print"]
)
def test_a_set_up_command_loads_nothing_heavy(tmp_path, words):
    assert run_and_list_imports(tmp_path, words)[1] == set()


def test_the_benchmark_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "COMMANDS", {"agents list": False})
    rows = commands.measure(Options("smoke", scratch=str(tmp_path)))
    assert [row["command"] for row in rows] == ["agents list", "(saving the config)"]
