import gc
import os
import ssl
import threading
import traceback

import pytest
import trio
import trio.testing
import trustme

from clawtrio.net.http import MAX_IDLE_CONNECTIONS, MAX_IDLE_SECONDS, HttpClient, HttpError
from clawtrio.net.multipart import FilePart, file_body, multipart
from clawtrio.net.urls import split_url
from tests.fakes.server import FakeServer

SECRET = "s3cret-token"


@pytest.fixture
async def client():
    async with HttpClient() as client:
        yield client


def tell_port(request):
    request.reply(200, str(request.client_port).encode())


def hold(server):
    server.wait_for(lambda: not server.is_up)


async def failure(awaitable):
    with pytest.raises(HttpError) as caught:
        await awaitable
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    return caught.value


async def test_a_request_arrives_as_written(client):
    seen = []

    def handle(request):
        seen.append(request)
        request.reply(201, b"made", {"X-Tag": "a", "x-tag": "b"})

    with FakeServer(handle) as server:
        url = f" {server.url}/bot1:a/caf\u00e9 b?q=a%20b#part"
        response = await client.request("POST", url, headers={"X-Key": " k\n"}, body=b"hello")

    assert (response.status, response.headers["x-tag"], response.body) == (201, "a, b", b"made")
    assert (seen[0].target, seen[0].body) == ("/bot1:a/caf%C3%A9%20b?q=a%20b", b"hello")
    assert (seen[0].headers["host"], seen[0].headers["x-key"]) == (f"127.0.0.1:{server.port}", "k")


async def test_a_redirect_is_returned_not_followed(client):
    with FakeServer(lambda request: request.reply(302, headers={"Location": "/next"})) as server:
        assert (await client.request("GET", server.url)).status == 302


async def test_each_server_keeps_its_own_connection(client):
    with FakeServer(tell_port) as one, FakeServer(tell_port) as two:
        ports = [(await client.request("GET", server.url)).body for server in (one, two, one, two)]
    assert ports[0] == ports[2] != ports[1] == ports[3]


async def test_a_long_idle_connection_is_not_trusted(client, mock_clock):
    with FakeServer(tell_port) as server:
        first = await client.request("GET", server.url)
        mock_clock.jump(MAX_IDLE_SECONDS + 1)
        assert (await client.request("GET", server.url)).body != first.body


async def test_the_idle_pool_is_bounded(client):
    burst = MAX_IDLE_CONNECTIONS + 5
    together = threading.Barrier(burst, timeout=30)
    ports = []

    def handle(request):
        ports.append(request.client_port)
        together.wait()
        request.reply()

    with FakeServer(handle) as server:
        for _ in range(2):
            async with trio.open_nursery() as nursery:
                for _ in range(burst):
                    nursery.start_soon(client.request, "GET", server.url)
    assert len(set(ports[:burst]) & set(ports[burst:])) == MAX_IDLE_CONNECTIONS


async def test_a_restarted_server_is_reached_again(client):
    with FakeServer(tell_port) as server:
        await client.request("GET", server.url)
        server.stop()
        error = await failure(client.request("GET", f"{server.url}/{SECRET}"))
        assert (error.fault, str(error)) == (
            "unreachable",
            f"cannot reach 127.0.0.1:{server.port}: connection refused",
        )
        server.start()
        assert (await client.request("GET", server.url)).status == 200


@pytest.mark.parametrize(
    ("script", "outcome"),
    [
        (["ok", "drop", "ok"], 200),
        (["ok", "drop", "drop"], "dropped"),
        (["ok", "half"], "dropped"),
        (["drop"], "dropped"),
    ],
)
async def test_only_a_reused_connection_that_said_nothing_is_retried(client, script, outcome):
    steps = [*script, "ok"]

    def handle(request):
        match steps.pop(0):
            case "ok":
                request.reply()
            case "half":
                request.write(b"HTTP/1.1 200")

    with FakeServer(handle) as server:
        if script[0] == "ok":
            await client.request("GET", server.url)
        try:
            result = (await client.request("POST", server.url, body=b"x")).status
        except HttpError as error:
            result = error.fault
    assert (result, steps) == (outcome, ["ok"])


async def test_an_answer_nobody_asked_for_is_never_read_as_the_next(client):
    def handle(request):
        request.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n" + request.path.encode() + extra)
        request.answered = True

    extra = b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray"
    with FakeServer(handle) as server:
        assert [(await client.request("GET", server.url + path)).body for path in ("/a", "/b")] == [
            b"/a",
            b"/b",
        ]


