"""Files of JSON records: one a line, one after another, or in one array."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from pawl.core.errors import UsageError
from pawl.formats.text import read_text

_MAX_BYTES = 256_000_000
_GAP = re.compile(r"[\s\ufeff]*")


def read_records(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record, after the words that say where it is in the file."""
    return parse_records(read_text(path, _MAX_BYTES), path)


def plain_keys(record: dict[str, Any]) -> dict[str, Any]:
    """`Created At`, `createdAt` and `created_at` all become `createdat`."""
    return {_plain(key): value for key, value in record.items()}


def first_given(record: dict[str, Any], keys: Iterable[str]) -> Any:
    """The value under the first of the keys that is neither null nor empty, or None."""
    return next((record[key] for key in keys if record.get(key) not in (None, "")), None)


@lru_cache(maxsize=1000)
def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key)).lower()


def parse_records(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder()
    end = counted = 0
    line = 1
    while (gap := _GAP.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UsageError(f"{path}, line {error.lineno}: not JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise UsageError(f"{path}, line {line}: too deeply nested or too large.") from error
        if isinstance(value, list):
            yield from ((f"{path}, item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"{path}, line {line}", value
