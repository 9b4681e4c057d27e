"""`pawl crew`."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pawl.cli.commands.runs import RunId, show_deleted, show_records
from pawl.cli.options import AgentOptions, AsJson, SeveralValues, WorkerOptions
from pawl.cli.registration import Opened
from pawl.cli.render.console import group, json_line, line

app = group("Run a plan or a topology as lanes, each under a contract.")


@dataclass(frozen=True)
class _CrewOptions(WorkerOptions):
    setup: Annotated[
        str | None, Option(metavar="COMMAND", help="Prepares each worktree, with the network.")
    ] = None
    generated: Annotated[
        list[str] | None, Option(metavar="PATH...", help="Lanes' changes to these are dropped.")
    ] = None
    regenerate: Annotated[
        str | None, Option(metavar="COMMAND", help="Makes the generated paths after the merge.")
    ] = None
    apply: Annotated[bool, Option("--apply", help="Put the result in the checkout too.")] = False
    branch: Annotated[
        str | None, Option(metavar="NAME", help="The new branch's name. By default, pawl-ID.")
    ] = None
    retries: Annotated[
        int | None,
        Option(metavar="N", min=0, help="How often a lane is sent back to mend its work (2)."),
    ] = None
    local: Annotated[bool, Option("--local", help="Work here, though there are workers.")] = False
    unmetered: Annotated[
        bool, Option("--unmetered", help="Let commands that report no usage pass the limits.")
    ] = False

    def given(self) -> dict[str, Any]:
        """Those that are the crew's own. `--agent` is a setting of each lane's run."""
        values = (asdict(self) | {"agent": None}).items()
        return {name: value for name, value in values if value is not None and value is not False}

    def settings(self) -> dict[str, Any]:
        return {} if self.agent is None else {"agent": self.agent}


@dataclass(frozen=True)
class _RescueOptions:
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Also run the lanes that failed, and their dependants.")
    ] = False
    redo: Annotated[
        list[str] | None, Option(metavar="LANE", help="Have a lane go on from its work.")
    ] = None
    feedback: Annotated[
        str | None, Option(metavar="TEXT", help="What to tell the lanes named by --redo.")
    ] = None
    own: Annotated[
        list[str] | None, Option(metavar="PATH", help="More that those lanes may change.")
    ] = None
    accept: Annotated[
        list[str] | None,
        Option(metavar="LANE", help="Land a failed lane's work as it is, whatever it owns."),
    ] = None
    source: Annotated[
        str | None,
        Option("--from", metavar="COMMIT", help="Your own version of that one lane's work."),
    ] = None


@app.command(cls=SeveralValues)
def run(
    *,
    file: Annotated[Path, Argument(metavar="PLAN.json|TOPOLOGY.yaml")],
    crew: _CrewOptions,
    options: AgentOptions,
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """Run the lanes. Their work lands on a new branch."""
    from pawl.cli.foreground import see_through
    from pawl.cli.render.crew import LaneView
    from pawl.crew.crew_context import CrewOptions
    from pawl.crew.graph.load import read_graph

    graph = read_graph(file, workspace.forged())
    settings, view = (
        options.settings(workspace.project) | crew.settings(),
        LaneView(as_json=as_json),
    )
    see_through(workspace.crews.run(graph, CrewOptions(**crew.given()), settings, view.show, file))


@app.command(cls=SeveralValues)
def resume(
    *,
    run_id: RunId = "last",
    rescue: _RescueOptions,
    crew: _CrewOptions,
    options: AgentOptions,
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """Go on with a crew, under the options that it had and any given here."""
    from pawl.cli.foreground import see_through
    from pawl.cli.render.crew import LaneView
    from pawl.crew.rescue import Rescue

    crews, settings = workspace.crews, options.settings(workspace.project) | crew.settings()
    view = LaneView(as_json=as_json, crew_state=crews.crew_state(crews.log.find(run_id).run_id))
    asked = Rescue(**{name: value for name, value in vars(rescue).items() if value is not None})
    see_through(crews.resume(run_id, crew.given(), settings, view.show, asked))


@app.command()
def status(*, run_id: RunId = "last", as_json: AsJson = False, workspace: Opened) -> None:
    """Show each lane's state and spend."""
    from pawl.cli.render.crew import show_status

    (json_line if as_json else show_status)(workspace.crews.status(run_id))


@app.command()
def report(*, run_id: RunId = "last", as_json: AsJson = False, workspace: Opened) -> None:
    """Print a pull request's text: each lane's summary, files, verdict and open questions."""
    from pawl.cli.render.crew_report import as_markdown

    made = workspace.crews.report(run_id)
    if as_json:
        json_line(made)
    else:
        line(as_markdown(made))


@app.command()
def cancel(*, run_id: RunId = "last", as_json: AsJson = False, workspace: Opened) -> None:
    """Stop a crew, and wait until it has. It can be resumed."""
    from pawl.cli.render.crew import show_status

    (json_line if as_json else show_status)(workspace.crews.cancel(run_id))


@app.command("list")
def list_crews(*, as_json: AsJson = False, workspace: Opened) -> None:
    """List the crews, the latest first."""
    show_records(workspace, workspace.crews.log.list(), "crews", as_json=as_json)


@app.command()
def events(*, run_id: RunId = "last", workspace: Opened) -> None:
    """Print a crew's events as JSON, with each lane's contract."""
    for event in workspace.crews.log.events(run_id):
        json_line(event.to_dict())


@app.command()
def delete(*, run_id: RunId, as_json: AsJson = False, workspace: Opened) -> None:
    """Erase a crew from the store, with its lanes' logs and diffs. Git keeps what landed."""
    show_deleted(workspace.crews.delete(run_id), "crew", as_json=as_json)
