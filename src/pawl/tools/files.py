"""The tools that read, write and edit a file."""

import io
from collections.abc import Callable, Iterator
from typing import Annotated, BinaryIO

from pydantic import Field

from pawl.core.context import Permission
from pawl.core.errors import ToolError
from pawl.core.secrets import MASK, Secrets
from pawl.core.text import count
from pawl.formats.text import split_mark
from pawl.tools.boundary import Boundary
from pawl.tools.definition import Tool, define
from pawl.tools.document import Document

_SNIFF_BYTES = 4096
_MAX_LINE = 100_000


def file_tools(boundary: Boundary, secrets: Secrets, room: Callable[[], int]) -> list[Tool]:
    def read_file(path: str, start_line: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a text file. A long one comes in parts: go on with start_line."""
        with boundary.reading(path) as file:
            page = _page(text_lines(file, path), start_line, room())
        in_git = "/.git/" in boundary.resolve(path)
        return secrets.mask(page) if in_git else page

    def write_file(path: str, content: str) -> str:
        """Create a file, and its folders, or replace all of its content."""

        def change(before: bytes | None) -> bytes:
            document = Document.decode(before or b"")
            if MASK in content and secrets.mask(document.text) != document.text:
                raise ToolError(f"That would put {MASK} in place of a secret. Use edit_file.")
            return document.rewritten(content)

        boundary.update(path, change, create=True)
        return f"Wrote {count(len(content.splitlines()), 'line')} to {path}."

    def edit_file(path: str, old: str, new: str) -> str:
        """Replace the exact text `old`, which must occur once in the file, with `new`."""
        boundary.update(
            path, lambda before: Document.decode(before or b"").edited(old, new), create=False
        )
        return f"Edited {path}."

    return [
        define(read_file, Permission.READ),
        define(write_file, Permission.WRITE),
        define(edit_file, Permission.WRITE),
    ]


def text_lines(file: BinaryIO, path: str) -> Iterator[str]:
    """The lines of a file of any size. An enormous line is cut short."""
    start = file.read(_SNIFF_BYTES)
    mark, encoding = split_mark(start)
    if not mark and b"\0" in start:
        raise ToolError(f"{path} is a binary file. Look into it with a command.")
    file.seek(len(mark))
    with io.TextIOWrapper(file, encoding, errors="replace") as text:
        while line := text.readline(_MAX_LINE):
            yield line
            while len(line) == _MAX_LINE and not line.endswith("\n"):
                line = text.readline(_MAX_LINE)


def _page(lines: Iterator[str], start: int, room: int) -> str:
    page: list[str] = []
    number = 0
    for number, line in enumerate(lines, 1):
        if number < start:
            continue
        if len(line) > room and page:
            return "".join(page) + f"[The file goes on. Read on with start_line={number}.]"
        if len(line) > room:
            line = f"{line[:room]}\n[Line {number} is too long to show in full.]\n"
        page.append(line)
        room -= len(line)
    return "".join(page) or f"[The file has {count(number, 'line')}.]"
