"""Which memories a search may find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pawl.memory.index.index import Index


@dataclass(frozen=True)
class Filter:
    """The conditions on a search's hits. An invalidated memory never passes."""

    archived: bool = False
    turns: bool = True
    #: If there are any, only their turns.
    speakers: Sequence[str] = ()
    #: Only those with a later seq.
    after: int = 0
    #: If given, only these seqs. A remote index applies this one last, to its shortlist.
    only: Sequence[int] | None = None

    def mask(self, index: Index) -> np.ndarray:
        """For each row, whether it passes."""
        rows: np.ndarray = ~index.invalidated.values & (self.archived | ~index.archived.values)
        if self.after:
            rows &= index.seq.values > self.after
        if self.only is not None:
            rows &= np.isin(index.seq.values, self.only)
        if not self.turns:
            rows &= index.is_note.values
        elif self.speakers:
            speakers = list(map(index.speakers.number, self.speakers))
            rows &= index.is_note.values | np.isin(index.speaker.values, speakers)
        return rows
