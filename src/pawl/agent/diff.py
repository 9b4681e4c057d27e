"""Describing a run's changes: a patch that `git apply` takes, and the tests that were touched."""

import difflib
import io
import re
import stat
from collections.abc import Sequence

from pawl.agent.baseline import Baseline, Change, Stamp

_MAX_CHARACTERS = 200_000
_TEST_PATH = re.compile(
    r"(?:^|/)(?:(?:tests?|specs?|__tests__|testdata)/|(?:test_[^/]*|tests?\.\w+|conftest\.py)$)"
    r"|(?:[._-](?:test|spec)s?|[a-z]Tests?)\.\w+$"
)
_ESCAPED = re.compile(r'[\x00-\x1f"\\\x7f\udc80-\udcff]')


def changed_tests(changes: Sequence[Change]) -> dict[str, str]:
    return {
        change.path: change.kind
        for change in changes
        if change.before and _TEST_PATH.search(change.path)
    }


def patch(changes: Sequence[Change], baseline: Baseline) -> str:
    """What cannot be shown as text is named in a line that `git apply` passes over."""
    parts: list[str] = []
    notes: list[str] = []
    left = _MAX_CHARACTERS
    for number, change in enumerate(changes):
        if left <= 0:
            notes.append(f"# {len(changes) - number:,} more files changed.\n")
            break
        part = _file_patch(change, baseline)
        if part is None or len(part) > left:
            notes.append(f"# {_quoted(change.path)} was {change.kind}: binary, or too large.\n")
            left -= len(notes[-1])
        else:
            parts.append(part)
            left -= len(part)
    return "".join(notes + parts)


def _file_patch(change: Change, baseline: Baseline) -> str | None:
    before, after = change.before, change.after
    old = _lines(baseline.old_content(change.path)) if before else []
    new = _lines(baseline.content(change.path, after)) if after else []
    if old is None or new is None:
        return None
    if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
        return _section(change.path, before, None, old, []) + _section(
            change.path, None, after, [], new
        )
    return _section(change.path, before, after, old, new)


def _section(
    path: str, before: Stamp | None, after: Stamp | None, old: list[str], new: list[str]
) -> str:
    source, target = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    lines = []
    if not (before and after):
        lines.append(f"{'deleted' if before else 'new'} file mode {_mode(before or after)}\n")
    elif _mode(before) != _mode(after):
        lines.append(f"old mode {_mode(before)}\nnew mode {_mode(after)}\n")
    names = (source if before else "/dev/null"), (target if after else "/dev/null")
    for line in difflib.unified_diff(old, new, *names):
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return "".join([f"diff --git {source} {target}\n", *lines]) if lines else ""


def _lines(content: bytes | None) -> list[str] | None:
    if content is None or b"\0" in content:
        return None
    try:
        return io.StringIO(content.decode(), newline="\n").readlines()
    except UnicodeDecodeError:
        return None


def _mode(stamp: Stamp | None) -> str:
    mode = stamp.mode if stamp else 0
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"


def _quoted(path: str) -> str:
    escaped = _ESCAPED.sub(lambda found: f"\\{ord(found[0]) & 0xFF:03o}", path)
    return path if escaped == path else f'"{escaped}"'
