"""Hints for the syntax errors that editors and chat windows bring into JSON, TOML and YAML."""

import re

_COMMON = {
    r"(?m)^```": "Take out the Markdown fence.",
    r"[\u2018\u2019\u201c\u201d]": "Use straight quotes, not curly ones.",
    r"[\u00a0\u202f\u200b]": "There is a no-break or zero-width space. Use a plain one.",
}
_DECIMAL_COMMA = {r"[=:] *-?\d+,\d": "Write a number with a decimal point."}
_HINTS = {
    "JSON": {
        r"(?m)(?:^|[\s,])(?://|/\*|#)": "JSON has no comments.",
        r",\s*[]}]": "Take out the comma after the last item.",
        **_DECIMAL_COMMA,
        r"[{:,\[] ?'|: (?:True|False|None)\b": "This looks like Python. Write it with json.dumps.",
    },
    "TOML": {**_DECIMAL_COMMA, r'"[A-Za-z]:\\': "Put a path with backslashes in single quotes."},
    "YAML": {r"(?m)^ *\t": "Indent with spaces, not tabs."},
}
_NEAR = 60
#: YAML takes such a line for text, and fails only on a later one.
_HARD_SPACE_AFTER_KEY = re.compile(r"(?m)^[ \w-]+:[\u00a0\u202f]")


def advice(kind: str, text: str, at: int) -> str:
    """A sentence after a space, if the text near the error at `at` shows a known mistake."""
    start = max(at - _NEAR, 0)
    hints = (
        (min(abs(start + found.start() - at), abs(start + found.end() - at)), sentence)
        for pattern, sentence in (_COMMON | _HINTS[kind]).items()
        for found in re.finditer(pattern, text[start : at + _NEAR])
    )
    if nearest := min(hints, default=None):
        return f" {nearest[1]}"
    if kind == "YAML" and (key := _HARD_SPACE_AFTER_KEY.search(text, 0, at)):
        line = text.count("\n", 0, key.start()) + 1
        return f" Line {line} has a no-break space after its key. Use a plain one."
    return ""
