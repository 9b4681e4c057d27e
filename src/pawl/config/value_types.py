"""The types of the settings' values, with what each accepts."""

import os
from datetime import date
from typing import Annotated, Literal

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field

from pawl.config.gateway import checked_headers, hold_secrets
from pawl.core.memory_policy import Arm, Depth, Diversity, MemoryPolicy, Operator
from pawl.formats.keys import as_word
from pawl.models.providers import Api
from pawl.models.quirks import Effort
from pawl.tools.allow_rules import RULE
from pawl.tools.forged_spec import ForgedSpec


def _listed(value: object) -> object:
    items = [value] if isinstance(value, str | os.PathLike) else value
    if isinstance(items, list | tuple):
        return [os.fspath(item) if isinstance(item, os.PathLike) else item for item in items]
    return items


def _checked_text(value: object) -> object:
    if isinstance(value, str) and (not value.strip() or "\0" in value):
        raise ValueError("it is empty, or holds a NUL character")
    return value


def _as_text(value: object) -> object:
    """TOML reads `api-version = 2025-04-01` as a date."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float | date) else value


Text = Annotated[str, BeforeValidator(_checked_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_listed)]
Count = Annotated[int, Field(ge=0, le=10**15)]
Tokens = Annotated[int, Field(gt=0, le=10**9)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Seconds = Annotated[float, Field(gt=0, le=10**9)]
Gateway = Annotated[
    dict[Text, Annotated[str, BeforeValidator(_as_text)]], AfterValidator(hold_secrets)
]
Nesting = Annotated[int, Field(ge=0, le=10)]
Attempts = Annotated[int, Field(ge=1, le=32)]
EffortLevel = Annotated[Effort | None, BeforeValidator(as_word)]
ForgedTools = dict[str, ForgedSpec]
Record = dict[str, pydantic.JsonValue]
Role = Literal["main", "summary", "extract", "reader", "judge", "librarian"]


class SettingsTable(pydantic.BaseModel, extra="forbid", frozen=True, defer_build=True):
    """A table of pawl.toml, which refuses a key that it does not know."""


class PriceSettings(SettingsTable, frozen=True):
    """A model's price, in dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class ModelSettings(SettingsTable, frozen=True):
    """One table under `[models]`."""

    base_url: Text | None = None
    api_key_env: Text | None = None
    api: Api | None = None
    headers: Annotated[Gateway, AfterValidator(checked_headers)] = {}
    query: Gateway = {}
    images: bool | None = None
    context_limit: Tokens | None = None
    max_output_tokens: Tokens | None = None
    timeout: Seconds = 300
    price: PriceSettings | None = None
    params: Record = {}


class MemorySettings(SettingsTable, frozen=True):
    """The `[memory]` table. What is left out keeps the default of `MemoryPolicy`."""

    enabled: bool | None = None
    encoder: Text | None = None
    reranker: Text | None = None
    arm: Arm | None = None
    routes: dict[Operator, Arm] | None = None
    depth: Depth | None = None
    diversity: Diversity | None = None
    max_memories: Tokens | None = None
    max_in_process: Count | None = None
    trace: bool | None = None
    ask_presence: bool | None = None
    atomise: bool | None = None

    def policy(self) -> MemoryPolicy:
        return MemoryPolicy(**self.model_dump(exclude_none=True))


class Lesson(SettingsTable, frozen=True):
    """Advice for the agent's prompt, drawn from earlier runs."""

    text: Text
    #: The eval, the task and the runs that it was drawn from.
    source: Record = {}


def _checked_rules(rules: tuple[str, ...]) -> tuple[str, ...]:
    if odd := next((rule for rule in rules if not RULE.fullmatch(rule)), None):
        raise ValueError(f"{odd!r} is neither a tool's name nor run_command(COMMAND)")
    return rules


def _switch(value: object) -> object:
    return {"enabled": value} if isinstance(value, bool) else value


Rules = Annotated[Texts, AfterValidator(_checked_rules)]
MemoryTable = Annotated[MemorySettings, BeforeValidator(_switch), Field(validate_default=True)]
