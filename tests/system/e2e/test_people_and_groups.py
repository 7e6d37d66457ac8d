"""Who is answered, by which agent, and what each of them gets to see."""

import pytest

from tests.fakes.model import Call, Reply
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat, echo, wait_until_nothing_is_owed

GROUP = -1001000000001


@pytest.fixture(autouse=True)
def _echoing(model):
    model.respond = echo


def session_keys(gateway):
    return {row["key"] for row in gateway.cli_json("sessions")["sessions"]}


def test_a_stranger_is_paired_through_the_command_line(gateway, bot, model):
    gateway.start()
    stranger = Chat(bot, 3001)
    notice = stranger.ask("let me in")
    stranger.write("/status")
    wait_until_nothing_is_owed(gateway, bot)
    assert (stranger.texts, model.requests) == ([notice], [])
    (request,) = gateway.cli_json("pairing", "list", "telegram")["requests"]
    assert request["code"] in notice
    assert gateway.cli("pairing", "approve", "telegram", request["code"]).returncode == 0
    assert "approved" in bot.wait_for_texts(3001, 2)[1]
    assert stranger.ask("hello") == "re: hello"
    assert "let me in" not in model.requests[0].all_text


@pytest.mark.parametrize(("scope", "shared"), [(None, False), ("main", True), ("per-channel-peer", False)])
def test_two_people_share_a_session_only_where_the_config_says_so(gateway, bot, model, scope, shared):
    gateway.start(session={"dmScope": scope} if scope else {})
    Chat(bot, 1001).ask("my code is 4711")
    assert Chat(bot, 1002).ask("hi") == "re: hi"
    assert ("4711" in model.requests[1].all_text) == shared
    assert ("dmScope" in gateway.log) == shared


def test_bindings_reach_their_agents(gateway, telegram, bot):
    shop = telegram.add_bot("shop_bot")

    def bind(agent, kind, peer):
        return {"agentId": agent, "match": {"channel": "telegram", "peer": {"kind": kind, "id": peer}}}

    gateway.start(
        agents={"list": [{"id": "main"}, {"id": "sales"}, {"id": "club"}]},
        bindings=[bind("sales", "dm", "1001"), bind("sales", "direct", 1002), bind("club", "group", GROUP)],
        channels={"telegram": {"accounts": {"shop": {"botToken": shop.token}}}},
    )
    assert "Agent: sales" in Chat(bot, 1001).ask("/status")
    assert "Agent: sales" in Chat(bot, 1002).ask("/status")
    assert "Agent: main" in Chat(shop, 1001).ask("/status")
    assert '"*"' in gateway.log

    forum = Chat(bot, GROUP)
    forum.ask("@home_bot seven", topic=7)
    forum.ask("@home_bot eight", topic=8)
    assert [shown.thread_id for shown in bot.shown(GROUP)] == [7, 8]
    assert session_keys(gateway) == {f"agent:club:telegram:group:{GROUP}:topic:{topic}" for topic in (7, 8)}


def test_a_group_is_answered_when_mentioned_with_what_was_said_meanwhile(gateway, bot, model):
    gateway.start(
        messages={"groupChat": {"mentionPatterns": [r"\bjeeves\b"]}},
        channels={"telegram": {"groupPolicy": "open", "historyLimit": 2}},
    )
    group = Chat(bot, GROUP)
    for text in ("too old", "pizza?", "or sushi"):
        group.write(text, sender=3001)
    Chat(bot, -77).write("said elsewhere")
    wait_until_nothing_is_owed(gateway, bot)
    assert model.requests == []
    gateway.kill()
    gateway.start()

    assert group.ask("Jeeves, choose") == "re: Jeeves, choose"
    heard = model.requests[0].all_text
    assert "User3001 (3001): pizza?\nUser3001 (3001): or sushi" in heard
    assert "[from: User1001 (1001)]" in heard
    assert "too old" not in heard
    assert "said elsewhere" not in heard

    assert group.ask("why?", reply_to=bot.shown(GROUP)[0].message_id) == "re: why?"
    assert "pizza?" not in model.requests[1].user_text


def test_activation_is_chosen_in_the_group_and_outlasts_a_reset(gateway, bot):
    gateway.start()
    group = Chat(bot, GROUP)
    assert group.ask("@home_bot /activation always") == "/activation is now always."
    assert group.ask("/new hello", replies=2) == "re: hello"
    assert group.ask("anyone?") == "re: anyone?"
    group.ask("/activation mention")
    group.write("stop")
    wait_until_nothing_is_owed(gateway, bot)
    assert group.texts[-1] == "/activation is now mention."


def test_an_unauthorised_sender_has_no_commands(gateway, bot, model):
    gateway.start(channels={"telegram": {"groupPolicy": "open"}}, messages={"queue": {"mode": "followup"}})
    group = Chat(bot, GROUP)
    go_on = group.begin_slow_turn(model, "@home_bot 4711")
    attempts = [
        "/stop",
        "/new",
        "/status",
        "/send off",
        "/model fake/other",
        "/think high hi",
        "/activation always",
    ]
    for text in attempts:
        group.write(text, sender=3001)
        name, _, rest = text.partition(" ")
        group.write(f"{name}@home_bot {rest}".strip(), sender=3001)
    bot.wait_for_poll()
    go_on.set()
    wait_until_nothing_is_owed(gateway, bot)
    assert group.texts == [f"re: {text}" for text in ("@home_bot 4711", *attempts)]
    assert "4711" in model.requests[-1].all_text
    assert "fake/small, thinking off" in group.ask("/status")


def test_send_policy_mutes_a_kind_of_chat_until_its_session_says_otherwise(gateway, bot, model):
    gateway.start(
        session={"sendPolicy": {"rules": [{"action": "deny", "match": {"chatType": "group"}}]}},
        channels={"telegram": {"groupAllowFrom": [1001, 666]}},
    )
    group = Chat(bot, GROUP)
    assert group.ask("/send on", sender=666).startswith("/send is now on, unless")
    group.write("@home_bot one")
    assert Chat(bot, 1001).ask("hi") == "re: hi"
    wait_until_nothing_is_owed(gateway, bot)
    assert (group.texts[1:], len(model.requests)) == ([], 2)
    group.ask("/send on")
    assert group.ask("@home_bot two") == "re: @home_bot two"


def test_a_mention_gets_a_reaction_until_it_is_answered(gateway, bot, model):
    gateway.start(messages={"ackReaction": "👀", "removeAckAfterReply": True})
    Chat(bot, 1001).ask("a direct message is out of scope")
    group = Chat(bot, GROUP)
    group.write("not for the bot")
    go_on = group.begin_slow_turn(model, "@home_bot hi")
    assert wait_until(lambda: dict(bot.reactions)) == {(GROUP, 2): ["👀"]}
    go_on.set()
    wait_until(lambda: bot.reactions == {(GROUP, 2): []})


def test_notes_are_saved_before_a_compaction_in_the_persons_own_folder(gateway, bot, model):
    gateway.start()
    chat = Chat(bot, 1002)
    model.respond = lambda asked: "Noted."
    for number in range(4):
        chat.ask(f"part{number} " + "word " * 700)
    model.script(
        Reply("Four parts.", calls=[Call("write", {"path": "memory/parts.md", "content": "private"})])
    )
    assert chat.ask("/compact").startswith("Compacted")
    saved = [path.relative_to(gateway.state) for path in gateway.home.rglob("parts.md")]
    assert list(map(str, saved)) == ["agents/main/homes/telegram_1002/files/memory/parts.md"]
