"""An agent's skills, and whether each can be used. It blocks."""

import functools
import os
import sys
from pathlib import Path

import msgspec

from clawtrio.config import Config, resolve_agent, unset_variable
from clawtrio.files import FileStamps
from clawtrio.person import Role
from clawtrio.tools.skills import gates
from clawtrio.tools.skills.folders import Problem, Scan, Skill
from clawtrio.tools.skills.front_matter import Needs

BUNDLED = "clawdbot-bundled"


class Eligibility(msgspec.Struct, frozen=True):
    """A skill, and the reasons why it cannot be used. It is eligible if there are none."""

    skill: Skill
    missing: Needs
    reasons: tuple[str, ...]


class Survey(msgspec.Struct, frozen=True):
    """All the skills of one agent under one config."""

    config: Config
    holder_role: Role
    workspace: Path
    # In the order of their names.
    verdicts: tuple[Eligibility, ...]
    problems: tuple[Problem, ...]
    watch: FileStamps


def manual_folder() -> Path:
    """The manual is the one built-in skill. A build copies `docs/` into the package."""
    package = Path(__file__).parents[2]
    return package / "manual" if (package / "manual").is_dir() else package.parent / "docs"


def survey(config: Config, agent_id: str, holder_role: Role) -> Survey:
    agent, watch = resolve_agent(config, agent_id), FileStamps()
    # The manual changes only with the code, so no turn has to look at its stamps.
    manual = Scan(manual_folder(), BUNDLED, FileStamps(), follow_links=True)
    skills = {skill.front.name: skill for skill in manual.skills}
    problems = []
    sources = []
    for setting in config.skills.load.extra_dirs:
        if variable := unset_variable(setting):
            problems.append(Problem("skills.load.extraDirs", f"the variable {variable} is not set"))
        elif watch.add(folder := Path(setting).absolute()):
            sources.append((folder, "clawdbot-extra"))
        else:
            problems.append(Problem(setting, "skills.load.extraDirs names it, but it does not exist"))
    sources.append((config.paths.state_dir / "skills", "clawdbot-managed"))
    sources.append((agent.workspace / "skills", "clawdbot-workspace"))
    # Any one sandboxed session could plant a link for the others, so the agent's setting decides.
    sandboxed = (agent.entry.sandbox.mode or config.agents.defaults.sandbox.mode or "off") != "off"
    for folder, source in sources:
        is_trusted = not folder.is_relative_to(agent.workspace) or (holder_role == "owner" and not sandboxed)
        scan = Scan(folder, source, watch, follow_links=is_trusted)
        skills |= {skill.front.name: skill for skill in scan.skills}
        problems += scan.problems

    prepended = agent.entry.tools.exec.path_prepend or config.tools.exec.path_prepend or ()
    search_path = [Path(each) for each in (*prepended, *os.get_exec_path(config.environment)) if each]

    @functools.cache
    def has_program(name: str) -> bool:
        files = (folder / name for folder in search_path if "/" not in name and watch.add(folder))
        is_file, exists = os.path.isfile, os.path.exists
        return any(
            exists(file) and watch.add(file) and is_file(file) and os.access(file, os.X_OK) for file in files
        )

    verdicts = []
    for _, skill in sorted(skills.items()):
        missing = gates.unmet(skill.front, config, sys.platform, has_program)
        writer = holder_role if skill.file.is_relative_to(agent.workspace) else "owner"
        reasons = (
            *(gates.not_allowed(skill.front, config) if skill.source == BUNDLED else ()),
            *gates.unlisted(skill.front, config, agent),
            *gates.reasons(skill.front, config, missing, writer),
        )
        verdicts.append(Eligibility(skill, missing, reasons))
    return Survey(config, holder_role, agent.workspace, tuple(verdicts), tuple(problems), watch)
