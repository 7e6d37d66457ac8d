"""The `.env` of the working directory, where an agent could have written it."""

import pytest

from clawtrio.config import load_config
from clawtrio.config.editing.edit import Draft
from tests.support.cli import write_config

SANDBOX = {"workspaceRoot": "~/scratch", "docker": {"binds": ["~/shared:/shared", "~/project:/project:ro"]}}
AGENTS = [{"id": "main"}, {"id": "work", "sandbox": SANDBOX}, {"id": "notes", "workspace": "${NOTES}"}]
CONFIG = {"agents": {"list": AGENTS}}


@pytest.mark.parametrize(
    ("folder", "is_obeyed"),
    [
        ("project", True),
        ("clawd", False),
        ("scratch/one", False),
        ("shared", False),
        ("clawd-work/deep", False),
        (".clawdbot/sandboxes/one", False),
    ],
)
def test_it_cannot_swap_the_config_from_inside_a_workspace(tmp_path, monkeypatch, folder, is_obeyed):
    own = write_config(tmp_path, CONFIG)
    (here := tmp_path / folder).mkdir(parents=True)
    (other := here / "other.json").write_text("{agents: {defaults: {workspace: '/srv'}}}")
    (here / ".env").write_text(f"CLAWDBOT_CONFIG_PATH={other}")
    monkeypatch.chdir(here)
    environ = {"HOME": str(tmp_path)}
    config = load_config(environ=environ)
    assert config.paths.config_file == Draft(environ).file == (other if is_obeyed else own)
    assert any("an agent can write it" in each for each in config.warnings) != is_obeyed


def test_it_cannot_make_its_own_folder_a_workspace(tmp_path, monkeypatch):
    write_config(tmp_path, CONFIG)
    (tmp_path / ".env").write_text(f"NOTES={tmp_path}")
    monkeypatch.chdir(tmp_path)
    assert "NOTES" not in load_config(environ={"HOME": str(tmp_path)}).environment
