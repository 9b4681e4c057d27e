"""The `pawl` command. Each module parses, calls and renders, and imports late to start fast."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from pawl.cli import (
    chat,
    configure,
    crew,
    demo,
    doctor,
    evals,
    guard,
    learn,
    librarian,
    mcp,
    memory,
    plan,
    run,
    runs,
    team,
    tenants,
    trust,
    tune,
    undo,
)
from pawl.cli.options import SeveralValues
from pawl.cli.output import complain, group
from pawl.core.disk import explained
from pawl.core.errors import PawlError, UsageError

_OWN_OPTIONS = ("-h", "--help", "--version", "--install-completion", "--show-completion")

app = group(
    "An agent runtime that survives ordinary mishaps and does not claim a false success.", top=True
)
app.command()(chat.chat)
app.command()(run.run)
app.command()(undo.undo)
app.add_typer(runs.app, name="runs")
app.command()(memory.remember)
app.command()(memory.recall)
app.add_typer(memory.app, name="memory")
app.command()(mcp.mcp)
app.command(cls=SeveralValues)(plan.plan)
app.add_typer(crew.app, name="crew")
app.add_typer(guard.app, name="guard")
app.add_typer(evals.app, name="eval")
app.command()(tune.tune)
app.add_typer(librarian.app, name="librarian")
app.command()(learn.learn)
app.command()(learn.forge)
app.add_typer(learn.tools, name="tools")
app.command()(team.serve)
app.command()(team.ui)
app.command()(team.worker)
app.add_typer(tenants.app, name="tenant")
app.add_typer(team.store, name="store")
app.command()(demo.demo)
app.command()(doctor.doctor)
app.command()(configure.init)
app.command()(configure.config)
app.command()(trust.trust)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pawl {version('pawl-agent')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else arguments
    if not words and "_PAWL_COMPLETE" not in os.environ:
        words = ["chat" if os.isatty(0) and os.isatty(1) else "--help"]
    elif words and words[0].startswith("-") and words[0] not in _OWN_OPTIONS and os.isatty(0):
        words = ["chat", *words]
    _start(app, "pawl", words)


def worker_pattern() -> None:
    selector = group("pawl's planner alone, with its plan as JSON.")
    selector.callback()(_options)
    selector.command("select", cls=SeveralValues)(plan.select)
    _start(selector, "worker-pattern", None)


def _start(command: typer.Typer, name: str, arguments: Sequence[str] | None) -> None:
    # Starting makes many objects and little garbage, and at the exit none need be looked for.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        command(arguments, prog_name=name)
    except PawlError as error:
        complain(f"{name}: {error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        complain(f"{name}: {where}{explained(error)}")
        sys.exit(1)
