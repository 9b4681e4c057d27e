"""A short note, read as a statement: what it is about, the values that it gives, and its mood."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pawl.memory.terms import content_terms

#: A longer note says several things, and no one newer note settles them all.
MAX_LENGTH = 300


def _any(words: str) -> str:
    return rf"\b(?:{'|'.join(words.split()).replace('_', ' ')})\b"


def _sign(words: str, more: str = "") -> re.Pattern[str]:
    return re.compile(_any(words) + more, re.IGNORECASE)


_NUMBER_WORDS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NUMBER = rf"(?:\d+(?:[.,]\d+)*k?|{'|'.join(_NUMBER_WORDS)})"
_MONTH = (
    r"(?-i:Jan(?:uary)?|Feb(?:ruary)?|March|April|May|June|July|Aug(?:ust)?|(?:Sept|Nov"
    r"|Dec)(?:ember)?|Oct(?:ober)?)"
)
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
#: The first kind that fits decides.
_VALUES = re.compile(
    "|".join(
        rf"(?<![\w/.#-])(?P<{kind}>{pattern})(?![\w-])"
        for kind, pattern in {
            "place": r"#[a-z][\w-]+|\w+://\S*[\w/]|~?[\w.-]*/[\w./-]*[\w/]|[\w-]+(?:\.[a-z][\w-]+){2,}",
            "clock": r"\d{1,2}:\d\d(?: ?[ap]m)?|\d{1,2} ?[ap]m|noon|midnight",
            "date": (
                rf"\d{{4}}-\d\d-\d\d|{_DAY} (?:of )?{_MONTH}|{_MONTH}(?: {_DAY})?"
                rf"|\d{{1,2}}(?:st|nd|rd|th)"
            ),
            "weekday": r"(?:mon|tues|wednes|thurs|fri|satur|sun)days?",
            "span": (
                rf"{_NUMBER}[ -]?(?:ms|s|h|d|(?:sec|second|min|minute|hour|day|week"
                r"|month|year)s?)"
            ),
            "size": rf"{_NUMBER} ?[kmgt]i?b",
            "share": rf"{_NUMBER} ?(?:%|percent)",
            "money": rf"[$€£]{_NUMBER}|{_NUMBER} (?:dollars|euros|pounds)",
            "pace": r"(?:hourly|daily|nightly|weekly|monthly|quarterly)(?=\W*$| at | now)",
            "switch": (
                r"enabled|disabled|(?:(?<=is )|(?<=is now )|(?<=turned ))(?:on|off)(?=\W*$"
                r"| in | for | by )"
            ),
            "number": rf"v?{_NUMBER}(?:\.x)?",
        }.items()
    ),
    re.IGNORECASE,
)
#: After one of these, a number is a name.
_NAMING = _sign(
    "bug issue ticket pr rule step phase item stage tier case invoice order code error room",
    r" #?$",
)
_MAIN_VERB = _sign("is are has have runs uses holds serves needs gets")

#: Verbs that take an earlier value for granted.
_CHANGES = """
    moved moving switched migrated changed raised lowered bumped increased decreased reduced cut
    slipped pushed extended shortened upgraded downgraded rerouted renamed rescheduled updated
    doubled halved relocated
"""
_FILLERS = """
    now currently nowadays today new fyi note update heads up btw reminder effective immediately
    going forward every each per get go set use will find can all everyone people land sits
    starting onwards exactly ever take
"""
_WHEN = re.compile(
    r"\b(?:as of|since|from|starting) (?:today|now|yesterday|(?:this|last) \w+)(?: on)?|these days"
    r"|for good|(?<=kick) off|(?<=kicks) off",
    re.IGNORECASE,
)
#: The words of a row name one property.
_SYNONYMS = """
    keep retain retention kept
    limit cap capped max maximum ceiling quota
    min minimum least
    start begin kick
    expire expiry ttl lifetime valid last
    own owner
    production prod
    need require
    live located under
    night nightly
    repo repository
    db database
    config configuration
