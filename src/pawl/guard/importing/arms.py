"""Picking a baseline and a candidate from one file or two. A row that is left out is named."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pawl.core.errors import UsageError
from pawl.core.text import count
from pawl.formats.tables import whole_id
from pawl.guard.importing.reading import Reading
from pawl.guard.importing.rows import NO_ERROR, SKIPPED
from pawl.guard.trace import Trace

#: The agent of traces that name none.
UNNAMED = "imported"

_MAX_LISTED = 50


class Arms(NamedTuple):
    """The traces of the two versions to compare."""

    baseline: list[Trace]
    candidate: list[Trace]


def by_agent(traces: Iterable[Trace], agent: str | None) -> dict[str, list[Trace]]:
    """Traces grouped by their agent, or all under `agent` if that is given."""
    groups: dict[str, list[Trace]] = {}
    for trace in traces:
        groups.setdefault(agent or trace.agent_id or UNNAMED, []).append(trace)
    return groups


def from_one_file(
    reading: Reading, baseline: str | None, candidate: str | None, agent: str | None = None
) -> Arms:
    """Two versions that are in one file."""
    if baseline is None or candidate is None:
        raise UsageError(
            "Give two files, or name two versions in this one with --baseline and --candidate. "
            f"It has {_versions(reading.traces)}."
        )
    if baseline == candidate:
        raise UsageError("--baseline and --candidate name the same version.")
    return _aligned(reading, *_pick(reading, [baseline, candidate], agent))


def from_two_files(
    old: Reading,
    new: Reading,
    baseline: str | None,
    candidate: str | None,
    agent: str | None = None,
) -> Arms:
    """All of each file, or the named version of it."""
    _check_outcomes(old, new)
    same_versions = _versions(old.traces) == _versions(new.traces)
    arms = []
    for reading, version, flag in ((old, baseline, "--baseline"), (new, candidate, "--candidate")):
        (arm,) = _pick(reading, [version], agent)
        arms.append(arm if version else _as_one(reading, arm, flag, same_versions=same_versions))
    if len({arm[0].config_version for arm in arms} - {None}) < 2:
        for reading, arm in zip((old, new), arms, strict=True):
            for trace in arm:
                trace.config_version = str(reading.path)
    _spell_cases_alike(*arms)
    before, after = old.source.definitions, new.source.definitions
    if changed := {case for case in before.keys() & after.keys() if before[case] != after[case]}:
        new.source.notes.append(f"Not the same tasks as before, so unknown: {_listed(changed)}.")
        arms[1] = [replace(one, success=None) if one.case_id in changed else one for one in arms[1]]
    first, second = _aligned(new, *arms)
    return Arms(first + _unfinished(old, first, second), second + _unfinished(new, second, first))


def _spell_cases_alike(old: Sequence[Trace], new: Sequence[Trace]) -> None:
    """One file's case `17.0` is the other's `17`, unless a file has both."""
    for own, other in ((old, new), (new, old)):
        mine, theirs = ({trace.case_id for trace in arm} for arm in (own, other))
        for trace in own:
            if trace.case_id and trace.case_id not in theirs:
                whole = whole_id(trace.case_id)
                if whole in theirs and whole not in mine:
                    trace.case_id = whole


def _unfinished(reading: Reading, own: Sequence[Trace], other: Sequence[Trace]) -> list[Trace]:
    """A missing outcome for each run that was planned, unless the other arm names its case."""
    cases = {trace.case_id for trace in own}
    unnamed = reading.source.unfinished - sum(trace.case_id not in cases for trace in other)
    return [
        Trace(agent_id=own[0].agent_id, task="", trace_id=f"unfinished run {number + 1}")
        for number in range(unnamed)
    ]


def _pick(reading: Reading, versions: Sequence[str | None], agent: str | None) -> list[list[Trace]]:
    """The traces of each version, whatever its letter case. None stands for any."""
    asked = [version for version in versions if version]
    exact = len({version.casefold() for version in asked}) < len(asked)

    def is_of(trace: Trace, version: str | None) -> bool:
        own = trace.config_version or ""
        return not version or own == version or (not exact and own.casefold() == version.casefold())

    arms = [[trace for trace in reading.traces if is_of(trace, version)] for version in versions]
    agents = sorted({trace.agent_id for arm in arms for trace in arm} - {""})
    if (agent is None and len(agents) > 1) or (agent and agents and agent not in agents):
        raise UsageError(f"{reading.path} has the agents {_listed(agents)}. Name one with --agent.")
    arms = [[trace for trace in arm if not agent or trace.agent_id in (agent, "")] for arm in arms]
    for version, arm in zip(versions, arms, strict=True):
        if not arm:
            known = _versions([one for one in reading.traces if agent in (None, one.agent_id)])
            raise UsageError(f"{reading.path} has no version {version!r}. It has {known}.")
        for trace in arm if version else ():
            trace.config_version = version
    used = {id(trace) for arm in arms for trace in arm}
    left = Counter(
        f"{one.agent_id if agent else ''} {one.config_version or 'no version'}".strip()
        for one in reading.traces
        if id(one) not in used
    )
    if left:
        listed = _listed(f"{name} ({count(many, 'row')})" for name, many in left.items())
        reading.source.notes.append(f"Not compared: {listed}.")
    return arms


def _as_one(reading: Reading, arm: list[Trace], flag: str, *, same_versions: bool) -> list[Trace]:
    """A whole file as one arm, if its versions allow that."""
    kind = reading.source.versions
    if len({(trace.config_version or "").casefold() for trace in arm} - {""}) <= 1:
        return arm
    if not (kind == "repeats" or (kind == "columns" and same_versions)):
        raise UsageError(f"{reading.path} has the versions {_versions(arm)}. Name one with {flag}.")
    for trace in arm:
        if kind == "columns":
            trace.task = trace.config_version or ""
            trace.case_id = f"{trace.config_version}: {trace.case_id}"
        trace.config_version = None
    return arm


def _aligned(reading: Reading, old: list[Trace], new: list[Trace]) -> Arms:
    """Without the tests that both arms skipped, and with cases where only the tasks name them."""
    ran = {
        one.case_id
        for one in (*old, *new)
        if one.failure_label != SKIPPED or one.success is not None
    }
    if skipped := ({one.case_id for one in old} & {one.case_id for one in new}) - ran - {None}:
        reading.source.notes.append(f"Skipped in both, and left out: {_listed(map(str, skipped))}.")
        old, new = ([one for one in arm if one.case_id not in skipped] for arm in (old, new))
    unnamed = all(one.case_id is None and one.task for one in (*old, *new))
    if unnamed and all(len({one.task for one in arm}) == len(arm) > 1 for arm in (old, new)):
        for trace in (*old, *new):
            trace.case_id = trace.task
    for arm in (old, new):
        if all(trace.began is not None for trace in arm):
            arm.sort(key=lambda trace: trace.began or 0)
    return Arms(old, new)


def _check_outcomes(*readings: Reading) -> None:
    """A run that merely did not crash must not be set against one that was graded."""
    kinds = []
    for reading in readings:
        read = [reading.source.read.get(name, "") for name in ("success", "reward", "score")]
        own = [where for where in read if where == NO_ERROR or where.startswith("scores.")]
        if own and any(trace.success for trace in reading.traces):
            kinds.append(own[0])
    if len(set(kinds)) > 1:
        raise UsageError(
            f"The outcome is {kinds[0]} in {readings[0].path}, and {kinds[1]} in "
            f"{readings[1].path}. Name one for both, with --map success=PATH."
        )


def _versions(traces: Iterable[Trace]) -> str:
    known = {trace.config_version for trace in traces if trace.config_version}
    return _listed(known) or "none: no row has a config_version"


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _MAX_LISTED:,} more" if len(ordered) > _MAX_LISTED else ""
    return ", ".join(ordered[:_MAX_LISTED]) + more
