"""Running work in forks of a process that has imported pawl, so that none pays for start-up.

The process that forks must have no threads, so a test starts one for the purpose.
"""

import gc
import importlib
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

from pawl.cli import main


class Fork:
    """Its stdout and stderr arrive as one stream of lines, unless it has a file for `errors`."""

    def __init__(self, work, errors=None):
        reader, writer = os.pipe()
        sys.stdout.flush()
        self.pid = os.fork()
        if not self.pid:
            os.close(reader)
            _be_child(work, writer, errors)
        os.close(writer)
        self._output = os.fdopen(reader, errors="replace")
        self.lines, self.times = [], []
        self.code = None

    def hear(self):
        """Waits for a line, and says whether one came. Half of a line acknowledges nothing."""
        if whole := (line := self._output.readline()).endswith("\n"):
            self.lines.append(line[:-1])
            self.times.append(time.monotonic())
        return whole

    def wait(self):
        while self.hear():
            pass
        self._output.close()
        self.code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self

    def kill(self, *, family=False):
        """With `family`, all that it has started dies too, as when a container is stopped."""
        for pid in _frozen(self.pid) if family else [self.pid]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return self.wait()


def command(*words, typed=""):
    def work():
        reader, writer = os.pipe()
        os.write(writer, typed.encode())
        os.close(writer)
        os.dup2(reader, 0)
        os.close(reader)
        main(list(map(str, words)))

    return work


def warmed_by(work):
    """Runs the work in a fork, and then imports here whatever it imported."""
    listed = Path(os.environ["HOME"], "modules")

    def noting():
        try:
            work()
        finally:
            listed.write_text(" ".join(sys.modules))

    fork = Fork(noting).wait()
    for name in listed.read_text().split():
        with suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()  # Or each fork would copy every page as it collects.
    return fork


def isolate(folder):
    """From here on, pawl sees none of the user's keys, settings or home folder."""
    for name in list(os.environ):
        if name.startswith(("PAWL_", "XDG_", "GIT_")) or name.endswith("_API_KEY"):
            del os.environ[name]
    (home := folder / "home").mkdir(exist_ok=True)
    os.environ.update(HOME=str(home), PAWL_ENCODER="none", ORT_DISABLE_TELEMETRY="1")


def working_in(folder):
    """The processes, other than this one, that stand in the folder. Only Linux tells."""
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            if os.readlink(link).startswith(f"{folder}/") and link.parent.name != str(os.getpid()):
                found.append(link.parent.name)
    return found


def _frozen(pid):
    """Stops a process and its descendants, so that none can start another, and lists them."""
    family = [pid]
    for one in family:
        with suppress(OSError):
            os.kill(one, signal.SIGSTOP)
            for listed in Path(f"/proc/{one}/task").glob("*/children"):
                family += map(int, listed.read_text().split())
    return family


def _be_child(work, output, errors):
    code = 70
    try:
        os.dup2(output, 1)
        os.dup2(errors.fileno() if errors else output, 2)
        sys.stdout, sys.stderr = (os.fdopen(number, "w", buffering=1) for number in (1, 2))
        work()
        code = 0
    except SystemExit as end:
        code = end.code or 0
    except BaseException:  # noqa: BLE001 - a fork must never return into its parent's code
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(code)
