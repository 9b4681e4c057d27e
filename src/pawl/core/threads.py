"""Running blocking code from async code."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_thread(function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a call that hangs cannot keep the process from exiting."""
    outcome: Future[T] = Future()

    def work() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            outcome.set_result(function())
        except (StopIteration, SystemExit) as error:  # An asyncio future cannot carry these.
            outcome.set_exception(RuntimeError(repr(error)))
        except BaseException as error:  # noqa: BLE001 - the awaiting task raises it
            outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True).start()
    return await asyncio.wrap_future(outcome)
