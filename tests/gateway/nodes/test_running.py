"""Agents and people run commands on `clawtrio node run`."""

import json
import re
import signal
import subprocess

import pytest

from tests.gateway.kit import TOKEN
from tests.gateway.nodes.kit import ToolUse, connected_id, invocation, our_node, set_rules
from tests.support.cli import COMMAND, clean_env
from tests.support.gateway import Gateway, wait_until
from tests.support.waiting import is_running
from tests.system.e2e.chats import Chat, do

# Loopback, spelled so that the gateway takes the client for one on the network.
FAR = "127.1"


def run(api, box, *command, **params):
    return api.call("node.invoke", invocation(box.id, "system.run", {"command": command, **params}))[
        "payload"
    ]


def test_exec_asks_until_the_program_is_on_the_nodes_list(api, box):
    assert "denied" in ToolUse(api, "remote", "exec", command="touch denied").decide("deny").result
    assert ToolUse(api, "remote", "exec", command="touch once").decide("allow-once").result == "(no output)"
    assert ToolUse(api, "remote", "exec", command="touch always").decide("allow-always").result
    assert ToolUse(api, "remote", "exec", command="touch unasked").result == "(no output)"
    assert "needs approval" in ToolUse(api, "quiet", "exec", command="touch quiet").result
    made = [name for name in ("denied", "once", "always", "unasked", "quiet") if (box.home / name).exists()]
    assert (made, len(api.events("exec.approval.requested"))) == (["once", "always", "unasked"], 3)


def test_the_stricter_of_gateway_and_node_decides(api, box):
    order = {"command": "echo hi; false", "node": "box"}
    assert "hi\\n[exit code 1]" in ToolUse(api, "trusted", "exec", **order).decide("allow-once").result
    set_rules(api, box.id, security="full")
    assert "hi\\n[exit code 1]" in ToolUse(api, "trusted", "exec", **order).result
    assert "denied" in ToolUse(api, "remote", "exec", **order).decide("deny").result
    set_rules(api, box.id, security="deny")
    assert "security=deny" in ToolUse(api, "trusted", "exec", **order).result


@pytest.mark.parametrize(
    ("agent", "refusal"),
    [
        ("noexec", "blocked by agents.list[noexec].tools.deny"),
        ("locked", "switched off"),
        ("nonodes", "blocked"),
    ],
)
def test_the_nodes_tool_is_no_way_round_the_policy(api, box, agent, refusal):
    set_rules(api, box.id, security="full")
    assert refusal in ToolUse(api, agent, "nodes", action="run", node="box", command="touch round").result
    assert not (box.home / "round").exists()


def test_an_agent_stays_on_the_node_it_is_bound_to(api, box, phone):
    for tool, more in (("exec", {}), ("nodes", {"action": "run"})):
        assert (
            "run on the node box" in ToolUse(api, "remote", tool, command="id", node=phone.id, **more).result
        )


def test_a_chat_and_the_api_answer_the_same_questions(api, box, bot):
    chat = Chat(bot, 1001)
    question = chat.ask(do("nodes", action="run", node="BOX", command=["echo", "a  b"]))
    assert f"the node box ({box.id[:12]})" in question
    asked = re.search(r"/approve (\w+)", question)[1]
    api.call("exec.approval.resolve", {"id": asked, "decision": "allow-once"})
    chat.wait_for("a  b")

    request = api.request("exec.approval.request", {"id": "from-api", "command": "uptime"})
    api.event("exec.approval.requested", id="from-api")
    assert chat.ask("/approve from-api deny") == "Denied."
    assert api.response(request)["decision"] == "deny"
    assert api.event("exec.approval.resolved", id="from-api")["resolvedBy"] == "telegram:1001"


def test_stopping_the_turn_ends_the_command(api, box):
    set_rules(api, box.id, security="full")
    use, pid_file = (
        ToolUse(api, "trusted", "exec", node="box", command="echo $$ >pid; sleep 60"),
        box.home / "pid",
    )
    pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
    assert is_running(pid)
    use.stop()
    wait_until(lambda: not is_running(pid))


def test_interrupting_nodes_run_ends_the_command(api, box, gateway):
    set_rules(api, box.id, security="full")
    command = [COMMAND, "nodes", "run", "--node", "box", "--raw", "echo $$ >interrupted; sleep 600"]
    with subprocess.Popen(command, cwd=gateway.home, env=clean_env(gateway.home)) as cli:
        try:
            pid_file = box.home / "interrupted"
            pid = wait_until(lambda: pid_file.exists() and pid_file.read_text().strip())
            assert is_running(pid)
            cli.send_signal(signal.SIGINT)
            wait_until(lambda: not is_running(pid))
        finally:
            cli.kill()


