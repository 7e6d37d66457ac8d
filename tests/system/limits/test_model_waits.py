"""How long a model, its server and its download are waited for."""

import hashlib
from math import inf
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from clawtrio.config import config_from_dict
from clawtrio.conversation import text_of
from clawtrio.embedded.hub import HubClient, HubFile
from clawtrio.embedded.process import Child
from clawtrio.errors import UserError
from clawtrio.net.http import HttpClient
from clawtrio.providers.check import check_model
from clawtrio.providers.discovery import find_server
from clawtrio.providers.embedded_model import EmbeddedModel
from tests.fakes.model_streams import event
from tests.net.slow_server import STREAM_HEAD, SlowServer, head
from tests.providers.kit import Home, ask, assistant, failure_of

ANSWER = event({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]})
KEEP_ALIVE = b": still here\n\n"


@pytest.fixture
def server(monkeypatch, nursery):
    return SlowServer(monkeypatch, nursery)


def provider(url="https://model.test"):
    return {"baseUrl": url, "models": [{"id": "m"}]}


async def answer(tmp_path, *url):
    return text_of(await ask(await Home(tmp_path, HttpClient()).model(provider(*url))))


@pytest.mark.limit("Models: Silence from a server")
@pytest.mark.parametrize(
    ("url", "limit"),
    [
        ("https://model.test", 300),
        ("https://127.0.0.1", 1800),
        ("https://localhost", 1800),
        ("http://model.test", 1800),
    ],
)
async def test_silence_before_and_within_a_reply(tmp_path, server, autojump_clock, url, limit):
    server.scripts = [
        [limit - 1, STREAM_HEAD, limit - 1, ANSWER],
        [limit + 1, STREAM_HEAD, ANSWER],
        [STREAM_HEAD, limit + 1, ANSWER],
    ]
    assert await answer(tmp_path, url) == "hi"
    for _ in range(2):
        assert f"{limit} s" in str(await failure_of(answer(tmp_path, url)))


@pytest.mark.limit("Models: One attempt")
async def test_a_reply_that_trickles_for_an_hour(tmp_path, server, autojump_clock):
    trickle = [STREAM_HEAD, *[10, KEEP_ALIVE] * 359]
    server.scripts = [[*trickle, 9, ANSWER], [*trickle, 11, ANSWER]]
    assert await answer(tmp_path) == "hi"
    assert "no whole reply in 3600 s" in str(await failure_of(answer(tmp_path)))


@pytest.mark.limit("Models: Retries of one call")
@pytest.mark.parametrize(("retry_after", "rounds"), [(0, 5), (14.9, 5), (15.1, 4), (59.9, 2), (60.1, 1)])
async def test_retries(tmp_path, server, autojump_clock, retry_after, rounds):
    server.scripts = [[head(b"", 429, f"Retry-After: {retry_after}\r\n")]]
    assert (await failure_of(answer(tmp_path))).fault == "rate_limit"
    assert len(server.connected_at) == rounds
    assert trio.current_time() == server.connected_at[-1] <= 60


@pytest.mark.limit("Models: `models check`, and the check of `models auth`")
@pytest.mark.parametrize("key", [None, "a-new-key"])
@pytest.mark.parametrize(("seconds", "fault"), [(59, None), (61, "timeout")])
async def test_a_check(tmp_path, server, autojump_clock, key, seconds, fault):
    server.scripts = [[seconds, STREAM_HEAD, ANSWER]]
    config = config_from_dict({"models": {"providers": {"own": provider()}}}, environ={"HOME": str(tmp_path)})
    assert (await check_model(config, "main", "own/m", key=key)).fault == fault


@pytest.mark.limit("Models: `models check`, and the check of `models auth`")
@pytest.mark.parametrize(("seconds", "fault"), [(599, None), (601, "timeout")])
async def test_a_check_of_the_embedded_model(tmp_path, monkeypatch, autojump_clock, seconds, fault):
    async def think(*_, **__):
        await trio.sleep(seconds)
        return assistant("OK")

    monkeypatch.setattr(EmbeddedModel, "wait", lambda *_: trio.sleep(10_000))
    monkeypatch.setattr(EmbeddedModel, "call", think)
    config = config_from_dict({}, environ={"HOME": str(tmp_path)})
    assert (await check_model(config, "main", "embedded")).fault == fault
    assert trio.current_time() == 10_000 + min(seconds, 600)


@pytest.mark.limit("Models: Looking for a local server")
@pytest.mark.parametrize(
    ("to_head", "to_body", "found"), [(1.4, 1.5, True), (3.1, 0, False), (1.6, 1.5, False)]
)
async def test_a_slow_local_server(server, autojump_clock, to_head, to_body, found):
    tags = b'{"models": [{"name": "m"}]}'
    server.scripts = [[to_head, head(tags), to_body, tags], [head(b"{}"), b"{}"]]
    assert bool(await find_server(HttpClient(), {})) == found


@pytest.mark.limit("Models: A download")
@pytest.mark.parametrize(
    ("first_try", "retried_at"), [([59, head(b"ab"), b"ab"], []), ([inf], [61]), ([head(b"ab"), inf], [61])]
)
async def test_a_silent_download(tmp_path, server, autojump_clock, first_try, retried_at):
    server.scripts = [first_try, [head(b"ab"), b"ab"]]
    file = HubFile("file", "m.gguf", hashlib.sha1(b"blob 2\0ab").hexdigest(), 2)
    hub = HubClient(HttpClient(), {"HF_ENDPOINT": "http://hub.test"})
    assert (await hub.download("maker/tiny", file, tmp_path, lambda _: None)).read_bytes() == b"ab"
    # The pause before a second try is about a second.
    assert server.connected_at[1:] == pytest.approx(retried_at, abs=0.25)


@pytest.mark.limit("Models: Loading or converting the embedded model")
async def test_a_child_that_works_for_long_and_then_falls_silent(nursery, autojump_clock):
    output, stdout = trio.testing.memory_stream_one_way_pair()
    reported = []

    async def work():
        for seconds in [599] * 10 + [601]:
            await trio.sleep(seconds)
            await output.send_all(b'{"fraction": 0.5}\n')

    nursery.start_soon(work)
    with pytest.raises(UserError, match="silent for 600 s"):
        await Child(SimpleNamespace(stdout=stdout)).follow(reported.append)
    assert len(reported) == 10
