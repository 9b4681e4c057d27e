"""Runs one agent on one script in an empty folder, and keeps what can be seen from outside."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from benchmarks.peers.agents.contenders import Contender, Job
from benchmarks.peers.agents.scripted import Json, Model, Request, Script
from benchmarks.peers.environments import quiet

KEY = "sk-scripted-0123456789abcdefghij"
PATIENCE_S = 900


@dataclass(frozen=True)
class Process:
    exit: int
    cpu_ms: float
    peak_mb: float


@dataclass(frozen=True)
class Trial:
    folder: Path
    process: Process
    requests: list[Request]
    # The agent asked for every reply of the script, and for the one that ends the run.
    played_out: bool
    errors: str
    # The same agent's peak memory when nothing goes wrong, where a judge needs that.
    usual_mb: float = 0

    @property
    def finished(self) -> bool:
        return self.played_out and self.process.exit == 0

    def has(self, name: str) -> bool:
        return (self.folder / name).exists()

    def lines(self, name: str) -> list[str]:
        return (self.folder / name).read_text().splitlines() if self.has(name) else []

    def history(self, request: int = -1) -> list[Json]:
        return list(self.requests[request].json["messages"])

    def results(self) -> list[str]:
        """The tool results in the last request."""
        return [str(message["content"]) for message in self.history() if message["role"] == "tool"]

    def gap(self, request: int) -> float:
        """The seconds between a request and the next."""
        return self.requests[request + 1].time - self.requests[request].time


@contextmanager
def trial(
    agent: Contender,
    script: Script,
    job: Job,
    programs: Mapping[str, bytes] | None = None,
    kill_at: str = "",
    probe: Callable[[int, int], None] = lambda pid, request: None,
) -> Iterator[Trial]:
    """The folder starts with `programs`. Once it has `kill_at`, the agent is killed and resumed."""
    with tempfile.TemporaryDirectory() as root, Model(script, agent, job) as model:
        home, folder = Path(root, "home"), Path(root, "project")
        home.mkdir()
        folder.mkdir()
        for name, content in (programs or {}).items():
            (folder / name).write_bytes(content)
            (folder / name).chmod(0o755)
        threading.Thread(target=model.serve_forever, args=(0.02,), daemon=True).start()
        job = replace(job, url=f"http://127.0.0.1:{model.server_port}/v1")
        try:
            started = _start(agent.command(job), home, folder)
            model.probe = partial(probe, started.pid)
            process = _wait(started, folder / kill_at if kill_at else None)
            if kill_at:
                process = _wait(_start(agent.command(replace(job, resume=True)), home, folder))
        finally:
            model.shutdown()
        errors = (home / "errors").read_text(errors="replace")
        yield Trial(folder, process, model.requests, model.played > len(script.replies), errors)


def _start(command: list[str], home: Path, folder: Path) -> subprocess.Popen[bytes]:
    variables = quiet() | {"OPENAI_API_KEY": KEY, "PAWL_PROJECT": str(folder)}
    variables |= {"HOME": str(home), "TMPDIR": str(home)}
    with (home / "errors").open("ab") as errors:
        # Its input stays open and silent, as a terminal does.
        return subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )


def _wait(process: subprocess.Popen[bytes], kill_at: Path | None = None) -> Process:
    deadline = time.monotonic() + PATIENCE_S
    with process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            if time.monotonic() > deadline or (kill_at and kill_at.exists()):
                os.kill(process.pid, signal.SIGKILL)
            time.sleep(0.02)
        _, status, used = ended
        process.returncode = os.waitstatus_to_exitcode(status)
    if time.monotonic() > deadline:
        # A busy machine is no fault of the agent's, so this is not an outcome.
        raise TimeoutError(f"{process.args!r} did not end in {PATIENCE_S} s.")
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Process(process.returncode, (used.ru_utime + used.ru_stime) * 1000, peak_bytes / 1e6)
