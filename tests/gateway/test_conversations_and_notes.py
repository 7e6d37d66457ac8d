"""What the Sessions and Memory views call, as the owner, a member and a guest."""

import codecs
import json

import pytest
import trio

from clawtrio.runtime.turn.carry_over import HEADING
from tests.agent.scripted import reopen
from tests.fakes.model import FakeModel
from tests.gateway.kit import fresh, gates, respond
from tests.gateway.test_members import chat, signed_in
from tests.recall.kit import exchange, transcript
from tests.support.gateway import Gateway

PEOPLE = {
    "first": {"role": "owner", "ids": ["telegram:1"]},
    "second": {"ids": ["telegram:2"]},
    "third": {"role": "guest", "ids": ["telegram:3"]},
}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, telegram, bot):
    with FakeModel(respond) as model:
        config = {
            "models": {"providers": {"fake": model.provider()}},
            "agents": {"defaults": {"model": "fake/small"}},
            "session": {"reset": {"mode": "idle", "idleMinutes": 600}},
            "messages": {"queue": {"debounceMs": 0}},
            "people": PEOPLE,
            "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token}},
        }
        with Gateway(tmp_path_factory.mktemp("home"), config) as running:
            yield running.start()
    assert "Traceback" not in running.log


def listed(api, search="", **more):
    return api.call("conversations.list", {"search": search, **more})["conversations"]


def lines(api, **params):
    """Each line by its text, with what names it."""
    notes = api.call("notes.list", params)["notes"]
    return {
        "".join(line["text"]): {"note": note["id"], "line": line["id"]}
        for note in notes
        for line in note.get("lines", ())
    }


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def test_an_ended_conversation_is_found_by_title_or_words_and_deleted_alone(api, gateway):
    for text in ("Plan the picnic", "Bring the **running** shoes", "/new", "Fix the gutter"):
        chat(api, text)
    current, ended = listed(api)
    assert [(each["title"], each["isEnded"], each["who"]) for each in (current, ended)] == [
        ("Fix the gutter", False, "first"),
        ("Plan the picnic", True, "first"),
    ]
    assert [each["title"] for each in listed(api, "an the PIC")] == ["Plan the picnic"]
    (found,) = listed(api, "shoe runs")
    assert (found["sessionId"], found["excerpt"][1::2]) == (ended["sessionId"], ["running", "shoes"])
    assert "· Bring the running shoes ·" in "".join(found["excerpt"])
    assert listed(api, "shoes gutter") == listed(api, "greet user") == []

    names = {"key": ended["key"], "sessionId": ended["sessionId"]}
    assert (
        "no such" in api.refusal("conversations.delete", names | {"sessionId": current["sessionId"]}).message
    )
    api.call("conversations.delete", names)
    assert listed(api) == [current]
    files = [each for each in gateway.state.rglob("*") if each.is_file()]
    assert [each for each in files if b"picnic" in each.read_bytes()] == []


def test_a_deleted_conversation_leaves_the_summaries_that_were_written_from_its_end(api, gateway):
    key = f"agent:main:{fresh()}"
    for text in ("Plan the regatta", "/new", "Fix the fence", "Paint the shed"):
        chat(api, text, key)
    current, ended = listed(api, key)
    file = gateway.state / f"agents/main/sessions/{current['sessionId']}.jsonl"
    lines = [json.loads(each) for each in file.read_text().splitlines()]
    summaries = ((f"{HEADING} Monday. user: regatta", lines[1]), ('A "regatta", and a fence', lines[-1]))
    with file.open("a") as output:
        for summary, first_kept in summaries:
            line = {"type": "compaction", "id": fresh(), "parentId": lines[-1]["id"], "summary": summary}
            lines.append(line | {"firstKeptEntryId": first_kept["id"]})
            print(json.dumps(lines[-1], separators=(",", ":")), file=output)
    api.call("conversations.delete", {"key": key, "sessionId": ended["sessionId"]})
    assert "regatta" not in file.read_text()
    messages = trio.run(reopen, file).messages
    assert "Fix the fence" in str(messages)


