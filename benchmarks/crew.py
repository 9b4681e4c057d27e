"""What a crew costs: beside the ideal, and beside `xargs -P` with a worktree for each lane."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PAWL = [sys.executable, "-m", "pawl"]
AT_ONCE = 8
GIT = "git -c user.name=bench -c user.email=bench@localhost"

#: Each lane gets a worktree and commits there, and then all are merged. Nothing is checked or kept.
BY_HAND = """
printf '%s\\n' $SCOPES | xargs -P {at_once} -I @ sh -ec '
    flock .git git worktree add -q --no-checkout -b @ ../@; cd ../@; git reset -q --hard
    PAWL_SCOPE=@; {worker}; git add -A; {git} commit -qm @
    cd ../project; flock .git git worktree remove ../@' && {git} cherry-pick $SCOPES
"""


def repository(folder: Path, files: int) -> Path:
    project = folder / "project"
    for number in range(files):
        path = project / f"package{number // 100}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 100)
    command = f"git init -q && git add -A && {GIT} -c gc.auto=0 commit -qm Start && git gc -q"
    subprocess.run(command, shell=True, cwd=project, check=True)
    return project


def seconds(lanes: int, files: int, wait: int, *, by_hand: bool) -> float:
    """The time of the whole command."""
    scopes = [f"lane{number}" for number in range(lanes)]
    worker = f"sleep {wait}; mkdir $PAWL_SCOPE; echo done > $PAWL_SCOPE/file"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = repository(folder, files)
        planning = ["plan", "Add a file", "--scope", *scopes, "--no-review", "--json"]
        plan = subprocess.check_output([*PAWL, *planning, f"--max-parallel-lanes={AT_ONCE}"])
        (folder / "plan.json").write_bytes(plan)
        command = [*PAWL, "crew", "run", "../plan.json", "--worker-command", worker, "--apply"]
        if by_hand:
            script = BY_HAND.format(at_once=AT_ONCE, worker=worker, git=GIT)
            command = ["env", f"SCOPES={' '.join(scopes)}", "sh", "-c", script]
        started = time.perf_counter()
        subprocess.run(command, cwd=project, check=True, capture_output=True)
        taken = time.perf_counter() - started
        if len(list(project.glob("lane*/file"))) != lanes:
            raise SystemExit("Not every lane landed.")
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats = parser.parse_args().repeats
    print("lanes   files  wait   ideal    pawl   xargs  pawl/ideal  pawl/xargs  ms a lane")
    for lanes, files, wait in ((32, 100, 1), (32, 100, 0), (320, 100, 0), (32, 10_000, 0)):
        ours, theirs = (
            statistics.median(seconds(lanes, files, wait, by_hand=by_hand) for _ in range(repeats))
            for by_hand in (False, True)
        )
        ideal = lanes / AT_ONCE * wait
        ratio = f"{ours / ideal:.2f}" if ideal else ""
        print(
            f"{lanes:5} {files:7} {wait:5} {ideal:7.1f} {ours:7.2f} {theirs:7.2f} {ratio:>11} "
            f"{ours / theirs:11.2f} {(ours - ideal) / lanes * 1000:10.0f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
