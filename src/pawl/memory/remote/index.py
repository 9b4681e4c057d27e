"""A process's view of a tenant's remote index. It holds only totals."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pawl.core.errors import StoreError
from pawl.memory.index.index import years_of
from pawl.memory.index.source import IndexSource
from pawl.memory.index.speakers import Speakers
from pawl.memory.remote.blocks import Census, seqs_of
from pawl.memory.remote.filing import WORDS, Filing
from pawl.memory.remote.lookups import Lookups
from pawl.memory.remote.tables import Block, Layer, RemoteTables


class _View(NamedTuple):
    """A layer's blocks, as they were at a tick. An erasure changes them, and not the layer."""

    layer: Layer
    tick: int
    blocks: list[Block]


class RemoteIndex:
    """What stands in for an `Index` of the whole store. It has an `Index`'s totals, and no rows."""

    #: The layers of words, and of the vectors in `space`. `caught_up` sets them.
    words: Layer
    signs: Layer

    def __init__(self, store: IndexSource, tables: RemoteTables, max_in_process: int) -> None:
        self.store = store
        self.lookups = tables.beside(Lookups)
        self.space: str | None = None
        #: The mean of the vectors in `space`, if there are any.
        self.mean: np.ndarray | None = None
        self._tables = tables
        self._filing = Filing(store, tables)
        self._max_in_process = max_in_process
        self._is_in_use = False
        self._next_count = max_in_process
        self._views: dict[str, _View] = {}
        self._total_words([])

    def is_wanted(self) -> bool:
        """Whether the tenant has too many memories for a process to hold. A yes is final."""
        if not self._is_in_use and (now := self.store.clock()) > self._next_count:
            self._is_in_use = self._tables.has_more_than(self._max_in_process)
            self._next_count = now + self._max_in_process // 100
        return self._is_in_use

    def caught_up(self, space: str | None) -> "RemoteIndex":
        """Raises `ReadOnly` if the index is behind, and this role may not write it."""
        with suppress(StoreError):  # The server may restart in the midst of a transaction.
            self._catch_up(space)
            return self
        self._catch_up(space)
        return self

    def unencoded(self) -> np.ndarray:
        """The seqs that have no vector in `space`."""
        assert self.space
        encoded = {one.number: one.memories for one in self._views[self.space].blocks}
        for block in self._views[WORDS].blocks:
            if block.memories > encoded.get(block.number, 0):
                return np.array(self.store.unencoded(self.space, seqs_of(block.number)[0] - 1))
        return np.zeros(0, np.int64)

    def _catch_up(self, space: str | None) -> None:
        if not self._views and not self._tables.exist():
            self._tables.create()
        now = self.store.clock()
        if self._refreshed(WORDS, now):
            self.words, _, blocks = self._views[WORDS]
            self._total_words(blocks)
        if space and (self._refreshed(space, now) or space != self.space):
            self.space, (self.signs, _, blocks) = space, self._views[space]
            sums = [np.frombuffer(one.summary, np.float32) for one in blocks]
            count = sum(one.passages for one in blocks)
            self.mean = np.sum(sums, axis=0) / count if count else None

    def _refreshed(self, name: str, now: int) -> bool:
        layer, view = self._filing.catch_up(name, now), self._views.get(name)
        if view and (view.layer, view.tick) == (layer, now):
            return False
        self._views[name] = _View(layer, now, self._tables.blocks(layer))
        return True

    def _total_words(self, blocks: list[Block]) -> None:
        census = Census.total(Census.unpacked(one.summary) for one in blocks)
        self.size = sum(one.memories for one in blocks)
        self.passages, self.terms = sum(one.passages for one in blocks), census.terms
        self.has_notes, self.languages = census.has_notes, census.languages
        self.years, self.speakers = years_of(census.times), Speakers()
        for name in census.speakers:
            self.speakers.number(name)
