"""What tools take and give, at the limit and just past it."""

import json
import os

import pytest

from clawtrio.errors import UserError
from clawtrio.ports import ModelError
from clawtrio.sandbox.shares import share
from clawtrio.tools.exec.approvals import Approvals
from clawtrio.tools.exec.shell import Shell
from clawtrio.tools.mcp.translate import description_of, result_of, tool_names
from clawtrio.tools.mcp.wire import CallResult, Content, RemoteTool
from tests.providers.kit import Home
from tests.tools.kit import Turn
from tests.tools.mounted import save

MIB = 2**20


@pytest.mark.limit("Tools: A command's text; one that needs approval", "Tools: `exec-approvals.json`")
async def test_a_command_and_its_rules(tmp_path, nursery):
    async def no_variables(context):
        return {}

    shell = Shell(Approvals(tmp_path / ".clawdbot"), no_variables)
    nursery.start_soon(shell.run)
    turn, rules = Turn(tmp_path, shell.tools), tmp_path / ".clawdbot/exec-approvals.json"
    save(rules, "{}".ljust(4 * MIB))
    assert "ran" in await turn.ok("exec", command="echo ran #".ljust(120_000, "a"))
    assert "120000 bytes" in await turn.error("exec", command="echo ran #".ljust(120_001, "a"))
    save(rules, "{}".ljust(4 * MIB + 1))
    assert "larger than 4 MiB" in await turn.error("exec", command="echo ran")


@pytest.mark.limit("MCP: A tool's description", "MCP: A result", "MCP: A server's name; a tool's")
def test_what_an_mcp_server_gives():
    assert [len(name) for name in tool_names("s", [RemoteTool("a" * 61), RemoteTool("b" * 62)])] == [64, 64]
    assert len(description_of(RemoteTool("a", description="a" * 2001))) == 2000
    picture = Content("image", data="AAAA", mime_type="image/png")
    text, *images = result_of(CallResult(content=(Content("text", "a" * 50_001), *[picture] * 9))).content
    assert "Cut at 50,000" in text.text and len(images) == 8


@pytest.mark.limit("Sandbox: One skill or attachment in `/shared`")
@pytest.mark.parametrize("excess", ["files", "bytes", "levels"])
def test_what_is_shared_with_a_sandbox(tmp_path, excess):
    source = tmp_path / "source"
    file = save(source / ("a/" * 32 if excess == "levels" else "") / "file", "")
    os.truncate(file, 256 * MIB + 1 if excess == "bytes" else 0)
    for number in range(5000 if excess == "files" else 0):
        os.link(file, source / str(number))
    (tmp_path / "shared").mkdir()
    with pytest.raises((UserError, OSError), match="5000 files, 256 MiB and 32 levels"):
        share(source, tmp_path / "shared", ())
    assert not any(path.is_file() for path in (tmp_path / "shared").rglob("*"))


@pytest.mark.limit("Models: `auth-profiles.json`, `models.json`")
@pytest.mark.parametrize("name", ["auth-profiles.json", "models.json"])
async def test_an_agents_model_files(tmp_path, name):
    home = Home(tmp_path, None)
    provider = {
        "baseUrl": "http://127.0.0.1",
        "api": "openai-completions",
        "apiKey": "k",
        "models": [{"id": "a"}],
    }
    home.file("models.json").write_text(json.dumps({"providers": {"own": provider}}).ljust(4 * MIB))
    home.file("auth-profiles.json").write_text("{}".ljust(4 * MIB))
    await home.models(model="own/a").for_agent("main")
    os.truncate(home.file(name), 4 * MIB + 1)
    with pytest.raises((UserError, ModelError), match="over 4,194,304 bytes"):
        await home.models(model="own/a").for_agent("main")
