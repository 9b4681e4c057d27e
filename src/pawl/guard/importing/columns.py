"""Any table or JSON whose columns have the usual names, such as self-improving-loop's traces."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.formats.keys import plain_key
from pawl.guard.importing.rows import Records, Row, Source
from pawl.guard.importing.values import UNIT, is_blank, number_or_none, passes
from pawl.guard.trace import outcome

_PASS_OR_FAIL = (
    "success",
    "passed",
    "ok",
    "pass",
    "correct",
    "iscorrect",
    "resolved",
    "isresolved",
)
#: Such a column may hold anything. It is the outcome if there is no other, and it has these words.
_RESULTS = ("result", "outcome", "verdict", "grade")
_RESULT_WORD = re.compile(r"(?i)\s*(?:pass(?:ed)?|fail(?:ed|ure)?|success)\s*")
OUTCOMES = (*_PASS_OR_FAIL, "reward", "score", *_RESULTS)

LATENCY = re.compile(
    r"(?P<whole>total|e2e|endtoend|overall|wall|run|request)?"
    rf"(?:latency|duration|elapsed|responsetime|(?(whole)time|runtime))(?:time)?(?:in)?(?:{UNIT})?"
)
#: Each field's columns, by their plain keys. The first that a row has a value in is read.
_NAMES = {
    "agent_id": ("agentid", "agent"),
    "task": ("task", "name"),
    "trace_id": ("traceid", "runid"),
    "provider_route": ("providerroute", "route"),
    "config_version": ("configversion", "version"),
    "artifact_ref": ("artifactref",),
    "failure_label": ("failurelabel", "error"),
    "rollback_result": ("rollbackresult",),
    "case_id": ("caseid", "case", "taskid", "testid", "sampleid", "exampleid", "questionid"),
    "id": ("id",),
    "repeat": ("epoch", "repeat", "trial", "attempt"),
    "unit": ("unit",),
    "timestamp": ("timestamp", "time", "startedat", "date"),
    "scored_at": ("scoredat",),
    "cost_usd": ("costusd", "totalcostusd", "totalcost", "cost"),
    "tokens": ("tokens", "totaltokens", "usagetotaltokens"),
    **{name: (name,) for name in ("stale", "assumed", "interrupted")},
}
_TOKEN_PARTS = re.compile(r"(?:usage)?(?:input|output|prompt|completion)tokens")
_METRIC = re.compile(r"metrics?[._: ]+(.+)", re.IGNORECASE)
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def read(records: Records, path: Path, mapped: dict[str, str], *, is_table: bool) -> Source:
    """`mapped` has the fields that the user has named a column for, and those columns."""
    flat = [(place, _flattened(place, record)) for place, record in records]
    source = Source("table" if is_table else "JSON", [], {}, inferred=False)
    if is_table and flat and _is_total(flat[-1][1]):
        source.notes.append(f"{flat.pop()[0]} is a total, and is not counted.")
    keys = list(dict.fromkeys(key for _, row in flat for key in row))
    taken = {plain_key(column) for column in mapped.values()}
    free = [key for key in keys if plain_key(key) not in taken]
    plan = {name: _named(free, plain) for name, plain in _NAMES.items()}
    plan["latency_ms"] = _latency_columns(free)
    plan |= _outcome_columns([row for _, row in flat], keys, free, mapped, path)
    plan |= {f"metrics.{found[1]}": [key] for key in free if (found := _METRIC.fullmatch(key))}
    plan = {name: columns for name, columns in plan.items() if columns and name not in mapped}
    parts = [key for key in free if _TOKEN_PARTS.fullmatch(plain_key(key))]
    parts = [] if "tokens" in plan.keys() | mapped.keys() else parts
    used: dict[str, dict[str, None]] = {name: {} for name in plan}
    for (place, record), (_, values) in zip(records, flat, strict=False):
        row = Row(place, {"tokens": [values.get(key) for key in parts]} if parts else {}, record)
        for name, columns in plan.items():
            for key in columns:
                if (value := values.get(key)) not in (None, ""):
                    row.fields[name], used[name][key] = value, None
                    if name != "latency_ms" or not is_blank(value):
                        row.latency_unit = (
                            unit_of(key) if name == "latency_ms" else row.latency_unit
                        )
                        break
        source.rows.append(row)
    used["tokens"] = used.get("tokens") or dict.fromkeys(parts)
    source.read = {name: " and ".join(columns) for name, columns in used.items() if columns}
    seen = {key for columns in used.values() for key in columns}
    filled = {key for _, row in flat for key, value in row.items() if value not in (None, "")}
    source.unread = [key for key in free if key and key in filled and key not in seen]
    return source


def unit_of(column: str) -> str | None:
    """The unit of time that a column's name ends in."""
    found = LATENCY.fullmatch(plain_key(column))
    found = found or re.search(rf"[\W_](?:{UNIT})\W*$", column.lower())
    return found.lastgroup if found and found.lastgroup != "whole" else None


