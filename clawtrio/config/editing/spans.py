"""Where each key and value sits in JSON5 text. The text must already have parsed."""

import re
from collections.abc import Iterator

import msgspec
import pyjson5

KeyPath = tuple[str | int, ...]

COMMENT = r"//[^\n\r\u2028\u2029]*+|/\*.*?\*/"
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
COMMENT_OR_STRING = re.compile(f"{COMMENT}|{_STRING}", re.DOTALL)
_TOKEN = re.compile(rf"""{COMMENT}|({_STRING}|[{{}}\[\]]|[^\s\ufeff{{}}\[\],:"'/]++)""", re.DOTALL)


class Span(msgspec.Struct, frozen=True, gc=False):
    """Offsets in characters. `text[start:end]` is the value; `entry_start` is its key, if it has one."""

    path: KeyPath
    entry_start: int
    start: int
    end: int


def scan(text: str) -> list[Span]:
    """A span for every value, in the order in which they end. A repeated key gives its path twice."""
    tokens = (token for token in _TOKEN.finditer(text) if token[1])
    spans: list[Span] = []
    first = next(tokens)
    _scan_value(first, first.start(), (), tokens, spans)
    return spans


def count_keys(text: str) -> int:
    """Much cheaper than `scan`: a count above that of the parsed keys means that one is repeated."""
    return COMMENT_OR_STRING.sub("", text).count(":")


def has_comment(text: str) -> bool:
    return any(found[0].startswith("/") for found in COMMENT_OR_STRING.finditer(text))


def _key(token: str) -> str:
    if "\\" in token:
        return str(*pyjson5.decode(f"{{{token}:0}}"))
    return token[1:-1] if token[0] in "\"'" else token


def _scan_value(
    first: re.Match[str], entry_start: int, path: KeyPath, tokens: Iterator[re.Match[str]], spans: list[Span]
) -> None:
    last = first
    if first[0] == "{":
        while (last := next(tokens))[0] != "}":
            _scan_value(next(tokens), last.start(), (*path, _key(last[0])), tokens, spans)
    elif first[0] == "[":
        index = 0
        while (last := next(tokens))[0] != "]":
            _scan_value(last, last.start(), (*path, index), tokens, spans)
            index += 1
    spans.append(Span(path, entry_start, first.start(), last.end()))
