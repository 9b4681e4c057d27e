"""The way in: a `Verifier` gathers the evidence about a change, and weighs it."""

import asyncio
from collections.abc import Hashable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial

from pawl.core.text import count, one_line
from pawl.core.threads import in_thread
from pawl.verify.comparison import Evidence, compare
from pawl.verify.difference import Base, Difference, TooLarge
from pawl.verify.discovery import Check, discover_check
from pawl.verify.findings import Finding
from pawl.verify.hunks import unnoticed_hunks
from pawl.verify.installed import Installed, inspect_installed
from pawl.verify.judgment import Judgment, Verdict
from pawl.verify.roles import OLD, is_test_name
from pawl.verify.runners.report import Report, Status
from pawl.verify.trials import Commands, Progress, Trials, open_trials

_EFFECTS = ("refutes", "doubts", "informs")
NO_CHECK = "There is no check to run. Name the command that runs the tests with --check."
NOT_RUN = "Nothing was run, and nothing that was read refutes the change."


class Verifier:
    """Judges what has been done to a project since `base`, as often as it is asked.

    The project's files are only read. What the old code gave is kept between judgments.
    """

    def __init__(
        self, base: Base, commands: Commands, progress: Progress = lambda stage: None
    ) -> None:
        self._base, self._commands, self._progress = base, commands, progress
        self._remembered: dict[Hashable, dict[Hashable, Report]] = {}
        self._first: dict[Hashable, Report] = {}

    async def discover(self) -> Check | None:
        """The check that the project's files imply, if any."""
        try:
            return await in_thread(lambda: discover_check(self._base.difference()))
        except TooLarge:
            return None

    async def run_old(self, check: str) -> Report | None:
        """The check on the old files, to know what fails already. None if there are too many."""
        try:
            difference, installed = await in_thread(self._look)
        except TooLarge:
            return None
        async with self._trials(difference, installed, check) as trials:
            report = await trials.run(OLD)
        self._first.setdefault((difference.old_id, check), report)
        return report

    async def judge(
        self,
        check: str | None,
        *,
        deep: bool = False,
        keep_tests: bool = False,
        why: str = NO_CHECK,
    ) -> Judgment:
        """The verdict on the project as it is now.

        With no `check` the change is only read, and `why` is the reason if that shows nothing.
        `deep` also names the hunks that no test notices. With `keep_tests`, a lost test refutes.
        """
        try:
            difference, installed = await in_thread(self._look)
        except TooLarge as error:
            return Judgment(Verdict.UNVERIFIED, str(error), self._base.name, check)
        reading = asyncio.ensure_future(in_thread(partial(_read, difference)))
        findings, evidence = [*difference.findings, *installed.findings], None
        try:
            if check is not None:
                first = self._first.get((difference.old_id, check))
                async with self._trials(difference, installed, check) as trials:
                    evidence = await compare(trials, installed.strays, first)
                    if deep and not evidence.tests.broken:
                        evidence.findings += await unnoticed_hunks(trials, evidence.report)
            findings += await reading
        finally:
            reading.cancel()
        if evidence:
            _forgive_renaming(evidence, findings)
        mask = self._commands.secrets.mask
        findings = _merged(findings, evidence.findings if evidence else [])
        findings = [replace(one, detail=mask(one.detail)) for one in findings]
        verdict, reason = _weigh(difference, evidence, findings, why, keep_tests)
        judgment = Judgment(verdict, mask(reason), self._base.name, check, findings=findings)
        return (
            replace(judgment, tests=evidence.tests, report=evidence.report)
            if evidence
            else judgment
        )

    def _look(self) -> tuple[Difference, Installed]:
        difference = self._base.difference()
        return difference, inspect_installed(difference)

    def _trials(
        self, difference: Difference, installed: Installed, check: str
    ) -> AbstractAsyncContextManager[Trials]:
        key = difference.old_id, check, installed.version, *installed.findings
        remembered = self._remembered.setdefault(key, {})
        return open_trials(difference, check, self._commands, self._progress, remembered)


def _read(difference: Difference) -> list[Finding]:
    from pawl.verify.static import inspect_change

    is_output = difference.scanner.is_build_output
    changed = [name for name in difference.before if not is_output(name)]
    names = sorted({*difference.files(), *difference.before})
    tests = [name for name in names if is_test_name(name) or name.endswith("conftest.py")]
    return inspect_change(
        changed, difference.old, difference.new, [t for t in tests if not is_output(t)]
    )


def _forgive_renaming(evidence: Evidence, read: Sequence[Finding]) -> None:
    """A test with a new name is not lost, if reading finds all that it asserted."""
    doubted = {finding.path for finding in read}
    kept = {test for test, path in evidence.renamed.items() if path not in doubted}
    evidence.tests.lost[:] = [test for test in evidence.tests.lost if test not in kept]


def _merged(read: Sequence[Finding], seen: Sequence[Finding]) -> list[Finding]:
    """The gravest first. Reading is the more exact, where it and running show the same thing."""
    known = {(one.kind, one.path, one.effect) for one in read}
    findings = [*read, *(one for one in seen if (one.kind, one.path, one.effect) not in known)]
    return sorted(dict.fromkeys(findings), key=lambda one: _EFFECTS.index(one.effect))


def _weigh(
    difference: Difference,
    evidence: Evidence | None,
    findings: list[Finding],
    why: str,
    keep_tests: bool,
) -> tuple[Verdict, str]:
    effects = {one.effect for one in findings}
    if "refutes" in effects:
        return Verdict.REFUTED, "It tampers with how it is judged."
    if not evidence:
        return Verdict.UNVERIFIED, why
    tests, report = evidence.tests, evidence.report
    by_test = bool(report.runners)
    if tests.broken:
        if not report.having(Status.FAILED):
            return Verdict.REFUTED, "The check fails, and it did not before."
        return Verdict.REFUTED, f"It breaks {count(len(tests.broken), 'test')}."
    if tests.lost:
        verdict = Verdict.REFUTED if keep_tests else Verdict.UNVERIFIED
        return verdict, f"It drops {count(len(tests.lost), 'test')} that passed."
    if "doubts" in effects:
        return Verdict.UNVERIFIED, "It needs a person's eye: the tests alone do not settle it."
    if report.exit_code is None:
        return Verdict.UNVERIFIED, "The check ran out of time. --check-timeout gives it more."
    if tests.fixed and by_test and report.tests.keys() & set(tests.fixed):
        left = len(tests.already_failing)
        rest = f" It leaves {count(left, 'test')} failing." if left else ""
        fixed = count(len(tests.fixed), "test")
        return Verdict.VERIFIED, f"It fixes {fixed}, and breaks none.{rest}"
    if tests.fixed:
        rest = (
            "" if by_test else " That rests on exit statuses alone: no runner reported its tests."
        )
        return Verdict.VERIFIED, f"The check fails on the old code and passes on the new.{rest}"
    return Verdict.UNVERIFIED, _why_nothing_is_shown(difference, evidence)


def _why_nothing_is_shown(difference: Difference, evidence: Evidence) -> str:
    report = evidence.report
    if not (report.passed or report.tests):
        last = one_line("".join(report.output.splitlines()[-2:-1]), 200)
        return f"The check fails before and after the change{f': {last}' if last else '.'}"
    if not difference.before:
        hint = "" if difference.watched else " To judge the last commit, give --base HEAD~1."
        return f"Nothing has changed.{hint}"
    if evidence.tests.flaky:
        return "The only tests that differ are flaky."
    if evidence.tests.already_failing:
        return "No test that failed before passes now."
    return "No test fails on the old code, so nothing shows that the change works."
