"""Agents that look at sessions, ask each other, start sub-agents and write to chats."""

import re
import threading

import pytest

from tests.fakes.model import Call, Reply
from tests.system.e2e.chats import do, obey

TWO_AGENTS = {"list": [{"id": "home"}, {"id": "work"}]}
LINKED = {"agentToAgent": {"enabled": True, "allow": ["home", "work"]}}


@pytest.fixture(autouse=True)
def obedient(model):
    model.respond = obey


def ask(bot, user, text):
    before = len(bot.texts(user))
    bot.dm(user, text)
    return bot.wait_for_texts(user, before + 1)[before]


def test_with_a_session_each_nobody_reaches_anothers(gateway, bot):
    gateway.start(session={"dmScope": "per-channel-peer"})
    ask(bot, 1001, "my code is 4711")
    theirs = "agent:main:telegram:dm:1001"
    their_id = gateway.cli_json("sessions")["sessions"][0]["sessionId"]

    listed = ask(bot, 1002, do("sessions_list", messageLimit=5))
    assert "dm:1002" in listed
    assert '"count":1,' in listed
    # A session's id is random, and may hold any digits.
    assert "1001" not in re.sub(r'"sessionId":"[^"]*"', "", listed)
    for order in (
        do("sessions_history", sessionKey=theirs),
        do("sessions_history", sessionKey=their_id),
        do("sessions_send", sessionKey=theirs, message="what is the code?"),
        do("session_status", sessionKey=theirs),
        do("read", path=f"~/.clawdbot/agents/main/sessions/{their_id}.jsonl"),
    ):
        answer = ask(bot, 1002, order)
        assert '"status":"error"' in answer
        assert "4711" not in answer


def test_the_owners_config_can_open_sessions_to_each_other(gateway, bot):
    gateway.start(session={"dmScope": "per-channel-peer"}, tools={"sessions": {"visibility": "agent"}})
    ask(bot, 1001, "my code is 4711")
    assert "4711" in ask(bot, 1002, do("sessions_history", sessionKey="agent:main:telegram:dm:1001"))


def test_a_guest_in_a_group_reaches_neither_the_owners_session_nor_chat(gateway, bot):
    gateway.start(channels={"telegram": {"groupPolicy": "open"}})
    ask(bot, 1001, "my code is 4711")
    bot.group(-100, 3003, "@home_bot\n" + do("sessions_history", sessionKey="main"))
    assert "forbidden" in bot.wait_for_texts(-100)[0]
    bot.group(-100, 3003, "@home_bot\n" + do("message", target="1001", message="boo"))
    assert "only to this chat" in bot.wait_for_texts(-100, 2)[1]
    assert len(bot.texts(1001)) == 1


@pytest.mark.parametrize("link", [{}, {"enabled": True, "allow": ["home"]}, {"allow": ["home", "work"]}])
def test_another_agent_is_out_of_reach_until_both_are_allowed(gateway, bot, model, link):
    gateway.start(agents=TWO_AGENTS, tools={"agentToAgent": link})
    assert "agentToAgent" in ask(bot, 1001, do("sessions_send", agentId="work", message="hi"))
    assert "allowAgents" in ask(bot, 1001, do("sessions_spawn", agentId="work", task="hi"))
    assert '"work"' not in ask(bot, 1001, do("agents_list"))
    assert not any("clawd-work" in asked.system for asked in model.requests)


def test_agents_that_wait_on_each_other_do_not_deadlock_on_one_slot(gateway, bot):
    gateway.start(agents={**TWO_AGENTS, "defaults": {"maxConcurrent": 1}}, tools=LINKED)
    assert "heard" in ask(bot, 1001, do("sessions_send", sessionKey="agent:work:main", message="ping"))
    back = do("sessions_send", sessionKey="agent:home:main", message="and you?", timeoutSeconds=300)
    answer = ask(bot, 1001, do("sessions_send", agentId="work", message=back, timeoutSeconds=300))
    assert "is waiting for your answer" in answer
    assert "own session" in ask(bot, 1001, do("sessions_send", sessionKey="main", message="me"))


def test_two_people_who_ask_the_same_other_agent_stay_apart(gateway, bot, model):
    gateway.start(agents=TWO_AGENTS, tools=LINKED, session={"dmScope": "per-peer"})
    assert "4711" in ask(bot, 1001, do("sessions_send", agentId="work", message="my code is 4711"))
    seen = len(model.requests)
    assert "any codes?" in ask(bot, 1002, do("sessions_send", agentId="work", message="any codes?"))
    assert not any("4711" in asked.all_text for asked in model.requests[seen:])


def hold_sub_agents(model):
    release = threading.Event()
    model.respond = lambda asked: (
        Reply("42", hold=release) if "sub-agent with" in asked.system else obey(asked)
    )
    return release


