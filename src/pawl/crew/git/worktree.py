"""A lane's worktree, and measuring what has changed in it."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pawl.changes.listing import DATA, OPAQUE, Scope, is_among
from pawl.changes.tracker import Change, Keep, Tracker
from pawl.core.filesystem import remove_tree, write_atomically
from pawl.crew.git.dependencies import copy_dependencies
from pawl.crew.git.git import SUBMODULE_MODE, Git, TreeChange
from pawl.crew.git.lane_repository import LaneRepository
from pawl.runs.lock import RunFolder
from pawl.sandbox.git import GitError
from pawl.sandbox.listing import CACHES
from pawl.sandbox.state_folder import state_folder

_ROOT_NAME = "pawl-worktrees"
_TOP_NAME = "checkout"
#: The file that says whose repository a worktree is of.
_OWNER = "repository"


def find_root(git: Git, store: Path) -> Path:
    """The folder that holds the worktrees of this repository's lanes."""
    return state_folder(_ROOT_NAME, git.repository.worktree, store)


class Worktree:
    """It stands in a `lane_dir`, ROOT/CREW/LANE, beside what the lane must not reach.

    Changes are tracked there, so nothing that a lane does with git can hide one.
    """

    def __init__(self, git: Git, lane_dir: Path) -> None:
        self.lane_dir = lane_dir
        self.top = lane_dir / _TOP_NAME
        #: The lane's own copy of the project.
        self.folder = Path(os.path.normpath(self.top / git.prefix))
        #: Held for as long as the lane is alive.
        self.lock = RunFolder(lane_dir)
        self.repository = LaneRepository(git, self.top)
        self._shared = git
        self._git = git.at(self.top, lane_dir / "index")
        self._start = lane_dir / "start"
        #: The tree from which the tracker's baseline was taken.
        self._given = lane_dir / "given"
        scope = Scope(self.top, self._git, git.repository.common_dir / "objects")
        self._tracker = Tracker(lane_dir, lane_dir, scope, Keep.NOTHING)
        self._seen: list[Change] = []

    def create(self, base: str) -> None:
        """Checks out `base`, in a repository of the lane's own."""
        write_atomically(self.lane_dir / _OWNER, os.fsencode(self._shared.repository.common_dir))
        self.repository.create(base)
        self._git("read-tree", "-u", "--reset", base)
        shutil.copy2(self.lane_dir / "index", self.repository.git_dir / "index")
        self.folder.mkdir(parents=True, exist_ok=True)
        self._measure_from(base)

    async def install(self, folders: list[str]) -> list[str]:
        """Copies those of the checkout's folders of packages that it lacks. Gives what failed."""
        self.repository.ignore(folders)
        return await copy_dependencies(folders, self._shared.repository.worktree, self.top)

    def is_ignored(self, file: str) -> bool:
        """Whether git ignores a file there, which need not exist."""
        words = ["--no-literal-pathspecs", "check-ignore", "-z", "--stdin"]
        return bool(self._git.ask(*words, given=f"{file}\0"))

    def take_as_given(self) -> str:
        """The tree as setup has left it. What git ignores now is nobody's work."""
        self._measure_from(tree := self.snapshot())
        return tree

    def ignored_files(self) -> Iterator[str]:
        """The files that the lane wrote and git ignores, short of what a tool can make again.

        They are as of the last `snapshot`.
        """
        for change in self._seen:
            if change.ignored and change.after and not change.path.endswith("/.git"):
                top = self.top / change.path
                within = top.rglob("*") if change.after.mode == DATA else [top]
                # A link holds no work, and may lead anywhere.
                files = (path for path in within if stat.S_ISREG(path.lstat().st_mode))
                yield from (str(path.relative_to(self.top)) for path in files)

    def restore(self, tree: str) -> None:
        self._git("read-tree", "-u", "--reset", tree)

    def begin(self, tree: str) -> None:
        """From here on, what differs from `tree` is the lane's work."""
        write_atomically(self._start, tree.encode())

    @property
    def start(self) -> str | None:
        return self._start.read_text() if self._start.exists() else None

    def snapshot(self) -> str:
        """The tree of all that is there now, whether or not the lane has committed it."""
        if not self.top.is_dir() or self.top.is_symlink():
            raise GitError(f"The worktree {self.top} has vanished.")
        if self._given.exists() and not self._tracker.baseline:
            self._tracker.load()
        self._seen = self._tracker.all_changes() if self._given.exists() else []
        if not (self._given.exists() and self._tracker.record.whole):  # Git's own word must do.
            return self._git.record(one for one in self._git.unrecorded() if one[-1] != "/")
        given = self._given.read_text()
        self._git("read-tree", "--reset", given)
        entries = self._git.names("ls-tree", "-rd", given)
        modules = [one.partition("\t")[2] for one in entries if one.startswith(SUBMODULE_MODE)]
        within = {f"{path}/" for path in modules}
        gone, written = list[str](), [*modules, *self._added_by_force()]
        for one in self._seen:
            if not one.ignored and not is_among(one.path, within):
                is_file = one.after and one.after.mode not in OPAQUE
                (written if is_file else gone).append(one.path)
        self._git("update-index", "-z", "--force-remove", "--stdin", given="\0".join(gone))
        return self._git.record(written)

    def changes(self) -> tuple[str, list[TreeChange]]:
        """The present tree, and how it differs from the one at which the lane began."""
        tree = self.snapshot()
        return tree, self._git.changes(self.start or tree, tree)

    def remove(self) -> None:
        self._start.unlink(missing_ok=True)  # So what a kill leaves of it cannot pass for work.
        remove_tree(self.lane_dir)

    def _measure_from(self, tree: str) -> None:
        self._tracker.begin()
        write_atomically(self._given, tree.encode())

    def _added_by_force(self) -> list[str]:
        """Ignored files are nobody's work, unless the lane has told git to take them."""
        if not (start := self.start):
            return []
        theirs = self._shared.at(self.top, self.repository.git_dir / "index")
        added = theirs.ask("diff-index", "-z", "--cached", "--name-only", "--diff-filter=A", start)
        given = {f"{name}/" for name, one in self._tracker.baseline.items() if one.mode in OPAQUE}
        given.update(self._tracker.record.ignored)
        return [
            path
            for path in added.split("\0")
            if os.path.isfile(self.top / path)
            and CACHES.isdisjoint(path.split("/"))
            and not is_among(path, given)
        ]

    @classmethod
    def abandoned(cls, git: Git, lane_dirs: Path) -> Iterator["Worktree"]:
        """The worktrees whose lane is no longer alive: all in `lane_dirs`, which is one crew's
        folder, and those of this repository's other crews.
        """
        ours = os.fsencode(git.repository.common_dir)
        for lane_dir in sorted(lane_dirs.parent.glob("*/*")):
            with suppress(FileNotFoundError, NotADirectoryError):
                is_ours = lane_dir.parent == lane_dirs or (lane_dir / _OWNER).read_bytes() == ours
                if is_ours and not (worktree := cls(git, lane_dir)).lock.is_held():
                    yield worktree
