"""Finds the SKILL.md files under a folder. It blocks."""

import contextlib
import os
import stat
from functools import cached_property
from pathlib import Path

import msgspec

from clawtrio.files import FileStamps
from clawtrio.tools.skills.front_matter import MAX_HEAD_BYTES, BrokenSkill, FrontMatter, parse_front_matter

MAX_DEPTH = 4
MAX_FOLDERS = 1000


class Skill(msgspec.Struct, frozen=True, dict=True):
    """One SKILL.md, and where it was found."""

    source: str
    file: Path
    # With links resolved.
    real_folder: Path
    front: FrontMatter

    @cached_property
    def folder(self) -> Path:
        """Kept, since every turn lists it and a new Path is slow to make, hash and print."""
        return self.file.parent


class Problem(msgspec.Struct, frozen=True):
    path: str
    reason: str


class Scan:
    """The skills under one folder, found when it is made.

    Each step opens a name inside an open folder, so a link swapped in meanwhile is not followed.
    """

    def __init__(self, root: Path, source: str, watch: FileStamps, *, follow_links: bool) -> None:
        self.skills: list[Skill] = []
        self.problems: list[Problem] = []
        self._source = source
        self._watch = watch
        # Opening a named pipe would otherwise wait for a writer.
        self._flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow_links else os.O_NOFOLLOW)
        self._follow_links = follow_links
        self._seen: set[tuple[int, int]] = set()
        self._left_some_out = False
        if watch.add(root):
            self._visit(root, None, 0)
        if self._left_some_out:
            self.problems.append(Problem(str(root), f"only its first {MAX_FOLDERS:,} folders are searched"))

    def _visit(self, path: Path, parent: int | None, depth: int) -> None:
        self._watch.add(path)
        try:
            with contextlib.ExitStack() as cleanup:
                name = str(path) if parent is None else path.name
                descriptor = os.open(name, self._flags, dir_fd=parent)
                cleanup.callback(os.close, descriptor)
                status = os.fstat(descriptor)
                if stat.S_ISDIR(status.st_mode):
                    if (identity := (status.st_dev, status.st_ino)) not in self._seen:
                        self._seen.add(identity)
                        self._list(path, descriptor, depth)
                elif stat.S_ISREG(status.st_mode) and path.name.lower() == "skill.md":
                    self._read(path, os.read(descriptor, MAX_HEAD_BYTES))
        except BrokenSkill as error:
            self.problems.append(Problem(str(path), str(error)))
        except OSError as error:
            reason = f"it cannot be read ({error.strerror})"
            if not self._follow_links and os.path.islink(path):  # noqa: PTH114 (never raises)
                reason = "it is a link, and links are not followed where a sandbox or a non-owner can write"
            self.problems.append(Problem(str(path), reason))

    def _list(self, folder: Path, descriptor: int, depth: int) -> None:
        files, folders = [], []
        with os.scandir(descriptor) as entries:
            for entry in entries:
                if entry.name.lower() == "skill.md":
                    files.append(entry.name)
                elif not (entry.name.startswith(".") or entry.name == "node_modules") and (
                    entry.is_symlink() or entry.is_dir()
                ):
                    folders.append(entry.name)
        if files:
            self._visit(folder / min(files), descriptor, MAX_DEPTH)
        # A skill's own folders hold its scripts, not more skills.
        if depth < MAX_DEPTH and not (files and depth):
            for name in sorted(folders):
                if len(self._seen) >= MAX_FOLDERS:
                    self._left_some_out = True
                    return
                self._visit(folder / name, descriptor, depth + 1)

    def _read(self, file: Path, head: bytes) -> None:
        if any("\ud800" <= character <= "\udfff" for character in str(file)):
            raise BrokenSkill("its path is not UTF-8; rename the folder")
        front = parse_front_matter(head, file.parent.name)
        real_folder = file.parent.resolve() if self._follow_links else file.parent
        self.skills.append(Skill(self._source, file, real_folder, front))
