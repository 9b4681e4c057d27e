"""Two evals side by side, paired by task."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import pydantic

from pawl.core.errors import UsageError
from pawl.core.intervals import wilson
from pawl.core.messages import Json
from pawl.core.text import count
from pawl.evals.events import EvalFinished
from pawl.evals.state import RESOURCES, SCORED, pass_rates
from pawl.formats.json_records import read_records
from pawl.guard.canary.trial import Case, weigh
from pawl.guard.stats.rules import Rule

#: With fewer tasks, a gain of 20 points lies within the interval of none.
_FEW_TASKS = 20
_CEILING = 0.9
#: So many times the tokens, or the cost, is worth a note.
_MUCH_MORE = 1.5
#: Two finished evals are read once.
RULE = Rule("fixed")


def compare(first: EvalFinished, second: EvalFinished, rule: Rule = RULE) -> Json:
    """The difference between two evals. Raises `UsageError` if their scores are not comparable."""
    old, new = (pass_rates(one.rollouts) for one in (first, second))
    shared = shared_tasks(first, second)
    packet = weigh(*paired_cases(first, second), rule)
    low, high = packet["measures"]["success"]["interval"]
    verdict = packet["verdict"]
    # The interval is approximate and the test is exact. It leaves out zero only if the test does.
    interval = [
        low if packet["improved"] else min(low, 0.0),
        high if verdict == "regression_detected" else max(high, 0.0),
    ]
    unscored = [task for task in old if task not in shared]
    found = {
        "tasks": len(shared),
        "a": _side(first, shared),
        "b": _side(second, shared),
        "difference": {
            "mean": fmean(new[task] - old[task] for task in shared),
            "interval": [round(bound, 4) for bound in interval],
        },
        "better_on": [task for task in shared if new[task] > old[task]],
        "worse_on": [task for task in shared if new[task] < old[task]],
        "flipped": {task: [old[task], new[task]] for task in shared if new[task] != old[task]},
        "unscored_in_b": unscored,
        "verdict": "inconclusive" if unscored and verdict == "no_regression" else verdict,
        "improved": packet["improved"],
        "margin": packet["measures"]["success"]["margin"],
        "detectable": _detectable(len(shared), rule),
        "packet": packet,
    }
    return found | {"notes": _notes(first, second, found)}


def shared_tasks(first: EvalFinished, second: EvalFinished) -> list[str]:
    """The ids of the tasks that are the same in both evals, and have a score in both."""
    digests, judges = defaultdict(set), defaultdict(set)
    for one in (one for one in (*first.rollouts, *second.rollouts) if one["outcome"] in SCORED):
        digests[one["task"]].add(one["digest"])
        judges[one["task"]].add(one["by"])
    old, new = (pass_rates(report.rollouts) for report in (first, second))
    both = [task for task in old if task in new]
    if not (shared := [task for task in both if len(digests[task]) == 1]):
        why = " Their instructions or fixtures differ. Give what is under test with --overlay."
        raise UsageError(
            "These evals have no judged task in common, so they cannot be compared."
            + why * bool(both)
        )
    for task in (task for task in shared if len(judges[task]) > 1):
        raise UsageError(
            f"The judge of {task} differs ({' and '.join(sorted(judges[task]))}), so the scores "
            "cannot be compared. Run `pawl eval judge ID --judge MODEL` on one of them, or if "
            "the verifier has changed, run that eval again."
        )
    return shared


def paired_cases(first: EvalFinished, second: EvalFinished) -> tuple[list[Case], list[Case]]:
    """Each eval's rollouts of the same tasks, as cases for the guard's statistics.

    One with no score is a case with no outcome, which the guard counts against the second eval.
    """
    old, new = ({(one["task"], one["digest"]) for one in r.rollouts} for r in (first, second))
    same = old & new
    baseline, candidate = (
        [
            Case(one["task"], one["outcome"] == "passed" if one["outcome"] in SCORED else None)
            for one in report.rollouts
            if (one["task"], one["digest"]) in same
        ]
        for report in (first, second)
    )
    return baseline, candidate


def _detectable(tasks: int, rule: Rule) -> float | None:
    """The least difference that so many tasks can show: that when all that flip go one way."""
    for lost in range(1, tasks + 1):
        old, new = ([Case(str(at), at >= many) for at in range(tasks)] for many in (0, lost))
        if weigh(old, new, rule)["verdict"] == "regression_detected":
            return lost / tasks
    return None


def _side(report: EvalFinished, shared: list[str]) -> Json:
    """Its figures are for the shared tasks, but for the counts of rollouts with no score."""
    all_rates, wanted = pass_rates(report.rollouts), set(shared)
    rates = [all_rates[task] for task in shared]
    made = [one for one in report.rollouts if one["task"] in wanted and one["outcome"] in SCORED]
    amounts = {name: [one.get(name) for one in made] for name in RESOURCES}
    return {
        "run_id": report.run_id,
        "model": report.generator.get("model"),
        "pass_rate": fmean(rates),
        "interval": [round(bound, 4) for bound in wilson(sum(rates), len(rates))],
        **{name: sum(one["outcome"] == name for one in made) for name in ("wrong", "abstained")},
        **{name: report.summary[name] for name in ("unjudged", "not_run")},
        **{name: None if None in own else fmean(own) for name, own in amounts.items()},  # type: ignore[arg-type]
    }


def _notes(first: EvalFinished, second: EvalFinished, found: Json) -> list[str]:
    old, new, a, b = first.generator, second.generator, found["a"], found["b"]
    changed = [
        f"{key} ({old.get(key) or 'none'} to {new.get(key) or 'none'})"
        for key in old | new
        if old.get(key) != new.get(key)
    ]
    dearer = [
        f"{b[key] / a[key]:,.1f} times the {name}"
        for key, name in (("tokens", "tokens"), ("cost_usd", "cost"))
        if a[key] and (b[key] or 0) >= _MUCH_MORE * a[key]
    ]
    many, means, lost = found["tasks"], (a["pass_rate"], b["pass_rate"]), found["unscored_in_b"]
    rollouts = [*first.rollouts, *second.rollouts]
    unpaired = len({one["task"] for one in rollouts}) - many
    unscored = sum(one["outcome"] not in SCORED for one in rollouts)
    notes = [
        (changed, f"The generator differs, in {', '.join(changed)}."),
        (many < _FEW_TASKS, f"The set is too small to show a modest gain: {count(many, 'task')}."),
        (min(means) >= _CEILING, "The set is too easy to tell the two apart."),
        (max(means) <= 1 - _CEILING, "The set is too hard to tell the two apart."),
        (dearer, f"B takes {' and '.join(dearer)}. The verdict is on the pass rate alone."),
        (unpaired, f"Left out, as changed or not scored in both: {count(unpaired, 'task')}."),
        (lost, f"B cannot be cleared without a score on {count(len(lost), 'task')} that A has."),
        (unscored, f"Not counted: {count(unscored, 'rollout')} with no score."),
    ]
    return [note for holds, note in notes if holds]


def read_report(path: Path) -> EvalFinished:
    """An eval's last event, from a file with what `pawl eval run --json` printed."""
    endings = [
        record
        for _, record in read_records(path)
        if isinstance(record, dict) and record.get("type") == EvalFinished.type
    ]
    try:
        return pydantic.TypeAdapter(EvalFinished).validate_python(endings[-1])
    except (IndexError, ValueError) as error:
        raise UsageError(f"{path} is not what `pawl eval run --json` printed.") from error
