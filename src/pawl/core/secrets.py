"""Keeping secrets out of logs and child processes.

A secret is either known, because the environment holds it, or recognised by its shape.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

MASK = "[redacted]"

_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL)S?(?:_|$)"
    r"|(?:^|_)(?:AUTH|AUTHORIZATION|COOKIE|DSN|PASS|PAT)(?:_|$)|_PWD$",
    re.IGNORECASE,
)

# Masking a value such as `true`, `ollama` or `postgres` would garble ordinary text.
_ORDINARY_VALUE = re.compile(r".{0,7}|[A-Za-z]{1,11}|[\d.]{1,11}|~?/[\w.-]+/[\w./-]*", re.DOTALL)

# Each shape comes with the strings that a match must contain, which are far quicker to look for.
_SHAPES = [
    (hints, re.compile(pattern))
    for hints, pattern in [
        (("://",), r"(?P<keep>://[^\s/:@\"'<>]{0,200}:)(?![$<{*%\[])[^\s/\"'<>]{1,200}(?=@)"),
        (("sk-", "_live_"), r"(?P<keep>)\b(?:sk-(?=[\w-]{0,80}\d)|[sr]k_live_)[\w-]{20,}"),
        (("cpk_",), r"(?P<keep>)\bcpk_[\w.]{20,}"),
        (("_",), r"(?P<keep>)\b(?:gh[pousr]_|github_pat_|hf_|npm_)[A-Za-z0-9]{22}\w{8,}"),
        (("glpat-", "xox"), r"(?P<keep>)\b(?:glpat|xox[abprs])-[\w-]{16,}"),
        (("AKIA", "ASIA", "AIza"), r"(?P<keep>)\b(?:A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35})"),
        ((".eyJ",), r"(?P<keep>)(?<![\w-])eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}"),
        (
            ("uthorization", "UTHORIZATION"),
            r"(?i)(?P<keep>authorization[\"']?: ?[\"']?(?:bearer|basic|token) )[\w.~+/=-]{12,}",
        ),
        (
            ("PRIVATE KEY-----",),
            r"(?P<keep>-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)(?:[\w\s+/=:,\\]|-(?!-)){40,}",
        ),
    ]
]


#: How the shapes begin.
_BEGINNING = re.compile(
    r"://|\b(?:sk-|[sr]k_live|cpk_|gh[pousr]_|github_pat|hf_|npm_|glpat|xox|A[KS]IA|AIza|eyJ)"
    r"|(?i:authorization)|-----BEGIN"
)
#: Longer than any beginning, so that only the end of a line need be looked at again.
_TAIL = 16


def mask_shapes(text: str) -> str:
    """Masks keys, tokens, private keys and the passwords in URLs."""
    for hints, shape in _SHAPES:
        for hint in hints:
            if hint in text:
                text = shape.sub(rf"\g<keep>{MASK}", text)
                break
    return text


class Secrets:
    """The secrets that this process knows."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        named = (value for name, value in os.environ.items() if _SECRET_NAME.search(name))
        stripped = {value.strip() for value in (*named, *values)}
        self.values = sorted(
            (value for value in stripped if not _ORDINARY_VALUE.fullmatch(value)),
            key=len,
            reverse=True,
        )

    def mask_known(self, text: str) -> str:
        for value in self.values:
            text = text.replace(value, MASK)
        return text

    def mask(self, text: str) -> str:
        return mask_shapes(self.mask_known(text))

    def child_environment(self, passed: Collection[str] = ()) -> dict[str, str]:
        """This process's environment without its secrets, except for the variables `passed`."""
        return {
            name: value
            for name, value in os.environ.items()
            if name in passed
            or not (
                _SECRET_NAME.search(name)
                or name.startswith(("PAWL_", "GIT_CONFIG_"))
                or self.mask(value) != value
            )
        }


@dataclass
class _Line:
    pieces: list[str] = field(default_factory=list)
    tail: str = "\n"
    shown: int = 0
    held: bool = False
    in_block: bool = False


class StreamMask:
    """Masks a text that comes in pieces. A line is held back from where a secret may begin."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._line = _Line()

    def feed(self, piece: str) -> str:
        line = self._line
        recent = line.tail + piece
        begun, ended = recent.rfind("-----BEGIN"), recent.rfind("-----END")
        line.in_block = begun > ended or (line.in_block and ended < 0)
        visible = ""
        if not line.in_block and (end := piece.rfind("\n") + 1):
            line.pieces.append(piece[:end])
            visible, piece, line = self.flush(), piece[end:], self._line
            recent = line.tail + piece
        line.pieces.append(piece)
        line.tail = recent[-_TAIL:]
        # The first character is there only to tell whether a word begins after it.
        line.held = line.held or bool(_BEGINNING.search(recent, 1))
        line.held = line.held or any(value[:4] in recent for value in self._secrets.values)
        if line.held:
            return visible
        line.shown += len(piece)
        return visible + piece

    def flush(self) -> str:
        text, shown = "".join(self._line.pieces), self._line.shown
        self._line = _Line()
        masked = self._secrets.mask(text)
        if not masked.startswith(text[:shown]):  # Its first letters came before it could be known.
            shown = next(at for at in range(shown) if masked[at : at + 1] != text[at])
        return masked[shown:]


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """A copy of a JSON value with `change` applied to each string in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(change, item) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(change, item) for item in value]
    return value
