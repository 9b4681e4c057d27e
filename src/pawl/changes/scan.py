"""Turning the project's files into a snapshot, and keeping their content."""

import hashlib
import os
import re
import stat
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import NamedTuple

from pawl.changes.listing import (
    DATA,
    OPAQUE,
    Scope,
    Stamp,
    Walk,
    ignored_paths,
    is_among,
    is_left_out,
    stamp_of,
)
from pawl.changes.objects import ObjectStore, Snapshot, Version, folders_above, object_sizes
from pawl.changes.record import ChangeRecord
from pawl.core.filesystem import file_identity
from pawl.core.patterns import path_matcher
from pawl.core.project import find_repository
from pawl.sandbox.listing import BY_PRODUCTS

#: The largest file that a diff shows, the largest that is kept, and the most that a snapshot keeps.
MAX_DIFF_BYTES, MAX_KEPT_BYTES, MAX_SNAPSHOT_BYTES = 1_000_000, 20_000_000, 64_000_000

# Git does not promise this format. An entry that does not match is only read anew.
_INDEX_ENTRY = re.compile(
    r"\d{6} ([0-9a-f]+) \d\t([^\0]*)\0"
    r"  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)"
)
#: The attributes under which a file may differ from its blob and still have its size.
_CONVERSIONS = {"filter", "ident", "working-tree-encoding"}
_BUILD_OUTPUT = re.compile(r"\.log$|(?:^|/)(?:_?build|dist|out|target|coverage|htmlcov|logs?)/")
#: Each `lstat` hands Python's lock to another thread, so walks side by side cost more than in turn.
_WALKING = threading.Lock()


class Tracked(NamedTuple):
    """A file in git's index."""

    id: str
    #: The size of that blob, if it can be borrowed.
    size: int | None
    #: The size, mtime and ctime at which the file surely has the blob's very bytes.
    exact_at: tuple[int, ...] | None
    #: Those at which git last saw it. A filter or a line-end rule may lie between the two.
    seen_at: tuple[int, ...] = ()


def read_index(scope: Scope, trusted_until: float) -> dict[str, Tracked]:
    """What git knows of the files. Its word is not taken for one that changed after the time."""
    listed = scope.git.ask("ls-files", "-z", "--stage", "--debug") if scope.git else ""
    entries = _INDEX_ENTRY.findall(listed)
    repository = find_repository(scope.project)
    if not (entries and scope.git and scope.lender and repository):
        return {name: Tracked(blob, None, None) for blob, name, *_ in entries}
    names = "\0".join(entry[1] for entry in entries)
    said = scope.git.ask("check-attr", "-az", "--stdin", given=names).split("\0")
    converted = {
        name for name, key in zip(said[::3], said[1::3], strict=False) if key in _CONVERSIONS
    }
    sizes = object_sizes(scope.git, {entry[0] for entry in entries})
    # A file that changed in the very instant when the index was written may not be in it.
    limit = min((repository.git_dir / "index").stat().st_mtime_ns, trusted_until * 1e9)
    index = {}
    for blob, name, *times, size in entries:
        changed, modified = (int(times[at]) * 10**9 + int(times[at + 1]) for at in (0, 2))
        exact = changed < limit and sizes.get(blob) == int(size) and name not in converted
        stamp = int(size), modified, changed
        index[name] = Tracked(blob, sizes.get(blob), stamp if exact else None, stamp)
    return index


