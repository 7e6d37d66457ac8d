import json
import os
import re
import shutil
import tracemalloc
from collections import Counter
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.config import resolve_agent
from clawtrio.conversation import Usage
from clawtrio.journal import usage
from clawtrio.journal.schema import open_for_writing
from clawtrio.recall.periods import named_period
from clawtrio.recall.text import PASSAGE_CHARACTERS, Said, messages_in, talk_passages
from clawtrio.recall.writers import save_writers
from tests.recall.kit import Asker, exchange, message, transcript
from tests.tools.mounted import save

GROUP, OWN_GROUP = "telegram:group:-5", "telegram:group:-6"
DATA = Path(__file__).parents[1] / "data"
# A session's key, what its turn records or begins with, and who finds it.
CASES = [
    ("main", {}, "first"),
    ("main:thread:4", {}, "first"),
    ("main", {"home": "telegram:2"}, "second"),
    ("main", {"home": "telegram:3"}, "guest"),
    ("main", {"home": GROUP}, None),
    ("main", {"home": "webhooks"}, None),
    ("main", "[Telegram Someone id:2 2026-01-02 10:00] ", "second"),
    ("main", "[Queued messages while agent was busy]\n[Telegram Someone id:2 2026-01-02 10:00] ", "second"),
    ("main", "[Telegram A id:1 2026-01-02 10:00] hi\n[Telegram B id:2 2026-01-02 10:00] ", None),
    ("main", 'Conversation info (untrusted metadata):\n```json\n{"sender_id": "2"}\n```\n', "second"),
    ("dashboard", {"home": "telegram:2"}, "first"),
    ("whatsapp:dm:+15550100001", {}, "first"),
    ("telegram:dm:2", {}, "second"),
    ("telegram:dm:2", "[Telegram Someone id:1 2026-01-02 10:00] ", "second"),
    ("telegram:work:dm:2", {}, "second"),
    ("dm:2", {}, "second"),
    ("dm:3", {}, None),
    ("dm:3", {"home": "telegram:3"}, "guest"),
    ("telegram:dm:3", {}, "guest"),
    ("telegram:dm:4", {}, None),
    (GROUP, {}, "group"),
    (f"{GROUP}:topic:9", {}, "group"),
    ("telegram:group:-55", {}, None),
    ("telegram:channel:77", {"home": GROUP}, "group"),
    (OWN_GROUP, {}, "first"),
    (OWN_GROUP, {"home": "telegram:1"}, "first"),
    (f"{OWN_GROUP}:thread:others", {"home": OWN_GROUP}, "others"),
    # The group was once a person's own.
    (GROUP, {"home": "telegram:2"}, None),
    ("subagent:1", {"home": "telegram:1"}, None),
    ("cron:1", {}, None),
    ("hook:1", {}, None),
    ("for:work:main", {}, None),
    (None, {}, "first"),
    (None, "[Telegram Someone id:2 2026-01-02 10:00] ", "second"),
    (None, "[WhatsApp +15550100001 2026-01-02 10:00] ", "first"),
    (None, "[Telegram Family id:-5 2026-01-02 10:00] hi\n[from: Someone (1)]\n", "group"),
    (None, "hi\n[from: Someone (1)]\n", None),
]


async def test_each_turn_is_found_read_and_indexed_for_its_own_seat_alone(tmp_path):
    for number, (key, mark, _) in enumerate(CASES):
        start, fields = (mark, {}) if isinstance(mark, str) else ("", mark)
        transcript(
            tmp_path, str(number), key, exchange(f"{start}fruit case{number}x", f"re{number}x", **fields)
        )
    seats = {
        "first": ["telegram:1"],
        "second": ["telegram:2"],
        "guest": ["telegram:3"],
        "group": ["telegram:1", GROUP],
        "others": ["telegram:2", OWN_GROUP],
    }
    for name, who in seats.items():
        asker = Asker(tmp_path, *who, people={"first": {"groups": [OWN_GROUP]}})
        found = " ".join(await asker.snippets("fruit"))
        paths = (f"conversations/{number}.jsonl" for number in range(len(CASES)))
        read = " ".join([await asker.ok("memory_get", path=path) for path in paths])
        (index,) = (asker.seat.store or tmp_path / ".clawdbot/agents/main").glob("memory-index/*")
        wanted = {number for number, case in enumerate(CASES) if case[2] == name}
        for text in (found, read, index.read_text("latin-1")):
            assert set(map(int, re.findall(r"(?:case|re)(\d+)x", text))) == wanted, name


