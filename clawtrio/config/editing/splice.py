"""Changes to JSON5 text that leave all other characters alone, and write in the file's own style."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import pyjson5

from clawtrio.config.editing.spans import COMMENT, KeyPath, Span
from clawtrio.config.tree import Source
from clawtrio.jsonio import dumps

# A key, or None in a list, and its value.
Entry = tuple[str | None, Any]

_WIDTH = 100
_COMMA = re.compile(rf"(?:[\s\ufeff]|(?>{COMMENT}))*+,", re.DOTALL)
_REST_OF_LINE = re.compile(rf"(?:[ \t]|(?>{COMMENT}))*+(?=[\r\n])", re.DOTALL)
_BLANK_REST = re.compile(r"[ \t]*+(\r\n?|\n)?")
_INDENT = re.compile(r"[ \t]*")


class Splicer:
    """Collects changes to one text. A container takes either one `remove` or some `insert`s."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._text = text = source.text
        self._splices: list[tuple[int, int, str]] = []
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r"""(?m)^([ \t]+)["'\w$]""", text)
        self._step = indented[1] if indented else "  "
        # Plain JSON stays plain JSON, for the tools that read nothing else.
        first_key = next((span for span in source.spans if span.entry_start != span.start), None)
        self._strict = first_key is not None and text[first_key.entry_start] == '"'

    def result(self) -> str:
        parts, position = [], 0
        for start, end, text in sorted(self._splices, key=lambda splice: splice[:2]):
            parts += [self._text[position:start], text]
            position = max(position, end)
        return "".join(parts) + self._text[position:]

    def replace(self, span: Span, value: Any) -> None:
        self._splices.append((span.start, span.end, self._render(value, self._indent_at(span.entry_start))))

    def remove(self, container: KeyPath, keys: Collection[str | int]) -> None:
        children = self._children(container)
        for child in children:
            if child.path[-1] in keys:
                self._cut(child)
        kept = [child for child in children if child.path[-1] not in keys]
        if kept and not self._comma_after(children[-1]) and (comma := self._comma_after(kept[-1])):
            self._splices.append((comma - 1, comma, ""))

    def insert(self, container: KeyPath, position: int | None, entries: Sequence[Entry]) -> None:
        """Put `entries` before the child at `position`, or last."""
        span, children = self._source.span_at[container], self._children(container)
        if not children:
            self._fill(span, entries)
            return
        position = len(children) if position is None else position
        previous = children[position - 1] if position else None
        comma = self._comma_after(previous) if previous else span.start + 1
        neighbour = previous or children[0]
        indent = self._indent_at(neighbour.entry_start)
        written = [self._entry(entry, indent) for entry in entries]
        line_end = _REST_OF_LINE.match(self._text, comma or neighbour.end)
        if line_end and self._starts_line(children[0].entry_start):
            if not comma:
                self._add(neighbour.end, ",")
            lines = ",".join(self._newline + indent + entry for entry in written)
            self._add(line_end.end(), lines + ("," if comma else ""))
        elif previous:
            self._add(previous.end, "".join(f", {entry}" for entry in written))
        else:
            self._add(neighbour.entry_start, "".join(f"{entry}, " for entry in written))

    def _fill(self, span: Span, entries: Sequence[Entry]) -> None:
        inside = self._text[span.start + 1 : span.end - 1]
        indent = self._indent_at(span.start)
        if span.path and not inside.strip():
            is_list = self._text[span.start] == "["
            self.replace(span, [value for _, value in entries] if is_list else dict(entries))
            return
        closing = "" if inside[:1] in ("\r", "\n") else self._newline
        self._add(span.start + 1, self._lines(entries, indent) + (closing and closing + indent))

    def _cut(self, child: Span) -> None:
        start, end = child.entry_start, child.end
        if comma := self._comma_after(child):
            if self._text[end : comma - 1].strip():
                self._splices.append((comma - 1, comma, ""))
            else:
                end = comma
        rest = _BLANK_REST.match(self._text, end)
        assert rest
        if rest[1] and self._starts_line(start):
            start, end = self._line_start(start), rest.end()
        elif comma and not rest[1]:
            end = rest.end()
        else:
            while self._text[start - 1] == " ":
                start -= 1
        self._splices.append((start, end, ""))

    def _add(self, offset: int, text: str) -> None:
        self._splices.append((offset, offset, text))

    @cached_property
    def _by_parent(self) -> Mapping[KeyPath, list[Span]]:
        found = defaultdict(list)
        for span in self._source.spans[:-1]:
            found[span.path[:-1]].append(span)
        return found

    def _children(self, container: KeyPath) -> list[Span]:
        # Under a repeated key, only the last container counts.
        start = self._source.span_at[container].start
        return [span for span in self._by_parent[container] if span.start > start]

    def _comma_after(self, span: Span) -> int | None:
        comma = _COMMA.match(self._text, span.end)
        return comma.end() if comma else None

    def _line_start(self, offset: int) -> int:
        return offset - self._source.position(offset)[1] + 1

    def _indent_at(self, offset: int) -> str:
        indent = _INDENT.match(self._text, self._line_start(offset))
        assert indent
        return indent[0]

    def _starts_line(self, offset: int) -> bool:
        return self._line_start(offset) + len(self._indent_at(offset)) == offset

    def _render(self, value: Any, indent: str) -> str:
        if isinstance(value, float) and not math.isfinite(value):
            return pyjson5.encode(value)  # JSON5 has NaN and Infinity, which JSON would write as null.
        if not value or not isinstance(value, dict | list):
            return dumps(value, ascii_only=not (isinstance(value, str) and value.isprintable())).decode()
        entries: list[Entry]
        if isinstance(value, dict):
            opening, closing, entries, space = "{", "}", list(value.items()), " "
        else:
            opening, closing, entries, space = "[", "]", [(None, item) for item in value], ""
        inner = indent + self._step
        written = [self._entry(entry, inner) for entry in entries]
        line = f"{opening}{space}{', '.join(written)}{space}{closing}"
        if len(indent + line) <= _WIDTH and "\n" not in line:
            return line
        return f"{opening}{self._joined(written, inner)}{self._newline}{indent}{closing}"

    def _lines(self, entries: Sequence[Entry], indent: str) -> str:
        inner = indent + self._step
        return self._joined([self._entry(entry, inner) for entry in entries], inner)

    def _joined(self, written: Sequence[str], indent: str) -> str:
        return ",".join(self._newline + indent + entry for entry in written) + ("" if self._strict else ",")

    def _entry(self, entry: Entry, indent: str) -> str:
        key, value = entry
        if key is None:
            return self._render(value, indent)
        bare = not self._strict and re.fullmatch(r"[A-Za-z_$][A-Za-z0-9_$]*", key)
        return f"{key if bare else self._render(key, '')}: {self._render(value, indent)}"
