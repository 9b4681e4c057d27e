"""The eval packet: what a comparison found. `packet.schema.json` is its schema."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.guard import report
from pawl.guard.checks import DRIFT, NO_TRAIL, STALE, UNEVEN, drifted, with_artifact_checked
from pawl.guard.stats.decision import Decision
from pawl.guard.stats.measures import METRIC_PREFIX
from pawl.guard.stats.observations import distinct
from pawl.guard.stats.rules import Design, Rule
from pawl.guard.trace import Trace

PATCH = "config_patch_regressed"

_RESTORED = (True, "restored", "rolled_back", "success", "succeeded", "ok")
_VERDICTS = {"cleared": "no_regression", "regression": "regression_detected"}


class Packet(dict[str, Any]):
    """The result of a comparison: a JSON object whose fields can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return Packet(self[name]) if isinstance(self[name], dict) else self[name]


def compare(
    baseline_traces: Iterable[Trace],
    candidate_traces: Iterable[Trace],
    rule: str | Rule = "sequential",
    *,
    routes: Collection[str] = (),
    folders: Sequence[Path] = (Path(),),
    same_period: bool | None = None,
) -> Packet:
    """The packet for two sets of runs.

    The candidate may take `routes`, and its artifacts are looked for in `folders`. Without
    `same_period`, the timestamps say whether latency may have drifted between the two.
    """
    baseline = distinct(baseline_traces)
    candidate = [with_artifact_checked(trace, folders) for trace in distinct(candidate_traces)]
    rule = Rule(rule) if isinstance(rule, str) else rule
    _check_metrics(rule, [*baseline, *candidate])
    packet = assess(Decision(baseline, candidate, rule, Design(same_period=same_period)), routes)
    restored = any(trace.rollback_result in _RESTORED for trace in candidate)
    blocked = restored and packet["verdict"] == "regression_detected"
    return rolled_back(packet) if blocked else packet


def assess(decision: Decision, routes: Collection[str] = (), *, trail_whole: bool = True) -> Packet:
    """A decision's packet. It is pure, so a verifier gets the same from the same traces."""
    finding, (baseline, candidate) = decision.finding, decision.traces
    drift = sorted(drifted(baseline, candidate, routes))
    stale = any(trace.stale or trace.failure_label == STALE for trace in candidate)
    # Runs that are lost can hide a regression, and do not excuse one that is shown.
    uneven = decision.is_split_uneven and finding.outcome != "regression"
    signs = (STALE, stale), (NO_TRAIL, not trail_whole), (UNEVEN, uneven)
    doubts = [label for label, is_so in signs if is_so]
    verdict = _VERDICTS.get("regression" if drift else finding.outcome, "inconclusive")
    verdict = "untrusted" if doubts else verdict
    agent = next((trace.agent_id for trace in (*candidate, *baseline)), "")
    old, new = map(report.window, decision.traces, decision.arms)
    reasons = list(report.reasons(decision))
    if drift:
        allowed = ", ".join(sorted(routes))
        reasons.append(f"The candidate took the route {', '.join(drift)}, and may take {allowed}.")
    logs = finding.logs if decision.rule.name == "sequential" else {}
    waiting = verdict == "inconclusive" and finding.outcome == "open"
    return Packet(
        case_id=f"{agent}:{old['version'] or ''}..{new['version'] or ''}",
        agent_id=agent,
        baseline_window=old,
        candidate_window=new,
        failure_labels=[*finding.labels, *([DRIFT] if drift else []), *doubts],
        rollback_expected=finding.outcome == "regression",
        rollback_observed=False,
        evidence={"trace_file": None, "event_trail": None},
        verdict=verdict,
        improved=finding.improved and verdict in ("no_regression", "inconclusive"),
        trade_off=finding.outcome == "trade_off" and verdict == "inconclusive",
        decided_at=decision.decided_at(),
        rule=asdict(decision.rule),
        paired=decision.analysis.paired,
        same_period=decision.design.same_period,
        measures=report.measures(decision),
        worse_tasks=list(finding.worse_tasks),
        flipped=report.flipped(decision),
        missing=report.missing(decision),
        drifted_routes=drift,
        reasons=reasons,
        e_values={name: float(f"{math.exp(min(log, 200)):.3g}") for name, log in logs.items()},
        runs_needed=report.runs_needed(decision) if waiting else None,
    )


def runs_to_clear(packet: Json) -> Json | None:
    """The packet's `runs_needed`, unless a measure is already shown to be worse."""
    is_worse = any(one["status"] == "worse" for one in packet.get("measures", {}).values())
    return None if is_worse else packet["runs_needed"]


def earned(standard: str | None, packet: Json) -> bool:
    """Whether a packet meets the standard that a trial set for its config."""
    if standard == "flawless":
        window = packet["candidate_window"]
        unscored = window.get("unscored_runs", window["runs"] - window["scored"])
        return bool(window["success_rate"] == 1 and not unscored)
    return standard == "by_hand" or (standard == "improved" and bool(packet["improved"]))


def _check_metrics(rule: Rule, traces: Sequence[Trace]) -> None:
    """A misspelt name must not leave a metric judged in the wrong way."""
    known = {METRIC_PREFIX + name for trace in traces for name in trace.metrics or ()}
    named = {*rule.ignore, *rule.lower_is_better, *rule.margins}
    if unknown := sorted(name for name in named - known if name.startswith(METRIC_PREFIX)):
        own = "".join(f", {name.removeprefix(METRIC_PREFIX)}" for name in sorted(known))
        raise UsageError(
            f"There is no measure {unknown[0].removeprefix(METRIC_PREFIX)!r}. "
            f"There are success, score, latency, cost, cost_usd, tokens{own}."
        )


def rolled_back(packet: Packet) -> Packet:
    """The packet once the old config is known to be back."""
    blocked = packet["verdict"] == "regression_detected"
    verdict = "regression_blocked" if blocked else packet["verdict"]
    return Packet(packet, rollback_observed=True, verdict=verdict)


def failing_cases(traces: Iterable[Trace]) -> list[Json]:
    """One eval case for each input that failed."""
    failed = (trace for trace in traces if trace.success is False)
    return list(
        {
            trace.case_id or trace.task: {
                "id": trace.case_id or trace.trace_id,
                "task": trace.task,
                "failure_label": trace.failure_label,
                "trace_id": trace.trace_id,
                "config_version": trace.config_version,
            }
            for trace in failed
        }.values()
    )
