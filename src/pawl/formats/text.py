"""Text files, as editors and shells really save them."""

import codecs
from pathlib import Path

from pawl.core.errors import UsageError

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = [
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
]


def split_mark(data: bytes) -> tuple[bytes, str]:
    """The byte-order mark that `data` begins with, if any, and the encoding of the rest."""
    return next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, with `\\n` line ends. It may be UTF-8, UTF-16 or UTF-32."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > max_bytes:
        raise UsageError(f"{path} is over the limit of {max_bytes:,} bytes.")
    return decode_text(data, path)


def decode_text(data: bytes, path: Path) -> str:
    mark, encoding = split_mark(data)
    if not mark and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}, line {line}: this is not {encoding.upper()} text. Save the file as UTF-8."
        ) from error
    return text.replace("\r\n", "\n").replace("\r", "\n")
