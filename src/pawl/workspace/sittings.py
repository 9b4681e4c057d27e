"""Wiring up one sitting of an agent: a run that the user started, or a part of another."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.agent.check import named_programs
from pawl.agent.files import RunFiles
from pawl.agent.folder import RunFolder
from pawl.agent.history import History
from pawl.agent.journal import Journal
from pawl.agent.log import RunLog
from pawl.agent.run import Extras, Run
from pawl.agent.spec import AgentSpec
from pawl.agent.task import Task
from pawl.config.rights import rights_for
from pawl.config.routes import routes_for
from pawl.config.settings import Settings
from pawl.core.budget import Budget
from pawl.core.context import RunContext
from pawl.core.errors import ToolError
from pawl.core.events import Emit, Event, RunFinished
from pawl.core.messages import Json
from pawl.core.project import Repository, find_repository
from pawl.core.secrets import Secrets
from pawl.crew import delegate
from pawl.crew.seats import Seat
from pawl.db.database import Database
from pawl.models.roles import MAIN, SUMMARY, Models
from pawl.sandbox.listing import walk_files
from pawl.tools.middleware import Approval, Approver
from pawl.tools.workbench import Workbench

if TYPE_CHECKING:
    from pawl.crew.site import Site
    from pawl.telemetry.tracing import Tracing

DEFAULT_LANES = 4


@dataclass(frozen=True)
class Sitting:
    instruction: str
    settings: Settings
    project: Path
    extras: Extras
    listener: Emit
    #: The folder of the run that goes on, already locked.
    resumed: RunFolder | None = None
    #: The guarded version that it counts for.
    version: str | None = None
    #: For a run that is part of another.
    spec: AgentSpec | None = None
    seat: Seat | None = None
    #: The folder of a new run whose id has been given out, already locked.
    prepared: RunFolder | None = None


@dataclass(frozen=True)
class Agents:
    """Runs a tenant's agents. `with_memory` adds its memory to a run."""

    database: Database
    tenant: str
    with_memory: Callable[[Extras, Settings], Extras]
    tracing: "Callable[[], Tracing | None]" = lambda: None

    def traced(self, listener: Emit, parent: str | None = None) -> Emit:
        """The same listener, with OpenTelemetry beside it if that is on."""
        if not (tracing := self.tracing()):
            return listener
        spans = tracing.listener(parent)

        def both(event: Event) -> None:
            spans(event)
            listener(event)

        return both

    async def run_part(
        self, spec: AgentSpec, seat: Seat, listener: Emit, parent: Sitting | None = None
    ) -> RunFinished:
        """A child has its parent's middleware and approver, but not its own tools."""
        extras = Extras(only=spec.tools)
        if parent:
            own = parent.extras
            extras = replace(extras, middleware=own.middleware, approve=own.approve)
            if parent.spec:
                spec = replace(spec, hidden=parent.spec.hidden, credentials=parent.spec.credentials)
        settings, project = Settings.model_validate(spec.settings), Path(spec.folder)
        with ExitStack() as stack:
            runs = RunLog(self.database, self.tenant, project)
            resumed = stack.enter_context(runs.folder(spec.resume)) if spec.resume else None
            return await self.sit(
                Sitting(
                    spec.instruction, settings, project, extras, listener, resumed, None, spec, seat
                )
            )

    async def sit(self, sitting: Sitting) -> RunFinished:
        settings, spec, resumed = sitting.settings, sitting.spec, sitting.resumed
        runs = RunLog(
            self.database, self.tenant, sitting.project, parent=spec.parent if spec else None
        )
        seat = sitting.seat or Seat(asyncio.Semaphore(settings.max_parallel_lanes or DEFAULT_LANES))
        routes = routes_for(settings, MAIN, SUMMARY)
        models = Models(routes)
        rights = rights_for(settings, sitting.project, can_ask=sitting.extras.approve is not None)
        limits = settings.max_steps, settings.max_tokens, settings.max_cost, settings.max_time
        budget = Budget(*limits, parent=seat.budget)
        context = RunContext(self.tenant, rights.granted, rights.on_approval, budget)
        credentials = spec.credentials if spec else None
        lent = {name: os.environ.get(own, "") for name, own in (credentials or {}).items()}
        secrets = Secrets(
            [*lent.values(), *(one.key for chain in routes.values() for one in chain)]
        )
        # A server's client cannot open a path of the host's by naming it in a check.
        programs = named_programs(settings.check) if credentials is None else ()
        access = replace(rights.access, programs=programs)
        extras = replace(sitting.extras, warnings=[*sitting.extras.warnings, *rights.warnings])
        if spec:
            hidden = tuple(map(Path, spec.hidden))
            access = replace(
                access,
                environment=spec.environment | lent,
                hidden=hidden,
                inherits=credentials is None,
                guest=spec.guest,
            )
            extras = replace(extras, approve=extras.approve and _in_turn(extras.approve, seat))
        if settings.memory.policy().enabled:
            extras = self.with_memory(extras, settings)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(models.close)
            folder = resumed or sitting.prepared or stack.enter_context(runs.folder())
            listener = self.traced(sitting.listener, spec.parent if spec else None)
            journal = Journal(folder.run_id, runs, History(budget), secrets, listener)
            journal.seq = runs.length(folder.run_id) if sitting.prepared else 0
            if not resumed:
                stack.callback(_remove_if_never_begun, folder, journal)
            bench = Workbench(sitting.project, self.database.folder, folder.path, secrets, access)
            stack.callback(bench.close)
            taken = {tool.name for tool in extras.tools}
            if forged := {name: one for name, one in settings.forged.items() if name not in taken}:
                from pawl.tools.forged import ForgedTools

                made = stack.enter_context(
                    closing(ForgedTools(bench, self.database.folder, secrets))
                )
                tools, warnings = made.offer(forged)
                extras = replace(
                    extras, tools=[*tools, *extras.tools], warnings=[*extras.warnings, *warnings]
                )
            if seat.depth < settings.max_depth and delegate.NAME not in taken:
                site = partial(
                    self._site,
                    replace(sitting, seat=seat),
                    journal,
                    bench,
                    secrets,
                    find_repository(sitting.project),
                )
                tool = delegate.delegate_tool(partial(_hand_over, site))
                extras = replace(extras, tools=[tool, *extras.tools])
            outputs = bool(sitting.prepared or runs.files.location)
            keep = partial(
                _keep_files, runs.files, folder.run_id, bench, settings.artifacts, outputs
            )
            extras = replace(extras, at_end=keep if outputs or settings.artifacts else None)
            run = Run(_task(sitting), context, journal, models, bench, folder.path, extras)
            stored = settings.model_dump(mode="json")
            if resumed:
                new_check = settings.check != runs.settings(folder.run_id)["check"]
                await run.resume(stored, new_check=new_check)
            else:
                await run.begin(stored)
            return await run.finish()

    def _site(
        self,
        sitting: Sitting,
        journal: Journal,
        bench: Workbench,
        secrets: Secrets,
        repository: Repository | None,
    ) -> "Site":
        """What a run's children inherit. What it cannot change, they cannot change for it."""
        from pawl.crew.site import Halt, Options, Site

        if find_repository(sitting.project) != repository:
            # Its config and its pointers would be the agent's, and pawl follows those unconfined.
            raise ToolError("The git repository is not the one that this run began in.")
        assert sitting.seat
        project, only = sitting.project, sitting.extras.only
        guarded = [path for path in bench.territory.guarded if path.is_relative_to(project)]
        protect = (
            *sitting.settings.protect,
            *(f"/{path.relative_to(project)}" for path in guarded if ".git" not in path.parts),
        )
        return Site(
            run_id=journal.run_id,
            project=project,
            store=self.database.folder,
            records=bench.territory.output / "lanes",
            source=None,
            settings=sitting.settings.model_copy(update={"check": None, "protect": protect}),
            options=Options(),
            secrets=secrets,
            access=bench.access,
            budget=journal.history.budget,
            seat=sitting.seat,
            tools=None if only is None else list(only),
            run_agent=partial(self.run_part, parent=sitting),
            emit=journal.emit,
            halt=Halt(),
        )


