"""A suite: tasks, the folder that each starts from, and how each is verified."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field, model_validator

from pawl.core.errors import UsageError
from pawl.core.project import absolute
from pawl.evals.contents import Contents, is_within
from pawl.evals.quarantine import Quarantine
from pawl.formats.keys import plain_key
from pawl.formats.yaml import Form, Paths, Placed, Strings, read_yaml

if TYPE_CHECKING:
    from pawl.evals.mining.checkout import Checkout
    from pawl.evals.mining.tree import BeforeCommit

STARTER = "starter"
#: The suite within a folder.
_IN_FOLDER = ("suite.yaml", "suite.yml")

_NAMED = re.compile(r"\$\{?PAWL_VERIFIER\}?\"?/([\w./-]+)(?=[\s\"';]|$)")
#: A verifier's digest always has these keys, and any other only if it is set.
_ALWAYS_DIGESTED = {"command", "match", "judge", "abstain", "files", "timeout"}

Files = Annotated[dict[str, str], Field(default_factory=dict)]
Texts = Annotated[Strings, Field(default_factory=list)]


class Verifier(Form):
    """One way to grade a task: a command, rules for the answer, a judge, or a commit's tests."""

    command: str | None = None
    #: What the command finds in $PAWL_VERIFIER.
    files: Files
    folder: str | None = None
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 120

    match: Strings | None = None
    exact: Texts
    regex: Texts
    all_of: Texts
    must_not: Texts
    abstain: bool = False

    judge: str | None = None

    #: These four are as in `HiddenTests`.
    check: str | None = None
    hidden: Texts
    tests: Texts
    excused: Texts

    @property
    def texts(self) -> list[str]:
        """What its rules for the answer look for."""
        return [*(self.match or ()), *self.exact, *self.regex, *self.all_of, *self.must_not]


class Solution(Form):
    """A known good result of a task, which shows that its verifier can pass."""

    files: Files
    command: str | None = None
    answer: str = ""


class _Task(Form):
    id: Annotated[str, Field(min_length=1, max_length=200)]
    instruction: Annotated[str, Field(pattern=r"\S")]
    fixture: str | None = None
    files: Files
    protect: Paths = Field(default_factory=list)
    verifier: Verifier | None = None
    verifiers: list[Verifier] = Field(default_factory=list)
    solution: Solution | None = None
    held_out: bool = False
    commit: Annotated[str | None, Field(pattern=r"^[0-9a-f]{7,64}$")] = None
    vague: bool = False

    @model_validator(mode="before")
    @classmethod
    def _several(cls, given: Any) -> Any:
        """A list under `verifier` is `verifiers`."""
        if not isinstance(given, dict):
            return given
        return {
            "verifiers" if plain_key(key) == "verifier" and isinstance(one, list) else key: one
            for key, one in given.items()
        }

    def placed_verifiers(self, at: Placed) -> list[tuple[Verifier, Placed]]:
        listed = at.get("verifiers") or at.at("verifier")
        several = [(one, listed.at(number)) for number, one in enumerate(self.verifiers)]
        return [(self.verifier, at.at("verifier")), *several] if self.verifier else several


class _Suite(Form):
    name: str | None = None
    fixture: str | None = None
    repository: str | None = None
    quarantine: dict[str, str] | str | None = None
    tasks: Annotated[list[_Task], Field(min_length=1)]


@dataclass(frozen=True)
class EvalTask:
    """One task of a suite, with its folders resolved."""

    id: str
    instruction: str
    start: "Contents | BeforeCommit"
    protect: list[str]
    #: Each verifier with its files. All must pass.
    verifiers: list[tuple[Verifier, Contents]]
    solution: Solution | None
    held_out: bool
    #: The commit that it was mined from.
    commit: str | None = None

    @property
    def has_judge(self) -> bool:
        return any(verifier.judge for verifier, _ in self.verifiers)

    @property
    def needs_folder(self) -> bool:
        """Whether it is graded by the rollout's files, and not by what was stored of it."""
        return any(verifier.command or verifier.check for verifier, _ in self.verifiers)

    @cached_property
    def digest(self) -> str:
        return _digest(self.instruction, self.start.digest, self.protect)

    @cached_property
    def verifier_digest(self) -> str:
        parts: list[object] = []
        for verifier, files in self.verifiers:
            values = verifier.model_dump(exclude={"folder"}).items()
            parts += [{k: v for k, v in values if v or k in _ALWAYS_DIGESTED}, files.digest]
        return _digest(*parts)