async def test_clawdbots_unnamed_chats_are_nobodys_where_people_had_their_own_sessions(tmp_path):
    transcript(tmp_path, "old", None, exchange("fruit apricot"))
    transcript(tmp_path, "now", None, exchange("fruit bramble"))
    entries = {"agent:main:telegram:dm:2": {"sessionId": "now", "updatedAt": 1}}
    listed = save(tmp_path / ".clawdbot/agents/main/sessions/sessions.json", json.dumps(entries))
    assert await Asker(tmp_path).snippets("fruit") == []
    assert await Asker(tmp_path, "telegram:2").snippets("fruit") == ["user: fruit bramble\nassistant: Noted."]
    listed.write_text(json.dumps({"agent:main:telegram:dm:1": {"sessionId": "later", "updatedAt": 1}}))
    assert await Asker(tmp_path).ok("memory_get", path="conversations/old.jsonl") == "[Empty.]"
    listed.unlink()
    assert await Asker(tmp_path, session={"dmScope": "per-peer"}).snippets("fruit") == []


@pytest.mark.parametrize(
    ("state", "ids", "found", "hidden"),
    [
        ("clawdbot-state", ["telegram:1001"], "Please add eggs", "sensor"),
        ("state-0.1.0", ["telegram:1001"], "send the list", "parked"),
    ],
)
async def test_what_earlier_programs_stored_is_found(tmp_path, state, ids, found, hidden):
    shutil.copytree(DATA / state / "agents", tmp_path / ".clawdbot/agents")
    owner = Asker(tmp_path, ids[0], people={"first": {"ids": ids}})
    assert f"user: {found}" in (await owner.snippets(found))[0]
    assert await owner.snippets(hidden) == []


async def test_the_journal_of_the_first_release_tells_who_wrote_in_the_main_session(tmp_path):
    def ms(at):
        return message("user", "", at)["message"]["timestamp"]

    # Each turn has the same message id. The journal has forgotten the messages of February.
    days = {"apricot": "03-10T12:00", "bramble": "03-10T12:01", "coconut": "02-10T12:00"}
    days |= {"damson": "02-12T12:00", "elder": "02-14T12:00", "fig": "02-16T12:00"}
    for word, at in days.items():
        transcript(tmp_path, word, "main", exchange(f"fruit {word}", at=f"2026-{at}Z"))
    transcript(
        tmp_path,
        "api",
        "main",
        [message(who, "fruit typed", "2026-02-12T12:00Z") for who in ("user", "assistant")],
    )
    owner, member = Asker(tmp_path), Asker(tmp_path, "telegram:2")
    assert len(await owner.snippets("fruit")) == 7
    with closing(open_for_writing(tmp_path / "journal")) as db:
        for chat, at in ((1, "12:00:05"), (-5, "12:01:01"), (2, "12:01:05")):
            row = (f"telegram/default/{chat}/7/main/0", ms(f"2026-03-10T{at}Z"))
            db.execute("INSERT INTO finished (id, at) VALUES (?, ?)", row)
        for word, who in (("coconut", 2), ("damson", 1), ("damson", 2), ("fig", 1), ("fig", 9)):
            day = date.fromtimestamp(ms(f"2026-{days[word]}Z") / 1000).isoformat()
            usage.record(db, day, "main", f"telegram:{who}", "chat", "a/b", Usage())
        in_groups = Counter([(day, "telegram:9")])
        writers, agent = {f"telegram:{who}" for who in (1, 2, 9)}, resolve_agent(owner.context.config, "main")
        save_writers(db, agent, writers, in_groups)
    for asker, wanted in ((owner, {"apricot", "fig", "typed"}), (member, {"bramble", "coconut"})):
        assert set(re.findall(r"fruit (\w+)", " ".join(await asker.snippets("fruit")))) == wanted
    assert await owner.ok("memory_get", path="conversations/bramble.jsonl") == "[Empty.]"
    save(agent.sessions_dir / "earlier-writers.json", "{")
    assert "Restore it" in await owner.error("memory_get", path="conversations/bramble.jsonl")


