"""Who has spoken, and which of them a question names."""

import re
from collections import defaultdict

from pawl.memory.text.terms import content_terms

_USERS = ("user", "human", "me", "customer")
_ASSISTANTS = ("assistant", "ai", "model", "bot", "agent", "gpt", "chatgpt", "claude")
_OTHER_ROLES = ("system", "developer", "tool", "function")
_NAME = re.compile(r"\w+")
_MAX_NAME_WORDS = 4


class Speakers:
    """The speakers in a store, numbered. A role such as `user` does not count as a name."""

    def __init__(self) -> None:
        self.users: list[int] = []
        #: The assistant, and the other voices that are no person's.
        self.machines: list[int] = []
        self.assistants: list[int] = []
        self._numbers: dict[str | None, int] = {}
        self._by_name: dict[tuple[str, ...], list[int]] = defaultdict(list)

    def number(self, speaker: str | None) -> int:
        if speaker not in self._numbers:
            self._numbers[speaker] = len(self._numbers)
            self._file((speaker or "").casefold(), self._numbers[speaker])
        return self._numbers[speaker]

    def names(self, numbers: list[int]) -> list[str]:
        everyone = list(self._numbers) if numbers else []
        return [everyone[number] or "" for number in numbers]

    def named_in(self, text: str) -> list[tuple[str, list[int]]]:
        """Each name as the text spells it, in order, with the speakers that it may mean."""
        found = list(_NAME.finditer(text)) if self._by_name else []
        named: dict[str, list[int]] = {}
        covered = 0
        for at, word in enumerate(found):
            # "Will" and "may" are names only where they are written as names.
            if word.start() < covered or not (content_terms(word[0]) or (at and word[0].istitle())):
                continue
            for end in range(min(at + _MAX_NAME_WORDS, len(found)), at, -1):
                if meant := self._by_name.get(tuple(one[0].casefold() for one in found[at:end])):
                    covered = found[end - 1].end()
                    named[text[word.start() : covered]] = meant
                    break
        return list(named.items())

    def _file(self, name: str, number: int) -> None:
        if name in _USERS:
            self.users.append(number)
        elif is_machine(name):
            self.machines.append(number)
            self.assistants += [number] if name in _ASSISTANTS else []
        elif parts := tuple(_NAME.findall(name)):
            for form in {parts, parts[:1]}:
                self._by_name[form].append(number)


def is_machine(speaker: str | None) -> bool:
    """Whether a speaker is an assistant, a tool or the system, and so no person."""
    return (speaker or "").casefold() in _ASSISTANTS + _OTHER_ROLES