def test_a_conversation_is_not_deleted_while_a_turn_could_summarise_its_end(api):
    key, slow = f"agent:main:{fresh()}", fresh()
    for text in ("Plan the sleepover", "/new"):
        chat(api, text, key)
    api.call("chat.send", {"sessionKey": key, "message": f"SLOW {key}", "idempotencyKey": slow})
    api.event("chat", runId=slow, state="delta")
    (ended,) = listed(api, "sleepover")
    names = {"key": key, "sessionId": ended["sessionId"]}
    assert "under way" in api.refusal("conversations.delete", names).message
    assert listed(api, "sleepover") == [ended]
    gates[key].set()
    api.event("chat", runId=slow, state="final")
    api.call("conversations.delete", names)
    assert listed(api, "sleepover") == []


def test_a_reset_stops_the_turn_and_the_message_behind_it_is_answered_afresh(api):
    key, slow, waiting = fresh(), fresh(), fresh()
    api.call("chat.send", {"sessionKey": key, "message": f"SLOW {key}", "idempotencyKey": slow})
    api.event("chat", runId=slow, state="delta")
    api.call("chat.send", {"sessionKey": key, "message": "behind it", "idempotencyKey": waiting})
    api.call("sessions.reset", {"key": key})
    api.event("chat", runId=slow, state="aborted")
    api.event("chat", runId=waiting, state="final")
    gates[key].set()
    found = {each["title"]: each["isEnded"] for each in listed(api, f"main:{key}")}
    assert found == {"behind it": False, f"SLOW {key}": True}
    assert "SLOW" not in json.dumps(api.call("chat.history", {"sessionKey": key})["messages"])


def test_a_member_lists_searches_and_deletes_only_their_own(api, gateway):
    transcript(gateway.home, "own", "telegram:dm:2", exchange("Quince jam", "Boil it", home="telegram:2"))
    mixed = exchange("Quince tart", "Boil it", home="telegram:2") + exchange("Secret", home="telegram:3")
    transcript(gateway.home, "mixed", "telegram:dm:2", mixed)
    transcript(gateway.home, "owners", "main", exchange("Quince gin", "Boil it", home="telegram:1"))
    assert {each["title"]: each["who"] for each in listed(api, "boil")} == {
        "Quince jam": "second",
        "Quince tart": "second",
        "Quince gin": "first",
    }
    with signed_in(gateway, "second") as member:
        for search in ("", "quince", "boil"):
            assert [each["title"] for each in listed(member, search)] == ["Quince jam"]
        for other in ("mixed", "owners", "../own"):
            assert (
                "no such"
                in member.refusal("conversations.delete", {"key": "main", "sessionId": other}).message
            )
        member.call("conversations.delete", {"key": "main", "sessionId": "own"})
        assert member.call("sessions.reset", {"key": "main"})["entry"].keys() == {"sessionId", "updatedAt"}
        assert [(each["title"], each["mayDelete"]) for each in listed(member)] == [
            ("New conversation", False)
        ]


def test_every_conversation_and_line_is_on_one_of_the_pages(api, gateway):
    for number in range(130):
        envelope = (
            "[Queued messages while agent was busy]\n\n---\nQueued #1\n[Signal Someone 2026-01-02 10:00] "
        )
        transcript(gateway.home, f"many-{number}", "many", exchange(f"{envelope}Topic {number}"))
    pages = [listed(api, "main:many", offset=offset) for offset in (0, 100, 900)]
    assert sorted(each["title"] for each in pages[0] + pages[1]) == sorted(f"Topic {n}" for n in range(130))
    assert pages[2] == pages[1]

    save(gateway.home / "clawd/memory/long.md", "".join(f"- row {n}\n" for n in range(130)).encode())
    (note,) = (each["id"] for each in api.call("notes.list")["notes"] if each["title"] == "long")
    shown = [text for offset in (0, 100) for text in lines(api, note=note, offset=offset)]
    assert shown == [f"row {n}" for n in range(130)]


