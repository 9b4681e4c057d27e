"""Asking git about a repository, from outside the sandbox."""

import os
import re
import subprocess
from pathlib import Path

from pawl.core.project import find_repository
from pawl.sandbox.programs import find_program

_TIMEOUT_SECONDS = 120
_KEPT_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")
# Git does not promise this format. An entry that does not match only counts as not clean.
_INDEX_ENTRY = re.compile(
    r"\d{6} ([0-9a-f]+) 0\t([^\0]*)\0"
    r"  ctime: (\d+):(\d+)\n  mtime: (\d+):(\d+)\n.*\n.*\n  size: (\d+)"
)


def run_git(project: Path, *arguments: str) -> bytes | None:
    """The output, or None if there is no git or it fails.

    Use only commands that do not compare file contents. Those that do run the repository's filters.
    """
    git = find_program("git", project)
    if not git:
        return None
    environment = {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    try:
        done = subprocess.run(
            [git, "-c", "core.fsmonitor=false", "--no-optional-locks", *arguments],
            cwd=project,
            env={**environment, "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout if done.returncode == 0 else None


def read_config(project: Path, worktree: Path) -> list[tuple[Path, str, str]]:
    """Each of git's settings there: the file that holds it, its name and its value."""
    fields = os.fsdecode(run_git(project, "config", "--list", "--show-origin", "-z") or b"")
    parts = fields.split("\0")
    return [
        (worktree / origin.removeprefix("file:"), *setting.partition("\n")[::2])
        for origin, setting in zip(parts[::2], parts[1::2], strict=False)
        if origin.startswith("file:")
    ]


def clean_blobs(project: Path) -> dict[tuple[str, int, int, int], str]:
    """The blob that git holds for a file with a given name, size, mtime and ctime."""
    listed = os.fsdecode(run_git(project, "ls-files", "-z", "--stage", "--debug") or b"")
    repository = find_repository(project)
    if not listed or not repository:
        return {}
    # A file that changed in the very instant when the index was written may not be in it.
    indexed_at = (repository.git_dir / "index").stat().st_mtime_ns
    blobs = {}
    for blob, name, *times, size in _INDEX_ENTRY.findall(listed):
        changed, modified = (int(times[at]) * 10**9 + int(times[at + 1]) for at in (0, 2))
        if changed < indexed_at:
            blobs[name, int(size), modified, changed] = blob
    return blobs
