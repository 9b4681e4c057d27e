"""A lane's worktree, and measuring what has changed in it."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pawl.agent.folder import RunFolder
from pawl.core.errors import UsageError
from pawl.core.project import absolute
from pawl.crew.git import Change, Git, GitError
from pawl.sandbox.listing import BY_PRODUCTS
from pawl.tools.workbench import remove_tree

_ROOT_NAME = "pawl-worktrees"


def find_root(*not_within: Path) -> Path:
    """The folder for all worktrees. The first choice outlasts a restart."""
    state = absolute(os.environ.get("XDG_STATE_HOME") or "~/.local/state")
    for folder in (state, absolute(tempfile.gettempdir()) / f"pawl-{os.getuid()}"):
        if not any(folder.is_relative_to(other) for other in not_within):
            with suppress(OSError):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                if folder == state or folder.lstat().st_uid == os.getuid():
                    (folder / _ROOT_NAME).mkdir(mode=0o700, exist_ok=True)
                    return folder / _ROOT_NAME
    raise UsageError(
        "There is no place for worktrees outside the checkout and the store. "
        "Name a folder that you can write to in XDG_STATE_HOME."
    )


class Worktree:
    """It stands in a `berth`, ROOT/CREW/LANE, beside what the lane must not reach.

    Changes are measured through an index there, so nothing that a lane does with git can hide one.
    """

    def __init__(self, git: Git, berth: Path) -> None:
        self.berth = berth
        self.top = berth / "checkout"
        #: The lane's own copy of the project.
        self.folder = Path(os.path.normpath(self.top / git.prefix))
        #: Held for as long as the lane is alive.
        self.lock = RunFolder(berth)
        self._shared = git
        self._git = git.at(self.top, berth / "index")
        self._start = berth / "start"
        self._git_dir: Path | None = None

    def create(self, base: str) -> None:
        """It is detached, so it needs no branch, and no lock on git's config."""
        with _alone(self._shared):
            self._shared("worktree", "add", "-f", "--detach", "--no-checkout", str(self.top), base)
            pointer = os.fsdecode((self.top / ".git").read_bytes())
        self._git_dir = absolute(self.top / pointer.removeprefix("gitdir:").strip())
        self._git("read-tree", "-u", "--reset", base)
        shutil.copy2(self.berth / "index", self._git_dir / "index")
        self.folder.mkdir(parents=True, exist_ok=True)

    def begin(self, tree: str) -> None:
        """From here on, what differs from `tree` is the lane's work."""
        (self.berth / "base").write_text(tree)
        (self.berth / "base").rename(self._start)

    @property
    def start(self) -> str | None:
        return self._start.read_text() if self._start.exists() else None

    def snapshot(self) -> str:
        """The tree of all that is there now, whether or not the lane has committed it."""
        if not self.top.is_dir() or self.top.is_symlink():
            raise GitError(f"The worktree {self.top} has vanished.")
        paths = self._git.unrecorded()
        # Of a repository that the lane made, git would keep a pointer and lose the files.
        while nested := [path for path in paths if path.endswith("/")]:
            for path in nested:
                (self.top / path / ".git").rename(Path(tempfile.mkdtemp(dir=self.berth), "git"))
            paths = self._git.unrecorded()
        return self._git.record([*paths, *self._added_by_force()])

    def changes(self) -> tuple[str, list[Change]]:
        tree = self.snapshot()
        return tree, self._git.changes(self.start or tree, tree)

    def remove(self) -> None:
        if self._git_dir:
            with _alone(self._shared):
                remove_tree(self._git_dir)
                with suppress(OSError):
                    self._git_dir.parent.rmdir()
        remove_tree(self.berth)

    def _added_by_force(self) -> list[str]:
        """Ignored files are nobody's work, unless the lane has told git to take them."""
        if not self._git_dir or not (start := self.start):
            return []
        theirs = self._shared.at(self.top, self._git_dir / "index")
        with suppress(GitError):
            added = theirs.names("diff-index", "--cached", "--name-only", "--diff-filter=A", start)
            return [
                path
                for path in added
                if os.path.isfile(self.top / path) and BY_PRODUCTS.isdisjoint(path.split("/"))
            ]
        return []

    @classmethod
    def abandoned(cls, git: Git) -> Iterator["Worktree"]:
        """This repository's worktrees whose lane is no longer alive."""
        for pointer in sorted(git.repository.common_dir.glob("worktrees/*/gitdir")):
            with suppress(FileNotFoundError):
                berth = absolute(pointer.parent / os.fsdecode(pointer.read_bytes()).strip())
                if berth.parts[-5:-4] == (_ROOT_NAME,):
                    worktree = cls(git, berth.parents[1])
                    worktree._git_dir = pointer.parent
                    if not worktree.lock.is_held():
                        yield worktree


@contextmanager
def _alone(git: Git) -> Iterator[None]:
    """`git worktree add` reads the other worktrees' files, and fails on one that is half there."""
    descriptor = os.open(git.repository.common_dir, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
