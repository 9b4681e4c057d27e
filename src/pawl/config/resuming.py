"""The settings of a run that goes on: those it had, and what its user has changed since."""

import json
from collections.abc import Collection, Iterator
from typing import Any

from pawl.config.settings import Settings
from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.core.secrets import MASK

#: What a run began with and cannot change: its history or its baseline depends on them.
FIXED = ("strategy", "prompt", "lessons", "artifacts", "protect")

_Path = tuple[str, ...]
#: How far down the keys of each table count as settings of their own.
_DEPTHS = {"roles": 2, "memory": 2, "models": 3}


def restored(stored: Json, current: Json, options: Json) -> Json:
    """`stored`, with what was too secret to store taken from the `current` settings."""
    for key in FIXED:
        given: Any = options.get(key, stored[key])
        if not set(given) <= set(stored[key]) if key == "protect" else given != stored[key]:
            raise UsageError(f"A resumed run cannot change its {key}. Start a new run for that.")
    kept = {key: value for key, value in stored.items() if key != "from_files"}
    masked = [key for key in kept if MASK in json.dumps(kept[key]) and key not in options]
    if lost := [key for key in masked if key not in current]:
        raise UsageError(
            f"This run's {lost[0]} held a secret, so it was not stored. Give it again."
        )
    return kept | {key: current[key] for key in masked}


def with_edits(values: Json, then: Json | None, now: Json, unread: Collection[str]) -> Json:
    """`values`, after what was edited in the files between `then` and `now`.

    A flag still beats a file, except for a model's own settings. `unread` names the keys that wait
    for trust. `then` is None for a run that did not store it.
    """
    if then is None:
        then, now = {}, {"models": now.get("models", {})}
    for key in ("protect", "artifacts"):
        if added := set(now.get(key, ())) - {*then.get(key, ()), *values[key]}:
            raise UsageError(
                f"{min(added)} was added to {key} since this run began, and it cannot be held to "
                "that. Start a new run, or take that out until this one has ended."
            )
    defaults = dict(_flat(Settings.model_construct().model_dump(mode="json")))
    had, before, after = dict(_flat(values)), dict(_flat(then)), dict(_flat(now))
    for path in before.keys() | after.keys():
        if path[0] in (*FIXED, *unread) or before.get(path) == after.get(path):
            continue
        if path[0] == "models" or had.get(path) == before.get(path, defaults.get(path)):
            had.pop(path, None)
            had |= {path: after[path]} if path in after else {}
    return _nested(had)


def _flat(values: Json, above: _Path = ()) -> Iterator[tuple[_Path, object]]:
    for key, value in values.items():
        path = (*above, key)
        if isinstance(value, dict) and len(path) < _DEPTHS.get(path[0], 1):
            yield from _flat(value, path)
        else:
            yield path, value


def _nested(flat: dict[_Path, object]) -> Json:
    values: Json = {}
    for (*above, key), value in flat.items():
        table = values
        for name in above:
            table = table.setdefault(name, {})
        table[key] = value
    return values
