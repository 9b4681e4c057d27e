"""A command's output: its head and tail in memory, and the whole of a long one in a file."""

import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import BinaryIO

from pawl.core.secrets import MASK

MAX_SPILL_BYTES = 200_000_000


class Output:
    def __init__(
        self,
        limit: int,
        folder: Path,
        secrets: Iterable[str],
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        self._on_output = on_output
        self._limit = limit
        self._folder = folder
        self._secrets = [os.fsencode(secret) for secret in secrets]
        self._overlap = max(map(len, self._secrets), default=0)
        self._held = self._head = self._tail = b""
        self._size = self._saved = 0
        self._path = ""
        self._file: BinaryIO | None = None

    def add(self, chunk: bytes) -> None:
        if self._on_output:
            self._on_output(chunk)
        data = self._held + chunk
        for secret in self._secrets:
            data = data.replace(secret, MASK.encode())
        # The end is held back, because the next chunk may complete a secret that begins there.
        cut = max(len(data) - self._overlap, 0)
        self._held = data[cut:]
        self._keep(data[:cut])

    def finish(self) -> str:
        self._keep(self._held)
        self._held = b""
        if self._file:
            self._file.close()
        if self._size <= self._limit:
            return _decode(self._head)
        half = self._limit // 2
        if self._saved == self._size:
            where = f"The whole output is in {self._path}"
        elif self._saved:
            where = f"The first {self._saved:,} bytes are in {self._path}"
        elif self._on_output:
            where = "The log has them"
        else:
            where = "They could not be saved"
        return (
            f"{_decode(self._head[:half])}\n"
            f"[... {self._size - 2 * half:,} bytes left out. {where} ...]\n"
            f"{_decode(self._tail[-half:])}"
        )

    def _keep(self, data: bytes) -> None:
        before, self._size = self._size, self._size + len(data)
        if self._size > self._limit and not self._on_output:
            self._spill(self._head + data if before <= self._limit else data)
        if before < self._limit:
            self._head += data[: self._limit - before]
        self._tail = (self._tail + data)[-self._limit :]

    def _spill(self, data: bytes) -> None:
        if self._saved + len(data) < self._size or self._saved >= MAX_SPILL_BYTES:
            return  # The file has stopped short, and what follows would not join up with it.
        try:
            if not self._file:
                descriptor, self._path = tempfile.mkstemp(".txt", "", self._folder)
                self._file = os.fdopen(descriptor, "wb", buffering=0)
            self._saved += self._file.write(data)
        except OSError:
            return  # A full disk costs the file, not the command. `finish` says so.


def _decode(data: bytes) -> str:
    return data.decode(errors="replace").replace("\0", "\ufffd")
