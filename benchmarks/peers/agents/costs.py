"""What an agent costs on steps of one `echo`. It reads /proc, so it needs Linux."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.agents.contenders import Contender, Job
from benchmarks.peers.agents.scripted import Call, Reply, Script
from benchmarks.peers.agents.trial import trial


@dataclass(frozen=True)
class Cost:
    step_ms: float
    # All the rest: starting, a first step that loads what was put off, and ending.
    start_ms: float
    peak_mb: float
    # The peak of its largest process, as a trial reports it.
    largest_mb: float
    stored_kb: float


def measure(agent: Contender, store: bool, steps: int) -> Cost:
    cpu_ms: dict[int, float] = {}
    helpers_mb = 0.0

    def probe(pid: int, request: int) -> None:
        nonlocal helpers_mb
        if request in (1, steps + 1):
            helpers = list(_descendants(pid))
            cpu_ms[request] = sum(map(_cpu_ms, [pid, *helpers]))
            helpers_mb = sum(map(_peak_mb, helpers))

    script = Script([Reply([Call(f"echo step{n}")]) for n in range(steps + 1)])
    with trial(agent, script, Job(max_steps=steps + 10, store=store), probe=probe) as seen:
        if not seen.finished or f"step{steps}" not in str(seen.results()[-1:]):
            sys.exit(f"{agent.name} did not finish its steps.\n{seen.errors}")
        stored = sum(p.stat().st_size for p in seen.folder.parent.rglob("*") if p.is_file())
    stepping, whole = cpu_ms[steps + 1] - cpu_ms[1], seen.process
    return Cost(
        step_ms=stepping / steps,
        start_ms=whole.cpu_ms - stepping,
        peak_mb=whole.peak_mb + helpers_mb,
        largest_mb=whole.peak_mb,
        stored_kb=stored / 1000,
    )


def _descendants(pid: int) -> Iterator[int]:
    for thread in Path(f"/proc/{pid}/task").iterdir():
        # A pool's thread may end meanwhile.
        with suppress(FileNotFoundError, ProcessLookupError):
            for child in map(int, (thread / "children").read_text().split()):
                yield child
                yield from _descendants(child)


def _cpu_ms(pid: int) -> float:
    """User and system time, its own and that of the children that it has waited for."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, after_name[11:15])) * 1000 / os.sysconf("SC_CLK_TCK")


def _peak_mb(pid: int) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6
