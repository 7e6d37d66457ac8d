"""Torn files and a damaged journal."""

import json
import random
from contextlib import closing

import pytest

from clawtrio.access import Pairing
from clawtrio.journal import inbox, schema
from clawtrio.journal.rebuild import rebuild
from clawtrio.journal.records import Work
from clawtrio.messages import Sender
from tests.system.e2e.chats import PER_PERSON, Chat, echo, wait_until_nothing_is_owed
from tests.tools.mounted import save

NOW = 1_800_000_000_000
PAGE = 1024


def tear(path, before):
    """Cut the file in the middle of the last record that holds `before`. Returns what is left."""
    content = path.read_bytes()
    return save(path, content[: content.rindex(before.encode()) + 2]).read_bytes()


def test_four_torn_files_cost_a_record_each_also_after_a_second_restart(gateway, bot, model):
    model.respond = echo
    approved = gateway.state / "credentials/telegram-default-allowFrom.json"
    save(approved, json.dumps({"version": 1, "allowFrom": ["2001", "2002"]}, indent=2))
    gateway.start(session=PER_PERSON)
    paired, listed = Chat(bot, 2001), Chat(bot, 1002)
    for chat, text in ((paired, "tulips"), (paired, "roses"), (listed, "hello")):
        chat.ask(text)
    with gateway.api() as api:
        for name in ("first-job", "second-job"):
            payload = {"kind": "agentTurn", "message": name}
            api.call(
                "cron.add",
                {"name": name, "schedule": {"kind": "every", "everyMs": 10**9}, "payload": payload},
            )
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    sessions = gateway.state / "agents/main/sessions"
    (transcript,) = (path for path in sessions.glob("*.jsonl") if "tulips" in path.read_text())
    last_line = tear(transcript, "re: roses").rpartition(b"\n")[2]
    torn = {
        sessions / "sessions.json": tear(sessions / "sessions.json", "1002"),
        gateway.state / "cron/jobs.json": tear(gateway.state / "cron/jobs.json", "second-job"),
        approved: tear(approved, "2002"),
    }

    for number in range(2):
        gateway.start()
        assert paired.ask(f"again {number}") == f"re: again {number}"
        seen = model.requests[-1].all_text
        assert all(text in seen for text in ("re: tulips", "roses", "again 0")) and "re: roses" not in seen
        listed.ask("and you")
        assert "re: hello" in model.requests[-1].all_text
        with gateway.api() as api:
            assert [job["name"] for job in api.call("cron.list")["jobs"]] == ["first-job"]
        if not number:
            code = Chat(bot, 2002).ask("it is me").split()[-1].strip("`")
            assert gateway.cli("pairing", "approve", "telegram", code).returncode == 0
        wait_until_nothing_is_owed(gateway, bot)
        gateway.stop()

    for path, content in torn.items():
        assert [kept.read_bytes() for kept in path.parent.glob(f"{path.name}.damaged-*")] == [content]
    assert transcript.with_suffix(".jsonl.torn").read_bytes() == last_line + b"\n"
    assert json.loads(approved.read_text())["allowFrom"] == ["2001", "2002"]
    assert len(json.loads((sessions / "sessions.json").read_text())) == 2


def admitted(folder, content):
    save(folder / "telegram-home-allowFrom.json", content)
    return Pairing(folder, "telegram", "home").paired()


@pytest.mark.parametrize("ids", [["10012", "10034", "10056"], [10012, 10034, 10056]])
def test_a_pairing_file_cut_or_blotted_anywhere_admits_no_stranger_and_loses_little(tmp_path, ids):
    text = json.dumps({"version": 1, "allowFrom": ids}, indent=2)
    places = {str(each): text.index(str(each)) for each in ids}
    for at in range(len(text)):
        left = admitted(tmp_path, text[:at])
        assert {each for each, place in places.items() if place + 11 <= at} <= left <= places.keys()
        left = admitted(tmp_path, text[:at] + "\0\0" + text[at + 2 :])
        assert left <= places.keys()
        assert len(left) >= 2 or at <= text.index("[") or "\n" in text[at : at + 2]


@pytest.mark.parametrize("comment", ['// "2",\n', '/*\n"2",\n*/\n', '# "2",\n'])
def test_a_sender_who_is_commented_out_is_not_salvaged(tmp_path, comment):
    assert admitted(tmp_path, f'{{"allowFrom": [\n"1",\n{comment}"3"]}}') == {"1"}


def test_a_torn_file_of_requests_keeps_the_earlier_codes(tmp_path):
    pairing = Pairing(tmp_path, "telegram", "home")
    first, second = (pairing.request(Sender(each), NOW) for each in "12")
    tear(tmp_path / "telegram-home-pairing.json", second)
    third = pairing.request(Sender("3"), NOW)
    assert [request.code for request in pairing.requests(NOW)] == [first, third]


