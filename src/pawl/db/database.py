"""What every store's database can do. Queries are written once, with `?` or `?N` for values."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from pawl.core.errors import StoreError
from pawl.db.migrations import MIGRATIONS

Value = str | int | float | bytes | None
Row = tuple[Any, ...]


class DiskFull(StoreError):
    """A write to the database that failed for lack of space."""


class ReadOnly(StoreError):
    """A statement that the role, or a replica, does not allow."""


class Database(ABC):
    """A store's database: SQLite in a folder, or a schema in PostgreSQL."""

    #: What `--store` takes to reach it, which may hold a password, and the same fit to be shown.
    location: str
    name: str
    #: Where this machine keeps the store's files: runs' folders, and blobs by default.
    folder: Path
    #: Whether other machines may be using it too.
    shared = False

    @abstractmethod
    def _run(self, sql: str, values: tuple[Value, ...]) -> tuple[list[Row], int]:
        """A statement's rows, and how many it changed."""

    def execute(self, sql: str, *values: Value) -> list[Row]:
        """Runs one statement, which commits at once unless a transaction is open."""
        return self._run(sql, values)[0]

    def change(self, sql: str, *values: Value) -> int:
        """`execute`, giving the number of rows that it changed."""
        return self._run(sql, values)[1]

    def read(self, sql: str, *values: Value) -> list[Row]:
        """`execute` for a query."""
        return self.execute(sql, *values)

    @abstractmethod
    def exists(self) -> bool: ...

    def open(self) -> None:
        """Creates the store, or brings it up to date, if that has not happened yet."""
        self.execute("SELECT 1")

    @abstractmethod
    def transaction(self, subject: str = "") -> AbstractContextManager[None]:
        """No two on one `subject` overlap."""

    def exclusive(self, subject: str) -> AbstractContextManager[None]:
        """For one statement that both reads and writes. SQLite has only one writer anyway."""
        return nullcontext()

    @abstractmethod
    def snapshot(self) -> AbstractContextManager[None]:
        """Within it, every read sees the store as it was at one moment. Writers go on."""

    @abstractmethod
    def rows(self, table: str) -> Iterator[Row]:
        """All of a table, a little at a time. It needs a snapshot or a transaction."""

    @abstractmethod
    def load(self, table: str, rows: Iterable[Row]) -> None:
        """Inserts many rows. It needs a transaction."""

    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The bytes that each table takes, with its indexes."""

    def deleting(self, delete: Callable[[], object]) -> None:
        """Calls `delete`, again if need be, with room made for it on a full disk.

        `delete` is one statement or transaction. Call `erase_deleted` after the last.
        """
        delete()

    def erase_deleted(self) -> None:
        """Clears deleted rows out of the files, unless a server's own vacuum does that in time."""
        return

    def check(self) -> None:
        """Looks through the whole store for damage, unless a server sees to that."""
        return

    def parsed(self, text: str) -> Any:
        """A value that was stored as JSON."""
        try:
            return json.loads(text)
        except (ValueError, TypeError) as error:
            raise self.damaged() from error

    def damaged(self) -> StoreError:
        return StoreError(
            f"The store {self.name} is damaged. "
            "Restore it from a backup, or move it aside to start afresh."
        )

    def claim(self, name: str) -> bool:
        """Keeps other machines off something, until `release` or this process's end."""
        return True

    def release(self, name: str) -> None:
        return

    def keep_claims(self) -> None:
        """Takes this process's claims back, if a lost connection has dropped them."""
        return

    def is_claimed(self, name: str) -> bool:
        return False

    @abstractmethod
    def close(self) -> None: ...

    def _check_format(self, version: int) -> int:
        if version > len(MIGRATIONS):
            raise StoreError(
                f"The store {self.name} has format {version}, from a newer pawl; "
                f"this one reads up to format {len(MIGRATIONS)}. Upgrade pawl."
            )
        return version
