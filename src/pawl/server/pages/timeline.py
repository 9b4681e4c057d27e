"""A run's events, folded into the entries of a timeline and what they cost."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from pawl.core import events
from pawl.core.lane_events import LaneAgent, LaneFinished, LaneStarted, spent_by
from pawl.core.text import count
from pawl.core.usage import Usage
from pawl.server.pages.diffs import FileDiff, between
from pawl.server.pages.plots import Plot, Series, from_zero
from pawl.server.pages.wording import tone, words

#: How many entries a page opens with, and how many it may grow to while it is watched.
PAGE, LONGEST_PAGE = 200, 600
_EDIT_LINES = 60


@dataclass
class TimelineEntry:
    """One row of a timeline: an event, or a call together with its result."""

    event: events.Event
    title: str
    gist: str = ""
    #: Shown at once, while `output` is folded away.
    prose: str = ""
    output: str = ""
    tone: str = "quiet"
    usage: Usage | None = None
    seconds: float | None = None
    #: The id of the run that worked a lane.
    run_id: str | None = None
    #: The lines that a write added and removed, if that is known.
    tally: list[int] | None = None

    @property
    def arguments(self) -> str:
        """Empty where the gist or the diff says it all."""
        if not isinstance(self.event, events.ToolStarted) or self._edit():
            return ""
        given = self.event.arguments
        if list(given.values()) == [self.gist]:
            return self.gist if len(self.gist) > 60 or "\n" in self.gist else ""
        return json.dumps(given, indent=2, ensure_ascii=False)

    @property
    def is_edit(self) -> bool:
        return bool(self._edit())

    @property
    def diff(self) -> FileDiff | None:
        """It is worked out only for the entries on the page."""
        if not (edit := self._edit()):
            return None
        if edit[0] is not None:
            return between(self.gist, edit[0], edit[1], _EDIT_LINES)
        if self.tally == [len(lines := edit[1].splitlines()), 0]:
            return between(self.gist, "", edit[1], _EDIT_LINES)
        hunks = "\n ".join(["@@ The file as it was written", *lines])  # What it held is not stored.
        return FileDiff(self.gist, hunks, shown=_EDIT_LINES)

    def _edit(self) -> tuple[str | None, str] | None:
        if isinstance(self.event, events.ToolStarted) and self.tone == "good":
            match self.event.name, self.event.arguments:
                case "edit_file", {"old": str(old), "new": str(new)}:
                    return old, new
                case "write_file", {"content": str(content)}:
                    return None, content
        return None


class Timeline:
    """A run's entries and totals, made from its log."""

    def __init__(self, log: Iterable[events.Event]) -> None:
        self.entries: list[TimelineEntry] = []
        self.opening: events.RunStarted | events.RunResumed | None = None
        self.ending: events.RunFinished | None = None
        self.usage = Usage()
        self.steps = self.tool_calls = 0
        #: The time at work, without the pauses before it was resumed.
        self.seconds = 0.0
        self.last_time = 0.0
        self._totals: list[Usage] = []
        self._open: dict[str | None, TimelineEntry] = {}
        self._lanes: dict[str, TimelineEntry] = {}
        for event in log:
            self._apply(event)

    @property
    def written(self) -> list[str]:
        """The files that its tools wrote."""
        return list(dict.fromkeys(entry.gist for entry in self.entries if entry.is_edit))

    @property
    def unfinished(self) -> list[TimelineEntry]:
        """The calls and checks that have begun and not ended."""
        return list(self._open.values())

    @property
    def spending(self) -> Plot | None:
        """In tokens, if any price is unknown."""
        if not self._totals:
            return None
        priced = bool(self._totals[-1].cost_usd)
        amounts = [(one.cost_usd or 0) if priced else one.total_tokens for one in self._totals]
        title = "Cost so far" if priced else "Tokens so far"
        x = from_zero(len(amounts), least_step=1)
        y = from_zero(max(amounts), _short_dollars if priced else _short_count)
        line = Series(title, "accent", [*enumerate([0, *amounts])])
        return Plot(title, "Model calls", x, y, [line])

    def window(self, start: int | None, stop: int | None) -> range:
        """The entries to show. By default they are the latest."""
        total = len(self.entries)
        stop = total if stop is None else min(stop, total)
        start = max(stop - PAGE, 0) if start is None else min(start, stop)
        return range(start, min(stop, start + LONGEST_PAGE))

    def _apply(self, event: events.Event) -> None:
        if isinstance(event, events.RunStarted | events.RunResumed):
            self.opening, self.ending = event, None
            for unanswered in self._open.values():
                unanswered.tone = "wary"
            self._open.clear()
        elif self.opening and not self.ending:
            self.seconds += event.time - self.last_time
        self.last_time = event.time
        if usage := spent_by(event):
            self.usage += usage
            self._totals.append(self.usage)
            self.steps += isinstance(event, events.ModelFinished) and event.role == "main"
        if isinstance(event, events.RunFinished):
            self.ending, self.usage, self.steps = event, event.usage, event.steps
        if isinstance(event, LaneAgent) and (begun := self._lanes.get(event.lane)):
            begun.run_id = event.agent_run
        if entry := self._paired(event) or _said(event) or _noted(event):
            self.entries.append(entry)
            self._lanes |= {event.lane: entry} if isinstance(event, LaneStarted) else {}

    def _paired(self, event: events.Event) -> TimelineEntry | None:
        """A call and its result are one entry. Gives it only if it is new."""
        match event:
            case events.ToolStarted():
                self.tool_calls += 1
                self._open[event.call_id] = TimelineEntry(
                    event, event.name, _gist(event), tone="busy"
                )
                return self._open[event.call_id]
            case events.CheckStarted():
                self._open[None] = TimelineEntry(event, "Check", event.command, tone="busy")
                return self._open[None]
            case events.ToolFinished():
                return self._close(event.call_id, event, event.name, not event.is_error)
            case events.CheckFinished():
                title = "Check passed" if event.passed else "Check failed"
                return self._close(None, event, title, event.passed)
        return None

    def _close(
        self, key: str | None, end: events.ToolFinished | events.CheckFinished, title: str, ok: bool
    ) -> TimelineEntry | None:
        begun = self._open.pop(key, None)
        entry = begun or TimelineEntry(end, title)
        entry.title, entry.output, entry.tone = title, end.output, "good" if ok else "bad"
        entry.tally = getattr(end, "tally", None)
        entry.seconds = end.time - entry.event.time
        return None if begun else entry


