"""Showing the guard's findings to a person: at a terminal, or as a pull request's comment."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from pawl.cli.render.console import line, table
from pawl.core.messages import Json
from pawl.core.text import count, one_line, printable

if TYPE_CHECKING:
    from pawl.guard.guard import GuardStatus

_STYLES = {"no_regression": "green", "inconclusive": "yellow"}
_CLAIMS = {"worse": "worse", "better": "better", "no_drop": "no drop", "no_slowdown": "no slowdown"}
_STATUSES = {"within": "within the margin", "open": "not settled"}
_HEADLINES = {
    "no_regression": "No regression",
    "regression_detected": "Regression",
    "regression_blocked": "Regression, rolled back",
    "inconclusive": "Inconclusive",
    "untrusted": "Untrusted",
}
#: With these limits a comment stays within GitHub's 65,536 characters. `--json` has all names.
_MAX_NAMES, _MAX_NAME, _MAX_TEXT, _MAX_LINES = 100, 80, 1000, 12


def show_status(status: "GuardStatus") -> None:
    """Prints a guard's versions, and its evidence so far."""
    canary = f", canary {status.candidate} on {status.share:.0%} of runs" if status.share else ""
    line(f"{status.agent_id}: baseline {status.baseline or 'not set'}{canary}", "bold")
    if status.alarm:
        waiting = " The canary is held until you promote it or roll it back." * bool(canary)
        line(f"Standing finding: {', '.join(status.alarm)}.{waiting}", "red")
    if status.packet:
        show_packet(status.packet)


def show_inputs(inputs: Sequence[Json]) -> None:
    """Prints what was read from each file, and what was not."""
    for text in _input_lines(inputs):
        line(text, "dim")


def show_packet(packet: Json) -> None:
    """Prints a comparison. A packet from an older trail lacks the measures and the cases."""
    show_inputs(packet.get("inputs", ()))
    table(_arm_rows(packet, str))
    if packet.get("measures"):
        line()
        table(_measure_rows(packet, str))
        line()
    if values := packet["e_values"]:
        listed = ", ".join(f"{_CLAIMS[name]} {value:g}" for name, value in values.items())
        line(f"Evidence: {listed}. Each needs {1 / packet['rule']['alpha']:g}.")
    for heading, names in _case_lists(packet):
        line(f"{heading}: {_listed(names, str)}")
    line(f"Verdict: {packet['verdict']}{_facts(packet)}", _STYLES.get(packet["verdict"], "red"))
    for text in _explanations(packet):
        line(text)


def show_markdown(packet: Json) -> None:
    """Prints a comparison as a comment. Whatever came from a file is set as code."""
    headline = "A trade-off" if packet["trade_off"] else _HEADLINES[packet["verdict"]]
    blocks = [f"### pawl guard: {headline}", f"Verdict: `{packet['verdict']}`{_facts(packet)}"]
    blocks += [_markdown_table(_measure_rows(packet, _cell))] if packet["measures"] else []
    blocks += ["\n".join(f"- {_prose(text)}" for text in list(_explanations(packet))[:_MAX_LINES])]
    blocks += [f"**{heading}:** {_listed(names, _code)}" for heading, names in _case_lists(packet)]
    inputs = list(_input_lines(packet.get("inputs", ())))[:_MAX_LINES]
    blocks += [
        "<details><summary>What was compared</summary>",
        _markdown_table(_arm_rows(packet, _cell)),
        "\n".join(f"- {_prose(text)}" for text in inputs),
        "</details>",
    ]
    line("\n\n".join(filter(None, blocks)))


def _input_lines(inputs: Sequence[Json]) -> Iterator[str]:
    for one in inputs:
        read = (name if name == at else f"{name} from {at}" for name, at in one["read"].items())
        unread = f" Not read: {', '.join(one['unread'][:30])}." if one["unread"] else ""
        about = f"{one['format']}, {count(one['rows'], 'row')}"
        yield f"{one['path']} ({about}). Read: {', '.join(read)}.{unread}"
        yield from (f"{one['path']}: {note}" for note in one["notes"])


