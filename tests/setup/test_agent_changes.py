import json

import pytest

from clawtrio.config import accounts, agent_ids, load_config
from clawtrio.routing import build_router
from tests.support.cli import write_config

ADD = ("agents", "add", "work", "--non-interactive")


def answers_on(channel, account):
    return build_router(load_config()).resolve(channel, account, "dm", "1001", None, None).agent_id


def test_a_variable_stays_a_variable_in_the_file_and_its_backup(cli, home, monkeypatch):
    monkeypatch.setenv("TG_TOKEN", "111:canary")
    path = write_config(home, '{channels: {telegram: {botToken: "${TG_TOKEN}"}}}')
    cli(*ADD, "--bind", "telegram")
    texts = [file.read_text() for file in path.parent.glob("clawdbot.json*")]
    assert len(texts) == 2
    assert all("${TG_TOKEN}" in text and "canary" not in text for text in texts)


def test_only_the_new_entry_differs(cli, home):
    before = """{
  // my note
  channels: {$include:"./channels.json5"},
  agents: {
    list: [
      { id: "home", }, // the family
    ],
  },
}
"""
    path = write_config(home, before)
    (included := path.with_name("channels.json5")).write_text("{telegram: {}, /* as is */}")
    cli(*ADD)
    entry = '      { id: "work", workspace: "~/clawd-work" },\n'
    assert path.read_text() == before.replace("family\n", f"family\n{entry}")
    assert included.read_text() == "{telegram: {}, /* as is */}"


def test_a_script_adds_an_agent_with_its_bindings(cli, home):
    taken = {"agentId": "shop", "match": {"channel": "telegram", "accountId": "shop"}}
    bots = {name: {"botToken": f"1:{name}"} for name in ("shop", "office", "home")}
    write_config(home, {"channels": {"telegram": {"accounts": bots}}, "bindings": [taken]})
    binds = ["--bind", "Telegram:Office", "--bind", "telegram:shop", "--bind", "telegram:office"]
    added = json.loads(cli(*ADD, "--workspace", "desk", "--model", "p/m", *binds, "--json").out)

    assert (added["workspace"], added["model"]) == (str(home / "desk"), "p/m")
    assert (home / "desk").is_dir()
    assert added["bindings"] == {
        "added": ["telegram:office"],
        "skipped": ["telegram:office"],
        "conflicts": ["telegram:shop (agent=shop)"],
    }
    assert [answers_on("telegram", name) for name in bots] == ["shop", "work", "main"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["add", "Main", "--non-interactive"], "an agent 'main' already"),
        (["add", "李", "--non-interactive"], "needs a letter"),
        (["add", "--non-interactive"], "Give the agent's name"),
        (["add", "work", "--bind", "irc"], "no channel 'irc'"),
        (["add", "work", "--workspace", "~/clawd"], "is the workspace of main"),
        (["add", "work", "--model", "nonsense"], "provider/model"),
        (["add", "work"], "The input ended"),
        (["delete", "main", "--force"], "is the default agent"),
        (["delete", "ghost", "--force"], "The agents are: main"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(cli, home, arguments, cause):
    assert cause in cli("agents", *arguments, status=1).err
    assert not (home / ".clawdbot").exists()


def test_the_wizard_gives_the_agent_a_new_bot_and_keeps_the_first(
    cli, home, monkeypatch, model, telegram, bot
):
    monkeypatch.setenv("TELEGRAM_BOT_TOKEN", bot.token)
    providers = {"fake": model.provider()}
    write_config(
        home, {"models": {"providers": providers}, "channels": {"telegram": {"apiRoot": telegram.url}}}
    )
    office = telegram.add_bot("office_bot")
    answers = ["", "ghost/none", "fake/small", "new", "telegram", "", office.token, "1001"]
    assert 'no provider "ghost"' in cli("agents", "add", "work", answers=answers).out

    config = load_config()
    assert config.agents.list[1].model.primary == "fake/small"
    assert {name: each.allow_from for name, each in accounts(config, "telegram").items()} == {
        "default": (),
        "work": ("1001",),
    }
    assert [answers_on("telegram", name) for name in ("default", "work")] == ["main", "work"]


def test_deleting_removes_every_mention_and_no_file(cli, home):
    path = write_config(
        home,
        """{
  agents: { list: [{ id: "home", subagents: { allowAgents: ["Work", "*"] } }, { id: "work" }] },
  bindings: [
    { agentId: "work", match: { channel: "slack" } },
    // keep me
    { agentId: "home", match: { channel: "discord" } },
    { agentId: "work", match: { channel: "telegram" } },
  ],
  broadcast: { a: ["work"], b: ["home", "work"] },
  tools: { agentToAgent: { enabled: true, allow: ["work"] } },
}""",
    )
    (home / "clawd-work").mkdir()
    delete = ("agents", "delete", "work", "--remove-bindings")
    assert "Its chats go to home" in cli(*delete, answers=[""], status=1).out
    assert agent_ids(load_config()) == ("home", "work")

    assert str(home / "clawd-work") in cli(*delete, answers=["y"]).out
    assert "work" not in path.read_text().lower()
    assert (
        '[\n    // keep me\n    { agentId: "home", match: { channel: "discord" } },\n  ]' in path.read_text()
    )
    assert (load_config().broadcast.peers, load_config().tools.agent_to_agent.enabled) == (
        {"b": ("home",)},
        False,
    )
    assert (home / "clawd-work").is_dir()
