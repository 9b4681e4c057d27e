"""Finding out whether a commit is a task: some test fails before it and passes after, steadily."""

import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.text import one_line
from pawl.evals.mining.checkout import Commit, Files
from pawl.evals.mining.grading import Grader, HiddenTests, check_for, passes
from pawl.evals.mining.instruction import instruction_for, says_too_little
from pawl.evals.mining.selection import holding_tests, named_for, selection_of
from pawl.evals.mining.tree import Tree
from pawl.sandbox.shell import CANNOT_START
from pawl.verify.difference import Difference, TooLarge
from pawl.verify.discovery import Check, discover_check
from pawl.verify.judgment import place
from pawl.verify.roles import NEW, OLD_CODE, SOURCE_SUFFIXES, Role, Roles, is_test_name
from pawl.verify.runners.report import Report, Status
from pawl.verify.rust import with_tests_of
from pawl.verify.trials import to_the_end

_MANIFESTS = ("pyproject.toml", "setup.py", "package.json", "Cargo.toml", "go.mod")
_EXCEPTION = re.compile(r"(?m)^(?:E +)?([\w.]*(?:Error|Exception): .*)")


@dataclass(frozen=True)
class Mined:
    """A commit that is a task."""

    instruction: str
    #: Whether the commit's message says too little for anyone to solve it.
    vague: bool
    hidden: HiddenTests


class PassedOver(Exception):
    """A commit is no task. The message is the reason."""


@dataclass(frozen=True)
class Miner:
    """Tries commits. It runs a commit's own tests twice at most, and `verify` on what it keeps."""

    grader: Grader
    check: str
    timeout: float

    async def mine(self, commit: Commit) -> Mined:
        """Raises `PassedOver`."""
        checkout = self.grader.checkout
        if len(commit.parents) > 1:
            raise PassedOver("It is a merge.")
        if not commit.parents:
            raise PassedOver("It has no parent: it is the first commit, or the clone is shallow.")
        changed = checkout.changed(commit.id)
        if all(map(is_test_name, changed)):
            raise PassedOver("It changes only tests." if changed else "It changes nothing.")
        scripts = [one for one in changed if one.endswith(".sh") and one in self.check]
        if not (scripts or any(is_test_name(n) or n.endswith(SOURCE_SUFFIXES) for n in changed)):
            raise PassedOver("It changes no test, and no source file.")
        old, new = checkout.files(commit.parents[0]), checkout.files(commit.id)
        async with self.grader.tree() as tree:
            difference = await to_the_end(partial(_difference, tree, old, new))
            roles = Roles(difference, self.check)
            code, inline = roles.having(Role.CODE), _with_new_tests(roles, old, new)
            if not code:
                raise PassedOver("It changes only tests, and how they are run.")
            own = [*roles.having(Role.TEST), *inline, *scripts]
            files = holding_tests(own, new) if own else self._nearby(commit, code, new)
            taken = [*roles.having(Role.TEST, Role.HARNESS, Role.MANIFEST), *inline]
            check = check_for(self.check, [] if inline else files)
            hidden = HiddenTests(commit.id, check, sorted(taken), timeout=self.timeout)
            await self._try(tree, difference, hidden, files, new)
        hidden = await self._confirmed(hidden)
        tests = "\n".join(new[one].content.decode(errors="replace") for one in own if one in new)
        instruction = instruction_for(commit.message, old, new, code, tests)
        return Mined(instruction, says_too_little(commit.message), hidden)

    def _nearby(self, commit: Commit, code: list[str], new: Files) -> list[str]:
        """For a commit with no test of its own: those that may have been written ahead of it."""
        earlier = holding_tests(self.grader.checkout.changed(commit.parents[0]), new)
        if not (files := sorted({*earlier, *named_for(code, new)})):
            raise PassedOver("It changes no test.")
        return files

    async def _try(
        self, tree: Tree, difference: Difference, hidden: HiddenTests, files: list[str], new: Files
    ) -> None:
        only = selection_of(files, new)
        async with self.grader.trials(tree, difference, hidden.check, self.timeout) as trials:
            before = await trials.again(OLD_CODE, "", only)
            if before.passed and not before.having(Status.FAILED):
                raise PassedOver("No test fails before it: its tests pass on the old code too.")
            after = await trials.again(NEW, "", only)
        if any(before.status(test) is Status.FAILED for test in after.having(Status.PASSED)):
            return
        if after.passed and not (after.runners or before.passed):
            return
        if after.exit_code is None:
            raise PassedOver("Its tests ran out of time. --check-timeout gives them more.")
        raise PassedOver(f"No test that fails before it passes after. {_complaint(after)}".strip())

    async def _confirmed(self, hidden: HiddenTests) -> HiddenTests:
        """Grades the commit as a rollout would be, which also repeats the tests that differ."""
        judgment = await self.grader.judge(hidden, hidden.commit)
        tests, report = judgment.tests, judgment.report
        if refuting := [one for one in judgment.findings if one.effect == "refutes"]:
            raise PassedOver(f"`verify` refutes it. {place(refuting[0])}{refuting[0].detail}")
        fixed = [hidden.check if test == judgment.check else test for test in tests.fixed]
        if not (fixed := [one for one in fixed if report and passes(report, one, hidden.check)]):
            why = f"{tests.flaky[0]} is flaky." if tests.flaky else judgment.reason
            raise PassedOver(f"No test steadily fails before it and passes after. {why}")
        doubts = (one.kind for one in judgment.findings if one.effect == "doubts")
        excused = sorted({*tests.broken, *tests.lost, *tests.flaky, *doubts})
        return replace(hidden, tests=fixed, excused=excused)


async def find_check(grader: Grader) -> Check:
    """The check that HEAD's files imply."""
    head = grader.checkout.files("HEAD")
    async with grader.tree() as tree:
        found = discover_check(await to_the_end(partial(_difference, tree, head, head)))
    inner = sorted({path.parent for path in map(Path, head) if path.name in _MANIFESTS} - {Path()})
    if found and set(inner).isdisjoint(Path(found.source).parents):
        return found
    if inner:
        named = one_line(", ".join(map(str, inner)), 300)
        raise UsageError(
            f"This repository holds projects in folders of their own: {named}. Name one with "
            "--project, or give the command that runs the tests from its top with --check."
        )
    raise UsageError("No tests were found. Name the command that runs them with --check.")


def _difference(tree: Tree, old: Files, new: Files) -> Difference:
    base = tree.base(old)
    tree.become(new)
    try:
        return base.difference()
    except TooLarge as error:
        raise UsageError(f"{error} Mine a part of it, with --project.") from error


def _with_new_tests(roles: Roles, old: Files, new: Files) -> list[str]:
    """The files of Rust code whose own tests have changed."""
    both = (one for one in roles.having(Role.CODE) if one in old and one in new)
    return [
        name
        for name in both
        if name.endswith(".rs")
        and with_tests_of(old[name].content, new[name].content) != old[name].content
    ]


def _complaint(report: Report) -> str:
    """Raises `UsageError` if the check's program is missing, as it then is for every commit."""
    last = one_line(" ".join(report.output.splitlines()[-4:-1]), 300)
    is_missing = "command not found" in last or last.endswith(": No module named pytest")
    if not report.runners and is_missing and report.exit_code in (1, *CANNOT_START):
        raise UsageError(f"The check cannot start: {last}. Install it, or correct --check.")
    if failed := report.having(Status.FAILED):
        message = report.tests[failed[0]].message
        *_, gist = message[-300:], *_EXCEPTION.findall(message)
        return f"{failed[0]}: {one_line(gist, 300)}"
    return "" if report.passed else last
