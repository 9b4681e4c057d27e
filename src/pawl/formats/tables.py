"""Tables, as spreadsheets and people save them."""

import importlib.util
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pawl.core.errors import UsageError
from pawl.formats.keys import plain_key

TABLE_SUFFIXES = (".csv", ".tsv")

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 30
_FENCE = re.compile(r"\s*(?:`{3,}|~{3,})\w*\s*")
#: A cell of the line under a Markdown table's header.
_RULE = re.compile(r"(?::?-+:?)?")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_WHOLE = re.compile(r"(\d+)\.0")
_GROUPING = re.compile(r"(?<=\d)[\s'\u2019_](?=\d{3})")
_EITHER_WAY = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_NUMBER = re.compile(
    r"[+-]?(?:(?:\d{1,3}(?:,\d{2,3})*,\d{3}|\d+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
)
_SWAPPED = str.maketrans(",.", ".,")


def _own_csv() -> Any:
    """A reader with a limit on fields of its own. That of `csv` is shared with the host program."""
    spec = importlib.util.find_spec("_csv")
    assert spec
    assert spec.loader
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.field_size_limit(1 << 30)
    return module


csv = _own_csv()


class Table(NamedTuple):
    """A CSV or TSV file's delimiter and its rows below the header."""

    delimiter: str
    #: Each by its column names, after the words that say where it is.
    rows: Iterator[tuple[str, dict[str, str]]]


def parse_table(text: str, path: Path, is_needed: Callable[[str], bool]) -> Table | None:
    """The header is the first row with a column that `is_needed`, which is given a plain key.

    That row also settles the delimiter. One with a single cell is a title, if a wider one follows.
    """
    lines = text.split("\n", _MAX_TITLE_ROWS)[:_MAX_TITLE_ROWS]
    splits = {mark: [_cells(line, mark) for line in lines] for mark in _DELIMITERS}
    guesses = [
        (len(cells) == 1, at, mark)
        for mark, rows in splits.items()
        for at, cells in enumerate(rows)
        if any(is_needed(plain_key(cell)) for cell in cells) and not _is_data(rows, at, is_needed)
    ]
    if not guesses:
        return None
    _, above, delimiter = min(guesses, key=lambda guess: guess[:2])
    return Table(delimiter, _rows(text, path, above, delimiter))


def _is_data(rows: list[list[str]], at: int, is_needed: Callable[[str], bool]) -> bool:
    """Whether a row only has a value that is spelled like a column, such as `Pass` or `text`.

    It stands below a row that could head it, and has a number. Failing numbers, its value recurs.
    """
    cells = rows[at]
    above, below = (
        [row for row in part if len(row) == len(cells)] for part in (rows[:at], rows[at + 1 :])
    )
    if not any(_filled(row) >= _filled(cells) for row in above):
        return False
    if any(_STARTS_AS_NUMBER.match(cell) for row in (cells, *below[:1]) for cell in row):
        return any(map(_STARTS_AS_NUMBER.match, cells))
    needed = [column for column, cell in enumerate(cells) if is_needed(plain_key(cell))]
    others = [row for row in (*above, *below) if row != cells or len(row) == 1]
    return any(row[column] == cells[column] for row in others for column in needed)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _rows(
    text: str, path: Path, above: int, delimiter: str
) -> Iterator[tuple[str, dict[str, str]]]:
    source = io.StringIO(text.split("\n", above)[-1])
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    line = above + 1
    # In a table that was pasted from a chat, what follows the closing fence is no row.
    pasted = fenced = any(map(_FENCE.fullmatch, text.split("\n", above)[:above]))
    try:
        for row in reader:
            place, line = f"{path}, line {line}", above + reader.line_num + 1
            cells = [cell.strip() for cell in row]
            header = header or _header(place, cells)
            if len(cells) == 1 and _FENCE.fullmatch(cells[0]):
                fenced = not fenced
                continue
            if (pasted and not fenced) or not any(cells) or cells == header:
                continue
            # Under a single column, `#1 rule` is a value like any other.
            if len(cells) == 1 < len(header) and cells[0][0] == "#":
                continue
            if delimiter == "|" and line == above + 3 and all(map(_RULE.fullmatch, cells)):
                continue
            if any(cells[len(header) :]):
                raise UsageError(
                    f"{place}: there are more cells than columns. Quote each {delimiter!r}."
                )
            yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise UsageError(
            f"{path}, line {line}: not a valid row ({error}). "
            "Put a cell that has quotes within quotes, and double its own."
        ) from error


def _header(place: str, cells: list[str]) -> list[str]:
    seen: set[str] = set()
    for cell in filter(None, cells):
        if cell.casefold() in seen:
            raise UsageError(f"{place}: two columns are named {cell[:40]!r}. Rename one.")
        seen.add(cell.casefold())
    return cells


def to_number(value: object, *, decimal_comma: bool | None = None) -> float:
    """Raises `ValueError`. `decimal_comma` settles what `1,234` means, if that is known."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value)
    text = _GROUPING.sub("", str(value).strip().replace("\u2212", "-"))
    if _EITHER_WAY.fullmatch(text) and decimal_comma is None:
        raise ValueError(f"{text!r} can be read in two ways. Write it with a decimal point")
    if decimal_comma is None:
        decimal_comma = has_decimal_comma(text)
    text = text.translate(_SWAPPED) if decimal_comma else text
    try:
        return float(text.replace(",", "") if _NUMBER.fullmatch(text) else text)
    except ValueError:
        raise ValueError(f"{str(value)[:40]!r} is not a number") from None


def whole_id(name: str) -> str:
    """`17` for `17.0`, which is how pandas writes the ids of a column that has a gap."""
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def may_be_thousands(text: str) -> bool:
    """`1.234` is a thousand and more where the decimal mark is a comma."""
    return bool(_EITHER_WAY.fullmatch(text.translate(_SWAPPED)))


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
    return list(filter(None, (cell.strip(' "') for cell in line[:10_000].split(delimiter))))
