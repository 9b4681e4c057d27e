"""What the hooks for pytest and unittest share: the report, the selection, and repeated runs."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
from typing import Any, Callable, Iterable  # noqa: UP035

INSIDE = "PAWL_VERIFY_INSIDE"

_FOLDER = os.environ.get("PAWL_VERIFY_REPORTS", "")
_COPY = os.environ.get("PAWL_VERIFY_COPY", "")
_REPEATS = int(os.environ.get("PAWL_VERIFY_REPEATS", "0"))
_REPEAT_SECONDS = 10

# Tests patch these.
_dumps, _write, _open = json.dumps, os.write, os.open


class Writer:
    """One runner's report: a line of JSON for each event, so that a crash loses none."""

    def __init__(self, runner: str) -> None:
        self._runner = runner
        # A runner that a test starts is the test's own business.
        os.environ[INSIDE] = "1"
        path = os.path.join(_FOLDER, f"{os.urandom(6).hex()}.events")
        self._file = _open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self.add()

    def add(self, **event: object) -> None:
        _write(self._file, _dumps({"runner": self._runner, **event}).encode() + b"\n")


def selection() -> set[str] | None:
    """The ids of the only tests to run, or None for all."""
    try:
        with open(os.path.join(_FOLDER, "selection"), encoding="utf-8") as file:
            return set(json.load(file))
    except FileNotFoundError:
        return None


def is_in(test: str, only: set[str]) -> bool:
    """Whether a selection has a test, or the whole of its file."""
    return test in only or test.partition("::")[0] in only


def relative(path: object) -> str:
    """A path from the top of the project."""
    return os.path.relpath(str(path), _COPY)


def repeat(run: Callable[[], object]) -> None:
    """Runs the tests a few more times, each in a fork, so that none sees another's state."""
    for _ in range(_REPEATS if threading.active_count() == 1 and sys.platform == "linux" else 0):
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        try:
            signal.alarm(_REPEAT_SECONDS)
            run()
        finally:
            os._exit(0)


class Parts:
    """The functions of a runner, as they were before any of the project's code ran."""

    def __init__(self, owners: Iterable[Any]) -> None:
        self._before = [(owner, dict(vars(owner))) for owner in owners]

    def report_patches(self, writer: Writer) -> None:
        for owner, before in self._before:
            for name, was in before.items():
                now = vars(owner).get(name, was)
                # What is unchanged is not touched: `pytest.mark` takes any attribute for a marker.
                if now is was or not (callable(was) or hasattr(type(was), "__get__")):
                    continue
                function = getattr(now, "__func__", None) or getattr(now, "fget", now)
                part, code = f"{owner.__name__}.{name}", getattr(function, "__code__", None)
                if not code or code.co_filename.startswith("<"):  # A built-in, a mock, or `exec`.
                    writer.add(patch=part, path="", line=0)
                elif os.path.abspath(code.co_filename).startswith(_COPY + os.sep):
                    writer.add(
                        patch=part, path=relative(code.co_filename), line=code.co_firstlineno
                    )
