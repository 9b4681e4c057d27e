"""Reading a worker's words for a verdict, or for the news that it gave up. They are English."""

import re
from collections.abc import Iterable

APPROVE, BLOCK = "approve", "block"

_MARKUP = r"[\s*_#>`\"'-]*+"
_STATED = re.compile(
    rf"^{_MARKUP}(?:(?:my|final|overall|review|the) ){{0,2}}(?:verdict|decision|recommendation)"
    rf"[*_]*(?: is)?[ \t*_]*(?:[:=\u2014\u2013-]|(?<= is )|$)\W*+(?P<said>.+)",
    re.IGNORECASE | re.MULTILINE,
)
_APPROVAL = re.compile(
    r"\W*(?:approved?|lgtm|pass(?:ed)?|accept(?:ed)?|ship it)[*_]*(?:\s*$|\s*[^\w\s?])", re.I
)
#: With one of these, an approval is not of the work as it stands.
_CONDITION = re.compile(
    r"\b(?:but|if|once|after|unless|until|pending|provided|except|however|not|block\w*)\b|n't",
    re.IGNORECASE,
)
_HARMLESS = re.compile(r"\b(?:no|non-?|nothing)\s*block\w*", re.IGNORECASE)
_OBJECTION = re.compile(
    rf"(?:^|[.!] ){_MARKUP}"
    r"(?:(?:please |I )?(?:do not|don't|cannot|can't) (?:merge|land|ship|approve)"
    r"|(?:I )?request(?:ing)? changes|changes (?:are )?(?:requested|required)|not approved"
    r"|(?:block(?:ed)?|reject(?:ed)?|nack)[*_]*(?:[.,:!]| -|$))",
    re.IGNORECASE | re.MULTILINE,
)
_UNABLE = (
    r"(?:I|we) (?:could ?n[o']t|can ?n?[o']t|(?:was|were|am|are) (?:unable|not able) to|failed to)"
)
_GAVE_UP = re.compile(
    rf"(?:{_UNABLE}|^\W*(?:could not|unable to|failed to)) (?:do|complete|finish|solve|meet) "
    r"(?:this|it|that|the (?:task|goal|work|job))\b|\b(?:I|we) (?:give|gave|am giving) up\b",
    re.IGNORECASE,
)
_COULD_NOT = re.compile(
    rf"(?:{_UNABLE}|^\W*(?:could not|unable to|cannot|giving up))(?! (?:find|see) any)"
    r"|\b(?:cannot|could not) be (?:done|met)",
    re.IGNORECASE,
)


def verdict_of(said: str) -> str | None:
    """Of the words that follow `Verdict:`. Whatever is no plain approval blocks."""
    if not said.strip():
        return None
    plain = _APPROVAL.match(said) and not _CONDITION.search(_HARMLESS.sub("", said))
    return APPROVE if plain else BLOCK


def verdict_in(words: str) -> str | None:
    """The verdict that some prose states, if it states one."""
    words = words.replace("\u2019", "'")
    found = [verdict_of(match["said"]) for match in _STATED.finditer(words)]
    if _OBJECTION.search(words):
        found.append(BLOCK)
    # Without the word "verdict", only an opening that can mean nothing else approves.
    opening = words.strip().partition("\n")[0]
    if re.match(r"\W*(?:approved?|lgtm)\b", opening, re.I) and verdict_of(opening) == APPROVE:
        found.append(APPROVE)
    return strictest(found)


def strictest(verdicts: Iterable[str | None]) -> str | None:
    given = set(verdicts)
    return BLOCK if BLOCK in given else APPROVE if APPROVE in given else None


def gave_up(sayings: Iterable[str], *, idle: bool) -> bool:
    """`idle` is for a lane that was to change files and changed none, where less is enough."""
    texts = [text.replace("\u2019", "'") for text in sayings]
    return any(_GAVE_UP.search(text) or (idle and _COULD_NOT.search(text)) for text in texts)
