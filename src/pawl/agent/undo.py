"""Taking a run's file changes back, and never a later edit with them."""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pawl.agent.snapshots import Snapshots, Step, Version
from pawl.core.disk import explained
from pawl.core.errors import StoreError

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
    with ExitStack() as cleanup:
        # All that needs room is written before the first file changes.
        try:
            for target in restored.values():
                if not snapshots.copy_of(target).exists():
                    snapshots.keep_copy(holders[target.digest], target)
            drafts = {name: _draft(snapshots, name, one, cleanup) for name, one in restored.items()}
            saved = _save(snapshots, sorted(leaving.intersection(targets)))
        except OSError as error:
            raise StoreError(f"Nothing was taken back: {explained(error)}") from error
        _apply(snapshots.project, removed, drafts, saved)
    snapshots.untold = sorted({*snapshots.untold, *targets})
    # A turn of which nothing can be taken back must not bar the way to the one before.
    left = () if last_only and not targets else refused
    every[len(every) - len(steps) :] = [
        Step(turn, rest)
        for turn, revisions in steps
        if (rest := {name: one for name, one in revisions.items() if name in left})
    ]
    try:
        snapshots.save()
    except StoreError as error:
        raise StoreError(f"The files are taken back, but that is not recorded. {error}") from error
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
    try:
        for name in names:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(snapshots.project / name, Path(folder, name), follow_symlinks=False)
    except OSError:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return folder


def _draft(snapshots: Snapshots, name: str, target: Version, cleanup: ExitStack) -> Path:
    """The file as it will be, in the nearest folder above its place that exists."""
    own_name = f".pawl-undo-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.tmp"
    for parent in reversed(Path(name).parents):
        folder = snapshots.project / parent
        if folder.is_symlink() or not folder.is_dir():
            break
        draft = folder / own_name
        if os.path.lexists(draft):  # From an undo that was killed.
            draft.unlink()
    cleanup.callback(_discard, draft)
    copy = snapshots.copy_of(target)
    if stat.S_ISLNK(target.mode):
        os.symlink(copy.read_bytes(), draft)
    else:
        draft.touch(0o600, exist_ok=False)
        shutil.copyfile(copy, draft)
        draft.chmod(stat.S_IMODE(target.mode))
    return draft


def _discard(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()


def _apply(project: Path, removed: list[str], drafts: dict[str, Path], saved: str | None) -> None:
    names = [*removed, *drafts]
    for done, name in enumerate(names):
        try:
            if name in drafts:
                _restore(project / name, drafts[name])
            else:
                _remove(project, name)
        except OSError as error:
            kept = f" What was there is kept in {saved}" if saved and done else ""
            raise StoreError(
                f"{done} of {len(names)} files were taken back. Cannot change {name}: "
                f"{explained(error)} Another undo takes back the rest.{kept}"
            ) from error


def _remove(project: Path, name: str) -> None:
    (project / name).unlink()
    with suppress(OSError):  # It stops at the first folder that is not empty.
        for parent in Path(name).parents[:-1]:
            (project / parent).rmdir()


def _restore(path: Path, draft: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)  # Only empty folders are left in it.
    draft.replace(path)
