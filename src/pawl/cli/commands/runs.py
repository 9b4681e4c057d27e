"""`pawl runs`."""

import os
import sys
import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from pawl.cli.options import AsJson
from pawl.cli.registration import Opened
from pawl.cli.render.console import answer, confirmed, group, json_line, line, table
from pawl.core.text import count, one_line

if TYPE_CHECKING:
    from pawl.runs.log import RunRecord
    from pawl.workspace import Workspace
    from pawl.workspace.pruning import Pruning

app = group("Find, show, export and erase stored runs.")

_LISTED, _PREVIEWED, _PRUNED_DAYS = 50, 10, 30

Since = Annotated[str, Option(metavar="WHEN", help="A date, `today`, or an age such as 7d.")]
Until = Annotated[str, Option(metavar="WHEN", help="As for --since. A day counts to its end.")]
RunId = Annotated[str, Argument(metavar="RUN_ID", help="An id, the start of one, or `last`.")]


@app.command("list")
def list_runs(
    words: Annotated[
        list[str] | None, Argument(metavar="[WORD]...", help="Of the task, or of a changed path.")
    ] = None,
    *,
    file: Annotated[str, Option(metavar="PATH", help="It changed this file or folder.")] = "",
    status: Annotated[str, Option(metavar="NAME", help="Such as failed or interrupted.")] = "",
    verdict: Annotated[str, Option(metavar="verified|refuted|unverified")] = "",
    agent: Annotated[str, Option(metavar="NAME", help="pawl, claude, worker-command...")] = "",
    since: Since = "",
    until: Until = "",
    limit: Annotated[
        int | None, Option(metavar="N", min=1, help=f"Default: {_LISTED}, and all with --json.")
    ] = None,
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """List the runs, the latest first, or find some."""
    from pawl.runs.query import RunQuery

    if os.path.isabs(file) or file.startswith(("./", "../")):
        file = os.path.relpath(os.path.realpath(file), workspace.project)
    filters = {"file": file, "status": status, "verdict": verdict, "agent": agent}
    query = RunQuery.typed(since, until, words=" ".join(words or ()), **filters)
    if limit or as_json:
        records, more = workspace.runs.list(limit, query), False
    else:
        records = workspace.runs.list(_LISTED + 1, query)
        records, more = records[:_LISTED], len(records) > _LISTED
    if records or as_json or query == RunQuery():
        show_records(workspace, records, "runs", as_json=as_json)
    else:
        line("No run matches.")
    if more:
        line(f"These are the latest {_LISTED}. --limit N shows more.", "dim")


def show_records(
    workspace: "Workspace", records: "list[RunRecord]", noun: str, *, as_json: bool
) -> None:
    """Lists stored runs, crews or evals, one a line."""
    for record in records:
        answer(asdict(record), _described(record), as_json=as_json)
    if not records and not as_json:
        store = workspace.database
        missing = "" if store.exists() else f" There is no store at {store.name}."
        line(f"There are no {noun} yet.{missing}")


def _described(record: "RunRecord") -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.started_at))
    ending = f"{record.status:11}  {record.verdict or '':10}"
    return f"{record.run_id}  {when}  {ending}  {one_line(record.instruction, 50)}"


