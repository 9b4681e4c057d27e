"""A run's folder in the store. Whoever holds its lock is the run's one writer."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self

from pawl.core.errors import StoreError, UsageError
from pawl.tools.workbench import remove_tree

#: `is_held` takes the lock for an instant, which must not pass for a live run.
_PATIENCE_SECONDS = 0.2


class RunFolder:
    """The kernel drops the lock with the process, so no kill leaves a stale one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.run_id = path.name
        self._lock = -1

    def __enter__(self) -> Self:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(self.path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"Cannot write to {self.path}: {error.strerror}.") from error
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not _try_lock(self._lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                os.close(self._lock)
                raise UsageError(f"Run {self.run_id} is still running. Wait for it, or stop it.")
            time.sleep(0.01)
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._lock)

    def is_held(self) -> bool:
        try:
            with open(self.path / "lock", "rb") as lock:
                return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def remove(self) -> None:
        remove_tree(self.path)


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
