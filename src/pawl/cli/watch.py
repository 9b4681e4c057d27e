"""Seeing a run through at the command line: its output, its signals and its exit status."""

import asyncio
import os
import signal
from typing import Any

import typer

from pawl.cli.terminal import Terminal, show_as_json
from pawl.core.events import RunFinished
from pawl.core.status import Status
from pawl.workspace import Workspace

_INTERRUPTED = 130


def watch(workspace: Workspace, instruction: str | None, *, as_json: bool, **options: Any) -> None:
    """Returns only if the run completes."""

    async def until_signalled() -> RunFinished:
        show = show_as_json if as_json else Terminal().show
        running = asyncio.create_task(workspace.arun(instruction, on_event=show, **options))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, _interrupt, running)
        return await running

    try:
        result = asyncio.run(until_signalled())
    except asyncio.CancelledError:
        raise typer.Exit(_INTERRUPTED) from None
    if result.status != Status.COMPLETED:
        raise typer.Exit(1)


def _interrupt(running: asyncio.Task[RunFinished]) -> None:
    if running.cancelling():  # The second time, the user will not wait. A kill loses nothing.
        os._exit(_INTERRUPTED)
    running.cancel()
