"""A process's view of a tenant's remote index. It holds only totals."""

import numpy as np

from pawl.memory.index.index import years_of
from pawl.memory.index.source import IndexSource
from pawl.memory.index.speakers import Speakers
from pawl.memory.remote.blocks import Census, seqs_of
from pawl.memory.remote.filing import WORDS, Filing
from pawl.memory.remote.lookups import Lookups
from pawl.memory.remote.tables import Block, Layer, RemoteTables


class RemoteIndex:
    """It has the attributes of an `Index` that describe the whole store, once it has caught up."""

    def __init__(self, store: IndexSource, tables: RemoteTables, max_in_process: int) -> None:
        self.store = store
        self.lookups = tables.beside(Lookups)
        self._tables = tables
        self._filing = Filing(store, tables)
        self._max_in_process = max_in_process
        self._is_in_use = False
        self._next_count = max_in_process
        self._layers: dict[str, tuple[Layer, list[Block]]] = {}
        #: The tick at which each was read. An erasure changes the blocks, and not the layer.
        self._read_at: dict[str, int] = {}
        self.space: str | None = None

    def is_wanted(self) -> bool:
        """Whether the tenant has, or has had, too many memories for a process to hold."""
        if not self._is_in_use and (now := self.store.clock()) > self._next_count:
            self._is_in_use = self._tables.has_more_than(self._max_in_process)
            self._next_count = now + self._max_in_process // 100
        return self._is_in_use

    def caught_up(self, space: str | None) -> "RemoteIndex":
        """Raises `ReadOnly` if the index is behind, and this role may not write it."""
        if not self._layers and not self._tables.exist():
            self._tables.create()
        now = self.store.clock()
        if self._refreshed(WORDS, now):
            self.words, blocks = self._layers[WORDS]
            census = Census.total(Census.unpacked(one.summary) for one in blocks)
            self.size = sum(one.memories for one in blocks)
            self.passages, self.terms = sum(one.passages for one in blocks), census.terms
            self.has_notes, self.languages = census.has_notes, census.languages
            self.years, self.speakers = years_of(census.times), Speakers()
            for name in census.speakers:
                self.speakers.number(name)
        if space:
            self._refreshed(space, now)
            self.space, (self.signs, blocks) = space, self._layers[space]
            sums = [np.frombuffer(one.summary, np.float32) for one in blocks]
            count = sum(one.passages for one in blocks)
            #: The mean of the vectors, if there are any.
            self.mean: np.ndarray | None = np.sum(sums, axis=0) / count if count else None
        return self

    def unencoded(self) -> np.ndarray:
        """The seqs that have no vector in `space`."""
        assert self.space
        encoded = {one.number: one.memories for one in self._layers[self.space][1]}
        for block in self._layers[WORDS][1]:
            if block.memories > encoded.get(block.number, 0):
                return np.array(self.store.unencoded(self.space, seqs_of(block.number)[0] - 1))
        return np.zeros(0, np.int64)

    def _refreshed(self, name: str, now: int) -> bool:
        layer = self._filing.catch_up(name, now)
        if self._read_at.get(name) == now and self._layers[name][0] == layer:
            return False
        self._layers[name] = layer, self._tables.blocks(layer)
        self._read_at[name] = now
        return True
