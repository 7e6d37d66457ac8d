"""`chat.view` and `chat.open`: the items of the web chat."""

import json
import threading
from contextlib import closing

import pytest
from msgspec.structs import replace

from clawtrio.gateway.chat_view.page import MAX_PAGES, PAGE_MESSAGES, Place, read_page
from clawtrio.journal import endings, session_index
from clawtrio.journal.erasure import Erasure, erase
from clawtrio.journal.records import Ending
from clawtrio.journal.schema import changing, open_for_writing
from tests.fakes.model import Call, Error, FakeModel, Reply
from tests.fakes.speech import FakeSpeech
from tests.gateway.kit import PNG, fresh, remind_in_web_chat, upload
from tests.gateway.test_members import PEOPLE, signed_in
from tests.support.gateway import Gateway, wait_until
from tests.voice.kit import ears

END = ("divider", "The conversation above has ended")


@pytest.fixture(scope="module")
def model():
    with FakeModel(lambda asked: "Noted.") as server:
        yield server


@pytest.fixture(scope="module")
def speech():
    with FakeSpeech() as server:
        yield server


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model, speech, telegram, bot):
    config = {
        "models": {"providers": {"fake": model.provider(), "ears": speech.provider()}},
        "tools": ears(speech)["tools"],
        "agents": {"defaults": {"model": "fake/small"}},
        "people": PEOPLE,
        "session": {"reset": {"mode": "idle", "idleMinutes": 600}},
        "channels": {"telegram": {"apiRoot": telegram.url, "botToken": bot.token, "streamMode": "off"}},
    }
    with Gateway(tmp_path_factory.mktemp("home"), config) as running:
        yield running.start()
    assert "Traceback" not in running.log


def send(api, key, text, **more):
    api.call(
        "chat.send", {"sessionKey": key, "message": text, "idempotencyKey": fresh(), "wait": True, **more}
    )


def view(api, key, **more):
    return api.call("chat.view", {"sessionKey": key, **more})


def shown(api, key, **more):
    return [(item["kind"], item.get("text", "")) for item in view(api, key, **more)["items"]]


def ask(api, key, text, **more):
    """An urgent command never makes its session busy, so the items must have changed too."""
    before = view(api, key)["items"]
    send(api, key, text, **more)
    wait_until(lambda: not (now := view(api, key)).get("isBusy") and now["items"] != before)
    return shown(api, key)


def listed(api, key):
    return api.call("conversations.list", {"search": key})["conversations"]


def expire(gateway, key):
    """The gateway must be stopped."""
    with changing(gateway.state) as db:
        entry = session_index.get(db, "main", key)
        session_index.put(db, "main", key, replace(entry, updated_at=entry.updated_at - 10**8))


def write_lines(path, messages):
    lines = (json.dumps({"type": "message", "message": each}) for each in messages)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def test_the_gateways_own_words_are_in_no_bubble(api, model):
    api.call("system-event", {"text": "A report\nof two lines"})
    assert ask(api, "main", "System: this is mine") == [
        ("folded", "System: A report\nof two lines"),
        ("user", "System: this is mine"),
        ("reply", "Noted."),
    ]
    model.script("NO_REPLY")
    typed = "[time: 5pm]\n[from: me]"
    assert ask(api, "main", typed)[-2:] == [("user", typed), ("note", "No reply.")]


def test_clawdbots_envelopes_and_prompts_are_in_no_bubble(api, gateway):
    key = fresh()
    name = api.call("sessions.patch", {"key": key})["entry"]["sessionId"]
    texts = (
        "A new session was started via /new or /reset. Say hi briefly.",
        "[Telegram Someone id:1001 2026-01-24 10:00 UTC] Hello\n[message_id: 7]",
        "Read HEARTBEAT.md if it exists. If nothing needs attention, reply HEARTBEAT_OK.",
        "[cron:1 Bins] Which bin?",
    )
    path = gateway.state / f"agents/main/sessions/{name}.jsonl"
    write_lines(path, [{"role": "user", "content": text} for text in texts])
    assert shown(api, key) == [("user", "Hello"), ("folded", texts[-1])]