def _said(event: events.Event) -> TimelineEntry | None:
    match event:
        case events.RunStarted():
            return TimelineEntry(event, "Started", event.model, output=event.briefing)
        case events.RunResumed():
            return TimelineEntry(event, "Resumed", event.model)
        case events.ModelFinished():
            title = "Model" if event.role == "main" else f"Model ({event.role})"
            asked = "" if event.text.strip() else count(len(event.tool_calls), "call")
            return TimelineEntry(
                event, title, asked, event.text.strip(), tone="model", usage=event.usage
            )
        case events.MessageAdded():
            return TimelineEntry(event, "Told the model", words(event.kind), output=event.text)
        case events.VerifyFinished():
            title, shade = event.verdict.capitalize(), tone(event.verdict)
            return TimelineEntry(event, title, prose=event.reason, tone=shade)
        case events.RunFinished():
            title, reason = words(event.status).capitalize(), words(event.stop_reason)
            return TimelineEntry(event, title, reason, event.detail, tone=tone(event.status))
    return None


def _noted(event: events.Event) -> TimelineEntry | None:
    match event:
        case events.ModelFailed():
            return TimelineEntry(event, "The model failed", event.route, event.error, tone="wary")
        case events.Warned():
            return TimelineEntry(event, "Warning", prose=event.message, tone="wary")
        case events.ContextPruned():
            return TimelineEntry(event, "Old tool output was pruned")
        case events.ContextSummarised():
            return TimelineEntry(event, "Earlier work was summarised", output=event.summary)
        case events.ContextLimited():
            return TimelineEntry(event, "Context limit", f"{event.limit:,} tokens", tone="wary")
        case LaneStarted():
            return TimelineEntry(
                event, "Lane started", event.lane, str(event.contract.get("goal", ""))
            )
        case LaneFinished():
            title, shade = f"Lane {words(event.status)}", tone(event.status)
            return TimelineEntry(
                event, title, event.lane, event.detail, tone=shade, run_id=event.agent_run
            )
    return None


def _gist(event: events.ToolStarted) -> str:
    named = (event.arguments.get(key) for key in ("command", "pattern", "path", "text"))
    return str(next(filter(None, named), ""))


def _short_count(many: float) -> str:
    return f"{many / 1e6:g}M" if many >= 1e6 else f"{many / 1e3:g}k" if many >= 1e3 else f"{many:g}"


def _short_dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.1 else f"${amount:f}".rstrip("0").rstrip(".")