class Scanner:
    """The reader of a project's files. It reads none twice, unless it has changed.

    A file that there is no room to keep is not read at all. Its id is made from its stamp.
    """

    def __init__(
        self, scope: Scope, objects: ObjectStore, record: ChangeRecord, index: dict[str, Tracked]
    ) -> None:
        self.is_protected = path_matcher(scope.protect, scope.project)
        #: Those of the latest scan.
        self.stamps: dict[str, Stamp] = {}
        self._scope = scope
        self._objects = objects
        self._record = record
        self._index = index
        self._lent = {one.id for one in index.values() if one.size is not None}
        self._tracked_folders = {folder for name in index for folder in folders_above(name)}
        self._first_ignored = self._ignored = set(record.ignored)
        self._read: dict[str, tuple[Stamp, str]] = {}

    def scan(self, known: Snapshot, versions: set[Version], limit: int | None = None) -> Snapshot:
        """The project as it is. `known` has the earlier snapshots, and `versions` all ever seen."""
        if known:
            self._ignored = self._first_ignored | ignored_paths(self._scope.git)
        with _WALKING:
            walk = self._walk(known, versions, limit)
        self.stamps, ids = walk.stamps, {one.id for one in versions}
        found = {name: self._known_id(name, stamp, ids) for name, stamp in self.stamps.items()}
        unread = [name for name, one in found.items() if one is None]
        affordable = set(self._affordable(name for name in unread if not self._may_be_lent(name)))
        for name in unread:
            stamp = self.stamps[name]
            compared = name in known and stamp.size <= MAX_KEPT_BYTES
            if compared or name in affordable or self._may_be_lent(name) or self.is_protected(name):
                found[name] = self._hash(name, stamp)
            else:
                found[name] = self.stamp_id(stamp)
        snapshot = {name: Version(self.stamps[name].mode, one or "") for name, one in found.items()}
        for name, (mode, identity) in walk.opaque.items():
            snapshot[name] = Version(mode, self._folder_id(identity))
        return snapshot

    def look(self, name: str, versions: set[Version], ids: set[str]) -> Version | None:
        """One path as it is, in the terms of `versions` and their `ids`."""
        if not (stamp := stamp_of(self._scope.project, name)):
            return None
        if name.endswith("/"):
            return Version(stamp.mode, "") if stat.S_ISDIR(stamp.mode) else None
        if stat.S_ISDIR(stamp.mode):
            folder = self._folder_id(file_identity(self._scope.project / name) or name)
            return next(iter(versions & {Version(mode, folder) for mode in OPAQUE}), None)
        return Version(stamp.mode, self._known_id(name, stamp, ids) or self._hash(name, stamp))

    def keep(self, snapshot: Snapshot, names: Iterable[str]) -> list[str]:
        """Stores these files of the latest scan, as far as there is room. Gives the others."""
        own = [name for name in names if snapshot[name].id not in self._lent]
        for name in self._affordable(own):
            version = snapshot[name]
            if not self._objects.has(version.id) and version.id != self.stamp_id(self.stamps[name]):
                self.keep_file(name)
        return [name for name in own if not self._objects.has(snapshot[name].id)]

    def keep_file(self, name: str) -> str | None:
        content = self.content(name, MAX_KEPT_BYTES)
        return None if content is None else self._objects.put(content)

    def content(self, name: str, limit: int) -> bytes | None:
        """What a file holds, or where a link points. None if it is too large or unreadable."""
        with suppress(OSError), self._parent(name) as (folder, base):
            found = os.lstat(base, dir_fd=folder)
            if stat.S_ISLNK(found.st_mode):
                return os.fsencode(os.readlink(base, dir_fd=folder))
            if stat.S_ISREG(found.st_mode) and found.st_size <= limit:
                with _open(base, folder) as file:
                    return file.read(found.st_size)
        return None

    def is_ignored(self, name: str, *, at_start: bool = False) -> bool:
        """Whether git ignored it at the start, or does now, or a tool made it for itself."""
        by_product = name not in self._index and not BY_PRODUCTS.isdisjoint(name.split("/"))
        return by_product or is_among(name, self._first_ignored if at_start else self._ignored)

    def may_overlook(self, name: str, snapshot: Snapshot) -> bool:
        """Whether a file that is not in the snapshot may have been there all the same."""
        above = (snapshot.get(folder[:-1]) for folder in folders_above(name))
        within_opaque = any(one and one.mode in OPAQUE for one in above)
        return not self._record.whole or within_opaque or is_left_out(name)

    def is_build_output(self, name: str) -> bool:
        return bool(_BUILD_OUTPUT.search(name)) and self.is_ignored(name)

    def stamp_id(self, stamp: Stamp) -> str:
        return self._objects.id_of(
            b"%d %d %d" % (stamp.size, stamp.modified, stamp.inode), b"stamp"
        )

    def _folder_id(self, identity: str) -> str:
        return self._objects.id_of(os.fsencode(identity), b"folder")

    def _walk(self, known: Snapshot, versions: set[Version], limit: int | None) -> Walk:
        scope, record = self._scope, self._record
        walk = Walk(scope, known, self._tracked_folders, self._ignored)
        modes = {one.id: one.mode for one in versions if one.mode in OPAQUE}
        if record.whole:
            walk.run(lambda identity: modes.get(self._folder_id(identity)), limit)
        else:
            walk.add_matching("", scope.protect)
        for name, (mode, _) in walk.opaque.items():
            patterns = [one for one in scope.protect if self._reaches(one, name, mode)]
            walk.add_matching(f"{name}/", patterns)
        for name in record.extra:
            if (stamp := stamp_of(scope.project, name)) and not stat.S_ISDIR(stamp.mode):
                walk.stamps[name] = stamp
        return walk

    def _reaches(self, pattern: str, folder: str, mode: int) -> bool:
        """Whether a pattern is meant for an opaque folder. `tests` is not, for a package's own."""
        if folder.endswith("/.git"):
            return False
        if mode == DATA or pattern.startswith("!") or pattern in self._record.unmatched:
            return True
        matches = path_matcher([pattern], self._scope.project)
        return os.path.basename(folder) in pattern.split("/") or matches(f"{folder}/\1")

    def _known_id(self, name: str, stamp: Stamp, ids: Collection[str]) -> str | None:
        """The id of a file's content, if that takes no reading."""
        if stat.S_ISDIR(stamp.mode):
            return ""
        if (read := self._read.get(name)) and read[0] == stamp:
            return read[1]
        if (tracked := self._index.get(name)) and tracked.exact_at == stamp[1:4]:
            return tracked.id
        return by_stamp if (by_stamp := self.stamp_id(stamp)) in ids else None

    def _may_be_lent(self, name: str) -> bool:
        return name in self._index and self._index[name].size == self.stamps[name].size

    def _hash(self, name: str, stamp: Stamp) -> str:
        found = self.stamp_id(stamp)
        if (content := self.content(name, MAX_KEPT_BYTES)) is not None:
            found = self._objects.id_of(content)
        elif stat.S_ISREG(stamp.mode):
            digest = hashlib.new(self._objects.algorithm, b"blob %d\0" % stamp.size)
            with (
                suppress(OSError),
                self._parent(name) as (folder, base),
                _open(base, folder) as file,
            ):
                found = hashlib.file_digest(file, lambda: digest).hexdigest()
        self._read[name] = stamp, found
        return found

    def _affordable(self, names: Iterable[str]) -> Iterator[str]:
        """Those that fit in a snapshot. The user's uncommitted source has the first claim."""
        sizes = {name: self.stamps[name].size for name in names}
        fitting = [
            name
            for name, size in sizes.items()
            if size <= MAX_DIFF_BYTES or (size <= MAX_KEPT_BYTES and not self.is_build_output(name))
        ]
        if sum(map(sizes.__getitem__, fitting)) > MAX_SNAPSHOT_BYTES:
            fitting.sort(key=self._rank)
        room = MAX_SNAPSHOT_BYTES
        for name in fitting:
            if sizes[name] <= room:
                room -= sizes[name]
                yield name

    def _rank(self, name: str) -> tuple[int, ...]:
        size, binary = self.stamps[name].size, True
        with suppress(OSError), self._parent(name) as (folder, base), _open(base, folder) as file:
            binary = b"\0" in file.read(4096)
        # An ignored `.env` goes before a folder of small data files, and ignored data after them.
        weight = size * (16 if self.is_ignored(name) else 1)
        untracked = name not in self._index
        return self.is_build_output(name), size > MAX_DIFF_BYTES, untracked, binary, weight

    @contextmanager
    def _parent(self, name: str) -> Iterator[tuple[int, str]]:
        """Follows no link, since a command may be swapping a folder for one that leads outside."""
        *parts, base = Path(name).parts
        folder = os.open(self._scope.project, os.O_RDONLY)
        try:
            for part in parts:
                flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
                above, folder = folder, os.open(part, flags, dir_fd=folder)
                os.close(above)
            yield folder, base
        finally:
            os.close(folder)


def _open(base: str, folder: int) -> BufferedReader:
    return open(os.open(base, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")