def test_the_pictures_inside_an_older_transcript_are_shown_as_far_as_they_fit(api, gateway):
    key = fresh()
    name = api.call("sessions.patch", {"key": key})["entry"]["sessionId"]
    parts = ({"type": "image", "data": data, "mimeType": "image/png"} for data in ("A" * 2**22, PNG))
    path = gateway.state / f"agents/main/sessions/{name}.jsonl"
    write_lines(path, [{"role": "user", "content": [part]} for part in parts])
    assert [item["pictures"] for item in view(api, key)["items"]] == [[""], [f"data:image/png;base64,{PNG}"]]


def test_what_the_message_tool_sent_to_a_channels_chat_is_its_reply(api, model, bot):
    model.script(Reply(calls=[Call("message", {"message": "On my way"})]), "NO_REPLY")
    bot.dm(1003, "Where are you?")
    key = "agent:main:telegram:dm:1003"
    wait_until(lambda: bot.texts(1003) and not view(api, key).get("isBusy"))
    assert [each for each in shown(api, key) if each[0] != "folded"] == [
        ("user", "Where are you?"),
        ("reply", "On my way"),
    ]


def test_a_member_sees_neither_the_owners_commands_nor_a_failures_cause(api, gateway, model):
    with signed_in(gateway, "second") as member:
        key = member.call("chat.open", {"new": True})["sessionKey"]
        assert key.startswith("agent:main:telegram:dm:1002:thread:")
        assert (member.call("chat.open")["sessionKey"], api.call("chat.open")["sessionKey"]) == (
            key,
            "agent:main:main",
        )
        ask(api, key, "/think")
        model.script(Error(400, "see /etc/somewhere"))
        theirs = ask(member, key, "Hello")
        assert [kind for kind, _ in theirs] == ["user", "problem"] and "somewhere" not in str(theirs)
        assert ask(member, key, "/think")[2] == ("user", "/think")
    owners = shown(api, key)
    assert (owners[0], "somewhere" in owners[3][1]) == (("user", "/think"), True)


def test_a_reset_conversation_is_earlier_and_goes_with_its_session(api):
    key = fresh()
    ask(api, key, "Old")
    first = view(api, key)
    assert view(api, key, since=first["start"], version=first["version"])["items"] is None
    api.call("sessions.reset", {"key": key})
    now = view(api, key, since=first["start"])
    assert (now["items"], now["earlier"]) == ([], {"sessionId": first["start"]["sessionId"]})
    assert shown(api, key, before=now["earlier"]) == [("user", "Old"), ("reply", "Noted."), END]
    assert (
        "no such conversation"
        in api.refusal("chat.view", {"sessionKey": fresh(), "before": now["earlier"]}).message
    )


def test_a_conversation_of_only_commands_stays_until_it_is_deleted(api, gateway):
    with signed_in(gateway, "second") as member:
        key = member.call("chat.open", {"new": True})["sessionKey"]
        commands = ask(member, key, "/help")
        ask(member, key, "/new")
        assert shown(member, key, before=view(member, key)["earlier"]) == [*commands, END]
        (ended,) = (each for each in listed(member, key) if each["isEnded"])
        assert ended["title"] == "/help"
        member.call("conversations.delete", {"key": key, "sessionId": ended["sessionId"]})
        assert not view(member, key).get("earlier") and len(listed(api, key)) == 1

        key = member.call("chat.open", {"new": True})["sessionKey"]
        ask(api, key, "/status")
        api.call("sessions.reset", {"key": key})
        assert (len(listed(api, key)), len(listed(member, key))) == (2, 1)


