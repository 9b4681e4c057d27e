"""Keeping the remote index up with the store. Any process may, and a killed one loses one step."""

from collections.abc import Collection
from itertools import groupby

import numpy as np

from pawl.db.database import Row
from pawl.memory.index.index import reanalysed
from pawl.memory.index.source import IndexSource
from pawl.memory.index.vectors import inverse_norms
from pawl.memory.records import TURN
from pawl.memory.remote.blocks import BLOCK, Census, block_of, postings_of, seqs_of, signs_of
from pawl.memory.remote.tables import Block, Layer, RemoteTables
from pawl.memory.text.analysis import VERSION

#: The layer of words. One of vectors is named as its space is.
WORDS = f"words {VERSION}"

_LARGE_CHANGE = 10 * BLOCK


class Filing:
    """The writes to one tenant's remote index."""

    def __init__(self, store: IndexSource, tables: RemoteTables) -> None:
        self._store = store
        self._tables = tables

    def catch_up(self, name: str, now: int) -> Layer:
        """The layer, made if need be, with all that was stored up to that tick."""
        layer = self._tables.layers().get(name)
        began = layer.tick if layer else 0
        while not layer or self._lacks(layer, range(layer.tick + 1, now + 1)):
            with self._store.transaction():
                layer = self._step(self._tables.layers().get(name) or self._tables.add_layer(name))
        if layer.tick - began > _LARGE_CHANGE:
            self._tables.analyze()
        return layer

    def refile(self, erased: Collection[int]) -> None:
        """Rebuilds the blocks of these seqs, in the transaction that has erased their memories."""
        for layer in self._tables.layers().values():
            if layer.name.startswith("words ") and layer.name != WORDS:
                self._tables.drop(layer)
                continue
            for block in set(map(block_of, erased)):
                self._tables.clear(layer, block)
                self._file(layer, range(1, layer.tick + 1), seqs_of(block))

    def drop_all(self, but: str) -> None:
        """Drops the layers of other encoders, and of another analysis. It needs a transaction."""
        for layer in self._tables.layers().values():
            if layer.name not in (WORDS, but):
                self._tables.drop(layer)

    def _lacks(self, layer: Layer, ticks: range) -> bool:
        """It takes no lock, so a search that has nothing to file waits for no writer."""
        if layer.name == WORDS:
            return bool(ticks) and self._tables.has_memories(ticks)
        return bool(ticks) and self._tables.has_vectors(layer.name, ticks)

    def _step(self, layer: Layer) -> Layer:
        """Files what was stored up to the end of the next block."""
        block = block_of(layer.tick + 1)
        first, upto = layer.tick + 1, min(self._store.clock(), seqs_of(block)[-1])
        # Each write has added rows of its own. A full block is merged into one row for each term.
        if layer.name == WORDS and upto == seqs_of(block)[-1]:
            self._tables.clear(layer, block)
            first = seqs_of(block)[0]
        self._file(layer, range(first, upto + 1), range(1, upto + 1))
        self._tables.advance(layer, upto)
        return layer._replace(tick=upto)

    def _file(self, layer: Layer, ticks: range, seqs: range) -> None:
        """Adds what was stored at those ticks, of the memories with those seqs."""
        if layer.name == WORDS:  # A memory's seq is its tick.
            after, upto = max(ticks.start, seqs.start) - 1, min(ticks.stop, seqs.stop) - 1
            rows = [row for page in self._store.new_memories(after, upto) for row in page]
        else:
            rows = self._tables.vectors(layer.name, ticks, seqs)
        add = self._add_words if layer.name == WORDS else self._add_signs
        for block, own in groupby(rows, lambda row: block_of(row[0])):
            add(layer, block, list(own))

    def _add_words(self, layer: Layer, block: int, page: list[Row]) -> None:
        page, again = reanalysed(self._store, page)
        for seq, analysis in again.items():
            self._store.put_analysis(seq, analysis)
        earlier = (Census.unpacked(one.summary) for one in self._tables.blocks(layer, block))
        summary = Census.total([*earlier, Census.of(page)]).packed()
        passages = sum(len(sizes) // 4 for *_, sizes, _ in page)
        self._tables.add_postings(layer, block, postings_of(page))
        self._tables.add_to_block(layer, Block(block, len(page), passages, summary))

    def _add_signs(self, layer: Layer, block: int, page: list[Row]) -> None:
        passages = [
            (seq, kind != TURN, speaker, time)
            for seq, kind, speaker, time, count, _ in page
            for _ in range(count)
        ]
        data = b"".join(row[-1] for row in page)
        vectors = np.frombuffer(data, np.int8).reshape(len(passages), -1).astype(np.float32)
        total = np.einsum("i,ij->j", inverse_norms(vectors), vectors)
        for earlier in self._tables.blocks(layer, block):
            total += np.frombuffer(earlier.summary, np.float32)
        signed = zip(passages, signs_of(vectors), strict=True)
        self._tables.add_signs(layer, block, ((*row[:2], bits, *row[2:]) for row, bits in signed))
        self._tables.add_to_block(layer, Block(block, len(page), len(passages), total.tobytes()))