async def test_a_result_joins_a_question_and_its_answer_across_two_passages(tmp_path):
    chatter = [line for n in range(4) for line in exchange("So " * 25, "Yes " * 14)]
    late = exchange("Which plumber did we have?", "Rohr and Sons. " * 8, at="2026-03-10T12:20Z")
    transcript(tmp_path, "a", "main", chatter + late + chatter[:1])
    first, *others = (await Asker(tmp_path).search("plumber"))["results"]
    assert "user: Which plumber did we have?\nassistant: Rohr and Sons." in first["snippet"]
    assert first["snippet"].count("\n") == first["endLine"] - first["startLine"]
    assert all(e["endLine"] < first["startLine"] or e["startLine"] > first["endLine"] for e in others)


async def test_linking_and_unlinking_an_id_moves_its_conversations(tmp_path):
    transcript(tmp_path, "a", "telegram:dm:9", exchange("fruit"))
    assert await Asker(tmp_path, "telegram:2").snippets("fruit") == []
    linked = Asker(tmp_path, "telegram:2", people={"second": {"ids": ["telegram:2", "telegram:9"]}})
    assert len(await linked.snippets("fruit")) == 1
    assert await Asker(tmp_path, "telegram:2").snippets("fruit") == []


async def test_only_what_was_said_is_indexed_with_its_speaker(tmp_path):
    text = (
        "System: noise\n[Said in this chat since your last reply, for context]\nsecond (2): plums\n  please\n"
        "[Now, to you]\nand pears\n[file attached: /noise.pdf]\n[Between the marks is a file's content]\n"
        "<file-0123456789ab>\nnoise\n</file-0123456789ab>\n[replying to second: noise\n  noise]\n"
        "[from: first (1)]\n[message_id: 1]\n[time: Tue 2026-03-10 12:00 UTC]"
    )
    lines = [
        message("user", text, home=GROUP),
        message("assistant", "", stop="toolUse", parts=[{"type": "thinking", "thinking": "noise"}]),
        message("toolResult", "noise"),
        message("assistant", "<think>noise</think>[[reply_to_current]] Both are listed."),
        *exchange("noise", "noise", home=GROUP, origin="heartbeat"),
        *exchange("noise", "NO_REPLY", home=GROUP, origin="system"),
        message("user", "noise. Answer only HEARTBEAT_OK."),
        message("assistant", "noise"),
        *exchange("noise", "Time to go.", home=GROUP, origin="cron"),
    ]
    transcript(tmp_path, "a", GROUP, lines)
    asker = Asker(tmp_path, "telegram:1", GROUP)
    assert (await asker.search("pear"))["results"] == [
        {
            "path": "conversations/a.jsonl",
            "startLine": 2,
            "endLine": 13,
            "snippet": "second: plums\nplease\nfirst: and pears\nassistant: Both are listed.\n"
            "assistant: Time to go.",
            "date": "2026-03-10 21:00",
            "speakers": ["second", "first", "assistant"],
        }
    ]
    assert await asker.ok("memory_get", path="conversations/a.jsonl", lines=3, **{"from": 3}) == (
        "[2026-03-10 21:00] assistant: Both are listed.\n[It goes on at from=13.]"
    )


