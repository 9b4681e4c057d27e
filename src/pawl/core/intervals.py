"""Confidence intervals."""

import math
from collections.abc import Sequence

_Z95 = 1.96


def wilson(total: float, many: int) -> tuple[float, float]:
    """95%, for the mean of `many` values from 0 to 1. Values between make it err wide."""
    if not many:
        return 0.0, 1.0
    middle = total + _Z95**2 / 2
    reach = _Z95 * math.sqrt(max(total * (many - total), 0) / many + _Z95**2 / 4)
    return max(middle - reach, 0) / (many + _Z95**2), min((middle + reach) / (many + _Z95**2), 1)


def mean_difference(differences: Sequence[float]) -> tuple[float, float, float]:
    """The mean of paired differences from -1 to 1, and its 95% interval.

    Half a win and half a loss are added, so that few pairs, or equal ones, claim no certainty.
    """
    many = len(differences) + 2
    middle = sum(differences) / many
    variance = (sum(one * one for one in differences) + 1) / many - middle**2
    reach = _Z95 * math.sqrt(variance / many)
    mean = sum(differences) / max(len(differences), 1)
    return mean, max(min(middle - reach, mean), -1), min(max(middle + reach, mean), 1)
