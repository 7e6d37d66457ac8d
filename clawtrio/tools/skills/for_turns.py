"""What a turn gets of the skills: their list for its prompt, and their variables for its commands."""

import logging
import posixpath
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from clawtrio.batching import shared_read
from clawtrio.config import Config
from clawtrio.errors import UserError
from clawtrio.person import Role
from clawtrio.ports import Workplace
from clawtrio.tools.skills import gates
from clawtrio.tools.skills.folders import Skill
from clawtrio.tools.skills.survey import Survey, survey
from clawtrio.tools.tool import Context

log = logging.getLogger(__name__)

MAX_INDEX_CHARACTERS = 30_000
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Skills:
    """Lists each agent's skills for its prompt, and scans their folders again only when they change."""

    def __init__(self) -> None:
        self._surveys: dict[str, Survey] = {}

    def is_unedited(self, agent_id: str) -> bool:
        """Whether what is known of the agent's skills, if anything, still holds. It blocks."""
        return agent_id not in self._surveys or self._surveys[agent_id].watch.unchanged()

    async def index(self, context: Context, *, unedited: bool = False) -> str | None:
        """The list for the system prompt: the same bytes until a skill or the config changes."""
        found = await self._survey(context, unedited=unedited)
        shown = [skill for skill in _usable(found, context) if not skill.front.hidden]
        lines: list[str] = []
        size, left_out = len(_listing([])), 0
        for position, skill in enumerate(shown):
            try:
                location = await _locate(skill, context.caller.seat.folder, context.place)
            except (OSError, UserError) as error:
                log.warning("The skill %r cannot be shared with the sandbox: %s", skill.front.name, error)
                if isinstance(error, UserError):
                    break
                continue
            lines.append(_line(skill.front.name, skill.front.description, location))
            if (size := size + len(lines[-1]) + 1) > MAX_INDEX_CHARACTERS:
                left_out = len(shown) - position - 1
                break
        while len(listing := _listing(lines, left_out)) > MAX_INDEX_CHARACTERS:
            lines.pop()
            left_out += 1
        return listing if lines or left_out else None

    async def environment(self, context: Context) -> Mapping[str, str]:
        """The variables that `skills.entries` gives this turn's skills, for commands on the host."""
        if context.place.sandboxed or not context.config.skills.entries:
            return {}
        given: dict[str, str] = {}
        for skill in _usable(await self._survey(context), context):
            given = gates.variables(skill.front, context.config) | given
        return given

    async def _survey(self, context: Context, *, unedited: bool = False) -> Survey:
        config, agent_id = context.config, context.caller.agent_id
        before, holder_role = self._surveys.get(agent_id), context.caller.seat.holder_role
        if before and (before.config is not config or before.holder_role != holder_role):
            before = None
        if unedited and before:
            return before
        found = await shared_read(_current, agent_id, config, holder_role, before)
        if found is not before:
            known = set(self._surveys[agent_id].problems) if agent_id in self._surveys else set()
            self._surveys[agent_id] = found
            for problem in found.problems:
                if problem not in known:
                    log.warning("Skipped %r while loading skills: %s.", problem.path, problem.reason)
        return found


@lru_cache(maxsize=256)
def _line(name: str, description: str, location: str) -> str:
    fields = {"name": name, "description": description, "location": location}
    tags = "".join(f"<{tag}>{text.translate(_XML_ESCAPES)}</{tag}>" for tag, text in fields.items())
    return f"<skill>{tags}</skill>"


def _listing(lines: list[str], left_out: int = 0) -> str:
    note = [f"{left_out} more skills did not fit in this list."] if left_out else []
    return "\n".join(["<available_skills>", *lines, *note, "</available_skills>"])


def _current(agent_id: str, config: Config, holder_role: Role, before: Survey | None) -> Survey:
    if before and before.watch.unchanged():
        return before
    return survey(config, agent_id, holder_role)


def _usable(found: Survey, context: Context) -> list[Skill]:
    allowed = context.caller.rights.skills
    names = None if allowed is None else {name.strip().casefold() for name in allowed}
    eligible = (
        verdict.skill
        for verdict in found.verdicts
        if not verdict.reasons
        and gates.is_usable_by(context.caller.seat.role, verdict.skill.front, found.config)
    )
    return [skill for skill in eligible if names is None or skill.front.name.casefold() in names]


async def _locate(skill: Skill, mounted: Path, place: Workplace) -> str:
    if place.sandboxed and place.workspace_access == "rw" and skill.file.is_relative_to(mounted):
        # It is mounted already. Sharing it would have the host open a path that the sandbox can change.
        return posixpath.join(place.workdir, skill.file.relative_to(mounted))
    folder = skill.real_folder if place.sandboxed else skill.folder
    return posixpath.join(await place.executor.share(folder), skill.file.name)
