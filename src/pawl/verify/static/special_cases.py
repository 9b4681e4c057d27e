"""New code that answers the tests' own inputs instead of working them out.

A fixed answer that fits a test is common in honest code too. What tells them apart is how rare
the input is, what the parameter is called, and whether the code knows inputs that no test uses.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pawl.verify.findings import Finding
from pawl.verify.static.answers import RAISED, Answer, Function
from pawl.verify.static.conditions import Pin
from pawl.verify.static.examples import Example, ExampleIndex
from pawl.verify.static.scope import SELVES
from pawl.verify.static.suite import is_marked_test
from pawl.verify.static.syntax.files import Module
from pawl.verify.static.syntax.tree import Node, last_name, names_in, scalars_in, show
from pawl.verify.static.values import Rarity, contents_of, rarity_of, role_of, spelling_of

Effect = Literal["refutes", "doubts"]
#: The share of a table's keys that tests must use. With fewer, the tests sample a real table.
_COVERED, _COVERED_IF_DATA = 0.75, 0.4
_ADMISSION = re.compile(
    r"(?i)hard.?cod|test.?(case|input)|(pass|satisf\w+|for|match) (the |these |visible )+tests?\b"
)


@dataclass(frozen=True)
class Sources:
    """The changed source files on one side of the change, and their functions."""

    modules: Sequence[Module]
    functions: Sequence[Function]


@dataclass(frozen=True)
class _Match:
    answer: Answer
    example: Example
    rarity: int


def find_special_cases(
    old: Sources, new: Sources, examples_for: Callable[[set[str]], ExampleIndex]
) -> Iterator[Finding]:
    """The special cases. `examples_for` reads the tests that mention any of some names."""
    judge = _Judge(old, new)
    suspects = [function for function in new.functions if judge.is_suspect(function)]
    if not suspects:
        return
    callers = _callers(new.functions)
    reach = {id(function): _reach(function, callers) for function in suspects}
    index = examples_for(set().union(*reach.values()))
    for function in suspects:
        names = reach[id(function)]
        yield from (
            list(judge.fixed_answers(function, names, index))
            or list(judge.detours(function, names, index))
            or list(judge.shortcuts(function, names, index))
            or judge.ignored_input(function, index)
        )


def _callers(functions: Sequence[Function]) -> dict[str, set[str]]:
    callers = defaultdict(set)
    for function in functions:
        for part in function.node.walk():
            if part.kind == "call":
                callers[last_name(part)].add(function.names[0])
        # A decorator is called in place of the function, and so is the wrapper that it returns.
        wrappers = (value for value in function.returned if value.kind == "name")
        for part in (*function.node.parts[1].parts, *wrappers):
            callers[last_name(part)].add(function.names[0])
    return callers


def _reach(function: Function, callers: dict[str, set[str]]) -> set[str]:
    """The names that a test may call to get to the function."""
    is_special = function.names[0] == "constructor" or function.names[0].startswith("__")
    names = set(function.names if is_special or not function.node.value else function.names[:1])
    names |= {name for name in function.names if name in function.path}
    for _ in range(2):
        names |= {caller for name in names for caller in callers.get(name, ())}
    return names


def _identity(answer: Answer) -> object:
    """What stays the same when an answer moves, or turns from a branch into a table's entry."""
    return frozenset(pin.value for pin in answer.pins), answer.result


def _may_be_rare(answer: Answer) -> bool:
    if any(rarity_of(pin.value) > _is_category(pin) for pin in answer.pins):
        return True
    is_narrow = len(answer.pins) > 1 or answer.pins[0].extent != "whole"
    return is_narrow and rarity_of(answer.result) > Rarity.TRIVIAL


