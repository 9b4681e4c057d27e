"""A project, its store and a tenant."""

import asyncio
import os
import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pawl.config.guarded import (
    LIBRARIAN,
    OWN_AGENT,
    SEARCH,
    TOOLS,
    VETTING,
    combined,
    may_join_canary,
)
from pawl.config.settings import Settings
from pawl.config.sources import Resolved, checked_options, resolve
from pawl.core import clock
from pawl.core.context import checked_name
from pawl.core.events import Emit, Event, RunFinished
from pawl.core.messages import Json
from pawl.core.project import find_project
from pawl.db.stores import open_database
from pawl.guard.guard import Guard
from pawl.guard.store import GuardStore, agents_with_trace, guarded_agents, is_guarded
from pawl.runs.log import RunLog
from pawl.runs.stored import open_run
from pawl.workspace.local_store import locate_store, shield_from_git
from pawl.workspace.memories import Memories

if TYPE_CHECKING:
    from pawl.agent.run import RunOptions
    from pawl.memory.memory import Memory
    from pawl.telemetry.tracing import Tracing
    from pawl.tools.definition import Tool
    from pawl.tools.middleware import Approver, Middleware
    from pawl.verify.judgment import Judgment
    from pawl.workspace.crews import Crews
    from pawl.workspace.evaluations import Evaluations
    from pawl.workspace.runner import AgentRunner

PathName = str | os.PathLike[str]
T = TypeVar("T")


