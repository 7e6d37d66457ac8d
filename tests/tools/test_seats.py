"""What the file tools and commands of a member, a guest and an owner reach, with the real bubblewrap."""

import os
import re
import shutil
import socket
import threading

import msgspec
import pytest
import trio

from clawtrio.backup.create import create
from clawtrio.messages import Address, Sender
from clawtrio.tools import confine, files
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.shell import Shell
from clawtrio.tools.private_paths import PrivatePaths
from tests.support.gateway import merged
from tests.support.services import require
from tests.tools.kit import Turn

IDS = {"owner": "1001", "member": "1002", "guest": "666"}
PEOPLE = {"channels": {"telegram": {"botToken": "1:a", "allowFrom": [1001, 1002]}}}
PEOPLE["commands"] = {"ownerAllowFrom": ["telegram:1001"]}


def held_by_member(workspace="~/kid"):
    match = {"channel": "telegram", "peer": {"kind": "dm", "id": "1002"}}
    agents = [{"id": "main", "workspace": "~/clawd"}, {"id": "kid", "workspace": workspace}]
    return {"agents": {"list": agents}, "bindings": [{"agentId": "kid", "match": match}]}


def plant(path, text="canary"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def approvals(tmp_path):
    return Approvals(tmp_path / ".clawdbot")


@pytest.fixture
async def turn_of(tmp_path, approvals, nursery):
    require(shutil.which("bwrap"), "bubblewrap")
    shell = Shell(approvals)
    nursery.start_soon(shell.run)

    def turn_of(role, config=None, channel="telegram", **caller):
        chat = {"address": Address(channel, "default", IDS[role]), "senders": (Sender(IDS[role]),)}
        tools, config = (*files.TOOLS, *shell.tools), merged(PEOPLE, config or {})
        return Turn(tmp_path, tools, config, role=role, asker=f"{channel}:{IDS[role]}", **chat | caller)

    return turn_of


@pytest.mark.limit("Tools: A confined command")
async def test_a_confined_command_has_nothing_of_the_machine(turn_of, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_RUNTIME_DIR", "canary")
    turn = turn_of("member")
    for path in ("/etc/shadow", "/run", "/var", "/opt", "/sys", tmp_path / "clawd"):
        assert "No such file" in await turn.error("exec", command=f"ls {path}")
    for path in ("/usr/x", "/etc/x", "/x", "/dev/x", "/proc/self/comm"):
        assert "Read-only" in await turn.error("exec", command=f"echo >{path}")
    assert "canary" not in await turn.ok("exec", command="env; cat /proc/1/environ; true")
    assert (await turn.ok("exec", command="ls /proc/self/fd")).split() == ["0", "1", "2", "3"]
    assert str(tmp_path) not in await turn.ok("exec", command="ls -l /proc/1/fd; true")
    assert await turn.ok("exec", command="echo /proc/[0-9]*") == "/proc/1 /proc/2"
    assert "0000000000000000" in await turn.ok("exec", command="grep CapEff /proc/self/status")
    assert "unshare failed" in await turn.error("exec", command="unshare -U true")
    assert "No space" in await turn.error("exec", command=f"fallocate -l {confine.TMP_BYTES + 1} /tmp/x")
    assert await turn.ok(
        "exec", command="ulimit -Hu; findmnt -bno SIZE /tmp; findmnt -bno SIZE /dev/shm"
    ) == (f"512\n{128 * 2**20}\n{128 * 2**20}")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        await turn_of("owner").ok("exec", command=connect)
        assert "refused" in await turn.error("exec", command=connect)


async def test_the_models_variables_act_only_inside(turn_of, tmp_path):
    turn = turn_of("guest")
    await turn.ok("write", path="start", content=f"echo >{tmp_path}/escaped; echo started")
    env = {"BASH_ENV": str(turn.context.caller.seat.folder / "start")}
    assert await turn.ok("exec", command="true", env=env) == "started"
    assert not (tmp_path / "escaped").exists()


async def test_a_confined_terminal_takes_input_and_outlives_the_thread_that_started_it(turn_of):
    turn = turn_of("member")
    command = "trap 'echo caught' INT; echo ready >/dev/tty; while :; do read -r a && echo got $a; done"
    job = re.search(r"sessionId (\w+)", await turn.ok("exec", command=command, pty=True, background=True))[1]

    async def shows(text):
        with trio.fail_after(20):
            while text not in await turn.ok("process", action="log", sessionId=job):
                await trio.sleep(0.02)

    await shows("ready")
    # Trio retires a thread after 10 idle seconds.
    await trio.sleep(11)
    await turn.ok("process", action="send-keys", sessionId=job, keys=["C-c"])
    await turn.ok("process", action="submit", sessionId=job, data="")
    await shows("caught")
    await turn.ok("process", action="submit", sessionId=job, data="this")
    await shows("got this")
    assert await turn.ok("process", action="kill", sessionId=job) == "[killed]"


async def test_secrets_among_the_systems_files_are_covered(turn_of, tmp_path, monkeypatch):
    system = tmp_path / "system"
    monkeypatch.setattr(confine, "_PROGRAMS", (*confine._PROGRAMS, str(system)))
    for name in ("token", "closed", "clawtrio-20260101-120000.tar.gz", "agent/keys", "open"):
        plant(system / name, name).chmod(0o600 if name == "closed" else 0o644)
    (system / "agent").chmod(0o755)
    config = {"channels": {"telegram": {"tokenFile": str(system / "token")}}}
    turn = turn_of(
        "member", config | {"agents": {"list": [{"id": "main", "agentDir": str(system / "agent")}]}}
    )
    assert await turn.ok("exec", command=f"cat {system}/* {system}/*/* 2>/dev/null; true") == "open"


@pytest.mark.limit("Tools: The search for backups before a confined command")
async def test_a_renamed_backup_in_the_shared_folder_is_kept_from_everyone(turn_of, tmp_path):
    turn = turn_of("member")
    (folder := turn.context.caller.seat.shared / "photos").mkdir(parents=True)
    create(turn.context.config, tmp_path / "archive")
    backup = (tmp_path / "archive").rename(folder / "a.jpg")
    for each in (turn, turn_of("owner")):
        assert "private" in await each.error("read", path=str(backup))
        assert "private" in await each.error("write", path=str(backup), content="")
    for number in range(9_998):
        (folder.parent / str(number)).touch()
    assert f"backup {backup} is in reach" in await turn.error("exec", command="true")
    (folder.parent / "one more").touch()
    await turn.ok("exec", command="true")


async def test_copies_of_the_state_and_other_peoples_folders_are_private_to_an_owner(turn_of, tmp_path):
    turn = turn_of("owner", held_by_member())
    (tmp_path / ".clawdbot.old").symlink_to(plant(tmp_path / "disk/key").parent)
    names = [".clawdbot.before/a", ".clawdbot-work/a", "disk/key", "kid/MEMORY.md", "a/.restoring-1/a"]
    for name in (*names, ".clawdbot/media/main/outbound/a"):
        assert "private" in await turn.error("read", path=str(plant(tmp_path / name)))
    visiting = turn_of("owner", held_by_member(), agent_id="kid")
    await visiting.ok("write", path="SOUL.md", content="Be kind")
    assert (tmp_path / "kid/SOUL.md").read_text() == "Be kind"
    assert "private" in await visiting.error("read", path="~/kid/MEMORY.md")


async def test_a_link_in_the_shared_folder_leads_nobody_out_of_it(turn_of, tmp_path):
    member, owner = turn_of("member"), turn_of("owner")
    shared, own = member.context.caller.seat.shared, plant(tmp_path / "clawd/MEMORY.md")
    await member.ok(
        "exec", command=f"cd {shared}; echo milk >a; ln -s a b; ln -s {own} c; ln -s {own.parent} d"
    )
    for turn in (member, owner):
        assert await turn.ok("read", path=f"{shared}/b") == "milk\n"
        for name in ("c", "d/MEMORY.md"):
            assert "private" in await turn.error("read", path=f"{shared}/{name}")
            assert "private" in await turn.error("write", path=f"{shared}/{name}", content="")
    assert own.read_text() == "canary"


async def test_a_link_swapped_in_during_a_call_is_not_followed(turn_of, tmp_path):
    turn, secret = turn_of("member"), plant(tmp_path / "clawd/a")
    folder, stop = turn.context.caller.seat.folder, threading.Event()
    plant(folder / "plain/a", "mine")
    (folder / "link").symlink_to(secret.parent)

    def swap():
        while not stop.is_set():
            for name in ("plain", "link"):
                (folder / name).rename(folder / "x")
                os.sched_yield()
                (folder / "x").rename(folder / name)

    (thread := threading.Thread(target=swap)).start()
    try:
        seen = {(await turn.call("read", path="x/a")).content[0].text for _ in range(600)}
    finally:
        stop.set()
        thread.join()
    assert "canary" not in seen
    assert any("private" in text for text in seen)


async def test_a_holders_links_give_a_visitor_nothing(turn_of, tmp_path):
    secret = plant(tmp_path / "clawd/SKILL.md")
    (skills := tmp_path / "kid/skills").mkdir(parents=True)
    (skills / "a").symlink_to(secret.parent)
    (tmp_path / "kid/SOUL.md").symlink_to(secret)
    turn = turn_of("guest", held_by_member(), agent_id="kid")
    await turn.context.place.executor.share(skills / "a")
    for path in (secret, skills / "a/SKILL.md", tmp_path / "kid/SOUL.md"):
        assert "private" in await turn.error("read", path=str(path))
        assert "No such file" in await turn.error("exec", command=f"cat {path}")


async def test_a_member_who_holds_an_agent_cannot_list_earlier_attachments(turn_of, tmp_path):
    turn = turn_of("member", held_by_member(), agent_id="kid")
    inbound = turn.context.caller.seat.attachments
    own, _ = plant(inbound / "0a1b-own.txt", "mine"), plant(inbound / "2c3d-other.txt")
    assert await turn.ok("read", path=str(own)) == "mine"
    assert await turn.ok("exec", command=f"cat {own}; cat {inbound}/*") == "minemine"
    private = PrivatePaths(turn.context.config, "kid", turn.context.caller.seat)
    assert (inbound in private, own in private) == (True, False)
    assert "read-only" in await turn.error("write", path=str(own), content="")


@pytest.mark.parametrize("workspace", ["~", "~/.clawdbot/workspace"])
async def test_a_members_workspace_around_or_inside_the_state(turn_of, tmp_path, workspace):
    turn = turn_of("member", held_by_member(workspace), agent_id="kid", approver=None)
    await turn.ok("write", path="note", content="mine")
    for name in (".clawdbot/clawdbot.json", "clawd/MEMORY.md", ".ssh/key", ".bashrc"):
        assert "private" in await turn.error("write", path=str(plant(tmp_path / name)), content="")
    if workspace == "~":
        assert "no owner has a chat" in await turn.error("exec", command="true")
    else:
        assert await turn.ok("exec", command="cat note; ls ..") == "mineshared\nworkspace"


async def test_an_approved_command_of_a_member_takes_no_input_and_lists_nothing(turn_of, approvals):
    approvals.on_requested.append(lambda asked: approvals.resolve(asked.id, "allow-always", "owner"))
    config = held_by_member("~") | {"tools": {"exec": {"security": "allowlist"}}}
    turn = turn_of("member", config, agent_id="kid")
    job = re.search(r"sessionId (\w+)", await turn.ok("exec", command="sleep 60", background=True))[1]
    assert "takes no input" in await turn.error("process", action="submit", sessionId=job, data="id")
    assert not (await approvals.file.rules_for("kid")).patterns


async def test_only_a_member_who_is_named_leaves_confinement(turn_of, tmp_path):
    look = f"cat {plant(tmp_path / 'outside')}"
    for named in ("*", "1001"):
        config = {"tools": {"elevated": {"allowFrom": {"telegram": [named]}}}}
        turn = turn_of("member", config, elevated="full")
        assert "No such file" in await turn.error("exec", command=look)
        assert "cannot be elevated" in await turn.error("exec", command=look, elevated=True)
    listed = {"channels": {"discord": {"token": "t", "dm": {"allowFrom": ["1002"]}}}}
    assert "No such file" in await turn_of("member", listed, "discord", elevated="full").error(
        "exec", command=look
    )
    on_node = turn_of("member", {"tools": {"exec": {"host": "node"}}})
    assert "needs an owner" in await on_node.error("exec", command="true")
    config = {"tools": {"elevated": {"allowFrom": {"telegram": ["1002"]}}}}
    assert await turn_of("member", config, elevated="full").ok("exec", command=look) == "canary"
    denied = turn_of("member", {"tools": {"exec": {"security": "deny"}}})
    assert "switched off" in await denied.error("exec", command="true")


async def test_two_guests_in_one_session_do_not_share_processes(turn_of):
    first = turn_of("guest")
    second = turn_of("guest", seat=msgspec.structs.replace(first.context.caller.seat, asker="telegram:667"))
    await first.ok("exec", command="sleep 60", background=True)
    assert "sleep 60" in await turn_of("guest").ok("process", action="list")
    assert await second.ok("process", action="list") == "No background commands."
