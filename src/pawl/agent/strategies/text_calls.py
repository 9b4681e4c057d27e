"""Tool calls that a model wrote as text, as small models often do. Such a reply claims nothing."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from pawl.agent.strategies.reading import objects_in
from pawl.core.messages import Json, Message, Reply, ToolCall
from pawl.models.exchange import read_call

_ADVICE = (
    "Nothing ran, because your tool call was written as text. (If it was only an example, say so "
    "after it.) Make a real tool call, or reply with only the JSON of one call. From now on, write "
    "no words before or after a call."
)
_INVALID = (
    "Nothing ran, because the JSON of your tool call is not valid. A text is in one pair of double "
    'quotes, with \\n for a new line and \\" for a quote. Send the call again, with no other words.'
)

#: What chat templates put around a call.
_MARKS = r"\[/?TOOL_CALLS\]|</?tool_calls?>|</?tools?>|</think>|</?function_call>|<\|python_tag\|>"
_WRAPPING = re.compile(rf"(?:{_MARKS}|```[a-z_]*|[\s\[\],])*+")
_OPENS_CALL = r"<tool_call>|<function[=_]|\[TOOL_CALLS\]|<\|python_tag\|>|<invoke name="
_INTENT = re.compile(
    r"\b(?:I['\u2019]ll|I will|I need to|I am going to|let me|let['\u2019]s)\b", re.I
)
_EXAMPLE = re.compile(r"example|looks? like|\b(?:is how|would|format|syntax)\b", re.IGNORECASE)


@dataclass(frozen=True)
class TextCalls:
    """The calls of the offered tools in one reply."""

    calls: tuple[ToolCall, ...]
    #: The reply holds nothing else.
    alone: bool
    #: It reads as a step that the model wants taken, and not as an answer that quotes one.
    meant: bool
    #: What to tell the model, if none of them runs.
    advice: str = _ADVICE


def find_text_calls(text: str, tools: Collection[str]) -> TextCalls | None:
    """None if the text holds nothing like a call."""
    calls, gaps, position = [], [], 0
    for start, end, value in objects_in(text):
        if found := list(_calls_in(value, tools)):
            calls += found
            gaps.append(text[position:start])
            position = end
    if not calls:
        return _broken_call(text, tools)
    last = bool(_WRAPPING.fullmatch(text, position))
    alone = last and all(map(_WRAPPING.fullmatch, gaps))
    first = _WRAPPING.fullmatch(gaps[0]) and not _EXAMPLE.search(text, position)
    return TextCalls(tuple(calls), alone, bool(first or last or _INTENT.search(gaps[0])))


def is_quoted(call: ToolCall, messages: Sequence[Message]) -> bool:
    """Whether the model was shown this call, in a file or by the user, and may be repeating it."""
    values = [value for value in call.arguments.values() if isinstance(value, str)]
    return any(
        f'"{call.name}"' in message.text
        and all(one in message.text or json.dumps(one)[1:-1] in message.text for one in values)
        for message in messages
        if not isinstance(message, Reply)
    )


def _calls_in(value: Json, tools: Collection[str]) -> Iterator[ToolCall]:
    listed = value.get("tool_calls")
    for one in listed if isinstance(listed, list) else [value]:
        body = one.get("function", one) if isinstance(one, dict) else None
        body = body if isinstance(body, dict) else one
        if not isinstance(body, dict):
            continue
        name = body.get("name") or body.get("tool") or body.get("function")
        key = next((key for key in ("arguments", "parameters", "args", "input") if key in body), "")
        # With a description, it is the tool's definition.
        if isinstance(name, str) and name in tools and key and "description" not in body:
            given = body[key]
            yield read_call("", name, given if isinstance(given, str) else json.dumps(given))


def _broken_call(text: str, tools: Collection[str]) -> TextCalls | None:
    """A call in JSON that is not valid, or in a form that cannot be read for sure."""
    names = "|".join(map(re.escape, tools)) or "(?!)"
    if re.search(rf'\{{\s*"name"\s*:\s*"(?:{names})"\s*,\s*"(?:arguments|parameters)"', text):
        return TextCalls((), False, True, _INVALID)
    at_start = rf"\s*(?:```[a-z_]*\s*)?(?:{_OPENS_CALL}|\[?(?:{names})\(\s*(?:\w+\s*=|[\"{{]))"
    at_end = text.rstrip().endswith(("</tool_call>", "</function>", "</function_calls>"))
    return TextCalls((), False, True) if re.match(at_start, text) or at_end else None
