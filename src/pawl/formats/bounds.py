"""The limits that every format shares. Within them, no later step runs out of stack."""

MAX_DEPTH = 100
TOO_DEEP = f"it is too deeply nested (over {MAX_DEPTH} levels)"
TOO_LONG = "it has a number of over 4,300 digits"

#: Python neither reads nor prints a longer integer.
_MAX_INTEGER = 10**4300


def check_bounds(value: object) -> None:
    """Raises `ValueError`, with a clause that says why."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if any(type(one) is int and abs(one) >= _MAX_INTEGER for one in level):
            raise ValueError(TOO_LONG)
        if not (holders := [one for one in level if isinstance(one, dict | list)]):
            return
        level = [
            one for held in holders for one in (held.values() if isinstance(held, dict) else held)
        ]
    raise ValueError(TOO_DEEP)


def could_be_too_deep(text: str, start: int = 0, end: int | None = None) -> bool:
    """Of JSON. Counting brackets is far quicker than walking the value."""
    return text.count("{", start, end) + text.count("[", start, end) > MAX_DEPTH
