"""Who may have a node do what, and what happens when it does not answer."""

import json

import pytest

from clawtrio.protocol import ApiError
from tests.gateway.kit import fresh
from tests.gateway.nodes.kit import Phone, invocation

ECHO = {"command": ["echo", "hi"], "approved": True, "approvalDecision": "allow-always"}


def decide(api, decision, **question):
    approval_id = fresh()
    request = api.request("exec.approval.request", {"id": approval_id, "host": "node", **question})
    api.event("exec.approval.requested", id=approval_id)
    api.call("exec.approval.resolve", {"id": approval_id, "decision": decision})
    api.response(request)


def approval_fields(api, phone, **changes):
    """The approval fields that reach the node."""
    api.request("node.invoke", invocation(phone.id, "system.run", {**ECHO, **changes}))
    return {key: value for key, value in phone.answer()["params"].items() if key.startswith("approv")}


def test_approval_fields_pass_only_for_a_recorded_decision_and_once(gateway, api, phone, tmp_path):
    assert approval_fields(api, phone) == {}
    decide(api, "deny", command="echo hi")
    assert approval_fields(api, phone) == {}
    decide(api, "allow-once", command="echo hi")
    for other in ({"command": ["echo", "ho"]}, {"cwd": "/"}, {"env": {"A": "b"}}, {"agentId": "remote"}):
        assert approval_fields(api, phone, **other) == {}
    with gateway.api(identity=tmp_path / "other.json", scopes=["operator.write"]) as other:
        assert approval_fields(other, phone) == {}
    assert approval_fields(api, phone) == {"approved": True, "approvalDecision": "allow-once"}
    assert approval_fields(api, phone) == {}


def test_what_a_node_is_never_sent(gateway, api, phone):
    def refusal(command, params=None):
        return api.refusal("node.invoke", invocation(phone.id, command, params))

    assert refusal("screen.record").details["reason"] == "command not allowlisted"
    assert refusal("camera.clip").details["reason"] == "command not declared by node"
    assert "rawCommand" in refusal("system.run", {"command": ["id"], "rawCommand": "echo"}).message
    with gateway.api(scopes=["operator.write"]) as writer:
        rewrite = invocation(phone.id, "system.execApprovals.set", {"file": {}})
        assert writer.refusal("node.invoke", rewrite).message == "missing scope: operator.admin"
        assert "operator.approvals" in writer.refusal("exec.approval.resolve", {"id": "x"}).message
    assert phone.refusal("node.list").message == "unauthorized role: node"
    assert phone.events("node.invoke.request") == []


def test_a_repeated_key_runs_once(api, phone):
    params = invocation(phone.id, "location.get")
    requests = [api.request("node.invoke", params) for _ in range(2)]
    phone.answer({"lat": 1})
    answers = [*map(api.response, requests), api.call("node.invoke", params)]
    assert [answer["payload"] for answer in answers] == [{"lat": 1}] * 3
    phone.call("node.event", {"event": "exec.finished"})
    assert len(phone.events("node.invoke.request")) == 1


def test_silence_a_strangers_answer_and_a_disconnect(gateway, api, phone, tmp_path):
    late = api.refusal("node.invoke", invocation(phone.id, "location.get", timeoutMs=20))
    assert late.details["nodeError"]["code"] == "TIMEOUT"
    phone.event("node.invoke.cancel", id=phone.next_request()["id"])

    request = api.request("node.invoke", invocation(phone.id, "location.get"))
    result = {"id": phone.next_request()["id"], "ok": True}
    with Phone(gateway, tmp_path / "stranger.json", "stranger").join() as stranger:
        assert (
            stranger.refusal("node.invoke.result", {**result, "nodeId": phone.id}).message
            == "nodeId mismatch"
        )
        assert stranger.call("node.invoke.result", {**result, "nodeId": stranger.id})["ignored"]
    phone.socket.close()
    with pytest.raises(ApiError, match="disconnected"):
        api.response(request)
    assert api.call("node.describe", {"nodeId": phone.id})["connected"] is False


def test_a_remote_node_waits_to_be_approved_and_keeps_the_name_it_is_given(gateway, api, tmp_path):
    def far():
        return Phone(gateway, tmp_path / "far.json", "far", headers={"X-Forwarded-For": "192.0.2.1"})

    with far() as node:
        request_id = node.refusal("connect", node.connect).details["requestId"]
    assert request_id in gateway.cli("nodes", "pending").stdout
    assert gateway.cli("nodes", "approve", request_id[:8]).stdout == "Approved far.\n"
    gateway.cli("nodes", "rename", "--node", "far", "--name", "Attic")
    with far().join() as node:
        described = api.call("node.describe", {"nodeId": node.id})
    assert (described["displayName"], described["connected"]) == ("Attic", True)
    api.call("device.pair.remove", {"deviceId": node.id})
    assert "unknown nodeId" in api.refusal("node.describe", {"nodeId": node.id}).message


def test_stored_names_apply_and_a_rename_keeps_the_rest_of_their_file(gateway, api, phone):
    stored = {
        phone.id: {"nodeId": phone.id, "displayName": "Kitchen", "token": "a", "lastConnectedAtMs": 1},
        "tablet": {"nodeId": "tablet", "displayName": "Tablet", "token": "b", "caps": ["canvas"]},
    }
    (file := gateway.state / "nodes/paired.json").parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(stored))
    listed = api.call("node.pair.list")
    assert listed == {"pending": [], "paired": api.call("node.list")["nodes"]}
    names = {node["nodeId"]: node.get("displayName") for node in listed["paired"]}
    # The tablet is no paired device, so it could never connect.
    assert (names[phone.id], "tablet" in names) == ("Kitchen", False)
    api.call("node.rename", {"nodeId": phone.id, "displayName": "Hall"})
    stored[phone.id]["displayName"] = "Hall"
    assert json.loads(file.read_text()) == stored


def test_a_node_speaks_and_listens_only_as_the_config_allows(api, phone):
    spoken = phone.refusal("node.event", {"event": "voice.transcript", "payload": {"text": "hi"}})
    assert "gateway.nodes.allowCommands" in spoken.message
    key, other = fresh(), fresh()
    phone.call("node.event", {"event": "chat.subscribe", "payload": {"sessionKey": key}})
    api.call("chat.send", {"sessionKey": other, "message": "private", "idempotencyKey": other})
    api.event("chat", runId=other, state="final")
    phone.call("node.event", {"event": "agent.request", "payload": {"sessionKey": key, "message": "ping"}})
    assert "ping" in phone.event("chat", sessionKey=key, state="final")["message"]["content"][0]["text"]
    assert (len(phone.events("chat")), phone.events("agent")) == (1, [])


def test_a_node_learns_the_programs_that_skills_need(gateway, phone):
    (folder := gateway.state / "skills" / "video").mkdir(parents=True)
    needs = '{"clawdbot": {"requires": {"bins": ["cutter"], "anyBins": ["a", "b"]}}}'
    (folder / "SKILL.md").write_text(f"---\nname: video\ndescription: Cuts.\nmetadata: {needs}\n---\n")
    assert phone.call("skills.bins") == {"bins": ["a", "b", "cutter"]}
