"""Where lanes' work goes: onto what has landed, to a branch, and into the user's checkout."""

import os
from itertools import count
from pathlib import Path, PurePosixPath

from pawl.core.secrets import Secrets
from pawl.core.status import Stop
from pawl.core.text import one_line
from pawl.crew.git import Git, GitError

_MAX_BRANCH_NAMES = 20


def land(git: Git, tip: str, commit: str) -> str:
    """The new tip. `commit` stands on `tip`, or on an earlier one."""
    parent, message = git("show", "-s", "--no-show-signature", "--format=%P%n%B", commit).split(
        "\n", 1
    )
    if parent == tip:
        return commit
    tree, conflicts = git.merge(tip, commit)
    if conflicts:
        raise Stop("conflict", f"It conflicts with what has landed, in {listed(conflicts)}.")
    return git.commit(tree, tip, f"{message.strip()}\n")


def publish(git: Git, name: str, tip: str) -> str:
    """The branch's name. One that the user has checked out or committed to is left alone."""
    for number in count(1):
        branch = name if number == 1 else f"{name}-{number}"
        there = git.find(f"refs/heads/{branch}")
        try:
            if there and there != tip:
                git("merge-base", "--is-ancestor", there, tip)
            if there != tip:
                git("branch", "--no-track", "--force", branch, tip)
            break
        except GitError:
            if not there or number == _MAX_BRANCH_NAMES:
                raise
    return branch


def apply(git: Git, base: str, tip: str) -> None:
    """Merges the work into the checkout's files, or changes nothing. HEAD and the index stay."""
    top = git.repository.worktree
    paths = [change.path for change in git.changes(base, tip)]
    above = {str(folder) for path in paths for folder in PurePosixPath(path).parents}
    touched = [
        path
        for path in sorted({*paths, *above})
        if os.path.islink(top / path) or not os.path.isdir(top / path)
    ]
    try:
        with git.scratch_index(base) as checkout:
            present = [path for path in touched if os.path.lexists(top / path)]
            absent = "".join(f"{path}\0" for path in touched if not os.path.lexists(top / path))
            checkout("update-index", "-z", "--force-remove", "--stdin", given=absent)
            ours = git.commit(checkout.record(present), base, "The checkout")
            tree, conflicts = git.merge(ours, tip)
            if conflicts:
                raise GitError(f"it has other changes in {listed(conflicts)}.")
            checkout("read-tree", "-m", "-u", ours, tree)
    except GitError as error:
        raise Stop("apply_conflict", f"The checkout was left as it is: {error}") from error


def hold(git: Git, run_id: str, tip: str | None) -> None:
    """Keeps what has landed from git's garbage collection, until it is on a branch."""
    ref = f"refs/pawl/{run_id}"
    git("update-ref", *((ref, tip) if tip else ("-d", ref)))


def save_diff(patch: str, path: Path, secrets: Secrets) -> bool:
    """Says whether a secret had to be masked."""
    masked = secrets.mask_known(patch)
    path.write_bytes(os.fsencode(masked))
    return masked != patch


def listed(paths: list[str]) -> str:
    return one_line(", ".join(paths), 500)
