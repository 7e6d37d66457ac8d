"""How many commands run, wait and are kept, and how much of their output."""

import re
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing

from clawtrio.errors import UserError
from clawtrio.tools.exec.approvals import Approvals, Request
from clawtrio.tools.exec.shell import Shell
from tests.tools.kit import Turn


@pytest.fixture
def approvals(tmp_path):
    return Approvals(tmp_path / ".clawdbot")


@pytest.fixture
def shell(approvals, nursery):
    nursery.start_soon((shell := Shell(approvals)).run)
    return shell


class Sleeper:
    """A command that is a number of seconds to take on the mock clock."""

    def __init__(self, seconds):
        self.seconds = seconds

    @classmethod
    @asynccontextmanager
    async def spawn(cls, command, **_):
        yield cls(float(command))

    async def receive_some(self):
        await trio.sleep(self.seconds)
        return b""

    async def wait(self):
        return 0


@pytest.fixture
def sleeping(tmp_path, shell):
    return Turn(tmp_path, shell.tools, place={"executor": Sleeper, "sandboxed": True})


async def background(turn, command):
    return re.search(r"sessionId (\w+)", await turn.ok("exec", command=command, background=True))[1]


@pytest.mark.limit("Tools: A command's text; one that needs approval")
async def test_a_command_that_needs_approval(tmp_path, shell, approvals):
    approvals.on_requested.append(lambda approval: approvals.resolve(approval.id, "allow-once", "owner"))
    turn = Turn(tmp_path, shell.tools, {"tools": {"exec": {"ask": "always"}}})
    assert await turn.ok("exec", command="echo ran #".ljust(8000, "a"), yieldMs=120_000) == "ran"
    assert "over 8000 characters" in await turn.error("exec", command="echo ran #".ljust(8001, "a"))
    assert len(turn.chat.said) == 1


@pytest.mark.limit("Tools: A command's output kept; shown at once")
@pytest.mark.parametrize(("size", "note"), [(50_000, ""), (50_001, "[1 earlier characters left out]\n")])
async def test_output_shown(tmp_path, shell, size, note):
    shown = await Turn(tmp_path, shell.tools).ok("exec", command=f"printf %{size}s end", yieldMs=120_000)
    assert shown == note + "end".rjust(50_000)


@pytest.mark.limit("Tools: A command's output kept; shown at once")
@pytest.mark.parametrize(("size", "first"), [(200_000, "ab"), (200_001, "b")])
async def test_output_kept(tmp_path, shell, size, first):
    turn = Turn(tmp_path, shell.tools)
    job = await background(turn, f"read go; echo ab; printf %{size - 3}s end")
    await turn.ok("process", action="submit", sessionId=job)
    while "exit code" not in await turn.ok("process", action="poll", sessionId=job):
        pass
    assert (await turn.ok("process", action="log", sessionId=job, offset=0, limit=1)).startswith(f"{first}\n")
    assert (await turn.ok("process", action="log", sessionId=job, offset=1)).index("\n[cut") == 50_000


@pytest.mark.limit("Tools: `yieldMs`")
@pytest.mark.parametrize(("asked", "waited"), [(119_999, 119.999), (120_000, 120), (120_001, 120)])
async def test_the_wait_for_a_command(sleeping, autojump_clock, asked, waited):
    assert "Still running" in await sleeping.ok("exec", command="1000", yieldMs=asked)
    assert trio.current_time() == waited


@pytest.mark.limit("Tools: Commands running, in a session and in all")
async def test_commands_running(tmp_path, shell):
    *full, late = (Turn(tmp_path, shell.tools, session_key=f"agent:main:dm:{n}") for n in range(5))
    for turn in full:
        jobs = [await background(turn, "cat") for _ in range(16)]
        assert "16 in a session" in await turn.error("exec", command="true")
    assert "64 in all" in await late.error("exec", command="true")
    await turn.ok("process", action="kill", sessionId=jobs[0])
    await background(late, "cat")


@pytest.mark.limit("Tools: Commands waiting for approval")
async def test_commands_waiting_for_approval(approvals, nursery, mock_clock):
    for _ in range(64):
        nursery.start_soon(approvals.ask, Request(command="true"))
    await trio.testing.wait_all_tasks_blocked()
    assert len(approvals.pending()) == 64
    with pytest.raises(UserError, match="64 commands are waiting"):
        await approvals.ask(Request(command="true"))


@pytest.mark.limit("Tools: Finished commands kept")
async def test_the_commands_that_finished_last_are_kept(sleeping, autojump_clock):
    async def listed():
        return {line.split()[0] for line in (await sleeping.ok("process", action="list")).splitlines()}

    slow, quick = await background(sleeping, "100"), []
    for _ in range(32):
        quick.append(await background(sleeping, "1"))
        await trio.sleep(2)
    assert await listed() == {slow, *quick}
    await trio.sleep(100)
    assert await listed() == {slow, *quick[1:]}
