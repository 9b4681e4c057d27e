"""Confidence intervals."""

import math

_Z95 = 1.96


def wilson(total: float, many: int) -> tuple[float, float]:
    """95%, for the mean of `many` values from 0 to 1. Values between make it err wide."""
    if not many:
        return 0.0, 1.0
    middle = total + _Z95**2 / 2
    reach = _Z95 * math.sqrt(max(total * (many - total), 0) / many + _Z95**2 / 4)
    return max(middle - reach, 0) / (many + _Z95**2), min((middle + reach) / (many + _Z95**2), 1)
