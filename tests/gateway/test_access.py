"""Who gets in, and what they may then do and hear."""

import json
import stat

import pytest

from clawtrio.errors import UserError
from clawtrio.gateway.auth.client_address import ClientAddress, client_address, site_refusal
from clawtrio.protocol import ApiError
from tests.gateway.kit import BEARER, TOKEN, config_for, fresh, turn
from tests.support.api import Api
from tests.support.gateway import Gateway

READ, WRITE, PAIRING = (["operator." + name] for name in ("read", "write", "pairing"))


def remote(gateway, number):
    return Api(gateway.port, {"X-Forwarded-For": f"192.0.2.{number}"})


def refused(api, token=TOKEN, **overrides):
    with api, pytest.raises(ApiError) as caught:
        api.login(token, **overrides)
    return caught.value.failure


def test_a_remote_device_is_paired_then_revoked(gateway, api, tmp_path):
    key = tmp_path / "key"
    assert refused(remote(gateway, 1)).message == "device identity required"
    assert "token mismatch" in refused(remote(gateway, 1), "wrong", identity=key).message
    assert api.call("device.pair.list")["pending"] == []

    request_id = refused(remote(gateway, 1), identity=key, scopes=READ).details["requestId"]
    assert api.event("device.pair.requested", requestId=request_id)["remoteIp"] == "192.0.2.1"
    assert refused(remote(gateway, 1), identity=key, scopes=READ).details["requestId"] == request_id
    assert request_id in gateway.cli("devices").stdout
    device_id = gateway.cli_json("devices", "approve", request_id[:8])["device"]["deviceId"]
    api.event("device.pair.resolved", deviceId=device_id, decision="approved")

    with remote(gateway, 1).login(TOKEN, identity=key, scopes=READ) as device:
        token = device.hello["auth"]["deviceToken"]
    assert token not in json.dumps(api.call("device.pair.list")) + gateway.log
    assert refused(remote(gateway, 1), identity=key, scopes=WRITE).message == "pairing required"
    assert "mismatch" in refused(remote(gateway, 1), token, identity=key, scopes=WRITE).message
    assert "mismatch" in refused(remote(gateway, 1), token, identity=tmp_path / "other", scopes=READ).message
    assert gateway.http("GET", "/metrics", None, {"Authorization": f"Bearer {token}"}).status == 401

    with remote(gateway, 1).login(token, identity=key, scopes=READ) as device:
        rotated = api.call("device.token.rotate", {"deviceId": device_id, "role": "operator"})["token"]
        assert device.closed() == (1008, "device token revoked")
    assert "mismatch" in refused(remote(gateway, 1), token, identity=key, scopes=READ).message
    with remote(gateway, 1).login(rotated, identity=key, scopes=READ) as device:
        assert gateway.cli("devices", "revoke", device_id[:12]).stdout == f"Revoked {device_id[:12]}.\n"
        assert device.closed()[0] == 1008
    assert "mismatch" in refused(remote(gateway, 1), rotated, identity=key, scopes=READ).message
    assert refused(remote(gateway, 1), identity=key, scopes=READ).message == "pairing required"

    api.call("device.pair.remove", {"deviceId": device_id})
    assert device_id not in (gateway.state / "devices/paired.json").read_text()


def test_nobody_grants_more_than_they_hold(gateway, api, tmp_path):
    request = {"requestId": refused(remote(gateway, 2), identity=tmp_path / "new").details["requestId"]}
    with gateway.api(scopes=PAIRING, identity=tmp_path / "own") as pairer:
        assert pairer.refusal("device.pair.approve", request).message == "missing scope: operator.admin"
        own = next(each for each in pairer.call("device.pair.list")["paired"] if each["scopes"] == PAIRING)
        wider = {"deviceId": own["deviceId"], "role": "operator", "scopes": WRITE}
        assert "missing scope" in pairer.refusal("device.token.rotate", wider).message
        pairer.call("device.pair.reject", request)
    assert "unknown requestId" in api.refusal("device.pair.approve", request).message


def test_a_signature_is_good_for_one_connection(gateway, tmp_path):
    key = tmp_path / "key"
    with Api(gateway.port) as first, Api(gateway.port) as second:
        params = first.params(TOKEN, key)
        assert second.refusal("connect", params).message == "device nonce mismatch"
        assert first.refusal("connect", {**params, "scopes": READ}).message == "device signature invalid"
    with remote(gateway, 3) as far, Api(gateway.port) as near:
        far.nonce = near.nonce = None
        assert refused(far, identity=key).message == "device nonce required"
        assert near.login(TOKEN, identity=key).hello["auth"]["role"] == "operator"


@pytest.mark.limit("API: Wrong secrets")
def test_guessing_locks_out_only_the_guesser(gateway):
    def status(number, secret):
        headers = {"Authorization": f"Bearer {secret}", "X-Forwarded-For": f"192.0.2.{number}"}
        return gateway.http("GET", "/metrics", None, headers).status

    assert [status(4, "hunch") for _ in range(11)] == [401] * 10 + [429]
    assert (status(4, TOKEN), status(5, TOKEN)) == (429, 200)
    assert refused(remote(gateway, 4), identity=gateway.home / "guesser").retry_after_ms > 0
    assert "hunch" not in gateway.log