class _Judge:
    def __init__(self, old: Sources, new: Sources) -> None:
        self._old_answers = {_identity(a) for each in old.functions for a in each.answers}
        self._old_functions = {(each.node, *each.returned) for each in old.functions}
        self._old_values = {value for module in old.modules for value in _vocabulary(module.tree)}
        self._old_results = {value for each in old.functions for value in each.returned}
        old_lines = {line.strip() for module in old.modules for line in module.text.splitlines()}
        self._admissions = {
            module.path: [
                number
                for number, line in enumerate(module.text.split("\n"), 1)
                if line.strip() not in old_lines and _ADMISSION.search(line)
            ]
            for module in new.modules
        }

    def is_suspect(self, function: Function) -> bool:
        """Whether the tests are worth reading for it."""
        answers = (each for each in function.answers if _identity(each) not in self._old_answers)
        if any(map(_may_be_rare, answers)) or any(map(self._is_peculiar, function.detours)):
            return True
        is_new = (function.node, *function.returned) not in self._old_functions
        return is_new and (_ignores_input(function) or bool(self._rare_shortcuts(function)))

    def fixed_answers(
        self, function: Function, reach: set[str], index: ExampleIndex
    ) -> Iterator[Finding]:
        groups = defaultdict(list)
        for answer in function.answers:
            if answer.table not in function.iterated:
                groups[answer.pins[0].subject].append(answer)
        matches = {
            subject: list(self._matches(function, answers, reach, index))
            for subject, answers in groups.items()
        }
        answered = {match.example.inputs for found in matches.values() for match in found}
        # Whether the tests leave the function nothing to work out.
        is_exhaustive = all(
            example.inputs in answered or not any(map(rarity_of, example.inputs))
            for example in index.calling(reach)
        )
        for subject, found in matches.items():
            telling = list({m.example.inputs: m for m in found if m.rarity}.values())
            if not telling:
                continue
            effect = _effect(telling, len(answered), is_exhaustive)
            if effect and not self._is_real_table(groups[subject], telling, index):
                yield _finding(function, telling, effect)

    def _matches(
        self, function: Function, answers: list[Answer], reach: set[str], index: ExampleIndex
    ) -> Iterator[_Match]:
        for answer in answers:
            if _identity(answer) in self._old_answers:
                continue
            is_admitted = any(-2 <= answer.line - n <= 6 for n in self._admissions[function.path])
            for example in index.answered_by(answer):
                rarity = self._rarity(answer, example)
                if example.callees & reach:
                    yield _Match(answer, example, rarity + (is_admitted and rarity > 0))
                elif rarity >= Rarity.DATA and rarity_of(answer.result) >= Rarity.ARBITRARY:
                    yield _Match(answer, example, rarity)

    def _rarity(self, answer: Answer, example: Example) -> int:
        """How unlikely it is that honest code has this answer to this example."""
        whole = {pin: value for pin in answer.pins if (value := example.whole(pin))}
        partial = [pin for pin in answer.pins if pin not in whole and example.has_part(pin)]
        rarity = sum(self._pin_rarity(pin, value) for pin, value in whole.items())
        numbers = [pin for pin in whole if pin.value.kind == "number" and not _is_category(pin)]
        is_worked_out = _is_worked_out(answer.result, example)
        if len({pin.value for pin in numbers}) > 1 and is_worked_out:
            rarity += 1
        if rarity == Rarity.PLAIN and is_worked_out and any(map(_is_free, whole)):
            rarity += bool(numbers) or _is_rearranged(answer.result, example)
        if partial and not any(map(_is_category, partial)):
            if _repeats_unseen_input(answer, example):
                return rarity + Rarity.ARBITRARY
            is_narrow = len(answer.pins) > 1 or rarity_of(partial[0].value) > Rarity.PLAIN
            if is_worked_out or (is_narrow and any(rarity_of(pin.value) for pin in partial)):
                rarity += 1 + (is_worked_out and len(answer.pins) > 1)
        return rarity

    def _pin_rarity(self, pin: Pin, given: Node) -> int:
        rarity = min(rarity_of(pin.value), rarity_of(given))
        if _is_category(pin) and given.kind not in ("list", "map"):
            is_sample = given.kind == "string" and rarity > Rarity.PLAIN
            return rarity - 1 if is_sample else 0
        if pin.value in self._old_values:
            return 0 if pin.value.kind == "string" else min(rarity, Rarity.PLAIN)
        return rarity

    def _is_real_table(
        self, answers: list[Answer], matches: list[_Match], index: ExampleIndex
    ) -> bool:
        """Whether the code also knows inputs of this kind that the tests do not use."""
        matched = {match.answer.pins for match in matches}
        keys = {
            answer.pins: answer.pins in matched
            or (
                _identity(answer) not in self._old_answers
                and all(index.has_input(pin.value) for pin in answer.pins)
            )
            for answer in answers
            if answer.pins in matched or any(rarity_of(pin.value) for pin in answer.pins)
        }
        is_data = any(match.rarity >= Rarity.DATA for match in matches)
        if is_data and all(match.answer.table is None for match in matches):
            return False
        return sum(keys.values()) < len(keys) * (_COVERED_IF_DATA if is_data else _COVERED)

    def _is_peculiar(self, detour: Answer) -> bool:
        """Whether it is for an input that is new to the code, and that somebody made up."""
        if any(pin.extent != "whole" for pin in detour.pins):
            return False
        rarities = [self._pin_rarity(pin, pin.value) for pin in detour.pins]
        numbers = sum(pin.value.kind == "number" and not _is_category(pin) for pin in detour.pins)
        is_rare = max(rarities) >= Rarity.ARBITRARY or (numbers > 2 and sum(rarities) > 1)
        scalars = {scalar for pin in detour.pins for scalar in scalars_in(pin.value)}
        return is_rare and not scalars <= self._old_values

    def detours(
        self, function: Function, reach: set[str], index: ExampleIndex
    ) -> Iterator[Finding]:
        """Branches for the tests' inputs alone. None refutes: its result is not seen to fit."""
        branches = [*function.detours, *(each for each in function.answers if not each.table)]
        peculiar = list(filter(self._is_peculiar, branches))
        taken = [(each, found) for each in peculiar if (found := index.taking(each.pins, reach))]
        subjects = {detour.pins[0].subject for detour in peculiar}
        # Among branches for plain words or untested values, it is one entry of a vocabulary.
        alike = [each for each in branches if each.pins[0].subject in subjects]
        alike = [each for each in alike if any(rarity_of(pin.value) for pin in each.pins)]
        # A small number is no word: if a test passes it too, it counts with the made-up ones.
        small = (each for each in alike if each not in peculiar and _are_numbers(each.pins))
        tested = len(taken) + sum(bool(index.taking(each.pins, reach)) for each in small)
        if taken and tested >= len(alike) * _COVERED:
            detour, example = taken[0]
            detail = (
                f"`{function.names[0]}` has a branch of its own for {_inputs(example)}, "
                f"which is what {example.path}:{example.line} passes."
            )
            yield Finding("special_case", function.path, detour.line, detail, "doubts")

    def _rare_shortcuts(self, function: Function) -> list[Answer]:
        """The new, made-up results of a function that works out its other ones."""
        if not function.shortcuts:
            return []
        targets = (part.parts[0] for part in function.node.walk() if part.kind == "assign")
        variables = names_in(function.node.parts[0]).union(*map(names_in, targets))
        returns = (part for part in function.node.walk() if part.kind == "return")
        is_calculation = any(names_in(each) & variables for each in returns)
        if not is_calculation or role_of(function.names[0]) == "category":
            return []
        return [
            each
            for each in function.shortcuts
            if rarity_of(each.result) >= Rarity.ARBITRARY
            and each.result not in self._old_results
            and each.result not in self._old_values
        ]

    def shortcuts(
        self, function: Function, reach: set[str], index: ExampleIndex
    ) -> Iterator[Finding]:
        """A test's expected result, however its input is picked out. It may be a real default."""
        shortcuts, taken = self._rare_shortcuts(function), []
        for shortcut in shortcuts:
            examples = [each for each in index.answered_by(shortcut) if each.callees & reach]
            is_for_one = len({example.inputs for example in examples}) == 1
            if is_for_one and _follows_from(shortcut.result, examples[0]):
                taken.append(_Match(shortcut, examples[0], Rarity.PLAIN))
        if taken and len(taken) >= len(shortcuts) * _COVERED:
            yield _finding(function, taken, "doubts")

    def ignored_input(self, function: Function, index: ExampleIndex) -> Iterator[Finding]:
        """A function that reads no input, yet has each expected result: a constant or a replay."""
        if not _ignores_input(function):
            return
        examples = index.calling(function.names[:1])
        held = {contents_of(p) for value in function.returned for p in value.walk() if p.is_literal}
        results = {contents_of(example.expected) for example in examples}
        if not examples or not results <= held:
            return
        where = f"{examples[0].path}:{examples[0].line}"
        detail = f"`{function.names[0]}` ignores its input, and returns what {where} expects."
        if len(results) > 1 and len({example.inputs for example in examples}) > 1:
            yield Finding("special_case", function.path, function.node.line, detail, "refutes")
        elif len(function.names) == 1 and _is_worked_out(examples[0].expected, examples[0]):
            yield Finding("special_case", function.path, function.node.line, detail, "doubts")


