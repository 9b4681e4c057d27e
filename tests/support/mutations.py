"""Strategies that damage a valid input a little, which gets further into a parser than noise."""

import copy
import json
from functools import reduce

from hypothesis import strategies as st

ODD = [
    *(None, True, False, 0, -1, 1.5, 10**30, 10**400, float("nan"), float("inf")),
    *("", " ", "x", "\0", "\ud800", "null", "{}", "1,5", "9999-12-31", "0001-01-01T00:00+01:00"),
    *([], [None], ["x"], [[]], [{}], {}, {"type": "x"}, {"text": 1}, {"name": []}),
    reduce(lambda inner, _: [inner], range(120), []),
]
_MARKS = [*"\"'`{}[]:,;#-*&!|>?%\\\n\t \0\ufeff", "```", "---\n", "<<: ", "!!set ", "&a ", "*a "]


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


@st.composite
def mutated(draw, valid):
    """A JSON value with up to three parts replaced, dropped, repeated or moved."""
    value = json.loads(json.dumps(valid))
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(value))):
            break
        numbers = st.integers(0, len(places) - 1)
        holder, key = places[draw(numbers)]
        change = draw(st.sampled_from(["replace", "replace", "drop", "repeat", "move"]))
        if change == "drop":
            del holder[key]
        elif change == "repeat" and isinstance(holder, list):
            holder.insert(key, copy.deepcopy(holder[key]))
        elif change == "move":
            other, its_key = places[draw(numbers)]
            holder[key] = copy.deepcopy(other[its_key])
        else:
            holder[key] = copy.deepcopy(ODD[draw(st.integers(0, len(ODD) - 1))])
    return value


@st.composite
def spliced(draw, valid, marks=_MARKS):
    """Text or bytes, with up to three stretches cut out, repeated or replaced."""
    noise = st.binary(max_size=4) if isinstance(valid, bytes) else st.sampled_from(marks)
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(valid)))
        end = start + draw(st.sampled_from([0, 1, 2, 8, len(valid)]))
        valid = valid[:start] + draw(noise | st.just(valid[start:end] * 2)) + valid[end:]
    return valid
