"""A list of cases whose gold is known to be wrong, each with the reason."""

from collections.abc import Mapping
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.formats.records import first_given, plain_keys, read_records

_SHAPE = 'An entry is {"id": ..., "reason": ...}, and may give the `question` in place of the id.'


class Quarantine:
    def __init__(self, reasons: Mapping[str, str] | None = None) -> None:
        self._reasons = {_plain(key): reason for key, reason in (reasons or {}).items()}

    def read(self, path: Path) -> "Quarantine":
        """This list, and that in the file."""
        reasons = dict(self._reasons)
        for place, record in read_records(path):
            fields = plain_keys(record) if isinstance(record, dict) else {}
            reason = first_given(fields, ("reason", "reasoning", "why"))
            keys = [
                fields[key] for key in ("id", "questionid", "task", "question") if key in fields
            ]
            if not (reason and keys):
                raise UsageError(f"{place}: this has no case, or no reason. {_SHAPE}")
            kind = f"{fields['errortype']}: " if fields.get("errortype") else ""
            reasons |= dict.fromkeys(map(str, keys), f"{kind}{reason}")
        return Quarantine(reasons)

    def reason(self, *names: str | None) -> str | None:
        """Takes a case's id and its words, since two copies of a data set may number it apart."""
        return next(filter(None, (self._reasons.get(_plain(name or "")) for name in names)), None)


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())
