"""Finds the skills in a source, puts one into a folder of skills, and takes one out. It blocks.

A skill is written to a hidden folder, which no scan reads, and renamed into place. A crash between the
two renames of a replacement leaves the old version in that hidden folder.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path, PurePosixPath

import msgspec

from clawtrio.errors import UserError
from clawtrio.files import FileStamps, make_directory, sync_directory, write_atomic
from clawtrio.tools.skills.folders import Problem, Scan, Skill
from clawtrio.tools.skills.front_matter import MAX_HEAD_BYTES, BrokenSkill, FrontMatter, parse_front_matter
from clawtrio.tools.skills.sources import Source, SourceFile

MAX_SKILLS = 500
MAX_FILES = 1000
MAX_BYTES = 20 * 2**20
MAX_DEPTH = 20
_SCRIPTS = (".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".ps1")


class Offer(msgspec.Struct, frozen=True):
    """One skill of a source. The files' paths are relative to its folder."""

    front: FrontMatter
    folder: PurePosixPath
    files: list[SourceFile]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files if file.read)

    @property
    def scripts(self) -> list[str]:
        plain = (file for file in self.files if file.read)
        return sorted(str(file.path) for file in plain if file.is_executable or file.path.suffix in _SCRIPTS)

    @property
    def left_out(self) -> list[str]:
        return sorted(str(file.path) for file in self.files if not file.read)


def offers(source: Source) -> tuple[list[Offer], list[Problem]]:
    """A SKILL.md inside another skill's folder is one of that skill's files."""
    heads = {file.path.parent: file for file in source.files if file.path.name.lower() == "skill.md"}
    tops: dict[PurePosixPath, list[SourceFile]]
    tops = {folder: [] for folder in sorted(heads) if not any(each in heads for each in folder.parents)}
    if len(tops) > MAX_SKILLS:
        raise UserError(f"The source has over {MAX_SKILLS} skills. Name a folder in it with --path.")
    for file in source.files:
        if top := next((each for each in file.path.parents if each in tops), None):
            tops[top].append(msgspec.structs.replace(file, path=file.path.relative_to(top)))
    found, problems = [], []
    for folder, files in tops.items():
        try:
            found.append(_offer(heads[folder], files, folder.name or source.name))
        except BrokenSkill as error:
            problems.append(Problem(str(heads[folder].path), str(error)))
    return found, problems


def _offer(head: SourceFile, files: list[SourceFile], name: str) -> Offer:
    if not head.read:
        raise BrokenSkill("it is a link, and links are not followed")
    if len(files) > MAX_FILES or sum(file.size for file in files) > MAX_BYTES:
        raise BrokenSkill(f"its folder has over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB")
    if any(len(file.path.parts) > MAX_DEPTH for file in files):
        raise BrokenSkill(f"its folders are over {MAX_DEPTH} deep")
    return Offer(parse_front_matter(head.read()[:MAX_HEAD_BYTES], name), head.path.parent, files)


def installed(root: Path, name: str) -> list[Path]:
    """The folders under `root` that hold a skill of this name. For one that is behind a link, the link."""
    found, skills = [], _skills_in(root)
    for skill in skills:
        if skill.front.name == name and skill.file.parent != root:
            steps = [each for each in reversed(skill.file.parents) if root in each.parents]
            found.append(place := next((each for each in steps if each.is_symlink()), skill.file.parent))
            if others := [each for each in skills if each is not skill and place in each.file.parents]:
                raise UserError(f"{place} also brings the skill '{others[0].front.name}'. Change it by hand.")
    return found


def place_for(root: Path, name: str) -> Path:
    """Where the skill of this name is, or else a folder named after it. That may hold a broken skill."""
    if places := installed(root, name):
        return places[0]
    place = root / (re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60] or "skill")
    if other := next(iter(_skills_in(place)), None):
        raise UserError(f"{place} holds another skill, '{other.front.name}'. Rename that folder first.")
    return place


def _skills_in(folder: Path) -> list[Skill]:
    return Scan(folder, "", FileStamps(), follow_links=True).skills


def install(offer: Offer, place: Path) -> None:
    """Replaces what is at `place`."""
    make_directory(place.parent)
    with tempfile.TemporaryDirectory(prefix=".installing-", dir=place.parent) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        for file in offer.files:
            if file.read:
                write_atomic(new / file.path, file.read(), 0o755 if file.is_executable else 0o644)
        try:
            if os.path.lexists(place):
                place.rename(old)
            new.rename(place)
        finally:
            if os.path.lexists(old) and not os.path.lexists(place):
                old.rename(place)
        sync_directory(place.parent)


def remove(place: Path) -> None:
    """A link is removed, and what it leads to stays."""
    if place.is_symlink():
        place.unlink()
    else:
        shutil.rmtree(place)