def _arm_rows(packet: Json, quote: Callable[[str], str]) -> list[list[str]]:
    unit = "cases" if packet["paired"] else "results"
    rows = [["", "version", "runs", unit, "scored", "success (95%)", "median ms", "p95 ms"]]
    for arm in ("baseline", "candidate"):
        window = packet[f"{arm}_window"]
        rate, (low, high) = window["success_rate"], window["success_interval"]
        latencies = (window[f"{name}_latency_ms"] for name in ("median", "p95"))
        rows.append(
            [
                arm,
                quote(one_line(window["version"] or "-", _MAX_NAME)),
                *(f"{window[name]:,}" for name in ("runs", "observations", "scored")),
                "-" if rate is None else f"{rate:.1%} ({low:.0%}-{high:.0%})",
                *("-" if value is None else f"{value:,.0f}" for value in latencies),
            ]
        )
    return rows


def _measure_rows(packet: Json, quote: Callable[[str], str]) -> list[list[str]]:
    heading = f"change ({100 - 200 * packet['rule']['alpha']:.4g}% interval)"
    rows = [["measure", "baseline", "candidate", heading, "margin", "finding"]]
    for name, one in packet["measures"].items():
        cells = ["-"] * 4
        if one["change"] is not None:
            bounds = " to ".join(_change(name, one, bound) for bound in one["interval"] or ())
            points = " points" * (name == "success")
            harm = one["margin"] if one["lower_is_better"] else -one["margin"]
            cells = [
                *(_value(name, one[arm]) for arm in ("baseline", "candidate")),
                _change(name, one, one["change"]) + points + f" ({bounds})" * bool(bounds),
                _change(name, one, harm) + points,
            ]
        status = _STATUSES.get(one["status"], one["status"])
        rows.append([quote(one_line(name, _MAX_NAME)), *cells, status])
    return rows


def _value(measure: str, value: float) -> str:
    if measure == "success":
        return f"{value:.1%}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _change(measure: str, figures: Json, change: float) -> str:
    if figures["relative"]:
        return f"{change:+,.0%}"
    return f"{100 * change:+.1f}" if measure == "success" else f"{change:+.3g}"


def _case_lists(packet: Json) -> Iterator[tuple[str, list[str]]]:
    for field, key, heading in (
        ("flipped", "worse", "Worse"),
        ("flipped", "better", "Better"),
        ("missing", "candidate", "No outcome in the candidate"),
        ("missing", "baseline", "No outcome in the baseline"),
    ):
        if names := packet.get(field, {}).get(key):
            yield f"{heading} ({len(names):,})", names


def _listed(names: Sequence[str], quote: Callable[[str], str]) -> str:
    more = f" and {len(names) - _MAX_NAMES:,} more" * (len(names) > _MAX_NAMES)
    return ", ".join(quote(one_line(name, _MAX_NAME)) for name in names[:_MAX_NAMES]) + more


def _facts(packet: Json) -> str:
    facts = [*packet["failure_labels"], *["improved"] * packet["improved"]]
    facts += ["a trade-off"] * packet.get("trade_off", False) + ["paired by case"] * packet[
        "paired"
    ]
    if packet["decided_at"] and packet["rule"]["name"] != "fixed":
        facts.append(f"after {count(packet['decided_at'], 'run')}")
    return f" ({', '.join(facts)})" if facts else ""


def _explanations(packet: Json) -> Iterator[str]:
    from pawl.guard.packet import runs_to_clear

    yield from packet.get("reasons", ())
    if (needed := runs_to_clear(packet)) and not packet.get("missing", {}).get("candidate"):
        noun = "cases" if packet["paired"] else "scored runs"
        yield (
            f"If nothing has changed, clearing it needs about {needed['candidate']:,} more {noun}, "
            f"and {needed['baseline']:,} more of the baseline."
        )


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(row)} |" for row in (rows[0], ["---"] * len(rows[0]), *rows[1:])
    )


def _code(text: str) -> str:
    """In a code span, no markup, link or @mention takes effect."""
    text = printable(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _cell(text: str) -> str:
    """A bar ends a table's cell even within a code span."""
    return _code(text.replace("\\|", "\\ |")).replace("|", "\\|")


def _prose(text: str) -> str:
    """A sentence that may quote names from a file. Any word that is not plain is set as code."""
    words = one_line(text, _MAX_TEXT).split(" ")
    plain = re.compile(r"\(?(?:[^\W\d_]+(?:['-][^\W\d_]+)*|\d[\d,.]*(?:%|th)?)\)?[.,:;]?")
    shown = (word if plain.fullmatch(word) else _code_word(word) for word in words)
    return " ".join(shown)


def _code_word(word: str) -> str:
    opening = "(" * word.startswith("(")
    bare = word.removeprefix("(").rstrip(".,:;)")
    return opening + _code(bare) + word[len(opening + bare) :] if bare else _code(word)
