"""A list of cases whose gold is known to be wrong, each with the reason."""

import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pawl.core.errors import UsageError
from pawl.formats.decoding import read_text
from pawl.formats.json_records import read_records
from pawl.formats.keys import first_given, plain_keys
from pawl.formats.tables import TABLE_SUFFIXES, parse_table, whole_id

_SHAPE = 'An entry is {"id": ..., "reason": ...}, and may give the `question` in place of the id.'
_REASON = ("reason", "reasoning", "why")
_CASE = ("id", "questionid", "task", "question")
_MAX_TABLE_BYTES = 256_000_000


class Quarantine:
    """The cases to leave out of an eval because their labels are wrong, with the reasons."""

    def __init__(self, reasons: Mapping[str, str] | None = None) -> None:
        self._reasons = {_plain(key): reason for key, reason in (reasons or {}).items()}

    def read(self, path: Path) -> "Quarantine":
        """This list, and that in the file."""
        reasons = dict(self._reasons)
        for place, record in _entries(path):
            fields = plain_keys(record) if isinstance(record, dict) else {}
            reason = first_given(fields, _REASON)
            names = (str(fields[key]) for key in _CASE if fields.get(key) is not None)
            keys = [name for name in names if name.strip()]
            if not (reason and keys):
                raise UsageError(f"{place}: this has no case, or no reason. {_SHAPE}")
            kind = f"{fields['errortype']}: " if fields.get("errortype") else ""
            reasons |= dict.fromkeys(keys, f"{kind}{reason}")
        return Quarantine(reasons)

    def reason(self, *names: str | None) -> str | None:
        """Takes a case's id and its words, since two copies of a data set may number it apart."""
        return next(filter(None, (self._reasons.get(_plain(name or "")) for name in names)), None)


def _entries(path: Path) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return read_records(path)
    if not (table := parse_table(read_text(path, _MAX_TABLE_BYTES), path, _REASON.__contains__)):
        raise UsageError(f"{path} has no column named reason.")
    return table.rows


def _plain(name: str) -> str:
    return whole_id(" ".join(unicodedata.normalize("NFC", name).casefold().split()))
