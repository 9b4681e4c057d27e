"""Finding the JSON object in a reply, be it bare, in a fence or amid prose."""

import json
import re
from collections.abc import Collection, Iterator

from pawl.core.messages import Json
from pawl.formats.bounds import check_bounds

_START = re.compile(r'\{\s*"')
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)
_MAX_ATTEMPTS = 100
_DECODER = json.JSONDecoder(strict=False)


def find_object(text: str, keys: Collection[str]) -> Json | None:
    """The first object with any of `keys`. One in a fence beats one that prose mentions earlier."""
    found = [(at, value) for at, _, value in objects_in(text) if not value.keys().isdisjoint(keys)]
    fenced = (value for start, value in found if len(_FENCE.findall(text, 0, start)) % 2)
    return next(fenced, found[0][1] if found else None)


def is_true(value: object) -> bool:
    return value is True or (isinstance(value, str) and value.lower() == "true")


def first_text(reply: Json, *keys: str) -> str:
    return next((reply[key] for key in keys if reply.get(key) and isinstance(reply[key], str)), "")


def objects_in(text: str) -> Iterator[tuple[int, int, Json]]:
    """Each JSON object that is not within another, with its start and its end."""
    position = 0
    for _ in range(_MAX_ATTEMPTS):
        if not (start := _START.search(text, position)):
            return
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            check_bounds(value)
        except json.JSONDecodeError as error:
            # What lies within a broken object is a part of it, not a reply of its own.
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            return
        else:
            yield start.start(), position, value