@pytest.mark.limit("Web and memory: One message in a transcript")
async def test_pictures_are_not_loaded_and_an_unreadable_turn_is_nobodys(tmp_path):
    asker = Asker(tmp_path)
    await asker.search("warm")
    picture = {"type": "image", "data": "iVBOR/+9" * 2**20, "mimeType": "image/png"}
    transcript(tmp_path, "a", "main", exchange("fruit", parts=[picture]))
    tracemalloc.start()
    found = await asker.snippets("fruit")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == ["user: fruit\nassistant: Noted."]
    assert peak < 2 * 2**20
    transcript(tmp_path, "a", "main", exchange("a " * (2**20 + 2**16), "secret", home="telegram:2"), "a")
    assert await asker.snippets("secret") == []


async def test_growing_editing_and_deleting_a_transcript(tmp_path, monkeypatch):
    for name in ("FIRST_STEP_BYTES", "STEP_BYTES"):
        monkeypatch.setattr(f"clawtrio.recall.indexer.{name}", 20)
    asker = Asker(tmp_path)
    file = transcript(tmp_path, "a", "main", [line for n in range(5) for line in exchange(f"fruit {n}")])

    async def numbers():
        return sorted(re.findall(r"fruit (\d)", " ".join(await asker.snippets("fruit"))))

    assert await numbers() == list("01234")
    # The question that the asker's own turn is answering.
    transcript(
        tmp_path, "a", "main", [message("user", "fruit 5"), message("assistant", "", stop="toolUse")], "a"
    )
    assert await numbers() == list("01234")
    transcript(tmp_path, "a", "main", [message("assistant", "Here.")], "a")
    with file.open("a") as output:
        output.write('{"type": "message", "message": {"role": "user", "content": "fruit 6')
    assert await numbers() == list("012345")
    with file.open("a") as output:
        output.write('"}}\n' + json.dumps(message("assistant", "Here.")) + "\n")
    assert await numbers() == list("0123456")
    file.write_text(file.read_text().replace("fruit 1", "fruit 7"))
    os.utime(file, (5, 5))
    assert await numbers() == list("0234567")
    file.write_text(file.read_text().replace("fruit 2", "nothing that is worth finding"))
    assert await numbers() == list("034567")
    file.rename(f"{file}.deleted.2026")
    assert await numbers() == []


async def test_documents_are_found_until_deleted_and_older_ones_only_for_their_sender(tmp_path):
    asker = Asker(tmp_path)
    folder = asker.seat.attachments
    lease = save(folder / "01-lease.pdf", "")
    save(folder / "01-lease.pdf.text.md", "# Lease.pdf\nThe notice is three months.")
    for name, key in (("02-menu.txt", "main"), ("03-diary.txt", "telegram:dm:2")):
        os.utime(save(folder / name, f"Notice in {name}"), (1e9, 1e9))
        transcript(tmp_path, name, key, exchange(f"[file attached: {folder / name}]"))
    (folder / "04-link.txt").symlink_to(save(tmp_path / "private.txt", "Notice"))
    transcript(tmp_path, "link", "main", exchange(f"[file attached: {folder}/04-link.txt]"))
    save(folder / "05-sent.text.md", "Notice")
    found = {each["path"]: each["date"] for each in (await asker.search("notice"))["results"]}
    assert found.keys() == {"documents/01-lease.pdf.text.md", "documents/02-menu.txt.text.md"}
    assert found["documents/02-menu.txt.text.md"] == "2001-09-09"
    assert "three months" in await asker.ok("memory_get", path="documents/01-lease.pdf.text.md")
    assert await Asker(tmp_path, "telegram:2").snippets("months") == []
    lease.unlink()
    assert await asker.snippets("months") == []


