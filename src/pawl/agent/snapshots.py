"""What each sitting of a run found in the files that it changed, and what it left there.

All of it lies in the run's own folder, so git's history and index are never written.
"""

import asyncio
import hashlib
import json
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from pawl.agent.baseline import MAX_KEPT_BYTES, Baseline, Stamp
from pawl.core.disk import explained
from pawl.core.errors import StoreError

_BEAT_SECONDS = 0.2
#: How far a file server's clock may be ahead of ours.
_CLOCK_SLACK_SECONDS = 2
_UNKNOWN = "unknown"


class Version(NamedTuple):
    """A file's state. Two are equal only if the content is."""

    mode: int
    digest: str


class Revision(NamedTuple):
    """None stands for no file."""

    before: Version | None
    after: Version | None


class Step(NamedTuple):
    """A stretch of work between two pauses."""

    #: The steps of one sitting have the same.
    turn: int
    #: By path.
    revisions: dict[str, Revision]


class Snapshots:
    def __init__(self, folder: Path, project: Path) -> None:
        self.folder = folder / "undo"
        self.project = project
        #: Those that changed something, the oldest first.
        self.steps: list[Step] = []
        #: What has been taken back, until the model has heard of it.
        self.untold: list[str] = []
        #: While a sitting is open: how it found the files that earlier ones had changed.
        self._found: dict[str, Version | None] | None = None
        self._turn = 0
        #: The files that git ignores. A command that renames one must not make it seem new.
        self._ignored: dict[str, Stamp] = {}
        self._index = self.folder / "index.json"
        self.exists = self._index.exists()
        if self.exists:
            self._load()

    def open(self, baseline: Baseline, *, fresh: bool, same_turn: bool = False) -> None:
        """With `fresh`, the files are as the baseline has them."""
        self._found = {
            change.path: change.after
            and self._keep(change.after, baseline.content(change.path, change.after, whole=True))
            for change in (() if fresh else baseline.changes())
        }
        self._ignored = baseline.ignored_files()
        self._turn += not same_turn
        self.untold = []
        self.save()

    def include(self, name: str, baseline: Baseline) -> None:
        """Keeps a file that is about to be written, if the baseline does not cover it."""
        if self._found is not None and name not in self._found and not baseline.covers(name):
            stamp = baseline.stamp(name)
            self._found[name] = stamp and self._keep(
                stamp, baseline.content(name, stamp, whole=True)
            )
            self.save()

    def seal(self, baseline: Baseline, changed: list[str], until: float | None = None) -> None:
        """A file that changed after `until` may hold anyone's work, so it matches nothing."""
        if self._found is None:
            return
        step: dict[str, Revision] = {}
        for name in sorted({*changed, *self._found}):
            before = self._found[name] if name in self._found else self._first(name, baseline)
            if before != (after := self.version(name)):
                late = until is not None and self._is_later(name, until)
                step[name] = Revision(before, Version(0, _UNKNOWN) if late else after)
        step |= self._renamed(step, baseline)
        self.steps += [Step(self._turn, step)] if step else []
        self._found = None
        self.save()

    def seal_killed(self, baseline: Baseline, last_event: float) -> None:
        if self._found is not None:
            until = max(last_event, self._index.stat().st_mtime)
            self.seal(baseline, [change.path for change in baseline.changes()], until)

    @property
    def is_open(self) -> bool:
        return self._found is not None

    @contextmanager
    def beating(self) -> Iterator[None]:
        """Leaves a sign of when the run was last alive, in case it is killed."""

        async def beat() -> None:
            while True:
                await asyncio.sleep(_BEAT_SECONDS)
                with suppress(OSError):
                    os.utime(self._index)

        task = asyncio.create_task(beat())
        try:
            yield
        finally:
            task.cancel()

    def version(self, name: str) -> Version | None:
        """A file's present state. What lies behind a linked folder is not the project's file."""
        path = self.project / name
        try:
            found = path.lstat()
            if path.parent.resolve() != path.parent or stat.S_ISDIR(found.st_mode):
                return None
            if stat.S_ISLNK(found.st_mode):
                return Version(found.st_mode, _digest(os.fsencode(os.readlink(path))))
            if stat.S_ISREG(found.st_mode) and found.st_size <= MAX_KEPT_BYTES:
                with suppress(PermissionError):
                    return Version(found.st_mode, _digest(path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return Version(found.st_mode, f"{found.st_size}-{found.st_mtime_ns}")

    def copy_of(self, version: Version) -> Path:
        """It does not exist if the file was too large to keep."""
        return self.folder / version.digest

    def keep_copy(self, name: str, version: Version) -> None:
        draft = self.folder / "draft"
        try:
            shutil.copyfile(self.project / name, draft)
            draft.replace(self.copy_of(version))
        finally:
            draft.unlink(missing_ok=True)

    def save(self) -> None:
        saved = {
            "steps": self.steps,
            "untold": self.untold,
            "found": self._found,
            "turn": self._turn,
        }
        self._write(self._index, json.dumps(saved).encode())

    def _load(self) -> None:
        def version(pair: list[int | str] | None) -> Version | None:
            return Version._make(pair) if pair else None

        try:
            saved = json.loads(self._index.read_bytes())
        except (OSError, ValueError) as error:
            raise StoreError(f"Cannot read {self._index}. Remove it to go on.") from error
        self.untold, self._turn = saved["untold"], saved["turn"]
        self.steps = [
            Step(turn, {name: Revision(*map(version, pair)) for name, pair in step.items()})
            for turn, step in saved["steps"]
        ]
        if saved["found"] is not None:
            self._found = {name: version(pair) for name, pair in saved["found"].items()}

    def _renamed(self, step: dict[str, Revision], baseline: Baseline) -> dict[str, Revision]:
        """The ignored files that have gone, and stand under another name."""
        gone = {
            stamp[:3]: name
            for name, stamp in self._ignored.items()
            if name not in step and not baseline.stamp(name)
        }
        found = ((baseline.stamp(name), one.after) for name, one in step.items() if gone)
        return {
            gone[stamp[:3]]: Revision(after, None)
            for stamp, after in found
            if stamp and stamp[:3] in gone
        }

    def _first(self, name: str, baseline: Baseline) -> Version | None:
        stamp = baseline.old_stamp(name)
        return stamp and self._keep(stamp, baseline.old_content(name, whole=True))

    def _keep(self, stamp: Stamp, content: bytes | None) -> Version:
        if content is None or len(content) != stamp.size:  # It may have been masked.
            return Version(stamp.mode, f"{stamp.size}-{stamp.modified}")
        version = Version(stamp.mode, _digest(content))
        if not self.copy_of(version).exists():
            self._write(self.copy_of(version), content)
        return version

    def _is_later(self, name: str, until: float) -> bool:
        """Whether a file may have changed after `until`."""
        if not self.version(name):
            return False  # Nothing is lost by bringing a deleted file back, whoever deleted it.
        changed, now = (self.project / name).lstat().st_ctime, time.time()
        # Once the clock has stepped back, any time that it has reached again may be a later one.
        return changed > until or changed <= now < until - _CLOCK_SLACK_SECONDS

    def _write(self, path: Path, content: bytes) -> None:
        draft = self.folder / "draft"
        try:
            self.folder.mkdir(exist_ok=True)
            draft.write_bytes(content)
            draft.replace(path)
        except OSError as error:
            with suppress(OSError):
                draft.unlink()
            raise StoreError(f"Cannot write to {self.folder}: {explained(error)}") from error


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
