"""Which tools a turn is offered, against lists recorded from Clawdbot."""

import json
from pathlib import Path

import pytest

from clawtrio.config import config_from_dict
from clawtrio.messages import Rights
from clawtrio.tools import files
from clawtrio.tools.policy import policy_for
from clawtrio.tools.tool import Arguments, Tool
from tests.tools.kit import Turn

LINES = (
    (Path(__file__).parents[1] / "data/vectors/tool-policy.jsonl").read_text(encoding="utf-8").splitlines()
)
VECTORS = [json.loads(line) for line in LINES]
# Clawdbot withholds these from a sandboxed session by default.
KEPT_IN_A_SANDBOX = {"cron", "memory_get", "memory_search", "message"}
EVERY_TOOL = [*files.TOOLS, *(Tool(name, "", Arguments, None) for name in VECTORS[0]["expect"]["tools"])]


def offered(home, vector):
    agents = vector["config"].get("agents", {})
    own = next((agent for agent in agents.get("list", []) if agent["id"] == vector["agentId"]), {})
    sandbox = agents.get("defaults", {}).get("sandbox", {}) | own.get("sandbox", {})
    # Choosing a group's entry is the job of access, which hands the lists on as rights.
    groups = vector["config"].get("channels", {}).get("whatsapp", {}).get("groups", {})
    lists = groups.get(vector["sessionKey"].rpartition(":")[2], groups.get("*", {})).get("tools", {})
    turn = Turn(
        home,
        EVERY_TOOL,
        vector["config"],
        place={"sandboxed": vector["sandboxed"], "workspace_access": sandbox.get("workspaceAccess", "none")},
        provider=vector["provider"],
        model=vector["model"],
        rights=Rights(allow_tools=tuple(lists.get("allow", ())), deny_tools=tuple(lists.get("deny", ()))),
        agent_id=vector["agentId"],
        session_key=vector["sessionKey"],
    )
    return [spec.name for spec in turn.toolbox.specs]


@pytest.mark.parametrize("vector", [vector for vector in VECTORS if "quirk" not in vector])
def test_the_same_tools_as_clawdbot(tmp_path, vector):
    tools = offered(tmp_path, vector)
    expected = set(vector["expect"]["tools"])
    added = KEPT_IN_A_SANDBOX if vector["sandboxed"] else set()
    assert expected <= set(tools) <= expected | added


@pytest.mark.parametrize(
    ("tools", "kept"),
    [
        ({}, KEPT_IN_A_SANDBOX),
        ({"sandbox": {"tools": {"allow": ["read", "cron"]}}}, {"cron"}),
        ({"sandbox": {"tools": {"deny": ["group:memory"]}}}, {"cron", "message"}),
        ({"deny": ["cron", "message"]}, {"memory_get", "memory_search"}),
        ({"allow": ["read"]}, set()),
    ],
)
def test_a_sandbox_keeps_reminders_memory_and_messages_unless_a_list_says_otherwise(tmp_path, tools, kept):
    turn = Turn(tmp_path, EVERY_TOOL, {"tools": tools}, place={"sandboxed": True})
    assert {spec.name for spec in turn.toolbox.specs} & KEPT_IN_A_SANDBOX == kept


@pytest.mark.parametrize(
    ("note", "expected"),
    [
        ("allow list with a typo only", []),
        ("allow list with memory tools only", ["memory_get", "memory_search"]),
        ("empty sandbox allow", []),
    ],
)
def test_an_allow_list_allows_only_what_it_matches(tmp_path, note, expected):
    assert offered(tmp_path, next(vector for vector in VECTORS if vector["note"] == note)) == expected


def reasons(tools, config, *, sandboxed=False, key="agent:kid:main", rights=None):
    policy = policy_for(config_from_dict(config), "kid", key, "p", "m", sandboxed, "ro", rights or Rights())
    return [policy.verdict(tool).reason for tool in tools]


def test_every_setting_in_the_way_is_named():
    config = {
        "tools": {"profile": "coding"},
        "agents": {"list": [{"id": "Kid", "tools": {"deny": [" BASH"]}}]},
    }
    assert reasons(["exec", "write", "read"], config, sandboxed=True) == [
        "blocked by agents.list[kid].tools.deny",
        'blocked by sandbox.workspaceAccess "ro"',
        'allowed by tools.profile "coding", the default of tools.sandbox.tools.allow',
    ]


def test_a_chat_group_narrows_and_never_widens():
    rights = Rights(allow_tools=("exec", "read"))
    assert reasons(["exec", "write"], {"tools": {"deny": ["exec"]}}, rights=rights) == [
        "blocked by tools.deny",
        "blocked by the chat group's tools.allow",
    ]


def test_tools_of_a_server_pass_through_the_same_layers():
    config = {"tools": {"allow": ["Home__*"], "deny": ["*__unlock", "home__[l]ight?"]}}
    assert reasons(["home__Lights", "home__Unlock", "mail__send"], config) == [
        "allowed by tools.allow",
        "blocked by tools.deny",
        "blocked by tools.allow",
    ]
    assert reasons(["home__lights"], {}, sandboxed=True)[0].startswith("blocked")
