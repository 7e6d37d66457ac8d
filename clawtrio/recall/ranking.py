"""Orders the passages of a seat's indexes for one query. It blocks.

A passage scores BM25 for the query's terms, with each term weighed over all the indexes together. With
embeddings, its likeness to the query is added. It then gets a share of its better neighbour's score, since
an answer follows its question and seldom repeats the words. `excerpts.py` cuts the results from the best.
"""

import heapq
import math
from collections.abc import Collection, Sequence
from datetime import datetime, time, timedelta, tzinfo
from itertools import islice

import msgspec

from clawtrio.recall import vectors
from clawtrio.recall.excerpts import Line, excerpts, lines_of
from clawtrio.recall.index import SOURCE_SHIFT, Index, listed
from clawtrio.recall.periods import Period
from clawtrio.recall.results import Result
from clawtrio.recall.terms import Term, relatives

# How many passages of each index get an exact score.
_CANDIDATES = 150
_NEIGHBOUR_SHARE = 0.5
_LIKENESS_SHARE = 1
# What the matches in a line count for, beside the score of its passage.
_LINE_WEIGHT = 2
_PLACE_OF_CLOSEST = 3
# A word in this share of a large index's passages brings no candidates of its own, and only ranks others'.
_COMMON_SHARE = 1 / 8
_MIN_COMMON = 1000

Scores = dict[int, float]


class Query(msgspec.Struct, frozen=True):
    terms: list[Term]
    period: Period | None
    zone: tzinfo | None
    limit: int
    embedding: Sequence[float] | None = None
    # The one entry of `memorySearch.sources` to search. None for all.
    source: str | None = None


class _Match(msgspec.Struct, frozen=True):
    """What one index has of one term."""

    # How many passages have each spelling.
    counts: dict[str, int]
    # What the match in each passage counts for: 1 for the word itself. Empty for a common word.
    shares: Scores
    # The words that are akin to it, by what they count for.
    relatives: dict[float, list[str]]


class Searched:
    """One index during one search."""

    def __init__(self, index: Index, prefix: str, left_out: Collection[int], unanswered: range) -> None:
        """No passage of a source in `left_out`, and none in `unanswered`, is a result."""
        self.index, self.prefix = index, prefix
        self._left_out, self._unanswered = left_out, unanswered
        self.total = index.one("SELECT count(*) FROM passages")
        self.in_period: set[int] = set()
        # None where every day counts.
        self.allowed: set[int] | None = None
        self.matches: list[_Match] = []
        self.scores: Scores = {}

    def is_allowed(self, row: int) -> bool:
        is_hidden = row in self._unanswered or row >> SOURCE_SHIFT in self._left_out
        return not is_hidden and (self.allowed is None or row in self.allowed)

    def match(self, terms: Sequence[Term], *, has_period: bool) -> None:
        vocabulary = self.index.vocabulary()
        counts = [{word: self.index.count([word]) for word in term.spellings} for term in terms]
        totals = [sum(each.values()) for each in counts]
        most = max(self.total * _COMMON_SHARE, _MIN_COMMON, min(filter(None, totals), default=0))
        for term, count, total in zip(terms, counts, totals, strict=True):
            shares: Scores = {}
            akin = {}
            if total <= most or has_period:
                for share, words in sorted(relatives(term, vocabulary, is_unknown=not total).items()):
                    if len(rows := self.index.matching(words)) <= most:
                        shares |= dict.fromkeys(rows, share)
                        akin[share] = words
                shares |= dict.fromkeys(self.index.matching(term.spellings) if total else (), 1)
            self.matches.append(_Match(count, shares, akin))

    def find_period(self, period: Period, zone: tzinfo | None) -> None:
        for first, last in period.spans:
            start, end = (
                datetime.combine(day, time(), zone).timestamp() for day in (first, last + timedelta(1))
            )
            self.in_period.update(
                self.index.ids(
                    "SELECT id FROM passages WHERE day IS NULL AND at >= ? AND at < ?", start, end
                ),
                self.index.ids(
                    "SELECT id FROM passages WHERE day BETWEEN ? AND ?", first.toordinal(), last.toordinal()
                ),
            )

    def has_match_in_period(self) -> bool:
        return any(
            self.is_allowed(row) for each in self.matches for row in self.in_period & each.shares.keys()
        )

    def narrow(self, period: Period) -> None:
        """A note with no date holds at all times."""
        undated = self.index.ids("SELECT id FROM passages WHERE day = 0")
        self.allowed = self.in_period.union(
            undated, self.index.matching([period.word]) if period.word else ()
        )

    def score(self, weights: Sequence[tuple[float, float]], period_weight: float) -> None:
        """`weights` has, for each term, that of the word itself and that of its relatives."""
        rough: Scores = {}
        for (own, related), match in zip(weights, self.matches, strict=True):
            for row, share in match.shares.items():
                rough[row] = rough.get(row, 0) + (own if share == 1 else share * related)
        for row in self.in_period & rough.keys():
            rough[row] += period_weight
        rows = rough if self.allowed is None else self.allowed & rough.keys()
        best = islice(filter(self.is_allowed, sorted(rows, key=rough.__getitem__, reverse=True)), _CANDIDATES)
        self.scores = {row: rough[row] for each in best for row in (each - 1, each, each + 1) if row in rough}
        for (own, _), match in zip(weights, self.matches, strict=True):
            strengths: Scores = {}
            for word, count in match.counts.items():
                # A word that most of a large index has costs most here, and counts least.
                if self.scores and 0 < count <= max(self.total / 2, _MIN_COMMON):
                    strengths = self.index.strengths(word, self.scores, count, self.total) | strengths
            for row, strength in strengths.items():
                self.scores[row] += own * (strength - (row in match.shares))
        self.scores = {row: score for row, score in self.scores.items() if self.is_allowed(row)}

    def best_lines(self, limit: int, weights: Sequence[tuple[float, float]]) -> list[Line]:
        get = self.scores.get
        rows = filter(self.is_allowed, {row + step for row in self.scores for step in (-1, 0, 1)})
        final = {row: get(row, 0) + _NEIGHBOUR_SHARE * max(get(row - 1, 0), get(row + 1, 0)) for row in rows}
        best = heapq.nlargest(2 * limit + 20, final, key=lambda row: (final[row], row))
        terms = [
            [(own, list(match.counts)), *((share * related, w) for share, w in match.relatives.items())]
            for (own, related), match in zip(weights, self.matches, strict=True)
        ]
        return lines_of(self.index, self.prefix, {row: final[row] for row in best}, terms)


