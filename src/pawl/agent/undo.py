"""Taking a run's file changes back, and never a later edit with them."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pawl.agent.snapshots import Snapshots, Step, Version

EDITED = "was changed after the run"
NOT_KEPT = "was too large to keep"
IN_THE_WAY = "has something else in its place"


@dataclass(frozen=True)
class Undone:
    restored: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    #: What could not be taken back, and why.
    refused: dict[str, str] = field(default_factory=dict)
    #: A folder with the files as they were just before.
    saved: str | None = None


def undo(snapshots: Snapshots, *, last_only: bool, partial: bool) -> Undone:
    """Changes nothing if any file is refused, unless `partial`. After a kill, do it again."""
    every = snapshots.steps
    steps = [step for step in every if not last_only or step.turn == every[-1].turn]
    now = {name: snapshots.version(name) for step in steps for name in step.revisions}
    targets, refused = wind_back(steps, now)
    leaving = {name for name in targets if now[name]}
    #: A file that was only renamed needs no snapshot.
    holders = {version.digest: name for name in leaving if (version := now[name])}
    for name, target in targets.items():
        if target and not (snapshots.copy_of(target).exists() or target.digest in holders):
            refused[name] = NOT_KEPT
        elif target and _is_obstructed(snapshots.project, name, leaving):
            refused[name] = IN_THE_WAY
    if refused and not partial:
        return Undone(refused=refused)
    targets = {name: target for name, target in targets.items() if name not in refused}
    removed = sorted(name for name, target in targets.items() if not target)
    restored = {name: target for name, target in sorted(targets.items()) if target}
    for target in restored.values():
        if not snapshots.copy_of(target).exists():
            snapshots.keep_copy(holders[target.digest], target)
    saved = _save(snapshots, sorted(leaving.intersection(targets)))
    for name in removed:
        _remove(snapshots.project, name)
    for name, target in restored.items():
        _restore(snapshots.project / name, snapshots.copy_of(target), target.mode)
    snapshots.untold = sorted({*snapshots.untold, *targets})
    # A turn of which nothing can be taken back must not bar the way to the one before.
    left = () if last_only and not targets else refused
    every[len(every) - len(steps) :] = [
        Step(turn, rest)
        for turn, revisions in steps
        if (rest := {name: one for name, one in revisions.items() if name in left})
    ]
    snapshots.save()
    return Undone(list(restored), removed, refused, saved)


def wind_back(
    steps: Sequence[Step], now: Mapping[str, Version | None]
) -> tuple[dict[str, Version | None], dict[str, str]]:
    """What each file must become, and the files that someone else has changed since."""
    targets, refused = {}, {}
    for name, present in now.items():
        revisions = [step.revisions[name] for step in steps if name in step.revisions]
        state = present
        for revision in reversed(revisions):
            if state == revision.after:
                state = revision.before
            elif state != revision.before and present != revisions[0].before:
                refused[name] = EDITED
        if name not in refused and present not in (state, revisions[0].before):
            targets[name] = state
    return targets, refused


def _is_obstructed(project: Path, name: str, leaving: Collection[str]) -> bool:
    for parent in reversed(Path(name).parents[:-1]):
        above = project / parent
        if above.is_symlink() or (above.exists() and not above.is_dir()):
            return str(parent) not in leaving
    path = project / name
    within = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
    return any(
        str(inner.relative_to(project)) not in leaving
        for inner in within
        if inner.is_symlink() or not inner.is_dir()
    )


def _save(snapshots: Snapshots, names: Sequence[str]) -> str | None:
    """What the user edited while the run was at work counts as the run's, and must not be lost."""
    if not names:
        return None
    folder = tempfile.mkdtemp(prefix="undone-", dir=snapshots.folder)
    for name in names:
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(snapshots.project / name, Path(folder, name), follow_symlinks=False)
    return folder


def _remove(project: Path, name: str) -> None:
    (project / name).unlink()
    with suppress(OSError):  # It stops at the first folder that is not empty.
        for parent in Path(name).parents[:-1]:
            (project / parent).rmdir()


def _restore(path: Path, copy: Path, mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)  # Only empty folders are left in it.
    draft = path.with_name(".pawl-undo.tmp")
    draft.unlink(missing_ok=True)
    if stat.S_ISLNK(mode):
        os.symlink(copy.read_bytes(), draft)
    else:
        draft.touch(0o600, exist_ok=False)
        shutil.copyfile(copy, draft)
        draft.chmod(stat.S_IMODE(mode))
    draft.replace(path)
