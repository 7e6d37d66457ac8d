"""What a gateway has worked out for earlier turns must not outlive a change, nor reach another person."""

import pytest

from tests.fakes.model import Reply
from tests.support.gateway import wait_until
from tests.system.e2e.chats import Chat

GROUP = -1001000000002


@pytest.fixture(autouse=True)
def _answering(model):
    model.respond = lambda asked: Reply("ok", input_tokens=95, output_tokens=5)


def reconfigure(gateway, **sections):
    reloads = gateway.log.count("Reloaded the config")
    gateway.configure(**sections)
    wait_until(lambda: gateway.log.count("Reloaded the config") > reloads)


def request_for(model, chat, text="hi"):
    assert chat.ask(text) == "ok"
    return model.requests[-1]


def test_the_next_turn_has_the_tools_and_the_model_of_the_new_config(gateway, bot, model):
    def alias_of(chosen):
        return {f"fake/{name}": {"alias": "usual" if name == chosen else name} for name in ("small", "large")}

    gateway.start(
        models={"providers": {"fake": model.provider(models=["small", "large"])}},
        agents={"defaults": {"model": "usual", "models": alias_of("small")}},
        channels={"telegram": {"groups": {str(GROUP): {"tools": {"deny": ["read"]}}}}},
    )
    owner, group = Chat(bot, 1001), Chat(bot, GROUP)
    watched = {"read", "write", "exec", "web_search"}

    def offered(chat):
        return watched.intersection(request_for(model, chat, "@home_bot hi").tools)

    assert offered(owner) == {"read", "write", "exec"}
    assert offered(group) == {"write", "exec"}
    assert offered(owner) == {"read", "write", "exec"}
    assert model.requests[-1].model == "small"

    reconfigure(
        gateway,
        tools={"deny": ["exec"], "web": {"search": {"apiKey": "unused"}}},
        agents={
            "defaults": {"models": alias_of("large")},
            "list": [{"id": "main", "tools": {"deny": ["write"]}}],
        },
    )
    assert offered(group) == {"web_search"}
    assert offered(owner) == {"read", "web_search"}
    assert model.requests[-1].model == "large"


def test_a_new_cap_counts_what_was_spent_without_one_and_stops_only_its_person(gateway, bot, model):
    gateway.start(
        people={"Owner": {"ids": ["telegram:1001"], "role": "owner"}, "Member": {"ids": ["telegram:1002"]}}
    )
    owner, member = Chat(bot, 1001), Chat(bot, 1002)
    assert [member.ask("a"), owner.ask("a")] == ["ok", "ok"]

    reconfigure(gateway, people={"Member": {"budget": {"dailyTokens": 100}}})
    assert "is spent" in member.ask("b")
    assert owner.ask("b") == "ok"

    reconfigure(gateway, people={"Member": {"budget": {"dailyTokens": 10_000}}})
    assert member.ask("c") == "ok"
