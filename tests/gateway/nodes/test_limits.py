"""What real links, folders and `clawtrio node run` take, at the limit and just past it."""

import json
import os

import pytest

from clawtrio.config import config_from_dict, resolve_paths
from clawtrio.node.commands import CommandRunner
from clawtrio.protocol import ApiError
from tests.gateway.kit import BEARER, fresh
from tests.gateway.nodes.kit import ToolUse, invocation, set_rules
from tests.gateway.rig import pass_time
from tests.support.gateway import wait_until
from tests.support.waiting import eventually

MIB = 2**20


def shell(box, text):
    return invocation(box.id, "system.run", {"command": ["sh", "-c", text]})


@pytest.mark.limit("Nodes: A result, a picture or film in base64 included", "API: A frame")
def test_a_result(api, phone):
    picture = {"base64": "A" * (8 * MIB - 1000)}

    def answer_in(size):
        request = api.request("node.invoke", invocation(phone.id, "camera.snap"))
        result = {"id": phone.next_request()["id"], "nodeId": phone.id, "ok": True, "payload": picture}
        frame = {"type": "req", "id": fresh(), "method": "node.invoke.result", "params": result}
        phone.socket.send_text(json.dumps(frame).ljust(size))
        return api.response(request)["payload"]

    assert answer_in(8 * MIB) == picture
    with pytest.raises(ApiError, match="disconnected"):
        answer_in(8 * MIB + 1)
    assert phone.closed()[0] == 1009


@pytest.mark.limit("Nodes: Output of a command on `clawtrio node run`")
def test_output(api, box):
    def output(text):
        return api.call("node.invoke", shell(box, f"{text}; printf end"))["payload"]["stdout"]

    set_rules(api, box.id, security="full")
    kept = "a" * 199_997 + "end"
    for lost in (0, 1, 20_000_000):
        note = f"[the first {lost:,} bytes are left out]\n" if lost else ""
        assert output(f"head -c {199_997 + lost} /dev/zero | tr '\\0' a") == note + kept
    escaped = output("head -c 199997 /dev/zero")
    assert escaped.startswith("[the first ") and escaped.endswith("\0end")
    assert MIB // 4 < len(json.dumps(json.dumps(escaped))) < MIB // 2


@pytest.mark.limit("Nodes: Commands at once")
def test_commands_running_on_a_node(api, box, tmp_path):
    set_rules(api, box.id, security="full")
    os.mkfifo(gate := tmp_path / "gate")
    with gate.open("r+b", buffering=0) as opener:
        waiting = f"touch {tmp_path}/started$$; read line < {gate}"
        requests = [api.request("node.invoke", shell(box, waiting)) for _ in range(16)]
        wait_until(lambda: len(list(tmp_path.glob("started*"))) == 16)
        assert "16 commands are running" in api.refusal("node.invoke", shell(box, "true")).message
        opener.write(b"\n" * 16)
        assert [api.response(request)["payload"]["exitCode"] for request in requests] == [0] * 16


@pytest.mark.limit("Nodes: Time")
def test_the_time_that_an_agents_command_is_given(api, phone):
    # The gateway waits 10 s longer, for the node to stop the command and say so.
    for asked, seconds in (({}, 30 * 60), ({"timeout": 24 * 3600 + 1}, 24 * 3600 - 10)):
        use = ToolUse(api, "trusted", "exec", node=phone.id, command="id", **asked)
        request = phone.answer({"exitCode": 0, "stdout": "done"})
        assert (request["params"]["timeoutMs"], request["timeoutMs"]) == (
            seconds * 1000,
            (seconds + 10) * 1000,
        )
        assert use.result == "done"


@pytest.mark.limit("Nodes: Time")
@pytest.mark.parametrize(("minutes", "timed_out"), [(29, False), (30, True)])
async def test_a_node_stops_a_command_after_thirty_minutes(tmp_path, mock_clock, nursery, minutes, timed_out):
    mock_clock.rate = 1
    runner = CommandRunner(config_from_dict({}, resolve_paths({"HOME": str(tmp_path)}), environ={}))
    rules = {"version": 1, "agents": {"*": {"security": "full"}}}
    await runner.run("system.execApprovals.set", json.dumps({"file": rules}))

    async def let_it_end_later():
        await eventually((tmp_path / "started").exists)
        await pass_time(mock_clock, minutes * 60)
        (tmp_path / "end").touch()

    nursery.start_soon(let_it_end_later)
    command = ["sh", "-c", "cat; touch started; until [ -e end ]; do sleep 0.05; done"]
    assert (await runner.run("system.run", json.dumps({"command": command}))).timed_out == timed_out


@pytest.mark.limit("Nodes: A node's message, and its subscriptions")
def test_a_message_and_subscriptions(phone, model):
    def event(name, **payload):
        return {"event": name, "payload": payload}

    *keys, extra = (fresh() for _ in range(17))
    for key in keys:
        phone.call("node.event", event("chat.subscribe", sessionKey=key))
    assert "16 sessions" in phone.refusal("node.event", event("chat.subscribe", sessionKey=extra)).message
    assert "<= 20000" in phone.refusal("node.event", event("agent.request", message="a" * 20_001)).message
    phone.call("node.event", event("agent.request", sessionKey=keys[-1], message="a" * 20_000))
    phone.event("chat", sessionKey=keys[-1], state="final")
    assert any("a" * 20_000 in asked.user_text for asked in model.requests)


@pytest.mark.limit("Nodes: A canvas file")
def test_a_canvas_file(gateway):
    def get(levels, size):
        name = "a/" * (levels - 1) + "page.txt"
        (path := gateway.home / "clawd/canvas" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("a" * size)
        return gateway.http("GET", f"/__clawdbot__/canvas/{name}", headers=BEARER)

    assert len(get(32, 8 * MIB).text) == 8 * MIB
    assert "larger than 8 MiB" in get(32, 8 * MIB + 1).text
    assert get(33, 1).status == 404
