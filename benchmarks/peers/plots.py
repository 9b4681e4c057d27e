"""Small bar charts for the docs. matplotlib draws them, in an environment of its own."""

import json
import subprocess
from pathlib import Path

from benchmarks.peers.environments import PEERS, python_for, quiet


def bars(path: Path, panels: dict[str, dict[str, float]]) -> None:
    """Draws a panel for each title, and in it a bar for each name. Those of pawl stand out.

    The suffix of `path` chooses the format.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    python = python_for("plots", "matplotlib>=3.10,<4")
    subprocess.run(
        [python, "-P", Path(__file__).with_name("draw_bars.py"), path],
        input=json.dumps(panels).encode(),
        env=quiet() | {"MPLCONFIGDIR": str(PEERS / "plots" / "config")},
        check=True,
    )
