"""Ranking memories for a question, by the arm that is asked for."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from pawl.core.errors import StoreError
from pawl.core.memory_policy import Arm, Operator
from pawl.core.messages import Json
from pawl.db.database import ReadOnly
from pawl.encoders.encoder import CrossEncoder, Encoder
from pawl.encoders.hub import EncoderError
from pawl.memory.index.embedding import OnDemand, encode, space_of
from pawl.memory.index.encoders import Encoders
from pawl.memory.index.filter import Filter
from pawl.memory.index.index import Index
from pawl.memory.index.source import IndexSource
from pawl.memory.llm.prompts import MemoryLLM
from pawl.memory.records import Hit, Record
from pawl.memory.remote.index import RemoteIndex
from pawl.memory.search.conflicts import can_conflict, newest_first
from pawl.memory.search.excerpt import excerpt, worded_excerpt
from pawl.memory.search.features import Candidates, Features, gather
from pawl.memory.search.matching import QueryVector, WordMatch
from pawl.memory.search.question import Question, read_question
from pawl.memory.search.ranker import NOTE_SPREAD, fitted_heads, logits, presence

#: A score is the ranker's odds, relative to the best, to the power of one over this.
TEMPERATURE = 2.5
DEMOTION = 0.4
QUESTION_CHARACTERS = 4000

_RERANKED = 30
#: On the first four LoCoMo haystacks, 0.1 to 0.3 do about equally well.
_RERANK_WEIGHT = 0.2
_COSINE_LOGITS = 15
#: How many memories that lack a vector a read gives one, before it goes on without.
_FILLED_BY_A_READ = 256
#: Fewer are given a new encoder's, since the earlier encoder answers meanwhile.
_MOVED_BY_A_READ = 64
_RELATED_COSINE = 0.2
#: `benchmarks/projects.py` shows what these three keep and what they leave out.
_EQUAL, _PLAIN_COSINE, _PLAIN_COVERAGE = 0.82, 0.4, 0.5
_LATER = 4


@dataclass
class Ranking:
    """The hits of a search, best first, with what else the search found out."""

    question: Question
    hits: list[Hit] = field(default_factory=list)
    #: The ids of the hits that bear on the question.
    related: set[str] = field(default_factory=set)
    presence: float = 0.0
    candidates: Candidates | None = None
    warnings: list[str] = field(default_factory=list)
    #: Ids and numbers, by stage.
    stages: Json = field(default_factory=dict)


@dataclass
class Search:
    """The search over one store. It keeps the index up to date, and threads can share it."""

    store: IndexSource
    encoders: Encoders | None
    reranker: OnDemand[CrossEncoder]
    llm: MemoryLLM
    remote: RemoteIndex | None = None

    def __post_init__(self) -> None:
        self._index: Index | RemoteIndex = Index(self.store)
        self._lock = threading.Lock()

    def rank(
        self,
        text: str,
        many: int,
        arm: Arm,
        operator: Operator | None,
        *,
        archived: bool = False,
        turns: bool = True,
        only: Sequence[int] | None = None,
        settle: bool = True,
    ) -> Ranking:
        """`only` are the only seqs that may be found. Without `settle`, scores alone count."""
        started = time.perf_counter()
        warnings: list[str] = []
        encoder = self._usable_encoder(warnings) if arm != "keyword" else None
        with self._lock:
            whole = self._with_vectors(encoder, warnings) if encoder else self._caught_up(None)
            question = read_question(text, whole.speakers, whole.years, whole.languages, operator)
            ranking = Ranking(question, warnings=warnings)
            encoding = time.perf_counter()
            query = _query_vector(encoder, question, warnings, by_word=whole.has_notes)
            encoding = time.perf_counter() - encoding
            speakers = whole.speakers.assistants if question.operator == "assistant" else []
            wanted = Filter(archived, turns, whole.speakers.names(speakers), only=only)
            index = (
                whole if isinstance(whole, Index) else excerpt(whole, question, query, wanted, many)
            )
            found = gather(index, question, query, wanted.mask(index), many)
            if found:
                seqs, is_note = index.seq.values[found.rows], index.is_note.values[found.rows]
        if found:
            if "cosine" not in found.features and arm not in ("rerank", "llm"):
                arm = "keyword"
            self._score(ranking, found, seqs, is_note, arm, many)
            if settle:
                self._settle(ranking, arm, many, partial(self._later_notes, whole, wanted))
        ranking.stages["ranking"] = {
            "arm": arm,
            "candidates": len(found.rows) if found else 0,
            "hits": [{"id": hit.id, "score": round(hit.score, 3)} for hit in ranking.hits],
            "encoding_ms": round(encoding * 1000, 2),
            "ms": round((time.perf_counter() - started) * 1000, 2),
        }
        return ranking

    def encoder(self) -> Encoder:
        """The encoder that suits the store as it is now. Raises `EncoderError`."""
        if self.encoders is None:
            raise EncoderError("The encoder is switched off.")
        with self._lock:
            follows = self.encoders.follow_the_text
            languages = self._caught_up(None).languages.copy() if follows else Counter()
        return self.encoders.suited_to(languages)

    def update_remote(self, encoder: Encoder | None) -> None:
        """Brings any remote index up to date. If that fails, the next search does it."""
        with self._lock, suppress(StoreError):
            if self.remote and self.remote.is_wanted():
                self.remote.caught_up(space_of(encoder) if encoder else None)

    def _usable_encoder(self, warnings: list[str]) -> Encoder | None:
        if not self.store.clock():
            return None
        if self.encoders is None:
            warnings.append("The encoder is switched off, so this is a keyword search.")
            return None
        try:
            wanted = self.encoder()
            if space_of(wanted) == self._index.space or not self._former(space_of(wanted)):
                return wanted
            with suppress(StoreError):
                missing = self.store.unencoded(space_of(wanted))
                list(encode(self.store, wanted, missing[-_MOVED_BY_A_READ:]))
        except EncoderError as error:
            if former := self._former(None):
                warnings.append(f"The earlier encoder answers in place of the new one. {error}")
            else:
                warnings.append(f"There is no encoder, so this is a keyword search. {error}")
            return former
        if former := self._former(space_of(wanted)):
            warnings.append(
                "Memory is moving to a new encoder, and the earlier one answers meanwhile. "
                "`pawl memory reindex` finishes the move."
            )
        return former or wanted

    def _former(self, wanted: str | None) -> Encoder | None:
        """The encoder with the most vectors here, if it has more than `wanted` and can be had."""
        counts = Counter(self.store.count_vectors())
        for space, count in counts.most_common(1):
            if self.encoders and count > counts[wanted or ""]:
                return self.encoders.maker_of(space)
        return None

    def _caught_up(self, space: str | None) -> Index | RemoteIndex:
        if self.remote and self.remote.is_wanted():
            with suppress(ReadOnly):
                self._index = self.remote.caught_up(space)
                return self._index
            self.remote = None  # This role cannot write it, so the process holds the index.
        own = self._index if isinstance(self._index, Index) else Index(self.store)
        try:
            self._index = own.caught_up(space)
        except BaseException:
            self._index = Index(self.store)  # It may have been left half way.
            raise
        return self._index

    def _with_vectors(self, encoder: Encoder, warnings: list[str]) -> Index | RemoteIndex:
        index = self._caught_up(space_of(encoder))
        if len(missing := index.unencoded()):
            try:
                list(encode(self.store, encoder, missing[-_FILLED_BY_A_READ:].tolist()))
            except EncoderError as error:
                warnings.append(str(error))
            index = self._caught_up(space_of(encoder))
            if left := len(index.unencoded()):
                warnings.append(
                    f"{left:,} memories have no vector yet, and are found by keyword only. "
                    "`pawl memory reindex` makes them."
                )
        return index

    def _score(
        self,
        ranking: Ranking,
        found: Candidates,
        seqs: np.ndarray,
        is_note: np.ndarray,
        arm: Arm,
        many: int,
    ) -> None:
        heads, features = fitted_heads(), found.features
        odds = (
            features["cosine"] * _COSINE_LOGITS
            if arm == "vector"
            else logits(found, is_note, heads)
        )
        scores = np.exp((odds - odds.max()) / TEMPERATURE)
        # Notes may yet be demoted, or give way to a newer one, so more of them are looked at.
        spare = _RERANKED if is_note.any() or arm in ("rerank", "llm") else 0
        order = np.lexsort((-seqs, -scores))[: many + spare]
        records = self.store.at(seqs[order].tolist())
        related = _bearing(features, scores, is_note)
        for at in order:
            if record := records.get(int(seqs[at])):
                ranking.hits.append(record.as_hit(float(scores[at]), int(found.passages[at])))
                ranking.related |= {record.id} if related[at] else set()
        ranking.candidates = found
        if features["bm25"].any() or found.presence.get("nearest", 0) > _RELATED_COSINE:
            ranking.related |= {hit.id for hit in ranking.hits[:1]}
            ranking.presence = presence(found.presence, heads, notes=bool(is_note[order[0]]))
        else:
            ranking.related.clear()

    def _settle(
        self, ranking: Ranking, arm: Arm, many: int, later_notes: Callable[[Hit], list[Hit]]
    ) -> None:
        hits = ranking.hits
        if arm == "rerank" and hits:
            hits = self._reranked(ranking)
        elif arm == "llm" and hits:
            top = self.llm.rerank(ranking.question.text, hits[:_RERANKED], ranking.warnings)
            hits = [replace(hit, score=old.score) for hit, old in zip(top, hits, strict=False)]
            hits += ranking.hits[_RERANKED:]
        demoted = [hit for hit in hits if hit.state == "superseded"]
        if demoted:
            hits = self._with_successors(hits, demoted, ranking.related)
        # What corrects the best note need not have any of the question's words.
        later = {
            hit.id: hit for best in hits[:1] if can_conflict(best) for hit in later_notes(best)
        }
        unasked = later.keys() - {hit.id for hit in hits}
        hits = newest_first(
            [*hits, *(later[one] for one in sorted(unasked))], ranking.question.terms
        )
        ranking.related |= {hit.newer for hit in hits if hit.newer and hit.id in ranking.related}
        ranking.related |= {hit.id for hit in hits[:1] if ranking.related}
        ranking.hits = [hit for hit in hits if hit.score or hit.id not in unasked][:many]
        ranking.stages["demotion"] = {
            "superseded": [hit.id for hit in demoted],
            "factor": DEMOTION,
            "older": [hit.id for hit in ranking.hits if hit.newer],
        }

    def _later_notes(self, whole: Index | RemoteIndex, wanted: Filter, hit: Hit) -> list[Hit]:
        """The notes stored after a hit that have most of its words."""
        later = replace(wanted, turns=False, after=hit.seq)
        with self._lock:
            wording = read_question(hit.text, whole.speakers, whole.years, whole.languages)
            index = (
                whole if isinstance(whole, Index) else worded_excerpt(whole, wording, later, _LATER)
            )
            rows = WordMatch(index, wording).best_rows(later.mask(index), _LATER)
            seqs = index.seq.values[rows]
        return [record.as_hit(0) for record in self.store.at(seqs.tolist()).values()]

    def _reranked(self, ranking: Ranking) -> list[Hit]:
        top = ranking.hits[:_RERANKED]
        texts = [f"{hit.speaker}: {hit.text}" if hit.speaker else hit.text for hit in top]
        try:
            judged = self.reranker.get().scores(ranking.question.text, texts)
        except EncoderError as error:
            ranking.warnings.append(
                f"There is no reranker, so the order is the hybrid one. {error}"
            )
            return ranking.hits
        weight = _RERANK_WEIGHT * (NOTE_SPREAD if top[0].is_note else 1)
        factors = np.exp((judged - judged.min()) * weight / TEMPERATURE).tolist()
        raised = [replace(hit, score=hit.score * by) for hit, by in zip(top, factors, strict=True)]
        best = max(hit.score for hit in raised)
        everything = [*raised, *ranking.hits[_RERANKED:]]
        return _best_first([replace(hit, score=hit.score / best) for hit in everything])

    def _with_successors(self, hits: list[Hit], demoted: list[Hit], related: set[str]) -> list[Hit]:
        """What replaced a note takes its score, whether or not it matches the question itself."""
        by_id = {hit.id: hit for hit in hits}
        for hit in demoted:
            by_id[hit.id] = replace(hit, score=hit.score * DEMOTION)
            if successor := self._successor(hit):
                own = by_id.get(successor.id) or successor.as_hit(0, 0)
                by_id[own.id] = replace(own, score=max(own.score, hit.score))
                related |= {own.id} if hit.id in related else set()
        return _best_first(list(by_id.values()))

    def _successor(self, hit: Hit) -> Record | None:
        seen, memory_id = {hit.id}, hit.replaced_by
        while memory_id and memory_id not in seen and (record := self.store.with_id(memory_id)):
            if record.state == "active":
                return None if record.archived else record
            seen.add(memory_id)
            memory_id = record.replaced_by
        return None


def _query_vector(
    encoder: Encoder | None, question: Question, warnings: list[str], *, by_word: bool
) -> QueryVector | None:
    try:
        return QueryVector.of(question, encoder, by_word=by_word) if encoder else None
    except EncoderError as error:
        warnings.append(f"The encoder failed, so this is a keyword search. {error}")
        return None


def _bearing(features: Features, scores: np.ndarray, is_note: np.ndarray) -> np.ndarray:
    """Which candidates bear on the question: the best, their equals, and what is plainly on it."""
    cosine = features.get("cosine", 0)
    touching = (features["bm25"] > 0) | (cosine > _RELATED_COSINE)
    plainly = (features["coverage_of_all"] >= _PLAIN_COVERAGE) | (cosine > _PLAIN_COSINE)
    # Evidence in a conversation is spread thin, so if a turn is among the best, any may be some.
    in_talk = ~is_note & (~is_note & (scores >= _EQUAL)).any()
    bearing: np.ndarray = (touching & (plainly | (scores >= _EQUAL))) | in_talk
    return bearing


def _best_first(hits: list[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.score)