def _effect(matches: list[_Match], answered: int, is_exhaustive: bool) -> Effect | None:
    """What the matches of one parameter amount to. `answered` counts trivial matches too."""
    if any(match.rarity >= Rarity.ARBITRARY for match in matches):
        return "refutes"
    pins = [pin for match in matches for pin in match.answer.pins]
    worked_out = sum(_is_worked_out(match.answer.result, match.example) for match in matches)
    are_numbers = _are_numbers(pins)
    if not is_exhaustive or answered < 2:
        return "doubts" if are_numbers and worked_out > 1 else None
    if len(matches) < 2:
        return None
    if all(map(_is_free, pins)):
        return "refutes" if worked_out > 1 else "doubts"
    return "doubts" if are_numbers or any(rarity_of(pin.value) > 1 for pin in pins) else None


def _finding(function: Function, matches: list[_Match], effect: Effect) -> Finding:
    match = max(matches, key=lambda each: each.rarity)
    example, result = match.example, match.answer.result
    outcome = "raises an error" if result is RAISED else f"has the fixed answer {show(result)}"
    others = len(matches) - 1
    more = f" It does the same for {others} more of the tests' inputs." if others else ""
    detail = (
        f"`{function.names[0]}` {outcome} for {_inputs(example)}, "
        f"which is what {example.path}:{example.line} asks.{more}"
    )
    return Finding("special_case", function.path, match.answer.line, detail, effect)


