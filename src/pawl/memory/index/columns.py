"""Arrays that grow."""

from collections.abc import Iterable

import numpy as np
import numpy.typing as npt


class Column:
    """A NumPy array with cheap appends. `values` is a view that the next append outdates."""

    def __init__(self, dtype: npt.DTypeLike, *width: int) -> None:
        self._buffer = np.zeros((0, *width), dtype)
        self.values = self._buffer

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, rows: npt.ArrayLike) -> None:
        added = np.asarray(rows)
        start = len(self)
        self.pad_to(start + len(added))
        self.values[start:] = added

    def pad_to(self, length: int) -> None:
        """New rows are zero."""
        if length > len(self._buffer):
            shape = (length + length // 4, *self._buffer.shape[1:])
            self._buffer = np.zeros(shape, self._buffer.dtype)
            self._buffer[: len(self)] = self.values
        self.values = self._buffer[:length]


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers in each range, one range after another."""
    offsets = np.cumsum(lengths) - lengths
    numbers: np.ndarray = np.repeat(starts - offsets, lengths) + np.arange(lengths.sum())
    return numbers


def largest(values: np.ndarray, many: int) -> np.ndarray:
    """Where the largest values are, in no order. Of equal ones, the later are taken."""
    if len(values) <= many:
        return np.arange(len(values))
    large = np.flatnonzero(values >= np.partition(values, -many)[-many])
    return large[np.argsort(values[large], kind="stable")[-many:]]


def relative(scores: np.ndarray) -> np.ndarray:
    """The scores, scaled so that the best is 1."""
    return scores / max(float(scores.max()), 1e-9)


def shares(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled to add up to 1."""
    return weights / max(float(weights.sum()), 1e-9)


def run_starts(ordered: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins."""
    begins = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def union(*arrays: np.ndarray) -> np.ndarray:
    """The distinct values, sorted. On small arrays this is much quicker than `np.unique`."""
    ordered = np.sort(np.concatenate(arrays))
    return ordered[run_starts(ordered)]


def among(values: np.ndarray, few: Iterable[float]) -> np.ndarray:
    """A mask of the values that are one of `few`."""
    found = np.zeros(len(values), bool)
    for one in few:
        found |= values == one
    return found
