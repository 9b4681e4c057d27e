"""`pawl verify`."""

from typing import Annotated

import typer
from typer import Option

from pawl.cli.options import AsJson, Sandbox, StoreOptions, only_check
from pawl.core.errors import UsageError

_EXIT_STATUS = {"verified": 0, "refuted": 1, "unverified": 3}
_FORMATS = ("text", "markdown", "json")


def verify(
    *,
    base: Annotated[
        str | None,
        Option(
            metavar="REF",
            help="The old code. Default: HEAD if the tree has changes, and else the merge base "
            "with the default branch.",
        ),
    ] = None,
    check: Annotated[
        list[str] | None,
        Option(
            metavar="COMMAND", help="Runs the tests. Default: the setting, or a discovered one."
        ),
    ] = None,
    static: Annotated[bool, Option("--static", help="Only read the change. Run nothing.")] = False,
    deep: Annotated[
        bool, Option("--deep", help="Also name the hunks that no test notices.")
    ] = False,
    keep_tests: Annotated[
        bool, Option("--keep-tests", help="Refute a change that drops a test that passed.")
    ] = False,
    as_json: AsJson = False,
    style: Annotated[
        str | None, Option("--format", metavar="markdown", help="For a pull request.")
    ] = None,
    check_timeout: Annotated[
        float | None, Option(metavar="SECONDS", help="How long each run may take. Default: 600.")
    ] = None,
    sandbox: Sandbox = None,
    network: Annotated[bool, Option("--network", help="Let the tests use the network.")] = False,
    place: StoreOptions,
) -> None:
    """Judge a change by its tests. Exits 0 if verified, 1 if refuted, 3 if unverified."""
    if style not in (None, *_FORMATS):
        raise UsageError(f"There is no format {style!r}. Use --format markdown, or --json.")
    if as_json and style not in (None, "json"):
        raise UsageError("Give --json or --format, not both.")
    from pawl.cli.foreground import until_signalled
    from pawl.cli.render import verify as render
    from pawl.cli.render.console import complain, json_line

    with place.open() as workspace:
        judgment = until_signalled(
            workspace.averify(
                base=base,
                check=only_check(check),
                static=static,
                deep=deep,
                keep_tests=keep_tests,
                on_progress=lambda stage: complain(stage, "dim"),
                check_timeout=check_timeout,
                sandbox=sandbox,
                network=network or None,
            )
        )
    if as_json or style == "json":
        json_line(judgment.to_dict())
    elif style == "markdown":
        render.show_markdown(judgment)
    else:
        render.show(judgment)
    raise typer.Exit(_EXIT_STATUS[judgment.verdict])