def test_each_person_has_their_own_notes_and_a_guest_no_shared_ones(api, gateway):
    api.call("notes.add", {"text": "Owns a kayak"})
    api.call("notes.add", {"text": "The kayak is in the shed", "scope": "household"})
    api.call("notes.add", {"text": "kayak wax", "scope": "household", "list": "Groceries"})
    owners, shared = lines(api), ["The kayak is in the shed", "kayak wax"]
    with signed_in(gateway, "second") as member, signed_in(gateway, "third") as guest:
        member.call("notes.add", {"text": "Fears the kayak"})
        assert list(lines(member)) == list(lines(member, search="kayaks")) == ["Fears the kayak", *shared]
        assert list(lines(api, search="kayak")) == ["Owns a kayak", *shared]
        assert lines(guest) == lines(guest, search="kayak") == {}
        assert (
            "not open to a guest" in guest.refusal("notes.add", {"text": "x", "scope": "household"}).message
        )
        for who, names in [
            (member, owners["Owns a kayak"]),
            (guest, owners["kayak wax"]),
            (member, owners["kayak wax"] | {"note": "../MEMORY.md"}),
        ]:
            assert "no such note" in who.refusal("notes.forget", names).message
            assert "no such note" in who.refusal("notes.list", {"note": names["note"]}).message
        member.call("notes.tick", owners["kayak wax"] | {"ticked": True})
        member.call("notes.correct", owners["kayak wax"] | {"text": "candles"})
    assert (gateway.state / "shared/lists/shopping.md").read_text() == "- [x] candles\n"


def test_a_line_that_changed_meanwhile_is_left_and_a_forgotten_one_is_found_nowhere(api, gateway):
    facts = save(gateway.home / "clawd/MEMORY.md", b"# Pets\n- Has a ferret\n- Likes tea\n")
    daily = save(gateway.home / "clawd/memory/2026-03-10.md", b"- has a ferret.\n- Walked\n")
    assert len(api.call("memory.search", {"query": "ferret"})["results"]) == 2
    shown = lines(api)
    facts.write_bytes(b"# Pets\n- Has a newt\n- Has a ferret\n- Likes tea with milk\n")
    for method, more in [("notes.correct", {"text": "Likes coffee"}), ("notes.forget", {})]:
        assert "meanwhile" in api.refusal(method, shown["Likes tea"] | more).message
    assert "in 2 notes" in api.call("notes.forget", shown["Has a ferret"])["message"]
    assert (facts.read_text(), daily.read_text()) == (
        "# Pets\n- Has a newt\n- Likes tea with milk\n",
        "- Walked\n",
    )
    assert api.call("memory.search", {"query": "ferret"})["results"] == []
    facts.chmod(0o400)
    assert "read-only" in api.refusal("notes.add", {"text": "More"}).message
    facts.unlink()


@pytest.mark.parametrize(
    ("mark", "encoding", "newline"),
    [(codecs.BOM_UTF8, "utf-8", "\r"), (codecs.BOM_UTF16_LE, "utf-16-le", "\r\n")],
)
def test_an_editors_file_shows_right_and_keeps_its_form(api, gateway, mark, encoding, newline):
    text = "# Küche\r\n• Sagt „Gruß“\r\n- Café kostet 3 €\r\n".replace("\r\n", newline)
    facts = save(gateway.home / "clawd/MEMORY.md", mark + text.encode(encoding))
    assert list(lines(api, search="gruss")) == ["Sagt „Gruß“"]
    api.call("notes.correct", lines(api)["Café kostet 3 €"] | {"text": "Café kostet 4 €"})
    assert facts.read_bytes() == (saved := mark + text.replace("3", "4").encode(encoding))
    api.call("notes.add", {"text": "Wohnt in Łódź"})
    assert facts.read_bytes().startswith(saved)
    (found,) = api.call("memory.search", {"query": "Küche"})["results"]
    assert found["snippet"] == "# Küche\n• Sagt „Gruß“\n- Café kostet 4 €\n- Wohnt in Łódź"


def test_a_file_in_another_encoding_is_reported_and_no_change_damages_it(api, gateway):
    facts = save(gateway.home / "clawd/MEMORY.md", "- Müller is the dentist\r\n- Tea\r\n".encode("cp1252"))
    assert "Save it as UTF-8" in api.call("notes.list")["notes"][0]["problem"]
    assert "as UTF-8" in chat(api, "/memory")
    api.call("notes.correct", lines(api)["Tea"] | {"text": "Coffee"})
    dentist = lines(api)["M\ufffdller is the dentist"]
    assert (
        "lose the letter"
        in api.refusal("notes.correct", dentist | {"text": "M\ufffdller is the vet"}).message
    )
    assert "Save it as UTF-8" in api.refusal("notes.add", {"text": "Likes café"}).message
    assert facts.read_bytes() == "- Müller is the dentist\r\n- Coffee\r\n".encode("cp1252")
    api.call("notes.correct", dentist | {"text": "Müller is the vet"})
    assert facts.read_bytes() == "- Müller is the vet\r\n- Coffee\r\n".encode()
