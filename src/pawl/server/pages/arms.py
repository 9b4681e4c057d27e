"""Plots of a comparison: both arms' success and latency, and the evidence as it grew."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from pawl.core.intervals import wilson
from pawl.core.messages import Json
from pawl.guard.guard import Guard
from pawl.guard.packet import runs_to_clear
from pawl.guard.stats.decision import Decision
from pawl.guard.stats.observations import Arm, by_case, observe, quantile
from pawl.guard.stats.rules import VERSION, Design, Rule
from pawl.server.pages.plots import Axis, Plot, Series, from_zero
from pawl.server.pages.wording import figure, percent

_CLAIMS = {"worse": "Worse", "better": "Better", "no_drop": "No drop", "no_slowdown": "No slowdown"}
_SHARES = Axis(0, 1, (0, 0.25, 0.5, 0.75, 1), percent)

#: Each arm's label, ink and observations.
_Labelled = Sequence[tuple[str, str, Arm]]


@dataclass(frozen=True)
class Comparison:
    """Two arms side by side: the guard's evidence, the arms' names, and their plots."""

    packet: Json
    labels: tuple[str, str]
    plots: list[Plot]

    @property
    def runs_needed(self) -> Json | None:
        return runs_to_clear(self.packet)


def compared(guard: Guard, event: Json | None, labels: tuple[str, str]) -> Comparison:
    """A guard's comparison as it stood at the `event`, or else as it stands."""
    proof, traces = guard.comparison(event)
    old, new = (by_case(observe([one for one in arm if not one.interrupted])) for arm in traces)
    arms = (labels[0], "baseline", old), (labels[1], "canary", new)
    plots, rule = [_success(arms), _latency(arms)], proof["packet"]["rule"]
    if old and new and (rule["name"], rule["version"]) == ("sequential", VERSION):
        design = Design(**proof["basis"]["design"])
        plots.append(_evidence(Decision(traces[0], traces[1], Rule(**rule), design)))
    return Comparison(proof["packet"], labels, [plot for plot in plots if plot])


def _success(arms: _Labelled) -> Plot | None:
    series = []
    for label, ink, arm in arms:
        points, band, passed = [], [], 0.0
        for many, one in enumerate((one for one in arm if one.success is not None), 1):
            passed += one.success or 0
            points.append((many, passed / many))
            band.append((many, *wilson(passed, many)))
        series.append(Series(label, ink, points, band))
    if not (most := max(len(one.points) for one in series)):
        return None
    caption = "Scored runs. The bands are 95% intervals."
    return Plot("Success rate", caption, from_zero(most, least_step=1), _SHARES, series)


def _latency(arms: _Labelled) -> Plot | None:
    series, edges = [], []
    for label, ink, arm in arms:
        if times := sorted(one.latency for one in arm if one.latency is not None):
            points = [(time, at / len(times)) for at, time in enumerate(times, 1)]
            series.append(Series(label, ink, [(times[0], 0), *points]))
            edges.append(quantile(times, 0.99))  # One stall must not squeeze all the rest.
    if not series:
        return None
    caption = "Milliseconds, and the share of runs done by then."
    return Plot("Latency", caption, from_zero(max(edges)), _SHARES, series)


def _evidence(decision: Decision) -> Plot | None:
    rule, readings = decision.rule, list(decision.history())
    if not readings:
        return None
    series = [
        Series(
            label,
            name,
            [(0, 0), *((one.runs, one.logs[name] / math.log(10)) for one in readings)],
        )
        for name, label in _CLAIMS.items()
        if name in readings[-1].logs
    ]
    enough = math.log10(1 / rule.alpha)
    top = math.ceil(enough) + 1
    y = Axis(-2, top, range(-2, top + 1), lambda power: figure(10.0**power))
    caption = f"E-values as the runs came in. A claim needs {figure(1 / rule.alpha)}."
    return Plot("Evidence", caption, from_zero(readings[-1].runs, least_step=1), y, series, enough)
