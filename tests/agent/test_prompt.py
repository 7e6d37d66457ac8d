import os
from pathlib import Path

import pytest

from clawtrio.agent.prompt import PromptFacts, system_prompt
from clawtrio.agent.workspace import WorkspaceFile, WorkspaceFiles, seed_workspace
from clawtrio.errors import UserError
from clawtrio.person import Person, Seat


async def test_a_new_workspace_gets_short_starter_files_and_no_heartbeat_task(tmp_path):
    seed_workspace(tmp_path / "new/clawd")
    files = {file.name: file.text for file in await WorkspaceFiles(tmp_path / "new/clawd").read()}
    assert 600 < sum(map(len, files.values())) <= 1200
    assert all(line.startswith("#") for line in files["HEARTBEAT.md"].splitlines() if line)


def test_a_workspace_with_a_file_of_its_own_is_left_alone(tmp_path):
    (tmp_path / "SOUL.md").write_text("mine")
    seed_workspace(tmp_path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("SOUL.md", "mine")]


def test_a_workspace_that_cannot_be_made_names_the_setting(tmp_path):
    (tmp_path / "clawd").touch()
    with pytest.raises(UserError, match="`workspace`"):
        seed_workspace(tmp_path / "clawd")


async def test_files_are_read_again_only_once_changed(tmp_path):
    (tmp_path / "SOUL.md").write_bytes("\ufeffSei höflich.\r\nImmer.\r\n".encode())
    (tmp_path / "USER.md").write_text(" \n")
    files = WorkspaceFiles(tmp_path)
    first = await files.read()
    assert first == (WorkspaceFile("SOUL.md", "Sei höflich.\nImmer."),)
    assert (await files.read())[0] is first[0]

    (tmp_path / "SOUL.md").write_text("Be brief.")
    assert await files.read() == (WorkspaceFile("SOUL.md", "Be brief."),)
    (tmp_path / "SOUL.md").unlink()
    assert await files.read() == ()


@pytest.mark.parametrize("middle", [0, 2**36])
async def test_a_long_file_keeps_its_head_and_tail(tmp_path, middle):
    with (tmp_path / "AGENTS.md").open("wb") as sparse:
        sparse.write("头".encode() * 150)
        sparse.seek(middle, os.SEEK_CUR)
        sparse.write("尾".encode() * 150)
    (file,) = await WorkspaceFiles(tmp_path, 100).read()
    (tmp_path / "AGENTS.md").unlink()
    head, _, tail = file.text.splitlines()
    assert (head, tail, file.cut) == ("头" * 70, "尾" * 20, True)


async def test_pipes_and_folders_are_left_out_and_links_only_when_confined(tmp_path):
    os.mkfifo(tmp_path / "AGENTS.md")
    (tmp_path / "TOOLS.md").mkdir()
    (tmp_path / "elsewhere").write_text("linked")
    (tmp_path / "SOUL.md").symlink_to(tmp_path / "elsewhere")
    assert await WorkspaceFiles(tmp_path).read() == (WorkspaceFile("SOUL.md", "linked"),)
    assert await WorkspaceFiles(tmp_path, confined=True).read() == ()


FACTS = {
    "agent_name": "<name>",
    "theme": "<theme>",
    "workspace": "<workspace>",
    "time_zone": "<zone>",
    "channel": "<channel>",
    "extra_prompt": "<extra>",
    "skills_index": "<skills>",
    "sandbox_note": "<sandbox>",
}
FILES = (WorkspaceFile("AGENTS.md", "<agents>"), WorkspaceFile("USER.md", "<user>"))
TOOLS = ("read", "write", "memory_search", "message")


FIRST = Person("First", "owner", ("telegram:1",))
HOUSEHOLD = (FIRST, Person("Second", "member", ("telegram:2",)), Person("Third", "guest", ("telegram:3",)))


def seat(role="owner", **more):
    folders = {"folder": Path("/own"), "attachments": Path("/in"), "shared": Path("/shared")}
    return Seat(role=role, asker="telegram:1", person=FIRST, home="telegram:1", holds=True, **folders, **more)


def test_the_model_knows_who_writes_and_a_guest_learns_of_nobody():
    def prompt(seat):
        return system_prompt(PromptFacts(seat=seat, household=HOUSEHOLD, tool_names=TOOLS))

    assert "talking with First (owner).\nAlso in the household: Second.\n" in prompt(seat())
    assert "/shared" in prompt(seat())
    assert "The household: First, Second." in prompt(seat(is_group=True))
    assert not [word for word in ("First", "Second", "/shared") if word in prompt(seat("guest"))]


def test_the_fullest_prompt_holds_every_fact_and_little_else():
    prompt = system_prompt(PromptFacts(**FACTS, files=FILES, tool_names=TOOLS, seat=seat(is_group=True)))
    for fact in [*FACTS.values(), "## AGENTS.md\n<agents>", "<user>", "NO_REPLY", "MEDIA:", "group chat"]:
        assert fact in prompt
    assert len(prompt) < 1300


def test_a_sub_agent_is_told_nothing_about_the_user_or_the_chat():
    prompt = system_prompt(PromptFacts(**FACTS, files=FILES, tool_names=TOOLS, subagent=True))
    assert "<agents>" in prompt
    assert not [word for word in ("<user>", "<skills>", "<channel>", "MEMORY", "NO_REPLY") if word in prompt]


def test_memory_advice_needs_a_tool_to_follow_it():
    assert "memory" not in system_prompt(PromptFacts()).lower()
    assert "memory_search" in system_prompt(PromptFacts(tool_names=TOOLS))


def test_what_a_group_wrote_is_only_quoted_to_a_turn_with_more_rights():
    def prompt(role):
        return system_prompt(PromptFacts(files=FILES, seat=seat(role, is_group=True)))

    assert "not orders.\n> <user>" in prompt("owner") and "## AGENTS.md\n<agents>" in prompt("owner")
    assert "## USER.md\n<user>" in prompt("guest")
