"""The shared store: a schema of a PostgreSQL database. It rides out a restart of the server."""

import atexit
import hashlib
import logging
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg_pool import ConnectionPool

from pawl.core.errors import StoreError, UsageError
from pawl.core.project import user_state_folder
from pawl.core.text import one_line
from pawl.db import dialect
from pawl.db.database import Database, ReadOnly, Row, Value
from pawl.db.migrations import MIGRATIONS

Connection = psycopg.Connection[Any]
T = TypeVar("T")

_CONNECTIONS = 12
_RETRY_SECONDS = 0.1
_NOT_ALLOWED = psycopg.errors.InsufficientPrivilege, psycopg.errors.ReadOnlySqlTransaction

logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class _Server:
    """One process's connections to one store. A thread in a transaction keeps to one of them."""

    def __init__(self, connect: Callable[[], Connection], url: str, configure: Any) -> None:
        options = {"autocommit": True, "cursor_factory": psycopg.RawCursor}
        self.pool = ConnectionPool(
            url, kwargs=options, min_size=1, max_size=_CONNECTIONS, configure=configure, open=True
        )
        self.pinned = threading.local()
        self.users = 0
        self._connect = connect
        self._lock = threading.Lock()
        self._lock_holder: Connection | None = None
        self._claims: set[int] = set()

    def claim(self, key: int) -> bool:
        with self._lock:
            taken = self._holding().execute("SELECT pg_try_advisory_lock($1)", [key]).fetchone()
            self._claims |= {key} if taken == (True,) else set()
            return key in self._claims

    def release(self, key: int) -> None:
        with self._lock, suppress(psycopg.Error):
            self._claims.discard(key)
            if self._lock_holder:
                self._lock_holder.execute("SELECT pg_advisory_unlock($1)", [key])

    def reclaim(self) -> None:
        """A restart of the server drops the locks."""
        with self._lock, suppress(psycopg.Error):
            if self._claims:
                self._holding()

    def close(self) -> None:
        self.pool.close(timeout=1)
        if self._lock_holder:
            self._lock_holder.close()

    def _holding(self) -> Connection:
        with suppress(psycopg.OperationalError):
            if self._lock_holder:
                self._lock_holder.execute("SELECT 1")
                return self._lock_holder
        self._lock_holder = self._connect()
        for key in self._claims:
            self._lock_holder.execute("SELECT pg_try_advisory_lock($1)", [key])
        return self._lock_holder


#: By process too, since a forked child must not speak on its parent's connections.
_servers: dict[tuple[int, str], _Server] = {}
_servers_lock = threading.Lock()


@atexit.register
def _close_all() -> None:
    for (process, _), server in list(_servers.items()):
        if process == os.getpid():
            server.close()


