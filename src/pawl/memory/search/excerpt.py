"""The part of a remote index that one question can reach, as an `Index` to rank in.

It has the shortlists by words and by signs, the turns around the seeds, and the whole store's
statistics. So a search of it goes as one of the whole index would.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from pawl.db.database import Row
from pawl.memory.index.bm25 import Corpus, idf, saturated
from pawl.memory.index.columns import largest, run_starts
from pawl.memory.index.filter import Filter
from pawl.memory.index.index import NOBODY, Index
from pawl.memory.remote.blocks import PASSAGE_BITS
from pawl.memory.remote.index import RemoteIndex
from pawl.memory.remote.lookups import Prior
from pawl.memory.search.features import LAST_PLACE, OFFSETS
from pawl.memory.search.matching import (
    SHORTLIST,
    SIGNS_PER_PRIOR,
    QueryVector,
    forms_of,
    worthiest,
)
from pawl.memory.search.question import Question
from pawl.memory.search.seeds import REACH, SUBJECT_PRIOR, WORD_SHORTLIST, Seeds, timeliness
from pawl.memory.text.terms import term_ids

#: A seed's neighbours are candidates, and theirs are the candidates' context.
_AROUND = 2 * max(OFFSETS)
#: The server is given timeliness in steps, by the hour, for so many periods. So it lists more.
_STEPS, _HOUR, _MAX_PERIODS, _SPARE = 64, 3600, 48, 250


def excerpt(
    whole: RemoteIndex, question: Question, query: QueryVector | None, wanted: Filter, many: int
) -> Index:
    """All that `gather` looks at, for at least `many` hits."""
    part = _Part(whole, question, wanted, max(WORD_SHORTLIST, many), with_vectors=bool(query))
    if query and whole.mean is not None:
        prior = _prior(whole, question, len(query.whole) * SIGNS_PER_PRIOR)
        listed = SHORTLIST + _SPARE * bool(question.periods)
        part.fetch(whole.lookups.nearest(whole.signs, query.whole, prior, wanted, listed))
    index = part.index()
    seeds = Seeds(index, question, query, wanted.mask(index), many).rows
    runs = whole.lookups.around(index.seq.values[seeds], LAST_PLACE + max(OFFSETS), _AROUND)
    part.fetch(seq for before, _, after in runs for seq in (*before[:_AROUND], *after))
    index = part.index()
    for before, seq, after in runs:
        _link(index, [*reversed(before[:_AROUND]), seq, *after], max(len(before) - _AROUND, 0))
    return index


def worded_excerpt(whole: RemoteIndex, question: Question, wanted: Filter, many: int) -> Index:
    """The memories of the `many` passages that best match the question's words."""
    return _Part(whole, question, wanted, many, with_vectors=False).index()


