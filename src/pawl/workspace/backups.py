"""Copying a whole store: its rows, its runs' files and its blobs. A copy is whole or is not there.

All is put together in the target's `unfinished-copy` folder. While that exists, no store opens.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pawl.blobs.store import BlobStore
from pawl.changes.record import OBJECTS_FOLDER
from pawl.core.disk import explained, hindrance
from pawl.core.errors import StoreError, UsageError
from pawl.core.filesystem import remove_tree
from pawl.core.memory_policy import MemoryPolicy
from pawl.db import input_history
from pawl.db.copying import copy_store, is_empty, require_empty
from pawl.db.database import Database
from pawl.db.sqlite import FILE_NAME, UNFINISHED, SQLite
from pawl.db.sqlite_copies import DraftSQLite, SourceSQLite
from pawl.db.stores import open_database
from pawl.memory.remote.tables import RemoteTables
from pawl.memory.store import MemoryStore
from pawl.runs.artifacts import LOCATIONS_FILE, KeptFile, RunFiles
from pawl.runs.lock import RunFolder

#: At the top of a run's folder: what only a live run uses, and where the original's blobs are.
_LEFT_OUT = {"lock", "scratch", LOCATIONS_FILE} | {
    f"dbos.db{suffix}" for suffix in ("", "-wal", "-shm", "-journal")
}
_CHUNK_BYTES = 1 << 20


class Copied(NamedTuple):
    """A finished copy."""

    source: str
    target: str
    #: The rows of each table, and under `files` the files and blobs.
    counts: dict[str, int]


def copy_whole(origin: Path | str, goal: Path | str, tell: Callable[[str, int], None]) -> Copied:
    """Copies the store at `origin`, which is only read. `tell` hears of each table."""
    source = SourceSQLite(origin) if isinstance(origin, Path) else open_database(origin)
    with closing(source), closing(open_database(goal)) as target:
        _check(source, target)
        try:
            with _staging(target) as stage:
                counts = _fill(source, target, stage, tell)
        except OSError as error:
            cause = hindrance(target.folder) or f"{error.filename or ''} {explained(error)}".strip()
            raise StoreError(f"Nothing was copied to {target.name}: {cause}") from error
        _index_large_memories(target)
    return Copied(source.name, target.name, counts)


def _fill(
    source: Database, target: Database, stage: Path, tell: Callable[[str, int], None]
) -> dict[str, int]:
    """A database that exists gets its rows in one transaction, and a new one by a rename."""
    is_new = isinstance(target, SQLite) and not os.path.lexists(target.path)
    files = 0

    def copy_files() -> None:
        # Files come after the rows' moment, so that each one that a row names is there.
        nonlocal files
        files = _copy_runs(source.folder, stage) + _copy_blobs(source, database, stage)
        for path in list(stage.iterdir()):
            if path.is_dir() or path.name.startswith(input_history.PREFIX):
                _move_into(path, stage.parent / path.name)

    with closing(DraftSQLite(stage) if is_new else target) as database:
        counts = copy_store(source, database, tell, copy_files)
    if is_new:
        _publish_database(stage)
    return counts | {"files": files}


def _index_large_memories(target: Database) -> None:
    """Spares their first search the wait. If it fails, the copy stands, and that search does it."""
    if not target.shared:
        return
    from pawl.memory.remote.index import RemoteIndex  # It brings numpy.

    with suppress(StoreError):
        for (tenant,) in target.read("SELECT tenant FROM memory_clocks"):
            store = MemoryStore(target, tenant)
            index = RemoteIndex(store, store.beside(RemoteTables), MemoryPolicy.max_in_process)
            for space in [None, *store.count_vectors()] if index.is_wanted() else ():
                index.caught_up(space)


def _check(source: Database, target: Database) -> None:
    if source.name == target.name:
        raise UsageError("That is the same store twice.")
    if target.folder.is_relative_to(source.folder / "runs"):
        raise UsageError(f"{target.folder} is part of the store. Name a folder outside it.")
    if not source.exists():
        raise UsageError(f"There is no store at {source.name}.")
    source.check()
    if is_empty(source):
        raise UsageError(f"The store {source.name} holds nothing, so there is nothing to copy.")
    if not (target.folder / UNFINISHED).exists() and target.exists():
        require_empty(target)


@contextmanager
def _staging(target: Database) -> Iterator[Path]:
    """An empty folder within the target's. A new target gets its name only when it is whole."""
    top = target.folder
    if is_new := not target.shared and not top.exists():
        top = top.with_name(f".{top.name}.{UNFINISHED}")
    top.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ExitStack() as stack:
        stage = top / UNFINISHED
        try:
            stack.enter_context(RunFolder(stage))
        except UsageError as error:
            raise UsageError(f"Another copy to {target.name} is under way.") from error
        for folder in (top, stage) if is_new else (stage,):  # A killed copy leaves these behind.
            _clear(folder, but=(UNFINISHED, "lock"))
        try:
            if isinstance(target, SQLite) and os.path.lexists(target.path):
                target.is_being_filled = True
            yield stage
            if is_new:
                (top / ".gitignore").write_text("*\n")
                top.rename(target.folder)
        except BaseException:
            remove_tree(top if is_new else stage)
            raise
        remove_tree(target.folder / UNFINISHED)
        _sync(target.folder)
        _sync(target.folder.parent)


