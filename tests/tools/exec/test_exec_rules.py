"""Allowlists, approvals and elevation, judged by whether the command's effect happened."""

import json
import re
import shutil
from contextlib import asynccontextmanager

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from clawtrio.errors import UserError
from clawtrio.messages import Address, Sender
from clawtrio.tools.exec.allowlist import split_command
from clawtrio.tools.exec.approvals import Approvals, Request
from clawtrio.tools.exec.elevated import elevation_refusal
from clawtrio.tools.exec.shell import Shell
from tests.support.waiting import eventually
from tests.tools.kit import Turn

STRICT = {"tools": {"exec": {"security": "allowlist", "ask": "off"}}}
ASKING = {"tools": {"exec": {"security": "allowlist"}}}
ELEVATED = {"tools": {"elevated": {"allowFrom": {"telegram": [" tg:7", "ann", 9]}}}}
CHAT = {"address": Address("telegram", "default", "1"), "senders": (Sender("7"),)}


@pytest.fixture
def approvals(tmp_path):
    (tmp_path / ".clawdbot").mkdir()
    return Approvals(tmp_path / ".clawdbot")


@pytest.fixture
async def tools(approvals, nursery):
    shell = Shell(approvals)
    nursery.start_soon(shell.run)
    return shell.tools


def allow(approvals, *patterns, agent="main", **rules):
    entries = [{"pattern": pattern} for pattern in patterns]
    approvals.file.path.write_text(
        json.dumps({"version": 1, "agents": {agent: {"allowlist": entries, **rules}}})
    )


def answer(approvals, decision):
    approvals.on_requested[:] = [lambda approval: approvals.resolve(approval.id, decision, "owner")]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("echo 'a;$(b)' \"c|d\" e\\ f", "a;$(b) c|d e f"),
        ("echo b,a | tr , '\\n' | sort -r | head -1 | grep -c b", "1"),
        ("echo a && echo b;echo c || echo d;", "a\nb\nc"),
    ],
)
async def test_listed_programs_and_filters_run(tmp_path, tools, approvals, command, output):
    allow(approvals, " /**/ECHO", agent="*")
    assert await Turn(tmp_path, tools, STRICT).ok("exec", command=command) == output


@pytest.mark.parametrize(
    "command",
    [
        "touch made",
        "echo; touch made",
        "echo | touch made",
        "echo && touch made",
        "echo & touch made",
        "echo\ntouch made",
        "echo #'\ntouch made\n'",
        "echo $(touch made)",
        'echo "$(touch made)"',
        "echo `touch made`",
        "echo <(touch made)",
        "echo >made",
        "(touch made)",
        "PATH=. echo",
        "./echo",
        "echo | sort -o made",
        "echo | sort --output=made",
        "echo | uniq - made",
        "grep . note",
        "grep -e . note",
        "grep -r .",
        "grep {.,note}",
        "grep *",
        "head -5c note",
        "wc note",
    ],
)
async def test_nothing_else_gets_past_the_allowlist(tmp_path, tools, approvals, command):
    allow(approvals, shutil.which("echo"), "touch", "/*/touch/*")
    turn = Turn(tmp_path, tools, STRICT)
    (turn.workspace / "note").write_text("text")
    shutil.copy(shutil.which("echo"), turn.workspace)
    assert "allowlist" in await turn.error("exec", command=command)
    assert not (turn.workspace / "made").exists()


async def test_env_and_other_agents_lists_do_not_help(tmp_path, tools, approvals):
    allow(approvals, "/**/echo")
    turn = Turn(tmp_path, tools, STRICT)
    assert await turn.ok("exec", command="echo a", env={"TZ": "UTC"}) == "a"
    for name in ("PATH", "LD_PRELOAD", "BASH_ENV"):
        assert "allowlist" in await turn.error("exec", command="echo a", env={name: "x"})
    assert "allowlist" in await Turn(tmp_path, tools, STRICT, agent_id="kid").error("exec", command="echo a")


