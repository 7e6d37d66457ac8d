"""What people write: configs, `.env` files and skills."""

import json
import re
from contextlib import suppress
from pathlib import Path

import pyjson5
import pytest

from clawtrio.config import ConfigError, load_config
from clawtrio.config.editing.difference import text_holding
from clawtrio.config.editing.edit import Draft
from clawtrio.config.editing.secrets import redact_text
from clawtrio.config.tree import Source, parse_path
from clawtrio.errors import UserError
from clawtrio.tools.skills.front_matter import BrokenSkill, parse_front_matter
from tests.system.fuzz.generators import altered, any_value, damaged, soup

SAMPLES = [
    file.read_bytes() for file in sorted((Path(__file__).parents[2] / "data/configs").rglob("*.json5"))
]
DOTENV = b"# Keys\nexport A='one two'\nB=\"a\\nb\" # note\nCLAWDBOT_PROFILE=x\nCLAWDBOT_GATEWAY_PORT=1234\n"
SKILL = b"""---
name: "tea"
description: >-
  Makes tea
metadata:
  clawdbot: {os: [linux], always: no, requires: {bins: 'a, b'}, primaryEnv: KEY, emoji: "\\U0001F375"}
---
"""


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".clawdbot").mkdir()
    return tmp_path / ".clawdbot"


def test_a_damaged_config_loads_or_is_explained(state, chance):
    for _ in range(300):
        (state / "clawdbot.json").write_bytes(damaged(chance, chance.choice(SAMPLES)))
        (state / ".env").write_bytes(damaged(chance, DOTENV))
        try:
            load_config(environ={"HOME": str(state.parent)})
        except ConfigError as error:
            assert all(re.match(r".+clawdbot\.json:\d+: |There are more", each) for each in error.problems)


def test_whatever_parses_can_be_edited_and_redacted(state, chance):
    edited = 0
    for _ in range(400):
        (state / "clawdbot.json").write_bytes(damaged(chance, chance.choice(SAMPLES)))
        draft = Draft({"HOME": str(state.parent)})
        with suppress(UserError):
            wanted = altered(chance, draft.values)
            pyjson5.decode(redact_text(Source("", draft.text)))
            draft.become(wanted)
            assert pyjson5.decode(draft.text) == wanted
            edited += 1
    assert edited > 40


def test_any_path_is_set_or_refused(state, chance):
    parts = [
        "agents",
        "list",
        ".",
        "[",
        "]",
        "0",
        "[0]",
        '"',
        "'",
        "\\u0000",
        "\\ud800",
        "²",
        "9" * 5000,
        " ",
    ]
    (state / "clawdbot.json").write_text("{agents: {list: [{id: 'a'}]}}")
    for _ in range(500):
        draft, value = Draft({"HOME": str(state.parent)}), any_value(chance)
        with suppress(UserError):
            path = parse_path(chance.choice(["", "agents.list."]) + soup(chance, parts, 4))
            draft.get(path)
            draft.set(path, value)
            assert draft.get(path) == value


def test_items_that_stay_in_a_list_keep_their_comments(chance):
    for _ in range(200):
        kept = sorted(chance.sample(range(12), chance.randint(1, 12)))
        wanted = [item for n in kept for item in chance.choice([[n], [n], [n, "new"], ["new", n]])]
        text = text_holding("[\n" + "".join(f"  {n}, // of {n}\n" for n in range(12)) + "]", wanted)
        assert json.dumps(pyjson5.decode(text)) == json.dumps(wanted)
        assert all(re.search(rf"\b{n},? // of {n}\n", text) for n in kept), text


def test_a_damaged_skill_is_read_or_explained(chance):
    assert parse_front_matter(SKILL, "a").needs.bins == ("a", "b")
    for _ in range(400):
        with suppress(BrokenSkill):
            front = parse_front_matter(damaged(chance, SKILL), "a")
            assert front.description.encode() and "\n" not in front.name
