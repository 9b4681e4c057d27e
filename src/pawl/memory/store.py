"""One tenant's memories in the database."""

import json
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from pawl.core.errors import NotFound, UsageError
from pawl.core.messages import Json
from pawl.core.text import well_formed
from pawl.db.database import Database, Row, Value
from pawl.db.input_history import InputHistory
from pawl.memory.records import TURN, Change, Entry, Record, Scope, Transition
from pawl.memory.remote.tables import RemoteTables
from pawl.memory.tables import INDEXED_COLUMNS, TRANSITION_COLUMNS, SourceTables, TenantTables

if TYPE_CHECKING:
    from pawl.memory.remote.filing import Filing

_PAGE = 2000
_MAX_TRACES = 1000
#: A turn's own id, such as 12, must not pass for the start of another memory's, and erase that.
_LEAST_OF_AN_ID = 6
_BY_MEMORY = (
    "memories",
    "memory_vectors",
    "memory_transitions",
    "memory_visits",
    "memory_decisions",
    "memory_pins",
    "memory_places",
)
_RECORD = "seq, id, kind, source_id, session, speaker, time, text, utc_offset, saved_by, stored_at"
_FIELDS = _RECORD.split(", ")


class MemoryStore(TenantTables):
    """One tenant's memories in the database. Reading a missing store does not create it."""

    def __init__(self, database: Database, tenant: str, scope: Scope = "project") -> None:
        super().__init__(database, tenant)
        self.scope = scope
        self.sources = SourceTables(database, tenant)
        self.remote = RemoteTables(database, tenant) if database.shared else None

    def insert(self, entry: Entry, memory_id: str, digest: str, analysis: Iterable[bytes]) -> int:
        seq = self._tick()
        values = (seq, memory_id, digest, entry.kind, entry.source_id, entry.session, entry.speaker)
        # The two times are equal only if the clock gave both, which `_record` relies on.
        stored_at = entry.time if entry.clocked else time.time()
        origin = entry.utc_offset, entry.saved_by
        self._insert("memories", *values, entry.time, stored_at, *analysis, entry.text, *origin)
        return seq

    def pin(self, seq: int, pinned: bool) -> None:
        self._execute("DELETE FROM memory_pins WHERE tenant = ? AND seq = ?", seq)
        if pinned:
            self._insert("memory_pins", seq)

    def change(
        self,
        seq: int,
        change: Change,
        source: str,
        other: str | None = None,
        at: float | None = None,
    ) -> None:
        """`source` says who decided it."""
        self._insert(
            "memory_transitions", self._tick(), seq, change, other, source, at or time.time()
        )

    def put_vectors(self, encoder: str, seq: int, vectors: bytes) -> None:
        # Another process may have forgotten the memory, or encoded it, in the meantime.
        self._execute(
            "INSERT INTO memory_vectors SELECT tenant, seq, ?2, ?3, ?4 FROM memories "
            "WHERE tenant = ?1 AND seq = ?5 ON CONFLICT DO NOTHING",
            encoder,
            self._tick(),
            vectors,
            seq,
        )

    def put_analysis(self, seq: int, analysis: Iterable[bytes]) -> None:
        columns = "traits = ?3, sizes = ?4, terms = ?5"
        self._execute(
            f"UPDATE memories SET {columns} WHERE tenant = ?1 AND seq = ?2", seq, *analysis
        )

    def drop_vectors(self, but: str) -> None:
        self._execute("DELETE FROM memory_vectors WHERE tenant = ? AND encoder != ?", but)
        if filing := self._filing():
            filing.drop_all(but)

    def erase(self, seq: int) -> None:
        for (text,) in self._select("SELECT text FROM memories WHERE tenant = ? AND seq = ?", seq):
            InputHistory(self._database.folder, self._tenant).erase_quoting(text)
        self.erase_all([seq], for_good=True)

    def erase_all(self, seqs: Sequence[int], *, for_good: bool) -> None:
        """With `for_good`, no import brings them back."""

        def delete() -> None:
            with self.transaction():
                for seq in seqs:
                    self._delete(seq, for_good)
                if filing := self._filing():
                    filing.refile(seqs)

        self._database.deleting(delete)
        self._database.erase_deleted()

    def _filing(self) -> "Filing | None":
        if not (self.remote and self.remote.exist()):
            return None
        from pawl.memory.remote.filing import Filing  # It brings numpy.

        return Filing(self, self.remote)

    def _delete(self, seq: int, for_good: bool) -> None:
        for table, column in (("memories", "digest"), ("memory_places", "alias")) * for_good:
            self._execute(
                f"INSERT INTO memory_tombstones SELECT tenant, {column} FROM {table} "
                f"WHERE tenant = ? AND seq = ? AND {column} IS NOT NULL ON CONFLICT DO NOTHING",
                seq,
            )
        self._execute(
            "DELETE FROM memory_questions WHERE tenant = ?1 AND text IN "
            "(SELECT text FROM memory_questions WHERE tenant = ?1 AND seq = ?2)",
            seq,
        )
        for table in _BY_MEMORY:
            self._execute(f"DELETE FROM {table} WHERE tenant = ? AND seq = ?", seq)
        self.change(seq, "forgotten", "user")

    def note_recall(self, used: Iterable[int], trace: Json | None) -> None:
        with self.transaction():
            if rows := ", ".join(f"(?1, {seq:d}, 1, ?2)" for seq in set(used)):
                self._execute(
                    f"INSERT INTO memory_visits VALUES {rows} ON CONFLICT (tenant, seq) "
                    "DO UPDATE SET visits = memory_visits.visits + 1, visited_at = ?2",
                    time.time(),
                )
            if trace:
                number = self._number("SELECT max(number) FROM memory_traces WHERE tenant = ?") + 1
                self._insert("memory_traces", number, json.dumps(trace))
                old = "DELETE FROM memory_traces WHERE tenant = ? AND number <= ?"
                self._execute(old, number - _MAX_TRACES)

    def unfinished_import(self, digest: str) -> tuple[int, int] | None:
        """The tick at which it began, and how many of its entries it has dealt with."""
        sql = "SELECT began_at, stored FROM memory_imports WHERE tenant = ? AND digest = ?"
        return next(iter(self._select(sql, digest)), None)

    def note_import(self, digest: str, began_at: int, stored: int) -> None:
        self._execute(
            "INSERT INTO memory_imports VALUES (?1, ?2, ?3, ?4) "
            "ON CONFLICT (tenant, digest) DO UPDATE SET stored = ?4",
            digest,
            began_at,
            stored,
        )

    def end_import(self, digest: str) -> None:
        self._execute("DELETE FROM memory_imports WHERE tenant = ? AND digest = ?", digest)

    def note_decision(self, seq: int, data: str) -> None:
        self._insert("memory_decisions", self._tick(), seq, data)

    def decisions(self) -> list[Json]:
        """The librarian's, each with the `tick` at which it was made."""
        sql = "SELECT tick, data FROM memory_decisions WHERE tenant = ? ORDER BY tick"
        return [self._database.parsed(data) | {"tick": tick} for tick, data in self._select(sql)]

    def changed_by(self, source: str) -> list[Record]:
        sql = "SELECT DISTINCT seq FROM memory_transitions WHERE tenant = ? AND source = ?"
        return list(self.at([seq for (seq,) in self._select(sql, source)]).values())

    def overruled(self, source: str) -> list[Record]:
        """The memories that a user restored when `source` had last changed them."""
        sql = (
            "SELECT seq, change, source FROM memory_transitions WHERE tenant = ?1 AND seq IN "
            "(SELECT seq FROM memory_transitions WHERE tenant = ?1 AND source = ?2) "
            "AND change NOT IN ('repeated', 'archived', 'unarchived') ORDER BY seq, tick"
        )
        seqs = [
            then[0]
            for first, then in pairwise(self._select(sql, source))
            if then == (first[0], "active", "user")
            and first[2] == source
            and first[1] != "released"
        ]
        return list(self.at(seqs).values())

    def put_question(self, text: str, seqs: Iterable[int], kind: str, answer: str | None) -> None:
        self._execute("DELETE FROM memory_questions WHERE tenant = ? AND text = ?", text)
        for seq in seqs:
            self._insert("memory_questions", text, seq, kind, answer)

    def questions(self) -> list[Row]:
        """A row for each question and memory: the text, the type, any answer, and the id."""
        return self._select(
            "SELECT q.text, q.type, q.answer, m.id FROM memory_questions q JOIN memories m "
            "ON m.tenant = q.tenant AND m.seq = q.seq WHERE q.tenant = ? ORDER BY q.text"
        )

    def count(self) -> int:
        return self._number("SELECT count(*) FROM memories WHERE tenant = ?")

    def last_seq(self) -> int:
        return self._number("SELECT max(seq) FROM memories WHERE tenant = ?")

    def has_questions(self) -> bool:
        return bool(self._select("SELECT 1 FROM memory_questions WHERE tenant = ? LIMIT 1"))

    def notes_after(self, seq: int) -> list[Record]:
        return self._records("kind != ? AND seq > ?", TURN, seq)

    def pinned(self) -> list[Record]:
        sql = "SELECT seq FROM memory_pins WHERE tenant = ?"
        return list(self.at([seq for (seq,) in self._select(sql)]).values())

    def of_kind(self, kind: str) -> list[Record]:
        return self._records("kind = ?", kind)

    def said_since(self, start: float) -> list[Record]:
        """Those said or said again since then, and perhaps others that changed."""
        changed = "SELECT seq FROM memory_transitions WHERE tenant = ?1 AND time >= ?2"
        return self._records(f"(time >= ?2 OR seq IN ({changed}))", start)

    def speakers_until(self, speakers: Sequence[str], session: str, after: int) -> dict[int, str]:
        """By seq, who speaks next in a session, until one of `speakers` does or it breaks off."""
        later = "FROM memories WHERE tenant = ? AND seq > ? AND seq < ?"
        ends = f"coalesce(session, '') != ? OR speaker IN ({_marks(speakers)})"
        first, upto = f"SELECT seq {later} AND ({ends}) ORDER BY seq LIMIT 1", after + _PAGE
        end = next((seq for (seq,) in self._select(first, after, upto, session, *speakers)), None)
        return dict(self._select(f"SELECT seq, speaker {later}", after, end or upto))

    def once_replaced_by(self, memory_ids: Collection[str]) -> list[tuple[Record, str]]:
        """Each note that one of these has ever superseded, with that one's id."""
        sql = "SELECT seq, other FROM memory_transitions WHERE tenant = ? AND change = 'superseded'"
        rows = self._select(sql) if memory_ids else []
        others = {seq: other for seq, other in rows if other in memory_ids}
        return [(record, others[seq]) for seq, record in self.at(list(others)).items()]

    def last_decider(self, seq: int) -> str | None:
        """Who last changed a memory's state."""
        sql = (
            "SELECT source FROM memory_transitions WHERE tenant = ? AND seq = ? "
            "AND change NOT IN ('repeated', 'archived', 'unarchived') ORDER BY tick DESC LIMIT 1"
        )
        return next((source for (source,) in self._select(sql, seq)), None)

    def notes_of_no_file(self) -> list[Record]:
        """The notes that an import stored with neither a date nor a place, as format 8 did."""
        placed = "SELECT 1 FROM memory_places p WHERE p.tenant = ?1 AND p.seq = memories.seq"
        return self._records(f"kind != ?2 AND time IS NULL AND NOT EXISTS ({placed})", TURN)

    def undecided_notes(self, after: int) -> list[Record]:
        decided = "SELECT seq FROM memory_decisions WHERE tenant = ?1 AND tick > ?3"
        return self._records(f"kind != ?2 AND seq > ?3 AND seq NOT IN ({decided})", TURN, after)

    def traces(self, limit: int) -> list[Json]:
        sql = "SELECT data FROM memory_traces WHERE tenant = ? ORDER BY number DESC LIMIT ?"
        return [self._database.parsed(data) for (data,) in self._select(sql, limit)]

    def find(self, memory_id: str) -> Record:
        """Takes an id, or the start of one."""
        start = well_formed(memory_id)
        if len(start) < _LEAST_OF_AN_ID:
            raise UsageError(f"Give at least {_LEAST_OF_AN_ID} characters of a memory's id.")
        found = self._records("id >= ? AND id < ?", start, f"{start}g", limit=2)
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f"More than one memory begins with {start!r}. Give more of the id.")
        raise NotFound(f"No memory {start!r}. `pawl memory list` shows their ids.")

    def with_id(self, memory_id: str) -> Record | None:
        return next(iter(self._records("id = ?", memory_id)), None)

    def with_digest(self, digest: str) -> list[Record]:
        return self._records("digest = ?", digest)

    def at(self, seqs: Sequence[int]) -> dict[int, Record]:
        pages = (seqs[start : start + _PAGE] for start in range(0, len(seqs), _PAGE))
        found = (self._records(f"seq IN ({_marks(page)})", *page) for page in pages)
        return {record.seq: record for page in found for record in page}

    def notes_holding(self, term: bytes) -> list[Record]:
        """They may hold it: the bytes can also match across two terms."""
        return self._records("kind != ? AND instr(terms, ?) > 0", TURN, term)

    def records(self) -> Iterator[Record]:
        seq = 0
        while page := self._records("seq > ?", seq, limit=_PAGE):
            yield from page
            seq = page[-1].seq

    def has_forgotten(self) -> bool:
        return bool(self._select("SELECT 1 FROM memory_tombstones WHERE tenant = ? LIMIT 1"))

    def was_forgotten(self, digest: str) -> bool:
        sql = "SELECT 1 FROM memory_tombstones WHERE tenant = ? AND digest = ?"
        return bool(self._select(sql, digest))

    def visits(self) -> dict[int, tuple[int, float]]:
        rows = self._select("SELECT seq, visits, visited_at FROM memory_visits WHERE tenant = ?")
        return {seq: (visits, at) for seq, visits, at in rows}

    def count_unarchived(self) -> int:
        return self._number(
            "SELECT (SELECT count(*) FROM memories WHERE tenant = ?1) + coalesce(sum(CASE change "
            "WHEN 'archived' THEN -1 WHEN 'unarchived' THEN 1 END), 0) "
            "FROM memory_transitions WHERE tenant = ?1"
        )

    def count_vectors(self) -> dict[str, int]:
        sql = "SELECT encoder, count(*) FROM memory_vectors WHERE tenant = ? GROUP BY encoder"
        return dict(self._select(sql))

    def count_since_last_vector(self) -> int:
        last = self._number("SELECT max(seq) FROM memory_vectors WHERE tenant = ?")
        sql = "SELECT count(*) FROM memories WHERE tenant = ? AND seq > ?"
        return next((int(many) for (many,) in self._select(sql, last)), 0)

    def unencoded(self, encoder: str, after: int = 0) -> list[int]:
        rows = self._select(
            "SELECT seq FROM memories WHERE tenant = ?1 AND seq > ?3 AND NOT EXISTS (SELECT 1 FROM "
            "memory_vectors v WHERE v.tenant = ?1 AND v.seq = memories.seq AND encoder = ?2) "
            "ORDER BY seq",
            encoder,
            after,
        )
        return [seq for (seq,) in rows]

    def new_memories(self, after: int, upto: int) -> Iterator[list[Row]]:
        sql = f"SELECT {INDEXED_COLUMNS} FROM memories WHERE tenant = ?"
        return self._pages(sql, "seq", after, upto)

    def new_vectors(self, encoder: str, after: int, upto: int) -> Iterator[list[Row]]:
        sql = "SELECT tick, seq, vectors FROM memory_vectors WHERE tenant = ? AND encoder = ?"
        return self._pages(sql, "tick", after, upto, encoder)

    def new_transitions(self, after: int, upto: int) -> list[Transition]:
        sql = f"SELECT {TRANSITION_COLUMNS} FROM memory_transitions WHERE tenant = ?"
        return [Transition(*row) for page in self._pages(sql, "tick", after, upto) for row in page]

    def _records(self, condition: str, *values: Value, limit: int | None = None) -> list[Record]:
        sql = f"SELECT {_RECORD} FROM memories WHERE tenant = ? AND {condition}"
        rows = self._select(f"{sql} ORDER BY seq LIMIT {limit}" if limit else sql, *values)
        records = {row[0]: _record(row, self.scope) for row in sorted(rows)}
        if records:
            sql = f"SELECT {TRANSITION_COLUMNS} FROM memory_transitions WHERE {_among(records)}"
            for row in sorted(self._select(sql)):
                records[row[1]] = records[row[1]].after(Transition(*row))
        if notes := [seq for seq, record in records.items() if record.kind != TURN]:
            for (seq,) in self._select(f"SELECT seq FROM memory_pins WHERE {_among(notes)}"):
                records[seq] = replace(records[seq], pinned=True)
            sql = f"SELECT seq, path, line FROM memory_places WHERE {_among(notes)} AND state = ?"
            for seq, path, line in sorted(self._select(sql, "present"), reverse=True):
                records[seq] = replace(records[seq], path=path, line=line)
        return list(records.values())

    def _pages(
        self, sql: str, key: str, after: int, upto: int, *values: Value
    ) -> Iterator[list[Row]]:
        sql += f" AND {key} > ? AND {key} <= ? ORDER BY {key} LIMIT {_PAGE}"
        while page := self._select(sql, *values, after, upto):
            yield page
            if len(page) < _PAGE:
                return
            after = page[-1][0]

    def _insert(self, table: str, *values: Value) -> None:
        self._execute(f"INSERT INTO {table} VALUES (?, {_marks(values)})", *values)


def _record(row: Row, scope: Scope) -> Record:
    fields = dict(zip(_FIELDS, row, strict=True))
    said_tick = fields["seq"] if fields.pop("stored_at") == fields["time"] else None
    return Record(**fields, said_tick=said_tick, scope=scope)


def _among(seqs: Iterable[int]) -> str:
    return f"tenant = ? AND seq IN ({', '.join(map(str, seqs))})"


def _marks(values: Sequence[object]) -> str:
    return ", ".join("?" * len(values))
