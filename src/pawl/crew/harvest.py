"""Taking a lane's changes out of its worktree, and holding them against its contract."""

import os
from dataclasses import dataclass, field

from pawl.core.patterns import path_matcher
from pawl.core.status import Stop
from pawl.core.text import one_line
from pawl.crew.briefing import Job
from pawl.crew.landing import listed
from pawl.crew.ownership import within
from pawl.crew.roles import INTEGRATOR
from pawl.crew.site import Site

_SUBJECT_LENGTH = 72


@dataclass(frozen=True)
class Harvest:
    paths: list[str] = field(default_factory=list)
    commit: str | None = None
    #: The file that holds the diff, for `git apply`.
    diff: str | None = None
    breach: Stop | None = None

    @property
    def summary(self) -> str:
        return f"Changed {listed(self.paths)}" if self.paths else ""


def harvest(job: Job, site: Site) -> Harvest:
    """Generated files are the integrator's work alone, and it has no other."""
    worktree, base = job.worktree, job.base
    if not (worktree and worktree.start and base and site.source):
        return Harvest()
    git, integrating = site.source.git, job.lane.role == INTEGRATOR
    tree, changes = worktree.changes()
    is_generated = within(site.options.generated)
    kept = [one for one in changes if is_generated(git.in_project(one.path)) == integrating]
    if not kept:
        return Harvest()
    if kept != changes or worktree.start != base:
        tree = git.tree_with(base, kept)
    commit = git.commit(tree, base, _message(job, site))
    diff = site.records / f"{job.slug}.diff"
    diff.write_bytes(os.fsencode(git.patch(base, commit, binary=True)))
    paths = [git.in_project(change.path) for change in kept]
    return Harvest(paths, commit, str(diff), None if integrating else _breach(paths, job, site))


def _breach(paths: list[str], job: Job, site: Site) -> Stop | None:
    owns = within(job.lane.ownership)
    if foreign := [path for path in paths if not owns(path)]:
        return Stop("trespass", f"It changed what it does not own: {listed(foreign)}")
    if protected := list(filter(path_matcher(site.settings.protect, site.project), paths)):
        return Stop("protected_changed", f"Protected paths changed: {listed(protected)}")
    return None


def _message(job: Job, site: Site) -> str:
    lane = job.lane
    gist = "Regenerate" if lane.role == INTEGRATOR else lane.goal.partition("\n")[0]
    subject = one_line(f"{lane.name}: {gist}".removeprefix(".: "), _SUBJECT_LENGTH)
    return site.secrets.mask(
        f"{subject}\n\nPawl-Run: {site.run_id}\nPawl-Lane: {one_line(lane.name, 500)}\n"
    )