def test_scopes_gate_methods_and_events(gateway, api, tmp_path):
    with (
        gateway.api(scopes=READ) as reader,
        gateway.api(scopes=PAIRING) as pairer,
        gateway.api(scopes=[], role="node", identity=tmp_path / "key") as node,
        gateway.api(scopes=WRITE) as writer,
    ):
        assert reader.refusal("chat.send").message == "missing scope: operator.write"
        assert reader.refusal("no.such").message == "missing scope: operator.admin"
        assert api.refusal("no.such").message == "unknown method: no.such"
        assert writer.refusal("sessions.reset", {"key": "main"}).message == "missing scope: operator.admin"
        approval = {"sessionKey": "main", "message": "/approve abc allow-once", "idempotencyKey": fresh()}
        assert writer.refusal("chat.send", approval).message == "missing scope: operator.approvals"

        turn(writer, "private", sessionKey=fresh())
        reader.event("chat", state="final")
        assert node.refusal("health").message == "unauthorized role: node"
        assert pairer.refusal("health").message == "missing scope: operator.read"
        for outsider in (node, pairer):
            assert {frame.get("event") for frame in outsider.frames} <= {"connect.challenge", "tick", None}
            assert (outsider.hello["snapshot"]["health"], outsider.hello["snapshot"]["presence"]) == ({}, [])


def test_presence_follows_the_clients(gateway, api):
    client = {"id": "test", "version": "1", "platform": "linux", "mode": "ui", "displayName": "kitchen"}
    with gateway.api(client=client):
        assert [each["host"] for each in api.call("system-presence")][1:] == ["kitchen"]
    while len(api.events("presence")) < 2:
        api.receive()
    assert [len(each["presence"]) for each in api.events("presence")] == [2, 1]


def test_a_page_elsewhere_gets_no_socket(gateway):
    with pytest.raises(UserError, match=r"Origin is not allowed.*gateway\.allowedHosts"):
        Api(gateway.port, {"Origin": "https://other.example"})
    with Api(gateway.port, {"Origin": f"http://127.0.0.1:{gateway.port}"}).login(TOKEN) as own:
        assert own.call("health")["ok"]
    assert gateway.http("GET", "/metrics", None, {**BEARER, "Host": "other.example"}).status == 403
    assert gateway.http("GET", "/metrics", None, {**BEARER, "Host": "pi.example.net"}).status == 200


@pytest.mark.parametrize(
    ("host", "origin", "allowed"),
    [
        ("localhost:1", None, True),
        ("[::1]:1", "http://[::1]:1", True),
        ("Pi.local.:1", None, True),
        ("pi", "http://pi", True),
        ("127.0.0.1:1", "https://pi.example.net", True),
        ("127.0.0.1:1", "http://127.0.0.1:2", False),
        ("127.0.0.1:1", "null", False),
        ("127.0.0.1:1", "https://pi.example.net.other.example", False),
        ("localhost.other.example", "http://localhost.other.example", False),
        ("127.0.0.1.other.example", None, False),
        ("", None, False),
    ],
)
def test_hosts_and_origins(host, origin, allowed):
    headers = {"host": host} | ({"origin": origin} if origin else {})
    assert (site_refusal(headers, ["https://Pi.example.net/"]) is None) == allowed


@pytest.mark.parametrize(
    ("address", "headers", "expected"),
    [
        ("127.0.0.1", {}, ClientAddress("127.0.0.1", True)),
        ("127.0.0.1", {"host": "pi.example.net"}, ClientAddress("127.0.0.1", False)),
        ("127.0.0.1", {"x-forwarded-for": "192.0.2.1"}, ClientAddress("127.0.0.1", False)),
        ("192.0.2.9", {"x-forwarded-for": "127.0.0.1, 192.0.2.1"}, ClientAddress("192.0.2.1", False)),
        ("192.0.2.9", {"x-real-ip": "127.0.0.1"}, ClientAddress("127.0.0.1", False)),
        ("192.0.2.1", {}, ClientAddress("192.0.2.1", False)),
    ],
)
def test_only_this_machine_is_local(address, headers, expected):
    assert client_address(address, {"host": "localhost", **headers}, ["192.0.2.9"]) == expected


def test_the_generated_secret_and_clawdbots_tokens_last(tmp_path, model):
    config = {**config_for(model), "gateway": {}}
    with Gateway(tmp_path, config).start() as own:
        secret, key, store = own.token, tmp_path / "key", own.state / "devices/paired.json"
        assert stat.S_IMODE((own.state / "credentials/gateway-token").stat().st_mode) == 0o600
        assert (
            own.http("POST", "/v1/chat/completions", {}, {"Authorization": f"Bearer {secret}"}).status == 404
        )
        with own.api(identity=key) as api:
            own.stop()
            assert api.closed() == (1012, "service restart")
            assert api.events("shutdown")
        assert stat.S_IMODE(store.stat().st_mode) == 0o600
        ((device_id, device),) = json.loads(store.read_text()).items()

        store.write_text("{ damaged")
        own.start()
        assert "paired.json" in refused(Api(own.port), secret, identity=key).message
        assert store.read_text() == "{ damaged"
        store.write_text('{"device": {"note": ' + "[" * 200_000)
        assert "paired.json" in refused(Api(own.port), secret, identity=key).message

        device["tokens"]["operator"] |= {"token": "0" * 32, "lastUsedAtMs": 1}
        store.write_text("\ufeff" + json.dumps({device_id: {**device, "note": "kept"}}), encoding="utf-8")
        with Api(own.port).login("0" * 32, identity=key), own.api(identity=tmp_path / "second"):
            assert json.loads(store.read_text())[device_id]["note"] == "kept"
        assert own.token == secret
        assert secret not in own.log