@pytest.mark.parametrize("sent_first", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc"])
async def test_a_cancelled_request_leaves_nothing_for_the_next(client, sent_first):
    arrived = threading.Event()

    def handle(request):
        if request.path == "/slow":
            request.write(sent_first)
            arrived.set()
            hold(server)
        request.reply(200, request.path.encode())

    with FakeServer(handle) as server:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.request, "GET", f"{server.url}/slow")
            await trio.to_thread.run_sync(arrived.wait, 20)
            await trio.testing.wait_all_tasks_blocked()
            nursery.cancel_scope.cancel()
        assert (await client.request("GET", f"{server.url}/next")).body == b"/next"


@pytest.mark.parametrize("sent_first", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nabc"])
async def test_a_silent_server_times_out(client, sent_first):
    async def read_stream():
        async with client.stream("GET", f"{server.url}/{SECRET}", timeout=0.1) as response:
            await response.read()

    with FakeServer(lambda request: (request.write(sent_first), hold(server))) as server:
        assert (
            await failure(client.request("GET", f"{server.url}/{SECRET}", timeout=0.1))
        ).fault == "timeout"
        assert (await failure(read_stream())).fault == "timeout"


async def test_an_endless_trickle_cannot_hold_a_request_for_ever(client):
    def trickle():
        while not threading.Event().wait(0.01):
            yield b"."

    with FakeServer(lambda request: request.stream(trickle())) as server:
        assert (await failure(client.request("GET", server.url, timeout=0.3))).fault == "timeout"


async def test_a_stream_delivers_as_it_goes_and_joins_what_has_arrived(client):
    go_on = threading.Event()

    def handle(request):
        request.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + b"1\r\na\r\n" * 100)
        go_on.wait(20)
        request.write(b"1\r\nb\r\n0\r\n\r\n")

    with FakeServer(handle) as server:
        async with client.stream("GET", server.url) as response:
            assert await response.receive_some() == b"a" * 100
            go_on.set()
            assert [await response.receive_some() for _ in range(3)] == [b"b", b"", b""]


async def test_a_stream_read_to_its_end_frees_its_connection(client):
    with FakeServer(lambda request: request.stream([b"%d" % request.client_port])) as server:
        async with client.stream("GET", server.url) as response:
            port = await response.read()
        assert (await client.request("GET", server.url)).body == port


async def test_a_broken_stream_gives_what_came_and_then_fails(client):
    raw = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\nnonsense\r\n"
    with FakeServer(lambda request: request.write(raw)) as server:
        async with client.stream("GET", server.url) as response:
            assert await response.receive_some() == b"ok"
            assert (await failure(response.receive_some())).fault == "dropped"


@pytest.mark.parametrize(
    "raw",
    [
        b"HTTP/1.0 200 OK\r\n\r\nbody",
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody",
    ],
)
async def test_less_common_answers_are_understood(client, raw):
    with FakeServer(lambda request: request.write(raw)) as server:
        assert (await client.request("GET", server.url)).body == b"body"


@pytest.mark.parametrize(
    "raw",
    [
        SECRET.encode() + b"\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort",
        b"HTTP/1.1 101 Switching\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000 + b"\r\n\r\n",
    ],
    ids=["not-http", "cut-short", "switches-protocol", "huge-head"],
)
async def test_a_bad_answer_is_an_error(client, raw):
    with FakeServer(lambda request: request.write(raw)) as server:
        assert (await failure(client.request("GET", server.url))).fault == "dropped"


async def test_a_body_over_the_limit_is_refused(client):
    with FakeServer(lambda request: request.reply(200, b"x" * 1000)) as server:
        assert (await failure(client.request("GET", server.url, max_bytes=999))).fault == "too_large"
        assert len((await client.request("GET", server.url, max_bytes=1000)).body) == 1000


@pytest.mark.parametrize("value", [f"{SECRET}\r\nX: y", f"{SECRET}\u201d", f"{SECRET}\0"])
async def test_a_bad_header_is_refused_without_quoting_it(client, value):
    with FakeServer() as server:
        assert (await failure(client.request("GET", server.url, headers={"X-Key": value}))).fault == "request"


@pytest.mark.parametrize(
    "shape",
    [
        "{host}/{secret}",
        "ftp://{host}/{secret}",
        "http:///{secret}",
        "http://{host}{secret}",
        "http://a:{secret}@{host}",
        "http://[{secret}",
    ],
)
async def test_a_bad_url_is_refused_without_quoting_it(client, shape):
    with FakeServer() as server:
        url = shape.format(host=f"127.0.0.1:{server.port}", secret=SECRET)
        assert (await failure(client.request("GET", url))).fault == "request"


