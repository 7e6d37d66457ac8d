"""Our own commands, beside a running gateway and without one."""

import json
import signal
import subprocess
import sys

import pytest

from tests.gateway.kit import TOKEN, UNUSED_SECRET, config_for, fresh
from tests.support.cli import COMMAND, clean_env, run_cli
from tests.support.gateway import Gateway, wait_until

HELLO = "Hello from the fake model.\n"


def test_agent_runs_in_the_gateway_and_ctrl_c_stops_the_turn(gateway, api):
    assert gateway.cli("agent", "--agent", "work", "-m", "hi").stdout == HELLO
    api.event("chat", state="final", sessionKey="main")
    assert "already running" in gateway.cli("agent", "--local", "-m", "hi").stderr
    command = [COMMAND, "agent", "--agent", "work", "--session", fresh(), "-m", "SLOW never"]
    with subprocess.Popen(
        command,
        cwd=gateway.home,
        env=clean_env(gateway.home),
    ) as waiting:
        wait_until(lambda: api.call("status")["queue"]["running"])
        waiting.send_signal(signal.SIGINT)
        assert waiting.wait(30) == 130
    api.event("chat", state="aborted")


def test_health_status_logs_and_call(gateway, api):
    health = gateway.cli("health")
    assert (health.returncode, health.stdout.split()[-2:]) == (0, ["telegram/default", "running"])
    assert "Waiting: 0 messages, 0 replies" in gateway.cli("status").stdout
    assert "is ready on" in gateway.cli("logs").stdout
    params = json.dumps({"message": "hi", "idempotencyKey": fresh()})
    assert (
        gateway.cli_json("gateway", "call", "agent", "--params", params, "--expect-final")["status"] == "ok"
    )
    assert "Write an object" in gateway.cli("gateway", "call", "health", "--params", "[").stderr
    wrong = gateway.cli("health", "--token", "wrong")
    assert (wrong.returncode, "token mismatch" in wrong.stderr) == (1, True)


def test_the_log_is_read_on_from_a_cursor_and_hides_secrets(api, bot):
    cursor = api.call("logs.tail")["cursor"]
    assert api.call("logs.tail", {"cursor": cursor})["lines"] == []
    api.refusal("send", {"to": UNUSED_SECRET, "message": "hi", "idempotencyKey": fresh()})
    (line,) = api.call("logs.tail", {"cursor": cursor})["lines"]
    assert "parked a reply to <hidden>" in line
    assert api.call("logs.tail", {"cursor": 10**9})["reset"]


def test_another_machines_command_signs_and_keeps_its_own_secret(gateway, api, tmp_path):
    url = f"ws://127.0.0.1:{gateway.port}"
    assert "token missing" in gateway.cli("health", "--url", url).stderr
    Gateway(tmp_path, {"gateway": {"mode": "remote", "remote": {"url": url, "token": TOKEN}}}).configure()
    assert run_cli(tmp_path, "agent", "-m", "hi").stdout == HELLO
    device_id = json.loads((tmp_path / ".clawdbot/identity/device.json").read_text())["deviceId"]
    assert device_id in [each["deviceId"] for each in api.call("device.pair.list")["paired"]]


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        ("clawtrio.app", {"cryptography", "wsproto", "clawtrio.gateway.server.http", "clawtrio.gateway.api"}),
        ("clawtrio.gateway.server.http", {"wsproto", "clawtrio.gateway.nodes"}),
        ("clawtrio.gateway.client", {"cryptography", "trio"}),
    ],
)
def test_what_is_not_needed_at_start_is_not_imported(module, absent):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert absent & set(loaded.split()) == set()


def test_without_a_gateway(tmp_path, model, gateway):
    own = Gateway(tmp_path, config_for(model)).configure()
    down = own.cli("health")
    assert (down.returncode, "No gateway answers" in down.stderr) == (1, True)
    assert own.cli_json("agent", "-m", "hi")["result"]["payloads"][0]["text"] == HELLO.strip()
    taken = own.cli("gateway", "--port", gateway.port)
    assert (taken.returncode, "Stop what uses it" in taken.stderr) == (78, True)


def test_flags_outrank_the_config_and_a_bad_account_is_unhealthy(tmp_path, model, telegram):
    own = Gateway(tmp_path, config_for(model))
    own.arguments = ["--port", "0", "--bind", "loopback", "run", "--password", "correct horse"]
    with own.start(channels={"telegram": {"apiRoot": telegram.url, "botToken": "1:unknown"}}):
        own.wait_for_log("has stopped")
        assert "password mismatch" in own.cli("health").stderr
        health = own.cli("health", "--password", "correct horse")
        assert (health.returncode, "parked" in health.stdout) == (1, True)
        assert f":{own.port}" not in health.stdout
