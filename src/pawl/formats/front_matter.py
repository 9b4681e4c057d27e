"""The YAML between two `---` lines at the top of a Markdown file."""

import json
import re
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.formats.yaml import parse_yaml

_BLOCK = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
# `description: Use when: ...` is not YAML, but people write it and other readers take it.
# So too `title: [WIP] Plan`, `author: @ana` and `globs: *.py`.
_UNQUOTED = re.compile(
    r"^([\w-]+): +([^\s'\"\[{|>].*: .*|\[[^\[\]\n'\"]*\] *[^\s#].*|[@`*].*)$", re.MULTILINE
)


def front_matter(text: str, path: Path) -> Json:
    """Each scalar stays text, so `name: 2048` names something."""
    from ruamel.yaml import YAML

    if not (block := _BLOCK.match(text)):
        raise UsageError(f"{path} must begin with YAML between two --- lines.")
    quoted = _UNQUOTED.sub(
        lambda line: f"{line[1]}: {json.dumps(line[2], ensure_ascii=False)}", block[1]
    )
    try:
        fields = parse_yaml(_in_place(block, block[1]), path, YAML(typ="base"))
    except UsageError:
        if quoted == block[1]:
            raise
        fields = parse_yaml(_in_place(block, quoted), path, YAML(typ="base"))
    if not isinstance(fields, dict):
        raise UsageError(f"{path} begins with YAML that holds no keys and values.")
    return {str(key).lower(): value for key, value in fields.items()}


def _in_place(block: re.Match[str], source: str) -> str:
    """So that an error gives the file's line."""
    return "\n" * block.string.count("\n", 0, block.start(1)) + source
