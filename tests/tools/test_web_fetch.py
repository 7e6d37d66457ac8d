import gzip
import itertools
import socket
import time
import tracemalloc
from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.net.public import is_public
from clawtrio.tools.web import Web, cache
from clawtrio.tools.web.page import html_text
from tests.fakes.server import FakeServer
from tests.tools.kit import Turn

PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 169.254.169.254 172.16.0.1
172.31.255.255 192.0.0.192 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 168.63.129.16"""
PUBLIC = "1.1.1.1 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255"


@pytest.mark.parametrize(
    ("addresses", "public"), [(PRIVATE, False), (PUBLIC, True)], ids=["private", "public"]
)
def test_an_address_is_judged_alike_in_every_form(addresses, public):
    for text in addresses.split():
        digits = IPv4Address(text).packed.hex()
        for form in (text, f"::ffff:{text}", f"64:ff9b::{text}", f"2002:{digits[:4]}:{digits[4:]}::1"):
            assert is_public(ip_address(form)) is public, form


def test_only_global_ipv6_is_public():
    local = [
        "::",
        "::1",
        "::7f00:1",
        "fe80::1%eth0",
        "fd00::1",
        "fec0::1",
        "ff02::1",
        "2001::1",
        "64:ff9b:1::1",
    ]
    assert [text for text in local if is_public(ip_address(text))] == []
    assert is_public(ip_address("2606:4700::1111"))


class Site(FakeServer):
    def __init__(self):
        super().__init__()
        self.pages, self.requests = {}, []

    def serve(self, path, body=b"", status=200, kind="text/plain", **headers):
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = (status, body, {"Content-Type": kind, **headers})
        return self.url + path

    def handle(self, request):
        self.requests.append(request)
        request.reply(*self.pages[request.path])


@pytest.fixture
def site():
    with Site() as server:
        yield server


@pytest.fixture
def turn(tmp_path):
    tools = Web(allow_address=lambda address: str(address) == "127.0.0.1").tools
    return lambda caller=(), **fetch: Turn(
        tmp_path, tools, {"tools": {"web": {"fetch": fetch}}}, **dict(caller)
    )


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]"])
async def test_this_machine_is_refused_however_it_is_spelt(tmp_path, site, host):
    site.serve("/")
    error = await Turn(tmp_path, Web().tools).error("web_fetch", url=f"http://{host}:{site.port}/")
    assert "only public" in error
    assert site.requests == []


async def test_a_redirect_is_vetted_like_the_first_hop(turn, site):
    with socket.create_server(("127.0.0.2", 0)) as inner:
        inner.setblocking(False)
        url = site.serve("/", status=302, location=f"http://127.0.0.2:{inner.getsockname()[1]}/")
        assert "only public" in await turn().error("web_fetch", url=url)
        with pytest.raises(BlockingIOError):
            inner.accept()


async def test_redirects_are_followed_up_to_the_limit(turn, site):
    url = site.serve("/a", status=301, location="b")
    site.serve("/b", status=307, location="/tür".encode().decode("latin-1"))
    last = site.serve("/t%C3%BCr", b"arrived")
    assert "more than 1 times" in await turn(maxRedirects=1).error("web_fetch", url=url)
    assert await turn(maxRedirects=2).ok("web_fetch", url=url) == f"[Redirected to {last}]\narrived"


@pytest.mark.parametrize(
    ("page", "said"),
    [
        ({"status": 302, "location": "file:///notes"}, "http://"),
        ({"status": 302, "location": "http://[x"}, "malformed"),
        ({"status": 404, "body": b"No such recipe"}, "404. No such recipe"),
        ({"kind": "application/pdf", "body": b"%PDF-1.7"}, "it is damaged"),
        ({"kind": "video/mp4", "body": b"film"}, "video/mp4, not text"),
        ({"body": b"\0\1\2"}, "not text"),
        ({"body": b"plain", "content_encoding": "gzip"}, "damaged"),
        ({"body": gzip.compress(b"words" * 99)[:-9], "content_encoding": "gzip"}, "cut short"),
        ({"body": b"x", "content_encoding": "br"}, "not asked for"),
    ],
)
async def test_a_failure_says_what_went_wrong(turn, site, page, said):
    assert said in await turn().error("web_fetch", url=site.serve("/", **page))


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("text/plain; charset=ISO-8859-1", "Grüße 5 €".encode("cp1252"), "Grüße 5 €"),
        ("text/html", '<meta charset="gb2312"><p>你好'.encode("gbk"), "你好"),
        ("text/plain", "Grüße".encode("utf-16"), "Grüße"),
        ("text/plain; charset=punycode", "Grüße".encode(), "Grüße"),
        ("application/json", b'{"a": "<b>"}', '{"a": "<b>"}'),
    ],
)
async def test_a_compressed_page_is_read_in_its_charset(turn, site, kind, body, text):
    url = site.serve("/", gzip.compress(body), kind=kind, content_encoding="gzip")
    assert await turn().ok("web_fetch", url=url) == text


@pytest.mark.limit("Web and memory: A fetched page")
async def test_a_huge_compressed_page_is_unpacked_only_to_the_limit(turn, site):
    url = site.serve("/", gzip.compress(b"a" * 80_000_000, 1), content_encoding="gzip")
    tracemalloc.start()
    try:
        text = await turn(maxChars=200).ok("web_fetch", url=url, maxChars=10**9)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert text.startswith("[Only the first 4 MiB")
    assert text.endswith("a\n[Cut at 200 characters.]")
    assert peak < 40_000_000


async def test_a_page_that_drips_runs_out_of_time(turn):
    drips = (time.sleep(0.1) or b"." for _ in itertools.count())
    with FakeServer(lambda request: request.stream(drips)) as server:
        assert "more than 1 s" in await turn(timeoutSeconds=1).error("web_fetch", url=server.url)


async def test_a_page_is_cached_for_its_session_alone(turn, site):
    url = site.serve("/", b"old")
    await turn(userAgent="Reader/1").ok("web_fetch", url=url)
    assert site.requests[0].headers["user-agent"] == "Reader/1"
    site.serve("/", b"new")
    assert await turn().ok("web_fetch", url=url) == "old"
    assert await turn({"session_key": "agent:main:dm:2"}).ok("web_fetch", url=url) == "new"
    assert await turn(cacheTtlMinutes=0).ok("web_fetch", url=url) == "new"
    assert turn(enabled=False).toolbox.specs == ()


async def test_the_cache_forgets_the_oldest(mock_clock):
    held = cache.TextCache()
    for key in range(cache.MAX_ENTRIES + 1):
        held.put(key, "x", 15)
    assert (held.get(0, 15), held.get(1, 15)) == (None, "x")
    held.put("big", "x" * (cache.MAX_CHARACTERS - 1), 15)
    assert (held.get(cache.MAX_ENTRIES - 1, 15), held.get(cache.MAX_ENTRIES, 15)) == (None, "x")
    mock_clock.jump(15 * 60)
    assert held.get("big", 15) is None


async def test_the_cache_lets_go_of_an_answer_that_is_too_old(mock_clock):
    held = cache.TextCache()
    held.put("old", "x", 15)
    mock_clock.jump(10 * 60)
    held.put("newer", "y", 15)
    mock_clock.jump(10 * 60)
    held.put("newest", "z", 15)
    assert [held.get(key, 60) for key in ("old", "newer", "newest")] == [None, "y", "z"]


async def test_html_becomes_markdown_or_text(turn, site):
    page = b"""<!doctype html><title>Soup &amp; bread</title><style>p {}</style><nav><a href=/>Home</a></nav>
    <h1>Soup</h1><p>See <a href="b/c"> the <b>stock</b></a>.<a href=/x></a><div hidden><p>Ad</div>
    <ol><li>Chop<ul><li>finely</ul><li>Boil</ol><script>let a = "<p>no"</script><![if x]><![odd[ ]]>
    <table><tr><th>a<th>b<tr><td><td>2</table><pre>x\n  y</pre>R&D"""
    url = site.serve("/a/", page, kind="text/html")
    assert await turn().ok("web_fetch", url=url) == (
        f"Title: Soup & bread\n\n# Soup\n\nSee [the stock]({url}b/c).\n1. Chop\n  - finely\n2. Boil\n\n"
        "| a | b\n| | 2\n\n```\nx\n  y\n```\n\nR&D"
    )
    assert "\n\nSoup\n\nSee the stock.\n" in await turn().ok("web_fetch", url=url, extractMode="text")


def test_the_main_part_stands_for_the_page_if_it_has_the_text():
    assert html_text(f"<p>Menu<main>{'word ' * 50}</main>Legal") == ("word " * 50).strip()
    assert html_text("<main>Loading</main><p>Story") == "Loading\n\nStory"


@pytest.mark.limit("Web and memory: A fetched page")
def test_a_page_of_endless_tags_is_cut():
    assert html_text("start" + "<br>" * 200_000 + "end") == "[Only the first 150,000 tags were read.]\nstart"


TAGS = ["a href=/x", "pre", "code", "li", "ol", "ul", "td", "tr", "main", "h2", "div", "p", "span"]
MARKUP = [f"<{tag}>" for tag in TAGS] + [f"</{tag.split()[0]}>" for tag in TAGS] + ["<![x]>", "&#99999999;"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*MARKUP, "word", "word "]), max_size=25), st.booleans())
def test_no_misnesting_loses_a_word(pieces, markdown):
    page = "".join(pieces)
    assert html_text(page, "http://site.test/", markdown=markdown).count("word") == page.count("word")
