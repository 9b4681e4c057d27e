"""Copying a whole store, from either kind of database to either, and verifying the copy."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pawl.core.errors import StoreError, UsageError
from pawl.db.database import Database, Row
from pawl.db.migrations import MIGRATIONS

#: These say only what is going on at this moment.
_PASSING = ("cancellations", "workers", "lane_posts", "parcels")
TABLES = [
    name for name in re.findall(r"CREATE TABLE (\w+)", "".join(MIGRATIONS)) if name not in _PASSING
]

_FOLDERS = ("runs", "blobs")
#: What a live run is using. A copy of it could be torn, and a resume does without.
_IN_USE = re.compile(r"lock|scratch|dbos\.db.*")


class _Tally:
    """A digest of rows that does not depend on their order."""

    def __init__(self) -> None:
        self.total = (0, 0)

    def of(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            digest = int.from_bytes(hashlib.sha256(repr(row).encode()).digest())
            self.total = self.total[0] + 1, self.total[1] + digest
            yield row


def copy_store(
    source: Database, target: Database, tell: Callable[[str, int], None]
) -> dict[str, int]:
    """Every tenant's rows as of one moment, and all or none of them. Gives the counts."""
    if source.name == target.name:
        raise UsageError("That is the same store twice.")
    counts = {}
    with source.snapshot(), target.transaction():
        if any(target.execute(f"SELECT 1 FROM {table} LIMIT 1") for table in TABLES):
            raise UsageError(f"{target.name} is not empty. Name a new folder, or a new ?schema=.")
        for table in TABLES:
            sent, arrived = _Tally(), _Tally()
            target.load(table, sent.of(source.rows(table)))
            counts[table] = sum(1 for _ in arrived.of(target.rows(table)))
            if sent.total != arrived.total:
                raise StoreError(f"The copy of {table} differs from it, so nothing was copied.")
            tell(table, counts[table])
        # Files come after the rows' moment, so that each one that a row names is there.
        counts["files"] = sum(
            _copy_files(source.folder / name, target.folder / name) for name in _FOLDERS
        )
    return counts


def _copy_files(source: Path, target: Path) -> int:
    copied = 0
    for folder, subfolders, names in os.walk(source):
        subfolders[:] = [name for name in subfolders if not _IN_USE.fullmatch(name)]
        there = target / os.path.relpath(folder, source)
        there.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in (name for name in names if not _IN_USE.fullmatch(name)):
            try:
                shutil.copy2(Path(folder, name), there / name, follow_symlinks=False)
                copied += 1
            except FileNotFoundError:
                continue  # Its run has been deleted since.
    return copied
