"""Wiring up a tenant's evals."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from pawl.agent.origin import Origin
from pawl.agent.spec import AgentSpec
from pawl.config.rights import rights_for
from pawl.config.routes import pinned, route, routes_for, secrets_of
from pawl.config.settings import Settings
from pawl.config.sources import Resolved, overridden
from pawl.core.budget import Budget
from pawl.core.errors import UsageError
from pawl.core.events import Emit, Event, RunFinished, Warned
from pawl.core.filesystem import remove_tree
from pawl.core.messages import Json
from pawl.core.project import CONFIG_NAME
from pawl.core.secrets import Secrets
from pawl.core.status import Status, Stop
from pawl.crew.slots import Slot
from pawl.evals.comparison import read_report
from pawl.evals.evaluation import Evaluation
from pawl.evals.events import EvalFinished, EvalResumed, EvalStarted
from pawl.evals.generator import files_of, generator_of
from pawl.evals.judging import JUDGE, Judge
from pawl.evals.quarantine import Quarantine
from pawl.evals.state import EvalState
from pawl.evals.suite import Suite, read_suite
from pawl.evals.verifier import Verifiers
from pawl.models.prices import context_window
from pawl.models.roles import MAIN, SUMMARY
from pawl.runs.log import EVAL, RunLog, RunRecord
from pawl.runs.stored import StoredRun, open_run
from pawl.sandbox.path_policy import caches_folder
from pawl.sandbox.state_folder import state_folder
from pawl.workspace.runner import AgentRunner

_FOLDERS = "pawl-rollouts"
_NO_SANDBOX = "With no sandbox, nothing keeps a rollout from reading the suite and its answers."
#: A rollout has no use for these settings, or is only the safer without them.
_NOT_UNDER_TEST = (
    *("check", "check_timeout", "require_verified", "artifacts", "protect", "memory", "yes"),
    *("sandbox", "allow", "max_parallel_lanes", "lane_timeout", "stall_timeout"),
)
_ONLY_FOR_OWN_AGENT = ("model", "base_url", "models", "forged", "context_limit", "max_depth")


class Evaluations:
    """A tenant's evals. `resolve` makes settings of given options and of stored ones."""

    def __init__(
        self, agents: AgentRunner, project: Path, resolve: Callable[[Json, Json | None], Resolved]
    ) -> None:
        self.log = RunLog(agents.database, agents.tenant, project, EVAL)
        self._agents = agents
        self._project = project
        self._store = agents.database.folder
        self._resolve = resolve

    def read(self, path: Path, quarantine: Path | None = None) -> Suite:
        listed = Quarantine().read(quarantine) if quarantine else Quarantine()
        return read_suite(path, listed, self._store)

    def settings(self, options: Json, stored: Json | None = None) -> Settings:
        """A rollout works in a copy of its own, so nothing there needs approval."""
        return self._resolved(options, stored).settings

    def under_test(self, options: Json, stored: Json | None = None) -> Settings:
        """`settings` for new rollouts. It refuses to leave out what the project's file sets."""
        resolved = self._resolved(options, stored)
        unused = {*_NOT_UNDER_TEST, *overridden(options | {"roles": None})}
        unused |= {*_ONLY_FOR_OWN_AGENT} if resolved.settings.is_external else set()
        if ignored := [key for key in resolved.ignored if key not in unused]:
            raise UsageError(
                f"{self._project / CONFIG_NAME} sets {', '.join(ignored)}, and you have not "
                "trusted it as it now stands, so the eval would not test that. Read it, then run "
                "`pawl trust`, as a job in CI can too. Or give each as a flag."
            )
        return resolved.checked()

    async def run(
        self,
        suite: Suite,
        repeats: int,
        settings: Settings,
        listener: Emit,
        overlay: Mapping[str, str] | None = None,
    ) -> EvalFinished:
        started = EvalStarted(
            instruction=suite.name,
            suite=str(suite.path),
            tasks={task.id: task.digest for task in suite.tasks},
            quarantined=suite.quarantined,
            repeats=repeats,
            generator=generator_of(settings) | files_of(suite, overlay or {}),
            settings=settings.model_dump(mode="json"),
            overlay=dict(overlay or {}),
        )
        with ExitStack() as stack:
            verifiers = self.verifiers(suite, settings, stack)
            stored_run = stack.enter_context(open_run(self.log))
            return await self._start(
                suite, EvalState(started), settings, verifiers, stored_run, started, listener
            )

    async def resume(
        self, run_id: str, settings: Settings, listener: Emit, *, only_judge: bool = False
    ) -> EvalFinished:
        with ExitStack() as stack:
            stored_run = stack.enter_context(open_run(self.log, run_id))
            started = (state := self.eval_state(run_id)).started
            if not generator_of(settings).items() <= started.generator.items() or (
                started.generator.get("effort") and not settings.effort
            ):
                raise UsageError("A resumed eval cannot change its generator. Start a new one.")
            suite = self.read(Path(started.suite))
            suite = replace(suite, tasks=[task for task in suite.tasks if task.id in started.tasks])
            is_same = files_of(suite, {}).get("guidance") == started.generator.get("guidance")
            if {task.id: task.digest for task in suite.tasks} != started.tasks or not (
                is_same or only_judge
            ):
                raise UsageError(f"The tasks of {suite.path} have changed. Start a new eval.")
            verifiers = self.verifiers(suite, settings, stack, generating=not only_judge)
            resumed = EvalResumed(settings=settings.model_dump(mode="json"))
            return await self._start(
                suite, state, settings, verifiers, stored_run, resumed, listener, only_judge
            )

    def verifiers(
        self, suite: Suite, settings: Settings, stack: ExitStack, *, generating: bool = True
    ) -> Verifiers:
        """Whatever cannot work is refused here, before any spend."""
        routes = (
            routes_for(settings, MAIN, SUMMARY) if generating and not settings.is_external else {}
        )
        secrets, judge, grader = Secrets(secrets_of(routes), [self._project]), None, None
        if any(task.has_judge for task in suite.tasks):
            if not settings.chain(JUDGE):
                raise UsageError("This suite needs a judge. Pass --judge, or set roles.judge.")
            name = settings.chain(JUDGE)[0]
            models, own = (
                stack.enter_context(closing(pinned(settings, name))),
                route(settings, name),
            )
            judge = Judge(name, models.complete, own.context_limit or context_window(own))
        access = rights_for(settings, self._project, can_ask=False).access
        if suite.checkout:
            from pawl.evals.mining.grading import Grader
            from pawl.verify.trials import Commands

            grader = Grader(suite.checkout, Commands(access, secrets, self._store), stack)
        return Verifiers(self._store, secrets, access, judge, grader)

    def eval_state(self, run_id: str) -> EvalState:
        events = self.log.events(run_id)
        started = next(events)
        assert isinstance(started, EvalStarted)
        state = EvalState(started)
        for event in events:
            state.apply(event)
        return state

    def report(self, name: str) -> EvalFinished:
        """Takes an eval's id, or a file with what `--json` printed."""
        if Path(name).is_file():
            return read_report(Path(name))
        if Path(name).suffix or "/" in name:
            raise UsageError(f"There is no file {name}. `pawl eval run --json` prints one.")
        return self.stored_report(self.log.find(name))

    def stored_report(self, record: RunRecord) -> EvalFinished:
        """An eval's results so far, if it has not ended."""
        ended = self.log.latest(record.run_id, EvalResumed, EvalFinished)
        if isinstance(ended, EvalFinished):
            return ended
        unfinished = Stop(record.status, f"The eval is {record.status}.", Status.CANCELLED)
        return replace(self.eval_state(record.run_id).ending(unfinished), run_id=record.run_id)

    def delete(self, run_id: str) -> str:
        run_id = self.log.delete(run_id)
        self.clear_away(run_id)
        return run_id

    def clear_away(self, run_id: str) -> None:
        """Removes what an eval that is not running has outside the store."""
        remove_tree(self._folders(run_id))

    def _resolved(self, options: Json, stored: Json | None) -> Resolved:
        for key in ("check", "artifacts", "protect"):
            if key in options:
                raise UsageError(f"A suite's tasks say what must hold. Leave out {key}.")
        return self._resolve(options | {"yes": True}, stored)

    def _is_masked(self, settings: Settings) -> bool:
        if not settings.is_external:
            return True
        from pawl.workspace.external_agents import can_mask

        return can_mask(settings, self._project)

    def _folders(self, run_id: str) -> Path:
        return state_folder(_FOLDERS, self._project, self._store) / run_id

    async def _start(
        self,
        suite: Suite,
        state: EvalState,
        settings: Settings,
        verifiers: Verifiers,
        stored_run: StoredRun,
        opening: Event,
        listener: Emit,
        only_judge: bool = False,
    ) -> EvalFinished:
        folders = self._folders(stored_run.run_id)
        state.budget.max_tokens, state.budget.max_cost = settings.max_tokens, settings.max_cost
        recorder = stored_run.recorder(state.apply, verifiers.secrets, listener)
        recorder.emit(opening)
        if not verifiers.access.sandboxed or not self._is_masked(settings):
            recorder.emit(Warned(message=_NO_SANDBOX))
        # Other rollouts and the verifiers work beside it, and a cache may hold a built solution.
        hidden = [*suite.hidden, self._store, folders.parents[1], caches_folder()]
        return await Evaluation(
            suite, state, recorder, settings, verifiers, self._roll_out, folders, hidden, only_judge
        ).finish()

    async def _roll_out(self, spec: AgentSpec, budget: Budget, listener: Emit) -> RunFinished:
        return await self._agents.run_part(spec, Slot.first(budget=budget), listener, Origin.EVAL)
