"""What a value costs in a SQLite row, in a folder, on S3, and on S3 through the cache.

Run it from the repository's root as `python -m benchmarks.blobs`. It starts the tests' S3 server.
"""

import os
import random
import shutil
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import apsw

from pawl.blobs.store import BlobStore
from tests.support.s3 import BUCKET, find_weed, s3_server

KB, MB = 2**10, 2**20
SIZES = [KB, 32 * KB, 256 * KB, MB, 8 * MB, 64 * MB]
RANGE = 4 * KB
READS = ["SQLite", "Folder", "S3 cold", "S3 cached"]
TABLES = {"Write": ["SQLite", "Folder", "S3"], "Read all": READS, "Read the last 4 KB": READS}


class Bench:
    def __init__(self, folder: Path) -> None:
        self.seconds: dict[tuple[str, str, int], list[float]] = defaultdict(list)
        self._cache = folder / "cache"
        self._folder = BlobStore(str(folder / "blobs"), "bench", self._cache)
        self._s3 = BlobStore(f"s3://{BUCKET}/bench", "bench", self._cache)
        self._rows = apsw.Connection(str(folder / "rows.db"))
        self._rows.execute(  # The settings of pawl's own database.
            "PRAGMA journal_mode = wal; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
            "CREATE TABLE rows (id INTEGER PRIMARY KEY, data BLOB)"
        ).fetchall()

    def round(self, data: bytes) -> None:
        """The tiers take turns, so that the machine's other work falls on all of them."""
        size = len(data)
        with self._timed("Write", "SQLite", size):
            self._rows.execute("INSERT INTO rows (data) VALUES (?)", (data,))
        with self._timed("Write", "Folder", size):
            self._folder.put(BytesIO(data))
        with self._timed("Write", "S3", size):
            blob = self._s3.put(BytesIO(data))
        row = self._rows.last_insert_rowid()
        for table, start in (("Read all", 0), ("Read the last 4 KB", max(size - RANGE, 0))):
            shutil.rmtree(self._cache, ignore_errors=True)
            with (
                self._timed(table, "SQLite", size),
                self._rows.blob_open("main", "rows", "data", row, False) as value,
            ):
                value.seek(start)
                value.read()
            for tier, store in zip(READS[1:], (self._folder, self._s3, self._s3), strict=True):
                with self._timed(table, tier, size):
                    count = sum(map(len, store.read(blob, start)))
                assert count == size - start

    @contextmanager
    def _timed(self, table: str, tier: str, size: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[table, tier, size].append(time.perf_counter() - started)


def report(bench: Bench) -> None:
    for table, tiers in TABLES.items():
        print(f"\n| {table} | SQLite, ms | {' | '.join(tiers[1:])} |")
        print("|---" + "|--:" * len(tiers) + "|")
        for size in SIZES:
            # The first round pays for imports and connections.
            base, *others = (statistics.median(bench.seconds[table, t, size][1:]) for t in tiers)
            name = f"{size // MB} MB" if size >= MB else f"{size // KB} KB"
            ratios = (f"{_short(one / base)}x ({_short(one * 1000)} ms)" for one in others)
            print(f"| {name} | {_short(base * 1000)} | {' | '.join(ratios)} |")


def _short(number: float) -> str:
    return f"{float(f'{number:.2g}'):g}"


def main() -> None:
    if not (weed := find_weed()):
        raise SystemExit("Put SeaweedFS's weed on PATH, or name its folder in SERVICES_BIN.")
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    chance = random.Random(0)
    with tempfile.TemporaryDirectory() as folder, s3_server(weed, Path(folder)) as variables:
        os.environ.update(variables)
        bench = Bench(Path(folder))
        for size in SIZES:
            for _ in range(1 + (31 if size <= MB else 7)):
                bench.round(chance.randbytes(size))
        report(bench)


if __name__ == "__main__":
    main()
