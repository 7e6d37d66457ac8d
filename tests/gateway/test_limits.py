"""Sizes, counts and times. The connection's own code runs here on streams in memory and a mock clock."""

import contextlib
import json
import logging
import socket

import msgspec
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st
from trio_websocket import ConnectionClosed

from clawtrio.gateway.auth.client_address import ClientAddress
from clawtrio.gateway.auth.rate_limit import AuthRateLimiter
from clawtrio.gateway.log_buffer import LogBuffer
from clawtrio.protocol import decode
from tests.gateway.kit import TOKEN
from tests.gateway.rig import LOCAL, REMOTE, pass_time
from tests.support.gateway import wait_until

KIB = 2**10


@pytest.mark.limit("API: A request's head", "API: `connect`")
async def test_a_silent_client_is_dropped_after_ten_seconds(rig, autojump_clock):
    assert await rig.stream().receive_some() == b""
    assert trio.current_time() == 10
    with pytest.raises(ConnectionClosed) as caught:
        await (await rig.client(login=False)).get_message()
    assert (caught.value.reason.code, trio.current_time()) == (1000, 20)


@pytest.mark.limit("API: A body")
@pytest.mark.parametrize(("seconds", "said"), [(29.9, b"Missing user message"), (30, b"HTTP/1.1 408")])
async def test_a_body_has_thirty_seconds_however_it_trickles(rig, mock_clock, seconds, said):
    stream = rig.stream()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}"
    await stream.send_all(f"{head}\r\nContent-Length: 2\r\n\r\n".encode())
    await pass_time(mock_clock, 20)
    await stream.send_all(b"{")
    await pass_time(mock_clock, seconds - 20)
    rig.api.nursery.start_soon(stream.send_all, b"}")
    assert said in await stream.receive_some()


@pytest.mark.limit("API: Connections")
async def test_the_network_gets_half_of_the_connections(rig, mock_clock):
    async def status(address):
        stream = rig.stream(address)
        rig.api.nursery.start_soon(stream.send_all, b"GET /absent HTTP/1.1\r\nHost: localhost\r\n\r\n")
        return int((await stream.receive_some()).split()[1])

    for address in (REMOTE, LOCAL):
        assert [await status(address) for _ in range(129)] == [404] * 128 + [503]


async def test_ticks_run_only_while_a_client_is_there(rig, nursery, autojump_clock):
    before = len(nursery.child_tasks)
    client = await rig.client()
    heard = [(json.loads(await client.get_message())["event"], trio.current_time()) for _ in range(3)]
    assert heard == [("tick", 30), ("tick", 60), ("health", 60)]
    await client.aclose()
    await trio.sleep(2)
    assert (len(nursery.child_tasks), rig.gateway.events.listeners) == (before, ())


async def test_a_slow_client_skips_deltas_then_is_dropped_and_holds_up_nobody(rig, autojump_clock):
    _stalled, reader = await rig.client(), await rig.client()
    for droppable, peers in ((True, 2), (False, 1)):
        began = trio.current_time()
        for number in range(50):
            rig.api.connections.broadcast("chat", [number, "x" * 50_000], droppable=droppable)
            assert json.loads(await reader.get_message())["payload"][0] == number
        assert trio.current_time() == began
        await trio.sleep(6)
        assert len(rig.api.connections) == peers


@pytest.mark.limit("API: Unsent data for one client")
async def test_how_much_may_wait_for_a_client(rig, mock_clock):
    client = await rig.client()

    async def delivered(count, droppable):
        """Of a burst of events, each a little under 16 KiB as a frame."""
        for _ in range(count):
            rig.api.connections.broadcast("chat", "x" * (16 * KIB - 100), droppable=droppable)
        rig.api.connections.broadcast("chat", "end")
        arrived = 0
        while json.loads(await client.get_message())["payload"] != "end":
            arrived += 1
        return arrived

    # The last one to be taken is the one that crosses the line.
    assert await delivered(960, droppable=True) == 48 + 1
    assert await delivered(96, droppable=False) == 96
    with pytest.raises(ConnectionClosed) as caught:
        await delivered(97, droppable=False)
    assert caught.value.reason.code == 1008


@pytest.mark.limit("API: A frame")
@pytest.mark.parametrize("login", [False, True])
async def test_a_frame_is_measured_in_bytes(rig, mock_clock, login):
    def frame(size):
        text = json.dumps(
            {"type": "req", "id": "a", "method": "x", "params": "é" * 200_000}, ensure_ascii=False
        )
        return text.encode().ljust(size).decode()

    within, past = await rig.client(login=login), await rig.client(login=login)
    await within.send_message(frame(512 * KIB))
    assert json.loads(await within.get_message())["id"] == "a"
    await past.send_message(frame(512 * KIB + 1))
    with pytest.raises(ConnectionClosed) as caught:
        await past.get_message()
    assert caught.value.reason.code == 1009


