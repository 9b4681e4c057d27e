"""Showing a run's events, to a person or as JSON."""

import json
import re

from pawl.agent.context.attachments import describe_attached
from pawl.cli.render.console import complain, json_line, line, show_diff, warn, write
from pawl.core import events
from pawl.core.lane_events import LaneFinished, LaneProgress, LaneStarted
from pawl.core.status import Status
from pawl.core.text import count, one_line
from pawl.core.usage import Usage

_WIDTH = 160
OUTPUT_LINES = 6
#: A line that says what failed, in the words of the usual compilers and test runners.
_FAILURE = re.compile(
    r"\b(?:FAIL(?:ED|URE)?|ERROR|FATAL)\b|^\s*(?:not ok |panic: |E {3})|panicked at"
    r"|(?:\b(?:error|fatal)(?: ?\[?[A-Z]+\d+\]?)?|Error|Exception): "
)
_DIFF_LINES = 200
_FINDINGS = 10
_RESUMABLE = (
    "interrupted",
    "model_error",
    "agent_failed",
    "command_not_found",
    "max_steps",
    "max_tokens",
    "max_cost",
    "max_time",
)


def show_as_json(event: events.Event) -> None:
    """Prints an event as JSON, and any trouble in words on stderr."""
    json_line(event.to_dict())
    _show_trouble(event)


class Terminal:
    """Shows a run's events to a person. With `whole`, no output is shortened.

    `more` tells how to see all of an output that is.
    """

    def __init__(self, *, whole: bool = False, more: str = "") -> None:
        self._more = more and f". {more}."
        self._whole = whole
        self._streamed = ""
        self._last_reply = ""

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.TextDelta):
            self._streamed += event.text
            write(event.text)
            return
        streamed = self._streamed
        self.end_line()
        match event:
            case events.ModelFinished(role="main"):
                self._last_reply = event.text.strip()
                if self._last_reply and not streamed:
                    line(self._last_reply)
            case events.ToolStarted():
                line(f"> {event.name} {_gist(event)}", "bold")
            case events.ToolFinished():
                scan = event.name not in ("read_file", "search_files", "edit_file", "fetch_url")
                self._show_output(event.output, "red" if event.is_error else "dim", scan=scan)
            case events.CheckStarted():
                line(f"> check {event.command}", "bold")
            case events.CheckFinished():
                self._show_output(event.output, "green" if event.passed else "red")
            case events.VerifyStarted():
                line(f"> verify {event.check}", "bold")
            case events.VerifyFinished(verdict="refuted"):
                self._show_output(event.feedback, "red")
            case events.RunFinished():
                self._show_ending(event)
            case _ if note := self._note(event):
                line(note, "dim")
        _show_trouble(event)

    @staticmethod
    def shortens(output: str) -> bool:
        lines = output.splitlines()
        return len(lines) > OUTPUT_LINES or any(len(text) > _WIDTH for text in lines)

    def end_line(self) -> None:
        if self._streamed and not self._streamed.endswith("\n"):
            line()
        self._streamed = ""

    def _note(self, event: events.Event) -> str | None:
        match event:
            case events.RunStarted() | events.RunResumed():
                verb = "Run" if isinstance(event, events.RunStarted) else "Resuming run"
                return f"{verb} {event.run_id}, with {event.model}. Sandbox: {event.sandbox}."
            case events.CheckChosen(allowed=True):
                return f"pawl: The check is `{event.command}`, from {event.source}."
            case events.MessageAdded(kind="turn"):
                return f"User: {event.text}"
            case events.MessageAdded(kind="attachment") if not self._whole:
                return f"pawl: {describe_attached(event.text)}"
            case events.MessageAdded():
                first = one_line(event.text.partition("\n")[0], _WIDTH)
                return f"pawl: {event.text if self._whole else first}"
            case LaneStarted():
                return f"  {event.lane} started: {one_line(event.contract['goal'], _WIDTH)}"
            case LaneProgress():
                return f"  {event.lane} > {event.tool} {one_line(event.gist, _WIDTH)}"
            case LaneFinished():
                return f"  {event.lane} {event.status} ({event.stop_reason})"
            case events.ContextPruned():
                return "pawl: Old tool output was pruned from the context."
            case events.ContextSummarised():
                return "pawl: The earlier work was summarised to make room."
        return None

    def _show_output(self, output: str, style: str, *, scan: bool = True) -> None:
        """Its last lines, and with `scan` those above them that tell of a failure."""
        lines = output.splitlines()
        if not self._whole:
            above, last = lines[:-OUTPUT_LINES], lines[-OUTPUT_LINES:]
            failures = [text for text in above if scan and _FAILURE.search(text[:1000])]
            failures = sorted(failures, key=lambda text: "FAIL" not in text)[:OUTPUT_LINES]
            hidden = len(above) - len(failures)
            gap = [f"... {count(hidden, 'line')} above{self._more}"] if hidden else []
            lines = [text[:_WIDTH] for text in (*failures, *gap, *last)]
        write("".join(f"  {text}\n" for text in lines), style)

    def _show_ending(self, event: events.RunFinished) -> None:
        if event.answer and event.answer != self._last_reply and event.status == Status.COMPLETED:
            line(event.answer)
        lines = event.diff.splitlines()
        shown = lines if self._whole else lines[:_DIFF_LINES]
        line()
        show_diff(shown)
        if len(shown) < len(lines):
            line(f"... The whole diff is in: pawl runs show {event.run_id}", "dim")
        if shown:
            line()
        for path, fate in event.changed_tests.items():
            line(f"Note: a test was {fate}: {path}", "yellow")
        show_verdict(event)
        figures = (
            f"{count(event.steps, 'step')}, {count(len(event.changed_files), 'file')} changed, "
            f"{describe_usage(event.usage)}"
        )
        if event.status == Status.COMPLETED:
            line(f"completed: {figures}", "green")
        else:
            line(f"{event.status} ({event.stop_reason}): {figures}", "red")


