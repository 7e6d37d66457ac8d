"""Chat commands and reply tokens. One gateway serves them all; each test is another person."""

import itertools

import pytest

from clawtrio import __version__
from tests.fakes.model import Call, FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.support.gateway import Gateway, wait_until
from tests.system.e2e.chats import ANYONE, PER_PERSON, Chat, echo, wait_until_nothing_is_owed

people = itertools.count(2001)


@pytest.fixture(scope="module")
def model():
    with FakeModel(echo) as server:
        yield server


@pytest.fixture(scope="module")
def bot():
    with FakeTelegram() as server:
        yield server.add_bot("home_bot")


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, model, bot):
    allowed = {"fake/small": {}, "fake/large": {"alias": "big"}}
    config = {
        "models": {"providers": {"fake": model.provider(models=("small", "large", "dear"), reasoning=True)}},
        "agents": {"defaults": {"model": "fake/small", "models": allowed}},
        "session": {**PER_PERSON, "reset": {"mode": "idle", "idleMinutes": 600}},
        "messages": {"queue": {"debounceMs": 0}},
        "channels": {
            "telegram": {"apiRoot": bot.server.url, "botToken": bot.token, "replyToMode": "off", **ANYONE}
        },
    }
    with Gateway(tmp_path_factory.mktemp("home"), config) as running:
        yield running.start()
    assert "Traceback" not in running.log


@pytest.fixture
def chat(gateway, bot):
    return Chat(bot, next(people))


def test_commands_that_only_tell_ask_no_model(bot, model, chat):
    asked = len(model.requests)
    status = chat.ask("/STATUS")
    assert f"clawtrio {__version__}" in status
    assert f"Session: agent:main:telegram:dm:{chat.id}" in status
    assert f"Your id: {chat.id}" in chat.ask("/whoami")
    assert "System prompt" in chat.ask("/context")
    assert "too little history" in chat.ask("/compact")
    assert "for group chats" in chat.ask("/activation always")
    listing = chat.ask("/help")
    assert [line.partition(":")[0][1:] for line in listing.splitlines()] == [
        name for name, _ in wait_until(lambda: bot.menu)
    ]
    assert len(model.requests) == asked


def test_an_unknown_command_goes_to_the_model(chat):
    assert chat.ask("/dinner for two") == "re: /dinner for two"


@pytest.mark.parametrize("trigger", ["/new hello", "/RESET hello", "/new"])
def test_a_reset_forgets_history_and_choices(model, chat, trigger):
    chat.ask("my code is 4711")
    chat.ask("/model big")
    answer = chat.ask(trigger, replies=2)
    assert chat.texts[-2] == "New session started."
    assert ("hello" if " " in trigger else "Greet the user") in answer
    assert (len(model.requests[-1].messages), model.requests[-1].model) == (1, "small")


def test_the_model_is_switched_for_a_session_or_a_turn_within_the_allow_list(bot, model, chat):
    def model_that_answers(chat, text):
        assert chat.ask(text) == "re: hi"
        return model.requests[-1].model

    listing = chat.ask("/model")
    assert "fake/large" in listing
    assert "fake/dear" not in listing
    assert "not listed" in chat.ask("/model fake/dear")
    assert "not listed" in chat.ask("/model fake/dear hi")
    assert model_that_answers(chat, "/model big hi") == "large"
    assert model_that_answers(chat, "hi") == "small"
    chat.ask("/model big")
    assert model_that_answers(chat, "hi") == "large"
    assert model_that_answers(Chat(bot, next(people)), "hi") == "small"
    chat.ask("/model default")
    assert model_that_answers(chat, "hi") == "small"


def test_thinking_is_set_for_a_session_or_a_turn(model, chat):
    def effort(text):
        assert chat.ask(text) == "re: hi"
        return model.requests[-1].body.get("reasoning_effort")

    assert "add one of" in chat.ask("/think harder")
    assert chat.ask("/t: LOW") == "/think is now low."
    assert [effort(text) for text in ("hi", "hi /think high", "hi")] == ["low", "high", "low"]


def test_verbose_shows_tool_calls_before_the_answer(model, chat):
    chat.ask("/verbose full")
    model.script(Reply(calls=[Call("no_such_tool", {"path": "notes.txt"})]), "Done.")
    chat.write("go")
    _, call, result, answer = chat.wait_for("Done.")
    assert (call, answer) == ("Tool no_such_tool notes.txt", "Done.")
    assert result.startswith("Failed:")