@pytest.mark.limit("API: A request's id or method")
async def test_an_id_and_a_method(rig, mock_clock):
    caller, longest = await rig.caller(), "a" * 1024
    assert (await caller.call(longest, None, longest))["error"]["message"] == f"unknown method: {longest}"
    for method, request_id, field in ((longest + "a", "a", "method"), ("health", longest + "a", "id")):
        assert (
            f"<= 1024 - at `$.{field}`" in (await caller.call(method, None, request_id))["error"]["message"]
        )


@pytest.mark.limit("API: Pairing requests; paired devices")
async def test_devices_that_wait_to_be_paired(rig, mock_clock, tmp_path):
    async def refusal(name):
        client = {"id": "test", "version": "1", "platform": "linux", "mode": "cli", "displayName": name}
        return (await rig.caller(REMOTE, tmp_path / "key", client=client)).hello["error"]["code"]

    assert [await refusal(str(number)) for number in range(65)] == ["NOT_PAIRED"] * 64 + ["UNAVAILABLE"]


@pytest.mark.limit("API: Pairing requests; paired devices")
async def test_devices_that_are_paired(rig, mock_clock, tmp_path):
    device = {"publicKey": "key", "createdAtMs": 1, "approvedAtMs": 1}
    (file := tmp_path / "devices/paired.json").parent.mkdir()
    file.write_text(json.dumps({number: device | {"deviceId": str(number)} for number in range(999)}))
    assert (await rig.caller(identity=tmp_path / "last")).hello["ok"]
    assert (await rig.caller(identity=tmp_path / "extra")).hello["error"]["code"] == "UNAVAILABLE"
    assert len(json.loads(file.read_text())) == 1000


@pytest.mark.limit("API: The log in memory")
def test_the_log_keeps_the_start_of_its_latest_lines():
    book, lines = LogBuffer(), [str(number).ljust(8000, "x") for number in range(320)]
    for number, line in enumerate(lines):
        book.handle(logging.makeLogRecord({"msg": line + "!" * (number % 2)}))
    # With what a line weighs besides its text, 31 fit in 256 KiB.
    assert [line.text for line in book.lines()] == lines[-31:]


async def test_text_that_is_not_unicode_is_still_sent(rig):
    client = await rig.client()
    rig.api.connections.broadcast("chat", {"text": "caf\udce9"})
    assert json.loads(await client.get_message())["payload"] == {"text": "caf?"}


@pytest.mark.limit("API: Wrong secrets")
async def test_a_lockout_ends(autojump_clock):
    logins, source = AuthRateLimiter(), ClientAddress("192.0.2.1", False)
    for _ in range(10):
        assert logins.wait_seconds(source) == 0
        logins.failed(source)
    assert (logins.wait_seconds(source), logins.wait_seconds(source, "hook")) == (60, 0)
    await trio.sleep(60)
    assert logins.wait_seconds(source) == 0


def test_bad_frames_are_answered_and_a_huge_one_closes(api):
    api.socket.send_text("not json")
    api.socket.send({"type": "req", "id": "x"})
    assert "`method`" in api.frame("x")["error"]["message"]
    api.socket.send_text('{"type":"req","id":"y","method":"health","params":' + "[" * 100 + "]" * 100 + "}")
    assert "nested more than 64" in api.frame("y")["error"]["message"]
    api.socket.send({"type": "req", "id": "z", "method": "health", "params": None})
    assert api.frame("z")["ok"]
    api.request("health", {"probe": "x" * 2**19})
    assert api.closed()[0] == 1009


@pytest.mark.limit("API: Requests running on one connection")
def test_requests_run_side_by_side_up_to_a_limit(api):
    for _ in range(63):
        api.request("agent.wait", {"runId": "never", "timeoutMs": 600_000})
    assert api.call("health")["ok"]
    api.request("agent.wait", {"runId": "never", "timeoutMs": 600_000})
    refusal = api.refusal("health")
    assert refusal.code == "UNAVAILABLE" and "64 requests are running" in refusal.message


@pytest.mark.limit("API: Connections")
def test_connections_are_limited_and_come_free_again(gateway):
    with contextlib.ExitStack() as held:
        # With some to spare, since those of earlier tests may still be closing.
        for _ in range(256 + 16):
            held.enter_context(socket.create_connection(("127.0.0.1", gateway.port), 30))
        assert gateway.http("GET", "/healthz").status == 503
    wait_until(lambda: gateway.http("GET", "/healthz").status == 200)


@pytest.mark.limit("API: JSON nesting")
@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(62, 66), st.text('[]{}"\\\n', max_size=200))
def test_only_real_brackets_count_as_nesting(depth, text):
    value = text
    for level in range(depth):
        value = [text, value] if level % 2 else {text: value}
    if depth <= 64:
        assert decode(json.dumps(value), object) == value
    else:
        with pytest.raises(msgspec.ValidationError):
            decode(json.dumps(value), object)