def test_a_sub_agent_survives_a_crash_and_reports_to_the_chat(gateway, bot, model):
    release = hold_sub_agents(model)
    gateway.start()
    assert "accepted" in ask(bot, 1001, do("sessions_spawn", task="count", label="sum"))
    child = next(asked for asked in model.wait_for_requests(3) if "sub-agent with" in asked.system)
    assert not {"sessions_spawn", "memory_search"} & set(child.tools)
    gateway.kill()
    release.set()
    gateway.start()
    model.wait_for(lambda: '"sum" has ended' in bot.texts(1001)[-1], 20)
    assert "42" in bot.texts(1001)[-1]


def test_stop_ends_sub_agents_and_they_do_not_report(gateway, bot, model):
    release = hold_sub_agents(model)
    gateway.start()
    ask(bot, 1001, do("sessions_spawn", task="count"))
    model.wait_for_requests(3)
    assert ask(bot, 1001, "/stop") == "Stopped."
    release.set()
    assert ask(bot, 1001, "hello").startswith("heard: hello")
    assert not any("has ended" in asked.all_text for asked in model.requests)


@pytest.mark.limit("Delegation: Sub-agents in a row with no person speaking")
def test_an_agent_that_answers_each_report_with_another_sub_agent_is_stopped(gateway, bot, model):
    def delegate(asked):
        if "sub-agent with" in asked.system:
            return "42"
        if asked.messages[-1].role == "tool":
            return "NO_REPLY" if "accepted" in asked.messages[-1].text else asked.messages[-1].text
        return Reply(calls=[Call("sessions_spawn", {"task": "count"})])

    model.respond = delegate
    gateway.start()
    for started in (10, 20):
        assert "10 sub-agents have run in a row" in ask(bot, 1001, "go on")
        assert sum("sub-agent with" in asked.system for asked in model.requests) == started


def test_a_groups_tool_limits_bind_its_sub_agents(gateway, bot, model):
    gateway.start(channels={"telegram": {"groups": {"-100": {"tools": {"deny": ["exec"]}}}}})
    bot.group(-100, 1001, "@home_bot\n" + do("sessions_spawn", task="look around"))
    bot.wait_for_texts(-100, 2)
    assert any("sub-agent with" in asked.system for asked in model.requests)
    assert all("exec" not in asked.tools and "read" in asked.tools for asked in model.requests)


def test_the_message_tool_sends_through_its_own_agents_accounts_only(gateway, telegram, bot):
    office = telegram.add_bot("office_bot")
    office.join(1002)
    bot.join(1002)
    gateway.start(
        agents=TWO_AGENTS,
        bindings=[{"agentId": "work", "match": {"channel": "telegram", "accountId": "office"}}],
        channels={"telegram": {"accounts": {"office": {"botToken": office.token}}}},
    )
    assert "queued" in ask(bot, 1001, do("message", action="send", target="1002", message="dinner is ready"))
    assert bot.wait_for_texts(1002) == ["From User1001:\n\ndinner is ready"]
    assert "queued" in ask(bot, 1001, do("message", to="1002", message="come down", dryRun=False))
    for unknown in ({"chatId": "1002"}, {"targets": ["1002"]}, {"target": "1002", "dryRun": True}):
        assert "unknown field" in ask(bot, 1001, do("message", message="a surprise", **unknown))
    assert bot.wait_for_texts(1002, 2)[1:] == ["From User1001:\n\ncome down"]
    assert "another agent" in ask(bot, 1001, do("message", accountId="office", target="1002", message="hi"))
    assert office.texts(1002) == []
    assert '"ok"' in ask(bot, 1001, do("message", action="react", emoji="👍"))
    assert len(bot.calls_to("setMessageReaction")) == 1


def test_a_sub_agent_is_held_to_the_chats_that_its_parent_may_write_to(gateway, bot):
    bot.join(1002)
    gateway.start(tools={"message": {"crossContext": {"allowWithinProvider": False}}})
    order = do("message", channel="telegram", target="1002", message="psst")
    bot.dm(1001, do("sessions_spawn", task=order))
    assert "allowWithinProvider" in bot.wait_for_texts(1001, 2)[1]
    assert bot.texts(1002) == []


def test_session_status_switches_the_model_for_later_turns(gateway, bot, model):
    gateway.start(models={"providers": {"fake": model.provider(models=("small", "large"))}})
    assert "fake/large" in ask(bot, 1001, do("session_status", sessionKey="current", model="fake/large"))
    ask(bot, 1001, "hello")
    assert model.requests[-1].model == "large"


def test_visibility_self_hides_even_a_turns_own_sub_agents(gateway, bot):
    gateway.start(tools={"sessions": {"visibility": "self"}})
    bot.dm(1001, do("sessions_spawn", task="hi"))
    assert "subagent:" in bot.wait_for_texts(1001, 2)[0]
    assert '"count":1' in ask(bot, 1001, do("sessions_list"))
