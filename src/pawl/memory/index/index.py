"""What search works on: a tenant's memories as arrays, derived from the store and kept up with it.

A memory is a row here, in the order of insertion. The text stays in the store.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from pawl.core.errors import StoreError
from pawl.db.database import Row
from pawl.formats.times import to_datetime
from pawl.memory.index.bm25 import Postings
from pawl.memory.index.columns import Column, ranges
from pawl.memory.index.source import IndexSource
from pawl.memory.index.speakers import Speakers
from pawl.memory.index.vectors import Vectors
from pawl.memory.records import TURN, Transition
from pawl.memory.text.analysis import TRAITS, Analysis, analyse, is_current, language_code

NOBODY = -1

_MAX_YEARS = 12


class Index:
    """A tenant's memories as arrays for search, with a row for each memory."""

    def __init__(self, store: IndexSource) -> None:
        self._store = store
        self._tick = 0
        self.postings = Postings()
        self.speakers = Speakers()
        self.seq = Column(np.int64)
        self.is_note = Column(bool)
        self.speaker = Column(np.int32)
        self.session = Column(np.int32)
        #: NaN where it is not known.
        self.time = Column(np.float64)
        self.traits = Column(np.uint32, len(TRAITS))
        #: A turn's place in its session, and the rows beside it there.
        self.place = Column(np.int32)
        self.before = Column(np.int32)
        self.after = Column(np.int32)
        self.first_passage = Column(np.int64)
        self.passage_count = Column(np.int64)
        #: The row of each passage.
        self.owner = Column(np.int32)
        self.invalidated = Column(bool)
        self.archived = Column(bool)
        self.encoded = Column(bool)
        #: How many memories the store has. An excerpt of it has fewer rows.
        self.size = 0
        self.has_notes = False
        #: How many characters there are in each language.
        self.languages: Counter[str] = Counter()
        #: The latest of the years that the memories are from.
        self.years = range(0)
        self.vectors: Vectors | None = None
        #: Names the encoder of the vectors.
        self.space: str | None = None
        self._vector_tick = 0
        self._sessions: dict[object, int] = {}
        self._session_sizes: Counter[int] = Counter()
        self._session_ends: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.seq)

    def caught_up(self, encoder: str | None) -> "Index":
        """This index brought up to date, or a new one if something has been forgotten."""
        now = self._store.clock()
        if now != self._tick:
            transitions = self._store.new_transitions(self._tick, now)
            forgotten = any(transition.change == "forgotten" for transition in transitions)
            if self._tick and (forgotten or now < self._tick):
                return Index(self._store).caught_up(encoder)
            for page in self._store.new_memories(self._tick, now):
                self.add(page)
            for transition in transitions:
                self.apply(transition)
            self._tick = now
        if encoder:
            self._follow_vectors(encoder)
        return self

    def passages_of(self, rows: np.ndarray) -> np.ndarray:
        return ranges(self.first_passage.values[rows], self.passage_count.values[rows])

    def trait(self, name: str, rows: np.ndarray) -> np.ndarray:
        return np.array(self.traits.values[rows, TRAITS.index(name)], np.float64)

    def unencoded(self) -> np.ndarray:
        """The seqs that have no vector in `space`."""
        seqs: np.ndarray = self.seq.values[~self.encoded.values]
        return seqs

    def row_of(self, seq: int) -> int | None:
        row = int(np.searchsorted(self.seq.values, seq))
        return row if row < len(self) and self.seq.values[row] == seq else None

    def add(self, page: list[Row]) -> None:
        """Appends memories, as `IndexSource.new_memories` gives them."""
        page, again = reanalysed(self._store, page)
        if again:  # A store that cannot be written to is analysed at each load.
            with suppress(StoreError), self._store.transaction():
                for seq, analysis in again.items():
                    self._store.put_analysis(seq, analysis)
        seqs, kinds, sessions, speakers, times, traits, sizes, terms = zip(*page, strict=True)
        rows = np.arange(len(self), len(self) + len(page))
        counts = np.array([len(blob) // 4 for blob in sizes])
        self.seq.extend(seqs)
        self.is_note.extend([kind != TURN for kind in kinds])
        self.speaker.extend([self.speakers.number(name) for name in speakers])
        self.time.extend(np.array(times, np.float64))
        self.traits.extend(numbers(traits).reshape(len(page), -1))
        self.languages.update(languages_of(self.traits.values[rows]))
        self.first_passage.extend(len(self.postings) + np.cumsum(counts) - counts)
        self.passage_count.extend(counts)
        self.owner.extend(np.repeat(rows, counts))
        self.postings.extend(numbers(sizes), numbers(terms))
        for column in (self.invalidated, self.archived, self.encoded):
            column.pad_to(len(self))
        self.size = len(self)
        self.has_notes |= any(kind != TURN for kind in kinds)
        if known := [when for when in times if when is not None]:
            self.years = years_of([min(known), max(known)], self.years)
        # A note is a session of its own.
        keys = zip(seqs, kinds, sessions, strict=True)
        self._link(rows, [session if kind == TURN else seq for seq, kind, session in keys])

    def apply(self, transition: Transition) -> None:
        if (row := self.row_of(transition.seq)) is None:
            return
        if transition.change in ("archived", "unarchived"):
            self.archived.values[row] = transition.change == "archived"
        elif transition.change != "repeated":
            self.invalidated.values[row] = transition.change in ("invalidated", "withdrawn")

    def add_vectors(self, seqs: Sequence[int], blobs: Sequence[bytes]) -> None:
        rows = np.searchsorted(self.seq.values, seqs)
        passages, data = self.passages_of(rows), b"".join(blobs)
        self.vectors = self.vectors or Vectors(len(data) // len(passages))
        self.vectors.pad_to(len(self.postings))
        self.vectors.put(passages, data)
        self.encoded.values[rows] = True

    def _link(self, rows: np.ndarray, keys: list[object]) -> None:
        links = []
        for row, key in zip(rows.tolist(), keys, strict=True):
            session = self._sessions.setdefault(key, len(self._sessions))
            links.append(
                (session, self._session_sizes[session], self._session_ends.get(session, NOBODY))
            )
            self._session_sizes[session] += 1
            self._session_ends[session] = row
        sessions, places, before = np.array(links).T
        self.session.extend(sessions)
        self.place.extend(places)
        self.before.extend(before)
        self.after.extend(np.full(len(rows), NOBODY))
        self.after.values[before[before != NOBODY]] = rows[before != NOBODY]

    def _follow_vectors(self, encoder: str) -> None:
        if encoder != self.space:
            self.space, self._vector_tick, self.vectors = encoder, 0, None
            self.encoded.values[:] = False
        if self._vector_tick == self._tick:
            return
        if self.vectors:
            self.vectors.pad_to(len(self.postings))
        for page in self._store.new_vectors(encoder, self._vector_tick, self._tick):
            _, seqs, blobs = zip(*page, strict=True)
            self.add_vectors(seqs, blobs)
        self._vector_tick = self._tick


def reanalysed(store: IndexSource, page: list[Row]) -> tuple[list[Row], dict[int, Analysis]]:
    """Memories with today's analysis, and by seq those analyses that the store lacks."""
    if not (old := [row[0] for row in page if not is_current(row[5])]):
        return page, {}
    texts = {seq: record.text for seq, record in store.at(old).items()}
    again = {seq: analyse(texts.get(seq, "")) for seq in old}
    return [(*row[:5], *again.get(row[0], row[5:])) for row in page], again


def languages_of(traits: np.ndarray) -> Counter[str]:
    """How many characters there are in each language, given a row of traits for each memory."""
    codes, lengths = (traits[:, TRAITS.index(name)] for name in ("language", "length"))
    totals = {code: int(lengths[codes == code].sum()) for code in set(codes.tolist())}
    return Counter({language_code(code): total for code, total in totals.items()})


def years_of(times: Sequence[float], others: range = range(0)) -> range:
    """The latest of the years that some times, and other years, span."""
    years = [*others, *(to_datetime(time).year for time in times)]
    return range(min(years), max(years) + 1)[-_MAX_YEARS:] if years else range(0)


def numbers(blobs: Sequence[bytes]) -> np.ndarray:
    """Stored arrays of an analysis, as one."""
    return np.frombuffer(b"".join(blobs), np.uint32)
