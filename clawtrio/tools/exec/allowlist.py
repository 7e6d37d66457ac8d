"""Whether a command runs nothing but listed programs.

Only a small part of the shell's language is understood: words, quotes, `|`, `&&`, `||` and `;`.
Anything else is a miss. What then runs names each program by the full path that was checked.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from getopt import GetoptError, gnu_getopt
from pathlib import Path

import msgspec

from clawtrio.config.paths import expand_home

# Each possessive group ends in a choice that never matches. Without it, Python 3.11.2 (Debian 12) keeps
# what a failed choice has read, and takes an unclosed quote for part of a word.
_TOKEN = re.compile(
    r"""[ \t]*+(?:(?P<operator>&&|\|\||[|;])|
    (?P<word>(?!\#)(?:[^\s'"\\$`|&;<>()]++|'[^']*+'|"(?:[^"\\$`]++|\\[^\n$`]|(?!))*+"|\\[^\n]|(?!))++))""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_EXPANDS = re.compile(r"[*?\[{~]")
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/usr/local/bin")
# The options that name no file and no program, in getopt's notation, and how many operands may follow.
FILTERS = {
    "cut": ("szb:c:d:f:", 0),
    "grep": ("EFGPabchinoqsvwxze:m:A:B:C:", 1),
    "head": ("qvzc:n:", 0),
    "jq": ("CMRSacejnrs", 1),
    "sort": ("MRVbdfghinrsuzk:t:", 0),
    "tail": ("qvzc:n:", 0),
    "tr": ("Ccdst", 2),
    "uniq": ("Dcdiuzf:s:w:", 0),
    "wc": ("Lclmw", 0),
}
_JQ_READS_OUTSIDE = re.compile(r"\b(?:env|ENV|import|include|modulemeta)\b")


class Review(msgspec.Struct, frozen=True):
    """The result of checking a command against an allowlist."""

    # The same command, with each program's full path.
    command: str
    unlisted: tuple[str, ...]


class Allowlist(msgspec.Struct, frozen=True):
    """Path patterns of the programs that may run unasked, and the filters that need no pattern."""

    patterns: Sequence[str]
    safe_bins: Collection[str]
    home: Path

    def review(self, command: str, cwd: str, search_path: str) -> Review | None:
        """None if nobody can tell what the command would run. It looks programs up on disk, so it blocks."""
        if (stages := split_command(command)) is None:
            return None
        pinned, unlisted = [], []
        for (name, *arguments), operator in stages:
            if (program := self._find(name, cwd, search_path)) is None:
                return None
            if not self._lists(program) and not self._only_filters(program, arguments):
                unlisted.append(program)
            pinned += [shlex.quote(program), *arguments, operator]
        return Review(" ".join(filter(None, pinned)), tuple(dict.fromkeys(unlisted)))

    def _find(self, word: str, cwd: str, search_path: str) -> str | None:
        name = _unquote(word)
        if "/" in name:
            name = os.path.normpath(Path(cwd, expand_home(name, self.home) if word[0] == "~" else name))
        folders = (folder for folder in search_path.split(":") if folder.startswith("/"))
        found = shutil.which(name, path=":".join(folders))
        # Such a path would be a pattern once it was added to the list.
        return os.path.normpath(found) if found and not _EXPANDS.search(found) else None

    def _lists(self, program: str) -> bool:
        parts = program.lower().split("/")
        patterns = (expand_home(pattern.strip(), self.home).lower() for pattern in self.patterns)
        return any(_matches(pattern.split("/"), parts) for pattern in patterns if "/" in pattern)

    def _only_filters(self, program: str, words: list[str]) -> bool:
        folder, name = os.path.split(program)
        if name not in self.safe_bins or folder not in _SYSTEM_FOLDERS:
            return False
        if any(_EXPANDS.search(_QUOTED.sub("", word)) for word in words):
            return False
        known, most_operands = FILTERS.get(name, ("", 0))
        arguments = [_unquote(word) for word in words]
        if name in ("head", "tail") and len(arguments) == 1 and re.fullmatch(r"-\d+", arguments[0]):
            return True
        try:
            options, operands = gnu_getopt(arguments, known)
        except GetoptError:
            return False
        if name == "grep" and any(option == "-e" for option, _ in options):
            most_operands = 0
        return len(operands) <= most_operands and not (
            name == "jq" and _JQ_READS_OUTSIDE.search(" ".join(operands))
        )


def split_command(command: str) -> list[tuple[list[str], str]] | None:
    """Each simple command's words, still quoted, and the operator after it."""
    command = command.strip(" \t\n")
    stages = []
    words: list[str] = []
    position = 0
    while position < len(command):
        token = _TOKEN.match(command, position)
        if token is None or (token["operator"] and not words):
            return None
        position = token.end()
        if token["word"]:
            words.append(token["word"])
        else:
            stages.append((words, token["operator"]))
            words = []
    if words:
        return [*stages, (words, "")]
    return stages if stages and stages[-1][1] == ";" else None


def _unquote(word: str) -> str:
    return "".join(shlex.split(word))


def _matches(pattern: list[str], parts: list[str]) -> bool:
    """`*` and `?` stay within one folder's name; `**` stands for any number of folders."""
    reached = {0}
    for piece in pattern:
        if piece == "**" and reached:
            reached = set(range(min(reached), len(parts) + 1))
        else:
            glob = piece.replace("[", "[[]")
            reached = {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], glob)}
    return len(parts) in reached