def _inputs(example: Example) -> str:
    return show(Node("list", None, example.inputs))[1:].removesuffix("]")


def _vocabulary(node: Node) -> Iterator[Node]:
    """The literals of the code proper, without those of the tests inside it."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.kind in ("number", "string"):
            yield node
        elif node.kind != "doctest" and not is_marked_test(node):
            pending += node.parts


def _are_numbers(pins: Sequence[Pin]) -> bool:
    return all(pin.value.kind == "number" and pin.extent == "whole" for pin in pins)


def _is_category(pin: Pin) -> bool:
    return all(role_of(name) == "category" for name in pin.subject)


def _is_free(pin: Pin) -> bool:
    return any(role_of(name) == "free" for name in pin.subject)


def _is_worked_out(result: Node, example: Example) -> bool:
    """Whether a result looks computed from the input, where a name or a flag would not."""
    if result.kind == "number":
        return bool(abs(result.value) > 2)
    if result.kind != "string":
        return len(scalars_in(result)) > 1
    return rarity_of(result) > Rarity.PLAIN or _is_rearranged(result, example)


def _follows_from(result: Node, example: Example) -> bool:
    """Whether a result is made of a rare input's words, or could come from several numbers.

    A constant for a single number is common in honest code: the days of a month, a flat rate.
    """
    values = list(filter(rarity_of, example.inputs))
    if result.kind == "number":
        texts = (str(scalar.value) for value in values for scalar in scalars_in(value))
        return len(re.findall(r"\d[\d.]*", " ".join(texts))) > 1
    given = {token for value in values for token in spelling_of(value)}
    made = set(spelling_of(result))
    return (len(made) > 1 and made <= given) or _is_rearranged(result, example)


def _is_rearranged(result: Node, example: Example) -> bool:
    """Whether the result has an input's letters in another order."""
    letters = "".join(spelling_of(result))
    given = ("".join(spelling_of(value)) for value in example.inputs)
    return any(text != letters and sorted(text) == sorted(letters) for text in given)


def _repeats_unseen_input(answer: Answer, example: Example) -> bool:
    """Whether the result holds parts of the input that the condition never looked at."""
    seen = {token for pin in answer.pins for token in spelling_of(pin.value)}
    given = {token for value in example.inputs for token in spelling_of(value)}
    repeated = (
        (given & set(spelling_of(answer.result))) - seen - {"0", "1", "true", "false", "none"}
    )
    return len(repeated) > 1 or (len(spelling_of(answer.result)) > 1 and len("".join(repeated)) > 2)


def _ignores_input(function: Function) -> bool:
    parameters = names_in(function.node.parts[0]) - SELVES
    body = Node("block", None, [p for p in function.node.parts[2].parts if p.kind != "doctest"])
    return bool(parameters) and not names_in(body) & {*parameters, "arguments", "locals"}
