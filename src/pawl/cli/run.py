"""`pawl run`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pawl.cli.options import AsJson, BaseUrl, Model, Project, Sandbox, Store, Tenant
from pawl.core.errors import UsageError


def run(
    text: Annotated[str | None, Argument(metavar="[TEXT]", help="The task.")] = None,
    instruction: Annotated[str | None, Option(metavar="TEXT", help="The same as TEXT.")] = None,
    model: Model = None,
    base_url: BaseUrl = None,
    strategy: Annotated[
        str | None,
        Option(
            metavar="NAME", help="tools (default), react, batch, epe, hierarchical or combined."
        ),
    ] = None,
    check: Annotated[
        list[str] | None,
        Option(metavar="COMMAND", help="Must succeed before the run counts as done."),
    ] = None,
    check_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="How long the check may take. Default: 600.")
    ] = None,
    artifact: Annotated[
        list[str] | None, Option(metavar="PATH", help="Must be written by this run. Repeatable.")
    ] = None,
    protect: Annotated[
        list[str] | None, Option(metavar="GLOB", help="Must not be changed. Repeatable.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Approve writes and commands.")] = False,
    read_only: Annotated[bool, Option("--read-only", help="Let no file be changed.")] = False,
    network: Annotated[bool, Option("--network", help="Let commands use the network.")] = False,
    sandbox: Sandbox = None,
    max_steps: Annotated[
        int | None, Option(metavar="N", help="The most replies of the model. Default: 500.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(metavar="N", help="The most tokens, input plus output.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="The most dollars.")] = None,
    max_time: Annotated[
        float | None, Option("--max-time", "--timeout", metavar="SECONDS", help="The most time.")
    ] = None,
    context_limit: Annotated[
        int | None, Option(metavar="TOKENS", help="The size of the model's context.")
    ] = None,
    resume: Annotated[
        str | None, Option(metavar="RUN_ID|last", help="Go on with a run, and with TEXT if given.")
    ] = None,
    no_memory: Annotated[bool, Option("--no-memory", help="Run without memory.")] = False,
    as_json: AsJson = False,
    project: Project = None,
    store: Store = None,
    tenant: Tenant = None,
) -> None:
    """Run the agent on a task."""
    if text is not None and instruction is not None:
        raise UsageError("Give the task once: as TEXT or with --instruction.")
    from pawl.cli.watch import watch
    from pawl.workspace import Workspace

    with Workspace(store, project, tenant) as workspace:
        watch(
            workspace,
            text or instruction,
            as_json=as_json,
            resume=resume,
            model=model,
            base_url=base_url,
            strategy=strategy,
            check=only_check(check),
            check_timeout=check_timeout,
            artifacts=artifact or None,
            protect=_as_typed_here(protect or [], workspace.project) or None,
            yes=yes or None,
            read_only=read_only or None,
            network=network or None,
            sandbox=sandbox,
            max_steps=max_steps,
            max_tokens=max_tokens,
            max_cost=max_cost,
            max_time=max_time,
            context_limit=context_limit,
            memory=False if no_memory else None,
        )


def only_check(checks: list[str] | None) -> str | None:
    if checks and len(checks) > 1:
        raise UsageError("Give --check once. Join several commands with &&.")
    return checks[0] if checks else None


def _as_typed_here(patterns: list[str], project: Path) -> list[str]:
    """A path that is typed in a subfolder protects what it names there, and in the project."""
    if not patterns or project not in Path.cwd().parents:
        return patterns
    meant = []
    for pattern in patterns:
        first, slash, _ = pattern.removeprefix("./").partition("/")
        here = (slash or pattern.startswith("./")) and first and os.path.lexists(first)
        if here:
            meant.append(f"./{os.path.relpath(pattern, project)}")
        if not here or (first != ".." and os.path.lexists(project / first)):
            meant.append(pattern)
    return meant