class Workspace:
    """A project, its store and a tenant: the way in to runs, memory, crews, evals and guards.

    Without `configured`, no pawl.toml and no PAWL_MODEL is read: only the arguments count.
    """

    def __init__(
        self,
        store: PathName | None = None,
        project: PathName | None = None,
        tenant: str | None = None,
        *,
        configured: bool = True,
    ) -> None:
        self.project = find_project(project)
        location = locate_store(self.project, store)
        self.database = open_database(location)
        # A guard that waits for its store holds up its caller's work, so it gives up sooner.
        self._guard_database = open_database(location, patience=5)
        #: The store's folder on this machine.
        self.store = self.database.folder
        shield_from_git(self.store)
        self._configured = configured
        self._tracing = cache(_open_tracing)
        named = (os.environ.get("PAWL_TENANT") or "default") if tenant is None else tenant
        self._bind(named, local=configured)

    def for_tenant(self, tenant: str) -> "Workspace":
        """Another tenant's workspace, on the same connections. It has none of the user's files."""
        other = copy(self)
        other._bind(tenant, local=False)
        return other

    def _bind(self, tenant: str, *, local: bool) -> None:
        self.tenant = checked_name(tenant, "a tenant")
        self.runs = RunLog(self.database, self.tenant, self.project)
        self.memories = Memories(
            self.database, self.tenant, self.project, self.runs, self.guard, local=local
        )
        self._agents: AgentRunner | None = None
        self._settings: dict[str, Settings] = {}
        self._guards: dict[str, Guard] = {}
        self._lock = threading.Lock()

    @property
    def agents(self) -> "AgentRunner":
        """What runs this tenant's agents. Most commands run none, and so never import it."""
        from pawl.workspace.runner import AgentRunner

        with self._lock:
            self._agents = self._agents or AgentRunner(
                self.database, self.tenant, self.memories.add_to, self._tracing, self._configured
            )
        return self._agents

    @property
    def memory(self) -> "Memory":
        return self.memory_with()

    @property
    def crews(self) -> "Crews":
        from pawl.workspace.crews import Crews

        return Crews(self.agents, self.project, self.resolved)

    @property
    def evals(self) -> "Evaluations":
        from pawl.workspace.evaluations import Evaluations

        return Evaluations(self.agents, self.project, self.resolved)

    def memory_with(self, **options: Any) -> "Memory":
        """The memory under other settings than the configured ones."""
        return self.memories.following(partial(self.settings, options))

    def settings(self, options: Json) -> Settings:
        """What is in force, with the guards' baselines. It is kept for as long as those are."""
        guarded = self.guarded(options)
        key = repr((options, guarded))
        if key not in self._settings:
            self._settings[key] = self._resolve(options, None, guarded).settings
        return self._settings[key]

    def guarded(self, options: Json) -> Json:
        """What the guards' baselines set."""
        return self._guarded(options, self.guard(OWN_AGENT).config)

    def forged(self) -> Json:
        """The registered tools that a model wrote, by name."""
        return self.guard(TOOLS).config

    def guard(self, agent_id: str, **options: Any) -> Guard:
        """The options are `rule`, `routing`, `adapter`, `strategy` and `on_decision`."""
        with self._lock:
            if agent_id not in self._guards:
                name = checked_name(agent_id, "an agent")
                store = GuardStore(self._guard_database, self.tenant, name)
                owner = (lambda _: self.memories.settle()) if name == LIBRARIAN else None
                self._guards[name] = Guard(store, VETTING.get(name), owner)
        self._guards[agent_id].configure(**options)
        return self._guards[agent_id]

    def guarded_agents(self) -> list[str]:
        return guarded_agents(self.database, self.tenant)

    def is_guarded(self, agent_id: str) -> bool:
        return is_guarded(self.database, self.tenant, agent_id)

    def agents_with_trace(self, trace_id: str) -> list[str]:
        return agents_with_trace(self.database, self.tenant, trace_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for guard in self._guards.values():
            guard.flush()
        self._guard_database.close()
        self.memories.close()
        self.database.close()
        shield_from_git(self.store)  # The agent may have run `git init`.
        if self._tracing.cache_info().currsize and (tracing := self._tracing()):
            tracing.close()
            self._tracing.cache_clear()

    def run(self, instruction: str | None = None, **options: Any) -> RunFinished:
        """`arun`, for code that is not async. It also works in a notebook."""
        return _finished(self.arun(instruction, **options))

    def verify(self, base: str | None = None, **options: Any) -> "Judgment":
        """`averify`, for code that is not async."""
        return _finished(self.averify(base, **options))

    async def averify(
        self,
        base: str | None = None,
        *,
        static: bool = False,
        deep: bool = False,
        keep_tests: bool = False,
        on_progress: Callable[[str], None] = lambda stage: None,
        **settings: Any,
    ) -> "Judgment":
        """Judges the working tree against the commit `base`, by the tests that `check` runs."""
        from pawl.workspace.verification import verify_project

        in_force = self._resolve(settings).settings
        return await verify_project(
            self.project,
            self.store,
            in_force,
            settings,
            base,
            static=static,
            deep=deep,
            keep_tests=keep_tests,
            on_progress=on_progress,
        )

    async def stream(
        self, instruction: str | None = None, **options: Any
    ) -> AsyncGenerator[Event, None]:
        """`arun`, giving each event as it happens. Closing the stream cancels the run."""
        queue: asyncio.Queue[Event | None] = asyncio.Queue()
        running = asyncio.create_task(self.arun(instruction, on_event=queue.put_nowait, **options))
        running.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while event := await queue.get():
                yield event
            await running
        finally:
            running.cancel()
            await asyncio.wait([running])

    async def arun(
        self,
        instruction: str | None = None,
        *,
        resume: str | None = None,
        attachments: Mapping[str, str] | None = None,
        tools: "Sequence[Tool | Callable[..., Any]]" = (),
        middleware: "Middleware | None" = None,
        approve: "Approver | None" = None,
        on_event: Emit | None = None,
        keep_jobs: bool = False,
        **settings: Any,
    ) -> RunFinished:
        """Works on a task until the run ends, and returns its last event.

        `settings` are those of pawl.toml, such as `model`, `check` and `yes`. A mistake in them
        raises `UsageError` before anything is spent. A run that fails does not raise.
        """
        from pawl.workspace import user_runs

        given = tools, middleware, approve, attachments, keep_jobs
        extras = user_runs.callers_options(*given)
        return await user_runs.work_on(self, instruction, resume, settings, extras, on_event)

    async def take_turn(
        self, run_id: str, message: str, settings: Json, extras: "RunOptions", on_event: Emit
    ) -> RunFinished:
        """One turn of a conversation. The first begins a run with this id."""
        from pawl.workspace.user_runs import start_run

        with open_run(self.runs, run_id, is_new=not self.runs.length(run_id)) as stored_run:
            return await start_run(self, message, settings, extras, on_event, stored_run)

    def choose_version(self, options: Json) -> tuple[str | None, Resolved]:
        """The guarded version that a new run counts for, if any, and the run's settings."""
        guard = self.guard(OWN_AGENT)
        version, baseline = guard.choose(joining=False)
        resolved = self._resolve(options, None, self._guarded(options, baseline))
        if not (version and may_join_canary(resolved.settings, options, guard.versions())):
            return None, resolved
        version, config = guard.choose()
        if config != baseline:
            resolved = self._resolve(options, None, self._guarded(options, config))
        return version, resolved

    def _guarded(self, options: Json, own: Json) -> Json:
        return combined(own, self.guard(SEARCH).config, self.forged(), options)

    def resolved(self, options: Json, stored: Json | None) -> Resolved:
        """With the baselines, for work that joins no canary."""
        return self._resolve(options, stored, self.guarded(options))

    def resolved_again(self, options: Json, stored: Json) -> Resolved:
        """For a run that goes on, and so keeps the version that it began with."""
        return self._resolve(options, stored)

    def _resolve(
        self, options: Json, stored: Json | None = None, guarded: Json | None = None
    ) -> Resolved:
        if self._configured:
            return resolve(self.project, options, stored, guarded)
        return Resolved(Settings.model_validate((stored or {}) | checked_options(options)))


def _finished(work: Coroutine[Any, Any, T]) -> T:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(clock.run, work).result()
    return clock.run(work)


def _open_tracing() -> "Tracing | None":
    wanted = os.environ.get("PAWL_OTEL", "").strip().lower()
    if wanted in ("", "0", "false", "off", "no"):
        return None
    from pawl.telemetry.tracing import Tracing

    return Tracing(content=wanted == "content")


def open(
    store: PathName | None = None, *, project: PathName | None = None, tenant: str | None = None
) -> Workspace:
    """Opens a project's workspace. Nothing is written until there is something to store."""
    return Workspace(store, project, tenant)