@pytest.mark.parametrize("command", ['a"', "a'", "a\\", 'echo a"$(id)"', 'echo a"`id`"', "a\\\nid"])
def test_a_word_that_goes_on_in_a_way_not_understood_is_a_miss(command):
    assert split_command(command) is None


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text("a '\"\\$`;|&<>()#\n", max_size=10))
def test_an_accepted_word_has_nothing_active_outside_its_quotes(command):
    for words, _ in split_command(command) or ():
        for word in words:
            quote, characters = None, iter(word)
            for character in characters:
                if character == "\\" and quote != "'":
                    next(characters)
                elif character in "'\"" and quote in (None, character):
                    quote = None if quote else character
                else:
                    assert character not in {None: " $`;|&<>()\n", '"': "$`", "'": ""}[quote]
            assert quote is None


async def test_the_model_and_the_file_can_only_tighten(tmp_path, tools, approvals):
    assert "allowlist" in await Turn(tmp_path, tools, STRICT).error("exec", command="id", security="full")
    assert "deny" in await Turn(tmp_path, tools).error("exec", command="id", security="deny")
    allow(approvals, security="full")
    assert "allowlist" in await Turn(tmp_path, tools, STRICT).error("exec", command="id")
    allow(approvals, security="deny", agent="default")
    assert "deny" in await Turn(tmp_path, tools).error("exec", command="id")


@pytest.mark.parametrize("content", ["{", "[]", '{"version": 2}', '{"defaults": {"security": "denied"}}'])
async def test_a_broken_file_stops_commands_and_is_named(tmp_path, tools, approvals, content):
    approvals.file.path.write_text(content)
    assert "exec-approvals.json" in await Turn(tmp_path, tools).error("exec", command="id")


@pytest.mark.parametrize(
    "exec_", [{"host": "gateway"}, {"ask": "on-miss"}, {"security": "full", "ask": "always"}]
)
async def test_the_chat_is_asked_and_the_command_waits(tmp_path, tools, approvals, exec_):
    turn = Turn(tmp_path, tools, {"tools": {"exec": exec_}})
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lambda: turn.ok("exec", command="touch made # ```\x1b", env={"A": "b"}, ask="off"))
        await eventually(lambda: turn.chat.said)
        assert "A=b touch made # ```\\x1b\n````" in turn.chat.said[0]
        assert turn.chat.waits == 1 and not (turn.workspace / "made").exists()
        approval_id = re.search(r"/approve (\w+)", turn.chat.said[0])[1]
        assert approvals.resolve(approval_id.upper(), "allow-once", "owner")
        assert not approvals.resolve(approval_id, "deny", "owner")
    assert (turn.workspace / "made").exists()


async def test_only_allow_always_is_remembered(tmp_path, tools, approvals):
    approvals.file.path.write_text('\ufeff{"version": 1,\r\n"note": "mine"}')
    turn = Turn(tmp_path, tools, ASKING)
    for decision in ("allow-once", "allow-always"):
        answer(approvals, decision)
        await turn.ok("exec", command="touch a")
    answer(approvals, "deny")
    await turn.ok("exec", command="touch b")
    assert "denied" in await turn.error("exec", command="rm b")
    assert len(turn.chat.said) == 3 and (turn.workspace / "b").exists()
    assert json.loads(approvals.file.path.read_text())["note"] == "mine"


async def test_no_answer_means_no(tmp_path, approvals, mock_clock, nursery):
    allow(approvals, askFallback="full")
    turn, resolved = Turn(tmp_path, Shell(approvals).tools, ASKING), []
    approvals.on_requested.append(lambda _: setattr(mock_clock, "autojump_threshold", 0))
    approvals.on_resolved.append(resolved.append)
    assert "Nobody approved" in await turn.error("exec", command="touch made")
    assert trio.current_time() == 120
    assert [each.decision for each in resolved] == [None] and approvals.pending() == []


async def test_a_cancelled_question_is_withdrawn(approvals, autojump_clock):
    with trio.move_on_after(1):
        await approvals.ask(Request(command="id"), approval_id="a")
    assert not approvals.resolve("a", "allow-once", "owner")


async def test_the_file_is_replaced_only_from_its_latest_state(approvals):
    assert not (await approvals.file.read()).exists
    first = await approvals.file.write({"version": 1, "socket": {"path": "s", "token": "canary"}}, None)
    assert "canary" not in repr(first)
    second = await approvals.file.write({**first.file, "defaults": {"ask": "always"}}, first.hash)
    assert "canary" in approvals.file.path.read_text() and approvals.file.path.stat().st_mode & 0o77 == 0
    for file, base in ((first.file, first.hash), (first.file, None), ({"agents": 3}, second.hash)):
        with pytest.raises(UserError):
            await approvals.file.write(file, base)
    assert await approvals.file.read() == second


