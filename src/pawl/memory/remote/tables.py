"""The tables of the remote index, and the statements that write them."""

from collections.abc import Iterable
from typing import NamedTuple

from pawl.db.database import Row
from pawl.memory.records import TURN
from pawl.memory.tables import LOCAL_TIME, TenantTables

#: A session's name may be too long for an index.
SESSION_KEY = "md5(coalesce({}.session, ''))::uuid"

_DEFINITION = f"""
    CREATE TABLE memory_index_layers (
        id     SERIAL PRIMARY KEY,
        tenant TEXT   NOT NULL,
        name   TEXT   NOT NULL,
        tick   BIGINT NOT NULL,
        UNIQUE (tenant, name)
    );
    CREATE TABLE memory_index_blocks (
        layer    INTEGER NOT NULL,
        block    INTEGER NOT NULL,
        memories INTEGER NOT NULL,
        passages INTEGER NOT NULL,
        summary  BYTEA   NOT NULL,
        PRIMARY KEY (layer, block)
    );
    CREATE TABLE memory_index_postings (
        layer       INTEGER NOT NULL,
        block       INTEGER NOT NULL,
        term        BIGINT  NOT NULL,
        passages    INTEGER NOT NULL,
        occurrences BYTEA   NOT NULL
    );
    CREATE INDEX ON memory_index_postings (layer, term);
    CREATE INDEX ON memory_index_postings (layer, block);
    CREATE TABLE memory_index_signs (
        layer   INTEGER NOT NULL,
        block   INTEGER NOT NULL,
        seq     BIGINT  NOT NULL,
        is_note BOOLEAN NOT NULL,
        signs   "bit"   NOT NULL,
        speaker TEXT COLLATE "C",
        time    DOUBLE PRECISION
    );
    ALTER TABLE memory_index_signs ALTER signs SET STORAGE PLAIN;
    CREATE INDEX ON memory_index_signs (layer, block);
    CREATE INDEX memories_by_session ON memories (tenant, ({SESSION_KEY.format("memories")}), seq)
        WHERE kind = '{TURN}'
"""
_BY_BLOCK = ("memory_index_blocks", "memory_index_postings", "memory_index_signs")


class Layer(NamedTuple):
    """One tenant's words, or one encoder's vectors, as of a tick."""

    id: int
    name: str
    tick: int


class Block(NamedTuple):
    """What one block of a layer holds."""

    number: int
    memories: int
    passages: int
    #: For words, a `Census` as JSON. For vectors, their sum.
    summary: bytes


class RemoteTables(TenantTables):
    """One tenant's layers. Each method that writes needs a transaction, except for `create`."""

    def exist(self) -> bool:
        # Unlike `to_regclass`, this sees what another process made during this transaction.
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self._database.read(sql, "memory_index_signs"))

    def create(self) -> None:
        with self._database.transaction("remote index"):
            for statement in () if self.exist() else _DEFINITION.split(";"):
                self._database.execute(statement)

    def has_more_than(self, many: int) -> bool:
        """Whether the tenant has more memories. It counts no further."""
        return bool(self._select("SELECT 1 FROM memories WHERE tenant = ? OFFSET ? LIMIT 1", many))

    def layers(self) -> dict[str, Layer]:
        rows = self._select("SELECT id, name, tick FROM memory_index_layers WHERE tenant = ?")
        return {row[1]: Layer(*row) for row in rows}

    def has_memories(self, ticks: range) -> bool:
        sql = f"SELECT 1 FROM memories WHERE tenant = ? AND {_within('seq', ticks)}"
        return bool(self._select(f"{sql} ORDER BY seq LIMIT 1"))

    def has_vectors(self, space: str, ticks: range) -> bool:
        sql = "SELECT 1 FROM memory_vectors WHERE tenant = ? AND encoder = ?"
        return bool(
            self._select(f"{sql} AND {_within('tick', ticks)} ORDER BY tick LIMIT 1", space)
        )

    def add_layer(self, name: str) -> Layer:
        sql = "INSERT INTO memory_index_layers VALUES (DEFAULT, ?, ?, 0) RETURNING id, name, tick"
        return Layer(*self._execute(sql, name)[0])

    def advance(self, layer: Layer, tick: int) -> None:
        sql = "UPDATE memory_index_layers SET tick = ?3 WHERE tenant = ?1 AND id = ?2"
        self._execute(sql, layer.id, tick)

    def drop(self, layer: Layer) -> None:
        for table in _BY_BLOCK:
            self._database.execute(f"DELETE FROM {table} WHERE layer = ?", layer.id)
        self._execute("DELETE FROM memory_index_layers WHERE tenant = ? AND id = ?", layer.id)

    def clear(self, layer: Layer, block: int) -> None:
        for table in _BY_BLOCK:
            sql = f"DELETE FROM {table} WHERE layer = ? AND block = ?"
            self._database.execute(sql, layer.id, block)

    def blocks(self, layer: Layer, only: int | None = None) -> list[Block]:
        sql = "SELECT block, memories, passages, summary FROM memory_index_blocks WHERE layer = ?"
        sql += " ORDER BY block" if only is None else f" AND block = {only:d}"
        return [Block(*row) for row in self._database.read(sql, layer.id)]

    def add_to_block(self, layer: Layer, block: Block) -> None:
        """The counts are added to the block's, and the summary replaces its own."""
        self._database.execute(
            "INSERT INTO memory_index_blocks AS old VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT (layer, block) DO UPDATE SET "
            "memories = old.memories + ?3, passages = old.passages + ?4, summary = ?5",
            layer.id,
            *block,
        )

    def add_postings(self, layer: Layer, block: int, postings: Iterable[Row]) -> None:
        """Each is a term, how many passages hold it, and its occurrences."""
        self._database.load("memory_index_postings", ((layer.id, block, *row) for row in postings))

    def add_signs(self, layer: Layer, block: int, rows: Iterable[Row]) -> None:
        self._database.load("memory_index_signs", ((layer.id, block, *row) for row in rows))

    def vectors(self, space: str, ticks: range, seqs: range) -> list[Row]:
        """Each memory's seq, kind, speaker, time, number of passages and vectors."""
        return self._select(
            f"SELECT seq, kind, speaker, {LOCAL_TIME}, length(sizes) / 4, vectors "
            "FROM memory_vectors JOIN memories USING (tenant, seq) WHERE tenant = ? "
            f"AND encoder = ? AND {_within('tick', ticks)} AND {_within('seq', seqs)} ORDER BY seq",
            space,
        )

    def analyze(self) -> None:
        """After a large change, the planner would go by old sizes until the next autovacuum."""
        self._database.execute(f"ANALYZE memories, memory_vectors, {', '.join(_BY_BLOCK)}")


def _within(column: str, numbers: range) -> str:
    return f"{column} >= {numbers.start:d} AND {column} < {numbers.stop:d}"
