"""What the gateway holds for nodes, and for how long, on a mock clock."""

import json
import tracemalloc

import pytest
import trio
import trio.testing

from clawtrio.gateway.nodes.idempotency import IdempotencyCache
from clawtrio.protocol import ApiError
from tests.gateway.nodes.kit import invocation
from tests.gateway.rig import pass_time

MIB = 2**20
DAY = 24 * 3600


@pytest.fixture
async def api(rig, mock_clock):
    return await rig.caller()


@pytest.fixture
async def node(rig, mock_clock, tmp_path):
    client = {"id": "test", "version": "1", "platform": "macos", "mode": "node"}
    return await rig.caller(
        identity=tmp_path / "node", client=client, role="node", scopes=[], commands=["location.get"]
    )


async def answer(node, payload):
    request = await node.next_event("node.invoke.request")
    await node.call(
        "node.invoke.result", {"id": request["id"], "nodeId": node.id, "ok": True, "payload": payload}
    )


async def response_after(api, request, clock, seconds):
    await pass_time(clock, seconds - 0.5)
    assert request not in api.responses
    await pass_time(clock, 0.5)
    return api.responses[request]


@pytest.mark.limit("Nodes: Time")
@pytest.mark.parametrize(("asked_ms", "seconds"), [(None, 30), (DAY * 1000, DAY), (DAY * 1000 + 1000, DAY)])
async def test_the_wait_for_a_node(api, node, mock_clock, asked_ms, seconds):
    request = await api.request("node.invoke", invocation(node.id, "location.get", timeoutMs=asked_ms))
    await node.next_event("node.invoke.request")
    response = await response_after(api, request, mock_clock, seconds)
    assert response["error"]["details"]["nodeError"]["code"] == "TIMEOUT"


@pytest.mark.limit("Nodes: Commands at once")
async def test_commands_sent_to_one_node(api, node):
    requests = [await api.request("node.invoke", invocation(node.id, "location.get")) for _ in range(32)]
    await trio.testing.wait_all_tasks_blocked()
    refused = await api.call("node.invoke", invocation(node.id, "location.get"))
    assert "32 commands are running" in refused["error"]["message"]
    for _ in requests:
        await answer(node, "here")
    assert [(await api.response(request))["payload"]["payload"] for request in requests] == ["here"] * 32


@pytest.mark.limit("Nodes: Outcomes kept for repeated keys")
async def test_a_key_runs_again_after_five_minutes(api, node, mock_clock):
    params = invocation(node.id, "location.get")
    await api.request("node.invoke", params)
    await answer(node, "first")
    await pass_time(mock_clock, 300)
    assert (await api.call("node.invoke", params))["payload"]["payload"] == "first"
    await pass_time(mock_clock, 0.5)
    request = await api.request("node.invoke", params)
    await answer(node, "second")
    assert (await api.response(request))["payload"]["payload"] == "second"


async def outcome(cache, key, value):
    async def call():
        await trio.lowlevel.checkpoint()
        return value

    return json.loads(await cache.once(key, call))


@pytest.mark.limit("Nodes: Outcomes kept for repeated keys")
async def test_the_number_of_outcomes(mock_clock):
    cache = IdempotencyCache()
    for key in range(1001):
        await outcome(cache, key, "first")
    assert [await outcome(cache, key, "second") for key in (1, 0)] == ["first", "second"]


@pytest.mark.limit("Nodes: Outcomes kept for repeated keys")
async def test_the_size_of_outcomes(mock_clock):
    # In JSON it has its two quotes too.
    cache, half = IdempotencyCache(), "a" * (MIB - 2)
    for key, value in (("old", half), ("new", half), ("huge", half * 3)):
        assert await outcome(cache, key, value) == value
    assert await outcome(cache, "old", None) == half
    await outcome(cache, "one byte", 1)
    assert await outcome(cache, "new", None) == half
    for key in ("old", "huge"):
        with pytest.raises(ApiError, match="has run, and its result is no longer kept"):
            await outcome(cache, key, None)


@pytest.mark.limit("Nodes: Outcomes kept for repeated keys")
async def test_large_outcomes_reach_their_callers_and_are_then_let_go(mock_clock):
    cache, film, sizes = IdempotencyCache(), "a" * 3 * MIB, []

    async def record(key):
        for _ in range(key):
            await trio.lowlevel.checkpoint()
        sizes.append(len(await outcome(cache, key, film)))

    tracemalloc.start()
    try:
        async with trio.open_nursery() as nursery:
            for key in range(8):
                nursery.start_soon(record, key)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sizes == [3 * MIB] * 8 and held < 2 * MIB


@pytest.mark.limit("Nodes: Approvals")
async def test_the_size_and_number_of_approvals(rig, api):
    async def refusal(command):
        return (await other.call("exec.approval.request", {"command": command}))["error"]["message"]

    other = await rig.caller()
    assert "<= 8000" in await refusal("a" * 8001)
    for _ in range(64):
        await api.request("exec.approval.request", {"command": "a" * 8000})
        assert (await other.next_event("exec.approval.requested"))["request"]["command"] == "a" * 8000
    assert "64 commands are waiting" in await refusal("a")


@pytest.mark.limit("Nodes: Approvals")
async def test_the_wait_for_an_approval(api, mock_clock):
    for asked, seconds in (({}, 120), ({"timeoutMs": 3_600_000}, 3600)):
        request = await api.request("exec.approval.request", {"command": "id", **asked})
        assert (await response_after(api, request, mock_clock, seconds))["payload"]["decision"] is None
    refused = await api.call("exec.approval.request", {"command": "id", "timeoutMs": 3_600_001})
    assert "<= 3600000" in refused["error"]["message"]


@pytest.mark.limit("Nodes: Names given with `rename`")
async def test_nodes_that_are_named(api, node, tmp_path):
    async def rename_among(others):
        file.write_text(json.dumps({number: {"nodeId": str(number)} for number in range(others)}))
        return await api.call("node.rename", {"nodeId": node.id, "displayName": "Attic"})

    (file := tmp_path / "nodes/paired.json").parent.mkdir()
    assert (await rename_among(999))["ok"]
    assert "too many named nodes" in (await rename_among(1000))["error"]["message"]
    assert node.id not in json.loads(file.read_text())
