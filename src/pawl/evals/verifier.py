"""Verifying a rollout. The verifier's files come into being only when the agent has gone."""

import re
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.agent.check import named_programs
from pawl.core.errors import PawlError, ToolError
from pawl.core.filesystem import remove_tree
from pawl.core.secrets import Secrets
from pawl.core.text import clip
from pawl.core.threads import in_thread
from pawl.core.usage import Usage
from pawl.evals.answers import abstains, final_answer, holds, is_exactly, mentions
from pawl.evals.contents import Contents
from pawl.evals.judging import Grade, Judge
from pawl.evals.suite import EvalTask, Verifier
from pawl.sandbox.shell import CANNOT_START, Outcome
from pawl.sandbox.state_folder import state_folder
from pawl.tools.environment import Access, ToolEnvironment

if TYPE_CHECKING:
    from pawl.evals.mining.grading import Grader

_FOLDER = "pawl-verifiers"
_OUTPUT_BYTES = 4000
_NO_RUNNER = re.compile(r"(?m)python[\d.]*: No module named pytest$")
#: A shell's complaint of a file in the rollout's folder, which it may be the task to make.
_OWN_FILE = re.compile(
    r"(?m)(?:: |open )(?!\S*(?:venv|node_modules)/)(?:[\w.-]+/\S+|[\w-]+\.sh): "
    r"(?:No such file|not found|Permission denied)"
)


