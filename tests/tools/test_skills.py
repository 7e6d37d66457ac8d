import json
import os
import shutil
import sys
from xml.etree import ElementTree

import pytest
import trio

from clawtrio.messages import Rights
from clawtrio.tools.files import TOOLS
from clawtrio.tools.skills import folders
from clawtrio.tools.skills.for_turns import Skills
from clawtrio.tools.skills.front_matter import BrokenSkill, Needs, parse_front_matter
from clawtrio.tools.skills.status import skills_status
from clawtrio.tools.skills.survey import manual_folder
from tests.support.cli import cli_json, run_cli, write_config
from tests.tools.kit import Turn
from tests.tools.mounted import Mounted, save


def skill(root, name, description="Does it.", more="", **gates):
    head = f"name: {name}\ndescription: {description}\nmetadata: {json.dumps({'clawdbot': gates})}\n{more}"
    return save(root / name / "SKILL.md", f"---\n{head}\n---\nThe steps.\n")


async def listed(skills, turn, field="description", built_in=False):
    index = await skills.index(turn.context)
    found = {each.findtext("name"): each.findtext(field) for each in ElementTree.fromstring(index or "<a/>")}
    return {name: value for name, value in found.items() if built_in or name != "clawtrio"}


@pytest.fixture
def own(tmp_path):
    return tmp_path / "clawd/skills"


@pytest.mark.parametrize(
    "head",
    [
        '---\ndescription: Use when: it rains\nmetadata: {"clawdbot":{"requires":{"bins":["a"]}}}\n---',
        "\ufeff\r\n--- \r\nDescription: 'Use when: it rains' \r\nmetadata:\r\n  clawdbot:\r\n"
        "    requires:\r\n      bins:\r\n      - a\r\n---\r\n",
        "---\ndescription: >-\n  Use when:\n  it rains\n# note\nmetadata:\n  {\n    // why\n"
        "    openclaw: {requires: {bins: 'a, ',},},\n  }\n---\n",
        "---\nname: tea # short\nhint: [a] <b>\ndescription: Use when:\n  it rains\n"
        "metadata: {clawdbot: {requires: {bins: [a]}}}\n---",
    ],
)
def test_front_matter_is_read_as_people_write_it(head):
    front = parse_front_matter(head.encode(), "tea")
    assert (front.name, front.description, front.needs) == ("tea", "Use when: it rains", Needs(bins=("a",)))


