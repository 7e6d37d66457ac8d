import json
import random

import pytest

from clawtrio.cli.main import main
from tests.routing.test_properties import random_config, random_message
from tests.support.cli import cli_json, run_cli, write_config


def bind(agent_id, channel, **match):
    return {"agentId": agent_id, "match": {"channel": channel, **match}}


def test_a_misspelt_channel_is_pointed_out(tmp_path):
    assert "no message arrives on 'telgram'" in run_cli(tmp_path, "route", "--channel", "telgram").stderr
    assert run_cli(tmp_path, "route", "--channel", "Telegram").stderr == ""


def test_it_works_with_no_config_and_writes_nothing(tmp_path):
    assert cli_json(tmp_path, "route", "--channel", "telegram", "--peer", "dm:1") == {
        "agentId": "main",
        "sessionKey": "agent:main:telegram:dm:1",
        "mainSessionKey": "agent:main:main",
        "matchedBy": "default",
        "binding": None,
        "bindings": [],
    }
    assert list(tmp_path.iterdir()) == []


def test_it_says_why_each_binding_lost(tmp_path):
    room = {"kind": "channel", "id": "5"}
    bindings = [
        bind("any", "discord", accountId="*"),
        bind("mods", "discord", guildId="9", roles=["1"]),
        bind("late", "discord", guildId="9", roles=["2"]),
        bind("admins", "discord", guildId="9", roles=["3", "4"]),
        bind("elsewhere", "discord", guildId="8", peer=room),
        bind("kind", "discord", peer={**room, "kind": "group"}),
        bind("chat", "slack"),
    ]
    write_config(tmp_path, {"bindings": bindings})
    flags = "--channel Discord --peer channel:5 --guild 9 --role 2 --role 1 --thread 77"
    lines = run_cli(tmp_path, "route", *flags.split()).stdout.splitlines()
    assert [line.split("  ")[-1].strip() for line in lines] == [
        "mods",
        "agent:mods:discord:channel:5:thread:77",
        "binding.guild+roles (bindings[1])",
        "",
        "Result",
        "lost: it matches, but binding.guild+roles outranks binding.channel",
        "won: the most specific match",
        "lost: it matches, but bindings[1] comes first in the file",
        "lost: needs role 3 or 4",
        "lost: needs guild 8",
        "lost: for a group, not a channel",
        "lost: another channel",
    ]


def test_a_binding_without_an_account_misses_a_second_bot_and_the_cure_is_named(tmp_path):
    accounts = {"default": {"botToken": "${UNSET_TOKEN}"}, "shop": {"botToken": "2:canary"}}
    bindings = [bind("sales", "telegram", peer={"kind": "dm", "id": "1001"})]
    write_config(tmp_path, {"bindings": bindings, "channels": {"telegram": {"accounts": accounts}}})
    done = run_cli(
        tmp_path, "route", "--channel", "telegram", "--account", "shop", "--peer", "dm:1001", "--json"
    )
    route = json.loads(done.stdout)
    assert (route["agentId"], route["matchedBy"]) == ("main", "default")
    assert 'accountId: "*"' in route["bindings"][0]["reason"]
    assert "canary" not in done.stdout + done.stderr


def test_a_phone_number_given_as_an_account_is_reported(tmp_path):
    bindings = [bind("guest", "whatsapp", accountId="+15550100001")]
    write_config(tmp_path, {"bindings": bindings, "channels": {"whatsapp": {}}})
    done = run_cli(tmp_path, "route", "--channel", "whatsapp", "--peer", "dm:+15550100001")
    assert "default (no binding matches)" in done.stdout
    assert "peer.id" in done.stderr


def test_a_forum_topic_inherits_the_binding_of_its_group(tmp_path):
    write_config(
        tmp_path, {"bindings": [bind("club", "telegram", peer={"kind": "group", "id": -1001000000001})]}
    )
    route = cli_json(tmp_path, "route", "--channel", "telegram", "--peer", "group:-1001000000001:topic:7")
    assert route["sessionKey"] == "agent:club:telegram:group:-1001000000001:topic:7"
    assert route["matchedBy"] == "binding.peer.parent"


def test_a_binding_to_an_agent_that_is_not_listed_says_so(tmp_path):
    write_config(tmp_path, {"agents": {"list": [{"id": "home"}]}, "bindings": [bind("ghost", "slack")]})
    done = run_cli(tmp_path, "route", "--channel", "slack", "--json")
    assert "'ghost', which is not in agents.list" in json.loads(done.stdout)["parked"]
    assert "ghost" in done.stderr


@pytest.mark.parametrize("peer", ["1001", "user:1001", "dm:", "dm: "])
def test_a_malformed_peer_is_refused_with_the_right_form(tmp_path, peer):
    done = run_cli(tmp_path, "route", "--channel", "telegram", "--peer", peer)
    assert (done.returncode, done.stdout) == (2, "")
    assert "write dm:ID, group:ID or channel:ID" in done.stderr


def test_the_explanation_never_contradicts_the_router(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    chance, won = random.Random(1), 0
    for _ in range(200):
        monkeypatch.setenv("CLAWDBOT_CONFIG_PATH", str(write_config(tmp_path, random_config(chance))))
        _, account, kind, peer, guild, team, parent, roles, _ = random_message(chance)
        options = [("account", account), ("guild", guild), ("team", team), ("parent", parent)]
        options += [
            ("peer", kind and peer.strip() and f"{kind}:{peer}"),
            *(("role", role) for role in roles or ()),
        ]
        assert main(["route", "--json", "--channel=discord", *(f"--{k}={v}" for k, v in options if v)]) == 0
        route = json.loads(capsys.readouterr().out)
        for verdict in route["bindings"]:
            assert verdict["won"] == (verdict["reason"] == "the most specific match")
            if verdict["reason"].startswith("it matches"):
                assert route["binding"] is not None
                assert "outranks" in verdict["reason"] or route["binding"] < verdict["index"]
        won += route["binding"] is not None
    assert won > 100
