"""A run's artifacts and long outputs, kept as blobs."""

import builtins
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from pawl.core.errors import NotFound
from pawl.core.text import well_formed
from pawl.db.database import Database

if TYPE_CHECKING:
    from pawl.blobs.store import BlobStore


class KeptFile(NamedTuple):
    name: str
    digest: str
    size: int


class RunFiles:
    def __init__(self, database: Database, tenant: str) -> None:
        self._database = database
        self._tenant = tenant
        #: Set if the blobs are somewhere else than in the store's own folder.
        self.location = os.environ.get("PAWL_BLOBS", "").strip() or None

    def keep(self, run_id: str, name: str, content: BinaryIO) -> None:
        blob, before = self._blobs.put(content), self.list(run_id)
        self._database.execute(
            "INSERT INTO run_files VALUES (?1, ?2, ?3, ?4, ?5) "
            "ON CONFLICT (tenant, run_id, name) DO UPDATE SET digest = ?4, size = ?5",
            self._tenant,
            run_id,
            well_formed(name),
            *blob,
        )
        self._delete_unused([one for one in before if one.name == name])

    def list(self, run_id: str) -> builtins.list[KeptFile]:
        sql = (
            "SELECT name, digest, size FROM run_files WHERE tenant = ? AND run_id = ? ORDER BY name"
        )
        return [KeptFile(*row) for row in self._database.read(sql, self._tenant, run_id)]

    def find(self, run_id: str, name: str) -> KeptFile:
        if found := next((one for one in self.list(run_id) if one.name == name), None):
            return found
        raise NotFound(f"That run has no file {name!r}. `pawl runs files {run_id}` lists them.")

    def read(self, file: KeptFile, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        from pawl.blobs.store import Blob

        return self._blobs.read(Blob(file.digest, file.size), start, end)

    def erase(self, run_id: str) -> None:
        files = self.list(run_id)
        sql = "DELETE FROM run_files WHERE tenant = ? AND run_id = ?"
        self._database.execute(sql, self._tenant, run_id)
        self._delete_unused(files)

    def _delete_unused(self, files: Iterable[KeptFile]) -> None:
        sql = "SELECT 1 FROM run_files WHERE tenant = ? AND digest = ? LIMIT 1"
        for file in files:
            if not self._database.execute(sql, self._tenant, file.digest):
                self._blobs.delete(file.digest)

    @cached_property
    def _blobs(self) -> "BlobStore":
        from pawl.blobs.store import BlobStore

        folder = self._database.folder
        return BlobStore(
            self.location or str(folder / "blobs"), self._tenant, folder / "blob-cache"
        )