@pytest.mark.parametrize(
    ("head", "said"),
    [
        (b"# Tea", "must start with"),
        (b"---\ndescription: a", "ends its front matter"),
        (b"---\nname: a\n---", "no description"),
        ("---\ndescription: a\n---".encode("utf-16-le"), "UTF-8"),
        ("---\ndescription: Tür\n---".encode("cp1252"), "UTF-8"),
        (b"---\ndescription: a\nmetadata:\n  a: &a [x, x]\n  b: [*a, *a]\n---", "alias"),
        (b"---\ndescription: a\nmetadata: " + b"{a: " * 5000 + b"\n---", "nested"),
        (b'---\ndescription: a\nmetadata: {"clawdbot": {\n---', "neither JSON5 nor YAML"),
        (b"---\ndescription: a\nmetadata: {clawdbot: {requires: {bins: 3}}}\n---", "list of names"),
        (b"---\ndescription: a\ndisable-model-invocation: ture\n---", "true or false"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_head_says_what_to_mend(head, said):
    with pytest.raises(BrokenSkill, match=said):
        parse_front_matter(head, "tea")


async def test_the_nearest_source_wins_and_text_stays_text(tmp_path, own):
    for root, names in ((tmp_path / "extra/group", "abc"), (tmp_path / ".clawdbot/skills", "bc"), (own, "c")):
        for name in names:
            skill(root, name, f"<{root.parent.name}> & #1")
    skill(own, "hidden", more="disable-model-invocation: true")
    turn = Turn(tmp_path, (), {"skills": {"load": {"extraDirs": ["~/extra"]}}})
    assert await listed(Skills(), turn) == {"a": "<extra> & #1", "b": "<.clawdbot> & #1", "c": "<clawd> & #1"}
    assert (await listed(Skills(), turn, "location"))["c"] == str(own / "c/SKILL.md")


@pytest.mark.parametrize(
    ("gates", "entry", "reason"),
    [
        ({"always": True}, {"enabled": False}, "skills.entries.key.enabled is false"),
        ({"always": True, "os": ["win32"]}, {}, "runs only on win32"),
        ({"always": True, "os": [sys.platform], "requires": {"bins": ["absent-a"]}}, {}, None),
        ({"requires": {"bins": ["sh", "absent-a"]}}, {}, "needs the program absent-a on PATH"),
        ({"requires": {"anyBins": ["absent-a", "sh"]}}, {}, None),
        ({"requires": {"anyBins": ["absent-a"]}}, {}, "needs one of the programs absent-a on PATH"),
        ({"requires": {"env": ["TEA"]}}, {"apiKey": "k"}, "needs TEA: set skills.entries.key.env.TEA"),
        ({"requires": {"env": ["TEA"]}, "primaryEnv": "TEA"}, {"apiKey": "k"}, None),
        (
            {"requires": {"env": ["TEA"]}},
            {"env": {"TEA": "${NO_TEA}"}},
            "needs TEA: set skills.entries.key.env.TEA",
        ),
        ({"requires": {"env": ["TEA", "PATH"]}}, {"env": {"TEA": "k"}}, None),
        (
            {"requires": {"config": ["browser.enabled", "skills.entries.key.config.on"]}},
            {"config": {"on": 1}},
            None,
        ),
        ({"requires": {"config": ["skills", "channels.slack"]}}, {}, "needs channels.slack in the config"),
        ({"requires": {"config": ["environment.PATH"]}}, {}, "needs environment.PATH in the config"),
    ],
)
async def test_each_gate_gives_its_reason(tmp_path, own, gates, entry, reason):
    skill(own, "tea", skillKey="key", **gates)
    turn = Turn(tmp_path, (), {"skills": {"entries": {"key": entry}}})
    _, status = skills_status(turn.context.config, "main", "owner").skills
    assert status.reasons == ((reason,) if reason else ())
    assert ("tea" in await listed(Skills(), turn)) is (reason is None)


async def test_a_turn_gets_the_variables_of_its_own_usable_skills(tmp_path, own):
    skill(own, "a", primaryEnv="A_KEY", requires={"env": ["GATEWAY_KEY"]})
    skill(own, "b")
    skill(own, "c", os=["win32"])
    entries = {"a": {"apiKey": "1"}, "b": {"env": {"B": "2"}}, "c": {"env": {"C": "3"}}}
    config, skills = {"skills": {"entries": entries}, "env": {"GATEWAY_KEY": "secret"}}, Skills()
    assert await skills.environment(Turn(tmp_path, (), config).context) == {"A_KEY": "1", "B": "2"}
    group = Turn(tmp_path, (), config, rights=Rights(skills=("b",)))
    assert await skills.environment(group.context) == {"B": "2"}
    assert list(await listed(skills, group)) == ["b"]
    assert await skills.index(Turn(tmp_path, (), config, rights=Rights(skills=())).context) is None


async def test_files_are_read_again_only_after_a_change(tmp_path, own, monkeypatch):
    parsed = []
    monkeypatch.setattr(
        folders, "parse_front_matter", lambda *given: parsed.append(1) or parse_front_matter(*given)
    )
    monkeypatch.setattr("clawtrio.files.SETTLE_NS", 50_000_000)
    turn, skills = Turn(tmp_path, (), {"tools": {"exec": {"pathPrepend": ["~/bin"]}}}), Skills()

    async def settled():
        await trio.sleep(0.06)
        first = await listed(skills, turn)
        parsed.clear()
        assert (await listed(skills, turn), parsed) == (first, [])
        return first

    assert await settled() == {}
    skill(own, "a", "old")
    skill(own, "b", requires={"bins": ["brew-tea"]})
    assert await settled() == {"a": "old"}
    skill(own, "a", "new")
    program = save(tmp_path / "bin/brew-tea", "")
    assert await settled() == {"a": "new"}
    program.chmod(0o755)
    assert list(await settled()) == ["a", "b"]
    shutil.rmtree(own / "a")
    assert list(await settled()) == ["b"]


async def test_a_broken_skill_is_named_once_and_the_rest_load(tmp_path, own, caplog):
    skill(own, "good")
    save(own / "bad/SKILL.md", "no head")
    (own / "pipe").mkdir()
    os.mkfifo(own / "pipe/SKILL.md")
    (own / "loop").symlink_to(own)
    turn, skills = Turn(tmp_path, ()), Skills()
    for _ in range(2):
        assert list(await listed(skills, turn)) == ["good"]
    assert caplog.text.count("bad/SKILL.md") == 1


@pytest.mark.parametrize("link", ["", "outside", "outside/SKILL.md"])
async def test_a_link_in_the_workspace_is_followed_only_without_a_sandbox(tmp_path, own, link):
    skill(tmp_path / "elsewhere", "outside")
    (own / link).parent.mkdir(parents=True)
    (own / link).symlink_to(tmp_path / "elsewhere" / link)
    assert list(await listed(Skills(), Turn(tmp_path, ()))) == ["outside"]
    box = Mounted(own.parent)
    turn = Turn(tmp_path, (), {"agents": {"defaults": {"sandbox": {"mode": "all"}}}}, place=box.place("rw"))
    assert (await listed(Skills(), turn), box.shared) == ({}, [manual_folder()])
    assert "it is a link" in skills_status(turn.context.config, "main", "owner").problems[0].reason


@pytest.mark.parametrize(("access", "folder"), [("rw", "/workspace/skills"), ("none", "/shared")])
async def test_locations_are_those_of_the_sandbox(tmp_path, own, access, folder):
    skill(own, "a")
    skill(tmp_path / ".clawdbot/skills", "b")
    turn = Turn(tmp_path, (), place=Mounted(own.parent).place(access))
    assert await listed(Skills(), turn, "location") == {
        "a": f"{folder}/a/SKILL.md",
        "b": "/shared/b/SKILL.md",
    }


def test_the_command_says_why_a_skill_is_not_eligible(tmp_path):
    root = tmp_path / "clawd-work/skills"
    skill(root, "ready", primaryEnv="KEY")
    skill(root, "lacking", requires={"bins": ["absent-a"]})
    save(root / "bad/SKILL.md", "no head")
    agents = {"list": [{"id": "main"}, {"id": "work"}]}
    write_config(tmp_path, {"agents": agents, "skills": {"entries": {"ready": {"apiKey": "hush"}}}})
    done = run_cli(tmp_path, "skills", "list", "--agent", "Work")
    assert "lacking no workspace members and guests needs the program absent-a on PATH" in " ".join(
        done.stdout.split()
    )
    assert "bad/SKILL.md: it must start with" in done.stderr
    report = cli_json(tmp_path, "skills", "list", "--agent", "work", "--eligible")
    assert [each["name"] for each in report["skills"]] == ["clawtrio", "ready"]
    assert "hush" not in json.dumps(report)
    assert run_cli(tmp_path, "skills").stdout.split()[5:8] == ["clawtrio", "yes", "bundled"]
    assert "The agents are: main, work" in run_cli(tmp_path, "skills", "list", "--agent", "x").stderr


@pytest.mark.parametrize("name", ["clawdis", "clawdbot", "moltbot", "openclaw"])
async def test_needs_gate_a_skill_under_each_name_of_the_original(tmp_path, own, name):
    for folder, program in (("able", "sh"), ("unable", "no-such-program")):
        metadata = json.dumps({name: {"requires": {"bins": [program]}}})
        save(own / folder / "SKILL.md", f"---\ndescription: Does it.\nmetadata: {metadata}\n---\n")
    assert list(await listed(Skills(), Turn(tmp_path, ()))) == ["able"]


async def test_base_dir_is_filled_in_when_a_skill_is_read(tmp_path):
    folder = tmp_path / ".clawdbot/skills/tea"
    save(folder / "SKILL.md", "---\ndescription: Tea.\n---\nRun {baseDir}/brew.sh")
    turn = Turn(tmp_path, TOOLS, {"tools": {"fs": {"workspaceOnly": True}}})
    location = (await listed(Skills(), turn, "location"))["tea"]
    assert f"Run {folder}/brew.sh" in await turn.ok("read", path=location)


@pytest.mark.parametrize(
    ("entry", "names"), [({}, ["tea"]), ({"skills": ["Jam"]}, ["jam"]), ({"skills": []}, [])]
)
async def test_an_agents_list_of_skills_replaces_the_default_one(tmp_path, own, entry, names):
    skill(own, "tea"), skill(own, "jam")
    config = {"agents": {"defaults": {"skills": ["tea"]}, "entries": {"main": entry}}}
    assert list(await listed(Skills(), Turn(tmp_path, (), config))) == names


@pytest.mark.parametrize("role", ["owner", "member"])
async def test_the_manual_can_be_read_from_the_built_in_skill(tmp_path, role):
    turn = Turn(tmp_path, TOOLS, role=role, asker="" if role == "owner" else "telegram:1002")
    location = (await listed(Skills(), turn, "location", built_in=True))["clawtrio"]
    folder = location.removesuffix("/SKILL.md")
    assert f"Its manual is in `{folder}`" in await turn.ok("read", path=location)
    assert "# Command" in await turn.ok("read", path=f"{folder}/reference/cli.md")
    beside = await turn.call("read", path=f"{folder}/../pyproject.toml")
    assert beside.is_error == (role == "member")


@pytest.mark.parametrize(
    ("settings", "is_offered"),
    [
        ({"allowBundled": ["weather", "Clawtrio"]}, True),
        ({"allowBundled": ["weather"]}, False),
        ({"allowBundled": []}, False),
        ({"entries": {"clawtrio": {"enabled": False}}}, False),
    ],
)
async def test_the_built_in_skill_can_be_switched_off(tmp_path, own, settings, is_offered):
    skill(own, "tea")
    found = await listed(Skills(), Turn(tmp_path, (), {"skills": settings}), built_in=True)
    assert set(found) == ({"clawtrio", "tea"} if is_offered else {"tea"})
