"""One tenant's items in the database. Unlike a memory, an item is overwritten and deleted."""

import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from pawl.core.errors import UsageError
from pawl.db.database import Database, Row, Value
from pawl.memory.records import Record, Transition
from pawl.memory.tables import TenantTables
from pawl.memory.text.analysis import Analysis

Namespace = tuple[str, ...]

_KIND = "item"
_PAGE = 2000
#: An entry in an index of PostgreSQL's has room for about 2,700 bytes, the tenant's name included.
_MAX_ADDRESS = 1800
_ITEM = "seq, namespace, key, value, created_at, updated_at"
_BELOW = "tenant = ? AND namespace >= ? AND namespace < ?"
_EXACTLY = "tenant = ? AND namespace = ? AND key = ?"


class StoredItem(NamedTuple):
    """An item as the database holds it."""

    #: It is new after each overwrite.
    seq: int
    namespace: Namespace
    key: str
    #: As JSON.
    value: str
    created_at: float
    updated_at: float


class ItemStore(TenantTables):
    """The items at and below a namespace. To a search, their texts are all the notes there are."""

    _CLOCKS, _SUBJECT = "memory_item_clocks", "items"

    def __init__(self, database: Database, tenant: str, namespace: Namespace = ()) -> None:
        super().__init__(database, tenant)
        # A label in JSON shows where it ends, so ("a",) is no prefix of ("ab",).
        self._namespace = "".join(f"{json.dumps(label)}," for label in namespace)
        self._range = self._namespace, f"{self._namespace}~"

    def below(self, namespace: Namespace) -> "ItemStore":
        """`namespace` is given from the top."""
        return ItemStore(self._database, self._tenant, namespace)

    def put(self, key: str, value: str, text: str, analysis: Analysis) -> int:
        address = self._namespace, json.dumps(key)
        if sum(map(len, address)) > _MAX_ADDRESS:
            raise UsageError(
                f"The key {key[:40]!r} and its namespace take over {_MAX_ADDRESS:,} characters "
                "as JSON. Shorten them, or use a hash."
            )
        seq, now = self._tick(), time.time()
        old = self._execute(
            f"DELETE FROM memory_items WHERE {_EXACTLY} RETURNING place, created_at", *address
        )
        place, created_at = old[0] if old else (seq, now)
        row = (*address, seq, place, created_at, now, "", 0, *analysis, b"", text, value)
        self._execute(f"INSERT INTO memory_items VALUES (?{', ?' * len(row)})", *row)
        return seq

    def delete(self, key: str) -> None:
        sql = f"DELETE FROM memory_items WHERE {_EXACTLY}"
        self._execute(sql, self._namespace, json.dumps(key))

    def get(self, key: str) -> StoredItem | None:
        return next(self._items(_EXACTLY, self._namespace, json.dumps(key)), None)

    def oldest(self, many: int | None = None) -> Iterator[StoredItem]:
        """By when each key was first put."""
        limit = "" if many is None else f"LIMIT {min(many, 2**62):d}"
        return self._items(f"{_BELOW} ORDER BY place {limit}", *self._range)

    def numbered(self, seqs: Sequence[int]) -> dict[int, StoredItem]:
        return {item.seq: item for among in _among(seqs) for item in self._items(among)}

    def searchable(self) -> dict[int, str]:
        """For the `seq` of each item that has a text, the encoder of its vectors."""
        return dict(self._texts("seq, encoder"))

    def namespaces(self) -> list[Namespace]:
        sql = f"SELECT DISTINCT namespace FROM memory_items WHERE {_BELOW}"
        return [_labels(namespace) for (namespace,) in self._select(sql, *self._range)]

    def at(self, seqs: Sequence[int]) -> dict[int, Record]:
        sql = "SELECT seq, updated_at, text FROM memory_items WHERE "
        return {
            seq: Record(seq, str(seq), _KIND, None, None, None, updated_at, text)
            for among in _among(seqs)
            for seq, updated_at, text in self._select(sql + among)
        }

    def with_id(self, memory_id: str) -> Record | None:
        return self.at([int(memory_id)]).get(int(memory_id))

    def put_vectors(self, encoder: str, seq: int, vectors: bytes) -> None:
        self._execute(
            "UPDATE memory_items SET encoder = ?2, encoded_at = ?3, vectors = ?4 "
            "WHERE tenant = ?1 AND seq = ?5 AND encoder != ?2",
            encoder,
            self._tick(),
            vectors,
            seq,
        )

    def put_analysis(self, seq: int, analysis: Iterable[bytes]) -> None:
        columns = "traits = ?3, sizes = ?4, terms = ?5"
        self._execute(
            f"UPDATE memory_items SET {columns} WHERE tenant = ?1 AND seq = ?2", seq, *analysis
        )

    def count_vectors(self) -> dict[str, int]:
        return Counter(filter(None, self.searchable().values()))

    def unencoded(self, encoder: str, after: int = 0) -> list[int]:
        return [seq for seq, own in self.searchable().items() if own != encoder and seq > after]

    def new_memories(self, after: int, upto: int) -> Iterator[list[Row]]:
        # With `+ 0`, the database goes by the namespace, and not through all of the tenant's items.
        columns = f"seq, '{_KIND}', NULL, NULL, updated_at, traits, sizes, terms"
        return _pages(self._texts(columns, "AND seq + 0 > ? AND seq + 0 <= ?", after, upto))

    def new_vectors(self, encoder: str, after: int, upto: int) -> Iterator[list[Row]]:
        condition = "AND encoder = ? AND encoded_at > ? AND encoded_at <= ?"
        return _pages(self._texts("encoded_at, seq, vectors", condition, encoder, after, upto))

    def new_transitions(self, after: int, upto: int) -> list[Transition]:
        """What is deleted leaves no trace, so whoever keeps an index must look for what is gone."""
        return []

    def _texts(self, columns: str, condition: str = "", *values: Value) -> list[Row]:
        sql = f"SELECT {columns} FROM memory_items WHERE {_BELOW} AND text != '' {condition}"
        return self._select(sql, *self._range, *values)

    def _items(self, condition: str, *values: Value) -> Iterator[StoredItem]:
        rows = self._select(f"SELECT {_ITEM} FROM memory_items WHERE {condition}", *values)
        return (StoredItem(row[0], _labels(row[1]), json.loads(row[2]), *row[3:]) for row in rows)


def _labels(namespace: str) -> Namespace:
    return tuple(json.loads(f"[{namespace[:-1]}]"))


def _among(seqs: Sequence[int]) -> Iterator[str]:
    for start in range(0, len(seqs), _PAGE):
        yield f"tenant = ? AND seq IN ({', '.join(map(str, seqs[start : start + _PAGE]))})"


def _pages(rows: list[Row]) -> Iterator[list[Row]]:
    rows.sort()
    return (rows[start : start + _PAGE] for start in range(0, len(rows), _PAGE))
