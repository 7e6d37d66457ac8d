import pytest

from clawtrio.config import config_from_dict
from clawtrio.config.checks import advice

CHANNELS = {"telegram": {"botToken": "1", "accounts": {"shop": {"botToken": "2"}}}, "whatsapp": {}}
AGENTS = {"list": [{"id": "main"}, {"id": "sales"}]}


def bind(agent="sales", channel="telegram", **match):
    return {"agentId": agent, "match": {"channel": channel, **match}}


def dm(peer_id):
    return {"kind": "dm", "id": peer_id}


@pytest.mark.parametrize(
    ("bindings", "expected"),
    [
        ([bind(peer=dm("1001"))], 'misses shop. Add accountId: "*"'),
        ([bind(channel="whatsapp", accountId="+15550100001")], "goes in peer.id"),
        ([bind(accountId="Shop")], 'Did you mean "shop"?'),
        ([bind(channel="telegarm")], 'Did you mean "telegram"?'),
        ([bind(channel="slack")], "no slack account"),
        ([bind("sale", accountId="*")], 'so its messages are parked. Did you mean "sales"?'),
        ([bind(channel="whatsapp", peer=dm(15550100001))], "as + and digits"),
        ([bind(accountId="*", peer=dm("-100"))], 'negative id is of kind "group"'),
        (
            [bind(accountId="*", peer=dm("1")), bind(accountId="shop", peer=dm("1"))],
            "bindings[0] comes first",
        ),
        ([bind(accountId="*", peer=dm("${WHO}"))], "needs the variable WHO"),
    ],
)
def test_a_binding_that_will_surprise_is_named(load, bindings, expected):
    (line,) = advice(load({"agents": AGENTS, "channels": CHANNELS, "bindings": bindings}))
    assert expected in line


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"tools": {"allow": ["exce"]}}, 'tools.allow holds "exce"'),
        ({"agents": {"list": [{"id": "a", "tools": {"allow": ["group:runtim"]}}]}}, 'mean "group:runtime"'),
        (
            {"channels": {"telegram": {"groups": {"*": {"tools": {"allow": ["web-fetch"]}}}}}},
            "groups.*.tools",
        ),
        ({"messages": {"queue": {"byChannel": {"Telegram": "steer"}}}}, 'Did you mean "telegram"?'),
        ({"agents": {"defaults": {"userTimezone": "Berlin"}}}, "no time zone"),
    ],
)
def test_a_name_that_names_nothing_is_pointed_out(load, config, expected):
    (line,) = advice(load(config))
    assert expected in line


def test_sound_names_draw_no_advice(load):
    tools = {"deny": [" Bash", "web_*", "group:fs", "tts", "calendar__add_event"]}
    assert advice(load({"tools": tools, "agents": {"defaults": {"userTimezone": "Asia/Tokyo"}}})) == []


def test_sound_bindings_draw_no_advice(load):
    bindings = [
        bind(accountId="*"),
        bind("main", accountId="shop"),
        bind(),
        bind(accountId="*", peer=dm("*")),
    ]
    assert advice(load({"agents": AGENTS, "channels": CHANNELS, "bindings": bindings})) == []


@pytest.mark.parametrize(
    ("extra", "shared"),
    [
        ({}, True),
        ({"session": {}}, False),
        ({"session": {"dmScope": "per-channel-peer"}}, False),
        ({"session": {"dmScope": "main", "identityLinks": {"me": ["telegram:1001", "1002"]}}}, False),
        ({"bindings": [bind(peer=dm("1002"))]}, False),
        ({"bindings": [bind("main", peer=dm("1002"))]}, True),
        ({"bindings": [bind(), bind(peer=dm("1002"))]}, True),
    ],
)
def test_people_who_share_a_session_are_pointed_out(load, extra, shared):
    channels = {"telegram": {"allowFrom": [1001, 1002]}}
    lines = advice(load({"channels": channels, "session": {"dmScope": "main"}, **extra}))
    assert ["share one session" in line for line in lines] == [True] * shared


def test_a_bound_agent_that_is_the_default_by_accident(load):
    data = {"channels": CHANNELS, "bindings": [bind(accountId="*", peer=dm("1"))]}
    (line,) = advice(load({**data, "agents": {"list": [{"id": "sales"}]}}))
    assert "every unbound chat" in line
    assert advice(load({**data, "agents": {"list": [{"id": "sales", "default": True}]}})) == []


@pytest.mark.parametrize(("entry", "warnings"), [("Discord:123", 1), ("tg:123", 0), ("discord", 0)])
def test_an_id_of_another_channel_in_an_allowlist(entry, warnings):
    config = config_from_dict({"channels": {"telegram": {"botToken": "1", "allowFrom": [entry]}}}, environ={})
    expected = f'channels.telegram.allowFrom holds "{entry}", an id on Discord, which admits nobody here.'
    assert [line[: len(expected)] for line in advice(config)] == [expected] * warnings
