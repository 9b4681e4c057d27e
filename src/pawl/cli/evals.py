"""`pawl eval`."""

import tempfile
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from pawl.cli.options import AsJson
from pawl.cli.output import complain, group, json_line, line, table
from pawl.cli.progress import ProgressLine
from pawl.core.errors import UsageError
from pawl.core.recall import NO_ENCODER

app = group("Measure pawl on labelled data.")

#: The reranker takes a hundred times as long as the other arms, so only small data gets it unasked.
_FEW_QUESTIONS = 300


@app.command()
def memory(
    data: Annotated[Path, Argument(metavar="DATA", help="Haystacks and questions, as JSONL.")],
    skip: Annotated[int, Option(metavar="N", min=0, help="Leave out the first N haystacks.")] = 0,
    arm: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="keyword, vector, hybrid or rerank. Repeatable."),
    ] = None,
    cache: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the encoded data here, for the next time.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure what memory finds. It uses a store of its own, and no language model."""
    from pawl.config.sources import resolve
    from pawl.db.sqlite import Database
    from pawl.evals.haystacks import Haystack, read_haystacks
    from pawl.evals.retrieval import evaluate
    from pawl.evals.scenarios import compare_depths
    from pawl.memory.memory import Memory
    from pawl.memory.store import MemoryStore

    if not (haystacks := read_haystacks(data)[skip:]):
        raise UsageError(f"--skip {skip} leaves no haystack.")
    policy = replace(resolve(Path.cwd(), {}).settings.memory.policy(), max_memories=None)
    arms: list[Any] = arm or ["keyword", "vector", "hybrid", "rerank"]
    if policy.encoder == NO_ENCODER:
        arms = arm or ["keyword"]
    elif not arm and sum(len(haystack.queries) for haystack in haystacks) > _FEW_QUESTIONS:
        complain(f"The {arms.pop()} arm is slow, so it is left out. Ask for it with --arm.")
    with ExitStack() as stack:
        folder = cache or Path(stack.enter_context(tempfile.TemporaryDirectory()), "store")
        database = stack.enter_context(closing(Database(folder)))

        def memory_of(haystack: Haystack) -> Memory:
            return Memory(MemoryStore(database, haystack.tenant), policy)

        report = evaluate(haystacks, memory_of, arms, ProgressLine())
        report["depths"] = compare_depths(database, policy)
    (json_line if as_json else _show)(report)


def _show(report: dict[str, Any]) -> None:
    arms = report["arms"]
    line(f"{report['questions']:,} questions in {', '.join(report['haystacks'])}.")
    line("Figures are in percent, with 95% intervals.")
    for title, key in (
        ("Recall in the top 10", "recall_at_10"),
        ("Evidence comes first", "first"),
        ("Evidence is in the top 5", "in_top_5"),
    ):
        _by_type(title, {name: figures[key] for name, figures in arms.items()})
    line()
    cutoffs = next(iter(arms.values()))["sweep"]
    sweeps = [[name, *arm["sweep"].values(), arm["median_ms"]] for name, arm in arms.items()]
    table([["Recall by cutoff", *cutoffs, "ms a search"], *sweeps])
    _by_type(
        "What recall gives", {"recall": report["recall_given"], "answered": report["answered"]}
    )
    line(
        f"That is in {report['characters_given']:,} characters on average, or "
        f"{report['characters_with_labels']:,} with dates and speakers."
    )
    _by_type("Questions with no answer", {"declined": report["declined"]})
    scenarios = report["depths"]["scenarios"]
    line()
    heading = [f"Scenarios, version {report['depths']['version']}", *next(iter(scenarios.values()))]
    table([heading, *([name, *map(_outcome, ways.values())] for name, ways in scenarios.items())])
    line("Each is: wanted notes given, others given, status. The refusing reader is scripted.")


def _by_type(title: str, columns: dict[str, Any]) -> None:
    def cell(figure: dict[str, Any]) -> str:
        return "{:.1f} ({:.0f}-{:.0f})".format(figure["value"], *figure["interval"])

    if groups := next(iter(columns.values())):
        line()
        rows = [
            [name, groups[name]["questions"], *(cell(column[name]) for column in columns.values())]
            for name in groups
        ]
        table([[title, "n", *columns], *rows])


def _outcome(outcome: dict[str, Any]) -> str:
    mark = "" if outcome["status_as_expected"] else " (unexpected)"
    return f"{outcome['found']}/{outcome['wanted']} +{outcome['others']} {outcome['status']}{mark}"
