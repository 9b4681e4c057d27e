"""Times as a person types them in a filter. A day is one on this machine's clock."""

import re
import time
from datetime import datetime, timedelta

from pawl.core.errors import UsageError
from pawl.formats.times import to_seconds

DAY = 86_400
DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30, "y": 365}
_AGE = re.compile(r"(\d{1,4}) ?(h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?|months?|y(?:ears?)?)(?: ago)?")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NAMED_DAY = rf"today|yesterday|(?:last )?(?:{'|'.join(_WEEKDAYS)})|\d{{4}}-\d\d-\d\d"


def moment_of(text: str | None, *, end: bool = False) -> float | None:
    """A date, a named day or an age like `7d`, in seconds. With `end`, a day counts to its end."""
    if not text:
        return None
    spelled = text.strip().lower()
    if age := _AGE.fullmatch(spelled):
        return time.time() - _in_days(age) * DAY
    try:
        if re.fullmatch(NAMED_DAY, spelled):
            return start_of(spelled) + DAY * end
        seconds = to_seconds(text)
    except (ValueError, OverflowError) as error:
        raise UsageError(
            f"{error}. Give a date such as 2024-03-15, or an age such as 7d."
        ) from error
    return seconds + DAY * (end and ":" not in text and not seconds % DAY)


def days_of(text: str) -> float:
    """A number of days, or an age like `2w`."""
    spelled = text.strip().lower()
    if age := _AGE.fullmatch(spelled):
        return _in_days(age)
    if not re.fullmatch(r"\d{0,5}\.?\d{1,5}", spelled):
        raise UsageError(f"{text!r} is no age. Give a number of days, or an age such as 2w.")
    return float(spelled)


def _in_days(age: re.Match[str]) -> float:
    return int(age[1]) * DAYS[age[2][0]]


def start_of(day: str) -> float:
    """The start of a day on this machine's clock."""
    today, name = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0), day.split()[-1]
    if name[0].isdigit():
        return datetime.fromisoformat(name).timestamp()
    if name in _WEEKDAYS:
        back = (today.weekday() - _WEEKDAYS.index(name)) % 7 or 7 * (name != day)
    else:
        back = int(name == "yesterday")
    return (today - timedelta(back)).timestamp()
