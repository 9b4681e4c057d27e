"""The embedded store: one SQLite file, shared by any number of threads and processes."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from weakref import WeakSet

import apsw

from pawl.core.disk import FREE_SPACE, hindrance
from pawl.core.errors import StoreError
from pawl.db.database import Database, Row, Value
from pawl.db.migrations import MIGRATIONS

FILE_NAME = "pawl.db"
_BUSY_SECONDS = 30

_DAMAGE = (apsw.CorruptError, apsw.NotADBError, UnicodeDecodeError)
_FAILED_WRITES = (apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.FullError, OSError)
_FIXES: dict[type[Exception], str] = {
    apsw.FullError: FREE_SPACE,
    apsw.BusyError: "Another program holds it. Try again when that has finished.",
}
#: SQLite has no checksums, so damage within a value shows only when that is read.
_JSON_COLUMNS = {"run_events": "data", "guard_events": "data", "guard_configs": "config"}


class SQLite(Database):
    """Each thread gets a connection of its own, and the first one creates the store.

    `patience` is how many seconds a write waits for another writer.
    """

    def __init__(self, folder: Path, patience: float = _BUSY_SECONDS) -> None:
        self.folder = folder
        self._patience = patience
        self.path = folder / FILE_NAME
        self.location, self.name = str(folder), str(self.path)
        self._local = threading.local()
        _in_use.add(self)

    def execute(self, sql: str, *values: Value) -> list[Row]:
        try:
            connection = getattr(self._local, "connection", None) or self._connect()
            return list(connection.execute(sql, values))
        except (apsw.Error, OSError, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def read(self, sql: str, *values: Value) -> list[Row]:
        """A store that does not exist has no rows, and is not created."""
        exists = hasattr(self._local, "connection") or self.exists()
        return self.execute(sql, *values) if exists else []

    def exists(self) -> bool:
        return os.path.lexists(self.path)

    def change(self, sql: str, *values: Value) -> int:
        self.execute(sql, *values)
        return int(self._local.connection.changes())

    def transaction(self, subject: str = "") -> AbstractContextManager[None]:
        # A plain BEGIN fails, without waiting, if another writer commits after our first read.
        return self._within("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        return self._within("BEGIN; SELECT count(*) FROM sqlite_master")

    def rows(self, table: str) -> Iterator[Row]:
        try:
            yield from self._local.connection.execute(f"SELECT * FROM {table}")
        except (apsw.Error, UnicodeDecodeError) as error:
            raise self._explained(error) from error

    def load(self, table: str, rows: Iterable[Row]) -> None:
        for row in rows:
            self.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)

    @contextmanager
    def _within(self, begin: str) -> Iterator[None]:
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._local.connection.in_transaction:
                self.execute("ROLLBACK")

    def erase_deleted(self) -> None:
        """Clears every trace of deleted rows out of the file and its write-ahead log."""
        self.execute("VACUUM")  # `secure_delete` misses copies that a rebalanced page left behind.
        if self.execute("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise StoreError(
                f"It is deleted, but another program is reading {self.path}, so its log keeps a "
                "copy until that program has closed the store."
            )

    def check(self) -> None:
        if self.read("PRAGMA quick_check(1)") not in ([], [("ok",)]):
            raise self.damaged()
        for table, column in _JSON_COLUMNS.items():
            # The 2 allows JSON5, and so the NaN that Python writes.
            if self.read(f"SELECT 1 FROM {table} WHERE NOT json_valid({column}, 2) LIMIT 1"):
                raise self.damaged()

    def close(self) -> None:
        # Other threads' connections close as the last reference to them goes.
        local, self._local = self._local, threading.local()
        if connection := getattr(local, "connection", None):
            connection.close()

    def let_go(self) -> None:
        """Closes this thread's connection, if it is idle. The next statement opens another."""
        connection = getattr(self._local, "connection", None)
        if connection and not connection.in_transaction:
            del self._local.connection
            connection.close()

    def _connect(self) -> apsw.Connection:
        if not self.path.exists():
            self._create()
        connection = self._local.connection = apsw.Connection(str(self.path))
        try:
            connection.set_busy_timeout(int(self._patience * 1000))
            version = self._version()
            _switch_to_wal(connection)
            # In WAL mode NORMAL loses nothing to a kill. A power cut may lose the last commits.
            connection.execute("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON").fetchall()
            if version < len(MIGRATIONS):
                self._migrate()
        except BaseException:
            self.close()
            raise
        return connection

    def _create(self) -> None:
        if not self.folder.exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        self.path.touch(mode=0o600)

    def _version(self) -> int:
        return self._check_format(self.execute("PRAGMA user_version")[0][0])

    def _explained(self, error: Exception) -> StoreError:
        if isinstance(error, _DAMAGE):
            return self.damaged()
        if isinstance(error, _FAILED_WRITES) and (
            cause := hindrance(self.folder) or hindrance(self.path)
        ):
            return StoreError(f"Cannot use the store {self.path}: {cause}")
        fix = _FIXES.get(type(error), "Name a folder that you can write to with --store.")
        return StoreError(f"Cannot use the store {self.path}: {error}. {fix}")

    def _migrate(self) -> None:
        with self.transaction():
            for migration in MIGRATIONS[self._version() :]:
                self.execute(migration)
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _before_fork() -> None:
    """A child would inherit a connection without its locks, and could corrupt the store."""
    for database in list(_in_use):
        database.let_go()


_in_use: WeakSet[SQLite] = WeakSet()
os.register_at_fork(before=_before_fork)


def _switch_to_wal(connection: apsw.Connection) -> None:
    """This pragma ignores the busy timeout when processes race to create a store."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.01)
