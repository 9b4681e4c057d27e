"""Running a run's commands. They share one sandbox, so a server started by one serves the next."""

import asyncio
import marshal
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pawl.core.errors import ToolError
from pawl.core.events import CommandOutput
from pawl.core.secrets import Secrets
from pawl.core.secrets.env_files import env_files_named
from pawl.sandbox.capture import OutputCapture
from pawl.sandbox.job import Job
from pawl.sandbox.pipes import Pipes
from pawl.sandbox.sandbox import Sandbox
from pawl.sandbox.supervisor import ADOPT, COMMAND, DETACH, JOB, kill
from pawl.sandbox.transcript import COLUMNS, ROWS

#: A shell's statuses for a program that cannot be run, or found.
CANNOT_START = (126, 127)

_SUPERVISOR = Path(__file__).with_name("supervisor.py")
_GRACE_SECONDS = 5
_MAX_RUNNING_JOBS = 32
_WATCH_SECONDS = 0.2

# Nobody is there to page through output or to answer a prompt. Bytecode stays unwritten because
# Python trusts it after an edit that kept a file's size and came within the same second.
_UNATTENDED = {
    "DEBIAN_FRONTEND": "noninteractive",
    "GIT_EDITOR": "true",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "PYTHONDONTWRITEBYTECODE": "1",
    "TERM": "dumb",
}
#: These are left out in a terminal, where somebody does answer.
_NO_TERMINAL = {"DEBIAN_FRONTEND", "GIT_EDITOR", "GIT_TERMINAL_PROMPT", "COLUMNS", "LINES"}


@dataclass(frozen=True)
class Outcome:
    """A command's output and exit code. As a string, it is what the model reads."""

    output: str
    #: None if the command ran out of time.
    exit_code: int | None
    timeout: float

    def __str__(self) -> str:
        if self.exit_code is None:
            ending = f"[timed out after {self.timeout:g} s, and was killed]"
        else:
            ending = f"[exit code {self.exit_code}]"
        return f"{self.output.rstrip()}\n{ending}".lstrip("\n")


class Detached(NamedTuple):
    """What goes on after pawl has exited."""

    #: SIGTERM to this process ends them all.
    supervisor: int
    #: Each one's command line, by its process id.
    processes: dict[int, str]


class _Place(Enum):
    """Where a command runs. Each place has a supervisor of its own."""

    OFFLINE = auto()
    ONLINE = auto()
    #: Offline, and nothing can be written.
    READING = auto()


class _Supervisor(NamedTuple):
    process: subprocess.Popen[bytes]
    control: socket.socket
    #: What the marks of its commands begin with.
    name: str


