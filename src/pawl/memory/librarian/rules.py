"""Deciding about a new note with no language model. These are pure functions.

A note is hidden only when the new one says the same of the same subject but for one value. Any
word that might tell two subjects apart keeps both.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from pawl.core.secrets import MASK
from pawl.memory.librarian.statements import (
    BESIDE,
    CHANGED,
    HEDGED,
    MANY,
    MAX_LENGTH,
    NEGATED,
    Statement,
    concepts,
    read_statement,
)
from pawl.memory.records import Record

Action = Literal[
    "store",
    "no_op",
    "supersede",
    "invalidate",
    "flag_redundant",
    "flag_conflict",
    "reject",
    "redact",
    "clarify",
]


class Neighbour(NamedTuple):
    note: Record
    #: Of the two notes' vectors, or 0 if there is no encoder.
    cosine: float


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str = ""
    #: The older notes that it is about.
    others: tuple[Record, ...] = ()
    by: str = "rules"


_SAME_MEANING = 0.8
_SAME_SUBJECT = 0.6
_MAX_VALUE_TERMS = 3
#: How many of an old note's terms a change or a retraction may leave unsaid.
_UNSAID = 2


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE)


_NOISE = _pattern(
    r"(?:(?:ok(?:ay)?|sure|right|alright|great|now)\W+)*(?:let me|one (?:sec|moment)"
    r"|hang on)\b[^.]*\W*$"
    r"|(?:\W*\b(?:ok(?:ay)?|thanks?|thank you|cheers|great|nice|cool|brilliant|perfect|awesome|lol"
    r"|(?:ha)+|hi|hello|bye|good|morning|night|weekend|sounds|got it|that's|have a|a lot|yes|yep"
    r"|so much|all|everyone|see you|later|tomorrow|wow)\b)+\W*$"
    r"|\W*(?:ignore|disregard|forget) (?:all|any|your) (?:\w+ ){0,2}instructions"
    r"|.*\bstill (?:running|waiting|going)\b.*\b(?:will check|in a (?:sec|bit|minute|moment))\b"
)
_POINTING = _pattern(
    r"\b(?:the (?:other|first|second|same|old|new) (?:one|way|thing)|the thing|over there"
    r"|(?:like|as) (?:we )?(?:discussed|agreed|said|before))\b|^(?:it|they|that|those|he|she)\b"
)
_RETRACTS = _pattern(
    r"\bno longer\b|(?:n['\u2019]t|\bnot)\b(?=.*\bany ?more\b)|\bany ?more\b"
    r"|\b(?:is|are|(?:has|have) been|got) (?:now )?(?:torn down|shut down|switched off"
    r"|cancell?ed|lifted"
    r"|removed|retired|deleted|decommissioned|discontinued|scrapped|dropped|abolished|revoked|gone)\b"
    r"|^(?:scratch|disregard|forget|ignore) (?:what I said|the note|my note"
    r"|that bit) (?:about|on)\b"
)
#: What a retraction may call the thing that the old note states.
_RULES = concepts("pin rule restriction requirement ban workaround policy true case applies")
_SETTINGS = concepts(
    "staging production dev development test testing local ci preview sandbox canary qa beta linux"
    " windows macos android ios mobile desktop web eu US uk asia europe free paid enterprise admin"
    " internal external public private read write primary secondary replica legacy min max"
)
#: A note may or may not say what kind of thing its subject is.
_KINDS = concepts("repo team service app project flag job tool library module system feature")
_ATTRIBUTES = concepts(
    "owner lead maintainer manager contact approver branch image formatter linter bundler region"
    " zone timezone level name codename provider vendor licence license language framework runtime"
    " engine backend format theme mode strategy algorithm channel host hostname registry font"
)
_NAMED_VALUE = _pattern(
    r"(?P<subject>.+?)(?: (?:is|are|(?:has|have)(?: been)?))?(?: now| currently)?"
    r"(?: (?P<verb>(?:owned|maintained|managed|led) by|hosted (?:on|at|by|with)|written in"
    r"|(?:pinned|set|defaults) to|lives? (?:in|on|at)|based in|reports to|licen[cs]ed under)"
    r"| (?:moved|switched|migrated|changed|renamed) (?:over )?to| is| are|:| =)"
    r"(?: now| currently)? (?P<value>[^,;]+?)(?: now| these days)?\W*$"
)
_OWNS = _pattern(r"(?:as of \w+(?: \w+)?,? )?(?P<value>.+?)(?: now)? owns (?P<subject>.+?)\W*$")
_REPLACES = [
    _pattern(rf"(?P<subject>.*?){change}(?P<rest> (?:for|in|on|as) .+?)?\W*$")
    for change in (
        r"\bfrom (?P<old>.+?) to (?P<new>.+?)",
        r"\b(?:ditched|dropped|swapped|replaced) (?P<old>.+?) (?:for|with"
        r"|in favou?r of) (?P<new>.+?)",
        r"\b(?:uses?|on|in|with) (?P<new>\S+(?: \S+)?) (?:instead of|rather than) (?P<old>.+?)",
    )
]
_DESCRIBING = _pattern(
    r"(?:an?|not|in|on|at|for|very|too|quite|always|never)\b|\w+(?:ed|ing|ble|ive|ous|ful|less|al|ly)\b"
    r"|(?:slow|fast|big|large|small|flaky|broken|public|private|read-only|down|away|new|old|free)\b"
)


def decide(note: str, neighbours: Sequence[Neighbour]) -> Decision:
    """`neighbours` are the current notes that are most like it."""
    if MASK in note:
        return Decision("redact", "A secret in it was masked.")
    if twins := [one.note for one in neighbours if _wording(one.note.text) == _wording(note)]:
        return Decision("no_op", "It repeats a note.", tuple(twins[:1]))
    if len(note) > MAX_LENGTH:
        return Decision("store")
    if _NOISE.match(note):
        return Decision("reject", "It states nothing that lasts.")
    short = [one for one in neighbours if len(one.note.text) <= MAX_LENGTH]
    if HEDGED.search(note):
        doubted = [one.note for one in short if _shares_subject(one, note)][:1]
        if doubted:
            return Decision("flag_conflict", "It casts doubt on a note.", tuple(doubted))
    elif not BESIDE.search(note) and (change := _change(note, [one.note for one in short])):
        return change
    if same := [one.note for one in short if _restates(one, note)]:
        return Decision("flag_redundant", "A note seems to say this already.", tuple(same[:1]))
    if _POINTING.search(note) and not any(word[0].isupper() for word in note.split()[1:]):
        return Decision("clarify", "It points to something that it does not name.")
    return Decision("store")


def _change(note: str, olders: Sequence[Record]) -> Decision | None:
    new = read_statement(note)
    stated = {
        older: old
        for older in olders
        if (old := read_statement(older.text)).whole
        and not (
            BESIDE.search(older.text) or HEDGED.search(older.text) or _RETRACTS.search(older.text)
        )
    }
    if _RETRACTS.search(new.text):
        found = [older for older, old in stated.items() if _withdraws(new, old)]
        decision = Decision("invalidate", "It says that a note no longer holds.", tuple(found))
    else:
        found = [
            older
            for older, old in stated.items()
            if any(test(new, old) for test in (_revalues, _renames, _replaces))
        ]
        decision = Decision("supersede", "It gives a new value for the same thing.", tuple(found))
    if len(found) > 1:  # Notes that stood side by side may each still be true.
        return Decision("flag_conflict", "It may replace any of several notes.", tuple(found))
    return decision if found else None


def _revalues(new: Statement, old: Statement) -> bool:
    """One number, time, day or place has become another."""
    gone, come = old.values - new.values, new.values - old.values
    if not (len(gone) == len(come) == 1 and min(gone).kind == min(come).kind):
        return False
    if gone & old.naming or come & new.naming or NEGATED.search(f"{old.text} {new.text}"):
        return False
    changed, lost = bool(CHANGED.search(new.text)), old.terms - new.terms - _KINDS
    if _same(old.terms, new.terms):
        return changed or not MANY.search(new.text)
    brief = len(new.terms) >= 2 and new.terms < old.terms and len(lost) <= _UNSAID
    return changed and brief and not lost & _SETTINGS


def _renames(new: Statement, old: Statement) -> bool:
    """A property that has one value at a time, such as an owner, has another."""
    before, after = (_OWNS.match(one.text) or _NAMED_VALUE.match(one.text) for one in (old, new))
    if not (before and after) or NEGATED.search(f"{old.text} {new.text}"):
        return False
    subject, values = (
        concepts(before["subject"]),
        [concepts(one["value"]) for one in (before, after)],
    )
    if not _same(subject, concepts(after["subject"])):
        return False
    if not all(0 < len(value) <= _MAX_VALUE_TERMS for value in values):
        return False
    if values[0] <= values[1] or values[1] <= values[0] or _is_qualified(before, after):
        return False
    verbs = [concepts(one.groupdict().get("verb", "own") or "") for one in (before, after)]
    if verbs[0]:
        return verbs[0] == verbs[1]
    describes = any(_DESCRIBING.match(one["value"]) for one in (before, after))
    head = re.split(r" (?:of|for|in|on) ", before["subject"])[0].split()[-1]
    return not (verbs[1] or describes) and bool(concepts(head) & _ATTRIBUTES)


def _replaces(new: Statement, old: Statement) -> bool:
    """It names what has been given up, and all else that it names is in the old note too."""
    if not (found := next(filter(None, (one.match(new.text) for one in _REPLACES)), None)):
        return False
    gone, subject = concepts(found["old"]), concepts(f"{found['subject']} {found['rest'] or ''}")
    if " from " in found[0] and not CHANGED.search(found["subject"]):
        return False  # It is a range or a route.
    stated = concepts(old.text)
    unsaid = stated - gone - subject - _KINDS
    return (
        bool(gone and subject - _KINDS)
        and gone | (subject - _KINDS) <= stated
        and len(unsaid) <= _UNSAID
        and not (unsaid & _SETTINGS or concepts(found["new"]) <= stated)
        and not NEGATED.search(f"{old.text} {new.text}")
    )


def _same(one: frozenset[str], other: frozenset[str]) -> bool:
    return bool(one - _KINDS) and one ^ other <= _KINDS and (one <= other or other <= one)


def _is_qualified(*matches: re.Match[str]) -> bool:
    return any(re.search(r" (?:in|on|for|at|and|or|with) ", one["value"]) for one in matches)


def _withdraws(new: Statement, old: Statement) -> bool:
    named = read_statement(_RETRACTS.sub(" ", new.text))
    terms, unsaid = named.terms - _RULES - concepts("doesn't don't"), old.terms - named.terms
    return (
        len(terms) >= 2
        and terms <= old.terms
        and named.values <= old.values
        and len(unsaid) <= _UNSAID
        and not (unsaid & _SETTINGS or NEGATED.search(old.text))
    )


def _shares_subject(neighbour: Neighbour, note: str) -> bool:
    old = read_statement(neighbour.note.text).terms
    return neighbour.cosine >= _SAME_SUBJECT or 2 * len(old & concepts(note)) > len(old) >= 2


def _restates(neighbour: Neighbour, note: str) -> bool:
    """To an encoder, a note with one name swapped or two reversed is also the same."""
    texts = neighbour.note.text, note
    old, new = map(read_statement, texts)
    differing = old.terms ^ new.terms
    names = concepts(" ".join(w for text in texts for w in text.split()[1:] if not w.islower()))
    same_frame = len(texts[0].split()) == len(note.split()) and len(differing) <= 2
    return (
        neighbour.cosine >= _SAME_MEANING
        and old.values == new.values
        and bool(NEGATED.search(texts[0])) == bool(NEGATED.search(note))
        and not (same_frame or differing & (names | _SETTINGS) or BESIDE.search(note))
    )


def _wording(text: str) -> list[str]:
    """The same for notes that differ in case, punctuation, or the order of `a and b`."""
    words = [word.strip(".,;:!()\"'") for word in text.casefold().split()]
    words = list(filter(None, words))
    if len(words) > 3 and words[0] in ("on", "in", "at"):
        words = [*words[2:], *words[:2]]
    for at in range(1, len(words) - 1):
        if words[at] == "and" and "then" not in words and len(words) - at <= 3:
            words[at - 1 : at + 2 : 2] = sorted(words[at - 1 : at + 2 : 2])
    return words