@pytest.mark.parametrize(
    ("config", "caller", "refusal"),
    [
        (ELEVATED, {}, None),
        (ELEVATED, {"senders": (Sender("7"), Sender("9"))}, None),
        (ELEVATED, {"senders": (Sender("7"), Sender("8"))}, "id 8"),
        (ELEVATED, {"senders": (Sender("8", name="7", username="ann"),)}, "id 8"),
        (ELEVATED, {"senders": ()}, "Only a chat message"),
        (ELEVATED, {"address": Address("slack", "default", "1")}, "allowFrom.slack"),
        ({}, {}, "tools.elevated.allowFrom.telegram"),
        ({"tools": {"elevated": {"enabled": False, "allowFrom": {"telegram": ["7"]}}}}, {}, "enabled"),
        (
            {**ELEVATED, "agents": {"list": [{"id": "main", "tools": {"elevated": {"allowFrom": {}}}}]}},
            {},
            "list[main]",
        ),
        ({"agents": {"list": [{"id": "main", **ELEVATED}]}}, {}, "in tools.elevated"),
        (
            {"channels": {"discord": {"token": "t", "dm": {"allowFrom": ["7"]}}}},
            {"address": Address("discord", "default", "1")},
            None,
        ),
        (
            {"channels": {"discord": {"token": "t", "dm": {"allowFrom": ["*"]}}}},
            {"address": Address("discord", "default", "1")},
            "id 7",
        ),
    ],
)
def test_who_may_elevate(tmp_path, config, caller, refusal):
    context = Turn(tmp_path, (), config, **CHAT | caller).context
    found = elevation_refusal(context.config, context.caller)
    assert found is None if refusal is None else refusal in found


class StoppedSandbox:
    @asynccontextmanager
    async def spawn(self, command, **options):
        raise UserError("The sandbox is down.")
        yield


def sandboxed(home, tools, config, **caller):
    place = {"executor": StoppedSandbox(), "workdir": "/workspace", "sandboxed": True}
    return Turn(home, tools, config, place=place, **CHAT | caller)


async def test_an_elevated_command_runs_in_the_real_workspace(tmp_path, tools, approvals):
    turn = sandboxed(tmp_path, tools, ELEVATED, elevated="full")
    assert await turn.ok("exec", command="pwd") == str(turn.workspace)
    assert turn.chat.said == []
    assert "sandbox is down" in await turn.error("exec", command="pwd", elevated=False)
    answer(approvals, "deny")
    assert "denied" in await sandboxed(tmp_path, tools, ELEVATED, elevated="on").error("exec", command="id")

    job = re.search(r"sessionId (\w+)", await turn.ok("exec", command="sh", background=True))[1]
    guest = sandboxed(tmp_path, tools, ELEVATED, senders=(Sender("8"),))
    assert "id 8" in await guest.error("process", action="submit", sessionId=job, data="id")


@pytest.mark.parametrize(
    ("extra", "caller", "arguments", "error"),
    [
        ({}, {}, {}, "sandbox is down"),
        ({"exec": {"host": "gateway", "security": "full"}}, {}, {}, "sandbox is down"),
        ({}, {}, {"host": "gateway"}, "run on the sandbox"),
        ({}, {"elevated": "full", "senders": (Sender("8"),)}, {}, "sandbox is down"),
        ({}, {"senders": (Sender("8"),)}, {"elevated": True}, "cannot be elevated"),
        ({}, {"elevated": "off"}, {"elevated": True}, "/elevated is off"),
        ({"deny": ["exec"]}, {"elevated": "full"}, {"elevated": True}, "tools.deny"),
        ({"exec": {"security": "deny"}}, {"elevated": "full"}, {}, "switched off"),
    ],
)
async def test_nothing_else_leaves_the_sandbox(tmp_path, tools, extra, caller, arguments, error):
    turn = sandboxed(tmp_path, tools, {"tools": ELEVATED["tools"] | extra}, **caller)
    assert error in await turn.error("exec", command="true", **arguments)


async def test_asking_for_a_sandbox_that_is_not_there_runs_nothing(tmp_path, tools):
    turn = Turn(tmp_path, tools, {"tools": {"exec": {"host": "sandbox"}}})
    assert "sandbox.mode" in await turn.error("exec", command="true")
