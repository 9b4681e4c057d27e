"""Patterns that name files."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from pawl.core.errors import UsageError


def path_matcher(patterns: Sequence[str], project: Path) -> Callable[[str], bool]:
    """Patterns are read as in .gitignore, and may also be whole paths or begin with `./`."""
    if not patterns:
        return lambda name: False
    import pathspec

    anchored = [_anchored(pattern, project) for pattern in patterns]
    try:
        return pathspec.GitIgnoreSpec.from_lines(anchored).match_file
    except ValueError as error:
        raise UsageError(f"A pattern is not valid: {error}.") from error


def _anchored(pattern: str, project: Path) -> str:
    if pattern.startswith("/"):
        for folder in reversed(Path(pattern).parents):
            if os.path.realpath(folder) == str(project):
                return f"/{Path(pattern).relative_to(folder)}"
    return pattern[1:] if pattern.startswith("./") else pattern
