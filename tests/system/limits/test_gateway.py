"""Requests and commands at their limit and just past it."""

import json
import socket

import pytest

from tests.fakes.model import FakeModel
from tests.gateway.kit import BEARER, config_for
from tests.support.gateway import Gateway

KIB = 2**10


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with (
        FakeModel(lambda asked: "Fine.") as model,
        Gateway(tmp_path_factory.mktemp("home"), config_for(model)) as made,
    ):
        yield made.start(hooks={"enabled": True, "token": "fake-hook-token"})
    assert "Traceback" not in made.log


@pytest.mark.parametrize(
    ("path", "headers", "body", "limit"),
    [
        pytest.param(
            "/v1/chat/completions",
            BEARER,
            {"messages": [{"role": "user", "content": "a " * 20_000}]},
            1024 * KIB,
            marks=pytest.mark.limit("API: A body"),
        ),
        pytest.param(
            "/hooks/wake",
            {"X-Clawdbot-Token": "fake-hook-token"},
            {"text": "a " * 2000},
            256 * KIB,
            marks=pytest.mark.limit("Automation: A hook's body"),
        ),
    ],
)
def test_a_body(gateway, path, headers, body, limit):
    text = json.dumps(body).encode()
    assert gateway.http("POST", path, text.ljust(limit), headers).status == 200
    refused = gateway.http("POST", path, text.ljust(limit + 1), headers)
    assert refused.status == 413 and f"{limit:,} bytes" in refused.text


@pytest.mark.limit("API: A request's head")
def test_a_head(gateway):
    start = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nA: "
    for head, status in (
        (start.ljust(16 * KIB - 4, b"a") + b"\r\n\r\n", b"200"),
        (start.ljust(16 * KIB + 1), b"431"),
    ):
        with socket.create_connection(("127.0.0.1", gateway.port), 30) as link:
            link.sendall(head)
            assert link.recv(100).split()[1] == status


def test_a_refused_head_request_gets_its_status(gateway):
    assert gateway.http("HEAD", "/", headers={"Upgrade": "websocket"}).status == 400


@pytest.mark.limit("API: A frame", "API: JSON nesting")
def test_a_frame(gateway):
    frame = json.dumps({"type": "req", "id": "a", "method": "health"})
    with gateway.api() as api:
        api.socket.send_text(frame.ljust(512 * KIB))
        assert api.frame("a")["ok"]
        api.socket.send_text(frame[:-1] + ', "params": ' + "[" * 200_000 + "]" * 200_000 + "}")
        assert "nested more than 64" in api.frame("invalid")["error"]["message"]
        api.socket.send_text(frame.ljust(512 * KIB + 1))
        assert api.closed()[0] == 1009


@pytest.mark.limit("Channels: `message send -m -`", "Models: A key given to `models auth`")
def test_what_a_command_reads(gateway):
    sent = gateway.cli("message", "send", "--target", "1", "-m", "-", stdin="a" * (256 * KIB + 1))
    assert sent.returncode and "256 KiB" in sent.stderr
    saved = gateway.cli("models", "auth", "fake", stdin="a" * 8193)
    assert saved.returncode and "8,192" in saved.stderr, saved.stderr


@pytest.mark.limit("Automation: Jobs")
def test_the_number_of_jobs(gateway):
    job = {"schedule": {"everyMs": 10**10}, "payload": {"kind": "systemEvent", "text": "Tea"}}
    jobs = [job | {"id": str(number), "createdAtMs": 4 * 10**12} for number in range(999)]
    (gateway.state / "cron").mkdir(exist_ok=True)
    (gateway.state / "cron/jobs.json").write_text(json.dumps({"version": 1, "jobs": jobs}))
    with gateway.api() as api:
        api.call("cron.add", job)
        assert "1000 jobs" in api.refusal("cron.add", job).message