def test_usage_is_shown_under_replies_and_summed_for_the_asker_alone(bot, model, chat):
    Chat(bot, next(people)).ask("someone else's tokens")
    chat.ask("/usage tokens")
    model.script(Reply("Hi.", input_tokens=1200, output_tokens=34))
    assert chat.ask("hi") == "Hi.\n\nUsage: 1,200 tokens in, 34 out"
    assert "You, today: 1,234 tokens" in chat.ask("/usage cost")
    assert "Context: 1,200 of" in chat.ask("/status")


def test_queue_settings_hold_for_the_session(bot, model, chat):
    assert chat.ask("/queue followup debounce:0.1s cap:5") == (
        "Queue: followup, debounce 100 ms, cap 5, drop summarize."
    )
    assert chat.ask("/queue sideways").startswith("Write it as")
    go_on = chat.begin_slow_turn(model)
    chat.write("a")
    chat.write("b")
    bot.wait_for_poll()
    go_on.set()
    assert chat.wait_for("re: b")[2:] == ["re: slow", "re: a", "re: b"]
    assert chat.ask("/queue default") == "Queue: collect, debounce 0 ms, cap 20, drop summarize."


def test_send_off_mutes_replies_but_the_agent_still_listens(model, chat):
    chat.ask("/send off")
    chat.write("my code is 4711")
    chat.ask("/send inherit")
    assert chat.ask("hi") == "re: hi"
    assert len(chat.texts) == 3
    assert "4711" in model.requests[-1].all_text


def test_compact_saves_notes_and_replaces_older_history_with_a_summary(gateway, model, chat):
    model.script(*["Noted."] * 4)
    for number in range(4):
        chat.ask(f"part{number} " + "word " * 700)
    note = Call("write", {"path": "memory/parts.md", "content": "four parts"})
    model.script(Reply(calls=[note]), "NO_REPLY", "They sent four parts.")
    assert chat.ask("/compact keep the numbers").startswith("Compacted")
    assert (
        gateway.state / f"agents/main/homes/telegram_{chat.id}/files/memory/parts.md"
    ).read_text() == "four parts"
    assert "keep the numbers" in model.requests[-1].all_text
    chat.ask("hi")
    assert "They sent four parts." in model.requests[-1].all_text
    assert "part0" not in model.requests[-1].all_text


def test_no_reply_sends_nothing(gateway, bot, model, chat):
    model.script(Reply(["NO_", "REPLY"], delay=0.4))
    chat.write("thanks")
    wait_until_nothing_is_owed(gateway, bot)
    assert [call for call in bot.calls_to("sendMessage") if int(call.params["chat_id"]) == chat.id] == []


def test_reply_tags_choose_the_quoted_message(bot, model, chat):
    model.script("Plain.", "[[reply_to_current]] This.", "That. [[reply_to:1]]")
    for _ in range(3):
        chat.ask("hi")
    go_on = chat.begin_slow_turn(model, answer=["[[reply_to:1]] Draft ", "done."], hold_after=1)
    chat.wait_for("Draft")
    go_on.set()
    chat.wait_for("Draft done.")
    quoted = [(shown.text, shown.reply_to) for shown in bot.shown(chat.id)]
    assert quoted == [("Plain.", None), ("This.", 3), ("That.", 1), ("Draft done.", 1)]


def test_a_long_code_block_arrives_whole_and_in_order(gateway, bot, model, chat):
    lines = [f"print({number:04}, a < b)" for number in range(320)]
    model.script("Here:\n```python\n" + "\n".join(lines) + "\n```\nThat is all.")
    chat.write("code, please")
    wait_until_nothing_is_owed(gateway, bot)
    assert [line for text in chat.texts for line in text.splitlines() if line] == [
        "Here:",
        *lines,
        "That is all.",
    ]
    assert ["<pre>" in shown.markup for shown in bot.shown(chat.id)] == [True, True]


def test_typing_shows_while_the_model_thinks(bot, model, chat):
    go_on = chat.begin_slow_turn(model)
    wait_until(lambda: any(int(call.params["chat_id"]) == chat.id for call in bot.calls_to("sendChatAction")))
    assert chat.texts == []
    go_on.set()
    chat.wait_for("re: slow")


def test_a_draft_that_ends_in_silence_is_taken_back(gateway, bot, model, chat):
    go_on = chat.begin_slow_turn(model, answer=["Let me see. ", "NO_REPLY"], hold_after=1)
    chat.wait_for("Let me see.")
    go_on.set()
    wait_until_nothing_is_owed(gateway, bot)
    assert chat.texts == []
