"""What a search asks of the remote index."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pawl.db.database import Row, Value
from pawl.memory.index.filter import Filter
from pawl.memory.records import TURN, Transition
from pawl.memory.remote.blocks import OCCURRENCE, signs_of
from pawl.memory.remote.tables import SESSION_KEY, Layer
from pawl.memory.tables import INDEXED_COLUMNS, TRANSITION_COLUMNS, TenantTables

#: A memory is hidden if the last of its transitions of one kind is the one that hides it,
#: as in `Index.apply`.
_LAST = "max(tick) FILTER (WHERE change {})"
_INVALIDATED = " = ".join(
    _LAST.format(changes)
    for changes in (
        "IN ('invalidated', 'withdrawn')",
        "NOT IN ('archived', 'unarchived', 'repeated')",
    )
)
_ARCHIVED = " = ".join(map(_LAST.format, ("= 'archived'", "IN ('archived', 'unarchived')")))


class Prior(NamedTuple):
    """How many signs nearer a memory counts, for who said it and when."""

    speakers: list[tuple[Sequence[str], float]]
    #: The times at which the value changes, in order, and the value from each on.
    times: Sequence[float]
    by_time: Sequence[float]


class _Query:
    """The values of a statement, numbered as they are put into it. The tenant is the first."""

    def __init__(self) -> None:
        self.values: list[Value] = []

    def __call__(self, *values: Value) -> str:
        first = len(self.values) + 2
        self.values += values
        return ", ".join(f"?{first + at}" for at in range(len(values)))

    def passing(self, wanted: Filter, is_note: str) -> str:
        """The condition on the row that is named `one`."""
        hides = _INVALIDATED if wanted.archived else f"{_INVALIDATED} OR {_ARCHIVED}"
        hidden = f"SELECT seq FROM memory_transitions WHERE tenant = ?1 GROUP BY seq HAVING {hides}"
        parts = [f"NOT EXISTS (SELECT FROM ({hidden}) hidden WHERE hidden.seq = one.seq)"]
        if wanted.after:
            parts.append(f"seq > {wanted.after:d}")
        if not wanted.turns:
            parts.append(is_note)
        elif wanted.speakers:
            parts.append(f"({is_note} OR speaker IN ({self(*wanted.speakers)}))")
        return " AND ".join(parts)


class Lookups(TenantTables):
    """The reads of one tenant's remote index, and of the memories that it points to."""

    def holding(self, layer: Layer, terms: Iterable[int]) -> dict[int, int]:
        """How many passages hold each term."""
        sql = (
            "SELECT term, sum(passages) FROM memory_index_postings "
            "WHERE layer = ? AND term = ANY(?::bigint[]) GROUP BY term"
        )
        return dict(self._database.read(sql, layer.id, _array(terms)))

    def occurrences(self, layer: Layer, terms: Iterable[int]) -> np.ndarray:
        """Of any of these terms, in the order of their passages."""
        sql = (
            "SELECT string_agg(occurrences, '') FROM memory_index_postings "
            "WHERE layer = ? AND term = ANY(?::bigint[])"
        )
        ((data,),) = self._database.read(sql, layer.id, _array(terms))
        found = np.frombuffer(data or b"", OCCURRENCE)
        return found[np.argsort(found["passage"], kind="stable")]

    def nearest(
        self, layer: Layer, vector: np.ndarray, prior: Prior, wanted: Filter, many: int
    ) -> list[int]:
        """The seqs of the passages whose signs are nearest. All are scanned, so none is missed."""
        given = _Query()
        distance = self._distance.format(f'{given(*signs_of(vector[None]))}::"bit"')
        gains = [
            f"CASE WHEN speaker IN ({given(*names)}) THEN {given(gain)}::float8 ELSE 0 END"
            for names, gain in prior.speakers
            if names
        ]
        if prior.times:
            step = f"width_bucket(time, {given(_array(prior.times))}::float8[])"
            gains.append(f"coalesce(({given(_array(prior.by_time))}::float8[])[{step}], 0)")
        order = f"{distance} - trunc({' + '.join(gains)})" if gains else distance
        sql = (
            f"SELECT seq FROM memory_index_signs one WHERE layer = {layer.id:d} "
            f"AND {given.passing(wanted, 'is_note')} ORDER BY {order}, seq DESC LIMIT {many:d}"
        )
        return [seq for (seq,) in self._select(sql, *given.values)]

    def passing(self, seqs: Iterable[int], wanted: Filter) -> list[int]:
        given = _Query()
        among, passes = given(_array(seqs)), given.passing(wanted, f"kind != '{TURN}'")
        sql = f"SELECT seq FROM memories one WHERE tenant = ?1 AND seq = ANY({among}::bigint[])"
        return [seq for (seq,) in self._select(f"{sql} AND {passes}", *given.values)]

    def around(self, seqs: Iterable[int], before: int, after: int) -> list[Row]:
        """For each that is a turn: those before it in its session, its seq, and those after."""
        same = (
            f"ARRAY(SELECT seq FROM memories other WHERE other.tenant = ?1 AND kind = '{TURN}' "
            f"AND {SESSION_KEY.format('other')} = {SESSION_KEY.format('one')} AND other.seq"
        )
        return self._select(
            f"SELECT {same} < one.seq ORDER BY seq DESC LIMIT {before:d}), seq, "
            f"{same} > one.seq ORDER BY seq LIMIT {after:d}) FROM memories one "
            f"WHERE tenant = ?1 AND seq = ANY(?2::bigint[]) AND kind = '{TURN}'",
            _array(seqs),
        )

    def memories(self, seqs: Iterable[int], space: str | None) -> list[Row]:
        """As `IndexSource.new_memories` gives them, each with its vectors or None."""
        return self._select(
            f"SELECT {INDEXED_COLUMNS}, (SELECT vectors FROM memory_vectors v "
            "WHERE v.tenant = ?1 AND v.seq = m.seq AND encoder = ?3) "
            "FROM memories m WHERE tenant = ?1 AND seq = ANY(?2::bigint[])",
            _array(seqs),
            space,
        )

    def transitions(self, seqs: Iterable[int]) -> list[Transition]:
        sql = (
            f"SELECT {TRANSITION_COLUMNS} FROM memory_transitions "
            "WHERE tenant = ? AND seq = ANY(?::bigint[]) ORDER BY tick"
        )
        return [Transition(*row) for row in self._select(sql, _array(seqs))]

    @cached_property
    def _distance(self) -> str:
        """The Hamming distance from `{}`: by pgvector 0.7 or later, if this role may use it."""
        found = self._database.read(
            "SELECT extnamespace::regnamespace::text FROM pg_extension JOIN pg_proc "
            "ON pronamespace = extnamespace WHERE extname = 'vector' "
            "AND proname = 'hamming_distance' AND has_schema_privilege(extnamespace, 'USAGE')"
        )
        return f"{found[0][0]}.hamming_distance(signs, {{}})" if found else "bit_count(signs # {})"


def _array(numbers: Iterable[float]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"