def _clear(folder: Path, but: tuple[str, ...]) -> None:
    for path in folder.iterdir():
        if path.name not in but:
            remove_tree(path) if path.is_dir() else path.unlink()


def _publish_database(stage: Path) -> None:
    for suffix in ("-wal", "-shm", "-journal"):  # Those of a file that has been moved aside.
        (stage.parent / f"{FILE_NAME}{suffix}").unlink(missing_ok=True)
    (stage / FILE_NAME).replace(stage.parent / FILE_NAME)
    _sync(stage.parent)


def _copy_runs(source: Path, stage: Path) -> int:
    copied = sum(_copy(path, stage / path.name) for path in source.glob(f"{input_history.PREFIX}*"))
    (stage / "runs").mkdir(mode=0o700)
    for name in os.listdir(source / "runs") if (source / "runs").exists() else ():
        copied += _copy(source / "runs" / name, stage / "runs" / name, _LEFT_OUT)
    # After the records, so that all that they name is there.
    copied += _copy(source / OBJECTS_FOLDER, stage / OBJECTS_FOLDER)
    return copied


def _copy(source: Path, target: Path, left_out: set[str] | None = None) -> int:
    """Copies a file, a link or a folder, and counts the files."""
    try:
        mode = source.lstat().st_mode
        if stat.S_ISLNK(mode):
            target.symlink_to(os.readlink(source))
        elif stat.S_ISREG(mode):
            _copy_verified(source, target)
        elif stat.S_ISDIR(mode):
            target.mkdir(mode=0o700)
            # A live run's index comes first, so that all that it names is there for the rest.
            indexes = {name for name in os.listdir(source) if name.endswith(".json")}
            copied = sum(_copy(source / name, target / name) for name in indexes)
            rest = set(os.listdir(source)).difference(indexes, left_out or ())
            return copied + sum(_copy(source / name, target / name) for name in rest)
        else:
            return 0
    except FileNotFoundError:
        if os.path.lexists(source):
            raise
        return 0  # A live run has removed it.
    return 1


def _copy_verified(source: Path, target: Path) -> None:
    sent = hashlib.sha256()
    with source.open("rb") as old, target.open("x+b") as new:
        while chunk := old.read(_CHUNK_BYTES):
            sent.update(chunk)
            new.write(chunk)
        new.flush()
        os.fsync(new.fileno())
        new.seek(0)
        if hashlib.file_digest(new, "sha256").digest() != sent.digest():
            raise StoreError(f"The copy of {source} differs from it, so nothing was copied.")
    with suppress(PermissionError):  # Some media keep no modes.
        shutil.copystat(source, target)


def _copy_blobs(source: Database, target: Database, stage: Path) -> int:
    """Those that the copied rows name. A database that machines share gets them at PAWL_BLOBS."""
    rows = target.execute(
        "SELECT tenant, min(run_id), digest, size FROM run_files "
        "GROUP BY tenant, digest, size ORDER BY tenant"
    )
    for tenant, named in groupby(rows, lambda row: row[0]):
        files = RunFiles(source, tenant)
        location = (target.shared and files.location) or str(stage / "blobs")
        blobs = BlobStore(location, tenant, target.folder / "blob-cache")
        for _, run_id, digest, size in named:
            blob = blobs.put_chunks(_read(files, KeptFile("", digest, size), run_id))
            for _ in blobs.read(blob):  # A whole read is checked against the digest.
                pass
    return len(rows)


def _read(files: RunFiles, file: KeptFile, run_id: str) -> Iterator[bytes]:
    try:
        yield from files.read(file)
    except StoreError as error:
        raise StoreError(
            f"Nothing was copied, because a file of run {run_id} cannot be read. {error} "
            f"If it is lost, `pawl runs delete {run_id}` lets the rest be copied."
        ) from error


def _move_into(source: Path, target: Path) -> None:
    """What the target has under other names stays."""
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for path in list(source.iterdir()):
            _move_into(path, target / path.name)
    else:
        source.replace(target)


def _sync(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:  # Not every file system can sync a folder.
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        os.fsync(descriptor)