@dataclass(frozen=True)
class Suite:
    """The tasks of an eval, as read from a YAML file."""

    name: str
    path: Path
    tasks: list[EvalTask]
    #: The tasks that are left out, with the reasons.
    quarantined: dict[str, str]
    #: What holds verifiers and solutions, and so must be kept from every rollout.
    hidden: list[Path]
    #: The repository whose commits are its tasks.
    checkout: "Checkout | None" = None

    def only(self, names: list[str]) -> "Suite":
        """With just these tasks. The start of an id will do, if it is that of no other."""
        ids, chosen = [task.id for task in self.tasks], set()
        for name in names:
            found = [name] if name in ids else [one for one in ids if one.startswith(name)]
            if name in self.quarantined:
                raise UsageError(f"The task {name} is in quarantine: {self.quarantined[name]}")
            if len(found) != 1:
                raise UsageError(
                    f"{self.path} has {'more than one' if found else 'no'} task {name!r}. "
                    f"Choose from {', '.join((found or ids)[:20])}."
                )
            chosen.add(found[0])
        return replace(self, tasks=[task for task in self.tasks if task.id in chosen])


def read_suite(given: Path, quarantine: Quarantine, *left_out: Path) -> Suite:
    """The suite in a YAML file, or in a folder. Paths in `left_out` are never copied."""
    path = next((given / name for name in _IN_FOLDER if (given / name).is_file()), given)
    if str(given) == STARTER and not path.is_file():
        path = Path(__file__).with_name(f"{STARTER}.yaml")
    if path.is_dir():
        raise UsageError(f"The folder {path} has no {_IN_FOLDER[0]}. Name the suite's file.")
    top = read_yaml(path)
    suite, home = top.fill(_Suite), absolute(path).parent
    placed = [(task, top.at("tasks", number)) for number, task in enumerate(suite.tasks)]
    secrets = [
        [(one, _files_of(one, home, where)) for one, where in task.placed_verifiers(at)]
        for task, at in placed
    ]
    folders = (files.source for own in secrets for _, files in own if files.source)
    hidden = list(dict.fromkeys([absolute(path), *folders]))
    shared = _folder(home, suite.fixture, top.at("fixture"))
    checkout = _checkout(suite, top, absolute(path))
    is_hidden = set(hidden).__contains__
    kept_out = cache(partial(_kept_out, _by_ancestor(hidden), left_out))
    tasks: dict[str, EvalTask] = {}
    for (task, at), verifiers in zip(placed, secrets, strict=True):
        _check(task, at, tasks)
        fixture = _folder(home, task.fixture, at.at("fixture")) or shared
        if fixture and any(map(is_hidden, (fixture, *fixture.parents))):
            raise at.error("Its fixture lies within a verifier's folder. Keep the two apart.")
        commands = tuple(verifier.command for verifier, _ in verifiers if verifier.command)
        start: Contents | BeforeCommit = Contents(fixture, task.files, kept_out(fixture), commands)
        if task.commit:
            start = _before(task.commit, checkout, at)
        own = task.protect, verifiers, task.solution, task.held_out, task.commit
        tasks[task.id] = EvalTask(task.id, task.instruction, start, *own)
    reasons = _quarantined(suite, top, home, quarantine)
    if not (kept := [task for name, task in tasks.items() if name not in reasons]):
        raise UsageError(f"Every task of {path} is in quarantine.")
    hidden += [*checkout.left_out, *checkout.places] if checkout else []
    return Suite(suite.name or path.stem, absolute(path), kept, reasons, hidden, checkout)


def _quarantined(suite: _Suite, top: Placed, home: Path, given: Quarantine) -> dict[str, str]:
    if isinstance(suite.quarantine, str):
        given = given.read(home / suite.quarantine)
    own = suite.quarantine if isinstance(suite.quarantine, dict) else {}
    ids = {task.id for task in suite.tasks}
    for name, why in own.items():
        if name not in ids:
            raise top.at("quarantine", name).error(f"There is no task {name!r}.")
        if not why.strip():
            raise top.at("quarantine", name).error(f"Give the reason why {name!r} is left out.")
    listed = Quarantine(own)
    return {
        task.id: reason
        for task in suite.tasks
        if (reason := listed.reason(task.id) or given.reason(task.id, task.instruction))
    }


