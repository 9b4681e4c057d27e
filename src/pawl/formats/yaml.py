"""YAML files that people write, read so that each error can give the file and the line."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from pawl.core.errors import UsageError
from pawl.core.text import one_line
from pawl.formats.bounds import MAX_DEPTH, TOO_DEEP
from pawl.formats.decoding import read_text
from pawl.formats.keys import plain_key, spelled_as
from pawl.formats.path_lists import refuse_joined
from pawl.formats.syntax_hints import advice

Key = str | int
F = TypeVar("F", bound="Form")

_MAX_BYTES = 10_000_000
#: An alias repeats its value, so a short file can stand for a vast one. A long text is several.
_MAX_VALUES, _CHARACTERS_A_VALUE = 200_000, 200


def _listed(value: object) -> object:
    return value if isinstance(value, list) else [value]


Strings = Annotated[list[str], pydantic.BeforeValidator(_listed)]
Paths = Annotated[Strings, pydantic.BeforeValidator(refuse_joined)]


class Form(pydantic.BaseModel, extra="forbid", coerce_numbers_to_str=True, defer_build=True):
    """A table with known keys, which may be spelled in any way that `plain_key` takes as one."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        fields = spelled_as(given, known)
        for key in fields:
            if key not in known:
                twice = plain_key(key) in map(plain_key, known)
                raise _BadKey(key, _twice(key) if twice else _unknown(key, known))
        return {key: value for key, value in fields.items() if value is not None}


class _BadKey(ValueError):
    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def _unknown(key: str, known: list[str]) -> str:
    close = difflib.get_close_matches(key.lower(), known, n=1)
    more = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
    return f"There is no key {key[:80]!r}. {more}"


def _twice(key: str) -> str:
    return f"The key {key!r} is there twice, in two spellings. Keep one."


@dataclass(frozen=True)
class Placed:
    """A value, where it was written, and the same for each value within it."""

    value: "dict[str, Placed] | list[Placed] | str | float | bool | None"
    path: Path
    line: int
    #: The key that it stands under, as that was written.
    key: str = ""

    def error(self, problem: object) -> UsageError:
        return UsageError(f"{self.path}, line {self.line}: {problem}")

    def at(self, *keys: Key) -> "Placed":
        """The value down these keys, or the last on the way there."""
        if not keys:
            return self
        inner = self.value if isinstance(self.value, dict) else {}
        alike = (one for key, one in inner.items() if plain_key(key) == plain_key(str(keys[0])))
        found = inner.get(str(keys[0])) or next(alike, None)
        if isinstance(self.value, list) and isinstance(keys[0], int):
            found = self.value[keys[0]]
        return found.at(*keys[1:]) if found else self

    def get(self, key: str) -> "Placed | None":
        return found if (found := self.at(key)) is not self else None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {one.key: one.plain() for one in self.value.values()}
        return [one.plain() for one in self.value] if isinstance(self.value, list) else self.value

    def respelled(self, *keys: str) -> "Placed":
        """With plain keys in each table down these keys, so that `over` merges any two spellings.

        `*` stands for each key of a table of names, which keep their spelling.
        """
        if not isinstance(self.value, dict):
            return self
        table: dict[str, Placed] = {}
        for key, one in self.value.items():
            if (name := key if keys[:1] == ("*",) else plain_key(key)) in table:
                raise one.error(_twice(key))
            table[name] = one.respelled(*keys[1:]) if keys and keys[0] in ("*", name) else one
        return replace(self, value=table)

    def over(self, base: "Placed") -> "Placed":
        """Tables are merged, key by key. Any other value takes the place of the base's."""
        if not (isinstance(self.value, dict) and isinstance(base.value, dict)):
            return self
        own = {k: v.over(base.value[k]) if k in base.value else v for k, v in self.value.items()}
        return replace(self, value=base.value | own)

    def fill(self, form: type[F]) -> F:
        try:
            return form.model_validate(self.plain())
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            where, cause = fault["loc"], fault.get("ctx", {}).get("error")
            if isinstance(cause, _BadKey):
                raise self.at(*where, cause.key).error(cause) from error
            name = next((key for key in reversed(where) if isinstance(key, str)), "This")
            raise self.at(*where).error(f"{name} {_complaint(fault)}.") from error


