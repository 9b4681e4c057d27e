"""Running another agent's program for one turn, and following what it writes."""

import asyncio
import os
import re
import shlex
import subprocess
import tempfile
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from pawl.core.budget import Budget
from pawl.core.errors import ToolError, UsageError
from pawl.core.events import Emit
from pawl.core.secrets import Secrets
from pawl.core.status import Stop
from pawl.core.text import one_line
from pawl.external.agents.base import AgentCli, Launch, as_record
from pawl.external.hook_events import WATCHED
from pawl.external.turn import Pricing, Turn
from pawl.sandbox.programs import find_program
from pawl.sandbox.shell import CANNOT_START, Shell

_POLL_SECONDS = 0.05
_PROBE_SECONDS = 20
_MAX_LINE_BYTES = 32_000_000
_NO_TIMEOUT = 1e9


def locate(agent: type[AgentCli], project: Path) -> str:
    """The agent's program, as a shell word. Refuses one that is missing or signed out."""
    if not (program := find_program(agent.NAME, project)):
        raise UsageError(f"There is no `{agent.NAME}` on PATH. Install it: {agent.INSTALL}")

    def probe(*arguments: str) -> str:
        with suppress(OSError, subprocess.TimeoutExpired), tempfile.TemporaryDirectory() as away:
            return subprocess.run(
                [program, *arguments],
                cwd=away,
                env=environment_for(agent, project, Secrets(), ()),
                input="",
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=_PROBE_SECONDS,
                check=False,
            ).stdout
        return ""

    if agent.is_signed_out(probe):
        raise UsageError(f"{agent.NAME} is not signed in. {agent.LOGIN}")
    return shlex.quote(program)


def environment_for(
    agent: type[AgentCli], project: Path, secrets: Secrets, passed: Collection[str]
) -> dict[str, str]:
    """The user's variables, with only those secrets that are the agent's own or are `passed`."""
    settings = b""
    for path in agent.settings_files(project):
        with suppress(OSError):
            settings += path.read_bytes()
    named = set(re.findall(rb"\w+", settings))
    own = [
        name
        for name in secrets.withheld(passed)
        if any(fnmatchcase(name, key) for key in agent.KEYS) or os.fsencode(name) in named
    ]
    return secrets.child_environment([*passed, *own]) | {WATCHED: "1"}


@dataclass(frozen=True)
class AgentProcess:
    """An agent that is ready to work. `command` starts its program, in a shell."""

    agent: type[AgentCli]
    command: str
    launch: Launch
    environment: dict[str, str]
    secrets: Secrets
    price: Pricing
    #: The words of a program that starts that shell, if any does.
    within: Sequence[str] = ()

    @property
    def name(self) -> str:
        return f"{self.agent.NAME}/{self.launch.model}" if self.launch.model else self.agent.NAME

    @property
    def sandbox(self) -> str:
        return f"{self.agent.NAME}'s own" if self.launch.sandboxed else "none"

    async def work(self, prompt: str, session: str | None, emit: Emit, budget: Budget) -> str:
        """One turn, and the answer that it ends with. Raises `Stop` if it fails.

        No process that the agent started is left afterwards.
        """
        turn = Turn(self.agent.NAME, emit, budget, self.price, binds_cost=self.agent.BINDS_COST)
        turn.model = self.launch.model or ""
        # The prompt and stderr are not masked, so they stay out of the store.
        with tempfile.TemporaryDirectory(prefix="pawl-agent-") as folder:
            launch = replace(self.launch, session=session, folder=Path(folder))
            (launch.folder / "prompt").write_text(prompt, encoding="utf-8", errors="replace")
            cli = self.agent(launch, turn)
            try:
                code = await self._follow(cli)
                cli.exited(code)
            except ToolError as error:
                raise Stop("agent_failed", str(error)) from error
            finally:
                turn.close()
                cli.tidy()
            if turn.error is None and turn.ended and code == 0:
                return turn.answer
            cause = turn.error or _last_lines(launch.folder / "stderr") or turn.answer[-500:]
        how = f"exited with {code}" if code else "failed" if turn.error else "stopped half way"
        detail = f"{self.agent.NAME} {how}{': ' * bool(cause)}{one_line(cause, 1000)}"
        if code in CANNOT_START and not turn.answer.strip():
            raise Stop("command_not_found", detail)
        raise Stop("session_lost" if session and not turn.session else "agent_failed", detail)

    async def _follow(self, cli: AgentCli) -> int:
        folder, chunks = cli.launch.folder, deque[bytes]()
        prompt, errors = (shlex.quote(str(folder / name)) for name in ("prompt", "stderr"))
        line = f"{self.command} {shlex.join(cli.arguments())}".rstrip(" ")
        if self.within:
            line = f'exec {shlex.join(self.within)} "$0" -c {shlex.quote(line)}'
        line = f"exec <{prompt} 2>{errors}\n{line}"
        output = _Output(cli)
        environment = self.environment | cli.variables()
        with closing(Shell(self.launch.project, environment, self.secrets, folder)) as shell:
            running = asyncio.create_task(
                shell.run(line, timeout=_NO_TIMEOUT, limit=1000, on_output=chunks.append)
            )
            try:
                while True:
                    ended, _ = await asyncio.wait([running], timeout=_POLL_SECONDS)
                    output.take(b"".join(chunks.popleft() for _ in range(len(chunks))))
                    if ended:
                        output.finish()
                        return running.result().exit_code or 0
            finally:
                running.cancel()
                await asyncio.wait([running])


class _Output:
    """Hands an agent's reader the whole lines of its stdout, and of its log of usage."""

    def __init__(self, cli: AgentCli) -> None:
        self._cli, self._unfinished, self._puzzled = cli, bytearray(), False
        self._log = cli.usage_log(cli.launch.session)
        # What a session's log has from its earlier turns is already counted.
        self._offset = self._log.stat().st_size if self._log and self._log.exists() else 0

    def take(self, data: bytes) -> None:
        *lines, rest = data.split(b"\n")
        for line in lines:
            whole, self._unfinished = self._unfinished + line + b"\n", bytearray()
            self._read_log()
            self._guarded(self._cli.read_line, whole.decode(errors="replace"))
        self._unfinished += rest[: max(_MAX_LINE_BYTES - len(self._unfinished), 0)]
        self._read_log()

    def finish(self) -> None:
        if self._unfinished:
            self._guarded(self._cli.read_line, self._unfinished.decode(errors="replace"))

    def _read_log(self) -> None:
        for line in self._new_lines() if not self._cli.turn.is_totalled else ():
            self._guarded(lambda text: self._cli.read_usage(as_record(text) or {}), line)

    def _new_lines(self) -> Iterator[str]:
        self._log = self._log or self._cli.usage_log(self._cli.turn.session)
        with suppress(OSError):
            if self._log and self._log.stat().st_size > self._offset:
                with self._log.open("rb") as file:
                    file.seek(self._offset)
                    for line in (line for line in file if line.endswith(b"\n")):
                        self._offset += len(line)
                        yield line.decode(errors="replace")

    def _guarded(self, read: Callable[[str], None], line: str) -> None:
        """Another version of the agent may write a shape that its reader does not know."""
        try:
            read(line)
        except (KeyError, TypeError, AttributeError):
            if not self._puzzled:
                self._puzzled = True
                self._cli.turn.warns(f"pawl cannot read this, and left it out: {line[:200]}")


def _last_lines(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 1000, 0))
        return file.read().decode(errors="replace").strip()
    return ""