"""
_CONCEPTS = {
    term: content_terms(row)[0] for row in _SYNONYMS.splitlines() for term in content_terms(row)
}
_EMPTY = frozenset(content_terms(f"{_CHANGES} {_FILLERS}"))

CHANGED = _sign(_CHANGES)
HEDGED = _sign(
    r"""
    might may_be maybe perhaps possibly probably apparently allegedly supposedly reckons? heard
    rumou?r\w* thinks? thought believe[sd]? claims? claimed suspects? guess seems? unconfirmed
    not_(?:sure|confirmed|verified) unverified someone somebody iirc afaik according_to
    """,
    r"|\?",
)
#: It tells of what was, what may come, or what holds besides or for a while.
BESIDE = _sign(r"""
    also too additionally as_well another besides both either only except unless if when
    whenever while during until temporar\w+ briefly for_now once was were had took ran used_to
    previously formerly originally ago back_in in_(?:19|20)\d\d last_(?:year|spring|summer|winter)
    plan\w*_(?:to|is) planned propos\w+ consider\w* want\w* hope\w* would could should
    will(?!_find) next soon tried trial(?:l?ing|l?ed) experiment\w* sometimes usually fallback
    otherwise tomorrow (?<!as_of_)(?<!since_)(?<!from_)this_(?:week|sprint|time|month)
""")
NEGATED = _sign("not no never without cannot nothing nobody", r"|n['\u2019]t\b")
#: One can have many of what follows.
MANY = _sign(r"""
    support\w* accept\w* export\w* import\w* translated depend\w* integrat\w* available includ\w*
    access compatible works?_(?:on|with) tested targets? contains? offers? reads? writes? sends?
    calls? blocks? skips? ignores? opens? closed fixed merged released added shipped
""")

_ASIDE = re.compile(r"(?:[.!;,]|\s[-\u2013\u2014]+)\s+|\s(?=because\b|so\b)", re.IGNORECASE)
_QUALIFYING = _sign("in on for at but and or with from to via per not")


class Value(NamedTuple):
    kind: str
    text: str


@dataclass(frozen=True)
class Statement:
    #: Without any remark that trails it.
    text: str
    #: Whether that is all of the note.
    whole: bool
    terms: frozenset[str]
    values: frozenset[Value]
    #: The values that stand before the verb, and so name the subject.
    naming: frozenset[Value]


@lru_cache(maxsize=2000)
def read_statement(note: str) -> Statement:
    text = _without_asides(note.strip())
    rest = _WHEN.sub(" ", text)
    verb = _MAIN_VERB.search(rest)
    values, naming = set(), set()
    for found in _VALUES.finditer(rest):
        value = Value(str(found.lastgroup), _plain(found[0], str(found.lastgroup)))
        values.add(value)
        before = rest[: found.start()]
        if (
            (verb and verb.start() > found.start())
            or not concepts(before)
            or _NAMING.search(before)
        ):
            naming.add(value)
    terms = concepts(_VALUES.sub(" ", rest))
    return Statement(text, text == note.strip(), terms, frozenset(values), frozenset(naming))


def concepts(text: str) -> frozenset[str]:
    terms = (_CONCEPTS.get(term, term) for term in content_terms(text.replace("'s ", " ")))
    letters = (word.lower() for word in re.findall(r"(?<=\w )(?:A|I|US|IT)\b(?!')", text))
    return frozenset({*terms, *letters}) - _EMPTY


def _without_asides(note: str) -> str:
    """A clause of its own after the point is a remark. One that qualifies the point is kept."""
    for gap in _ASIDE.finditer(note):
        head, tail = note[: gap.start()], note[gap.end() :]
        complete = len(concepts(head)) >= 2 and len(head.split()) >= 4
        gives_value = _VALUES.search(tail) and not _VALUES.search(head)
        if complete and len(tail.split()) >= 3 and not (gives_value or _QUALIFYING.match(tail)):
            return head
    return note


def _plain(text: str, kind: str) -> str:
    if kind == "place":
        return text.rstrip("/")
    words = (
        str(_NUMBER_WORDS.index(w) + 1) if w in _NUMBER_WORDS else w for w in text.lower().split()
    )
    joined = "".join(words).replace("enabled", "on").replace("disabled", "off")
    return re.sub(r"(?<=\d)-?(s|mi|mo|h|d|w|y)[a-z]*$|(?<=day)s$|,(?=\d{3})", r"\1", joined)
