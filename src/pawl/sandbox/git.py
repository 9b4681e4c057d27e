"""Asking git about a repository, from outside the sandbox."""

import os
import subprocess
from pathlib import Path

from pawl.sandbox.programs import find_program

_TIMEOUT_SECONDS = 120
_KEPT_VARIABLES = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL")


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
