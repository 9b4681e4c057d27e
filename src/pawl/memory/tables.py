"""A tenant's rows in memory's tables, and the tables that say which files memories are from."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, TypeVar

from pawl.db.database import Database, Row, Value

T = TypeVar("T", bound="TenantTables")

#: A memory's time where it was said. The dates in a question are the speaker's own too.
LOCAL_TIME = "time + coalesce(utc_offset, 0)"
#: What an index holds of a row of `memories`.
INDEXED_COLUMNS = f"seq, kind, session, speaker, {LOCAL_TIME}, traits, sizes, terms"
TRANSITION_COLUMNS = "tick, seq, change, other, time, source"

#: What is followed of a path.
#: folder: new files below it are imported.   document: memory has what it now says.
#: data: the same, but its notes outlast it.   log: `sync` adds what it has gained.
#: listed: nothing, but a change to it may change a folder's files.   excluded: it was forgotten.
SourceKind = Literal["folder", "document", "data", "log", "listed", "excluded"]
#: A memory is `present` in its file or was `removed` from it. One that was `copied` stands alone.
PlaceState = Literal["present", "removed", "copied"]


class Source(NamedTuple):
    """An imported file or folder, as it was last seen."""

    path: str
    #: The project that follows it. Empty for the one whose store this is, wherever that moves.
    home: str
    kind: SourceKind
    #: Whether the user named it. If not, it was found in a folder.
    named: bool
    #: Its size and times, which tell at little cost that it has not changed.
    stamp: str = ""
    #: A hash of its content, or of the names in a folder.
    digest: str = ""


class Place(NamedTuple):
    """Where in a file a memory stands, or stood."""

    path: str
    seq: int
    line: int | None
    state: PlaceState
    #: The digest of its text without the file's name, by which it is known after a rename.
    alias: str | None = None


class TenantTables:
    """One tenant's rows in some tables, and the counter that orders its writes to them."""

    #: The table of that counter, and the name under which writers take turns.
    _CLOCKS, _SUBJECT = "memory_clocks", "memory"

    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant

    def beside(self, tables: type[T]) -> T:
        """The same tenant's rows in other tables."""
        return tables(self._database, self._tenant)

    def transaction(self) -> AbstractContextManager[None]:
        """Every method that writes needs one, except for `erase` and `note_recall`."""
        return self._database.transaction(f"{self._SUBJECT} {self._tenant}")

    def clock(self) -> int:
        return self._number(f"SELECT tick FROM {self._CLOCKS} WHERE tenant = ?")

    def _tick(self) -> int:
        sql = (
            f"INSERT INTO {self._CLOCKS} VALUES (?, 1) ON CONFLICT (tenant) "
            f"DO UPDATE SET tick = {self._CLOCKS}.tick + 1 RETURNING tick"
        )
        return int(self._execute(sql)[0][0])

    def _number(self, sql: str) -> int:
        """The one number that a query gives, or 0."""
        rows = self._select(sql)
        return int(rows[0][0] or 0) if rows else 0

    def _select(self, sql: str, *values: Value) -> list[Row]:
        return self._database.read(sql, self._tenant, *values)

    def _execute(self, sql: str, *values: Value) -> list[Row]:
        """The first parameter of every statement is the tenant."""
        return self._database.execute(sql, self._tenant, *values)


class SourceTables(TenantTables):
    """One tenant's sources, and the places of its memories in them."""

    def of_home(self, home: str) -> list[Source]:
        sql = f"SELECT {', '.join(Source._fields)} FROM memory_sources WHERE tenant = ?"
        return [Source(*row) for row in self._select(f"{sql} AND home = ?", home)]

    def homes_other_than(self, home: str) -> dict[str, str]:
        """By path."""
        sql = "SELECT path, home FROM memory_sources WHERE tenant = ? AND home != ?"
        return dict(self._select(sql, home))

    def put(self, sources: Iterable[Source]) -> None:
        for source in sources:
            self.drop([source.path])
            values = (*source[:3], int(source.named), *source[4:])
            self._execute("INSERT INTO memory_sources VALUES (?, ?, ?, ?, ?, ?, ?)", *values)

    def drop(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._execute("DELETE FROM memory_sources WHERE tenant = ? AND path = ?", path)

    def put_place(self, place: Place) -> None:
        self._execute(
            "INSERT INTO memory_places VALUES (?1, ?2, ?3, ?4, ?5, ?6) "
            "ON CONFLICT (tenant, path, seq) DO UPDATE SET line = ?4, state = ?5, alias = ?6",
            *place,
        )

    def drop_places(self, path: str) -> None:
        self._execute("DELETE FROM memory_places WHERE tenant = ? AND path = ?", path)

    def places_in(self, path: str) -> list[Place]:
        return self._places("path = ?", path)

    def places_of(self, seq: int) -> list[Place]:
        return self._places("seq = ?", seq)

    def paths(self) -> list[str]:
        """Each file that a memory is or was from."""
        sql = "SELECT DISTINCT path FROM memory_places WHERE tenant = ?"
        return [path for (path,) in self._select(sql)]

    def first_of_kind(self, path: str, kind: str) -> int | None:
        """The seq of a file's first present memory of this kind."""
        rows = self._select(
            "SELECT p.seq FROM memory_places p JOIN memories m ON m.tenant = p.tenant AND "
            "m.seq = p.seq WHERE p.tenant = ? AND path = ? AND state = 'present' AND kind = ? "
            "ORDER BY line LIMIT 1",
            path,
            kind,
        )
        return rows[0][0] if rows else None

    def _places(self, condition: str, value: Value) -> list[Place]:
        sql = f"SELECT {', '.join(Place._fields)} FROM memory_places WHERE tenant = ?"
        return [Place(*row) for row in self._select(f"{sql} AND {condition}", value)]
