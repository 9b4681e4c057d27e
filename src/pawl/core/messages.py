"""A conversation, in no provider's format."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pawl.core.text import estimate_tokens

Json = dict[str, Any]

#: `cut`: the reply stopped short, so nothing in it may run. `refused`: the provider declined.
Finish = Literal["complete", "cut", "refused"]

_FRAMING_TOKENS = 4


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Json
    #: What the model sent, if that was not a JSON object. `arguments` is then empty.
    malformed: str | None = None
    #: Fields that the provider wants back with the call, such as a thought signature.
    opaque: Json = field(default_factory=dict)


@dataclass(frozen=True)
class ToolSchema:
    name: str
    description: str
    parameters: Json

    @cached_property
    def tokens(self) -> int:
        return estimate_tokens(self.name + self.description + json.dumps(self.parameters))


@dataclass(frozen=True)
class UserMessage:
    text: str
    #: A pinned message survives every compaction word for word.
    pinned: bool = False

    @cached_property
    def tokens(self) -> int:
        return _FRAMING_TOKENS + estimate_tokens(self.text)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Finish = "complete"
    #: Reasoning in the provider's own form. It goes back untouched, and only to `provider`.
    opaque: Json = field(default_factory=dict)
    provider: str = ""

    @cached_property
    def tokens(self) -> int:
        parts = [self.text, *(call.name + json.dumps(call.arguments) for call in self.calls)]
        return sum(_FRAMING_TOKENS + estimate_tokens(part) for part in parts)


@dataclass(frozen=True)
class ToolMessage:
    """A tool's output. It has no `call_id` if the model asked for it in text, not by a call."""

    call_id: str | None
    text: str
    is_error: bool = False

    @cached_property
    def tokens(self) -> int:
        return _FRAMING_TOKENS + estimate_tokens(self.text)


Message = UserMessage | Reply | ToolMessage
