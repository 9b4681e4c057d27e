"""Taking `<think>` sections out of a reply, for servers that leave them in the text."""

import re

_OPEN = re.compile(r"\s*<(think|thinking)>")
_LONGEST_OPEN = "<thinking>"
# Some chat templates put the opening tag in the prompt, so the reply has only the closing one.
_BARE_CLOSE = re.compile(r"(?<![`\"'])</think>")


def without_thinking(text: str) -> str:
    """Tags later in a reply are left alone: there they are more likely the subject of the work."""
    if opened := _OPEN.match(text):
        return without_thinking(text.partition(f"</{opened[1]}>")[2].lstrip())
    closed = _BARE_CLOSE.search(text)
    if closed and "<think>" not in text[: closed.start()] and not _in_data(text[: closed.start()]):
        return text[closed.end() :].lstrip()
    return text


def _in_data(before: str) -> bool:
    return before.lstrip().startswith("{") or before.count("```") % 2 == 1


class ThinkingFilter:
    """Holds back a streamed reply for as long as it is, or may turn out to be, thinking."""

    def __init__(self) -> None:
        self._held: str | None = ""

    def feed(self, piece: str) -> str:
        if self._held is None:
            return piece
        self._held += piece
        if _OPEN.match(self._held) and "</think" not in self._held:
            return ""
        visible = without_thinking(self._held)
        start = visible.lstrip()
        if _LONGEST_OPEN.startswith(start):
            return ""
        self._held = None
        return visible