def _flattened(place: str, record: object) -> Json:
    if not isinstance(record, dict):
        raise UsageError(f"{place}: a trace is a JSON object.")
    nested = [key for key in ("metrics", "usage") if isinstance(record.get(key), dict)]
    if not nested:
        return record
    inner = {
        f"{key}.{name}": one
        for key in nested
        for name, one in record[key].items()
        if isinstance(one, int | float) or number_or_none(one) is not None
    }
    return {key: value for key, value in record.items() if key not in nested} | inner


def _named(keys: Sequence[str], plain: Sequence[str]) -> list[str]:
    return [key for name in plain for key in keys if plain_key(key) == name]


def _latency_columns(keys: Sequence[str]) -> list[str]:
    """Those with a unit come first, and among them that of the whole run."""
    found = [(key, match) for key in keys if (match := LATENCY.fullmatch(plain_key(key)))]
    found.sort(key=lambda one: (unit_of(one[0]) is None, not one[1]["whole"]))
    return [key for key, _ in found]


def _outcome_columns(
    rows: Sequence[Json],
    keys: Sequence[str],
    free: Sequence[str],
    mapped: Collection[str],
    path: Path,
) -> dict[str, list[str]]:
    verdicts, rewards, scores = (
        _named(free, one) for one in (_PASS_OR_FAIL, ["reward"], ["score"])
    )
    if "success" in mapped or "reward" in mapped:
        return {"score": scores}
    if not (verdicts or rewards or scores):
        if any(name == "score" or name.startswith("metrics.") for name in mapped):
            return {}
        verdicts = [key for key in _named(free, _RESULTS) if _says_pass_or_fail(rows, key)]
    if not (verdicts or rewards or scores):
        raise UsageError(
            f"{path} has no column for the outcome, such as success or score. Name one with "
            f"--map success=COLUMN, or a list with --map rows=PATH. It has {', '.join(keys[:30])}."
        )
    first, *others = [*verdicts, *rewards, *scores]
    for other in others:
        if _are_rivals(rows, first, other):
            raise UsageError(
                f"{path}: either {first} or {other} could be the outcome. Say which, with "
                f"--map success={first} or --map success={other}."
            )
    return {"success": verdicts, "reward": rewards, "score": scores}


def _says_pass_or_fail(rows: Sequence[Json], column: str) -> bool:
    values = [str(row[column]) for row in rows if not is_blank(row.get(column))]
    return bool(values) and all(map(_RESULT_WORD.fullmatch, values))


def _are_rivals(rows: Sequence[Json], first: str, other: str) -> bool:
    """A score beside `success` is a measure of its own. `ok` may say only that nothing crashed."""
    names = plain_key(first), plain_key(other)
    if names == ("success", "score"):
        return False
    for row in rows:
        one, another = (passes(row.get(key), plain_key(key)) for key in (first, other))
        graded = names == ("ok", "score") and number_or_none(row.get(other)) not in (0, 1, None)
        if graded or (None not in (one, another) and one != another):
            return True
    return False


def _is_total(row: Json) -> bool:
    """A sum under the columns. A run that happens to be called `total` has an outcome."""
    label = next(filter(None, row.values()), "").rstrip(":").lower()
    return label in _TOTALS and all(
        outcome(row[key]) is None for key in _named(list(row), OUTCOMES)
    )
