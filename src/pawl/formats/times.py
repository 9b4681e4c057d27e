"""Times, as files spell them. One with no zone is in UTC, wherever it is read."""

import re
from datetime import UTC, date, datetime

_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"CET": 1, "CEST": 2, "JST": 9, "UTC": 0, "GMT": 0, "Z": 0}
_EPOCH_NUMBER = re.compile(r"\d{9,19}(?:\.\d+)?")
_YEAR_FIRST = re.compile(r"\d{4}\D")
_DOTTED = re.compile(r"\d\d?\.\d\d?\.\d{4}")
#: The year 5138 in seconds. A larger number is in milliseconds, or in a finer unit yet.
_MAX_SECONDS = 1e11


def to_seconds(value: object) -> float:
    """Seconds since the epoch. Raises `ValueError`, with a reason, for what is not one time."""
    if isinstance(value, float) and 0 <= value < _MAX_SECONDS:
        return value
    if isinstance(value, str):
        text = " ".join(value.split())
        value = float(text) if _EPOCH_NUMBER.fullmatch(text) else _parse(text)
    if isinstance(value, date):
        moment = value if isinstance(value, datetime) else datetime(*value.timetuple()[:3])
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < 1e20:
        raise ValueError(f"{str(value)[:40]!r} is not a time")
    while value > _MAX_SECONDS:
        value /= 1000
    return float(value)


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _parse(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    # Two readings, on different defaults, agree only if the text gives the whole date one way.
    first = _read(text, datetime(2000, 1, 1), day_first=bool(_DOTTED.match(text)))
    second = _read(text, datetime(2004, 3, 3), day_first=not _YEAR_FIRST.match(text))
    if first != second:
        raise ValueError(f"the date {text!r} can be read in more than one way. Write YYYY-MM-DD")
    return first


def _read(text: str, default: datetime, *, day_first: bool) -> datetime:
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> int | None:
        return _ZONES[name] * 3600 if name and offset is None else offset

    try:
        return parser.parse(text[:100], default=default, dayfirst=day_first, tzinfos=zone)
    except (ValueError, OverflowError, KeyError) as error:
        raise ValueError(f"{text[:40]!r} is not a time. Write it as 2024-03-15T09:30Z") from error
