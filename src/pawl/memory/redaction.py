"""Taking secrets out of what people say: those of a known shape, and those that follow a label."""

import re

from pawl.core.secrets import MASK, Secrets
from pawl.core.text import well_formed

_NAME = r"password|passwd|passphrase|pwd|(?<=_)pass|secret|token|key|bearer"
_LINK = (
    r"[ \t]{0,20}[=:|][*_]{0,2}[ \t]{0,20}|(?<=--password) |(?<=bearer) "
    r"| (?:is|(?:was|has been) (?:changed|reset|set) to):? (?:now )?"
)
_STATED = re.compile(
    rf"(?P<keep>(?P<name>{_NAME})(?: (?:for|of|to|on) [\w .@-]{{1,40}}?)?[\"'`*]{{0,2}}"
    rf"(?P<link>{_LINK})(?P<quote>[\"'`])?)"
    r"(?P<value>(?(quote)[^\"'`\n]{4,200}|[^\s\"'`]{3,200}[^\s\"'`.,;:)]))(?=(?P<more> [a-z])?)",
    re.IGNORECASE,
)
#: Where the secret is all that can follow.
_CERTAIN = re.compile(
    r"(\bmysql\w*\b[^\n]{0,200}?\s-p|\bcurl\b[^\n]{0,200}?\s(?:-u|--user) [^\s:]{1,60}:)"
    r"(?!\$)\S{4,200}"
    r"|(://[^\s/:@]{1,60}:)(?![$<{*%\[]|\d{2,5}/)[^\s@]{1,200}(?=@)"
    r"|(\b[Pp]assphrase(?: is|:) )(?!(?:[a-z]+ed|kept|in|on|at|the|not|a)\b)[a-z]+(?: [a-z]+){2,9}"
)
#: A variable, a placeholder, a path, an address, code or a term: no secret itself.
_POINTER = re.compile(
    r"[<{%*\[(~]|\$[{(]|\$[A-Z_][A-Z0-9_]*$|\.{0,2}/[a-z_.-]+(?:/|$)|\w+://|[\w.]+[(\[]"
    r"|[A-Za-z_]+(?:\.[A-Za-z_]+)+$|[A-Z]+(?:_[A-Z0-9]+)+$|[a-z0-9]+-(?:[a-z]+(?:ed|ive)|bit|byte)$"
)
_NO_WORD = re.compile(r".*?(?:\d|[a-z][A-Z].*[A-Z]|\w[!@#$%^&*+])")
_RANDOM = re.compile(r"(?:.*?(?:[A-Za-z]\d|[a-z][A-Z])){3}")
_PLAIN_STATE = re.compile(
    r"[a-z]+(?:ed|ing|able|ory|al)$|empty|blank|unknown|wrong|none|weak|str|[bs]crypt|argon2|sha\d"
)
_SURELY_SECRET = re.compile(r"(?:api|access|secret|private)[ _-]?key$", re.IGNORECASE)
_LABEL = re.compile(
    rf"{_NAME}|\b(?:export|basic|authorization|api)\b|-----(?:BEGIN|END)[A-Z ]*-----", re.IGNORECASE
)
_SHORT = 500


def redact(text: str, secrets: Secrets) -> str:
    masked = _STATED.sub(_masked, secrets.mask(well_formed(text)))
    return _CERTAIN.sub(lambda found: found[found.lastindex or 0] + MASK, masked)


def is_only_secret(redacted: str) -> bool:
    if MASK not in redacted or len(redacted) > _SHORT:
        return False
    rest = re.sub(r"\w+(?==)", "", redacted.replace(MASK, ""))
    return not any(map(str.isalnum, _LABEL.sub("", rest)))


def _masked(found: re.Match[str]) -> str:
    name, value = found["name"].lower(), found["value"]
    label = found.string[max(found.start() - 10, 0) : found.end("name")]
    if _POINTER.match(value) or _PLAIN_STATE.match(value):
        secret = False
    elif name.startswith(("pass", "pwd")):
        # Any word can be a password, but "the password is kept in the vault" names none.
        stands_alone = found["quote"] or "=" in found["link"] or not found["more"]
        secret = bool(stands_alone or _NO_WORD.match(value))
    elif name == "key" and not _SURELY_SECRET.search(label):
        secret = len(value) >= 12 and bool(_RANDOM.match(value))  # Caches and tables have keys too.
    else:
        secret = len(value) >= 8 and bool(_NO_WORD.match(value))
    return found["keep"] + MASK if secret else found[0]
