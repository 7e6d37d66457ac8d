import json
import os

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.tools.memory import Memory
from clawtrio.tools.memory.index import MAX_INDEXES_PER_AGENT
from clawtrio.tools.memory.text import PASSAGE_CHARACTERS, passages
from tests.tools.kit import Turn
from tests.tools.mounted import Mounted, save

NOTES = {
    "MEMORY.md": "\ufeff# Home\r\n\r\nThe cat is called Miso.\r\n\r\n# Work\r\nRunning servers, we.\r\n",
    "memory/de.md": "Frau Müller wohnt in der Hauptstraße. Der Haustürschlüssel liegt bei Herrn Goebel.",
    "memory/2026/arzt.md": "Termin beim Zahnarzt, higher education",
    "memory/zh.md": "妈妈的生日是三月五号，她喜欢猫和iPhone。",
    "memory/other.txt": "Miso",
    "SOUL.md": "Miso",
}
SANDBOXED = {"tools": {"sandbox": {"tools": {"allow": ["group:memory"]}}}}


@pytest.fixture
def turn(tmp_path):
    for name, text in NOTES.items():
        os.utime(save(tmp_path / "clawd" / name, text), (1, 1))
    return Turn(tmp_path, Memory().tools)


async def search(turn, query, **arguments):
    return json.loads(await turn.ok("memory_search", query=query, **arguments))["results"]


async def paths(turn, query, **arguments):
    return [result["path"] for result in await search(turn, query, **arguments)]


async def test_a_result_says_where_to_read_on(turn):
    assert await search(turn, "miso") == [
        {"path": "MEMORY.md", "startLine": 1, "endLine": 3, "snippet": "# Home\n\nThe cat is called Miso."}
    ]
    assert await turn.ok("memory_get", path="MEMORY.md", lines=1, **{"from": 3}) == "The cat is called Miso."
    assert "only 6 lines" in await turn.error("memory_get", path="MEMORY.md", **{"from": 7})
    assert await paths(turn, "cat") == ["MEMORY.md", "memory/2026/arzt.md"]


@pytest.mark.parametrize(
    ("path", "queries"),
    [
        ("memory/de.md", "MÜLLER Mueller Muller Mu\u0308ller hauptstrasse Straße Schlüssel Tür Göbel"),
        ("memory/zh.md", "生日 猫 妈妈什么时候过生日？ iphone ｉＰｈｏｎｅ"),
        ("memory/2026/arzt.md", "Zahnarzttermin arzt"),
        ("MEMORY.md", "runs server we"),
    ],
)
async def test_a_note_is_found_however_the_word_is_written(turn, path, queries):
    for query in queries.split():
        assert await paths(turn, query) == [path], query


async def test_a_query_is_only_ever_text(turn):
    for query in ('"miso', "NOT miso", "text:miso*", "NEAR(miso", "-miso ^", "miso\0", "miso'; --"):
        assert await paths(turn, query) == ["MEMORY.md"], query
    for query in ("*", '"', "\u0301", "日生", "unheard"):
        assert await paths(turn, query) == [], query


async def test_only_changed_notes_are_read_again(tmp_path, turn):
    box = Mounted(turn.workspace)
    turn = Turn(tmp_path, Memory().tools, SANDBOXED, place=box.place("rw"))
    await search(turn, "miso")
    box.reads.clear()
    (turn.workspace / "memory/de.md").unlink()
    before = save(turn.workspace / "MEMORY.md", "Tofu").stat().st_mtime_ns
    assert await paths(turn, "miso müller") == []
    assert box.reads == ["/workspace/MEMORY.md"]
    # A second edit within one tick of the file system's clock.
    os.utime(save(turn.workspace / "MEMORY.md", "Nori"), ns=(before, before))
    assert await paths(turn, "nori") == ["MEMORY.md"]
    assert await paths(turn, "tofu") == []


@pytest.mark.parametrize("kept", [0, 100, 8192])
async def test_a_damaged_index_is_rebuilt(tmp_path, turn, kept):
    await search(turn, "miso")
    (index,) = tmp_path.glob(".clawdbot/agents/main/memory-index/*")
    index.write_bytes(index.read_bytes()[:kept].ljust(index.stat().st_size, b"\xee"))
    assert await paths(turn, "miso") == ["MEMORY.md"]
    assert index.stat().st_mode & 0o777 == 0o600


async def test_notes_alike_in_name_size_and_time_never_cross(tmp_path):
    tools, found = Memory().tools, {}

    async def ask(number):
        os.utime(save(tmp_path / f"box{number}/MEMORY.md", f"code {number:02}"), (1, 1))
        agent = "work" if number == 0 else "main"
        place = Mounted(tmp_path / f"box{number}").place()
        turn = Turn(
            tmp_path, tools, SANDBOXED, place=place, agent_id=agent, session_key=f"agent:{agent}:dm:{number}"
        )
        found[number] = [result["snippet"] for result in await search(turn, "code")]

    async with trio.open_nursery() as nursery:
        for number in range(20):
            nursery.start_soon(ask, number)
    assert found == {number: [f"code {number:02}"] for number in range(20)}
    assert len(list(tmp_path.glob(".clawdbot/agents/main/memory-index/*"))) == MAX_INDEXES_PER_AGENT


async def test_nothing_but_notes_can_be_read(tmp_path, turn):
    diary = save(tmp_path / "private/diary.md", "confession")
    (turn.workspace / "memory/link.md").symlink_to(diary)
    (turn.workspace / "memory/folder").symlink_to(diary.parent)
    for path in ("SOUL.md", "memory/../SOUL.md", str(diary), "memory/link.md", "memory/folder/diary.md", ""):
        assert "no note" in await turn.error("memory_get", path=path)
    assert await paths(turn, "confession") == []


async def test_large_notes_are_paged_or_named(turn):
    save(turn.workspace / "memory/long.md", ("x" * 99 + "\n") * 600)
    assert (await turn.ok("memory_get", path="memory/long.md")).endswith("Continue with from=501.]")
    save(turn.workspace / "memory/huge.md", "x" * 3_000_000)
    assert "memory/huge.md: larger than 2 MiB" in await turn.ok("memory_search", query="miso")


async def test_an_agents_settings_override_the_defaults(tmp_path, turn):
    def configured(defaults, own):
        agents = {"defaults": {"memorySearch": defaults}, "list": [{"id": "main", "memorySearch": own}]}
        return Turn(tmp_path, Memory().tools, {"agents": agents})

    assert configured({"enabled": False}, {}).toolbox.specs == ()
    assert len(configured({"enabled": False}, {"enabled": True}).toolbox.specs) == 2
    one, two, query = {"query": {"maxResults": 1}}, {"query": {"maxResults": 2}}, "miso müller termin 猫"
    assert len(await search(configured(one, {}), query)) == 1
    assert len(await search(configured(one, two), query)) == 2
    assert len(await search(configured(one, two), query, maxResults=3)) == 3


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.builds(str.__mul__, st.sampled_from(["a", "#", " ", "b "]), st.integers(0, 800)), max_size=12)
)
def test_passages_are_short_true_and_cover_every_line(lines):
    covered = set()
    for first, last, text in passages(lines):
        assert len(text) <= PASSAGE_CHARACTERS
        assert "".join(text.split()) in "".join("".join(lines[first - 1 : last]).split())
        covered.update(range(first, last + 1))
    assert covered >= {number for number, line in enumerate(lines, 1) if line.strip()}
