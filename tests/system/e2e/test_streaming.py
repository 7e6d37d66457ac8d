"""A reply that grows in the chat, by edits or in blocks."""

from tests.fakes.model import Call, Reply
from tests.system.e2e.chats import Chat, wait_until_nothing_is_owed


def test_a_reply_grows_by_edits_within_the_flood_limits(gateway, telegram, bot, model):
    telegram.flood_limits = True
    words = [f"word{number} " for number in range(150)]
    model.script(Reply(words, delay=0.02))
    gateway.start()
    bot.dm(1001, "talk")
    wait_until_nothing_is_owed(gateway, bot)
    (shown,) = bot.shown(1001)
    assert (shown.text, shown.reply_to) == ("".join(words).strip(), 1)
    assert shown.edits >= 2
    assert [call for call in bot.calls if call.status == 429] == []


def test_a_deleted_draft_is_replaced_and_typing_by_words_does_not_hide_it(gateway, bot, model):
    gateway.start(session={"typingMode": "message"})
    chat = Chat(bot, 1001)
    go_on = chat.begin_slow_turn(model, answer=["Half an ", "answer"], hold_after=1, delay=0.3)
    chat.wait_for("Half an")
    assert bot.calls_to("sendChatAction")
    bot.api_deleteMessage({"chat_id": 1001, "message_id": bot.shown(1001)[0].message_id})
    go_on.set()
    assert chat.wait_for("Half an answer") == ["Half an answer"]


def test_blocks_are_sent_as_they_are_ready_and_nothing_twice(gateway, bot, model):
    blocks = {"blockStreamingDefault": "on", "blockStreamingChunk": {"minChars": 10, "maxChars": 30}}
    gateway.start(agents={"defaults": {**blocks, "blockStreamingCoalesce": {"idleMs": 0}}})
    chat = Chat(bot, 1001)
    pieces = ["The first paragraph.\n\n```\nsome code\n\nthat goes", " on\n```\n\nI will look."]
    go_on = chat.begin_slow_turn(model, answer=pieces, hold_after=1, calls=[Call("no_such_tool")])
    model.script("Found it.")
    assert chat.wait_for("The first paragraph.") == ["The first paragraph."]
    go_on.set()
    wait_until_nothing_is_owed(gateway, bot)
    assert chat.texts[1].startswith("some code\n\nthat goes on")
    assert " ".join(chat.texts[1:]).split() == [
        "some",
        "code",
        "that",
        "goes",
        "on",
        "I",
        "will",
        "look.",
        "Found",
        "it.",
    ]
    assert bot.calls_to("editMessageText") == []
