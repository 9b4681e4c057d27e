"""YAML files that people write, read so that each error can give the file and the line."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic

from pawl.core.errors import UsageError
from pawl.formats.text import read_text

Key = str | int
F = TypeVar("F", bound="Form")

_MAX_BYTES = 10_000_000
#: An alias repeats its value, so a short file can stand for a vast one.
_MAX_VALUES = 1_000_000


def _listed(value: object) -> object:
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, float) for item in items):
        raise ValueError("put a number with a point in quotes, or YAML takes 3.10 for 3.1")
    return items


Strings = Annotated[list[str], pydantic.BeforeValidator(_listed)]


class Form(pydantic.BaseModel, extra="forbid", coerce_numbers_to_str=True, defer_build=True):
    """A table with known keys, in any letter case, and with hyphens or spaces for underscores."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if _plain(key) not in known:
                raise _UnknownKey(key, known)
        return {_plain(key): value for key, value in given.items() if value is not None}


class _UnknownKey(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        close = difflib.get_close_matches(_plain(key), known, n=1)
        advice = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
        super().__init__(f"There is no key {key!r}. {advice}")
        self.key = key


@dataclass(frozen=True)
class Placed:
    """A value, where it was written, and the same for each value within it."""

    value: "dict[str, Placed] | list[Placed] | str | float | bool | None"
    path: Path
    line: int

    def error(self, problem: object) -> UsageError:
        return UsageError(f"{self.path}, line {self.line}: {problem}")

    def at(self, *keys: Key) -> "Placed":
        """The value down these keys, or the last on the way there."""
        if not keys:
            return self
        inner = self.value if isinstance(self.value, dict) else {}
        found = {_plain(key): one for key, one in inner.items()}.get(_plain(str(keys[0])))
        found = inner.get(str(keys[0]), found)
        if isinstance(self.value, list) and isinstance(keys[0], int):
            found = self.value[keys[0]]
        return found.at(*keys[1:]) if found else self

    def get(self, key: str) -> "Placed | None":
        return found if (found := self.at(key)) is not self else None

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: one.plain() for key, one in self.value.items()}
        return [one.plain() for one in self.value] if isinstance(self.value, list) else self.value

    def over(self, base: "Placed") -> "Placed":
        """Tables are merged, key by key. Any other value takes the place of the base's."""
        if not (isinstance(self.value, dict) and isinstance(base.value, dict)):
            return self
        own = {k: v.over(base.value[k]) if k in base.value else v for k, v in self.value.items()}
        return Placed(base.value | own, self.path, self.line)

    def fill(self, form: type[F]) -> F:
        try:
            return form.model_validate(self.plain())
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            where, cause = fault["loc"], fault.get("ctx", {}).get("error")
            if isinstance(cause, _UnknownKey):
                raise self.at(*where, cause.key).error(cause) from error
            name = next((key for key in reversed(where) if isinstance(key, str)), "This")
            raise self.at(*where).error(f"{name} {_complaint(fault)}.") from error


def read_yaml(path: Path) -> Placed:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    try:
        document = YAML().load(read_text(path, _MAX_BYTES))
        if not isinstance(document, Mapping):
            raise UsageError(f"{path}, line 1: The file must hold keys and values at its top.")
        return _placed(document, path, 1, [_MAX_VALUES])
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = f"{error.context or ''} {error.problem or ''}".strip()
        raise UsageError(f"{path}, line {mark.line + 1}: This is not YAML ({problem}).") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


def _placed(value: Any, path: Path, line: int, left: list[int]) -> Placed:
    left[0] -= 1
    if left[0] < 0:
        raise UsageError(f"{path} has over {_MAX_VALUES:,} values. Split it.")

    def within(keys: Iterable[Any]) -> dict[str, Placed]:
        lines = getattr(value.lc, "data", None) or {}  # It lacks the keys that a merge brought.
        return {
            str(key): _placed(value[key], path, lines[key][0] + 1 if key in lines else line, left)
            for key in keys
        }

    if isinstance(value, Mapping):
        return Placed(within(value), path, line)
    if isinstance(value, list):
        return Placed(list(within(range(len(value))).values()), path, line)
    if isinstance(value, date):
        return Placed(value.isoformat(), path, line)
    if not isinstance(value, str | int | float | None):
        raise UsageError(f"{path}, line {line}: This is no text, number, list or table.")
    return Placed(str(value) if isinstance(value, str) else value, path, line)


def _plain(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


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
