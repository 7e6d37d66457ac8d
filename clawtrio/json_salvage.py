"""Finds the records that are still whole in a damaged JSON file.

A disk damages a file by cutting it short, or by overwriting a stretch with zeros or garbage. Each
record is therefore found by its own braces and parsed alone, so damage costs only the records that
it touches. The time taken is linear in the size of the file.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator, Set
from typing import Any, NamedTuple

from clawtrio import jsonio

# An object that holds more levels than this is not salvaged. So no character is parsed more often.
_MAX_DEPTH = 32
_MAX_ENTRY_CHARS = 8192
_MAX_SKIPPED_LINES = 1000

_GARBAGE_CHARS = r"\x00-\x08\x0e-\x1f\ufffd"
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*"'
_JSON5_STRING = _STRING.replace('"', "'")
# Damage that removes a quote makes the gaps between strings look like strings. So a string counts only
# if what follows it may follow a value or a key, which brings the scan back in step at the next one.
_STRING_ENDS = r"(?=\s*+[,:\]}/])"
# What is left of a damaged string, up to the next quote or an object that starts with one. It is skipped,
# so that a `/*` in it opens no comment, and a record that someone quoted in it is not taken for one.
_BROKEN_TEXT = rf"""["'{_GARBAGE_CHARS}](?:[^"{{\\\n]++|\\.|\{{(?!\s*+"))*"""
_COMMENT = r"(?<![^\s,\[{])(?://.*|/\*(?s:.*?)(?:\*/|\Z))"
_TOKEN = re.compile(
    rf"({_STRING}){_STRING_ENDS}(\s*+:\s*+\{{)?|{_JSON5_STRING}{_STRING_ENDS}|{_BROKEN_TEXT}|{_COMMENT}|[{{}}]"
)
_SCALAR = re.compile(rf"{_STRING}|[\w.+-]++")
_SPACE = re.compile(r"\s*+")
_SEPARATOR = re.compile(r"\s*+([,\]])")
_GARBAGE = re.compile(f"[{_GARBAGE_CHARS}]")


class Record(NamedTuple):
    # The name under which the enclosing object holds it. None in a list, or if the name is damaged.
    key: str | None
    fields: dict[str, Any]


def whole_objects(text: str, required: Set[str], parse: Callable[[str], Any] = jsonio.loads) -> list[Record]:
    """The outermost objects that have all the `required` fields, in order.

    For what it cannot read, `parse` returns None or raises ValueError.
    """
    found: list[tuple[int, Record]] = []
    for quoted_key, start, end in _balanced_braces(text, 0, len(text)):
        fields = _parsed(text[start:end], parse)
        if isinstance(fields, dict) and required <= fields.keys():
            while found and found[-1][0] > start:
                found.pop()
            found.append((start, Record(_parsed(quoted_key, parse) if quoted_key else None, fields)))
    return [record for _, record in found]


def whole_entries(text: str, key: str) -> Iterator[Any]:
    """The entries of the list named `key`. It is safe for an allowlist: in doubt, an entry is left out.

    An entry counts only with the comma or bracket after it, since a number without one may be the first
    digits of someone else's id. Reading goes on past a line with a fault only in a file that a disk has
    overwritten. In any other, the fault is a person's, and what follows may be meant as a comment.
    """
    opening = re.search(rf'"{re.escape(key)}"\s*+:\s*+\[', text)
    if not opening or re.search(r"//|/\*|#", text[: opening.start()]):
        return
    position = opening.end()
    lines_to_skip = _MAX_SKIPPED_LINES if _GARBAGE.search(text) and not re.search(r"/\*|\*/", text) else 0
    while space := _SPACE.match(text, position):
        start = space.end()
        end = _end_of_entry(text, start)
        separator = _SEPARATOR.match(text, end)
        # In brackets, so that an entry of `null` differs from one that cannot be parsed.
        if separator and (entry := _parsed(f"[{text[start:end]}]", jsonio.loads)):
            yield entry[0]
            if separator[1] == "]":
                return
            position = separator.end()
        elif lines_to_skip and not text.startswith("]", start) and (position := text.find("\n", start) + 1):
            lines_to_skip -= 1
        else:
            return


def _end_of_entry(text: str, start: int) -> int:
    """Where the object or scalar at `start` ends; `start` itself if there is none."""
    if text.startswith("{", start):
        objects = _balanced_braces(text, start, start + _MAX_ENTRY_CHARS)
        return next((end for _, opened, end in objects if opened == start), start)
    return scalar.end() if (scalar := _SCALAR.match(text, start)) else start


def _balanced_braces(text: str, start: int, end: int) -> Iterator[tuple[str | None, int, int]]:
    """The quoted key, the start and the end of each object, as it closes: so inner ones come first."""
    unclosed: deque[tuple[str | None, int]] = deque(maxlen=_MAX_DEPTH)
    for token in _TOKEN.finditer(text, start, end):
        if token[2] or token[0] == "{":
            unclosed.append((token[1], token.end() - 1))
        elif token[0] == "}" and unclosed:
            yield *unclosed.pop(), token.end()


def _parsed(text: str, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(text)
    except ValueError:
        return None