def test_what_is_sent_during_a_turn_shows_below_it(api, model):
    key, go_on = fresh(), threading.Event()
    model.script(Reply(["Half", " of it"], hold=go_on, hold_after=1))
    send(api, key, "Tell me")
    wait_until(lambda: ("writing", "Half") in shown(api, key))
    send(api, key, "/new")
    send(api, key, "/status")
    wait_until(lambda: shown(api, key)[-1][0] == "reply")
    assert shown(api, key)[:-1] == [
        ("user", "Tell me"),
        ("writing", "Half"),
        ("note", "A new conversation begins when this answer is finished."),
        ("user", "/status"),
    ]
    go_on.set()
    wait_until(lambda: shown(api, key) == [("reply", "Noted.")])


def test_an_uploaded_recording_is_transcribed_once_and_a_failure_is_told_once(api, model, speech):
    key, sound = fresh(), b"OggS\0words"
    speech.words[sound] = "/new Buy milk"
    # The turn meets an outage, and is taken up again.
    model.respond = lambda asked: Error(401, "the key is wrong")
    send(api, key, "Listen", files=[upload(api, key, "Memo.OGG", sound)])
    wait_until(lambda: "Your message is kept" in str(shown(api, key)))
    model.respond = lambda asked: "Noted."
    wait_until(lambda: shown(api, key) == [("user", "Listen\n/new Buy milk"), ("reply", "Noted.")])
    assert "Buy milk\n[transcribed from a voice note]" in model.requests[-1].user_text
    assert len(speech.transcriptions) == 1

    ask(api, other := fresh(), "Both", files=[upload(api, other, name, sound) for name in ("a.ogg", "b.ogg")])
    assert model.requests[-1].user_text.count("Buy milk") == 2

    speech.failures.append(400)
    files = [upload(api, key, "bad.ogg", sound), upload(api, key, "bad.pdf", b"%PDF-1.4 broken")]
    assert ask(api, key, "And these", files=files)[2:] == [("user", "And these"), ("reply", "Noted.")]
    recording, document = view(api, key)["items"][2]["files"]
    assert "could not listen" in recording["problem"] and "could not read" in document["problem"]


def test_a_chat_is_named_in_words(api):
    def title(**params):
        return api.call("chat.open", params)["title"]

    assert (title(new=True), title(sessionKey="main")) == ("Separate chat", "Main chat")
    assert title(sessionKey="agent:main:telegram:dm:1002") == "second on Telegram"


def test_a_reminder_is_unread_until_its_own_person_has_seen_it(api, gateway):
    def unread(client):
        return [(each["title"], each["count"]) for each in client.call("chat.unread")["chats"]]

    with signed_in(gateway, "second") as member:
        key = member.call("chat.open", {"sessionKey": "main"})["sessionKey"]
        ask(member, key, "An answer is not news")
        assert unread(member) == []
        remind_in_web_chat(member, "Bins")
        wait_until(lambda: unread(member) == [("Main chat", 1)])
        api.call("chat.seen", {"sessionKey": key})
        assert (unread(api), unread(member)) == ([], [("Main chat", 1)])
        member.call("chat.seen", {"sessionKey": key})
        assert unread(member) == []


def test_a_task_that_was_set_in_the_web_chat_reports_there_and_is_unread(api, model):
    key = f"agent:main:{fresh()}"
    task = Call("cron", {"action": "add", "text": "Check the weather", "task": True, "at": "20m"})
    model.script(Reply(calls=[task]), "Set.", "It rains.")
    ask(api, key, "Tell me the weather later")
    (job,) = (each for each in api.call("reminders.list")["reminders"] if "weather" in each["text"])
    api.call("reminders.run", {"id": job["id"]})
    wait_until(lambda: ("reply", "It rains.") in shown(api, key))
    assert [(each["sessionKey"], each["count"]) for each in api.call("chat.unread")["chats"]] == [(key, 1)]
    api.call("sessions.delete", {"key": key})
    assert api.call("chat.unread")["chats"] == []


