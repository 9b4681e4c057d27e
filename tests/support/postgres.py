"""A real PostgreSQL server in a temporary folder."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

PASSWORD = "a-test-password"


def _programs():
    folders = [os.environ.get("SERVICES_BIN", ""), *os.get_exec_path()]
    folders += sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    found = shutil.which("initdb", path=os.pathsep.join(map(str, filter(None, folders))))
    return found and Path(found).resolve().parent


def _lasting_port():
    """Below those that the system hands out, or another test's connection could take it first."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


class Postgres:
    def __init__(self, programs, folder):
        self._programs, self._folder = programs, folder
        # It refuses to run as root.
        self._as = {"user": "nobody"} if os.geteuid() == 0 else {}
        (folder / "password").write_text(PASSWORD)
        if self._as:
            shutil.chown(folder, "nobody")
        options = ["-U", "pawl", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--locale=C"]
        self._run("initdb", *options, "--no-sync")
        self._port = _lasting_port()
        self.start()

    def new_store(self, *, own_database=False):
        """An extension belongs to a whole database, so a test that makes one needs its own."""
        server = f"postgresql://pawl:{PASSWORD}@127.0.0.1:{self._port}"
        name = f"s{os.urandom(6).hex()}"
        if own_database:
            import psycopg

            with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name if own_database else 'postgres'}?schema={name}"

    def start(self):
        settings = f"-p {self._port} -h 127.0.0.1 -k '' -c max_connections=300"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)

    def stop(self):
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def _run(self, program, *arguments):
        words = [self._programs / program, "-D", "data", *arguments]
        subprocess.run(words, cwd=self._folder, env={}, check=True, capture_output=True, **self._as)


@contextmanager
def temporary_postgres():
    if not (programs := _programs()):
        missing = pytest.fail if os.environ.get("REQUIRE_SERVICES") else pytest.skip
        missing("PostgreSQL is not installed, so it is not tested.")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        running = Postgres(programs, Path(folder))
        try:
            yield running
        finally:
            running.stop()