async def test_sources_can_be_left_out(tmp_path):
    transcript(tmp_path, "a", "main", exchange("fruit"))
    save(tmp_path / "clawd/MEMORY.md", "fruit")
    for chosen, count in (
        ({}, 2),
        ({"sources": []}, 2),
        ({"sources": ["memory"]}, 1),
        ({"experimental": {"sessionMemory": False}}, 1),
    ):
        asker = Asker(tmp_path, agents={"defaults": {"memorySearch": chosen}})
        assert len(await asker.snippets("fruit")) == count
        why = (await asker.search("unheard")).get("skipped", [""])[0]
        assert why.startswith("Conversations are not searched: memorySearch.") is (count == 1)
        assert (await asker.call("memory_get", path="conversations/a.jsonl")).is_error is (count == 1)


async def test_days_narrow_a_search_in_the_persons_time_zone(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "clawtrio.recall.service.now_ms", lambda: 1775098800_000
    )  # 2 April 2026, noon in Tokyo
    for word, at in (("one", "02-10T12:00"), ("two", "03-10T12:00"), ("three", "03-31T16:00")):
        transcript(tmp_path, word, "main", exchange(f"dentist {word}", at=f"2026-{at}Z"))
    transcript(tmp_path, "plan", "main", exchange("dentist four is in March", at="2026-01-01T12:00Z"))
    save(tmp_path / "clawd/memory/2026-02-11.md", "dentist five")
    save(tmp_path / "clawd/MEMORY.md", "dentist always")
    asker = Asker(tmp_path)

    async def found(query, **arguments):
        return set(re.findall(r"dentist (\w+)", " ".join(await asker.snippets(query, **arguments))))

    assert await found("dentist last month") == {"two", "always"}
    assert await found("the dentist in March") == {"two", "four", "always"}
    assert await found("dentist yesterday") == {"three", "always"}
    assert await found("what did we do yesterday?") == {"three"}
    assert await found("dentist", since="2026-02", until="2026-02") == {"one", "five", "always"}
    assert await found("dentist", until="2025") == {"always"}
    assert (await asker.search("dentist last month"))["period"] == "2026-03-01 to 2026-03-31"
    assert len(await found("dentist last year")) == 6
    assert "all days were searched" in (await asker.search("dentist last year"))["skipped"][0]
    assert "like 2026-03-31" in await asker.error("memory_search", query="a", since="März")
    assert "Swap" in await asker.error("memory_search", query="a", since="2026", until="2025")


@pytest.mark.parametrize(
    ("words", "days"),
    [
        ("last week", "2026-01-05 to 2026-01-11"),
        ("last month", "2025-12-01 to 2025-12-31"),
        ("two months ago", "2025-11-01 to 2025-11-30"),
        ("the last 3 days", "2026-01-11 to 2026-01-14"),
        ("last Wednesday", "2026-01-07"),
        ("last weekend", "2026-01-10 to 2026-01-11"),
        ("last March", "2025-03-01 to 2025-03-31"),
        ("February 2024", "2024-02-01 to 2024-02-29"),
        ("in May", "May of any year"),
        ("you may march", "None"),
    ],
)
def test_periods_in_words(words, days):
    assert str(named_period(words, date(2026, 1, 14))[0]) == days


WORDS = "last this past in of 0 31 999 a two day years month ago february 1900 2099 2026-13-45 year"


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(WORDS.split()), max_size=4))
def test_any_words_give_days_in_order_or_none(words):
    period, _ = named_period(" ".join(words), date(2026, 1, 14))
    assert not period or all(first <= last for first, last in period.spans)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(1, 1500)), max_size=8))
def test_passages_of_talk_are_short_and_cover_every_line(said):
    found = list(talk_passages([Said(n, at, "user", "x" * size) for n, (at, size) in enumerate(said)], 0))
    assert all(len(each.text) <= PASSAGE_CHARACTERS for each in found)
    parts = [part for each in found for part in messages_in(each.first, each.at, each.layout, each.text)]
    assert {(part.line, part.at, part.speaker) for part in parts} == {
        (n, at, "user") for n, (at, _) in enumerate(said)
    }
    assert {n for each in found for n in range(each.first, each.last + 1)} == set(range(len(said)))
    assert sum(each.text.count("x") for each in found) >= sum(size for _, size in said)
