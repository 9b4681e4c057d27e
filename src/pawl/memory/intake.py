"""Storing memories, and what follows: the limit on their number, their vectors, the librarian."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from pawl.core.errors import StoreError
from pawl.core.memory_policy import MemoryPolicy
from pawl.core.text import clip
from pawl.encoders.encoder import Encoder
from pawl.encoders.hub import EncoderError
from pawl.memory.index.embedding import encode, space_of
from pawl.memory.librarian.librarian import Librarian, as_decided
from pawl.memory.librarian.rules import Decision, Neighbour
from pawl.memory.records import Entry, Ingested, Progress, Record, Remembered
from pawl.memory.search.search import QUESTION_CHARACTERS, Search
from pawl.memory.store import MemoryStore
from pawl.memory.write.archive import keep_within
from pawl.memory.write.writer import OnStored, Writer
from pawl.models.blocking import Complete

#: It is asked anew at each step, so that a guard's switch takes effect at once.
PolicyNow = Callable[[], MemoryPolicy]

_NEIGHBOURS = 6
#: A write that adds at least one part in so many to a store makes all its missing vectors.
_MOVED_BY_A_WRITE = 10
#: A sync leaves so few vectors to the next search, which has to load the encoder anyway.
_LEFT_TO_A_SEARCH = 64


class Intake:
    """The way of notes and turns into one store. `on_ingest` hears each batch."""

    def __init__(
        self,
        store: MemoryStore,
        writer: Writer,
        search: Search,
        complete: Complete,
        on_ingest: Callable[[], None],
    ) -> None:
        self._store = store
        self._writer = writer
        self._search = search
        self._librarian = Librarian(store, self._neighbours, complete)
        self._on_ingest = on_ingest

    def save(
        self, policy: PolicyNow, text: str, kind: str | None, replaces: str | None, by: str | None
    ) -> Remembered:
        """Stores one note that is said now."""
        before = self._store.clock()
        result = self._writer.remember(text, kind, replaces, by)
        if result.status == "saved":
            self._after_writing(policy, before, result.warnings, None)
            if policy().librarian != "off" and (note := self._store.with_id(result.id or "")):
                return as_decided(result, note, self._review(policy, note, result.warnings))
        return result

    def add_quickly(self, entries: Sequence[Entry], outcome: Ingested, hear: OnStored) -> None:
        """With no vectors, which the search makes as it has time, and no model's call."""
        with self._writer.importing(entries) as mark:
            list(self._writer.add(entries, mark, outcome, hear))

    def add(
        self,
        policy: PolicyNow,
        progress: Progress | None,
        entries: Sequence[Entry],
        outcome: Ingested,
        hear: OnStored,
        *,
        may_defer: bool = False,
    ) -> None:
        if not entries:
            return
        before = self._store.clock()
        with self._writer.importing(entries) as mark:
            for done in self._writer.add(entries, mark, outcome, hear):
                if progress:
                    progress("storing", done, len(entries))
            if may_defer and self._store.count_since_last_vector() <= _LEFT_TO_A_SEARCH:
                self._keep_within_limit(policy)
            else:  # An import that is run again after a kill finishes the vectors too.
                after = 0 if outcome.known or may_defer else before
                self._after_writing(policy, after, outcome.warnings, progress)
            if policy().librarian != "off":
                for note in self._store.undecided_notes(mark.began_at):
                    self._review(policy, note, outcome.warnings)
        if outcome.added or mark.stored:
            self._on_ingest()

    def encode(self, encoder: Encoder, after: int, progress: Progress | None) -> int:
        """Makes the missing vectors of what was stored after a tick, and says how many."""
        seqs = self._store.unencoded(space_of(encoder), after)
        # So much new text may have changed the encoder. Then the older memories move with it.
        if after and len(seqs) * _MOVED_BY_A_WRITE >= after:
            seqs = self._store.unencoded(space_of(encoder))
        for done in encode(self._store, encoder, seqs):
            if progress:
                progress("encoding", done, len(seqs))
        return len(seqs)

    def _review(self, policy: PolicyNow, note: Record, warnings: list[str]) -> Decision | None:
        """The note is stored already, so a failure here loses nothing."""
        try:
            return self._librarian.review(note, lambda: policy().librarian, warnings)
        except StoreError as error:
            warnings.append(f"The librarian's decision was not stored. {error}")
            return None

    def _neighbours(self, note: Record) -> list[Neighbour]:
        """The current notes that are most like this one, and were said before it."""
        text = clip(note.text, QUESTION_CHARACTERS)
        hits = self._search.rank(text, _NEIGHBOURS * 3, "hybrid", "lookup", turns=False).hits
        found = self._store.at([hit.seq for hit in hits])
        near = [found[hit.seq] for hit in hits if hit.seq in found and hit.state == "active"]
        near = [one for one in near if one.said_before(note)][:_NEIGHBOURS]
        cosines = [0.0] * len(near)
        with suppress(EncoderError):
            if self._search.encoders and near:
                texts = [one.text[:1000] for one in (note, *near)]
                vectors = self._search.encoder().passages(texts)
                cosines = (vectors[1:] @ vectors[0]).tolist()
        return list(map(Neighbour, near, cosines))

    def _keep_within_limit(self, policy: PolicyNow) -> None:
        if (limit := policy().max_memories) is not None:
            keep_within(self._store, limit)

    def _after_writing(
        self, policy: PolicyNow, before: int, warnings: list[str], progress: Progress | None
    ) -> None:
        self._keep_within_limit(policy)
        encoder = None
        try:
            if self._search.encoders:
                self.encode(encoder := self._search.encoder(), before, progress)
        except EncoderError as error:
            warnings.append(f"It is stored, and found by keyword until the encoder works. {error}")
        self._search.update_remote(encoder)
