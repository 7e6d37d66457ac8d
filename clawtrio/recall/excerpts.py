"""Cuts the results out of the best passages. It blocks.

Passages end wherever they are full, often between a question and its answer. So each line of the best ones
gets a value, and a result is the run of lines around the most valuable one that is not yet in a result.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import pairwise

import msgspec

from clawtrio.recall.index import SOURCE_SHIFT, Index, listed, scratch_words
from clawtrio.recall.results import Result
from clawtrio.recall.text import Said, messages_in, searched_form

# A longer line or message is a result by itself.
EXCERPT_CHARACTERS = 680
# What a match counts for in the lines around its own, by their distance. An answer follows its question.
_REACH = {0: 1, 1: 0.8, 2: 0.5, -1: 0.5}
# A line whose value is lower by this share of the best is e times less worth its room.
_FALL_OFF = 0.15

# For one term of the query: sets of words, each with what a match of it adds to a line's value.
Matches = Sequence[tuple[float, Sequence[str]]]


class Line(msgspec.Struct, gc=False):
    """A line of a note or a document, or a message."""

    said: Said
    passage: int
    path: str
    day: int | None
    value: float
    # Lines are next to each other in their file exactly if their places are. Places are unique in an index.
    place: int


def lines_of(index: Index, prefix: str, scores: Mapping[int, float], terms: Sequence[Matches]) -> list[Line]:
    """The lines of these passages. Each has its passage's score, and more for the matches in and near it."""
    rows = index.db.execute(
        "SELECT p.id, path, first, at, day, layout, heading, text FROM passages p"
        f" JOIN sources s ON s.id = p.id >> {SOURCE_SHIFT} WHERE p.id IN ({listed(scores)}) ORDER BY p.id"
    )
    lines: dict[int, Line] = {}
    forms, place, previous = [], 0, 0
    for row, path, first, at, day, layout, heading, text in rows:
        place += 0 if row == previous + 1 else len(_REACH)
        for said in messages_in(first, at, layout, text):
            place, previous = place + 1, row
            lines[place] = Line(said, row, prefix + path, day, scores[row], place)
            forms.append((place, searched_form(heading, said.text)))
    with scratch_words(forms) as search:
        for matches in terms:
            gains: dict[int, float] = {}
            for weight, words in matches:
                found = search(words)
                for distance, share in _REACH.items():
                    gain = weight * share
                    gains |= {at + distance: gain for at in found if gains.get(at + distance, 0) < gain}
            for place in gains.keys() & lines.keys():
                lines[place].value += gains[place]
    return list(lines.values())


def excerpts(indexes: Sequence[Sequence[Line]], zone: tzinfo | None) -> Iterator[Result]:
    """The best first, and of equal ones the newest. No line is in two."""
    ranked: list[tuple[Line, dict[int, Line]]] = []
    for lines in indexes:
        unused = {line.place: line for line in lines}
        ranked += [(line, unused) for line in lines]
    ranked.sort(key=lambda e: (round(e[0].value, 6), _when(e[0], zone).timestamp()), reverse=True)
    for line, unused in ranked:
        if line.place in unused:
            run = _best_run(line, unused, ranked[0][0].value or 1)
            for each in run:
                del unused[each.place]
            yield _result(run, zone)


def _best_run(line: Line, unused: Mapping[int, Line], best: float) -> list[Line]:
    """Of the runs that hold this line and fit, the one that is worth most."""
    runs = []
    for start in range(line.place, 0, -1):
        run, size, place = list[Line](), 0, start
        while each := unused.get(place):
            size += len(each.said.text) + (len(_between(run[-1], each)) if run else 0)
            if run and size > EXCERPT_CHARACTERS:
                break
            run, place = [*run, each], place + 1
        if place <= line.place:
            break
        runs.append(run)
    return max(runs, key=lambda run: math.fsum(math.exp(e.value / best / _FALL_OFF) for e in run))


def _between(before: Line, after: Line) -> str:
    """A note keeps its empty lines, so that its lines can be counted."""
    return "\n" * (1 if after.said.speaker else max(after.said.line - before.said.line, 1))


def _result(run: Sequence[Line], zone: tzinfo | None) -> Result:
    first, when = run[0], _when(run[0], zone)
    text = first.said.text + "".join([_between(a, b) + b.said.text for a, b in pairwise(run)])
    speakers = list(dict.fromkeys(each.said.speaker for each in run if each.said.speaker))
    shown = f"{when:%Y-%m-%d %H:%M}" if speakers else f"{when:%Y-%m-%d}"
    return Result(first.path, first.said.line, run[-1].said.line, text, shown, speakers)


def _when(line: Line, zone: tzinfo | None) -> datetime:
    return datetime.fromordinal(line.day) if line.day else datetime.fromtimestamp(line.said.at, zone)
