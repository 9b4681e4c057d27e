"""One encoder's vectors. All are scanned by their signs, and the nearest then scored in full."""

import numpy as np

from pawl.memory.index.columns import Column

#: The distance of what must not be found.
FAR = 30_000


def packed(vectors: np.ndarray) -> bytes:
    """Vectors as stored, with a byte for each dimension. That moves a cosine by about 0.001."""
    largest = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-9)
    return bytes(np.rint(vectors / largest * 127).astype(np.int8).tobytes())


def inverse_norms(floats: np.ndarray) -> np.ndarray:
    """What turns each stored vector into one of unit length."""
    inverse: np.ndarray = 1 / np.sqrt(np.maximum(np.einsum("ij,ij->i", floats, floats), 1))
    return inverse


class Vectors:
    """The passages' vectors, a row for each. A passage that has none yet has zeros."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._values = Column(np.int8, width)
        self._inverse_norms = Column(np.float32)
        # A column for each 64 dimensions scans several times faster than a row for each vector.
        self._signs = [Column(np.uint64) for _ in range(-(-width // 64))]
        self._sum = np.zeros(width)
        self._count = 0
        self.mean: np.ndarray = np.zeros(width, np.float32)

    def pad_to(self, passages: int) -> None:
        for column in (self._values, self._inverse_norms, *self._signs):
            column.pad_to(passages)

    def put(self, passages: np.ndarray, data: bytes) -> None:
        values = np.frombuffer(data, np.int8).reshape(len(passages), self.width)
        floats = values.astype(np.float32)
        inverse = inverse_norms(floats)
        self._values.values[passages] = values
        self._inverse_norms.values[passages] = inverse
        for column, words in zip(self._signs, self._signs_of(values).T, strict=True):
            column.values[passages] = words
        self._sum += np.einsum("i,ij->j", inverse, floats)
        self._count += len(passages)
        self.mean = (self._sum / self._count).astype(np.float32)

    def distances(self, query: np.ndarray) -> np.ndarray:
        """In how many dimensions each passage's sign differs from the query's."""
        total = np.zeros(len(self._values), np.int16)
        for column, word in zip(self._signs, self._signs_of(query[None])[0], strict=True):
            total += np.bitwise_count(column.values ^ word)
        return total

    def at(self, passages: np.ndarray) -> np.ndarray:
        """Unit vectors."""
        floats: np.ndarray = self._values.values[passages].astype(np.float32)
        floats *= self._inverse_norms.values[passages, None]
        return floats

    def _signs_of(self, vectors: np.ndarray) -> np.ndarray:
        signs = np.zeros((len(vectors), len(self._signs) * 64), bool)
        signs[:, : self.width] = vectors > 0
        return np.packbits(signs, axis=1).view(np.uint64)
