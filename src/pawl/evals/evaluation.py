"""Running a suite: a fresh copy for each rollout, its prediction saved, and only then its grade."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pawl.agent.spec import AgentSpec
from pawl.config.settings import Settings
from pawl.core.budget import Budget
from pawl.core.errors import UsageError
from pawl.core.events import Emit, Event, RunFinished, ToolFinished
from pawl.core.filesystem import remove_tree
from pawl.core.lane_events import LaneSpent, spent_by
from pawl.core.status import Status, Stop
from pawl.core.threads import in_thread
from pawl.evals.events import EvalFinished, Judged, Predicted
from pawl.evals.judging import Grade
from pawl.evals.state import EvalState, Key
from pawl.evals.suite import EvalTask, Suite
from pawl.evals.verifier import Verifiers
from pawl.runs.recorder import Recorder

RunAgent = Callable[[AgentSpec, Budget, Emit], Awaitable[RunFinished]]

_PARALLEL = 4
_ROLLOUT_SECONDS = 1800
#: A run that ends so says nothing of the agent, and has no prediction.
_NO_PREDICTION = ("model_error", "max_tokens", "max_cost")
#: This many model errors in a row mean that the model is down.
_MAX_ERRORS = 4


@dataclass
class Evaluation:
    """An eval in progress. It runs and grades the rollouts that are still missing."""

    suite: Suite
    eval_state: EvalState
    recorder: Recorder
    settings: Settings
    verifiers: Verifiers
    run_agent: RunAgent
    #: Where the rollouts' folders stand, each until it has a grade.
    folders: Path
    #: What no rollout may see.
    hidden: list[Path]
    only_judge: bool = False
    _stop: Stop | None = None
    _errors: int = 0

    async def finish(self) -> EvalFinished:
        """However the eval ends, the last event says so."""
        tasks = {task.id: task for task in self.suite.tasks}
        keys = self.eval_state.keys()
        waiting = enumerate(keys)

        async def work() -> None:
            for number, key in waiting:
                await self._predict_and_grade(tasks[key[0]], key, self.folders / str(number))

        lanes = self.settings.max_parallel_lanes or _PARALLEL
        workers = [asyncio.create_task(work()) for _ in range(min(lanes, len(keys)))]
        try:
            await asyncio.gather(*workers)
        except BaseException:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
            self._end(Stop("interrupted", "The eval was interrupted.", Status.CANCELLED))
            raise
        unfinished = len(self.eval_state.predictions) < len(keys)
        return self._end(
            self._stop or (Stop("not_run", "Some rollouts were not made.") if unfinished else None)
        )

    def _end(self, stop: Stop | None) -> EvalFinished:
        with suppress(OSError):
            self.folders.rmdir()
        return self.recorder.record(self.eval_state.ending(stop))

    async def _predict_and_grade(self, task: EvalTask, key: Key, folder: Path) -> None:
        by, grade = self.verifiers.identity(task), self.eval_state.grades.get(key)
        if grade and grade.outcome != "unjudged" and grade.by == by:
            return
        made = self.eval_state.predictions.get(key)
        try:
            if not made or (task.needs_folder and not folder.is_dir()):
                if self.only_judge and made:
                    raise Stop("verifier_changed", f"The verifier of {task.id} has changed.")
                if self.only_judge or self._errors >= _MAX_ERRORS:
                    return
                made = await self._predict(task, key, folder)
            if task.has_judge:
                self.eval_state.budget.check_spend()
        except Stop as stop:
            self._stop = stop
            return
        found = await self._grade(task, folder, made)
        if found.usage.total_tokens:
            self.recorder.emit(LaneSpent(lane=task.id, usage=found.usage))
        if found.outcome == "unjudged" and grade and grade.outcome != "unjudged":
            self._stop = Stop("judge_failed", f"{task.id} keeps its old grade: {found.detail}")
            return
        judged = Judged(
            task=task.id, repeat=key[1], outcome=found.outcome, detail=found.detail, by=by
        )
        self.recorder.emit(replace(judged, partial=found.partial))
        if found.outcome != "unjudged" or not task.needs_folder:
            await in_thread(partial(remove_tree, folder))

    async def _grade(self, task: EvalTask, folder: Path, made: Predicted) -> Grade:
        if made.stop_reason == "protected_changed":
            return Grade("wrong", "It changed a protected path.")
        if made.verdict == "refuted":
            return Grade("wrong", f"Its change was refuted. See `pawl runs show {made.agent_run}`.")
        found = await self.verifiers.verify(task, folder, made.answer, made.diff)
        if found.outcome == "wrong" and made.stop_reason in ("agent_failed", "command_not_found"):
            return replace(found, detail=f"{made.detail}\n{found.detail}")
        return found

    async def _predict(self, task: EvalTask, key: Key, folder: Path) -> Predicted:
        self.eval_state.budget.check_spend()
        remove_tree(folder)
        try:
            await in_thread(partial(task.start.write, folder, self.eval_state.started.overlay))
        except OSError as error:
            raise UsageError(f"The folder of the task {task.id} cannot be made: {error}") from error
        used: set[str] = set()

        def hear(event: Event) -> None:
            if usage := spent_by(event):
                self.recorder.emit(LaneSpent(lane=task.id, usage=usage))
            elif isinstance(event, ToolFinished) and not event.is_error:
                used.add(event.name)

        spec, began = self._spec(task, folder), time.monotonic()
        run = await self.run_agent(spec, self.eval_state.budget, hear)
        # An agent's program fails when its model does. A command's failure is its result,
        # once it has started.
        has_crashed = run.stop_reason == "agent_failed" and bool(self.settings.agent)
        has_crashed |= run.stop_reason == "command_not_found" and not run.diff
        self._errors = self._errors + 1 if has_crashed or run.stop_reason == "model_error" else 0
        if has_crashed or run.stop_reason in _NO_PREDICTION:
            remove_tree(folder)
            raise Stop(run.stop_reason, f"{task.id}: {run.detail}")
        return self.recorder.record(
            Predicted(
                task=task.id,
                repeat=key[1],
                status=run.status,
                stop_reason=run.stop_reason,
                detail=run.detail,
                answer=run.answer,
                diff=run.diff,
                steps=run.steps,
                tools=sorted(used),
                agent_run=run.run_id,
                verdict=run.verdict,
                tokens=run.usage.total_tokens or None,
                cost_usd=run.usage.cost_usd,
                seconds=round(time.monotonic() - began, 3),
            )
        )

    def _spec(self, task: EvalTask, folder: Path) -> AgentSpec:
        """It has no memory, by which one rollout could tell the next."""
        own = {
            "check": None,
            "project_check": None,
            "require_verified": False,
            "artifacts": [],
            "protect": task.protect,
            "memory": {"enabled": False},
            "max_time": self.settings.max_time or _ROLLOUT_SECONDS,
        }
        return AgentSpec(
            task.instruction,
            str(folder),
            self.settings.model_dump(mode="json") | own,
            self.recorder.run_id,
            environment=task.start.environment(folder),
            hidden=list(map(str, self.hidden)),
        )
