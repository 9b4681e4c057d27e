"""What a condition says about a function's input."""

import re
from dataclasses import dataclass
from typing import Literal

from pawl.verify.static.syntax.tree import Node, last_name

Extent = Literal["whole", "part", "length"]

#: Calls whose result still tells which input it was.
_CONVERSIONS = re.compile(
    r"(?i)str|repr|string|to_?string|dumps|stringify|sprintf?|format|join|tuple|list|(frozen)?set"
    r"|sorted|sort|tosorted|from|int|abs|float|number|bytes|encode|decode|as_\w+|to_vec|tolist|items"
    r"|(to_?)?(lower|upper)(case)?|casefold|[lr]?strip|trim\w*|map|replace(all)?|normalize|round"
)
_EQUALITY = re.compile(r"(?i)(?!\w*not)\w*equals?|(is_?)?same\w*|is|eq|isclose")
_CONTAINS = re.compile(r"(?i)includes|has|contains|(starts|ends)_?with|has(prefix|suffix)")
_PLAIN_PATTERN = re.compile(r"(\^?)((?:[^\\^$.|?*+()\[\]{}]|\\\W)+)(\$?)")
_MAX_ALTERNATIVES = 256


@dataclass(frozen=True)
class Pin:
    """That an input, a part of it or its length has a literal value."""

    #: The parameters and fields that are looked at.
    subject: tuple[str, ...]
    extent: Extent
    value: Node


#: The ways in which a condition can hold, each with what it pins. `[()]` pins nothing.
Alternatives = list[tuple[Pin, ...]]


def both(first: Alternatives, second: Alternatives) -> Alternatives:
    """The ways in which two conditions hold together."""
    if len(first) > 1 and len(second) > 1 and len(first) * len(second) > _MAX_ALTERNATIVES:
        return second
    return [one + other for one in first for other in second]


def pins_of(condition: Node, truth: bool, inputs: frozenset[str]) -> Alternatives:
    """The ways in which a resolved condition comes out as `truth`. `inputs` names parameters."""
    if condition.kind == "call":
        return _call(condition, inputs) if truth else [()]
    symbol, parts = condition.value if condition.kind == "operator" else "", condition.parts
    if symbol == "not" and parts:
        return pins_of(parts[0], not truth, inputs)
    if symbol in ("and", "or"):
        each = [pins_of(part, truth, inputs) for part in parts]
        if (symbol == "or") == truth:
            return list(dict.fromkeys(pins for alternatives in each for pins in alternatives))
        combined: Alternatives = [()]
        for alternatives in each:
            combined = both(combined, alternatives)
        return combined
    if len(parts) == 2 and symbol == ("==" if truth else "!="):
        return [_equal(parts[0], parts[1], inputs)]
    if len(parts) == 2 and symbol == ("in" if truth else "not in"):
        return _within(parts[0], parts[1], inputs)
    if truth and symbol in ("<", "<=") and parts and last_name(parts[0]) == "abs":
        difference = parts[0].parts[-1] if parts[0].parts else parts[0]
        if difference.value == "-" and len(difference.parts) == 2:
            return [_equal(difference.parts[0], difference.parts[1], inputs)]
    return [()]


def _equal(left: Node, right: Node, inputs: frozenset[str]) -> tuple[Pin, ...]:
    if left.kind == right.kind == "list" and len(left.parts) == len(right.parts):
        pairs = zip(left.parts, right.parts, strict=True)
        return tuple(pin for one, other in pairs for pin in _equal(one, other, inputs))
    subject, value = (right, left) if left.is_literal else (left, right)
    if value.is_literal and (seen := _view(subject, inputs)):
        return (Pin(*seen, value),)
    return ()


def _within(item: Node, container: Node, inputs: frozenset[str]) -> Alternatives:
    if container.kind in ("list", "map"):
        members = [part.parts[0] if part.kind == "pair" else part for part in container.parts]
        return list(dict.fromkeys(_equal(item, member, inputs) for member in members)) or [()]
    seen = _view(container, inputs)
    if seen and item.is_literal:
        return [(Pin(seen[0], "part", part),) for part in item.parts or [item]]
    return [()]


def _call(call: Node, inputs: frozenset[str]) -> Alternatives:
    callee, *arguments = call.parts
    name, operands = last_name(callee), [*callee.parts[:1], *arguments]
    if len(operands) < 2:
        return [()]
    if _EQUALITY.fullmatch(name):
        given = [operand for operand in operands if operand.kind != "pair"][-2:]
        return [_equal(given[0], given[-1], inputs)] if given else [()]
    if _CONTAINS.fullmatch(name):
        is_function = operands[0].value in ("strings", "slices") and len(operands) > 2
        return _within(operands[1 + is_function], operands[is_function], inputs)
    if name in ("test", "match", "fullmatch", "search"):
        patterns = (part.value for part in call.walk() if part.kind == "string")
        plain = _PLAIN_PATTERN.fullmatch(next(patterns, "")[:500])
        seen = next(filter(None, (_view(operand, inputs) for operand in operands)), None)
        if plain and seen:
            extent: Extent = "whole" if (plain[1] and plain[3]) or name == "fullmatch" else "part"
            return [(Pin(seen[0], extent, Node("string", plain[2].replace("\\", ""))),)]
    return [()]


def _view(node: Node, inputs: frozenset[str]) -> tuple[tuple[str, ...], Extent] | None:
    """Which inputs the expression shows, and how much. Arithmetic, as `n % 4`, shows none."""
    if node.kind == "name":
        return ((node.value,), "whole") if node.value in inputs else None
    if node.is_literal or not node.parts:
        return None
    name = last_name(node)
    if node.kind in ("attribute", "index"):
        seen, key = _view(node.parts[0], inputs), node.parts[-1]
        if seen is None or name in ("length", "size"):
            return seen and (seen[0], "length")
        if node.kind == "attribute" or key.kind == "string":
            return (name or key.value,), seen[1]
        is_argument = seen[0][0] in ("args", "arguments") and key.kind == "number"
        return seen[0], seen[1] if is_argument else "part"
    is_call = node.kind == "call"
    operands = [*node.parts[0].parts[:1], *node.parts[1:]] if is_call else node.parts
    views = [view for operand in operands if (view := _view(operand, inputs))]
    if not views:
        return None
    subject = tuple(name for view in views for name in view[0])
    if is_call and name in ("len", "slice", "substring", "substr", "charAt", "at"):
        return subject, "length" if name == "len" else "part"
    is_text = node.value in ("+", "spread") and all(part.kind != "number" for part in operands)
    if node.kind == "list" or is_text or (is_call and _CONVERSIONS.fullmatch(name)):
        return subject, views[0][1]
    return None
