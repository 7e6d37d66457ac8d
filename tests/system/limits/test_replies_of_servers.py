"""The sizes that the HTTP and WebSocket clients take from any server."""

from types import SimpleNamespace

import pytest

from clawtrio.channels.discord.connection import GatewayConnection
from clawtrio.channels.discord.rest import DiscordError
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.sse import EventStream
from clawtrio.net.websocket import SocketClosed, open_websocket
from tests.fakes.server import FakeServer
from tests.fakes.websocket import WebSocketPeer

KIB, MIB = 2**10, 2**20


async def body_of(head_size, body_size):
    head = f"HTTP/1.1 200 OK\r\nContent-Length: {body_size}\r\nX: ".ljust(head_size - 4, "a") + "\r\n\r\n"
    with FakeServer(lambda request: request.write(head.encode() + bytes(body_size))) as server:
        async with HttpClient() as http:
            return (await http.request("GET", server.url)).body


@pytest.mark.limit("Models: Any server's reply")
async def test_a_head_and_a_body():
    assert len(await body_of(64 * KIB, 16 * MIB)) == 16 * MIB
    with pytest.raises(HttpError, match="a head of more than 65,536 bytes"):
        await body_of(64 * KIB + 1, 0)
    with pytest.raises(HttpError, match="more than 16,777,216 bytes"):
        await body_of(100, 16 * MIB + 1)


@pytest.mark.limit("Models: One event of a stream")
def test_an_event_whose_excess_comes_with_its_end():
    def events(size):
        stream = EventStream()
        return stream.feed(b"data:" + b"a" * (size - 100)) + stream.feed(b"a" * 100 + b"\n\n")

    assert [len(data) for data in events(16 * MIB)] == [16 * MIB]
    with pytest.raises(HttpError, match="16,777,216 bytes"):
        events(16 * MIB + 1)


def sending(*messages):
    def handle(request):
        peer = WebSocketPeer(request)
        for message in messages:
            peer.send(message)
        list(peer)

    return FakeServer(handle)


@pytest.mark.limit("Models: A WebSocket message from a service")
async def test_a_websocket_message():
    with sending("a" * 4 * MIB, "a" * (4 * MIB + 1)) as server:
        async with open_websocket(HttpClient(), server.url) as socket:
            assert len(await socket.receive()) == 4 * MIB
            with pytest.raises(SocketClosed, match="1009"):
                await socket.receive()


@pytest.mark.limit("Models: A WebSocket message from a service")
async def test_a_message_from_discord():
    hello, heard = '{"op": 10, "d": {"heartbeat_interval": 1000000000}}', []
    events = [f'{{"op": 0, "s": 1, "t": "E{extra}", "d": {{}}}}'.ljust(16 * MIB + extra) for extra in (0, 1)]

    async def where_to_connect(*_):
        return SimpleNamespace(url=server.url, session_start_limit=SimpleNamespace(remaining=1000))

    async def hear(name, data):
        heard.append(name)

    with sending(hello, *events) as server, pytest.raises(DiscordError, match="1009"):
        await GatewayConnection(HttpClient(), SimpleNamespace(get=where_to_connect), "token").run(hear)
    assert heard == ["E0"]
