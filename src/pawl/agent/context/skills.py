"""Agent Skills: folders of know-how. The prompt lists them, and the model reads one when it fits.

It reads them with the tools that it has anyway, so they work in every strategy.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pawl.agent.context.agents_md import read_for_prompt
from pawl.core.errors import ToolError, UsageError
from pawl.core.project import absolute
from pawl.core.text import count, one_line
from pawl.formats.front_matter import front_matter
from pawl.formats.keys import spelled_as
from pawl.tools.file_access import FileAccess

_FOLDER = ".agents/skills"
_FILE = "SKILL.md"
_MAX_NAME, _MAX_DESCRIPTION = 64, 1024
_MIN_DESCRIPTION = 80
_KEYS = ("name", "description", "disable-model-invocation")
_NAME = re.compile(r"[^\W_]+(?:-[^\W_]+)*")
_PREAMBLE = (
    f"Skills are instructions for kinds of task. When one fits, read its {_FILE} first, and follow "
    "it. Read it again if it has left your context. Paths in it start from the skill's own folder."
)


@dataclass(frozen=True)
class Skill:
    """A skill as the prompt lists it."""

    name: str
    description: str
    #: Its SKILL.md, as the tools take it.
    path: str


@dataclass(frozen=True)
class Skills:
    """The skills that were found, and what is wrong with any."""

    usable: list[Skill]
    #: Why a skill is left out.
    faults: list[str]
    #: Where a usable one departs from the specification.
    deviations: list[str]


def users_skill_folders() -> tuple[Path, ...]:
    """The folders that a run must be able to read. Installers and dotfiles make links of them."""
    folders = []
    for folder in _folders(absolute("~") / _FOLDER):
        real = absolute(folder / _FILE)
        linked = real.name == _FILE and real.parent != absolute(folder) and os.path.exists(real)
        folders.append(real.parent if linked else folder)
    return tuple(folder for folder in folders if not absolute("~").is_relative_to(absolute(folder)))


def find_skills(file_access: FileAccess, users: Sequence[Path]) -> Skills:
    """The project's skills and the user's. The project's wins where the name is the same."""
    project = file_access.path_policy.project
    found = Skills([], [], [])
    own: list[Path] = []
    if os.path.lexists(project / _FOLDER):
        try:
            file_access.resolve(_FOLDER)
            own = _folders(project / _FOLDER)
        except ToolError as error:
            found.faults.append(f"{error} Its skills are left out.")
    named: dict[str, Path] = {}
    for folder in (*own, *users):
        file = folder / _FILE
        try:
            skill = _read(file_access, file, found.deviations)
        except UsageError as error:
            found.faults.append(f"{error} The skill is left out.")
            continue
        if not skill:
            continue
        if skill.name not in named:
            named[skill.name] = file
            found.usable.append(skill)
        elif absolute(named[skill.name]) != absolute(file):
            found.deviations.append(f"{named[skill.name]} takes the place of {file}: one name.")
    return found


def describe_skills(skills: Sequence[Skill], room: int) -> tuple[str, list[str]]:
    """What the model is told, in about `room` characters, and a warning if that is not all."""
    if not skills:
        return "", []
    limit = _MAX_DESCRIPTION

    def listed() -> list[str]:
        return [f"- {one.name} ({one.path}): {one_line(one.description, limit)}" for one in skills]

    whole = lines = listed()
    while sum(map(len, lines)) > room and limit > _MIN_DESCRIPTION:
        limit = max(limit * 3 // 4, _MIN_DESCRIPTION)
        lines = listed()
    lines = [line for line in lines if (room := room - len(line)) >= 0]
    lost = [skill.name for skill in skills[len(lines) :]]
    loss = f"these are left out: {', '.join(lost)}" if lost else "their descriptions are cut"
    warning = f"This model's context is too small for {count(len(skills), 'skill')}, so {loss}."
    return "\n".join([_PREAMBLE, *lines]) if lines else "", [] if lines == whole else [warning]


def _folders(top: Path) -> list[Path]:
    try:
        names = sorted(os.listdir(top))
    except OSError:
        return []
    return [top / name for name in names if os.path.lexists(top / name / _FILE)]


def _read(file_access: FileAccess, file: Path, deviations: list[str]) -> Skill | None:
    """None for a skill that asks not to be offered to a model."""
    fields = spelled_as(front_matter(read_for_prompt(file_access, str(file)), file), _KEYS)
    for key in ("name", "description"):
        if not isinstance(fields.get(key), str) or not fields[key].strip():
            raise UsageError(f"{file} needs a `{key}`, as text, in the YAML at its top.")
    if str(fields.get("disable-model-invocation")).lower() in ("true", "yes", "on", "1"):
        return None
    name, description = fields["name"].strip(), fields["description"].strip()
    if not _NAME.fullmatch(name) or name != name.lower() or len(name) > _MAX_NAME:
        deviations.append(
            f"{file}: a name should be up to {_MAX_NAME} small letters, digits and single hyphens."
        )
    elif name != file.parent.name:
        deviations.append(f"{file}: the name should be that of its folder.")
    if len(description) > _MAX_DESCRIPTION:
        deviations.append(f"{file}: the description is cut to {_MAX_DESCRIPTION:,} characters.")
    project = file_access.path_policy.project
    shown = file.relative_to(project) if file.is_relative_to(project) else file
    return Skill(one_line(name, _MAX_NAME), description, str(shown))
