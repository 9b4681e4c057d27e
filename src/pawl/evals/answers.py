"""Reading an answer by its words: what it finally says, and whether it commits to a value.

A value that is denied, taken back or offered among guesses is not an answer. That goes by English.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from pawl.evals.spelling import NUMBER, TYPOGRAPHY, Span, plain, spans_of, undated
from pawl.memory.llm import refusals


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_CANNOT_TELL = _words(
    r"\b(?:(?:cannot|can't|could not|couldn't) be (?:determined|answered|found)"
    r"|(?:do not|don't) know|(?:is|are)(?: not|n't) (?:specified|stated|documented|recorded)"
    r"|do(?:es)?(?: not|n't) (?:say|specify|state)|I (?:could not|couldn't|was unable to))\b"
)
#: After an opening such as "The README doesn't say", this brings an answer all the same.
_ALL_THE_SAME = _words(r"\b(?:but|however|though|although)\b(?:(?!\bno|n't).){0,80}?(?<!\w)\d")
_OPENING = 300

_THINKING = _words(r"\A\s*<think(?:ing)?>(?s:.*?)</think(?:ing)?>")
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]*\})*)\}")
_LATEX_TEXT = re.compile(r"\\(?:text|math)[a-z]*\{([^{}]*)\}")
_FINAL = _words(r"(?m)\bfinal answer(?: is\b:?|:)|(?:^|(?<=[.!?] ))[#> ]*answer:|<answer>")
_LEAD_IN = _words(r"\A(?:the answer is|it is|it's)\b:? *")
_SIGN_OFF = _words(
    r"(?<=[\n.!]) ?(?:let me know|(?:I )?hope th\w+ helps|feel free)[^\d\n]{0,200}\Z"
)

_BREAK = _words(
    r"[.!?]\s|[,;:]\s|[\n()\u2014\u2013]| - |\b(?:but|and|so|because|since|which|while|whereas)\b"
)
_DENIAL = _words(
    r"(?:\bnot(?! only| just)|n't|\bcannot|\bnever|\bneither|\bnor|\bno longer|\brather than"
    r"|\binstead of|\bother than|\bused to|\bformerly|\bpreviously|\bunsure|\bno idea)\b"
)
_COPULA = _words(r"\b(?:is|are)\b")
_OPINION = _words(r"\b(?:think|believe|whether|if|that|sure|say)\b")
_LIMIT = _words(r"\b(?:exceeds?|(?:more|less|fewer|longer|larger) than|above|below|beyond|until)\b")
_NO_AS_DETERMINER = _words(r"no +(?!(?:it|they|there|the|this|that|I|you|we|because|since)\b)\w")
_DENIED_AFTER = _words(
    r"""["']?\?\s+No\b|["']? (?:is|was)(?:n't| not| no longer) (?:it\b|right|correct|used|the )"""
)
_FAULTED_AFTER = _words(r"""["']? (?:is|was|would be) (?:wrong|incorrect|false)\b""")
_CHANGED_FROM = _words(
    r"\b(?:chang|mov|switch|bump|rais|lower|updat|upgrad|renam|increas|reduc)ed\b.*\bfrom \S*\Z"
)
_CODE_NAME = _words(r"[a-z][_/.][a-z]")
_PLACE = _words(r"\b(?:line|row|column|step|test) \Z")
_HEDGE = _words(r"\b(?:maybe|perhaps|possibly|could|might|may|guess\w*|either|one of|try)\b")
_PAST = _words(r"\b(?:thought|says|said|was|were|originally|at first|initially|defaults?)\b")
_TURN = _words(r"\b(?:but|however|now)\b")
_CORRECTION = _words(
    r"(?:^|[.!?,;\n\u2014]\s*)(?:actually|wait|correction|sorry|no|on second thought)\b[,:.]"
)
_OR_BEFORE = _words(r"""(\S+?)["']?,? \(?or (?:maybe |perhaps |possibly )?["']?\Z""")
_OR_AFTER = _words(
    r"""["']?(?:(?:, [^\s,]+(?: [^\s,]+)?)*),? \(?or (?:maybe |perhaps |possibly )?["']?(.*)"""
)
#: What stands between two items of a list.
_SEPARATOR = _words(r"(?:[\s,;/|\"'?\u2022]|- |\b(?:and|or|maybe|perhaps|port)\b)+")
_BULLET = re.compile(r"(?m)^[ \t]*(?:[-+\u2022]|\d{1,2}[.)])[ \t]+(?=\S)")
#: How far from a mention its clause, or its list, is looked for.
_REACH = 200
_MAX_MENTIONS = 200


def abstains(answer: str) -> bool:
    """Whether an answer's first sentence says that it does not know, and offers nothing else."""
    opening = re.split(r"(?<=[.!?])\s", answer.strip()[:_OPENING].translate(TYPOGRAPHY))[0]
    declines = refusals.judge(opening)[0] == "declined" or _CANNOT_TELL.search(opening)
    return bool(declines) and not _ALL_THE_SAME.search(opening)


def final_answer(answer: str) -> str:
    """What follows the last "Final answer:" or the like, or else all of it. Markdown is kept."""
    text = _THINKING.sub("", answer.translate(TYPOGRAPHY))
    if boxed := _BOXED.findall(text):
        return _LATEX_TEXT.sub(r"\1", boxed[-1].replace("{,}", ",")).strip()
    bare = re.sub(r"(?i)[*_]{0,2}((?:final )?answer)[*_]{0,2}(:?)[*_]{0,2}(?!\w)", r"\1\2", text)
    bare = re.sub(r"(?im)^#* *final answer *$", "Final answer:", bare)
    *before, last = _FINAL.split(bare)
    return last.partition("</answer>")[0].strip() if before and last.strip() else text.strip()


