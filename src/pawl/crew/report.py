"""Reading what a worker says: its results, and what it has spent."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pawl.core.messages import Json
from pawl.core.text import clip
from pawl.core.usage import Usage

APPROVE, BLOCK = "approve", "block"

_KEYS = {"findings", "patch_summary", "test_result", "verdict", "winner", "open_questions"}
#: Where the commands of other agents put their model's last words.
_ENVELOPES = ("result", "answer", "response")
_TOTALS = ("result", "run.finished")
_OPENING = re.compile(r'\{\s*"')
_STATED = re.compile(
    r"(?:\A|^\W*verdict)\W*(approved?|lgtm|block(?:ed)?|reject(?:ed)?)[*_]* *(?:[.,:!]|$)",
    re.IGNORECASE | re.MULTILINE,
)
_FIELD = re.compile(r'"verdict\\*"\s*:\s*\\*"([\w -]{1,40})')
_APPROVALS = ("approve", "approved", "lgtm", "pass", "passed")
_SEARCHED = 64_000
_MAX_TEXT, _MAX_ITEMS = 4000, 50
_MAX_TOKENS = 10**12


def read_report(text: str) -> Json:
    """Every field is there. Words that hold no report count as one finding."""
    found = _find(text[-_SEARCHED:])
    confidence: Any = found.get("confidence")
    return {
        "findings": _texts(found.get("findings")),
        "patch_summary": _text(found.get("patch_summary")),
        "test_result": _text(found.get("test_result")),
        "confidence": confidence if _is_number(confidence) and 0 <= confidence <= 1 else None,
        "open_questions": _texts(found.get("open_questions")),
        "next_steps": _texts(found.get("next_steps")),
        "verdict": _verdict(_text(found.get("verdict"))),
        "winner": _text(found.get("winner")) or None,
    }


def verdict_in(line: str) -> str | None:
    """For output so long that its report is not in the part that is kept."""
    return _verdict(found[-1]) if (found := _FIELD.findall(line)) else None


def spent_in(line: str, so_far: Usage) -> Usage | None:
    """What a line of a worker's output adds, if it is a JSON object with a `usage`."""
    if '"usage"' not in line:
        return None
    event = next(_objects(line), {})
    if not isinstance(usage := event.get("usage"), dict):
        return None
    read, written = (_count(usage, f"cache_{kind}_input_tokens") for kind in ("read", "creation"))
    prompt = _count(usage, "input_tokens", "prompt_tokens") + read + written
    output = _count(usage, "output_tokens", "completion_tokens")
    given: Any = usage.get("cost_usd", event.get("total_cost_usd"))
    cost = float(given) if _is_number(given) and given >= 0 else None
    if event.get("type") in _TOTALS:
        prompt, output = max(prompt - so_far.input_tokens, 0), max(output - so_far.output_tokens, 0)
        cost = cost and max(cost - (so_far.cost_usd or 0), 0)
    return Usage(prompt, output, cost_usd=cost) if prompt or output or cost else None


def _find(text: str) -> Json:
    """The last report, or else the last words."""
    words = None
    for found in reversed(list(_objects(text))):
        if not _KEYS.isdisjoint(found):
            return found
        if inner := next((found[key] for key in _ENVELOPES if key in found), None):
            within = _find(inner if isinstance(inner, str) else json.dumps(inner))
            if "words" not in within:
                return within
            words = words or within["words"]
    words = words or text.strip()
    stated = _STATED.findall(words)
    return {"words": words, "findings": words, "verdict": stated[-1] if stated else None}


def _verdict(said: str) -> str | None:
    word = said.strip(" .").lower()
    return (APPROVE if word in _APPROVALS else BLOCK) if word else None


def _objects(text: str) -> Iterator[Json]:
    decoder, end = json.JSONDecoder(), 0
    while opening := _OPENING.search(text, end):
        try:
            found, end = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            end = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return
        else:
            yield found


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < _MAX_TOKENS


def _count(usage: Json, *keys: str) -> int:
    return next((max(int(usage[key]), 0) for key in keys if _is_number(usage.get(key))), 0)


def _text(value: object) -> str:
    if value is None:
        return ""
    return clip(value if isinstance(value, str) else json.dumps(value), _MAX_TEXT)


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return list(filter(None, map(_text, items[:_MAX_ITEMS])))
