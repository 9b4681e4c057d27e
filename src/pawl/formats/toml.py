"""TOML files."""

import tomllib
from pathlib import Path
from typing import Any

from pawl.core.errors import UsageError
from pawl.formats.text import read_text

_MAX_BYTES = 1_000_000


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _MAX_BYTES))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error