class _Part:
    """The memories that have been fetched for a question, beginning with the best by its words."""

    def __init__(
        self,
        whole: RemoteIndex,
        question: Question,
        wanted: Filter,
        many: int,
        *,
        with_vectors: bool,
    ) -> None:
        self._whole = whole
        self._space = whole.space if with_vectors else None
        self._rows: dict[int, Row] = {}
        self._corpus = Corpus(whole.passages, whole.terms)
        #: Where each term was first said.
        self._firsts: list[int] = []
        passages, scores = self._scored(question, notes_only=not wanted.turns)
        self.fetch([*self._firsts, *self._best(passages >> PASSAGE_BITS, scores, wanted, many)])

    def fetch(self, seqs: Iterable[int]) -> None:
        if new := set(seqs) - self._rows.keys():
            self._rows |= {row[0]: row for row in self._whole.lookups.memories(new, self._space)}

    def index(self) -> Index:
        """No turn in it has neighbours yet."""
        whole, rows = self._whole, [row for _, row in sorted(self._rows.items())]
        index = Index(whole.store)
        index.speakers, index.postings.corpus = whole.speakers, self._corpus
        if rows:
            index.add([row[:-1] for row in rows])
        for transition in whole.lookups.transitions(self._rows):
            index.apply(transition)
        if encoded := [(row[0], row[-1]) for row in rows if row[-1]]:
            index.add_vectors(*zip(*encoded, strict=True))
        if index.vectors and whole.mean is not None:
            index.vectors.mean = whole.mean
        index.size, index.has_notes = whole.size, whole.has_notes
        index.before.values[:] = index.after.values[:] = NOBODY
        return index

    def _scored(self, question: Question, *, notes_only: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each passage that has a term of the question, in order, with its BM25."""
        whole, corpus = self._whole, self._corpus
        forms = forms_of(question, has_notes=whole.has_notes)
        holding = whole.lookups.holding(whole.words, {one for ids in forms.values() for one in ids})
        corpus.holding = {ids: sum(holding.get(one, 0) for one in ids) for ids in forms.values()}
        pairs = set(pairwise(term_ids(question.terms)))
        passages, scores = np.zeros(0, np.int64), np.zeros(0)
        for term in worthiest({term: corpus.holding[ids] for term, ids in forms.items()}):
            found = whole.lookups.occurrences(whole.words, ids := forms[term])
            for pair in (pair for pair in pairs if pair[0] == ids[0]):
                corpus.pairs[pair] = int((found["next"] == pair[1]).sum())
            found = found[found["is_note"]] if term in question.name_terms else found
            self._firsts += (found["passage"][:1] >> PASSAGE_BITS).tolist()
            found = found[found["is_note"]] if notes_only else found
            first = run_starts(found["passage"])
            lengths = found["size"][first] * (corpus.passages / max(corpus.terms, 1))
            own = saturated(np.diff(first, append=len(found)), lengths)
            own *= idf(corpus.holding[ids], corpus.passages)
            passages, scores = _merged(passages, scores, found["passage"][first], own)
        return passages, scores

    def _best(self, seqs: np.ndarray, scores: np.ndarray, wanted: Filter, many: int) -> list[int]:
        """The seqs of the best passages that pass the filter."""
        seqs, scores = seqs[seqs > wanted.after], scores[seqs > wanted.after]
        tried = many
        while True:
            best = seqs[largest(scores, tried)]
            passing = self._whole.lookups.passing(set(best.tolist()), wanted)
            kept = np.flatnonzero(np.isin(seqs, passing))
            if np.isin(best, passing).sum() >= many or tried >= len(seqs):
                return list(seqs[kept[largest(scores[kept], many)]].tolist())
            tried *= 4


def _merged(
    keys: np.ndarray, values: np.ndarray, more_keys: np.ndarray, more: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Two ordered lists as one, with the values of equal keys added."""
    keys = np.concatenate([keys, more_keys])
    order = np.argsort(keys, kind="stable")
    starts = run_starts(keys[order])
    return keys[order[starts]], np.add.reduceat(np.concatenate([values, more])[order], starts)


def _prior(whole: RemoteIndex, question: Question, signs: float) -> Prior:
    periods, names = question.periods[:_MAX_PERIODS], whole.speakers.names
    edges = [edge for period in periods for edge in (period.start - REACH, period.end)]
    times = np.unique(np.add.outer(edges, np.arange(-_HOUR, REACH + 2 * _HOUR, _HOUR)))
    steps = np.ceil(timeliness(times, periods) * _STEPS) * signs / _STEPS
    changes = run_starts(steps)
    users, subject = names(whole.speakers.users), names(question.subject)
    speakers: list[tuple[Sequence[str], float]] = [(users, signs), (subject, signs * SUBJECT_PRIOR)]
    return Prior(speakers, times[changes].tolist(), steps[changes].tolist())


def _link(index: Index, seqs: list[int], first_place: int) -> None:
    """Marks turns as following each other in their session."""
    rows = np.array([row for row in map(index.row_of, seqs) if row is not None], np.int64)
    index.before.values[rows[1:]], index.after.values[rows[:-1]] = rows[:-1], rows[1:]
    places = np.arange(len(rows)) + first_place
    index.place.values[rows] = np.maximum(index.place.values[rows], places)