@app.command()
def totals(
    *,
    by: Annotated[Literal["day", "model"] | None, Option(help="Default: both.")] = None,
    since: Since = "",
    until: Until = "",
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """Add up the tokens and cost of the stored runs, crews and evals."""
    from pawl.formats.typed_times import moment_of
    from pawl.runs.totals import Spend, totals_by

    spent = workspace.runs.index.spending(moment_of(since), moment_of(until, end=True))
    sums = {name: totals_by(spent, name) for name in ((by,) if by else ("day", "model"))}
    whole = sum((spend for _, spend in spent), Spend())
    if as_json:
        rows = {f"{n}s": [{n: key, **asdict(one)} for key, one in sums[n].items()] for n in sums}
        json_line(rows | {"total": asdict(whole)})
        return
    lines: list[list[str]] = []
    for name, totalled in sums.items():
        lines += [[]] * bool(lines) + [[name, "input", "output", "cost"]]
        lines += ([key, *spend.shown()] for key, spend in totalled.items())
    table([*lines, [], ["all", *whole.shown()]]) if spent else line("Nothing was spent.")


@app.command()
def prune(
    *,
    keep: Annotated[
        int | None, Option(metavar="N", min=0, help="Spare the latest N of each kind.")
    ] = None,
    older_than: Annotated[
        str | None,
        Option(metavar="AGE", help=f"Days, or such as 2w. Without --keep, {_PRUNED_DAYS} days."),
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """Erase old runs, crews and evals, after a preview. Memory and trails stay."""
    from pawl.cli.render.progress import ProgressLine
    from pawl.formats.typed_times import days_of
    from pawl.workspace import pruning

    days = days_of(older_than) if older_than is not None else _PRUNED_DAYS * (keep is None)
    found = plan = pruning.plan_pruning(workspace, keep or 0, days)
    if not as_json:
        _preview(plan)
    asks = bool(plan) and not (yes or as_json) and os.isatty(0)
    if agreed := yes or (asks and confirmed("They cannot be undone or resumed then. Erase them?")):
        progress = ProgressLine()
        found = pruning.prune(workspace, plan, lambda done: progress("Erasing", done, len(plan)))
    if as_json:
        ids = {f"{kind}s": [one.run_id for one in some] for kind, some in found.erased.items()}
        json_line({"erased": agreed, **ids, "spared": found.spared})
    elif plan:
        hint = "" if asks else " Pass --yes to erase them."
        line(f"Erased {_counted(found) or 'nothing'}." if agreed else f"Nothing was erased.{hint}")


def _preview(plan: "Pruning") -> None:
    line(f"To erase: {_counted(plan)}." if plan else "There is nothing to erase.", "bold")
    for kind, records in plan.erased.items():
        for record in records[:_PREVIEWED]:
            line(f"  {kind:4} {_described(record)}")
        if older := records[_PREVIEWED:]:
            line(f"  and {count(len(older), f'older {kind}')}", "dim")
    for reason, many in plan.spared.items():
        line(f"Kept as {reason}: {many:,}")


def _counted(pruning: "Pruning") -> str:
    return ", ".join(count(len(some), kind) for kind, some in pruning.erased.items() if some)


@app.command()
def show(*, run_id: RunId, as_json: AsJson = False, workspace: Opened) -> None:
    """Show all that a run did. With --json, the output can be played as replay/FILE."""
    from pawl.cli.render.run import Terminal

    record = workspace.runs.find(run_id)
    terminal = Terminal(whole=True)
    if not as_json:
        line(f"Task: {record.instruction}\nStatus: {record.status}", "bold")
    for event in workspace.runs.events(record.run_id):
        if as_json:
            json_line(event.to_dict())
        else:
            terminal.show(event)


@app.command()
def export(
    *,
    run_id: RunId,
    form: Annotated[
        Literal["atif", "jsonl", "markdown"],
        Option("--format", help="Harbor's trajectory, the stored events, or a page for people."),
    ] = "markdown",
    workspace: Opened,
) -> None:
    """Print a run for another tool, for replay/FILE, or for a pull request."""
    from pawl.export.atif import as_atif
    from pawl.export.markdown import as_markdown
    from pawl.export.transcript import read_transcript

    if form == "jsonl":
        for event in workspace.runs.events(run_id):
            json_line(event.to_dict())
    else:
        render = as_atif if form == "atif" else as_markdown
        line(render(read_transcript(workspace.runs, run_id)))


@app.command()
def files(
    *,
    run_id: RunId,
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this one.")] = None,
    as_json: AsJson = False,
    workspace: Opened,
) -> None:
    """List the artifacts and long outputs that a run has kept, or print one."""
    kept, run_id = workspace.runs.files, workspace.runs.find(run_id).run_id
    if name:
        sys.stdout.buffer.writelines(kept.read(kept.find(run_id, name)))
    for file in () if name else kept.list(run_id):
        answer(file._asdict(), f"{file.size:12,}  {file.name}", as_json=as_json)


@app.command()
def delete(*, run_id: RunId, as_json: AsJson = False, workspace: Opened) -> None:
    """Erase a run from the store. The files that it changed stay as they are."""
    show_deleted(workspace.runs.delete(run_id), "run", as_json=as_json)


def show_deleted(run_id: str, noun: str, *, as_json: bool) -> None:
    """Says that a run, crew or eval has been erased."""
    answer({"run_id": run_id, "deleted": True}, f"Deleted {noun} {run_id}.", as_json=as_json)