class Shell:
    """Runs one run's commands. Without a `sandbox`, they have the user's own rights.

    `explain` gets each command, its output and whether it failed, and gives notes to append.
    """

    def __init__(
        self,
        folder: Path,
        environment: Mapping[str, str],
        secrets: Secrets,
        output_folder: Path,
        sandbox: Sandbox | None = None,
        explain: Callable[[str, str, bool], list[str]] | None = None,
    ) -> None:
        self.sandbox = sandbox
        #: Gets the output of a command while it runs, for a person to watch.
        self.watcher: Callable[[CommandOutput], None] | None = None
        self._folder = folder
        self._environment = {**environment, **_UNATTENDED, "PWD": str(folder)}
        self._explain = explain
        self._secrets = secrets
        self._output_folder = output_folder
        self._program = shutil.which("bash", path=os.defpath) or "/bin/sh"
        #: Every job so far, in the order of their numbers.
        self.jobs: list[Job] = []
        self._supervisors: dict[_Place, _Supervisor] = {}
        self._pipes = Pipes()

    async def run(
        self,
        command: str,
        *,
        timeout: float,
        limit: int,
        network: bool = False,
        reading: bool = False,
        on_output: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        """Returns when the shell exits, with about `limit` bytes of the output.

        With `on_output`, the whole of it goes there, unmasked, and not to a file.
        With `reading`, the sandbox lets it write nothing and keeps it off the network.
        """
        control = await self._supervisor(_Place.READING if reading else self._place(network))
        self.learn_secrets(command)
        output = OutputCapture(limit, None if on_output else self._output_folder, self._secrets)

        def hear(chunk: bytes) -> None:
            if chunk and on_output:
                on_output(chunk)
            output.add(chunk)

        channel, their_channel = socket.socketpair()
        pipe, their_pipe = os.pipe()
        self._pipes.listen(pipe, hear)
        try:
            with channel, self._watched(output):
                with their_channel, open(their_pipe, "wb"):
                    socket.send_fds(control, [COMMAND], [their_channel.fileno(), their_pipe])
                code = await self._converse(channel, command, timeout)
        except ConnectionError as error:
            raise ToolError("The shell was killed. The command's outcome is unknown.") from error
        finally:
            self._pipes.dismiss(hear)
            text = output.take(finished=True)
        if self.watcher and output.file:
            self.watcher(CommandOutput(text=self._secrets.mask(text), file=output.file))
        if removed := self._sweep():
            text, code = text + removed, code if code != 0 else 1
        return Outcome(self._explained(command, text, failed=code != 0), code, timeout)

    async def start(self, command: str, *, limit: int, network: bool, terminal: bool) -> Job:
        """Starts a job, which keeps about `limit` bytes of unread output in memory."""
        if sum(not job.ending for job in self.jobs) >= _MAX_RUNNING_JOBS:
            raise ToolError(f"{_MAX_RUNNING_JOBS} jobs are running. Stop one first.")
        control = await self._supervisor(self._place(network))
        self.learn_secrets(command)
        channel, their_channel = socket.socketpair()
        with ExitStack() as on_failure:
            on_failure.enter_context(channel)
            try:
                launch = self._start_in_terminal if terminal else self._start_with_pipes
                output, keyboard = await launch(command, control, channel, their_channel)
            except ConnectionError as error:
                raise ToolError("The shell was killed, so the job did not start.") from error
            on_failure.pop_all()
        capture = partial(OutputCapture, limit, self._output_folder, self._secrets)
        number = len(self.jobs) + 1
        job = Job(number, command, channel, keyboard, capture, terminal=terminal, network=network)
        self.jobs.append(job)
        self._pipes.listen(output, job.hear)
        return job

    def read(self, job: Job) -> str:
        """What is new of a job, and whether it still runs, as the model reads it."""
        self._pipes.catch_up(job.hear)
        self._secrets.refresh()
        text = (job.read() or "[no new output]") + self._sweep()
        return f"{self._explained(job.command, text, failed=job.failed)}\n{job}"

    def learn_secrets(self, command: str) -> None:
        """Has the secrets of each `.env` file that a command names masked, wherever it lies."""
        for name in env_files_named(command):
            self._secrets.add_file(os.path.join(self._folder, name))

    def detach(self) -> Detached | None:
        """Lets whatever still runs outlive pawl. Its further output is discarded.

        A sandbox cannot be kept up without pawl, so only a shell without one can do this.
        """
        if self.sandbox or not (supervisor := self._supervisors.get(_Place.ONLINE)):
            return None
        process, control, _ = supervisor
        keyboards = [job.keyboard for job in self.jobs if job.keyboard is not None]
        control.settimeout(_GRACE_SECONDS)
        try:
            for descriptor in [*self._pipes, *keyboards]:
                socket.send_fds(control, [ADOPT], [descriptor])
            control.sendall(DETACH)
            with control.makefile("rb") as answer:
                processes = marshal.load(answer)
        except (OSError, EOFError):
            return None  # It was killed, and `close` ends what it left.
        del self._supervisors[_Place.ONLINE]
        control.close()
        threading.Thread(target=process.communicate, daemon=True).start()  # To leave no zombie.
        return Detached(process.pid, processes) if processes else None

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """Ends every command, for while a program outside the sandbox works on the project."""
        for network in list(self._supervisors):
            self._end(network)
        self._sweep()
        try:
            yield
        finally:
            if self.sandbox:
                self.sandbox.note_absent()

    def close(self) -> None:
        """Ends every process that a command started."""
        for place in list(self._supervisors):
            self._end(place)
        for job in self.jobs:
            job.close()
        self._pipes.close()
        if self.sandbox:
            self.sandbox.sweep()

    @contextmanager
    def _watched(self, output: OutputCapture) -> Iterator[None]:
        async def show(watcher: Callable[[CommandOutput], None]) -> None:
            shown = ""
            while True:
                await asyncio.sleep(_WATCH_SECONDS)
                if (text := output.peek()) != shown:
                    watcher(CommandOutput(text=(shown := text)))

        showing = self.watcher and asyncio.create_task(show(self.watcher))
        try:
            yield
        finally:
            if showing:
                showing.cancel()

    def _explained(self, command: str, text: str, *, failed: bool) -> str:
        for note in self._explain(command, text, failed) if self._explain else []:
            text = f"{text.rstrip()}\n[{note}]"
        return text

    def _sweep(self) -> str:
        return "".join(
            f"\n[{path} is read-only for this run, so what was put there is removed]"
            for path in (self.sandbox.sweep() if self.sandbox else [])
        )

    async def _start_with_pipes(
        self, command: str, control: socket.socket, channel: socket.socket, theirs: socket.socket
    ) -> tuple[int, int]:
        """Gives the descriptors for the job's output and input."""
        (output, their_output), (their_input, keyboard) = os.pipe(), os.pipe()
        try:
            with theirs, open(their_output, "wb"), open(their_input, "rb"):
                socket.send_fds(control, [JOB], [theirs.fileno(), their_output, their_input])
            # Python would otherwise keep a server's first lines to itself.
            await self._request(channel, command, {"PYTHONUNBUFFERED": "1"} | self._environment)
        except BaseException:
            os.close(output)
            os.close(keyboard)
            raise
        return output, keyboard

    async def _start_in_terminal(
        self, command: str, control: socket.socket, channel: socket.socket, theirs: socket.socket
    ) -> tuple[int, int]:
        """Gives two descriptors for the job's terminal."""
        with theirs:
            socket.send_fds(control, [JOB], [theirs.fileno()])
        kept = {name: one for name, one in self._environment.items() if name not in _NO_TERMINAL}
        await self._request(channel, command, kept | {"TERM": "xterm"})
        await _readable(channel)
        if not (received := socket.recv_fds(channel, 1, 1)[1]):
            raise ToolError("No terminal can be opened here. Use background without terminal.")
        os.set_inheritable(received[0], False)
        return received[0], os.dup(received[0])

    async def _request(
        self, channel: socket.socket, command: str, variables: dict[str, str]
    ) -> None:
        channel.setblocking(False)
        request = marshal.dumps(([self._program, "-c", command], variables, (ROWS, COLUMNS)))
        await asyncio.get_running_loop().sock_sendall(channel, len(request).to_bytes(4) + request)

    async def _converse(self, channel: socket.socket, command: str, timeout: float) -> int | None:
        loop = asyncio.get_running_loop()
        await self._request(channel, command, self._environment)
        try:
            async with asyncio.timeout(timeout):
                code = await loop.sock_recv(channel, 1)
        except TimeoutError:
            channel.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                await asyncio.wait_for(loop.sock_recv(channel, 1), _GRACE_SECONDS)
            return None
        if not code:
            raise ConnectionResetError
        return code[0]

    def _place(self, network: bool) -> _Place:
        online = not self.sandbox or self.sandbox.network or network
        return _Place.ONLINE if online else _Place.OFFLINE

    async def _supervisor(self, place: _Place) -> socket.socket:
        if place in self._supervisors:
            process, control, _ = self._supervisors[place]
            if process.poll() is None:
                return control
            self._end(place)
        control, theirs = socket.socketpair()
        name = os.urandom(8).hex()
        with theirs:
            process = self._launch(theirs.fileno(), name, place)
        self._supervisors[place] = _Supervisor(process, control, name)
        control.setblocking(False)
        if not await asyncio.get_running_loop().sock_recv(control, 1):
            complaint = process.communicate()[1].decode(errors="replace").strip()
            raise ToolError(f"The shell cannot start: {complaint}")
        return control

    def _launch(self, control: int, name: str, place: _Place) -> subprocess.Popen[bytes]:
        words = [os.path.realpath(sys.executable), "-I", "-S", str(_SUPERVISOR), str(control), name]
        if self.sandbox:
            network, reading = place is _Place.ONLINE, place is _Place.READING
            words = self.sandbox.command(words, _SUPERVISOR, network=network, reading=reading)
        return subprocess.Popen(
            words,
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            pass_fds=[control],
            start_new_session=True,
        )

    def _end(self, place: _Place) -> None:
        process, control, name = self._supervisors.pop(place)
        control.close()
        try:
            process.communicate(timeout=_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        if process.returncode:  # It was killed, and could not end its commands.
            kill(set(), name)


async def _readable(channel: socket.socket) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(channel, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(channel)