def rank(indexes: Sequence[Searched], query: Query) -> tuple[list[Result], bool]:
    """The best results, and whether they were narrowed to the query's period."""
    period, is_narrowed = query.period, False
    total = sum(each.total for each in indexes)
    for each in indexes:
        each.match(query.terms, has_period=bool(period))
        if period:
            each.find_period(period, query.zone)
    in_period = sum(len(each.in_period) for each in indexes)
    if period and period.force != "hint":
        has_any = in_period and (query.embedding or not query.terms)
        if is_narrowed := bool(
            period.force == "given" or has_any or any(e.has_match_in_period() for e in indexes)
        ):
            for each in indexes:
                each.narrow(period)
    weights = []
    for number, term in enumerate(query.terms):
        matches = [each.matches[number] for each in indexes]
        own = sum(max(each.counts.values()) for each in matches)
        related = max(own, sum(len(each.shares) for each in matches))
        weights.append((term.weight * _rarity(own, total), term.weight * _rarity(related, total)))
    for each in indexes:
        each.score(weights, _rarity(in_period, total))
    closest = None
    if query.embedding and query.terms:
        closest = _add_likeness(indexes, query.embedding)
    elif is_narrowed and not query.terms:
        for each in indexes:
            newest = (
                f"SELECT id FROM passages WHERE id IN ({listed(filter(each.is_allowed, each.in_period))})"
            )
            each.scores = dict.fromkeys(each.index.ids(f"{newest} ORDER BY at DESC LIMIT ?", query.limit), 0)
            each.allowed = set(each.scores)
    weights = [(_LINE_WEIGHT * own, _LINE_WEIGHT * related) for own, related in weights]
    lines = [each.best_lines(query.limit, weights) for each in indexes]
    results = list(islice(excerpts(lines, query.zone), query.limit))
    # The most alike passage may share no word with the query, and must not be crowded out for that.
    if closest and query.limit >= _PLACE_OF_CLOSEST:
        index, row = closest
        alike = next(excerpts([lines_of(index.index, index.prefix, {row: 1}, ())], query.zone))
        if not any(_overlap(alike, each) for each in results[:_PLACE_OF_CLOSEST]):
            alike = next((each for each in results if _overlap(alike, each)), alike)
            results = [each for each in results if each is not alike]
            results.insert(_PLACE_OF_CLOSEST - 1, alike)
    return results[: query.limit], is_narrowed


def _overlap(one: Result, other: Result) -> bool:
    return one.path == other.path and one.start_line <= other.end_line and other.start_line <= one.end_line


def _rarity(matches: int, total: int) -> float:
    return math.log(1 + (total - matches + 0.5) / (matches + 0.5))


def _add_likeness(indexes: Sequence[Searched], embedding: Sequence[float]) -> tuple[Searched, int] | None:
    """The greatest likeness adds its share of the best score, and average likeness nothing.

    Returns the most alike passage.
    """
    found = [vectors.nearest(each.index, embedding, each.scores, each.is_allowed) for each in indexes]
    sample = [cosine for _, cosines in found for cosine in cosines]
    if not (nearest := [cosine for cosines, _ in found for cosine in cosines.values()]) or not sample:
        return None
    greatest = max(nearest)
    average = min(sum(sample) / len(sample), greatest - 0.01)
    spread = greatest - average
    best = max((score for each in indexes for score in each.scores.values()), default=1)
    closest = None
    for each, (cosines, _) in zip(indexes, found, strict=True):
        scores = each.scores
        # A passage that has no embedding is taken to be as alike as its keywords suggest.
        scores |= {row: scores[row] * (1 + _LIKENESS_SHARE) for row in scores.keys() - cosines.keys()}
        for row, cosine in cosines.items():
            if cosine > average:
                scores[row] = scores.get(row, 0) + best * _LIKENESS_SHARE * (cosine - average) / spread
            if cosine == greatest:
                closest = each, row
    return closest
