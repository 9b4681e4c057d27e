"""pawl beside mini-swe-agent, pydantic-ai and deepagents: their costs, and their mishaps.

The model is scripted. Prints Markdown tables, and draws the costs.
"""

import argparse
import compileall
import statistics
import sys
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers.agents.contenders import PAWL, PEERS, Job
from benchmarks.peers.agents.costs import measure
from benchmarks.peers.agents.mishaps import HELD, MISHAPS, NOT_APPLICABLE, Mishap
from benchmarks.peers.environments import ROOT
from benchmarks.peers.plots import bars

AGENTS = (PAWL, *PEERS)
# pawl cannot be told to store nothing.
SETUPS = {agent.name: (agent, True) for agent in AGENTS}
SETUPS |= {f"{agent.name}, no store": (agent, False) for agent in PEERS}


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |".replace(" --- ", "---"))
    print(flush=True)


def spread(values: list[float], digits: int) -> str:
    low, middle, high = (f"{f(values):,.{digits}f}" for f in (min, statistics.median, max))
    return middle if low == high else f"{middle} ({low}-{high})"


def report_costs(steps: int, repeats: int, plot: Path) -> None:
    rounds = [
        {name: measure(*setup, steps) for name, setup in SETUPS.items()} for _ in range(repeats)
    ]
    columns = {
        "CPU a step, ms": ("step_ms", 1),
        "Start-up CPU, ms": ("start_ms", 0),
        "Peak memory, MB": ("peak_mb", 0),
        "Left on disk, kB": ("stored_kb", 0),
    }
    names = sorted(SETUPS, key=lambda name: AGENTS.index(SETUPS[name][0]))
    figures = {
        title: {name: [getattr(costs[name], field) for costs in rounds] for name in names}
        for title, (field, _) in columns.items()
    }
    table(
        [f"{steps} steps: the median (and range) of {repeats}", *columns],
        ([name, *(spread(figures[c][name], columns[c][1]) for c in columns)] for name in names),
    )
    medians = {
        title: {name: statistics.median(values) for name, values in column.items()}
        for title, column in figures.items()
    }
    bars(plot, medians)


def report_mishaps(mishaps: Sequence[Mishap]) -> None:
    # They are judged on what happens and not on speed, so they can share the cores.
    with ThreadPoolExecutor(len(AGENTS)) as pool:
        usual = list(pool.map(lambda agent: measure(agent, True, 1).largest_mb, AGENTS))
        pending = [
            [pool.submit(mishap.outcome, *pair) for pair in zip(AGENTS, usual, strict=True)]
            for mishap in mishaps
        ]
    outcomes = [[future.result() for future in row] for row in pending]
    totals = [
        f"**{column.count(HELD)} of {sum(NOT_APPLICABLE not in cell for cell in column)}**"
        for column in zip(*outcomes, strict=True)
    ]
    rows = [[mishap.title, *row] for mishap, row in zip(mishaps, outcomes, strict=True)]
    table(["Mishap: what must hold", *(a.name for a in AGENTS)], [*rows, ["Held", *totals]])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers.agents", description=__doc__)
    parser.add_argument("--only", choices=["costs", "mishaps"])
    parser.add_argument("--mishap", default="", metavar="TEXT", help="Only those with this text.")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--plot", type=Path, default=ROOT / "docs" / "plots" / "agents.svg")
    options = parser.parse_args()
    mishaps = [mishap for mishap in MISHAPS if options.mishap in mishap.title]
    if not mishaps:
        parser.error(f"No mishap has {options.mishap!r} in its title.")
    if sys.platform != "linux":
        parser.error("This reads CPU time from /proc, so it needs Linux.")
    if min(options.steps, options.repeats) < 1:
        parser.error("--steps and --repeats must be at least 1.")

    for peer in PEERS:
        peer.command(Job())  # Installs it, with its bytecode.
        print(f"{peer.name}: `{' '.join(peer.requirements)}`\n")
    # pawl compiles what it imports from its own environment in this first run.
    compileall.compile_dir(ROOT / "src", quiet=1)
    measure(PAWL, True, 1)
    if options.only != "mishaps" and not options.mishap:
        report_costs(options.steps, options.repeats, options.plot)
    if options.only != "costs":
        report_mishaps(mishaps)


if __name__ == "__main__":
    main()
