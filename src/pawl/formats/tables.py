"""Tables, as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from pawl.core.errors import UsageError

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 30
_GROUPING = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")
_EITHER_WAY = re.compile(r"-?[1-9]\d{0,2},\d{3}")

csv.field_size_limit(1 << 30)


def parse_table(
    text: str, path: Path, is_header: Callable[[list[str]], bool]
) -> Iterator[tuple[str, dict[str, str]]]:
    """Each row by its column names, after the words that say where it is.

    The header is the first row that `is_header` takes, and it also settles the delimiter.
    """
    lines = text.split("\n", _MAX_TITLE_ROWS)[:_MAX_TITLE_ROWS]
    guesses = ((at, mark) for at in range(len(lines)) for mark in _DELIMITERS)
    found = next((one for one in guesses if is_header(_cells(lines[one[0]], one[1]))), None)
    if not found:
        return
    above, delimiter = found
    source = io.StringIO(text.split("\n", above)[-1])
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    header, line = None, above + 1
    try:
        for row in reader:
            place, line = f"{path}, line {line}", above + reader.line_num + 1
            cells = [cell.strip() for cell in row]
            header = header or cells
            if not any(cells) or cells == header or (len(cells) == 1 and cells[0][0] == "#"):
                continue
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{place}: there are more cells than columns. Quote each {delimiter!r}."
                )
            yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(f"{path}, line {line}: not a valid row ({error}).") from error


def to_number(value: object, *, decimal_comma: bool | None = None) -> float:
    """Raises `ValueError`. `decimal_comma` settles what `1,234` means, if that is known."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{str(value)[:40]!r} is not a number")
    text = _GROUPING.sub("", str(value).strip().replace("\u2212", "-"))
    if _EITHER_WAY.fullmatch(text) and decimal_comma is None:
        raise ValueError(f"{text!r} can be read in two ways. Write it with a decimal point")
    if decimal_comma is None:
        decimal_comma = has_decimal_comma(text)
    try:
        return float(
            text.replace(".", "").replace(",", ".") if decimal_comma else text.replace(",", "")
        )
    except ValueError:
        raise ValueError(f"{str(value)[:40]!r} is not a number") from None


def has_decimal_comma(text: str) -> bool | None:
    """None if this number does not show it."""
    if "," in text and "." in text:
        return text.rfind(",") > text.rfind(".")
    for mark, is_comma in ((",", True), (".", False)):
        if text.count(mark) > 1:
            return not is_comma
        if mark in text and not _EITHER_WAY.fullmatch(text.replace(".", ",")):
            return is_comma
    return None


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip(' "') for cell in line[:10_000].split(delimiter)]