async def test_failed_requests_leave_no_socket_open(client):
    with FakeServer(lambda request: request.reply(200, b"x" * 500_000)) as server:
        gc.collect()
        before = len(os.listdir("/dev/fd"))  # noqa: PTH208
        errors = [await failure(client.request("GET", server.url, max_bytes=1)) for _ in range(20)]
        server.wait_for(lambda: len(os.listdir("/dev/fd")) <= before)  # noqa: PTH208
    assert {error.fault for error in errors} == {"too_large"}


async def test_a_refused_address_is_never_contacted():
    vetted, served = [], []
    with FakeServer(served.append) as server:
        async with HttpClient(allow_address=lambda address: vetted.append(str(address))) as client:
            for host in ("127.0.0.1", "127.1", "[::ffff:127.0.0.1]"):
                error = await failure(client.request("GET", f"http://{host}:{server.port}/{SECRET}"))
                assert error.fault == "forbidden"
    assert (vetted, served) == (["127.0.0.1"] * 3, [])


async def test_an_allowed_address_is_contacted_under_its_name():
    with FakeServer(lambda request: request.reply(200, request.headers["host"].encode())) as server:
        async with HttpClient(allow_address=lambda address: str(address) == "127.0.0.1") as client:
            response = await client.request("GET", f"http://localhost:{server.port}")
    assert response.body == f"localhost:{server.port}".encode()


def certified(name, authority):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name).configure_cert(context)
    return context


@pytest.fixture
def authority(tmp_path, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return authority


async def test_tls_connections_are_reused_and_replaced(client, authority):
    with FakeServer(tell_port, tls=certified("127.0.0.1", authority)) as server:
        first, second = [(await client.request("GET", server.url)).body for _ in range(2)]
        server.drop_connections()
        assert first == second != (await client.request("GET", server.url)).body


@pytest.mark.parametrize(("name", "trusted"), [("other.test", True), ("127.0.0.1", False)])
async def test_a_wrong_certificate_is_refused(client, authority, name, trusted):
    with FakeServer(tell_port, tls=certified(name, authority if trusted else trustme.CA())) as server:
        error = await failure(client.request("GET", f"{server.url}/{SECRET}"))
        of_stream = await failure(client.open_stream(split_url(server.url)[0]))
    assert error.fault == of_stream.fault == "tls"
    assert "not trusted" in str(error)
    assert str(of_stream) == str(error)


async def test_a_response_that_is_closed_under_its_reader_does_not_fail_the_next_request(client):
    def head_only(request):
        request.write(b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\n")
        hold(silent)

    async def read(response):
        assert (await failure(response.read())).fault == "dropped"

    with FakeServer(head_only) as silent, FakeServer(tell_port) as other:
        async with trio.open_nursery() as nursery:
            with await client.start("GET", silent.url) as response:
                nursery.start_soon(read, response)
                await trio.testing.wait_all_tasks_blocked()
            # The new socket gets the number of the one that was closed.
            assert (await client.request("GET", other.url)).status == 200


async def test_a_stream_of_the_callers_own_has_tls(client, authority):
    with FakeServer(tell_port, tls=certified("127.0.0.1", authority)) as server:
        async with await client.open_stream(split_url(server.url)[0]) as stream:
            await stream.send_all(b"GET / HTTP/1.1\r\nHost: h\r\n\r\n")
            assert (await stream.receive_some()).startswith(b"HTTP/1.1 200")


async def test_a_form_with_a_file_survives_awkward_names_and_a_retry(client, tmp_path):
    content = bytes(range(256)) * 3000
    (tmp_path / "file").write_bytes(content)
    forms = []

    def handle(request):
        forms.append(request.form())
        if len(forms) != 2:
            request.reply()

    file = FilePart(tmp_path / "file", 'caf\u00e9 "1"\r\n.png', "image/png")
    body = await multipart({"caption": "gr\u00fc\u00df\r\n--", "photo": file, "chat": "7"})
    with FakeServer(handle) as server:
        for _ in range(2):
            await client.request("POST", server.url, body=body)

    photo = ("caf\u00e9 %221%22%0D%0A.png", "image/png", content)
    assert forms == [{"caption": "gr\u00fc\u00df\r\n--", "photo": photo, "chat": "7"}] * 3


async def test_a_file_is_sent_whole_or_the_request_fails(client, tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"content")
    body = await file_body(path)
    with FakeServer(lambda request: request.reply(200, request.body)) as server:
        assert (await client.request("PUT", server.url, body=body)).body == b"content"
        path.write_bytes(b"cut")
        with pytest.raises(OSError, match="shrank"):
            await client.request("PUT", server.url, body=body)
