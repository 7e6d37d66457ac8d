"""A file as an editor may save it gives the same result as a clean one."""

import pytest

from clawtrio.agent.workspace import WorkspaceFiles
from clawtrio.automation.heartbeat_plan import has_checks
from clawtrio.config import load_config
from clawtrio.config.editing.edit import editing
from clawtrio.tools import files
from clawtrio.tools.skills.for_turns import Skills
from tests.tools.kit import Turn

FORMS = {
    "clean": lambda text: text.encode(),
    "notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "big-endian": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "loose": lambda text: f"\n\n{text}\n\n".encode(),
}


@pytest.fixture(params=FORMS)
def save(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(FORMS[request.param](text))

    return save


def test_a_config_its_include_and_its_variables(save, tmp_path):
    save(".clawdbot/clawdbot.json", '{\n  // Büro\n  agents: { $include: "agents.json" },\n}\n')
    save(".clawdbot/agents.json", '{\n  list: [{ id: "a", name: "${NAME} 🦞" }],\n}\n')
    save(".clawdbot/.env", "NAME=Jürgen\nOTHER='a\nb'\n")
    environ = {"HOME": str(tmp_path)}
    with editing(environ) as draft:
        draft.set(("gateway", "port"), 1234)
    config = load_config(environ=environ)
    assert (config.agents.list[0].name, config.gateway.port, config.warnings) == ("Jürgen 🦞", 1234, ())
    assert config.environment["OTHER"] == "a\nb" and "// Büro" in draft.text


async def test_persona_files(save, tmp_path, caplog):
    save("SOUL.md", "# Wer\n\nGrüße 🦞\n")
    save("USER.md", "é" * 90_000 + "\nThe end\n")
    save("HEARTBEAT.md", "# Checks\n\n- [ ]\n<!-- none\nyet -->\n")
    soul, user, heartbeat = await WorkspaceFiles(tmp_path).read()
    assert soul.text == "# Wer\n\nGrüße 🦞" and user.text.endswith("éé\nThe end")
    assert not has_checks(heartbeat.text) and not caplog.text


async def test_a_persona_file_whose_encoding_cannot_be_known_is_reported(tmp_path, caplog):
    (tmp_path / "SOUL.md").write_bytes("# Grüße".encode("cp1252"))
    (soul,) = await WorkspaceFiles(tmp_path).read()
    assert "SOUL.md is not UTF-8" in caplog.text
    assert "as UTF-8" in soul.text and not has_checks(soul.text)


async def test_a_skill_is_listed_and_read(save, tmp_path):
    save("clawd/skills/tea/SKILL.md", "---\ndescription: Grüner Tee\n---\nOne\nTwo\n")
    turn = Turn(tmp_path, files.TOOLS)
    assert "<description>Grüner Tee</description>" in await Skills().index(turn.context)
    whole = await turn.ok("read", path="skills/tea/SKILL.md")
    assert whole.strip() == "---\ndescription: Grüner Tee\n---\nOne\nTwo"
    last = whole.split("\n").index("Two") + 1
    assert (await turn.ok("read", path="skills/tea/SKILL.md", offset=last)).strip() == "Two"
