"""How much the web and memory tools read and keep, and how long they and an attachment may take."""

import gzip
import json
import os
from pathlib import Path

import pytest
import trio

from clawtrio.recall.tools import Memory
from clawtrio.tools.attachments import export
from clawtrio.tools.memory.notes import Notes
from clawtrio.tools.tool import ToolError
from clawtrio.tools.web import Web
from tests.fakes.search import FakeBrave
from tests.fakes.server import FakeServer
from tests.tools.kit import Turn
from tests.tools.mounted import Mounted, save

MIB = 2**20


@pytest.fixture
def notes(tmp_path):
    return Turn(tmp_path, Memory().tools)


def note(turn, name, text, modified=1):
    os.utime(path := save(turn.workspace / "memory" / name, text), (modified, modified))
    return path


@pytest.mark.limit("Web and memory: All notes")
async def test_the_number_of_notes(notes):
    # Files that are not notes count too, and cost no indexing.
    usual = note(notes, "0.md", "A day like any other.\n" * 50)
    for number in range(1, 9999):
        os.link(usual, usual.with_name(f"{number}.md" if number < 1000 else f"{number}.txt"))
    note(notes, "last.md", "Miso")
    found = json.loads(await notes.ok("memory_search", query="Miso"))
    assert ([each["path"] for each in found["results"]], found.get("skipped")) == (["memory/last.md"], None)
    note(notes, "another.md", "")
    found = json.loads(await notes.ok("memory_search", query="Miso"))
    assert found == {"results": [], "skipped": ["memory: only the first 10,000 files are searched."]}


@pytest.mark.limit("Web and memory: All notes")
async def test_the_size_of_all_notes(notes):
    for number in range(32):
        os.truncate(note(notes, f"{number}.md", ""), 2 * MIB - (number == 0))
    note(notes, "oldest.md", "a")
    assert await notes.ok("memory_get", path="memory/oldest.md") == "a"
    note(notes, "oldest.md", "ab")
    assert "newer notes already fill 64 MiB" in await notes.error("memory_get", path="memory/oldest.md")


@pytest.mark.limit("Web and memory: `memory_get`")
@pytest.mark.parametrize(("size", "ending"), [(50_000, ""), (50_001, "\n[Cut. Continue with from=2.]")])
async def test_reading_a_note(notes, size, ending):
    note(notes, "a.md", "a" * size)
    assert await notes.ok("memory_get", path="memory/a.md") == "a" * 50_000 + ending


class SlowDisk(Mounted):
    def __init__(self, folder, clock, seconds_a_read):
        super().__init__(folder)
        self.clock, self.seconds_a_read = clock, seconds_a_read

    async def read(self, *arguments):
        self.clock.jump(self.seconds_a_read)
        await trio.lowlevel.checkpoint()
        return await super().read(*arguments)


@pytest.mark.limit("Web and memory: Indexing during a search")
async def test_a_search_answers_from_the_newest_notes_while_the_rest_are_indexed(
    tmp_path, mock_clock, monkeypatch, nursery
):
    read, memory, reads = Notes.read, Memory(nursery=nursery), []

    def slowly(*arguments):
        trio.from_thread.run_sync(mock_clock.jump, 0.5)
        reads.append(arguments)
        return read(*arguments)

    monkeypatch.setattr(Notes, "read", slowly)
    for name in ("FIRST_STEP_BYTES", "STEP_BYTES"):
        monkeypatch.setattr(f"clawtrio.recall.indexer.{name}", 1)
    turn = Turn(tmp_path, memory.tools)
    for number in range(10, 30):
        note(turn, f"{number}.md", "Miso", modified=number)
    found = json.loads(await turn.ok("memory_search", query="Miso", maxResults=50))
    assert [each["path"] for each in found["results"]][:4] == [f"memory/{n}.md" for n in (29, 28, 27, 26)]
    assert len(found["results"]) <= 5
    assert "still being indexed" in found["skipped"][0]
    while len(reads) < 20:
        await trio.lowlevel.checkpoint()
    found = json.loads(await turn.ok("memory_search", query="Miso", maxResults=50))
    assert (len(found["results"]), found.get("skipped")) == (20, None)


