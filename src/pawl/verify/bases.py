"""The two sources of a change's old side: a git commit, and a run's snapshot."""

import os
import stat
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pawl.changes.listing import MAX_FILES, OPAQUE, Scope, TooManyFiles, ignored_paths, is_among
from pawl.changes.objects import ALGORITHMS, ObjectStore, Snapshot, Version, folders_above
from pawl.changes.record import ChangeRecord
from pawl.changes.scan import MAX_KEPT_BYTES, Scanner, Tracked, read_index
from pawl.changes.tracker import Tracker
from pawl.core.errors import UsageError
from pawl.core.project import find_repository
from pawl.sandbox.git import GitError, GitRunner
from pawl.verify.difference import Difference, File, TooLarge
from pawl.verify.findings import Finding
from pawl.verify.hidden import flagged_in_index, note_hidden

_TOO_LARGE = f"The project has over {MAX_FILES:,} files, which is too many to compare."
_SUBMODULE = 0o160000
_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master", "trunk")


@dataclass(frozen=True)
class RunBase:
    """The files as a run found them. It needs no repository."""

    tracker: Tracker
    name: str = "the start of the run"

    def difference(self) -> Difference:
        tracker, record = self.tracker, self.tracker.record
        if not record.whole:
            raise TooLarge(_TOO_LARGE)
        now, scope = tracker.scan(), tracker.scope
        found = Difference(scope.project, tracker.scanner, now, record.baseline, record.began, True)
        old = {
            name: tracker.baseline.get(name)
            for name, version in sorted(tracker.baseline.items() ^ now.items())
            if version.id and version.mode not in OPAQUE and not _is_in_opaque(name, now)
        }
        _read_old(found, old, tracker.objects)
        ignored = [name for name in found.before if name in now and found.scanner.is_ignored(name)]
        note_hidden(found, scope.git, ignored)
        return found


@dataclass(frozen=True)
class GitBase:
    """A commit. The working tree is compared with it byte for byte, whatever the index says."""

    scope: Scope
    commit: str
    name: str
    #: Whether it is HEAD by default, on a branch whose own commits are then not judged.
    skips_commits: bool = False

    @classmethod
    def at(cls, scope: Scope, ref: str) -> "GitBase":
        """The commit that `ref` names."""
        words = "rev-parse", "-q", "--verify", "--end-of-options", f"{ref}^{{commit}}"
        if commit := _git(scope).ask(*words).strip():
            return cls(scope, commit, ref)
        try:
            _git(scope)("rev-parse", "--git-dir")
        except GitError as error:
            raise UsageError(f"git cannot read the repository. {error}") from error
        if ref == "HEAD":
            raise UsageError("The repository has no commit to compare with. Commit the old code.")
        raise UsageError(f"There is no commit {ref!r}. Check --base. In a shallow clone, fetch it.")

    @classmethod
    def default(cls, scope: Scope) -> "GitBase":
        """HEAD if the tree has changes that git shows, else where HEAD left the default branch."""
        head, git = cls.at(scope, "HEAD"), _git(scope)
        for branch in (*_DEFAULT_BRANCHES, git.ask("config", "init.defaultBranch").strip()):
            if commit := git.ask("merge-base", "--end-of-options", "HEAD", branch).strip():
                break
        if commit in ("", head.commit):
            return head
        try:
            difference = head.difference()
        except TooLarge:
            return head
        has_changes = difference.before.keys() - difference.hidden.keys() or difference.findings
        if has_changes:
            return replace(head, skips_commits=True)
        return cls(scope, commit, f"the merge base with {branch}")

    def difference(self) -> Difference:
        scope, git = self.scope, _git(self.scope)
        old, submodules = self._tree(git)
        index = read_index(scope, time.time())
        objects = ObjectStore(Path(os.devnull), ALGORITHMS[len(self.commit)])
        objects.git = git  # Nothing is stored: it only names contents, and reads the repository's.
        scanner = Scanner(scope, objects, ChangeRecord(ignored=sorted(ignored_paths(git))), index)
        folders = {one: Version(stat.S_IFDIR, "") for name in old for one in folders_above(name)}
        try:
            now = scanner.scan(old | folders, set(), MAX_FILES)
        except TooManyFiles:
            raise TooLarge(_TOO_LARGE) from None
        since = float(git("show", "-s", "--no-show-signature", "--format=%ct", self.commit))
        found = Difference(scope.project, scanner, now, self.commit, since, watched=False)
        flagged = flagged_in_index(git)
        added = [name for name in found.files() if not (name in old or is_among(name, submodules))]
        ignored = {name for name in added if name not in index and scanner.is_ignored(name)}
        changed: dict[str, Version | None] = {name: None for name in added if name not in ignored}
        changed |= {
            name: version
            for name, version in old.items()
            if _differs(version, now.get(name), index.get(name), scanner, name)
            # A sparse checkout leaves files out.
            and (name in now or not (name in flagged or scope.is_hidden(f"{scope.project}/{name}")))
        }
        _read_old(found, changed, objects)
        note_hidden(found, git, sorted(ignored), flagged)
        return found

    def _tree(self, git: GitRunner) -> tuple[Snapshot, set[str]]:
        files, submodules = {}, set()
        for entry in git.names("ls-tree", "-r", self.commit):
            facts, _, name = entry.partition("\t")
            mode, _, blob = facts.split()
            if int(mode, 8) == _SUBMODULE:
                submodules.add(f"{name}/")
            else:
                files[name] = Version(int(mode, 8), blob)
        return files, submodules


def _git(scope: Scope) -> GitRunner:
    if not find_repository(scope.project):
        raise UsageError(
            f"{scope.project} is not in a git repository, so there is no old code to compare with. "
            "Run `git init` and commit the old code, or name the project with --project."
        )
    if not scope.git:
        raise UsageError("git is not installed, so the old code cannot be read. Install git.")
    return scope.git


def _differs(
    old: Version, now: Version | None, tracked: Tracked | None, scanner: Scanner, name: str
) -> bool:
    """git keeps too little of a mode to compare it, and may keep other bytes than the file's."""
    if not now or old.id == now.id:
        return not now
    stamp = scanner.stamps.get(name)
    is_converted = (
        tracked and stamp and tracked.seen_at == stamp[1:4] and tracked.size != stamp.size
    )
    return not (is_converted and tracked and tracked.id == old.id)


def _is_in_opaque(name: str, now: Snapshot) -> bool:
    """As a protected file in `.venv` is. `installed` looks at those."""
    above = (now.get(folder[:-1]) for folder in folders_above(name))
    return any(one and one.mode in OPAQUE for one in above)


def _read_old(found: Difference, old: Mapping[str, Version | None], objects: ObjectStore) -> None:
    old = {name: one if one and one.mode not in OPAQUE else None for name, one in old.items()}
    contents = dict(objects.contents({one.id for one in old.values() if one}, MAX_KEPT_BYTES))
    for name, version in sorted(old.items()):
        if not version:
            found.before[name] = None
        elif version.id in contents:
            before, now = contents[version.id], found.file(name, new=True)
            # On checkout, git may have changed the line ends.
            if found.watched or not now or now.content != before.replace(b"\n", b"\r\n"):
                found.before[name] = File(version.mode, before)
        elif found.scanner.is_build_output(name):
            found.before[name] = None
        else:
            detail = "It has changed, and is too large for its old content to be put back."
            is_ignored = found.scanner.is_ignored(name)
            found.findings.append(
                Finding("not_compared", name, None, detail, "informs" if is_ignored else "doubts")
            )
