"""HTTP requests and API frames, sent to a real gateway. It may refuse any of them, and fail at none."""

import json
import re
import socket
from contextlib import suppress

import msgspec.inspect
import pytest

from clawtrio.gateway.client.json_socket import Closed
from clawtrio.gateway.methods.table import AREAS, SCOPES, load
from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.kit import PNG, TOKEN, config_for
from tests.support.api import Api
from tests.support.gateway import Gateway
from tests.system.fuzz.generators import WORDS, altered, damaged, value_of

HOOK_TOKEN = "fake-hook-token"
PICTURE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
BODIES = {
    "/v1/chat/completions": {
        "model": "clawdbot:main",
        "user": "ann",
        "stream": True,
        "messages": [{"role": "system", "content": "Hi"}, {"role": "user", "content": [PICTURE]}],
    },
    "/hooks/wake": {"text": "Hi", "mode": "next-heartbeat"},
    "/hooks/agent": {"message": "Hi", "sessionKey": "a", "name": "A", "to": 1001, "timeoutSeconds": 5},
    "/hooks/mail?a=1": {"mails": [{"id": 1, "subject": "Hi"}]},
}
PAGES = ["/", "/web/main.js", "/healthz", "/metrics", "/v1/models", "/__clawdbot__/canvas/a/index.html"]
UPGRADE = (
    "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Extensions: a; b=1\r\n"
)
JOB = {
    "name": "Tea",
    "schedule": {"kind": "cron", "expr": "0 9 1 1 *", "tz": "Europe/Berlin"},
    "payload": {"kind": "agentTurn", "message": "Hi", "timeoutSeconds": 5, "to": "1001"},
}
SCHEDULES = [JOB["schedule"], {"everyMs": 10**9, "anchorMs": 0}, {"atMs": 4 * 10**12}]
# A WhatsApp login would call the real service.
METHODS = sorted(SCOPES.keys() - AREAS["channel_login"].keys())


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    mapping = {"match": {"path": "mail"}, "sessionKey": "{{mails[0].id}}", "messageTemplate": "{{mails}}"}
    with (
        FakeModel(lambda asked: "Fine.") as model,
        FakeTelegram() as telegram,
        Gateway(tmp_path_factory.mktemp("home"), config_for(model)) as gateway,
    ):
        bot = telegram.add_bot()
        bot.join(1001)
        yield gateway.start(
            hooks={"enabled": True, "token": HOOK_TOKEN, "mappings": [mapping]},
            channels={"telegram": {"apiRoot": telegram.url, "botToken": bot.token}},
        )


@pytest.fixture
def gateway(running):
    logged = len(running.log)
    yield running
    assert running.http("GET", "/healthz").status == 200
    assert "Traceback" not in (log := running.log[logged:]), log[log.index("Traceback") :]


def any_request(chance):
    path = chance.choice([*BODIES, *BODIES, *PAGES])
    body = json.dumps(altered(chance, BODIES[path])).encode() if path in BODIES else b""
    body = damaged(chance, body) if body and chance.random() < 0.2 else body
    framing = f"Content-Length: {len(body)}\r\n"
    if body and chance.random() < 0.3:
        framing = "Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n"
        body = b"%x;a=b\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    if not body and chance.random() < 0.3:
        framing = UPGRADE
    method = "POST" if body else chance.choice(["GET", "GET", "HEAD", "OPTIONS", "CONNECT"])
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nOrigin: http://localhost\r\n{framing}"
    if chance.random() < 0.3:
        name = chance.choice(
            ["X-Forwarded-For", "If-None-Match", "X-Clawdbot-Agent-Id", "X-Clawdbot-Session-Key"]
        )
        head += f"{name}: {chance.choice(WORDS)}\r\n"
    request = head.encode() + b"\r\n" + body
    request = damaged(chance, request) if chance.random() < 0.6 else request
    # Added last, because damaged tokens would soon lock this address out.
    token = HOOK_TOKEN if b" /hooks/" in request[:20] else TOKEN
    return request.replace(b"\r\n", f"\r\nAuthorization: Bearer {token}\r\n".encode(), 1)


def test_any_request_is_answered_or_refused(gateway, chance):
    statuses = set()
    for _ in range(300):
        request, answer = any_request(chance), b""
        with socket.create_connection(("127.0.0.1", gateway.port), 30) as link, suppress(ConnectionError):
            link.sendall(request)
            link.shutdown(socket.SHUT_WR)
            while piece := link.recv(65536):
                answer += piece
        assert answer.startswith(b"HTTP/1.1 ") or not answer, request
        statuses.update(re.findall(rb"(?m)^HTTP/1.1 (\d+)", answer))
        assert b"500" not in statuses, request
    assert {b"200", b"202", b"400", b"404"} <= statuses


def test_any_method_takes_or_refuses_any_params(gateway, chance):
    accepted = set()
    with gateway.api() as api:
        for method in METHODS * 5 + ["cron.add"] * 40:
            params = value_of(chance, msgspec.inspect.type_info(load(method).params))
            if method == "cron.add":
                params = altered(chance, JOB | {"schedule": chance.choice(SCHEDULES)})
            if method in ("agent.wait", "exec.approval.request"):
                params["timeoutMs"] = 1
            frame = api.frame(api.request(method, params))
            if frame["ok"]:
                accepted.add(method)
            else:
                assert "'clawtrio logs' shows why" not in frame["error"]["message"], (method, params)
    assert len(accepted) > len(METHODS) / 3


def test_a_damaged_frame_leaves_the_connection_usable(gateway, chance):
    frame = {"type": "req", "id": "a", "method": "sessions.list", "params": {"limit": 1, "search": "é"}}
    with gateway.api() as api:
        for _ in range(200):
            api.socket.send_text(json.dumps(altered(chance, frame)))
            api.socket.send_text(damaged(chance, json.dumps(frame).encode()).decode(errors="replace"))
            assert api.call("agents.list")["agents"]


def test_a_damaged_greeting_is_answered_or_closed(gateway, chance):
    for _ in range(40):
        with Api(gateway.port) as api, suppress(Closed):
            params = api.params(TOKEN, gateway.home / "device.json")
            # The token stays, because wrong ones would soon lock this address out.
            part = chance.choice(sorted(params.keys() - {"auth"}))
            params[part] = altered(chance, params[part])
            frame = api.frame(api.request("connect", params))
            assert frame["ok"] or frame["error"]["message"]
