"""JUnit XML, the report of test results that most test runners can write."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from pawl.core.errors import UsageError
from pawl.formats.decoding import read_text
from pawl.formats.tables import has_decimal_comma, to_number

Outcome = Literal["passed", "failed", "error", "skipped"]

_MAX_BYTES = 256_000_000
_OUTCOMES: dict[str, Outcome] = {"error": "error", "failure": "failed", "skipped": "skipped"}
#: GoogleTest and CTest mark a test that did not run in its `status`.
_NOT_RUN = ("notrun", "disabled", "skipped")


@dataclass(frozen=True)
class JUnitCase:
    """The result of one test. A test that was run again is in a report once for each time."""

    name: str
    classname: str
    #: The name of the innermost suite that holds it.
    suite: str
    outcome: Outcome
    #: Why it failed, or was skipped.
    message: str = ""
    seconds: float | None = None
    file: str | None = None
    properties: dict[str, str] = field(default_factory=dict)


def read_junit(path: Path) -> list[JUnitCase]:
    """The tests in a report, in its order."""
    return parse_junit(read_text(path, _MAX_BYTES), path)


def parse_junit(text: str, path: Path) -> list[JUnitCase]:
    """The tests in a report's text. `path` is for messages."""
    parser = ElementTree.XMLParser(target=_Builder(path))
    try:
        root = ElementTree.fromstring(text.lstrip(), parser)
    except ElementTree.ParseError as error:
        raise UsageError(f"{path} is not XML ({error}). It may be cut short.") from error
    if root.tag not in ("testsuites", "testsuite"):
        raise UsageError(f"{path} is not JUnit XML: it begins with <{root.tag[:40]}>.")
    return list(_cases(root))


class _Builder(ElementTree.TreeBuilder):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def doctype(self, name: str, public_id: str, system_id: str) -> None:
        """Its entities could expand without bound, and no test runner writes one."""
        raise UsageError(f"{self._path} has a DOCTYPE, which JUnit XML does not. Remove it.")


def _cases(root: ElementTree.Element) -> Iterator[JUnitCase]:
    marks = {has_decimal_comma(one.get("time", "")) for one in root.iter()} - {None}
    decimal_comma = marks.pop() if len(marks) == 1 else None
    stack = [(root, "")]
    while stack:
        element, suite = stack.pop()
        if element.tag == "testcase":
            yield _case(element, suite, decimal_comma)
        elif element.tag in ("testsuites", "testsuite"):
            stack += [(child, element.get("name", suite)) for child in reversed(element)]


def _case(element: ElementTree.Element, suite: str, decimal_comma: bool | None) -> JUnitCase:
    outcome: Outcome = "skipped" if element.get("status") in _NOT_RUN else "passed"
    message = ""
    for tag, meaning in _OUTCOMES.items():
        if (found := element.find(tag)) is not None:
            outcome, message = meaning, found.get("message") or (found.text or "").strip()
            break
    return JUnitCase(
        element.get("name", ""),
        element.get("classname", ""),
        suite,
        outcome,
        message,
        _seconds(element.get("time", ""), decimal_comma),
        element.get("file"),
        {
            one.get("name", ""): one.get("value") or one.text or ""
            for one in element.iterfind("properties/property")
        },
    )


def _seconds(text: str, decimal_comma: bool | None) -> float | None:
    """Some runners write times by their locale. The report's other times settle a `1,250`."""
    try:
        return to_number(text, decimal_comma=decimal_comma if "," in text else None)
    except ValueError:
        return None