@dataclass(frozen=True)
class Verifiers:
    """The grader of rollouts, which applies each task's own verifiers."""

    store: Path
    secrets: Secrets
    access: Access
    judge: Judge | None
    #: For the tasks that were mined.
    grader: "Grader | None" = None

    def identity(self, task: EvalTask) -> str:
        """Two scores can be compared only if this is the same."""
        by_model = f" {self.judge.identity}" if task.has_judge and self.judge else ""
        return task.verifier_digest + by_model

    async def verify(self, task: EvalTask, folder: Path, answer: str, diff: str = "") -> Grade:
        """A pass if every verifier gives one. A judge is asked last, if it still counts."""
        grades: list[Grade] = []
        for verifier, files in sorted(task.verifiers, key=lambda one: bool(one[0].judge)):
            try:
                grade = await self._apply(task, verifier, files, folder, answer, diff)
            except (PawlError, ToolError, OSError) as error:
                grade = Grade("unjudged", f"The verifier could not run: {error}")
            if grade.outcome == "wrong" and not verifier.judge and abstains(answer):
                grade = replace(grade, outcome="abstained")
            grades.append(grade)
            if grade.outcome in ("wrong", "abstained"):
                break
        deciding = next((one for one in grades[::-1] if one.outcome != "passed"), grades[-1])
        return replace(deciding, usage=sum((one.usage for one in grades), Usage()))

    async def fault(self, task: EvalTask) -> str | None:
        """What is wrong with a task: it must fail untouched, and pass with its solution."""
        if not (task.solution or task.commit):
            return "It has no solution."
        for solved in (False, True):
            async with self._fresh(task, solved=solved) as (folder, made):
                if made and made.exit_code != 0:
                    return f"Its solution fails to run: {made}"
                answer = task.solution.answer if solved and task.solution else ""
                grade = await self.verify(task, folder, answer)
            if grade.outcome == "unjudged" or (grade.outcome == "passed") != solved:
                how = "With its solution" if solved else "Untouched"
                return f"{how}, the outcome is {grade.outcome}. {grade.detail}"
        return None

    async def _apply(
        self,
        task: EvalTask,
        verifier: Verifier,
        files: Contents,
        folder: Path,
        answer: str,
        diff: str,
    ) -> Grade:
        if verifier.judge:
            if not self.judge:
                return Grade("unjudged", "There is no judge. Name one with --judge.")
            shown = f"{answer}\n\nIts changes:\n{diff}" if diff else answer
            return await in_thread(
                partial(self.judge.grade, task.instruction, verifier.judge, shown)
            )
        if verifier.check:
            from pawl.evals.mining.grading import HiddenTests

            assert self.grader
            asked = verifier.check, verifier.hidden, verifier.tests, verifier.excused
            hidden = HiddenTests(task.commit or "", *asked, verifier.timeout)
            return await self.grader.grade(hidden, folder)
        if verifier.command:
            outcome = await self._run(task, verifier, files, folder, answer)
            if _did_not_start(outcome) and not await self._can_start(
                task, verifier, files, outcome
            ):
                return Grade("unjudged", f"The verifier could not run: {outcome}")
            return Grade("passed" if outcome.exit_code == 0 else "wrong", str(outcome))
        broken = next(_broken_rules(verifier, answer), "")
        return Grade("wrong" if broken else "passed", f"{broken} {clip(answer, 500)}".strip())

    async def _can_start(
        self, task: EvalTask, verifier: Verifier, files: Contents, seen: Outcome
    ) -> bool:
        """Whether it is the rollout's own doing that its verifier did not start."""
        if not task.solution and _OWN_FILE.search(seen.output):
            return True
        async with self._fresh(task, solved=bool(task.solution)) as (folder, _):
            return not _did_not_start(await self._run(task, verifier, files, folder, ""))

    @asynccontextmanager
    async def _fresh(
        self, task: EvalTask, *, solved: bool
    ) -> AsyncIterator[tuple[Path, Outcome | None]]:
        """A task's folder, untouched or solved, and how the solution's command ended."""
        top, made = Path(tempfile.mkdtemp(dir=state_folder(_FOLDER, self.store))).resolve(), None
        folder, start, solution = top / "task", task.start, task.solution if solved else None
        try:
            if not isinstance(start, Contents):
                bare = not any(verifier.command for verifier, _ in task.verifiers)
                await in_thread(partial(start.write_side, folder, solved=solved, bare=bare))
            else:
                await in_thread(partial(start.write, folder, solution.files if solution else {}))
            if solution and solution.command:
                verifier, files = task.verifiers[0]
                solving = verifier.model_copy(update={"command": solution.command})
                made = await self._run(task, solving, files, folder, "")
            yield folder, made
        finally:
            remove_tree(top)

    async def _run(
        self, task: EvalTask, verifier: Verifier, files: Contents, folder: Path, answer: str
    ) -> Outcome:
        command = verifier.command or ""
        with tempfile.TemporaryDirectory(dir=state_folder(_FOLDER, self.store)) as name:
            own = Path(name).resolve()
            given = own / "given"
            await in_thread(partial(files.write, given / "verifier"))
            (given / "answer").write_text(answer, encoding="utf-8")
            variables = {"PAWL_VERIFIER": f"{given}/verifier", "PAWL_ANSWER": f"{given}/answer"}
            access = replace(
                self.access,
                read_only=False,
                heed_git=False,
                readable=(*self.access.readable, given),
                programs=named_programs(command),
                environment=task.start.environment(folder) | variables,
            )
            with closing(
                ToolEnvironment(folder, self.store, own, self.secrets, access)
            ) as tool_env:
                timeout = verifier.timeout
                return await tool_env.shell.run(command, timeout=timeout, limit=_OUTPUT_BYTES)


def _did_not_start(outcome: Outcome) -> bool:
    has_no_runner = outcome.exit_code == 1 and _NO_RUNNER.search(outcome.output)
    return outcome.exit_code in CANNOT_START or bool(has_no_runner)


def _broken_rules(rules: Verifier, answer: str) -> Iterator[str]:
    accepted = [*(rules.match or ()), *rules.all_of]
    if rules.abstain and not abstains(answer):
        yield "It does not say that it cannot tell."
    if rules.match and not any(holds(answer, one, accepted) for one in rules.match):
        yield f"Its answer is not {' or '.join(rules.match)}."
    if rules.exact and not any(is_exactly(answer, one) for one in rules.exact):
        yield f"Its answer is not exactly {' or '.join(rules.exact)}."
    for one in rules.all_of:
        if not holds(answer, one, accepted):
            yield f"Its answer lacks {one}."
    for one in rules.regex:
        if not re.search(one, final_answer(answer)):
            yield f"Its answer does not match {one}."
    for one in rules.must_not:
        if mentions(answer, one):
            yield f"It says {one}."
    if rules.must_not and not answer.strip():
        yield "It gave no answer."
