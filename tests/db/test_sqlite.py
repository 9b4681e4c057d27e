"""The store's file."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pawl import StoreError
from pawl.db.sqlite import SQLite


def test_writers_that_race_to_create_a_store_lose_nothing(tmp_path):
    def count_up(_):
        database = SQLite(tmp_path / "store")
        database.execute("CREATE TABLE IF NOT EXISTS numbers (n)")
        for _ in range(25):
            with database.transaction():
                ((highest,),) = database.execute("SELECT coalesce(max(n), 0) FROM numbers")
                database.execute("INSERT INTO numbers VALUES (?)", highest + 1)

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(count_up, range(8)))
    assert SQLite(tmp_path / "store").execute("SELECT max(n) FROM numbers") == [(200,)]


def test_a_store_from_a_newer_release_is_refused_untouched(tmp_path):
    database = SQLite(tmp_path)
    database.execute("PRAGMA user_version = 999")
    database.close()
    before = database.path.read_bytes()
    with pytest.raises(StoreError, match="Upgrade pawl"):
        database.open()
    assert database.path.read_bytes() == before


def test_a_corrupt_store_is_explained(tmp_path):
    database = SQLite(tmp_path)
    database.path.write_bytes(b"not a database" * 100)
    with pytest.raises(StoreError, match="backup"):
        database.open()


def test_only_its_owner_can_read_a_store(tmp_path):
    database = SQLite(tmp_path / "store")
    database.open()
    assert database.folder.stat().st_mode & 0o077 == database.path.stat().st_mode & 0o077 == 0