def test_a_ruined_journal_is_reported_and_its_sessions_come_back_from_the_transcripts(gateway, bot, model):
    model.respond = echo
    gateway.start(session=PER_PERSON)
    first, second = Chat(bot, 1001), Chat(bot, 1002)
    first.ask("before the reset")
    first.ask("/new tulips", replies=2)
    second.ask("roses")
    wait_until_nothing_is_owed(gateway, bot)
    assert "is running" in gateway.cli("journal", "rebuild").stderr
    gateway.stop()
    journal = gateway.state / "journal.sqlite3"
    garbage = save(journal, random.Random(1).randbytes(journal.stat().st_size)).read_bytes()
    (gateway.state / "agents/main/sessions/sessions.json").unlink()

    assert gateway.start(wait=False).process.wait(30) == 78
    for told in (gateway.log, gateway.cli("doctor").stdout, gateway.cli("journal", "check").stdout):
        assert "clawtrio journal rebuild" in " ".join(told.split())
    done = gateway.cli_json("journal", "rebuild")
    assert (done["fromTranscripts"], "inbox" in done["incomplete"]) == (2, True)
    assert [kept.read_bytes() for kept in gateway.state.glob("journal.sqlite3.damaged-*")] == [garbage]

    gateway.start()
    for chat, own, foreign in ((first, "tulips", "roses"), (second, "roses", "tulips")):
        chat.ask("and now?")
        seen = model.requests[-1].all_text
        assert (own in seen, foreign in seen, "before the reset" in seen) == (True, False, False)


@pytest.fixture
def journal(tmp_path):
    """It owes 200 messages."""
    path = schema.journal_path(tmp_path)
    with schema.changing(tmp_path) as db:
        for number in range(200):
            inbox.add(
                db, Work(f"id{number}", "main", "agent:main:main", "api", f"text <{number}> " * 10), NOW
            )
    return path


def owed_after_rebuild(journal):
    rebuild(journal.parent, [])
    with closing(schema.open_for_writing(journal)) as db:
        return [int(row.work.id[2:]) for row in inbox.of_session(db, "agent:main:main")]


def test_bad_pages_cost_only_the_messages_on_them(journal):
    content, lost = bytearray(journal.read_bytes()), set()
    for number in (50, 150):
        start = content.rindex(b"<%d>" % number) // PAGE * PAGE
        lost |= {each for each in range(200) if b"<%d>" % each in content[start : start + PAGE]}
        content[start : start + PAGE] = bytes(PAGE)
    save(journal, bytes(content))
    assert "is damaged" in schema.problem_of(journal.parent)
    assert owed_after_rebuild(journal) == sorted(set(range(200)) - lost)


@pytest.mark.limit("Storage: Rows that `rebuild` looks for between damaged pages")
def test_rows_between_bad_pages_are_looked_for_from_the_last_sound_row_before_them(tmp_path):
    first = 1_000_000
    edge = first + 200_000
    numbers = [1, first, first + 1, first + 2, edge, edge + 1, edge + 2, edge + 3, edge + 4]
    with schema.changing(tmp_path) as db:
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
        for number in numbers:
            # The error makes each row fill a page.
            inbox.add(db, Work(f"id{number}", "main", "agent:main:main", "api", f"<{number}>"), NOW)
            db.execute(
                "UPDATE inbox SET seq = ?, error = ? WHERE id = ?",
                (number, "x" * (page_size // 2), f"id{number}"),
            )
    journal = schema.journal_path(tmp_path)
    content = journal.read_bytes()
    pages = [content[start : start + page_size] for start in range(0, len(content), page_size)]
    bad = [b"<%d>" % number for number in (first + 2, edge + 2)]
    save(journal, b"".join(bytes(page_size) if any(text in page for text in bad) else page for page in pages))
    # A row is read only once the one after it is reached, so `first` is the last that reading on gives.
    assert [number for number in owed_after_rebuild(journal) if number <= edge + 2] == [
        1,
        first,
        first + 1,
        edge,
    ]


def test_a_row_that_is_spoilt_inside_a_sound_page_is_found(journal):
    save(journal, journal.read_bytes().replace(b'{"id":"id7",', b'{"id":"id7"\xff'))
    assert "a row of inbox" in schema.problem_of(journal.parent)
    assert owed_after_rebuild(journal) == [number for number in range(200) if number != 7]


def test_a_journal_cut_short_gives_what_is_left(journal):
    content = journal.read_bytes()
    save(journal, content[: content.rindex(b"<150>")])
    assert "is damaged" in schema.problem_of(journal.parent)
    assert owed_after_rebuild(journal)[:140] == list(range(140))


def test_any_damage_is_either_harmless_or_reported_and_can_be_rebuilt(journal, monkeypatch):
    monkeypatch.setattr("clawtrio.journal.salvage.MAX_LOOKUPS", 500)
    content, seeded, reported = journal.read_bytes(), random.Random(7), 0
    for _ in range(60):
        # Half of the blots fall on the first pages, which define the tables.
        at, size = seeded.randrange(seeded.choice([4 * PAGE, len(content)])), seeded.choice([1, 20, PAGE])
        save(journal, content[:at] + seeded.randbytes(size) + content[at + size :])
        if problem := schema.problem_of(journal.parent):
            reported += 1
            assert "clawtrio journal rebuild" in problem, at
        rebuild(journal.parent, [])
        assert schema.problem_of(journal.parent) is None
        for file in journal.parent.iterdir():
            file.unlink()
    assert reported > 30
