"""The embedded store: one SQLite file, shared by any number of threads and processes."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

import apsw

from pawl.core.errors import StoreError
from pawl.db.migrations import MIGRATIONS

Value = str | int | float | bytes | None

FILE_NAME = "pawl.db"
_BUSY_SECONDS = 30

_FIXES: dict[type[Exception], str] = {
    apsw.FullError: "Free some disk space.",
    apsw.BusyError: "Another program holds it. Try again when that has finished.",
    apsw.CorruptError: "Restore it from a backup, or move it aside to start afresh.",
    apsw.NotADBError: "Restore it from a backup, or move it aside to start afresh.",
}


class Database:
    """Each thread gets a connection of its own, and the first one creates the store.

    `patience` is how many seconds a write waits for another writer.
    """

    def __init__(self, folder: Path, patience: float = _BUSY_SECONDS) -> None:
        self.folder = folder
        self._patience = patience
        self.path = folder / FILE_NAME
        self._local = threading.local()
        _in_use.add(self)

    def execute(self, sql: str, *values: Value) -> list[tuple[Any, ...]]:
        """Runs one statement, which commits at once unless a transaction is open."""
        try:
            connection = getattr(self._local, "connection", None) or self._connect()
            return list(connection.execute(sql, values))
        except (apsw.Error, OSError) as error:
            fix = _FIXES.get(type(error), "Name a folder that you can write to with --store.")
            raise StoreError(f"Cannot use the store {self.path}: {error}. {fix}") from error

    def read(self, sql: str, *values: Value) -> list[tuple[Any, ...]]:
        """`execute` for a query. A store that does not exist has no rows, and is not created."""
        exists = hasattr(self._local, "connection") or os.path.lexists(self.path)
        return self.execute(sql, *values) if exists else []

    def change(self, sql: str, *values: Value) -> int:
        """`execute`, giving the number of rows that it changed."""
        self.execute(sql, *values)
        return int(self._local.connection.changes())

    def open(self) -> None:
        """Creates the store, or brings it up to date, if that has not happened yet."""
        self.execute("SELECT 1")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # A plain BEGIN fails, without waiting, if another writer commits after our first read.
        self.execute("BEGIN IMMEDIATE")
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
        version: int = self.execute("PRAGMA user_version")[0][0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The store {self.path} has format {version}, from a newer pawl; "
                f"this one reads up to format {len(MIGRATIONS)}. Upgrade pawl."
            )
        return version

    def _migrate(self) -> None:
        with self.transaction():
            for migration in MIGRATIONS[self._version() :]:
                self.execute(migration)
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _before_fork() -> None:
    """A child would inherit a connection without its locks, and could corrupt the store."""
    for database in list(_in_use):
        database.let_go()


_in_use: WeakSet[Database] = WeakSet()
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
