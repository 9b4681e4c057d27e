"""Reading the file that says what a crew runs."""

from pathlib import Path

from pawl.crew.graph import Graph


def read_graph(path: Path) -> Graph:
    if path.suffix.lower() in (".yaml", ".yml"):
        from pawl.crew.topology import read_topology

        return read_topology(path)
    from pawl.crew.plans import read_plan

    return read_plan(path)
