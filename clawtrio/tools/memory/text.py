"""How notes are cut into passages, and how they and queries are normalised for the index."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator

from clawtrio.files import decode_text

PASSAGE_CHARACTERS = 700
# Lets a word on the cut through a long line be found whole.
_OVERLAP = 60
_MAX_TERMS = 100
_STEM_LETTERS = 6
_UMLAUTS = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue"})


@functools.cache
def _unspaced() -> re.Pattern[str]:
    """Kana, Han and Hangul, where spaces do not mark off words. Slow to compile, so not at import."""
    return re.compile("([\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]+)")


def note_lines(content: bytes) -> list[str]:
    text = decode_text(content, "replace").replace("\r\n", "\n")
    return text.removesuffix("\n").split("\n")


def passages(lines: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """First line, last line and text. A heading starts a passage, unless it follows only headings."""
    first, last, pending, has_body = 0, 0, "", False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        heading = line.startswith("#")
        if pending and (
            (heading and has_body) or len(pending) + number - last + len(line) > PASSAGE_CHARACTERS
        ):
            yield first, last, pending
            pending, has_body = "", False
        if len(line) > PASSAGE_CHARACTERS:
            for start in range(0, len(line) - _OVERLAP, PASSAGE_CHARACTERS - _OVERLAP):
                yield number, number, line[start : start + PASSAGE_CHARACTERS]
            continue
        first, pending = (first, pending + "\n" * (number - last) + line) if pending else (number, line)
        last, has_body = number, has_body or not heading
    if pending:
        yield first, last, pending


def fold(text: str) -> str:
    """Without letter case or accents: "Straße" is "strasse", "Tür" is "tur"."""
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).replace("\0", " ")


def spaced(text: str) -> str:
    """Makes each Chinese, Japanese or Korean character a word, so that any run of them is a phrase."""
    return _unspaced().sub(lambda run: f" {' '.join(run[0])} ", text)


def search_terms(query: str) -> list[str]:
    """Folded terms that hold only letters, digits and marks, and so no query syntax."""
    letters = (each if unicodedata.category(each)[0] in "LMN" else " " for each in query)
    terms: list[str] = []
    for piece in _unspaced().sub(r" \1 ", unicodedata.normalize("NFKC", "".join(letters))).casefold().split():
        if _unspaced().match(piece):
            terms += (piece[start : start + 2] for start in range(max(len(piece) - 1, 1)))
            continue
        terms += (fold(piece), fold(piece.translate(_UMLAUTS)))
        if len(plain := re.sub("(?<=[aou])e(?=.)", "", fold(piece))) > 2:
            terms.append(plain)
    return list(dict.fromkeys(filter(None, terms)))[:_MAX_TERMS]


def word_ends(terms: Iterable[str]) -> list[str]:
    """For a second try: the ends of "Zahnarzttermin" find "Termin beim Zahnarzt"."""
    long = (term for term in terms if len(term) > _STEM_LETTERS + 2 and term.isalpha())
    return [end for term in long for end in (term[:_STEM_LETTERS], term[-_STEM_LETTERS:])]
