"""Finds where a config tree differs from a wanted value, and edits the file that holds each place."""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any

from clawtrio.config.editing.spans import KeyPath
from clawtrio.config.editing.splice import Entry, Splicer
from clawtrio.config.reader import parse
from clawtrio.config.tree import Node, Source, to_node


def step_towards(root: Node, wanted: Any) -> dict[str, str]:
    """New text by file name; nothing once the two agree.

    One step may not be enough: a container loses entries before it gains any, and removing a key
    can uncover the same key in an earlier include.
    """
    step = _Step()
    step.compare(root, wanted)
    return {source.name: splicer.result() for source, splicer in step.splicers.items()}


def text_holding(text: str, wanted: Any) -> str:
    """One file's text, edited to parse as `wanted`. Here `$include` is a key like any other."""
    while changed := step_towards(to_node(parse(source := Source("", text)), source), wanted):
        text = changed[""]
    return text


class _Step:
    """One round of edits, collected in a `Splicer` for each file."""

    def __init__(self) -> None:
        self.splicers: dict[Source, Splicer] = {}

    def compare(self, node: Node, wanted: Any) -> None:
        if isinstance(node.value, dict) and isinstance(wanted, dict):
            self._objects(node, wanted)
        elif isinstance(node.value, list) and isinstance(wanted, list):
            self._lists(node, wanted)
        elif isinstance(node.value, dict | list):
            self._replace(_entry_of(node), wanted)
        elif _differ(node.value, wanted):
            self._replace(node, wanted)

    def _objects(self, node: Node, wanted: dict[str, Any]) -> None:
        for key, child in node.value.items():
            if key in wanted:
                self.compare(child, wanted[key])
        if gone := [child for key, child in node.value.items() if key not in wanted]:
            self._remove(gone)
        elif new := [(key, value) for key, value in wanted.items() if key not in node.value]:
            self._splicer(node).insert(node.path, None, new)

    def _lists(self, node: Node, wanted: list[Any]) -> None:
        items: list[Node] = node.value
        values = node.plain()
        if _comparable(values) == _comparable(wanted):
            return
        gone: list[Node] = []
        new: dict[int, list[Entry]] = {}
        before, after = list(map(_identity, values)), list(map(_identity, wanted))
        for old, now in _aligned(before, after):
            for old_index, new_index in zip(old, now, strict=False):
                if before[old_index] != after[new_index] or _has_id(wanted[new_index]):
                    self.compare(items[old_index], wanted[new_index])
            gone += [items[index] for index in old[len(now) :]]
            if added := now[len(old) :]:
                new.setdefault(old.stop, []).extend((None, wanted[index]) for index in added)
        self._remove(gone)
        for position, entries in () if gone else new.items():
            if position == len(items):
                self._splicer(node).insert(node.path, None, entries)
            else:
                following = _entry_of(items[position])
                self._splicer(following).insert(following.path[:-1], int(following.path[-1]), entries)

    def _replace(self, node: Node, value: Any) -> None:
        self._splicer(node).replace(node.source.span_at[node.path], value)

    def _remove(self, nodes: Sequence[Node]) -> None:
        keys: dict[tuple[Splicer, KeyPath], set[str | int]] = defaultdict(set)
        for entry in map(_entry_of, nodes):
            keys[self._splicer(entry), entry.path[:-1]].add(entry.path[-1])
        for (splicer, container), gone in keys.items():
            splicer.remove(container, gone)

    def _splicer(self, node: Node) -> Splicer:
        if node.source not in self.splicers:
            self.splicers[node.source] = Splicer(node.source)
        return self.splicers[node.source]


def _entry_of(node: Node) -> Node:
    return node.included_by or node


def _differ(scalar: Any, wanted: Any) -> bool:
    return scalar != wanted if isinstance(scalar, str) else _comparable(scalar) != _comparable(wanted)


def _comparable(value: Any) -> Hashable:
    """A form of `value` to compare or hash. Unlike ==, it tells 1 from true, and NaN equals itself."""
    if isinstance(value, dict):
        return frozenset((key, _comparable(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


def _has_id(item: Any) -> bool:
    return isinstance(item, dict) and "id" in item


def _identity(item: Any) -> Hashable:
    return _comparable({"id": item["id"]} if _has_id(item) else item)


def _aligned(old: list[Hashable], new: list[Hashable]) -> list[tuple[range, range]]:
    """Stretches of the two lists that correspond. Common ends are matched first, in case of duplicates."""
    shorter = min(len(old), len(new))
    head = next((index for index in range(shorter) if old[index] != new[index]), shorter)
    tail = next((index for index in range(shorter - head) if old[~index] != new[~index]), shorter - head)
    old_end, new_end = len(old) - tail, len(new) - tail
    stretches = [(range(head), range(head))]
    old_at = new_at = head
    for old_index, new_index in _kept_in_order(old[head:old_end], new[head:new_end]):
        stretches.append((range(old_at, head + old_index), range(new_at, head + new_index)))
        old_at, new_at = head + old_index + 1, head + new_index + 1
        stretches.append((range(old_at - 1, old_at), range(new_at - 1, new_at)))
    stretches.append((range(old_at, old_end), range(new_at, new_end)))
    return [*stretches, (range(old_end, len(old)), range(new_end, len(new)))]


def _kept_in_order(old: list[Hashable], new: list[Hashable]) -> list[tuple[int, int]]:
    """The most items that both lists hold in the same order, by index. difflib takes quadratic time."""
    places: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, item in enumerate(new):
        places[item].append(index)
    # Duplicates whose number changed are left unmatched, since they cannot be told apart.
    sure = {item for item, count in Counter(old).items() if count == len(places[item])}
    old_index_of = {places[item].popleft(): index for index, item in enumerate(old) if item in sure}
    # The lowest index that ends a rising run of each length, and what comes before each index in its run.
    ends: list[int] = []
    previous: dict[int, int] = {}
    for index in old_index_of:
        length = bisect_left(ends, index)
        previous[index] = ends[length - 1] if length else -1
        ends[length : length + 1] = [index]
    kept, index = [], ends[-1] if ends else -1
    while index >= 0:
        kept.append((old_index_of[index], index))
        index = previous[index]
    return kept[::-1]
