"""A `.pawl/` store around which a git repository has since been made.

It stays where it is, because other processes may have it open, and git is kept away from it.
"""

import os
from contextlib import suppress
from pathlib import Path

from pawl.core.project import LOCAL_STORE, find_repository, find_store
from pawl.db.sqlite import FILE_NAME
from pawl.sandbox.git import run_git

_PATTERN = f"{LOCAL_STORE}/".encode()


def locate_store(project: Path, given: str | os.PathLike[str] | None) -> Path | str:
    """`find_store`, except that a project keeps the store that it had before `git init`."""
    usual = find_store(project, given)
    if given or os.environ.get("PAWL_STORE") or not (repository := find_repository(project)):
        return usual
    main = repository.common_dir.parent if repository.common_dir.name == ".git" else None
    folders = [] if project == repository.worktree else [project]
    if not os.path.lexists(Path(usual, FILE_NAME)):
        folders += [repository.worktree, *filter(None, [main])]
    stores = (folder / LOCAL_STORE for folder in folders)
    return next(filter(_is_users_store, stores), usual)


def shield_from_git(store: Path) -> None:
    """Makes the store a repository of its own, which `git clean` spares, and has git ignore it.

    That cannot be done before there is a repository: `git add` fails on one that is not ignored.
    """
    if store.name != LOCAL_STORE or not os.path.exists(store / FILE_NAME):
        return
    with suppress(OSError):  # A full or read-only disk is no reason not to read the store.
        if not (repository := find_repository(store.parent)):
            return
        exclude = repository.common_dir / "info" / "exclude"
        exclude.parent.mkdir(exist_ok=True)
        if not exclude.exists() or _PATTERN not in exclude.read_bytes().splitlines():
            with exclude.open("ab") as file:
                file.write(b"\n%s\n" % _PATTERN)
        head = store / ".git" / "HEAD"
        if not (head.exists() and head.stat().st_size):
            for name in ("objects", "refs"):
                (head.parent / name).mkdir(parents=True, exist_ok=True)
            head.write_text("ref: refs/heads/main\n")


def _is_users_store(store: Path) -> bool:
    """One that came with a clone is not: it could hold anyone's notes, settings and tools."""
    if not os.path.exists(store / FILE_NAME):
        return False
    tracked = run_git(store.parent, "ls-files", "-z", f":(icase){LOCAL_STORE}")
    # Where git cannot say, the mode does: pawl makes a private file, and a checkout does not.
    return not (store / FILE_NAME).stat().st_mode & 0o077 if tracked is None else not tracked
