"""Reading what is piped into a command."""

import os
import select
import stat
import sys
from contextlib import suppress
from pathlib import Path

from pawl.cli.output import warn
from pawl.core.errors import UsageError
from pawl.formats.text import decode_text

_MAX_BYTES = 20_000_000
#: A caller may leave a pipe open that it never means to write to.
_PATIENCE_SECONDS = 5


def read_piped(wanted: bool | None) -> str:
    """`wanted` is None unless the user has said whether there is input."""
    try:
        mode = os.fstat(0).st_mode
    except OSError:
        return ""
    if wanted is False or (stat.S_ISCHR(mode) and not wanted):
        return ""
    if not wanted and not select.select([0], [], [], _PATIENCE_SECONDS)[0]:
        warn(
            [
                f"Nothing was piped in within {_PATIENCE_SECONDS} s, so the run goes on "
                "without it. "
                "--stdin waits for it, and --no-stdin does not look."
            ]
        )
        return ""
    data = sys.stdin.buffer.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(
            f"The piped input is over {_MAX_BYTES:,} bytes. Save it to a file instead."
        )
    if data:
        _return_to_terminal()
    try:
        text = decode_text(data, Path("stdin"))
    except UsageError:
        text = data.decode(errors="replace")  # A diff or a log may mix encodings.
    if "\0" in text[:4096]:
        raise UsageError("The piped input is not text. Save it to a file, and name that instead.")
    return text if text.strip() else ""


def _return_to_terminal() -> None:
    """So that approvals can still be asked for."""
    if sys.stderr.isatty():
        with suppress(OSError), open("/dev/tty", "rb") as terminal:
            os.dup2(terminal.fileno(), 0)
