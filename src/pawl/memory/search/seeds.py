"""The first pass of a search: the few memories, of them all, that are worth measuring."""

from collections.abc import Sequence

import numpy as np

from pawl.memory.index.columns import among, largest, relative, union
from pawl.memory.index.index import Index
from pawl.memory.search.matching import MeaningMatch, QueryVector, WordMatch
from pawl.memory.search.question import Question
from pawl.memory.text.periods import Period

WORD_SHORTLIST = 600
#: The prior of a turn by the one whom the question is about. That of a user's turn is 1.
SUBJECT_PRIOR = 0.7
#: A period that is longer than this says less about when a thing was mentioned.
_SHARP_DAYS, BLUNT_WEIGHT = 40, 0.4
#: People tell of a thing in the days after it, more than in the days before.
_DAYS_AFTER, _DAYS_BEFORE = 10, 4
_DAY = 86_400
#: How far from a period a time still counts, in seconds.
REACH = 5 * _DAYS_AFTER * _DAY

_SEEDS = 80


class Seeds:
    """The best of the `allowed` rows by words, meaning and prior, with how each matched."""

    def __init__(
        self,
        index: Index,
        question: Question,
        query: QueryVector | None,
        allowed: np.ndarray,
        at_least: int,
    ) -> None:
        self.words = WordMatch(index, question)
        self.timely = timeliness(index.time.values, question.periods)
        prior = (
            self.timely
            + _from(index, index.speakers.users)
            + np.float32(SUBJECT_PRIOR) * _from(index, question.subject)
        )
        self.meaning = None
        if query and index.vectors and (allowed & index.encoded.values).any():
            self.meaning = MeaningMatch(index, index.vectors, query, allowed, prior)
        self.rows = self._best(index, allowed, prior, max(_SEEDS, at_least))

    def _best(self, index: Index, allowed: np.ndarray, prior: np.ndarray, many: int) -> np.ndarray:
        words, meaning = self.words, self.meaning
        worded = words.best_rows(allowed, max(WORD_SHORTLIST, many))
        rows = union(worded, meaning.rows) if meaning else worded
        if not len(rows):
            return rows
        counts = index.passage_count.values[rows]
        bm25 = np.maximum.reduceat(
            words.of_passages[index.passages_of(rows)], np.cumsum(counts) - counts
        )
        score = relative(bm25) + prior[rows]
        if meaning:
            closeness = np.zeros(len(rows))
            closeness[np.searchsorted(rows, meaning.rows)] = meaning.closeness(meaning.cosines)
            score += closeness
        # The best by words alone come too, so that a rare name is found whatever its vector says.
        return union(rows[largest(score, many)], rows[largest(bm25, 10)])


def timeliness(times: np.ndarray, periods: Sequence[Period]) -> np.ndarray:
    """For each time, 1 within a period that the question names, and fading outside it."""
    timely = np.zeros(len(times), np.float32)
    for period in periods:
        rows = np.flatnonzero((times > period.start - REACH) & (times < period.end + REACH))
        days = period.days_after(times[rows])
        weight = 1 if period.end - period.start < _SHARP_DAYS * _DAY else BLUNT_WEIGHT
        fading = np.exp(-np.where(days >= 0, days / _DAYS_AFTER, -days / _DAYS_BEFORE))
        timely[rows] = np.maximum(timely[rows], weight * fading)
    return timely


def _from(index: Index, speakers: list[int]) -> np.ndarray:
    return among(index.speaker.values, speakers).astype(np.float32)
