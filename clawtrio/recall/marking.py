"""Shows which words of a text a query matches, by the rules of the index. It blocks."""

import re
from collections.abc import Sequence

from clawtrio.recall.index import scratch_words
from clawtrio.recall.terms import relatives, terms_of
from clawtrio.recall.text import fold, searched_form

# A text in pieces. Those at odd positions are the words that match.
Marked = list[str]

_WORD = re.compile(r"([^\W_]+)")
_CHARS_BEFORE = 60


def mark_all(query: str, texts: Sequence[str]) -> list[Marked | None]:
    """None for a text that lacks one of the query's words, in all its forms."""
    pieces = [_WORD.split(text) for text in texts]
    words = list({word for each in pieces for word in each[1::2]})
    vocabulary = "\n" + "".join([f"{each}\n" for each in sorted(set(map(fold, words)))])
    matches = []
    with scratch_words((row, searched_form("", word)) for row, word in enumerate(words)) as search:
        for term in (each for each in terms_of(query) if each.weight == 1):
            is_unknown = not any(f"\n{each}\n" in vocabulary for each in term.spellings)
            akin = (w for each in relatives(term, vocabulary, is_unknown=is_unknown).values() for w in each)
            matches.append({words[row] for row in search([*term.spellings, *akin])})
    matching = set[str]().union(*matches)
    return [
        _joined(each, matching) if matches and all(not m.isdisjoint(each) for m in matches) else None
        for each in pieces
    ]


def shortened(marked: Marked, max_chars: int) -> Marked:
    """From shortly before the first match."""
    first, *rest = marked
    kept = [first if len(first) <= _CHARS_BEFORE else f"…{first[-_CHARS_BEFORE:]}"]
    for piece in rest:
        if len(piece) > (room := max_chars - sum(map(len, kept))):
            return [*kept, f"{piece[:room]}…"]
        kept.append(piece)
    return kept


def _joined(pieces: list[str], matching: set[str]) -> Marked:
    marked, start = [], 0
    for at, piece in enumerate(pieces):
        if piece in matching:
            marked += ["".join(pieces[start:at]), piece]
            start = at + 1
    return [*marked, "".join(pieces[start:])]
