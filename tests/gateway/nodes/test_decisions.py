"""Which node is meant, and what a sandboxed session may do with one."""

import pytest

from clawtrio.errors import UserError
from clawtrio.gateway.nodes.canvas_tool import canvas_tool
from clawtrio.gateway.nodes.nodes_tool import nodes_tool
from clawtrio.gateway.nodes.selection import NodeInfo, choose
from tests.tools.exec.test_exec_rules import sandboxed


def node(node_id, name, connected=True):
    return NodeInfo(
        node_id=node_id, display_name=name, caps=(), commands=(), paired=True, connected=connected
    )


def test_a_node_cannot_take_anothers_commands_by_taking_its_name():
    away = node("aaaaaaaa", "Box", connected=False)
    assert choose([away, node("bbbbbbbb", "aaaaaaaa")], " AAAAAAAA ") is away
    with pytest.raises(UserError, match="More than one"):
        choose([away, node("bbbbbbbb", "box")], "box")


def test_a_name_cannot_bring_markup_into_a_question():
    assert node("aaaaaaaa", "`x`\n[y](z)").label == "xyz (aaaaaaaa)"


async def test_a_sandboxed_session_gets_neither_tool_and_when_given_one_runs_nothing(tmp_path):
    tools = [nodes_tool(None, None, None), canvas_tool(None, None, None)]
    turn = sandboxed(tmp_path, tools, {})
    assert "tools.sandbox.tools" in await turn.error("nodes", action="status")
    assert "tools.sandbox.tools" in await turn.error("canvas", action="hide")
    turn = sandboxed(tmp_path, tools, {"tools": {"sandbox": {"tools": {"allow": ["*"], "deny": []}}}})
    assert "outside the sandbox" in await turn.error("nodes", action="run", command="id")
