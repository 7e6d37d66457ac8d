"""How many skills are found, and how many the prompt lists."""

import pytest

from clawtrio.tools.skills.for_turns import Skills
from clawtrio.tools.skills.survey import survey
from tests.tools.kit import Turn
from tests.tools.mounted import save


def skill(folder, description="a"):
    save(folder / "SKILL.md", f"---\ndescription: {description}\n---")


@pytest.mark.limit("Skills: Folders searched")
def test_the_folders_of_a_source(tmp_path):
    def found():
        result = survey(Turn(tmp_path, ()).context.config, "main", "owner")
        return [each.skill.front.name for each in result.verdicts], [each.reason for each in result.problems]

    root = tmp_path / "clawd/skills"
    for name in "last", "last/inner", ".hidden", "node_modules":
        skill(root / name)
    for number in range(998):  # With the source's own and the skill's, 1,000.
        (root / str(number)).mkdir()
    assert found() == (["clawtrio", "last"], [])
    (root / "another").mkdir()
    assert found() == (["clawtrio"], ["only its first 1,000 folders are searched"])


@pytest.mark.limit("Skills: The list in the prompt")
async def test_the_list_in_the_prompt(tmp_path):
    async def index():
        return await Skills().index(Turn(tmp_path, ()).context)

    root = tmp_path / "clawd/skills"
    skill(root / "s000")
    count = 0
    while (room := 30_000 - len(await index())) > 1000:
        skill(root / f"s{(count := count + 1):03}", "a" * 600)
    skill(root / "s000", "a" * (1 + room))
    assert len(full := await index()) == 30_000 and "did not fit" not in full
    skill(root / "s000", "a" * (2 + room))
    assert "\n1 more skills did not fit" in await index()

    for number in range(500):
        skill(root / f"s{number:03}")
    listed = await index()
    assert 29_000 < len(listed) <= 30_000
    assert f"\n{501 - listed.count('<skill>')} more skills did not fit" in listed
