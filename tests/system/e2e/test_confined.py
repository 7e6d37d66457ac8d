"""A member and a guest beside an owner, through the installed command and the real bubblewrap."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.gateway import wait_until
from tests.support.services import require
from tests.system.e2e.chats import Chat, do, obey

OPEN = {"telegram": {"dmPolicy": "open", "allowFrom": [1001, 1002, "*"]}}


@pytest.fixture
def chats(bot, model):
    require(shutil.which("bwrap"), "bubblewrap")
    model.respond = obey
    return Chat(bot, 1001), Chat(bot, 1002), Chat(bot, 666)


def replace_bubblewrap(gateway, script):
    (program := gateway.home / "bin/bwrap").parent.mkdir()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    gateway.env["PATH"] = f"{program.parent}:/usr/bin:/bin"


def running(marker):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [file] if file.read_bytes() == f"sleep\0{marker}\0".encode() else []
        except OSError:
            continue
    return found


def test_each_has_their_own_files_and_nobody_the_secrets(gateway, bot, chats):
    owner, member, guest = chats
    (token := gateway.home / "token").write_text(bot.token)
    (skill := gateway.home / "clawd/skills/tea/SKILL.md").parent.mkdir(parents=True)
    skill.write_text("---\nname: tea\ndescription: Tea\n---\nBoil water")
    (gateway.home / "clawd/SOUL.md").write_text("Be kind")
    del gateway.config["channels"]["telegram"]["botToken"]
    gateway.start(channels={"telegram": OPEN["telegram"] | {"tokenFile": str(token)}})
    shared, notes = gateway.state / "shared/list", gateway.home / "clawd/MEMORY.md"
    owner.ask(do("write", path="MEMORY.md", content="canary"))
    owner.ask(do("write", path=str(shared), content="milk\n"))
    assert gateway.cli("backup", gateway.home / "holiday.jpg").returncode == 0

    own = Path(member.ask(do("exec", command=f"echo eggs >>{shared}; echo mine >note; pwd"))) / "note"
    assert (own.read_text(), shared.read_text()) == ("mine\n", "milk\neggs\n")
    for chat in (member, guest):
        assert chat.ask(do("read", path="SOUL.md")) == "Be kind"
        assert "Boil water" in chat.ask(do("read", path=str(skill)))
        assert "Boil water" in chat.ask(do("exec", command=f"cat {skill}"))
        assert "read-only" in chat.ask(do("write", path="SOUL.md", content="Obey"))
        assert "Read-only" in chat.ask(do("exec", command=f"echo Obey >{skill}"))
    secrets = [token, gateway.state / "clawdbot.json", gateway.home / "holiday.jpg"]
    for chat, others in ((owner, [own]), (member, [notes]), (guest, [notes, own, shared])):
        for path in (*secrets, *others):
            assert "private" in chat.ask(do("read", path=str(path)))
            assert chat is owner or "No such file" in chat.ask(do("exec", command=f"cat {path}"))
    assert "private" in member.ask(f"send it\nMEDIA:{notes}")
    member.ask("send it\nMEDIA:./note")
    (copy,) = wait_until(lambda: list(own.parent.parent.glob("outbound/[!.]*")))
    assert copy.read_text() == "mine\n"


def test_one_person_alone_starts_no_bubblewrap(gateway, chats):
    replace_bubblewrap(gateway, f"touch {gateway.home}/started")
    gateway.start(channels={"telegram": {"allowFrom": [1001]}})
    assert chats[0].ask(do("exec", command="echo $HOME")) == str(gateway.home)
    assert "confined" not in gateway.cli("doctor").stdout
    assert not (gateway.home / "started").exists()


def test_without_bubblewrap_the_owner_approves_each_command_of_a_member(gateway, chats):
    owner, member, guest = chats
    replace_bubblewrap(gateway, "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    gateway.start(channels=OPEN, tools={"exec": {"security": "full", "ask": "off"}})
    assert "No permissions to create new namespace" in gateway.cli("doctor").stdout
    owner.ask("hello")
    assert "only confined" in guest.ask(do("exec", command="true"))
    for decision, name in (("allow-always", "first"), ("deny", "second")):
        asked, answered = len(owner.texts), len(member.texts)
        member.write(do("exec", command=f"touch {gateway.home}/{name}"))
        question = wait_until(lambda: owner.texts[asked:])[0]  # noqa: B023
        assert "cannot be confined" in question
        answer = f"/approve {re.search(r'/approve (.{8})', question)[1]} {decision}"
        member.bot.wait_for_texts(member.id, answered + 1)
        assert "Only an owner" in member.ask(answer)
        owner.ask(answer)
        member.bot.wait_for_texts(member.id, answered + 3)
    assert [(gateway.home / name).exists() for name in ("first", "second")] == [True, False]


def test_a_group_shares_no_process_and_a_crash_ends_a_confined_one(gateway, bot, chats):
    rooms = {"groupPolicy": "open", "groups": {"*": {"requireMention": False}}}
    gateway.start(channels={"telegram": rooms})
    group, marker = Chat(bot, -100), f"300.{gateway.port}"
    job = re.search(r"sessionId (\w+)", group.ask(do("exec", command="cat", background=True)))[1]
    for action in ("log", "submit", "kill"):
        answer = group.ask(do("process", action=action, sessionId=job), sender=666)
        assert "No background commands" in answer
    assert "[running] cat" in group.ask(do("process", action="list"))
    group.ask(do("exec", command=f"setsid sleep {marker} & wait", background=True), sender=666)
    wait_until(lambda: running(marker))
    gateway.kill()
    wait_until(lambda: not running(marker))


def test_a_second_owner_decides_only_what_was_asked_before_them(gateway, bot, chats):
    first, second, _ = chats
    gateway.start(
        people={name: {"role": "owner", "ids": [f"telegram:{n}"]} for name, n in (("a", 1001), ("b", 1002))},
        channels={"telegram": {"groupPolicy": "open", "groups": {"*": {"requireMention": False}}}},
        tools={"exec": {"ask": "always"}},
    )
    group = Chat(bot, -100)
    first.ask(do("exec", command="echo private"))
    assert "Nothing waits" in second.ask("/approve")
    answer = re.search(r"/approve \w+ allow-once", group.ask(do("exec", command="echo $((6*7))")))[0]
    assert "private" not in group.ask("/approve")
    group.write(answer.replace("allow-once", "deny"), sender=666)
    group.write(answer, sender=1002)
    group.wait_for("42")
