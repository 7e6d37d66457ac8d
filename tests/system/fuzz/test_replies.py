"""What servers send: HTTP replies, event streams, and models' events within them."""

import gzip
import json
import re
from contextlib import suppress

import msgspec
import pytest
import trio

from clawtrio.conversation import AssistantMessage
from clawtrio.net.backoff import retry_after
from clawtrio.net.download import Download
from clawtrio.net.http import HttpClient, HttpError
from clawtrio.net.sse import EventStream
from clawtrio.ports import ModelError
from clawtrio.providers import failover
from tests.fakes.model import FakeModel
from tests.providers.kit import Home, ask, both_apis
from tests.system.fuzz.generators import altered, damaged, in_pieces, soup

BODY = b"Some text.\r\n\r\n0\r\n" * 5
CALL = {"index": 0, "id": "c", "function": {"name": "read", "arguments": '{"path": "a"}'}}
USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 1}
EVENTS = {
    "openai-completions": [
        {"choices": [{"delta": {"content": "Hi", "reasoning": "Hm", "tool_calls": [CALL]}}]},
        {"choices": [{"finish_reason": "tool_calls"}], "usage": USAGE},
    ],
    "anthropic-messages": [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9, "cache_read_input_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "read"}},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"path": "a"}'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ],
}
FAULT = {"error": {"type": "rate_limit_error", "code": 429, "message": "Wait", "metadata": {"raw": "a"}}}


class Server:
    """Answers each request with `reply`, in pieces, and hangs up."""

    def __init__(self, chance):
        self.chance, self.reply, self.url = chance, b"", ""

    async def serve(self, stream):
        with suppress(trio.BrokenResourceError):
            await stream.receive_some()
            for piece in in_pieces(self.chance, self.reply):
                await stream.send_all(piece)
            await stream.send_eof()
            while await stream.receive_some():
                pass


@pytest.fixture
async def server(nursery, chance):
    made = Server(type(chance)(chance.random()))
    listeners = await trio.open_tcp_listeners(0, host="127.0.0.1")
    await nursery.start(trio.serve_listeners, made.serve, listeners)
    made.url = f"http://127.0.0.1:{listeners[0].socket.getsockname()[1]}"
    return made


def any_reply(chance):
    body, head = chance.choice([(BODY, b""), (gzip.compress(BODY, mtime=0), b"Content-Encoding: gzip\r\n")])
    wait = chance.choice([b"1.5", b"Fri, 01 Jan 2100 00:00:00 GMT"])
    framed = [
        b"Content-Length: %d\r\n\r\n%s" % (len(body), body),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\nA: b\r\n\r\n" % (len(body), body),
        b"\r\n" + body,
    ]
    early = chance.choice([b"", b"HTTP/1.1 103 Early Hints\r\n\r\n"])
    return early + b"HTTP/1.1 200 OK\r\nRetry-After: %s\r\n" % wait + head + chance.choice(framed)


async def fetch(url):
    async with HttpClient() as http, http.stream("GET", url) as response:
        assert 0 <= (retry_after(response.headers) or 0) < float("inf")
        download, body = Download(url, response), b""
        while piece := await download.receive_some():
            body += piece
        return body


async def test_a_whole_reply_is_read_and_a_damaged_one_is_read_or_refused(server, chance):
    for _ in range(30):
        server.reply = whole = any_reply(chance)
        assert await fetch(server.url) == BODY
        for _ in range(8):
            server.reply = damaged(chance, whole)
            with suppress(HttpError):
                await fetch(server.url)


def events_by_the_standard(raw):
    events, data = [], []
    for line in re.split(rb"\r\n|\r|\n", raw.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif data and not line:
            events.append(b"\n".join(data))
            data = []
    return events


def test_any_bytes_in_any_pieces_give_the_events_of_the_standard(chance):
    parts = [
        "data",
        "data:",
        "data: ",
        "\ndata:",
        ":",
        " ",
        "a",
        "\r",
        "\n",
        "\n\n",
        "\r\n",
        "\ufeff",
        "\x0b",
    ]
    for _ in range(3000):
        raw, stream = soup(chance, parts, 25).encode(), EventStream()
        events = [event for piece in in_pieces(chance, raw) for event in stream.feed(piece)]
        assert events == events_by_the_standard(raw), raw


@both_apis
async def test_any_events_give_a_message_that_can_be_stored_or_a_model_error(
    server, chance, api, tmp_path, monkeypatch
):
    monkeypatch.setattr(failover, "RETRY_WINDOW_SECONDS", -1)
    with FakeModel() as fake:
        provider = fake.provider(api, cost={"input": 3, "output": 15}) | {"baseUrl": server.url}
    answered = 0
    for number in range(80):
        events = EVENTS[api] if chance.random() < 0.8 else [FAULT]
        at = chance.randrange(len(events))
        events = [altered(chance, event) if index == at else event for index, event in enumerate(events)]
        body = b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events)
        server.reply = b"HTTP/1.1 200 OK\r\n\r\n" + (damaged(chance, body) if number % 4 == 0 else body)
        async with HttpClient() as http:
            try:
                # A home of its own, so that one round's cooldown does not spare the next.
                message = await ask(await Home(tmp_path / str(number), http).model(provider))
            except ModelError:
                continue
        answered += 1
        assert msgspec.json.decode(msgspec.json.encode(message), type=AssistantMessage) == message, body
        # The journal adds these up in 64 bits.
        assert all(0 <= count < 2**40 for count in msgspec.structs.astuple(message.usage)[:5]), body
        assert 0 <= message.usage.cost.total < 10**9, body
    assert answered > 10
