"""Reads a JSON5 file and those it includes into one tree."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyjson5

from clawtrio.config.editing.spans import KeyPath, count_keys
from clawtrio.config.tree import ConfigError, Node, Report, Source, to_node
from clawtrio.files import decode_text

MAX_BYTES = 8 * 2**20
MAX_NESTING = 64
MAX_INCLUDE_DEPTH = 10
MAX_FILES = 256

INCLUDE = "$include"


class Reader:
    """Reads one config, and records the files that it opened and their texts."""

    def __init__(self, report: Report, drafts: Mapping[Path, str] = {}) -> None:
        """`drafts` is text to take in place of what those files hold."""
        self.files: list[Path] = []
        self.texts: dict[Path, str] = {}
        self._drafts = drafts
        self._report = report
        self._bytes_left = MAX_BYTES

    def read(self, file: Path) -> Node:
        try:
            return self._read(file, (), ())
        except OSError as error:
            raise ConfigError(
                f"{file}: cannot be read ({error.strerror}). Check the path and its permissions."
            ) from None

    def _read(self, file: Path, path: KeyPath, includers: tuple[Path, ...]) -> Node:
        source = Source(str(file), self._text(file))
        self.texts[file] = source.text
        data = parse(source, MAX_NESTING - len(path))
        node = to_node(data, source)
        if count_keys(source.text) != _count_parsed_keys(data):
            self._warn_of_repeats(source, path)
        return self._expand(node, path, (*includers, file)) if INCLUDE in source.text else node

    def _text(self, file: Path) -> str:
        self.files.append(file)
        if file in self._drafts:
            content = self._drafts[file].encode(errors="surrogatepass")
        else:
            with file.open("rb") as stream:
                content = stream.read(self._bytes_left + 1)
        self._bytes_left -= len(content)
        if self._bytes_left < 0:
            raise ConfigError(f"{file}: a config and its includes may hold {MAX_BYTES >> 20} MiB at most.")
        try:
            return decode_text(content)
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise ConfigError(f"{file}:{line}: is not UTF-8 text. Save the file as UTF-8.") from None

    def _warn_of_repeats(self, source: Source, path: KeyPath) -> None:
        seen: set[KeyPath] = set()
        repeated: dict[KeyPath, None] = {}
        for span in source.spans:
            if span.path in seen:
                repeated[span.path] = None
            seen.add(span.path)
        for inner in repeated:
            if not any(inner[:length] in repeated for length in range(len(inner))):
                message = "is written more than once, and only this last one counts. Merge them."
                self._report.warn(Node(None, source, inner), path + inner, message)

    def _expand(self, node: Node, path: KeyPath, chain: tuple[Path, ...]) -> Node:
        if isinstance(node.value, list):
            return node.holding([self._expand(item, (*path, i), chain) for i, item in enumerate(node.value)])
        if not isinstance(node.value, dict):
            return node
        siblings = node.holding(
            {k: self._expand(item, (*path, k), chain) for k, item in node.value.items() if k != INCLUDE}
        )
        if INCLUDE not in node.value:
            return siblings
        directive: Node = node.value[INCLUDE]
        names = directive.value if isinstance(directive.value, list) else [directive]
        merged = node.holding({})
        for name in names:
            merged = _merge(merged, self._include(name, path, chain))
        if not siblings.value:
            return Node(merged.value, merged.source, merged.path, included_by=node)
        if not isinstance(merged.value, dict):
            self._report.error(directive, (*path, INCLUDE), "has keys beside it, so it must name an object.")
        return _merge(merged, siblings)

    def _include(self, name: Node, path: KeyPath, chain: tuple[Path, ...]) -> Node:
        if not isinstance(name.value, str) or "\0" in name.value:
            problem = "must be a file name, or a list of them."
        elif os.path.realpath(file := chain[-1].parent / name.value) in map(os.path.realpath, chain):
            problem = f"{file} includes itself. Remove one $include of the circle."
        elif len(chain) > MAX_INCLUDE_DEPTH:
            problem = f"includes may nest {MAX_INCLUDE_DEPTH} deep at most."
        elif len(self.files) >= MAX_FILES:
            problem = f"a config may consist of {MAX_FILES} files at most."
        else:
            try:
                return self._read(file, path, chain)
            except OSError as error:
                problem = f"cannot read {file} ({error.strerror}). The name is relative to this file."
        self._report.error(name, (*path, INCLUDE), problem)
        raise ConfigError(*self._report.errors)


def _merge(earlier: Node, later: Node) -> Node:
    if isinstance(earlier.value, list) and isinstance(later.value, list):
        return later.holding(earlier.value + later.value)
    if isinstance(earlier.value, dict) and isinstance(later.value, dict):
        merged = dict(earlier.value)
        for key, node in later.value.items():
            merged[key] = _merge(merged[key], node) if key in merged else node
        return later.holding(merged)
    return later


def _count_parsed_keys(data: Any) -> int:
    if isinstance(data, dict):
        return len(data) + sum(map(_count_parsed_keys, data.values()))
    return sum(map(_count_parsed_keys, data)) if isinstance(data, list) else 0


def parse(source: Source, max_nesting: int = MAX_NESTING) -> Any:
    try:
        return pyjson5.decode(source.text, maxdepth=max_nesting)
    except pyjson5.Json5DecoderException as error:
        # The exception carries all that was parsed so far, secrets included: only its message is used.
        message = str(error.message)
    near = re.search(r"near (\d+)", message)
    # The parser has read the character that it objects to, unless that follows the end.
    offset = max(int(near[1]) - ("Extra data" not in message), 0) if near else 0
    line, column = source.position(offset)
    raise ConfigError(f"{source.name}:{line}: column {column}: {_explain(message, source.text[offset:])}")


def _explain(message: str, rest: str) -> str:
    if "nesting" in message:
        return f"values may nest {MAX_NESTING} deep at most."
    if "No JSON data" in message:
        return "the file is empty. Write {} for a config with no settings."
    if "Extra data" in message:
        return "text follows the end of the config. Look for one } too many."
    if unclosed := re.search(r"Unclosed b'(string|comment|object|array)'", message):
        return f"the {unclosed[1]} that starts here is never closed."
    if rest.startswith(tuple("“”„‘’")):
        return 'this is a typographic quote. Use a plain ".'
    if rest.startswith("```"):
        return "this is a Markdown fence. Remove the lines with ```."
    if "comma" in message:
        return "a comma or a closing bracket is missing before this, or a value lacks its quotes."
    if "hexadecimal" in message:
        return "this is not a valid escape. Write a backslash as \\\\."
    if "IdentifierStart" in message or "colon" in message:
        return "a key and a colon are expected. Put a key that is not a plain word in quotes."
    return "this is not valid JSON5. Text needs quotes around it, on one line."
