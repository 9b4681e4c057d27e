"""A question against every memory, by words and by meaning, as cheaply as that can be done."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from pawl.encoders.encoder import Encoder
from pawl.memory.index.columns import largest, run_starts, union
from pawl.memory.index.index import Index
from pawl.memory.index.vectors import FAR, Vectors
from pawl.memory.search.question import Question
from pawl.memory.text.terms import term_ids

_MAX_TERMS, _MAX_WORDS = 48, 16
#: How many passages are scored in full after the scan of signs.
SHORTLIST = 1000
#: The share of the signs that one unit of prior is worth in that scan.
SIGNS_PER_PRIOR = 1 / 24
#: A cosine is measured from that of the memory with this rank, which is about the level of noise.
_NOISE_RANK = 30
_MIN_SPREAD = 0.15
LOWEST_CLOSENESS = -1.5


@dataclass(frozen=True)
class QueryVector:
    """A question as vectors."""

    whole: np.ndarray
    #: Each word alone, by its term. A note may say "Postgres" where the question says "database".
    words: dict[str, np.ndarray]
    #: The encoder's cosine for unrelated texts.
    floor: float

    @classmethod
    def of(cls, question: Question, encoder: Encoder, *, by_word: bool) -> "QueryVector":
        spelled = dict(islice(question.spellings.items(), _MAX_WORDS)) if by_word else {}
        lower = [word.lower() for word in spelled.values()]
        whole, words = encoder.query_and_words(question.voiced, lower)
        return cls(whole, dict(zip(spelled, words, strict=True)), encoder.floor)

    def cosines(self, vectors: np.ndarray, term: str | None = None) -> np.ndarray:
        """0 for unrelated texts, whatever the encoder."""
        # `@` would wake BLAS's threads, which then spin for longer than the search takes.
        raw: np.ndarray = np.vecdot(vectors, self.words[term] if term else self.whole)
        return (raw - self.floor) / (1 - self.floor)


def forms_of(question: Question, *, has_notes: bool) -> dict[str, tuple[int, ...]]:
    """The terms to look for, each with its number and those of its variants."""
    # In a conversation it is the others who say a person's name, so it counts only in notes.
    return {
        term: tuple(term_ids([term, *sorted(question.variants.get(term, ()))]))
        for term in question.terms
        if has_notes or term not in question.name_terms
    }


def worthiest(holding: dict[str, int]) -> list[str]:
    """The terms that a search has time for, given how many passages hold each. The rare lead."""
    return sorted(holding, key=lambda term: holding[term] or math.inf)[:_MAX_TERMS]


class WordMatch:
    """The BM25 match of a question's terms against every passage."""

    def __init__(self, index: Index, question: Question) -> None:
        self._index = index
        self._ids = term_ids(question.terms)
        forms = forms_of(question, has_notes=index.has_notes)
        matches = {term: index.postings.match(*ids) for term, ids in forms.items()}
        self.terms = worthiest({term: match.holding for term, match in matches.items()})
        self._matches = {matches[term].term: matches[term] for term in self.terms}
        self.idf = np.array([matches[term].idf for term in self.terms])
        self.of_passages = np.zeros(len(index.postings), np.float32)
        #: For each term, the row of each passage that holds it, and its place in that passage.
        self._occurrences: list[tuple[np.ndarray, np.ndarray]] = []
        for term in self.terms:
            match = matches[term]
            rows = index.owner.values[match.passages]
            counts = index.is_note.values[rows] if term in question.name_terms else np.s_[:]
            self.of_passages[match.passages[counts]] += match.scores[counts]
            self._occurrences.append((rows[counts], match.places[counts]))
        self.found = np.array([len(rows) > 0 for rows, _ in self._occurrences], bool)

    def best_rows(self, allowed: np.ndarray, many: int) -> np.ndarray:
        passages = np.flatnonzero(self.of_passages > 0)
        passages = passages[allowed[self._index.owner.values[passages]]]
        return union(self._index.owner.values[passages[largest(self.of_passages[passages], many)]])

    def places(self, rows: np.ndarray) -> np.ndarray:
        """For each term and row, how many terms come before it there. Infinite if it is absent."""
        places = np.full((len(self.terms), len(rows)), np.inf)
        for number, (holding, where) in enumerate(self._occurrences):
            if len(holding):
                at, there = _lookup(holding, rows)
                places[number] = np.where(there, where[at], np.inf)
        return places

    def first_rows(self) -> np.ndarray:
        """Where each term was first said."""
        return np.array([rows[0] if len(rows) else -1 for rows, _ in self._occurrences], np.int64)

    def phrases(self, rows: np.ndarray) -> np.ndarray:
        """For each row, the question's pairs of terms that it has too. Rare pairs count more."""
        total = np.zeros(len(rows))
        for first, second in set(pairwise(self._ids)):
            if first in self._matches and second in self._matches:
                passages, times = self._index.postings.followed_by(self._matches[first], second)
                if len(passages):
                    total += _lookup(self._index.owner.values[passages], rows)[1] / times**0.5
        return total


class MeaningMatch:
    """The memories whose vectors are nearest to a question's."""

    def __init__(
        self,
        index: Index,
        vectors: Vectors,
        query: QueryVector,
        allowed: np.ndarray,
        prior: np.ndarray,
    ) -> None:
        self.vectors = vectors
        self.query = query
        head_start = (prior * (vectors.width * SIGNS_PER_PRIOR)).astype(np.int16)
        handicap = np.where(allowed & index.encoded.values, -head_start, np.int16(FAR))
        distances = vectors.distances(query.whole) + np.take(handicap, index.owner.values)
        # A 32-bit partition is much the quicker on most processors.
        passages = np.sort(largest(-distances.astype(np.int32), SHORTLIST))
        passages = passages[distances[passages] < FAR]
        owners = index.owner.values[passages]
        starts = run_starts(owners)
        #: The nearest rows, each with the cosine of its best passage.
        self.rows = owners[starts]
        self.cosines = np.maximum.reduceat(query.cosines(vectors.at(passages)), starts)

    def closeness(self, cosines: np.ndarray) -> np.ndarray:
        """1 for the nearest memory, and 0 at the level of noise."""
        top, spread = self.scale
        closeness: np.ndarray = np.maximum(1 + (cosines - top) / spread, LOWEST_CLOSENESS)
        return closeness

    @cached_property
    def scale(self) -> tuple[float, float]:
        nearest = np.sort(self.cosines)[::-1][: _NOISE_RANK + 1]
        return float(nearest[0]), max(float(nearest[0] - nearest[-1]), _MIN_SPREAD)


def _lookup(ordered: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each is, and whether it is there at all."""
    at = np.minimum(np.searchsorted(ordered, wanted.astype(ordered.dtype)), len(ordered) - 1)
    return at, ordered[at] == wanted
