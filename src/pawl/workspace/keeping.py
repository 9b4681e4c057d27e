"""Keeping a run's artifacts and long outputs in the store."""

import os
from collections.abc import Sequence
from contextlib import suppress

from pawl.agent.files import RunFiles
from pawl.core.errors import ToolError
from pawl.sandbox.listing import walk_files
from pawl.tools.workbench import Workbench


def keep_files(
    files: RunFiles, run_id: str, bench: Workbench, artifacts: Sequence[str], outputs: bool
) -> None:
    """They are read as the agent's tools would, so a link leads to no file of the host's."""
    project, output = bench.territory.project, bench.territory.output
    named = {f"output/{path.name}": str(path) for path in output.glob("*.txt") if outputs}
    for artifact in artifacts:
        within = (
            walk_files(project / artifact, bench.territory)
            if (project / artifact).is_dir()
            else [""]
        )
        named |= {(name := os.path.normpath(f"{artifact}/{inner}")): name for inner in within}
    for name, path in named.items():
        with suppress(ToolError), bench.boundary.reading(path) as content:
            files.keep(run_id, name, content)