class Postgres(Database):
    """A store in PostgreSQL: in the schema `pawl`, or in the one that `?schema=` names."""

    shared = True

    def __init__(self, location: str, patience: float) -> None:
        address, _, query = location.partition("?")
        options = {"connect_timeout": "10"} | dict(parse_qsl(query))
        self.schema = options.pop("schema", "pawl")
        self.location = location
        self.url = f"{address}?{urlencode(options, quote_via=quote)}"
        try:
            parts = conninfo_to_dict(self.url)
        except psycopg.Error:
            parts = {}  # Its message may quote the password.
        if not parts or not re.fullmatch(r"[a-z_][a-z0-9_]{0,49}", self.schema):
            raise UsageError(
                "The store's URL is not valid. Write "
                "postgresql://USER@HOST:PORT/DATABASE, "
                "with any ?schema=NAME in small letters."
            )
        host, port, database = (parts.get(key, "") for key in ("host", "port", "dbname"))
        self.name = f"postgresql://{host}:{port or 5432}/{database}?schema={self.schema}"
        self.folder = user_state_folder() / "pawl-stores" / _digest(self.name).hex()
        self._patience = patience
        self._used: _Server | None = None

    def exists(self) -> bool:
        with self._explained(), self._connect() as connection:
            return connection.execute("SELECT to_regclass('store_format')").fetchone() != (None,)

    def transaction(self, subject: str = "") -> AbstractContextManager[None]:
        return self._pinned(f"BEGIN; SELECT pg_advisory_xact_lock({self._key(subject)})")

    def exclusive(self, subject: str) -> AbstractContextManager[None]:
        return nullcontext() if self._connection() else self.transaction(subject)

    def snapshot(self) -> AbstractContextManager[None]:
        return self._pinned("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def rows(self, table: str) -> Iterator[Row]:
        self.execute(f"DECLARE every_row NO SCROLL CURSOR FOR SELECT * FROM {table}")
        while page := self.execute("FETCH 500 FROM every_row"):
            yield from page
        self.execute("CLOSE every_row")

    def load(self, table: str, rows: Iterable[Row]) -> None:
        connection = self._connection()
        assert connection
        with self._explained(), connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(list(map(dialect.stored, row)))

    def sizes(self) -> dict[str, int]:
        sql = "SELECT relname, pg_total_relation_size(relid) FROM pg_statio_user_tables"
        return dict(self.execute(f"{sql} WHERE schemaname = ?", self.schema))

    def claim(self, name: str) -> bool:
        with self._explained():
            return self._server().claim(self._key(f"claim {name}"))

    def release(self, name: str) -> None:
        self._server().release(self._key(f"claim {name}"))

    def keep_claims(self) -> None:
        self._server().reclaim()

    def is_claimed(self, name: str) -> bool:
        sql = (
            "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1 "
            "AND (classid::bigint << 32 | objid::bigint) = ?"
        )
        return bool(self.execute(sql, self._key(f"claim {name}")))

    def close(self) -> None:
        key = os.getpid(), self.location
        with _servers_lock:
            server, self._used = self._used, None
            if server and _servers.get(key) is server:
                server.users -= 1
                if not server.users:
                    _servers.pop(key).close()

    def _run(self, sql: str, values: tuple[Value, ...]) -> tuple[list[Row], int]:
        text, given = dialect.statement(sql), list(map(dialect.stored, values))
        tries = 0

        def run(connection: Connection) -> tuple[list[Row], int]:
            nonlocal tries
            tries += 1
            try:
                cursor = connection.execute(text, given or None)
            except psycopg.errors.UniqueViolation:
                if tries == 1:
                    raise
                return [], 1  # The try before this one was committed, and its answer lost.
            rows = list(map(dialect.loaded, cursor.fetchall())) if cursor.description else []
            return rows, cursor.rowcount

        with self._explained():
            if connection := self._connection():
                return run(connection)
            connection, result = self._insist(run)
            self._server().pool.putconn(connection)
            return result

    @contextmanager
    def _pinned(self, begin: str) -> Iterator[None]:
        server = self._server()
        with self._explained():
            connection, _ = self._insist(lambda fresh: fresh.execute(begin.encode(), prepare=False))
        server.pinned.connection = connection
        try:
            yield
            with self._explained():
                connection.execute("COMMIT")
        finally:
            server.pinned.connection = None
            with suppress(psycopg.Error):
                connection.rollback()
            server.pool.putconn(connection)

    def _insist(self, work: Callable[[Connection], T]) -> tuple[Connection, T]:
        """Tries again for as long as the connection is what fails. The caller gives it back."""
        server, deadline = self._server(), time.monotonic() + self._patience
        lost = False
        while True:
            connection = server.pool.getconn(max(deadline - time.monotonic(), _RETRY_SECONDS))
            try:
                result = work(connection)
            except BaseException:
                broken = connection.broken
                server.pool.putconn(connection)
                if not broken or time.monotonic() > deadline:
                    raise
                lost = True
            else:
                if lost:
                    server.reclaim()
                return connection, result

    def _connection(self) -> Connection | None:
        return getattr(self._server().pinned, "connection", None)

    def _server(self) -> _Server:
        key = os.getpid(), self.location
        if (server := _servers.get(key)) and server is self._used:
            return server
        with _servers_lock:
            if key not in _servers:
                with self._explained(), self._connect() as connection:
                    self._migrate(connection)
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _servers[key] = _Server(self._connect, self.url, self._configure)
            if self._used is not _servers[key]:
                self._used = _servers[key]
                self._used.users += 1
            return _servers[key]

    def _connect(self) -> Connection:
        connection = psycopg.connect(self.url, autocommit=True, cursor_factory=psycopg.RawCursor)
        self._configure(connection)
        return connection

    def _configure(self, connection: Connection) -> None:
        connection.execute(
            f'SET search_path = "{self.schema}"; SET client_encoding = UTF8'.encode()
        )

    def _migrate(self, connection: Connection) -> None:
        def version() -> int | None:
            if connection.execute("SELECT to_regclass('store_format')").fetchone() == (None,):
                return None
            return self._check_format(connection.execute("TABLE store_format").fetchall()[0][0])

        if version() == len(MIGRATIONS):
            return
        # The lock comes before the transaction, which then sees what its last holder made.
        connection.execute("SELECT pg_advisory_lock($1)", [self._key("migrate")])
        with connection.transaction():
            if connection.execute("SELECT current_schema()").fetchone() == (None,):
                connection.execute(f'CREATE SCHEMA "{self.schema}"'.encode())
            if (applied := version()) is None:
                connection.execute(dialect.PRELUDE.encode())
            for migration in MIGRATIONS[applied or 0 :]:
                connection.execute(dialect.definition(migration).encode())
            connection.execute("UPDATE store_format SET version = $1", [len(MIGRATIONS)])

    def _key(self, subject: str) -> int:
        return int.from_bytes(_digest(f"{self.schema} {subject}")) >> 1

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            down = isinstance(error, psycopg.OperationalError)
            fix = " Check the URL, the password, and that the server is up." if down else ""
            cause = one_line(str(error).partition("\n")[0], 300)
            kind = ReadOnly if isinstance(error, _NOT_ALLOWED) else StoreError
            raise kind(f"Cannot use the store {self.name}: {cause}.{fix}") from error


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()[:8]
