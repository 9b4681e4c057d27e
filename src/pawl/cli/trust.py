"""`pawl trust`."""

import json
from typing import Annotated

from typer import Option

from pawl.cli.options import Project
from pawl.cli.output import line
from pawl.core.project import CONFIG_NAME, find_project


def trust(
    revoke: Annotated[bool, Option("--revoke", help="Take the trust back.")] = False,
    project: Project = None,
) -> None:
    """Let this project's pawl.toml, as it now stands, set anything."""
    from pawl.config import trust as record
    from pawl.config.sources import read_file

    folder = find_project(project)
    if revoke:
        record.revoke(folder)
        line(f"{folder} is no longer trusted.")
        return
    values = read_file(folder / CONFIG_NAME)
    record.trust(folder, values)
    risky = record.risky(values)
    line(f"Trusted {folder}, with:" if risky else f"{folder} sets nothing that needs trust.")
    for key, value in risky.items():
        line(f"  {key} = {json.dumps(value, ensure_ascii=False)}")