def show_verdict(event: events.RunFinished) -> None:
    """Prints a run's verdict with its reason, and the findings that it rests on."""
    if not event.verdict:
        return
    report = event.verification
    style = {"verified": "green", "refuted": "red"}.get(event.verdict, "yellow")
    line(f"{event.verdict}: {report['reason']}", style)
    for finding in report.get("findings", [])[:_FINDINGS]:
        place = ":".join(str(part) for part in (finding["path"], finding["line"]) if part)
        line(f"  {place}{': ' * bool(place)}{finding['detail']}")
    tests = report.get("tests", {})
    for key, words in (
        ("broken", "Broken"),
        ("lost", "Lost"),
        ("already_failing", "Still failing"),
    ):
        if names := tests.get(key):
            line(f"  {words} ({len(names):,}): {one_line(', '.join(names), _WIDTH)}")


def describe_usage(usage: Usage) -> str:
    """Tokens and cost, in words."""
    if not (usage.total_tokens or usage.cost_usd):
        return "no tokens reported"
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    about = "about " if usage.estimated else ""
    return f"{about}{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out, {cost}"


def _gist(event: events.ToolStarted) -> str:
    named = (
        event.arguments.get(key)
        for key in ("command", "pattern", "glob", "path", "file_path", "url")
    )
    main = next((value for value in named if value), None)
    return one_line(str(main or json.dumps(event.arguments, ensure_ascii=False)), _WIDTH)


def _show_trouble(event: events.Event) -> None:
    match event:
        case events.Warned():
            warn([event.message])
        case events.ModelFailed(retry_in=float(seconds)):
            complain(f"{event.route}: {event.error} Trying again in {seconds:g} s.", "yellow")
        case events.ModelFailed():
            complain(f"{event.route} did not answer: {event.error}", "yellow")
        case events.RunFinished() if event.detail:
            complain(event.detail, "red")
            if event.stop_reason in _RESUMABLE:
                higher = " and a higher limit" if event.stop_reason.startswith("max_") else ""
                complain(f"Go on with `pawl run --resume {event.run_id}`{higher}.")