def test_a_node_may_answer_with_a_photograph(api, phone):
    picture = {"base64": "A" * 3_000_000}
    request = api.request("node.invoke", invocation(phone.id, "camera.snap"))
    phone.answer(picture)
    assert api.response(request)["payload"] == picture


def test_a_command_is_bounded_and_gets_no_secret(api, box):
    set_rules(api, box.id, security="full")
    variables = run(api, box, "env", env={"GIVEN": "1"})["stdout"]
    assert ("GIVEN=1" in variables, TOKEN in variables) == (True, False)
    assert run(api, box, "sleep", "60", timeoutMs=50)["timedOut"]
    assert run(api, box, "sh", "-c", "sleep 60 & echo left")["stdout"] == "left\n"
    flood = run(api, box, "sh", "-c", "head -c 900000 /dev/zero; echo end")["stdout"]
    assert flood.startswith("[the first ") and flood.endswith("\0end\n")
    nowhere = invocation(box.id, "system.run", {"command": ["true"], "cwd": "nowhere"})
    assert "no folder" in api.refusal("node.invoke", nowhere).message


def test_a_listed_program_does_not_bring_others_in(api, box):
    set_rules(api, box.id, allowlist=[{"pattern": "/**/echo"}])
    assert run(api, box, "echo", "$HOME; id")["stdout"] == "$HOME; id\n"
    shell = [{"command": ["/bin/sh", "-lc", text], "rawCommand": text} for text in ("echo; id", "echo $(id)")]
    for params in (*shell, {"command": ["echo"], "env": {"BASH_ENV": "x"}}):
        assert (
            "approval required"
            in api.refusal("node.invoke", invocation(box.id, "system.run", params)).message
        )


def test_the_nodes_command(gateway, box):
    assert re.search(r"box +linux +127.0.0.1 +connected", gateway.cli("nodes").stdout)
    assert "system.run" in gateway.cli("nodes", "describe", "--node", box.id[:6]).stdout
    on_box = ("--node", "box")
    refused = gateway.cli("nodes", "run", *on_box, "--", "uname")
    assert (refused.returncode, "--approve" in refused.stderr) == (1, True)
    done = gateway.cli("nodes", "run", *on_box, "--approve", "--env", "A=b c", "--raw", "echo $A; exit 3")
    assert (done.returncode, done.stdout) == (3, "b c\n")
    found = gateway.cli(
        "nodes", "invoke", *on_box, "--command", "system.which", "--params", '{"bins":["uname"]}'
    )
    gateway.cli("nodes", "allowlist", *on_box, "--add", json.loads(found.stdout)["bins"]["uname"])
    assert gateway.cli("nodes", "run", *on_box, "--", "uname", "-s").stdout == "Linux\n"
    assert "No node is called 'bx'" in gateway.cli("nodes", "describe", "--node", "bx").stderr


def test_a_node_outlasts_its_gateway_and_needs_the_secret_only_once(tmp_path, model):
    (home := tmp_path / "node").mkdir()
    config = {
        "models": {"providers": {"fake": model.provider()}},
        "agents": {"defaults": {"model": "fake/small"}},
    }
    with Gateway(tmp_path, config) as gateway:
        gateway.env["PYTHONVERBOSE"] = "1"
        with gateway.start(tools={"exec": {"host": "node"}}, gateway={"allowedHosts": [FAR]}).api() as api:
            assert "no node is connected" in ToolUse(api, "main", "exec", command="id").result
        assert not {"nodes", "canvas"} & set(model.requests[-1].tools)
        imported = re.findall(r"import '(clawtrio\S*)'", gateway.log)
        assert "clawtrio.app" in imported
        assert [name for name in imported if re.search("node|canvas", name)] == []

        with our_node(home, gateway.port, "lone", CLAWDBOT_GATEWAY_TOKEN="wrong") as node:
            assert (node.process.wait(60), "CLAWDBOT_GATEWAY_TOKEN" in node.log) == (78, True)
        with our_node(home, gateway.port, "lone", FAR, CLAWDBOT_GATEWAY_TOKEN=gateway.token) as node:
            node.wait_for_log("Waiting to be paired")
            cure = re.search(r"run: clawtrio (.*)", node.log)[1]
            assert gateway.cli(*cure.split()).stdout == "Approved lone.\n"
            node.wait_for_log("Connected")
        assert node.process.returncode == 0
        with our_node(home, gateway.port, "lone", FAR) as node:
            node.wait_for_log("Connected")
            gateway.kill()
            gateway.env.clear()
            with gateway.start().api() as api:
                assert connected_id(api, "lone")[:12] in node.log
