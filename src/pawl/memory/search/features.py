"""Measuring each of a question's candidates by the features that the ranker weighs."""

from dataclasses import dataclass

import numpy as np

from pawl.memory.index.columns import among, largest, relative, shares, union
from pawl.memory.index.index import NOBODY, Index
from pawl.memory.search.matching import LOWEST_CLOSENESS, MeaningMatch, QueryVector, WordMatch
from pawl.memory.search.question import Question
from pawl.memory.search.seeds import BLUNT_WEIGHT, Seeds

Features = dict[str, np.ndarray]

#: The turns that lie so far from a turn are its neighbours.
OFFSETS = (-2, -1, 1, 2)
#: The later places in a session all count as this one.
LAST_PLACE = 20

_SHORT = 300
#: A word with this cosine to a passage counts as if it stood there.
_AKIN = 0.5


@dataclass(frozen=True)
class Candidates:
    """The memories that may answer a question, as rows of the index with their features."""

    rows: np.ndarray
    features: Features
    #: Which passage of each is its best.
    passages: np.ndarray
    #: Features of the whole question: how much of its topic the store has at all.
    presence: dict[str, float]


def gather(
    index: Index,
    question: Question,
    query: QueryVector | None,
    allowed: np.ndarray,
    at_least: int = 0,
) -> Candidates | None:
    """A question's candidates among the `allowed` rows. With no `query`, only words count."""
    seeds = Seeds(index, question, query, allowed, at_least)
    if not len(seeds.rows):
        return None
    words, meaning = seeds.words, seeds.meaning
    rows = _with_neighbours(index, seeds.rows)
    rows = rows[allowed[rows]]
    context = _Context(index, rows, words)
    word_features, passage_scores = _word_features(context, words)
    features = _plain_features(context, question, seeds.timely[rows]) | word_features
    if meaning:
        meaning_features, cosines = _meaning_features(context, meaning, words, passage_scores)
        features |= meaning_features
        passage_scores = passage_scores * 0.3 + cosines
    features |= _session_features(context, features)
    presence = _presence_features(context, question, words, features)
    if meaning:
        presence |= _presence_by_meaning(context, meaning, words, features["cosine"])
    return Candidates(rows, features, context.best_passages(passage_scores), presence)


