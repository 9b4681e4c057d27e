"""Finding a value in a text, in the ways that people and models spell it."""

import re
from collections.abc import Iterator
from decimal import Decimal

Span = tuple[int, int]

TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2212\u00a0\u3002", "''\"\"- .")

_UNITS = r"(?:[kmgt]i?b|[mnu]?s|sec|min|h|px|[kcm]?m|kg|x)\b"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE = f"(?:{'|'.join(_SCALES)})"
NUMBER = re.compile(
    r"(?<![\w.])(?<!\d,)(?:(?<![\w)-])-)?"
    r"(?:\d{1,3}(?:[,_\u202f\u2009]\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)"
    rf"(?:e[-+]?\d{{1,3}}|\s{_SCALE}\b)?"
    rf"(?![.,]\d)(?=(?:{_UNITS})|(?!\w))",
    re.IGNORECASE,
)
_DATE_OR_TIME = re.compile(
    r"(?<=\d{4})-\d\d-\d\d\b|\b\d\d?/\d\d?/(?=\d{4})|(?<![\w.])\d\d?(?::[0-5]\d)+\b"
)
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905

_MARKUP = re.compile(r"^```\w*$|~~[^~\n]*~~|`+|\\[()\[\]]|\\(?=_)", re.MULTILINE)
#: In a span of code, underscores are no emphasis.
_EMPHASIS = re.compile(r"(`[^`\n]+`)|(?<![\w./])(_{1,3})([^_\s].{0,200}?)\2(?![\w(]|\.\w)")
_OUTER_UNDERSCORE = re.compile(r"(?<!\w)_|_(?!\w)")
_NUMBER_LIST = re.compile(r"\[[\d.-]+(?:,[\d.-]+)+\]")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_RESPELLINGS = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"(?<!\S)-([$\u00a3\u00a5\u20ac])(?=\d)", r"\1-"),
        (r"\bv(?=\d+\.\d)", ""),
        (r"(?<=\d{4}-\d\d-\d\d)T(?=\d)", " "),
        (rf"\b((?:{_MONTHS})[a-z]*\.? \d\d?)(?:st|nd|rd|th)\b", r"\1"),
        (rf"(?<=\d)(?:st|nd|rd|th)(?: of)?(?= (?:{_MONTHS}))", ""),
        (r"(?<=\d) ?(?:%|per ?cent\b)", "%"),
        # Thai, Japanese, Chinese and Korean join a value to the words around it.
        (r"[\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af]", r" \g<0> "),
    ]
]
#: Where a text may have a space, whether or not the wanted one has: `250 ms`, and `a, b`.
_OPTIONAL_SPACE = re.compile(r"(?<=\d)\s*(?=[^\W\d_])|(?<=,)\s*(?=\S)")


def plain(text: str, wanted: str) -> str:
    """A text in one spelling, and without Markdown's marks, but for those that `wanted` has."""
    bare = text = text.translate(TYPOGRAPHY)
    if not _OUTER_UNDERSCORE.search(wanted):
        bare = _EMPHASIS.sub(lambda found: found[1] or found[3], bare)
    bare = _MARKUP.sub("", bare if "*" in wanted else bare.replace("*", ""))
    bare = _NUMBER_LIST.sub(lambda found: found[0].replace(",", ", "), bare)
    for pattern, replacement in _RESPELLINGS:
        bare = pattern.sub(replacement, bare)
    return bare if bare.strip() else text


def undated(text: str) -> str:
    """The text with a date's month and day, and each time of day, blanked: they are no numbers."""
    return _DATE_OR_TIME.sub(lambda part: " " * len(part[0]), text)


def spans_of(text: str, wanted: str) -> Iterator[Span]:
    """Where a plain text has the wanted one: as whole words in any case, or a number by value."""
    if not NUMBER.fullmatch(wanted):
        yield from (one.span() for one in _pattern_of(wanted.strip()).finditer(text))
        return
    found = [one.span() for one in NUMBER.finditer(undated(text)) if _is_same(one[0], wanted)]
    if wanted.isdecimal() and len(wanted) < 3 and int(wanted) < len(_SPELLED) and not found:
        # "one" is more often a pronoun, and "twenty-five" is not five.
        alone = r"(?=\W*\Z)" * (wanted == "1")
        spelled = rf"(?i)(?<![\w-]){_SPELLED[int(wanted)]}{alone}(?![\w-]| {_SCALE})"
        found = [one.span() for one in re.finditer(spelled, text)]
    yield from found


def _pattern_of(wanted: str) -> re.Pattern[str]:
    pieces = (r"\s+".join(map(re.escape, one.split())) for one in _OPTIONAL_SPACE.split(wanted))
    words = r"\s*".join(pieces)
    # C++ is not C, nor is config.py.bak config.py, nor 2.4.1-rc1 2.4.1.
    longer = [r"\w", r"[.,]\d", r"\+\+", r"#(?!\w)"]
    longer += [r"\.\w"] * ("." in wanted) + [r"-[a-z]"] * wanted[-1:].isdigit()
    return re.compile(rf"(?i)(?<!\w)(?<!\d[.,])(?<!\bnon-){words}(?!{'|'.join(longer)})")


def _is_same(said: str, wanted: str) -> bool:
    """By value, but 3.10 may be a version and 007 a code, which 3.1 and 7 are not."""
    said, wanted = _as_literal(said), _as_literal(wanted)
    value = Decimal(wanted)
    if said == wanted or Decimal(said) != value:
        return said == wanted
    is_padded = any(re.match(r"0\d", one) for one in (said, wanted))
    is_no_version = value == value.to_integral_value() or abs(value) < 1 or "e" in said + wanted
    return is_no_version and not is_padded


def _as_literal(number: str) -> str:
    """`1,500` as `1500`, and `2 million` as `2e6`."""
    bare = re.sub(r"[,_\s]", "", number.lower())
    return re.sub(r"[a-z]{2,}", lambda scale: f"e{_SCALES[scale[0]]}", bare)
