"""Where a list of paths belongs, one path may stand alone."""


def refuse_joined(value: object) -> object:
    """Raises `ValueError` for `a.py, b.py`, which as one pattern would match nothing."""
    if isinstance(value, str) and "," in value and "{" not in value:
        raise ValueError(
            f'{value[:80]!r} may be one path or several. Write a list, as in ["a", "b"]'
        )
    return value