def _checkout(suite: _Suite, top: Placed, path: Path) -> "Checkout | None":
    if not (folder := _folder(path.parent, suite.repository, top.at("repository"))):
        return None
    from pawl.evals.mining.checkout import Checkout
    from pawl.evals.mining.suite_file import TRIED

    verifiers = (one for task in suite.tasks for one in (task.verifier, *task.verifiers))
    checks = tuple({one.check for one in verifiers if one and one.check})
    checkout = Checkout(folder, frozenset([path, path.with_name(TRIED)]), checks)
    if missing := checkout.missing([task.commit for task in suite.tasks if task.commit]):
        raise top.at("repository").error(
            f"{folder} lacks the commit {missing[0][:12]}, or its parent. "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    return checkout


def _before(commit: str, checkout: "Checkout | None", at: Placed) -> "BeforeCommit":
    from pawl.evals.mining.tree import BeforeCommit

    if not checkout:
        raise at.at("commit").error("A commit needs the suite's `repository`.")
    return BeforeCommit(checkout, commit)


def _files_of(verifier: Verifier, home: Path, at: Placed) -> Contents:
    """The files that a verifier's command gets. A mistake in the verifier is raised here."""
    kinds = verifier.command, verifier.texts, verifier.judge, verifier.abstain, verifier.check
    if sum(map(bool, kinds)) != 1:
        raise at.error(
            "Give exactly one of command, judge, abstain and check, or else rules for the answer: "
            "match, exact, regex, all_of and must_not. For several verifiers, give a list."
        )
    if not all(text.strip() for text in verifier.texts):
        raise at.error("An empty text would match any answer.")
    for pattern in verifier.regex:
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise at.at("regex").error(f"This is no regular expression: {error}.") from error
    if bool(verifier.check) != bool(verifier.tests):
        raise at.error("A check goes with the tests that must pass. Else use command.")
    folder = _folder(home, verifier.folder, at.at("folder"))
    for name in _NAMED.findall(verifier.command or ""):
        if not any(one.startswith(name) for one in verifier.files) and not (
            folder and os.path.exists(folder / name)
        ):
            raise at.at("command").error(f"The verifier has no file {name}.")
    return Contents(folder, verifier.files)


def _check(task: _Task, at: Placed, earlier: Mapping[str, EvalTask]) -> None:
    verifiers = [verifier for verifier, _ in task.placed_verifiers(at)]
    if task.id in earlier:
        raise at.at("id").error(f"Two tasks have the id {task.id!r}.")
    if not verifiers:
        raise at.error("verifier is missing.")
    if bool(task.commit) != any(verifier.check for verifier in verifiers):
        raise at.error("A task's commit and its verifier's check go together.")
    if task.commit and (task.fixture or task.files or task.solution):
        raise at.error("A commit gives the files and the solution. Leave those out.")
    named = (name for verifier in verifiers for name in (*verifier.files, *verifier.hidden))
    for name in (*task.files, *named, *(task.solution.files if task.solution else ())):
        if not is_within(name):
            raise at.error(f"The file {name!r} is not within the task's folder.")


def _by_ancestor(paths: list[Path]) -> dict[Path, list[Path]]:
    held: dict[Path, list[Path]] = {}
    for path in paths:
        for folder in path.parents:
            held.setdefault(folder, []).append(path)
    return held


def _kept_out(
    hidden: dict[Path, list[Path]], left_out: tuple[Path, ...], fixture: Path | None
) -> frozenset[Path]:
    if not fixture:
        return frozenset()
    within = hidden.get(fixture, [])
    # A history may hold a verifier, and a file points to the user's own repository.
    tells = bool(within) or (fixture / ".git").is_file()
    return frozenset([*within, *left_out, *[fixture / ".git"] * tells])


def _folder(home: Path, name: str | None, at: Placed) -> Path | None:
    if name is not None and not os.path.isdir(home / name):
        raise at.error(f"{home / name} is not a folder.")
    return None if name is None else absolute(home / name)


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]