@pytest.mark.limit("Web and memory: Copying a file that an agent sends")
async def test_a_slow_copy(tmp_path, mock_clock):
    async def copy(seconds):
        # A second read finds the end of the file.
        place = SlowDisk(tmp_path / "clawd", mock_clock, seconds / 2).place()
        return await export(Turn(tmp_path, (), place=place).context, "a.txt", 99)

    save(tmp_path / "clawd/a.txt", "whole")
    copied = Path((await copy(119)).path)
    with pytest.raises(ToolError, match="more than 120 s"):
        await copy(121)
    assert [path.read_text() for path in copied.parent.iterdir()] == ["whole"]


def browsing(tmp_path, **web):
    tools = Web(allow_address=lambda address: address.is_loopback, **web).tools
    settings = {"fetch": {"maxChars": 10 * MIB, "timeoutSeconds": 100}, "search": {"apiKey": FakeBrave.key}}
    return Turn(tmp_path, tools, {"tools": {"web": settings}})


async def fetched(tmp_path, page, kind):
    headers = {"Content-Type": kind, "Content-Encoding": "gzip"}
    with FakeServer(lambda request: request.reply(200, gzip.compress(page.encode(), 1), headers)) as site:
        return await browsing(tmp_path).ok("web_fetch", url=site.url)


@pytest.mark.limit("Web and memory: A fetched page")
@pytest.mark.parametrize(("more", "note"), [("", ""), ("b", "[Only the first 4 MiB were read.]\n")])
async def test_the_size_of_a_page(tmp_path, more, note):
    assert await fetched(tmp_path, "a" * 4 * MIB + more, "text/plain") == note + "a" * 4 * MIB


@pytest.mark.limit("Web and memory: A fetched page")
@pytest.mark.parametrize(("more", "note"), [("", ""), ("<p>b", "[Only the first 150,000 tags were read.]\n")])
async def test_the_tags_of_a_page(tmp_path, more, note):
    assert await fetched(tmp_path, "<p>" * 150_000 + "a" + more, "text/html") == note + "a"


@pytest.mark.limit("Web and memory: Its URL")
async def test_a_url(tmp_path):
    with FakeServer(lambda request: request.reply(200, b"found")) as site:
        turn, url = browsing(tmp_path), f"{site.url}/?".ljust(8000, "a")
        assert await turn.ok("web_fetch", url=url) == "found"
        assert "8,000 characters" in await turn.error("web_fetch", url=url + "a")


@pytest.mark.limit("Web and memory: A web search")
async def test_a_query_and_its_results(tmp_path):
    with FakeBrave() as brave:
        brave.results = [{"url": f"https://site.test/{number}"} for number in range(30)]
        turn = browsing(tmp_path, brave_url=brave.endpoint)
        assert (await turn.ok("web_search", query="a" * 400, count=21)).count("site.test") == 20
        assert "400 characters" in await turn.error("web_search", query="a" * 401)


@pytest.mark.limit("Web and memory: A web search")
async def test_the_answer_to_a_search(tmp_path):
    def answer(request):
        request.reply(200, b'{"type": "search"}'.ljust(int(request.query["q"])))

    with FakeServer(answer) as server:
        turn = browsing(tmp_path, brave_url=server.url)
        assert await turn.ok("web_search", query=str(2 * MIB)) == "Nothing was found."
        assert "more than 2,097,152 bytes" in await turn.error("web_search", query=str(2 * MIB + 1))


@pytest.mark.limit("Web and memory: Each web tool's cache")
@pytest.mark.parametrize("tool", ["web_fetch", "web_search"])
@pytest.mark.parametrize(("count", "size"), [(100, 1), (10, 100_000)])
async def test_a_cache(tmp_path, tool, count, size):
    asked = []

    def answer(request):
        asked.append(int(request.query["q"]))
        text = "a" * (size if asked[-1] < count else 1)
        if tool == "web_search":
            text = json.dumps({"type": "search", "web": {"results": [{"url": text}]}})
        request.reply(200, text.encode())

    with FakeServer(answer) as server:
        turn = browsing(tmp_path, brave_url=server.url)
        for n in [*range(count), 0, count, 1, 0]:
            await turn.ok(
                tool, **{"query": str(n)} if tool == "web_search" else {"url": f"{server.url}?q={n}"}
            )
    assert asked == [*range(count), count, 0]
