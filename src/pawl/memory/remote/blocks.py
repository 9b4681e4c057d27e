"""What a block of the remote index holds, as bytes."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pawl.db.database import Row
from pawl.memory.index.columns import ranges, run_starts
from pawl.memory.index.index import languages_of, numbers
from pawl.memory.records import TURN

#: How many ticks a block spans. Once it is full, it has one row of postings for each term.
BLOCK = 4096
#: A passage is known by its memory's seq, with its own number in so many bits below that.
PASSAGE_BITS = 16
#: One occurrence of a term: the passage, its size, and the term that follows, or 0.
OCCURRENCE = np.dtype([("passage", "<i8"), ("size", "<u2"), ("next", "<u4"), ("is_note", "?")])


def block_of(seq: int) -> int:
    return (seq - 1) // BLOCK


def seqs_of(block: int) -> range:
    return range(block * BLOCK + 1, (block + 1) * BLOCK + 1)


@dataclass
class Census:
    """What a search needs to know of some memories as a whole."""

    terms: int = 0
    has_notes: bool = False
    #: How many characters there are in each language.
    languages: Counter[str] = field(default_factory=Counter)
    speakers: list[str | None] = field(default_factory=list)
    #: The earliest time and the latest, if any is known.
    times: list[float] = field(default_factory=list)

    @classmethod
    def of(cls, page: list[Row]) -> "Census":
        """`page` is as `IndexSource.new_memories` gives it."""
        _, kinds, _, speakers, times, traits, _, terms = zip(*page, strict=True)
        languages = languages_of(numbers(traits).reshape(len(page), -1))
        known = [when for when in times if when is not None]
        has_notes = any(kind != TURN for kind in kinds)
        return cls(len(numbers(terms)), has_notes, languages, list(speakers), known)

    @classmethod
    def total(cls, parts: Iterable["Census"]) -> "Census":
        whole = cls()
        for part in parts:
            whole.terms += part.terms
            whole.has_notes |= part.has_notes
            whole.languages.update(part.languages)
            whole.speakers += part.speakers
            whole.times += part.times
        whole.speakers = list(dict.fromkeys(whole.speakers))
        whole.times = [min(whole.times), max(whole.times)] if whole.times else []
        return whole

    @classmethod
    def unpacked(cls, summary: bytes) -> "Census":
        return cls(**json.loads(summary))

    def packed(self) -> bytes:
        return json.dumps(vars(self)).encode()


def postings_of(page: list[Row]) -> Iterator[tuple[int, int, bytes]]:
    """Each term in these memories, with how many passages hold it, and its occurrences."""
    seqs, kinds, *_, size_blobs, term_blobs = zip(*page, strict=True)
    sizes, terms = numbers(size_blobs), numbers(term_blobs)
    counts = np.array([len(blob) // 4 for blob in size_blobs])
    found = np.zeros(len(terms), OCCURRENCE)
    found["passage"] = np.repeat(ranges(np.array(seqs) << PASSAGE_BITS, counts), sizes)
    found["size"] = np.repeat(sizes, sizes)
    found["is_note"] = np.repeat(np.repeat([kind != TURN for kind in kinds], counts), sizes)
    found["next"][:-1] = terms[1:] * (found["passage"][1:] == found["passage"][:-1])
    order = np.argsort(terms, kind="stable")
    found, terms = found[order], terms[order]
    starts = run_starts(terms)
    opens = np.zeros(len(terms), np.int64)
    opens[starts] = opens[run_starts(found["passage"])] = 1
    data, ends = found.tobytes(), [*(starts * OCCURRENCE.itemsize).tolist(), found.nbytes]
    holding = np.add.reduceat(opens, starts).tolist()
    pieces = map(data.__getitem__, map(slice, ends, ends[1:]))
    return zip(terms[starts].tolist(), holding, pieces, strict=True)


def signs_of(vectors: np.ndarray) -> list[str]:
    """Each vector's signs, as PostgreSQL reads a string of bits."""
    return [f"x{row.tobytes().hex()}" for row in np.packbits(vectors > 0, axis=1)]