def test_an_expired_conversation_says_so_and_an_outage_is_waited_out_across_a_restart(gateway, model):
    old, stopped, waiting = fresh(), fresh(), fresh()
    with gateway.api() as api:
        ask(api, old, "Yesterday")
        model.script(Reply(["Half", " of it"], hold=threading.Event(), hold_after=1))
        send(api, stopped, "Tell me")
        wait_until(lambda: ("writing", "Half") in shown(api, stopped))
        api.call("chat.abort", {"sessionKey": stopped})
        model.respond = lambda asked: Error(401, "the key is wrong")
        send(api, waiting, "Are you there?")
        wait_until(lambda: "Your message is kept" in str(shown(api, waiting)))
        assert [kind for kind, _ in shown(api, waiting)] == ["user", "note"]
    gateway.stop()
    expire(gateway, f"agent:main:{old}")
    model.respond = lambda asked: "Noted."
    with gateway.start().api() as api:
        wait_until(lambda: not view(api, waiting).get("isBusy"))
        assert shown(api, waiting) == [("user", "Are you there?"), ("reply", "Noted.")]
        assert shown(api, stopped) == [("user", "Tell me"), ("reply", "Half"), ("note", "Stopped.")]
        yesterday = [("user", "Yesterday"), ("reply", "Noted."), END]
        assert shown(api, old) == yesterday
        assert ask(api, old, "Today") == [("user", "Today"), ("reply", "Noted.")]
        assert shown(api, old, before=view(api, old)["earlier"]) == yesterday

        assert "user: Yesterday" in json.dumps(model.requests[-1].body)
        (ended,) = (each for each in listed(api, f"agent:main:{old}") if each["isEnded"])
        api.call("conversations.delete", {"key": old, "sessionId": ended["sessionId"]})
        assert [text for _, text in ask(api, old, "And now")] == ["Today", "Noted.", "And now", "Noted."]
        assert "Today" in (asked := json.dumps(model.requests[-1].body)) and "Yesterday" not in asked
        assert not any(
            "Yesterday" in path.read_text() for path in gateway.state.glob("agents/*/sessions/*.jsonl")
        )


@pytest.mark.limit("API: A page of `chat.view`")
def test_pages_hold_each_message_once_and_an_open_one_does_not_grow_for_ever(tmp_path):
    path, end = tmp_path / "t.jsonl", Place(session_id="t")

    def talk(turns):
        roles = ("user", "assistant") * turns
        write_lines(
            path, [{"role": role, "content": "x", "timestamp": n + 1} for n, role in enumerate(roles)]
        )

    talk(100)
    pages = [read_page(path, end)]
    while pages[0].start.offset:
        pages.insert(0, read_page(path, pages[0].start))
    assert [len(page.messages) for page in pages] == [20, 60, 60, 60]
    assert [each.message.timestamp for page in pages for each in page.messages] == list(range(1, 201))
    talk(110)
    assert len(read_page(path, end, pages[-1].start).messages) == 80
    talk(100 + PAGE_MESSAGES * MAX_PAGES // 2)
    assert len(read_page(path, end, pages[-1].start).messages) == 60


@pytest.mark.limit("API: Commands, failures and stops kept for the web chat")
def test_endings_are_bounded_and_go_with_their_session_or_their_person(tmp_path):
    def kept(session_id):
        return [ending for _, ending in endings.of_conversation(db, session_id, 5000)]

    with closing(open_for_writing(tmp_path / "journal")) as db:
        db.execute("BEGIN")
        for number in range(2001):
            endings.add(db, str(number), "key", "id", Ending("command", number, ""))
        assert [each.at for each in kept("id")] == list(range(1, 2001))
        endings.add(db, "w", "group", "other", Ending("failed", 0, "telegram:1002", "x" * 20_001))
        erase(db, Erasure(session_keys={"key"}, session_ids=()))
        assert (kept("id"), kept("other")[0].asked) == ([], "x" * 20_000 + "…")
        erase(db, Erasure(session_keys=(), session_ids=(), is_sender=lambda _, sender: sender == "1002"))
        assert kept("other") == []
