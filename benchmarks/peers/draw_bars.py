"""Runs in matplotlib's environment: draws the panels on standard input to the path given."""

import json
import math
import sys

import matplotlib
from matplotlib.figure import Figure

# On a white card of its own, the plot reads the same on a light page and a dark one.
PAWL, PEER, INK = "#0b62d6", "#aab2bd", "#1f2328"
STYLE = {"font.size": 9, "text.color": INK, "svg.fonttype": "none", "svg.hashsalt": "pawl"}


def label(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def draw(path: str, panels: dict[str, dict[str, float]]) -> None:
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    height = 0.5 + 0.24 * max(map(len, panels.values()))
    figure = Figure(figsize=(3.5 * columns, height * rows), layout="constrained")
    for place, (title, values) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        colours = [PAWL if name.startswith("pawl") else PEER for name in values]
        drawn = axes.barh(list(values), list(values.values()), color=colours, height=0.7)
        axes.bar_label(drawn, [label(value) for value in values.values()], padding=3)
        axes.set_title(title, loc="left", fontsize=9, fontweight="bold")
        axes.set(xticks=[], xlim=(0, 1.25 * max(values.values()) or 1), frame_on=False)
        axes.tick_params(length=0, labelcolor=INK)
        axes.invert_yaxis()
    figure.savefig(path, dpi=150, metadata={"Date": None})


if __name__ == "__main__":
    with matplotlib.rc_context(STYLE):
        draw(sys.argv[1], json.load(sys.stdin))
