"""Where each term occurs, and BM25 from this tenant's own statistics."""

import math
from dataclasses import dataclass, field

import numpy as np

from pawl.memory.index.columns import Column, run_starts, union

_K1, _B = 1.2, 0.5
#: Up to this many of the newest terms are scanned, which spares a sort after each write.
_UNSORTED = 200_000


def idf(holding: int, passages: int) -> float:
    """How much a term tells, if so many of the passages hold it."""
    return math.log(1 + (passages - holding + 0.5) / (holding + 0.5))


def saturated(counts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """BM25 without the idf. `lengths` are relative to the mean."""
    scores: np.ndarray = counts * (_K1 + 1) / (counts + _K1 * (1 - _B + _B * lengths))
    return scores


@dataclass
class Corpus:
    """The statistics of a whole store, as far as one question needs them."""

    passages: int
    terms: int
    #: How many passages hold a term or its variants, and how often one term follows another.
    holding: dict[tuple[int, ...], int] = field(default_factory=dict)
    pairs: dict[tuple[int, int], int] = field(default_factory=dict)


@dataclass(frozen=True)
class Match:
    """One term's occurrences."""

    term: int
    #: How many of the store's passages hold it.
    holding: int
    idf: float
    #: The passages that hold it, in order, each with its BM25 and the term's first place there.
    passages: np.ndarray
    scores: np.ndarray
    places: np.ndarray
    positions: np.ndarray


class Postings:
    """The inverted index: where each term occurs in the passages."""

    def __init__(self) -> None:
        #: Every passage's terms, one passage after another, and the passage of each.
        self._terms = Column(np.uint32)
        self._passages = Column(np.int32)
        self._starts = Column(np.int64)
        self._sizes = Column(np.int32)
        #: Each is a term in the high half and its position in the low half.
        self._sorted: np.ndarray = np.zeros(0, np.uint64)
        #: Set if these passages are only a part of the store.
        self.corpus: Corpus | None = None

    def __len__(self) -> int:
        return len(self._sizes)

    def extend(self, sizes: np.ndarray, terms: np.ndarray) -> None:
        self._starts.extend(len(self._terms) + np.cumsum(sizes, dtype=np.int64) - sizes)
        self._passages.extend(np.repeat(np.arange(len(sizes)) + len(self), sizes))
        self._sizes.extend(sizes)
        self._terms.extend(terms)

    def match(self, term: int, *variants: int) -> Match:
        """A term's occurrences. Those of its `variants` count as its own."""
        positions = self._positions(term)
        if variants:
            positions = union(positions, *map(self._positions, variants))
        holding = self._passages.values[positions]
        first = run_starts(holding)
        passages, counts = holding[first].astype(np.int64), np.diff(first, append=len(holding))
        corpus = self.corpus or Corpus(len(self), len(self._terms))
        many = corpus.holding.get((term, *variants), len(passages))
        weight = idf(many, corpus.passages)
        lengths = self._sizes.values[passages] * (corpus.passages / max(corpus.terms, 1))
        places = positions[first] - self._starts.values[passages]
        return Match(
            term, many, weight, passages, weight * saturated(counts, lengths), places, positions
        )

    def followed_by(self, match: Match, term: int) -> tuple[np.ndarray, int]:
        """The passages in which `term` comes right after the match, and how often it does."""
        after = match.positions[match.positions < len(self._terms) - 1] + 1
        after = after[self._terms.values[after] == term]
        passages = self._passages.values[after]
        passages = passages[passages == self._passages.values[after - 1]]
        in_all = self.corpus.pairs.get((match.term, term), 0) if self.corpus else 0
        return passages, max(len(passages), in_all)

    def _positions(self, term: int) -> np.ndarray:
        if len(self._terms) - len(self._sorted) > _UNSORTED:
            keys = self._terms.values.astype(np.uint64)
            keys <<= np.uint64(32)
            keys |= np.arange(len(keys), dtype=np.uint32)
            keys.sort()
            self._sorted = keys
        bounds = np.array([term << 32, term << 32 | 0xFFFFFFFF], np.uint64)
        start, end = np.searchsorted(self._sorted, bounds)
        done = len(self._sorted)
        newest = done + np.flatnonzero(self._terms.values[done:] == term)
        return np.concatenate([self._sorted[start:end].astype(np.uint32), newest])