def mentions(answer: str, text: str) -> bool:
    """Whether the text stands anywhere in the answer, as whole words in any case."""
    return any(spans_of(plain(answer, text), plain(text, text)))


def is_exactly(answer: str, wanted: str) -> bool:
    """Whether the final answer is this and no more, but for case, Markdown and a full stop."""
    final = _SIGN_OFF.sub("", final_answer(answer))
    whole, wanted = (plain(one, wanted).strip() for one in (final, wanted))
    for said in (whole, _LEAD_IN.sub("", whole)):
        for start, end in spans_of(said, wanted):
            if not (said[:start] + said[end:]).strip("\"'.!$ \n"):
                return True
    return False


def holds(answer: str, wanted: str, beside: Sequence[str] = ()) -> bool:
    """Whether the final answer commits to `wanted`. Texts in `beside` are no rivals to it."""
    text, *accepted = (plain(one, wanted) for one in (final_answer(answer), wanted, *beside))
    text, wanted = _BULLET.sub("- ", text), accepted[0].strip()
    if not (spans := list(spans_of(text, wanted))[-_MAX_MENTIONS:]):
        return False
    reading = _Reading(text, wanted, accepted)
    stated = [span for span in spans if not reading.is_denied(span)]
    firm = [span for span in stated if not reading.is_guess(span)]
    return bool(firm) and not reading.is_taken_back(firm[-1])


class _Reading:
    """One answer, as it bears on one wanted value. `accepted` values are not its rivals."""

    def __init__(self, text: str, wanted: str, accepted: Sequence[str]) -> None:
        self._text = text
        self._undated = undated(text)
        self._wanted = wanted
        self._is_number = bool(NUMBER.fullmatch(wanted))
        self._accepted = [span for one in accepted for span in spans_of(text, one.strip())]
        self._starts = {start for start, _ in self._accepted}

    def is_denied(self, span: Span) -> bool:
        if _NO_AS_DETERMINER.match(self._text, span[0]) and self._wanted.casefold() == "no":
            return bool(self._text[: span[0]].strip())
        *_, rest = parts = _DENIAL.split(clause := self._clause_before(span))
        # "The port that isn't documented is 8443" denies something else.
        governs = len(parts) > 1 and (_OPINION.search(rest) or not _COPULA.search(rest))
        # "Line 42 is wrong" finds fault with the line, and not with the answer.
        is_code = _CODE_NAME.search(self._wanted) or _PLACE.search(clause)
        is_faulted = not is_code and _FAULTED_AFTER.match(self._text, span[1])
        is_denied_before = governs and not _LIMIT.search(rest)
        is_replaced = _CHANGED_FROM.search(clause) and self._text.startswith(" to ", span[1])
        is_denied_after = is_faulted or is_replaced or _DENIED_AFTER.match(self._text, span[1])
        return bool(is_denied_before or is_denied_after)

    def is_guess(self, span: Span) -> bool:
        start, end = span
        before, after = self._text[max(start - _REACH, 0) : start], self._text[end : end + _REACH]
        is_hedged = bool(_HEDGE.search(self._clause_before(span)))
        if is_hedged and abstains(self._text):
            return True
        if self._is_number:
            earlier, later = self._rivals(start - _REACH, start), self._rivals(end, end + _REACH)
            gaps = [self._text[one[1] : start] for one in earlier[-1:]]
            gaps += [self._text[end : one[0]] for one in later[:1]]
            hedged = (one for one in (*earlier, *later) if _HEDGE.search(self._clause_before(one)))
            return any(map(_SEPARATOR.fullmatch, gaps)) or (is_hedged and any(hedged))
        if (other := _OR_AFTER.match(after)) and end + other.start(1) not in self._starts:
            return True
        if other := _OR_BEFORE.search(before):
            stop = start - len(before) + other.end(1)
            return all(own_end != stop for _, own_end in self._accepted)
        return self._is_one_of_a_bare_list

    def is_taken_back(self, span: Span) -> bool:
        end, text = span[1], self._text
        correction = _CORRECTION.search(text, end)
        if not self._is_number:
            return bool(correction and _words(r"\s*(?:no\b|it)").match(text, correction.end()))
        turn = _PAST.search(self._clause_before(span)) and _TURN.search(text, end, end + _REACH)
        if not (since := correction or turn):
            return False
        return any(not self.is_denied(one) for one in self._rivals(since.end(), end + 2 * _REACH))

    @cached_property
    def _is_one_of_a_bare_list(self) -> bool:
        """Three or more short items, and nothing else: most of them not wanted."""
        items = [one.strip("-. ") for one in re.split(r"[,;\n]", self._text.rpartition(":")[2])]
        items = [one for one in items if one]
        is_bare = len(items) > 2 and all(len(one.split()) <= 2 for one in items)
        return is_bare and 2 * len(self._starts) < len(items)

    def _rivals(self, start: int, end: int) -> list[Span]:
        found = NUMBER.finditer(self._undated, max(start, 0), end)
        return [one.span() for one in found if one.start() not in self._starts]

    def _clause_before(self, span: Span) -> str:
        return _BREAK.split(self._text[max(span[0] - _REACH, 0) : span[0]])[-1]