async def _hand_over(site: Callable[[], "Site"], children: list[delegate.Child]) -> list[Json]:
    from pawl.crew.delegation import hand_over  # Most runs never need it.

    return await hand_over(children, site())


def _in_turn(approve: Approver, seat: Seat) -> Approver:
    async def ask(approval: Approval) -> bool:
        async with seat.asking():
            answer = approve(approval)
            return await answer if isinstance(answer, Awaitable) else answer

    return ask


def _keep_files(
    files: RunFiles, run_id: str, bench: Workbench, artifacts: Sequence[str], outputs: bool
) -> None:
    """They are read as the agent's tools would, so a link leads to no file of the host's."""
    project, output = bench.territory.project, bench.territory.output
    named = {f"output/{path.name}": str(path) for path in output.glob("*.txt") if outputs}
    for artifact in artifacts:
        within = (
            walk_files(project / artifact, bench.territory)
            if (project / artifact).is_dir()
            else [""]
        )
        named |= {(name := os.path.normpath(f"{artifact}/{inner}")): name for inner in within}
    for name, path in named.items():
        with suppress(ToolError), bench.boundary.reading(path) as content:
            files.keep(run_id, name, content)


def _remove_if_never_begun(folder: RunFolder, journal: Journal) -> None:
    if not journal.seq:
        folder.remove()


def _task(sitting: Sitting) -> Task:
    settings = sitting.settings
    return Task(
        sitting.instruction,
        settings.strategy,
        settings.check,
        settings.check_timeout,
        settings.artifacts,
        settings.protect,
        settings.context_limit,
        settings.prompt,
        sitting.version,
        tuple(lesson.text for lesson in settings.lessons),
        settings.conversation,
    )
