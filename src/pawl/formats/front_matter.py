"""The YAML between two `---` lines at the top of a Markdown file."""

import json
import re
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.messages import Json

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# `description: Use when: ...` is not YAML, but people write it and other readers take it.
_BARE_COLON = re.compile(r"^([\w-]+): +([^\s'\"\[{|>].*: .*)$", re.MULTILINE)


def front_matter(text: str, path: Path) -> Json:
    """Each scalar stays text, so `name: 2048` names something."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    if not (block := _BLOCK.match(text)):
        raise UsageError(f"{path} must begin with YAML between two --- lines.")
    quoted = _BARE_COLON.sub(
        lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}", block[1]
    )
    for source in (block[1], quoted):
        try:
            fields = YAML(typ="base").load(source)
        except (YAMLError, ValueError, TypeError, RecursionError) as error:
            problem = getattr(error, "problem", None) or type(error).__name__
        else:
            if isinstance(fields, dict):
                return fields
            problem = "it holds no keys and values"
    raise UsageError(f"{path} begins with YAML that is not valid ({problem}).")
