"""The two ends of a copy in SQLite: a store that is only read, and one that is being made."""

import os

import apsw

from pawl.db.migrations import MIGRATIONS
from pawl.db.sqlite import SQLite


class SourceSQLite(SQLite):
    """A store that is left as it is: in its format and its journal mode, and on any medium."""

    def _connect(self) -> apsw.Connection:
        self._refuse_unfinished()
        return self._prepared(self._open())

    def _open(self) -> apsw.Connection:
        writable = os.access(self.folder, os.W_OK) and os.access(self.path, os.W_OK)
        if writable or os.path.exists(f"{self.path}-shm"):
            return apsw.Connection(str(self.path), apsw.SQLITE_OPEN_READWRITE)
        # Nobody has it open, and the files that readers lock cannot be made.
        flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
        if not os.path.exists(f"{self.path}-wal"):
            return apsw.Connection(f"{self.path.as_uri()}?immutable=1", flags)
        connection = apsw.Connection(self.path.as_uri(), flags, vfs="unix-none")
        connection.pragma("locking_mode", "exclusive")
        return connection

    def _configure(self, connection: apsw.Connection) -> None:
        if self._version() < len(MIGRATIONS):
            # A database with no name is a temporary file that no other process can open.
            self._local.connection = upgraded = apsw.Connection("")
            with upgraded.backup("main", connection, "main") as backup:
                backup.step()
            connection.close()
            self._migrate()


class DraftSQLite(SQLite):
    """A store that only this process can see. It has no write-ahead log, so it is one file."""

    def _connect(self) -> apsw.Connection:
        self._create()
        return self._prepared(apsw.Connection(str(self.path)))

    def _configure(self, connection: apsw.Connection) -> None:
        self._migrate()