def read_yaml(path: Path) -> Placed:
    """A number or a date stays as it is spelled, since `3.10` or `007` may be meant as text."""
    from ruamel.yaml import YAML

    loader = YAML()
    loader.Constructor = _as_spelled()
    document = parse_yaml(read_text(path, _MAX_BYTES), path, loader)
    if not isinstance(document, Mapping):
        raise UsageError(f"{path}, line 1: The file must hold keys and values at its top.")
    return _placed(document, path, 1)


def parse_yaml(text: str, path: Path, loader: Any) -> Any:
    """What `loader`, a `ruamel.yaml.YAML`, makes of a text that is within the limits."""
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        _measure(text, path)
        return loader.load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"{error.context or ''} {error.problem or ''}".strip()[:300]
        more = advice("YAML", text, mark.index)
        raise UsageError(
            f"{path}, line {mark.line + 1}: This is not YAML ({problem}).{more}"
        ) from error
    # The loader leaves an odd tag, key or escape to fail as it will.
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError, OverflowError) as error:
        raise UsageError(f"{path} is not valid YAML: {one_line(str(error), 300)}") from error


def _measure(text: str, path: Path) -> None:
    """Works out the size and depth that the aliases would give, and builds nothing."""
    from ruamel.yaml import YAML, events

    total = 0
    anchors: dict[str | None, tuple[int, int]] = {}
    #: For each list or table that is open: its anchor, the total before it, and the depth within.
    above: list[tuple[str | None, int, int]] = []
    for event in YAML(typ="base", pure=True).parse(text):
        size = depth = 0
        if isinstance(event, events.CollectionStartEvent):
            above.append((event.anchor, total, 0))
            anchors[event.anchor], size = (0, MAX_DEPTH), 1  # Within itself, it has no end.
        elif isinstance(event, events.CollectionEndEvent):
            anchor, before, within = above.pop()
            anchors[anchor] = total - before, (depth := within + 1)
        elif isinstance(event, events.AliasEvent):
            size, depth = anchors.get(event.anchor, (0, 0))
        elif isinstance(event, events.ScalarEvent):
            anchors[event.anchor] = (size := 1 + len(event.value) // _CHARACTERS_A_VALUE), 0
        total += size
        if above:
            above[-1] = (*above[-1][:2], max(above[-1][2], depth))
        if len(above) + depth > MAX_DEPTH:
            raise UsageError(f"{path}, line {event.start_mark.line + 1}: {TOO_DEEP}.")
        if total > _MAX_VALUES:
            raise UsageError(
                f"{path} has over {_MAX_VALUES:,} keys and values, with those that its aliases "
                "repeat. Split it."
            )


@cache
def _as_spelled() -> Any:
    from ruamel.yaml.constructor import RoundTripConstructor

    class AsSpelled(RoundTripConstructor):
        pass

    for kind in ("int", "float", "timestamp"):
        AsSpelled.add_constructor(f"tag:yaml.org,2002:{kind}", AsSpelled.construct_scalar)
    return AsSpelled


def _placed(value: Any, path: Path, line: int, key: str = "") -> Placed:
    def within(keys: Iterable[Any]) -> dict[str, Placed]:
        # It lacks the keys that a merge brought.
        lines = getattr(getattr(value, "lc", None), "data", None) or {}
        return {
            str(one): _placed(
                value[one], path, lines[one][0] + 1 if one in lines else line, str(one)
            )
            for one in keys
        }

    if isinstance(value, Mapping):
        return Placed(within(value), path, line, key)
    if isinstance(value, list):
        return Placed(list(within(range(len(value))).values()), path, line, key)
    if not isinstance(value, str | int | float | None):
        raise UsageError(f"{path}, line {line}: This is no text, number, list or table.")
    return Placed(str(value) if isinstance(value, str) else value, path, line, key)


def _complaint(fault: Any) -> str:
    if fault["type"] == "missing":
        return "is missing"
    if fault["type"] in ("model_type", "dict_type"):
        return "must be a table of keys and values"
    message: str = fault["msg"].removeprefix("Value error, ")
    return (
        message.replace("Input should", "must")
        if "Input should" in message
        else f"is not valid: {message}"
    )
