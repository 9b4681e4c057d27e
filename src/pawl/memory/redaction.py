"""Taking secrets out of what people say. Nothing here needs the value, so this errs on hiding."""

import re

from pawl.core.secrets import MASK, Secrets
from pawl.core.text import well_formed

_NAME = (
    r"(?:password|passwd|passphrase|pwd|secret|token|(?:api|access|secret|private)[ _-]?key"
    r"|(?<=_)(?:pass|key))"
)
_STATED = re.compile(
    rf"(?P<keep>(?P<name>{_NAME})(?: (?:for|of|to) [\w -]{{1,40}}?)?[\"'`]?"
    r"(?P<link> ?[=:] ?| is:? (?:now )?|(?<=--password) )(?P<quote>[\"'`])?)"
    r"(?P<value>(?(quote)[^\"'`\n]{4,200}|[^\s\"'`]{3,200}[^\s\"'`.,;:)]))(?P<more> [a-z])?",
    re.IGNORECASE,
)
#: A variable, a placeholder, a path, an address or code: it says where the secret is.
_POINTER = re.compile(
    r"[$<{%*\[(/~]|\.{1,2}/|\w+://|[\w.]+[(\[]|[A-Za-z_]+(?:\.[A-Za-z_]+)+$|[A-Z]+(?:_[A-Z0-9]+)+$"
    r"|\d+-[a-z]+$"
)
_NO_WORD = re.compile(r".*(?:\d|[a-z][A-Z].*[A-Z]|\w[!@#$%^&*+])")
_PLAIN_STATES = re.compile(r"[a-z]+(?:ed|ing|able|ory|al)$|empty|blank|unknown|wrong|none|weak|str")
_LABEL = re.compile(
    rf"\w*{_NAME}\w*|export|bearer|basic|authorization|-----(?:BEGIN|END)[A-Z ]*-----",
    re.IGNORECASE,
)


def redact(text: str, secrets: Secrets) -> str:
    return _STATED.sub(_masked, secrets.mask(well_formed(text)))


def is_only_secret(redacted: str) -> bool:
    rest = _LABEL.sub("", redacted.replace(MASK, "")) if MASK in redacted[:500] else "kept"
    return not any(map(str.isalnum, rest))


def _masked(found: re.Match[str]) -> str:
    value = found["value"]
    if _POINTER.match(value):
        return found[0]
    # Any word can be a password, but "the password is stored in the vault" names none.
    named = (
        found["quote"] or found["link"] == "=" or not (found["more"] or _PLAIN_STATES.match(value))
    )
    is_password = found["name"].lower().startswith(("pass", "pwd")) and named
    if is_password or (len(value) >= 8 and _NO_WORD.match(value)):
        return found["keep"] + MASK + (found["more"] or "")
    return found[0]
