"""The owner hears of a stranger and settles the request in their chat, and the newcomer is told."""

import json
import re

import pytest

from tests.fakes.telegram import user
from tests.system.e2e.chats import Chat, echo, wait_until_nothing_is_owed


@pytest.fixture
def owner(gateway, bot, model):
    model.respond = echo
    gateway.start()
    chat = Chat(bot, 1001)
    chat.ask("hi")
    return chat


def knock(bot, sender):
    return re.search(r"code: (\w{8})", Chat(bot, sender).ask("let me in"))[1]


def test_the_owner_approves_in_their_chat_with_a_name_and_a_role(gateway, bot, owner):
    bot.dm(user(3001, "[tap](https://example.com) `*x*` /stop"), "let me in")
    notice = bot.wait_for_texts(1001, 2)[1]
    assert "<code>tap https example com x stop</code>" in bot.shown(1001)[1].markup
    command = re.search(r"/pair approve \w{8}", notice)[0]
    assert command[-8:] in owner.ask("/pair")

    assert "Only an owner" in Chat(bot, 1002).ask(command)
    assert "not in a group" in Chat(bot, -1001000000001).ask(command)
    assert "cannot be a name" in owner.ask(f"{command} a:b")
    assert len(gateway.cli_json("pairing", "list")["requests"]) == 1

    assert "as a guest" in owner.ask(f"{command} The Visitor guest")
    assert "approved" in bot.wait_for_texts(3001, 2)[1]
    assert "The Visitor (guest)" in Chat(bot, 3001).ask("/whoami")
    config = json.loads((gateway.state / "clawdbot.json").read_text())
    assert config["people"]["The Visitor"] == {"role": "guest", "ids": ["telegram:3001"]}
    assert "No request waits" in owner.ask(command)


@pytest.mark.parametrize("how", ["chat", "api", "command", "command while stopped"])
def test_a_newcomer_is_told_once_however_they_were_approved(gateway, bot, owner, how):
    code = knock(bot, 3001)
    wait_until_nothing_is_owed(gateway, bot)
    if how == "chat":
        assert "as a member" in owner.ask(f"/pair approve {code.lower()}")
    elif how == "api":
        gateway.api().call("pairing.approve", {"channel": "telegram", "code": code})
    else:
        if stopped := how.endswith("stopped"):
            gateway.stop()
        assert gateway.cli("pairing", "approve", "telegram", code).returncode == 0
        if stopped:
            gateway.start()
    assert "approved" in bot.wait_for_texts(3001, 2)[1]
    wait_until_nothing_is_owed(gateway, bot)
    gateway.stop()
    gateway.start()
    Chat(bot, 3001).ask("hello")
    assert bot.texts(3001)[2:] == ["re: hello"]


def test_a_rejected_sender_is_not_heard_of_again(gateway, bot, owner):
    code = knock(bot, 3001)
    wait_until_nothing_is_owed(gateway, bot)
    assert "Rejected" in owner.ask(f"/pair reject {code}")
    bot.dm(3001, "please")
    wait_until_nothing_is_owed(gateway, bot)
    assert (len(bot.texts(3001)), len(owner.texts)) == (1, 3)
    assert gateway.cli_json("pairing", "list")["requests"] == []
    assert "rejected their request" in gateway.cli("why").stdout


def test_a_full_list_is_reported_but_not_for_each_stranger(gateway, bot, owner):
    for sender in [*range(3001, 3021), 3004]:
        bot.dm(sender, "let me in")
    wait_until_nothing_is_owed(gateway, bot)
    assert [len(bot.texts(sender)) for sender in range(3001, 3021)] == [1] * 13 + [0] * 7
    assert "too many are waiting" in bot.texts(3004)[0]
    assert len(owner.texts) == 5
    assert "telegram:3004" in owner.texts[-1]
    assert "3 requests wait already" in gateway.cli("why").stdout


@pytest.mark.limit("Access: Requests that the owner is told of")
def test_the_owner_hears_of_five_requests_an_hour(gateway, bot, owner):
    for sender in range(3001, 3009):
        code = knock(bot, sender)
        wait_until_nothing_is_owed(gateway, bot)
        owner.ask(f"/pair reject {code}")
    assert sum("asks to talk" in text for text in owner.texts) == 5
    assert sum("More people" in text for text in owner.texts) == 1


def test_a_misspelt_role_or_a_name_in_use_approves_nobody(gateway, bot, owner):
    assert gateway.cli("people", "set", "telegram:1001", "--name", "First").returncode == 0
    command = f"/pair approve {knock(bot, 3001)}"
    wait_until_nothing_is_owed(gateway, bot)
    for words in ("Visitor gest", "gest", "Visitor stranger"):
        assert "is no role" in owner.ask(f"{command} {words}")
    assert "There is a First already" in owner.ask(f"{command} first")
    assert gateway.cli_json("pairing", "list")["paired"] == []
    assert "Approved Visitor (telegram:3001) as a member" in owner.ask(f"{command} Visitor")