class _Context:
    """The candidates, among the turns around them. Features are first worked out for them all."""

    def __init__(self, index: Index, rows: np.ndarray, words: WordMatch) -> None:
        self.index = index
        self.around = around = _with_neighbours(index, rows)
        self.rows = rows
        self.passages = index.passages_of(around)
        self._counts = index.passage_count.values[around]
        self.starts = np.cumsum(self._counts) - self._counts
        self._beside = {offset: _step(index, rows, offset) for offset in (0, *OFFSETS)}
        self._places = {key: np.searchsorted(around, rows) for key, rows in self._beside.items()}
        self.term_places = words.places(around)
        #: For each term and candidate, whether the turn at an offset holds it.
        self.holds = {key: self.at(np.isfinite(self.term_places), key) > 0 for key in self._beside}
        self.nearby = np.any(list(self.holds.values()), axis=0)

    def best(self, of_passages: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(of_passages, self.starts)

    def at(self, values: np.ndarray, offset: int = 0, absent: float = 0) -> np.ndarray:
        """For each candidate, the value of the turn that is `offset` from it."""
        return np.where(self._beside[offset] != NOBODY, values[..., self._places[offset]], absent)

    def best_passages(self, scores: np.ndarray) -> np.ndarray:
        owners = np.repeat(np.arange(len(self.around)), self._counts)
        best: np.ndarray = np.lexsort((-scores, owners))[self.starts] - self.starts
        return self.at(best)


def _plain_features(context: _Context, question: Question, timely: np.ndarray) -> Features:
    index, rows = context.index, context.rows
    speaker = index.speaker.values[rows]
    by_subject = among(speaker, question.subject)
    alone = bool(question.subject) and not question.names_others
    in_chat = not question.subject
    by_machine = among(speaker, index.speakers.machines) * in_chat
    dated, past, wishes = (index.trait(name, rows) for name in ("dated", "past", "wishes"))
    return {
        "length": np.log(np.minimum(index.trait("length", rows), 8000) + 20),
        "length_if_short": np.log(np.clip(index.trait("length", rows), 80, _SHORT)),
        "place": np.log1p(np.minimum(index.place.values[rows], LAST_PLACE)),
        "asks": index.trait("asks", rows),
        "answers": context.at(index.trait("asks", context.around), -1),
        "by_subject": by_subject * alone,
        "by_other": ~by_subject * alone,
        "by_first_named": by_subject * question.names_others,
        "by_user": among(speaker, index.speakers.users) * in_chat,
        "by_machine": by_machine,
        "timely": timely,
        "in_period": timely * among(timely, (1, BLUNT_WEIGHT)),
        "dated": dated,
        "wishes": wishes,
        "wishes_for_advice": wishes * question.asks("advice"),
        "asks_overview": np.full(len(rows), question.asks("overview")),
        "machine_for_overview": by_machine * question.asks("overview"),
        "dated_for_when": dated * question.asks("when"),
        "dated_for_period": dated * bool(question.periods),
        "past_for_past": past * question.asks("past"),
        "past_for_present": past * (not question.asks("past")),
    }


def _word_features(context: _Context, words: WordMatch) -> tuple[Features, np.ndarray]:
    absolute = words.of_passages[context.passages]
    of_passages = relative(absolute)
    bm25 = context.best(of_passages)
    holds, weights = context.holds, shares(words.idf * words.found)
    early = context.at(np.exp(-context.term_places / 4))
    # Only a short note opens with its subject.
    is_short = context.index.trait("length", context.rows) <= _SHORT
    features = {
        "bm25": context.at(bm25),
        "bm25_rank": _log_rank(context.at(bm25), bm25),
        **{f"bm25{offset:+}": context.at(bm25, offset) for offset in OFFSETS},
        "coverage": weights @ holds[0],
        "coverage_with_previous": weights @ (holds[0] | holds[-1]),
        "coverage_nearby": weights @ context.nearby,
        "coverage_new": weights @ (holds[0] & ~holds[-1] & ~holds[-2]),
        "coverage_early": weights @ early,
        "first_mention": weights @ (words.first_rows()[:, None] == context.rows),
        "phrases": np.minimum(words.phrases(context.rows), 3),
        # These count the words that the store lacks too, so that one chance word is worth little.
        "bm25_of_all": context.at(bm25) * absolute.max() / max(words.idf.sum(), 1e-9),
        "coverage_of_all": shares(words.idf) @ holds[0],
        "subject": shares(words.idf) @ early * is_short,
    }
    return features, of_passages


def _meaning_features(
    context: _Context, meaning: MeaningMatch, words: WordMatch, word_scores: np.ndarray
) -> tuple[Features, np.ndarray]:
    vectors = meaning.vectors.at(context.passages)
    query = meaning.query
    cosines = query.cosines(vectors)
    cosine = context.best(cosines)
    closeness = meaning.closeness(cosine)
    # What all of a store's memories have in common says nothing about any one. A few have no mean.
    mean = meaning.vectors.mean * (context.index.size / (context.index.size + 10))
    common = _unit(mean)
    distinct = _unit(vectors - mean)
    apart = context.best(np.vecdot(distinct, _unit(query.whole - common * (query.whole @ common))))
    leaders = distinct[largest(cosines + 0.2 * word_scores, 3)].mean(axis=0)
    akin = context.holds[0] * _AKIN
    for number, term in enumerate(words.terms):
        if term in query.words:
            by_meaning = context.at(context.best(query.cosines(vectors, term)))
            akin[number] = np.clip(by_meaning, akin[number], _AKIN)
    features = {
        "coverage_by_meaning": shares(words.idf) @ akin,
        "cosine": context.at(cosine),
        "closeness": context.at(closeness),
        "cosine_rank": _log_rank(context.at(cosine), cosine),
        **{f"closeness{at:+}": context.at(closeness, at, LOWEST_CLOSENESS) for at in OFFSETS},
        "opening": context.at(cosines[context.starts] - cosine),
        "distinct_cosine": context.at(apart - apart.max()),
        "like_the_best": context.at(context.best(np.vecdot(distinct, leaders))),
    }
    return features, cosines


def _session_features(context: _Context, features: Features) -> Features:
    encoded = context.index.encoded.values[context.rows] & ("closeness" in features)
    base = features["bm25"] + np.where(encoded, features.get("closeness", 0), features["bm25"])
    sessions = np.unique(context.index.session.values[context.rows], return_inverse=True)[1]
    best = np.full(sessions.max() + 1, -np.inf)
    np.maximum.at(best, sessions, base)
    return {
        "base": base,
        "encoded": encoded,
        "session": best[sessions] - base.max(),
        "within_session": base - best[sessions],
    }


def _presence_features(
    context: _Context, question: Question, words: WordMatch, features: Features
) -> dict[str, float]:
    """Signs that the question's subject is in the store, whether or not its answer is."""
    nearby = context.nearby
    topical = np.isin(words.terms, list(question.topic_terms))
    even, by_rarity = shares(topical * 1.0), shares(words.idf * topical)
    missing = {
        term for term, lacking in zip(words.terms, topical & ~words.found, strict=True) if lacking
    }
    names = (
        word for term, word in question.spellings.items() if term in missing and word[0].isupper()
    )
    found, size = even @ words.found, np.log(min(context.index.size, 1000))
    measured = {
        "words_found": found,
        "words_missing": min(len(missing), 3),
        # In German every noun has a capital.
        "name_missing": question.language != "de"
        and any(not question.text.startswith(name) for name in names),
        "words_together": (even @ nearby).max(),
        "rare_words_together": (by_rarity @ nearby).max(),
        "rare_words_in_the_best": by_rarity @ nearby[:, largest(features["base"], 3)].any(axis=1),
        "rare_words_in_the_nearest": by_rarity
        @ nearby[:, features.get("cosine", features["base"]).argmax()],
        # A small store lacks most words, whatever it is about.
        "size": size,
        "size_by_words_missing": size * (1 - found),
    }
    return {name: float(value) for name, value in measured.items()}


def _presence_by_meaning(
    context: _Context, meaning: MeaningMatch, words: WordMatch, cosines: np.ndarray
) -> dict[str, float]:
    """A word that the store lacks matters if the question turns on it, and nothing is like it."""
    query, nearest = meaning.query, np.sort(cosines)[::-1][:3]
    lacking = [term for term, found in zip(words.terms, words.found, strict=True) if not found]
    weights = {term: query.cosines(query.words[term]) for term in lacking if term in query.words}
    vectors = meaning.vectors.at(context.passages if weights else context.passages[:0])
    gaps = (weight - query.cosines(vectors, term).max() for term, weight in weights.items())
    return {
        "nearest": meaning.scale[0],
        "spread": meaning.scale[1],
        "lead": float(nearest[0] - nearest[-1]),
        "key_word_missing": float(max([0, *gaps])),
    }


def _with_neighbours(index: Index, rows: np.ndarray) -> np.ndarray:
    found = union(*(_step(index, rows, offset) for offset in (0, *OFFSETS)))
    return np.compress(found != NOBODY, found)


def _step(index: Index, rows: np.ndarray, offset: int) -> np.ndarray:
    links = index.after if offset > 0 else index.before
    for _ in range(abs(offset)):
        rows = np.where(rows == NOBODY, NOBODY, links.values[rows])
    return rows


def _log_rank(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    better = len(among) - np.searchsorted(np.sort(among), values, side="right")
    return np.where(values > 0, np.log1p(np.minimum(better, 100)), np.log1p(100))


def _unit(vectors: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    unit: np.ndarray = vectors / np.maximum(norms, 1e-9)[..., None]
    return unit
