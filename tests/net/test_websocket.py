import pytest
import trio

from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.websocket import SocketClosed, open_websocket
from tests.fakes.server import FakeServer
from tests.fakes.websocket import WebSocketPeer


def obey(request):
    peer = WebSocketPeer(request)
    orders = {
        "close": lambda: peer.close(4014),
        "close without a code": lambda: peer.close(None),
        "drop": peer.drop,
        "flood": lambda: peer.send("x" * 1001),
        "hush": peer.go_silent,
    }
    for text in peer:
        orders[text]() if text in orders else peer.send(f"{request.target} {text}")


def link(server, **options):
    return open_websocket(HttpClient(), f"ws://127.0.0.1:{server.port}/link?ticket=SECRET", **options)


async def test_messages_and_pings_go_both_ways():
    with FakeServer(obey) as server:
        async with link(server) as socket:
            await socket.ping()
            await socket.send("héllo")
            assert await socket.receive() == "/link?ticket=SECRET héllo"


@pytest.mark.parametrize(
    ("order", "code"), [("close", 4014), ("close without a code", 1005), ("drop", 1006), ("flood", 1009)]
)
async def test_the_end_comes_as_one_error_with_its_code(order, code):
    with FakeServer(obey) as server, pytest.raises(SocketClosed) as caught:
        async with link(server, max_bytes=1000) as socket, trio.open_nursery():
            await socket.send(order)
            await socket.receive()
    assert caught.value.code == code
    assert "SECRET" not in str(caught.value)


async def test_a_ping_notices_a_silent_link():
    with FakeServer(obey) as server, pytest.raises(HttpError, match="sent nothing"):
        async with link(server, timeout=1) as socket:
            await socket.send("hush")
            await trio.sleep(0.3)
            await socket.ping()


@pytest.mark.parametrize(
    ("handle", "reason"),
    [
        (lambda request: request.reply(403, request.target.encode()), "refused a WebSocket .HTTP 403"),
        (lambda request: request.write(b"not HTTP\r\n\r\n"), "hung up|broke the WebSocket"),
        (lambda request: request.drop(), "hung up"),
        (lambda request: request.socket.recv(1), "did not open"),
    ],
)
async def test_a_failed_opening_quotes_no_ticket(handle, reason):
    with FakeServer(handle) as server, pytest.raises(HttpError, match=reason) as caught:
        async with link(server, timeout=1):
            pass
    assert "SECRET" not in str(caught.value)
