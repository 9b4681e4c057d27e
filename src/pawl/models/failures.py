"""Telling a failure that will pass from one that will not, and from a context that is too long."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pawl.core.text import one_line
from pawl.core.usage import Usage

#: `passing` is worth another attempt. `unreachable` is too, but it is more often a wrong address.
#: `generation` is a reply that went wrong, and each attempt at that is billed.
Kind = Literal["passing", "unreachable", "generation", "lasting", "overflow"]
Cause = Literal["key", "model", "rate_limit", "quota", "server", "network"]
#: The part of a request that a server turned down.
Part = Literal["reasoning", "tools", "max_output"]

_PASSING_STATUSES = (408, 409, 425, 429)
_LASTING_WORDS = re.compile(
    r"insufficient_quota|invalid_request_error|authentication_error|permission_error|not_found_error"
    r"|invalid_prompt|invalid_encrypted_content|bio_policy|policy_violation|residency_mismatch"
)
_IMAGE = re.compile(r"image|multi-?modal|\bvision", re.IGNORECASE)
_OVERFLOW = re.compile(
    r"context[ _-]?(?:length|window|size|limit)\w*.{0,40}?(?:exceed|is (?:only )?\d|of \d|too)"
    r"|(?:exceed|greater than|longer than|larger than|over)\w*.{0,60}?"
    r"(?:context|model(?:'s)? (?:token|length|max)|maximum (?:model|prompt|input))"
    r"|(?:prompt|input|request|conversation|messages?|context)(?: is| was)?"
    r"[ _]too[ _](?:long|large)"
    r"|(?:prompt|input) (?:token|length).{0,40}?exceed|maximum (?:context|prompt) length"
    r"|reduce the length|too many (?:input )?tokens|too large for (?:the )?model"
    r"|token limit exceed",
    re.IGNORECASE | re.DOTALL,
)
_SIZE = re.compile(r"token|context[ _-]?(?:length|window|size)|too[ _]long", re.IGNORECASE)
_LIMIT = re.compile(
    r"(?:n_ctx\W+|> ?|context (?:length|window|size|limit)\D{0,16}|prompt length is "
    r"|tokens allowed \(|limit(?: of|:) |model length of |with (?=\d+ maximum))"
    r"(\d[\d,]{2,}+)(?! \+)",
    re.IGNORECASE,
)
_PROMPT_SIZE = re.compile(
    r"(?:n_prompt_tokens\W+|too long: |resulted in |request has |token count (?:\(|of ))"
    r"(\d[\d,]{2,})"
)
_PARTS: dict[Part, re.Pattern[str]] = {
    "reasoning": re.compile(
        r"encrypted|`signature` in `thinking`|`(?:redacted_)?thinking` blocks? in"
        r"|bound to a different conversation|(?:invalid|corrupted) thought[ _]signature"
        r"|thought[ _]signature is not valid",
        re.IGNORECASE,
    ),
    "tools": re.compile(
        r"input_schema|invalid schema for function|function_?declarations|json schema"
        r"|tools[.\[]\d+\]?\.(?:function\.)?parameters",
        re.IGNORECASE,
    ),
    "max_output": re.compile(r"max_(?:completion_|output_)?tokens|maximum tokens you requested"),
}
_TOOL_AT = re.compile(r"(?:function_?declarations\[|tools[.\[](?!0\]\.function_?d))(\d{1,4})", re.I)
_MOST_OUTPUT = re.compile(
    r"(?:max_tokens: \d+ > |\[1, ?|at most |model limit of |less than or equal to `?|<= ?)(\d{3,9})"
)
_SUM = re.compile(r"(\d{1,9}) \+ \d+ > (\d{1,9})")
_CAUSES: dict[Cause, re.Pattern[str]] = {
    "quota": re.compile(
        r"insufficient[_ ](?:quota|balance|credits)|credit balance is too low", re.I
    ),
    "key": re.compile(r"API_KEY_INVALID|valid API key|API key not valid|authentication_error"),
    "model": re.compile(
        r"model_not_found|not a valid model|model not exist|invalid[_ ]model|unknown[_ ]model"
        r"|model identifier is invalid|model\b.{0,80}(?:does not exist|not found)",
        re.IGNORECASE,
    ),
    "rate_limit": re.compile(r"rate_limit"),
}
_STATUS_CAUSES: dict[int | None, Cause] = {
    401: "key",
    402: "quota",
    403: "key",
    404: "model",
    429: "rate_limit",
}
#: Gemini says in the body when to try again.
_RETRY_DELAY = re.compile(r'"retryDelay": ?"(\d{1,6}(?:\.\d+)?)s"')


class ModelError(Exception):
    """An attempt at a model that gave no usable reply."""

    def __init__(
        self,
        message: str,
        kind: Kind,
        *,
        retry_after: float | None = None,
        limit: int | None = None,
        prompt_tokens: int | None = None,
        cause: Cause | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        #: For an overflow, the window and the prompt's size, if the server named them.
        self.limit = limit
        self.prompt_tokens = prompt_tokens
        self.cause = cause
        self.route = ""
        #: What the attempt was billed for.
        self.usage = Usage()
        self.part: Part | None = None
        #: The place of the tool at fault, or the largest `max_output`, if the server named it.
        self.number: int | None = None
        #: Whether an image in the request, if it had one, could be the cause.
        self.may_be_image = False


def refusal(status: int | None, body: str, headers: Mapping[str, str]) -> ModelError:
    """Reads an error response. An error in the midst of a stream has no `status`."""
    body = body[:20_000]
    words, code = _error_in(body)
    message = f"HTTP {status}: {words}" if status else words
    status = status or code
    error = _classified(status, message, body, headers)
    # Servers refuse an image with a 404 or a 500 too, and some say only that the body is invalid.
    invalid = status == 413 or (status in (400, 415, 422) and error.kind == "lasting")
    error.may_be_image = invalid or (status not in (401, 429) and bool(_IMAGE.search(body)))
    error.cause = _cause(status, body) if error.kind != "overflow" else None
    if status in (400, 422) or (status is None and error.kind == "lasting"):
        _find_part(error, message)
    return error


def _cause(status: int | None, body: str) -> Cause | None:
    if status and status >= 500:
        return "server"
    named = (cause for cause, words in _CAUSES.items() if words.search(body))
    return next(named, _STATUS_CAUSES.get(status))


def _find_part(error: ModelError, message: str) -> None:
    error.part = next((part for part, words in _PARTS.items() if words.search(message)), None)
    if error.part == "tools":
        error.number = int(found[1]) if (found := _TOOL_AT.search(message)) else None
    elif error.part == "max_output":
        limit, size = _number(_LIMIT, message), _number(_PROMPT_SIZE, message)
        if found := _SUM.search(message):
            size, limit = map(int, found.groups())
        # The prompt and the reply share the context, and the next prompt will be longer.
        error.number = (limit - size) * 3 // 4 if limit and size else _number(_MOST_OUTPUT, message)


def _classified(
    status: int | None, message: str, body: str, headers: Mapping[str, str]
) -> ModelError:
    if _is_overflow(status, body):
        limit, size = _number(_LIMIT, body), _number(_PROMPT_SIZE, body)
        return ModelError(message, "overflow", limit=limit, prompt_tokens=size)
    if status:
        passing = status >= 500 or (
            status in _PASSING_STATUSES and "insufficient_quota" not in body
        )
    else:
        passing = not _LASTING_WORDS.search(body)
    wait = float(delay[1]) if (delay := _RETRY_DELAY.search(body)) else _wait(headers)
    return ModelError(message, "passing" if passing else "lasting", retry_after=wait)


def _is_overflow(status: int | None, body: str) -> bool:
    if status == 413:
        return True
    # To a server written in Go, a "context" that was exceeded is a timeout.
    could_be = status in (400, 422) or (status not in (401, 403, 404, 429) and _SIZE.search(body))
    if not (could_be and _OVERFLOW.search(body)):
        return False
    limit, size = _number(_LIMIT, body), _number(_PROMPT_SIZE, body)
    for_output = "max_tokens" in body and limit and size and size < limit / 4
    return not for_output


def _error_in(body: str, *, within: bool = False) -> tuple[str, int | None]:
    """The server's own words, and the HTTP status that it names, if any."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        error = body
    code, upstream = None, ""
    while isinstance(error, dict | list) and error:
        if isinstance(error, list):
            error = error[0]
            continue
        if isinstance(error.get("code"), int) and 400 <= error["code"] < 600:
            code = error["code"]
        # OpenRouter says only "Provider returned error", and puts that provider's words here.
        if isinstance(more := error.get("metadata"), dict) and more.get("raw") and not within:
            raw = more["raw"] if isinstance(more["raw"], str) else json.dumps(more["raw"])
            upstream = (
                f" ({more.get('provider_name', 'upstream')}: {_error_in(raw, within=True)[0]})"
            )
        error = error.get("error") or error.get("message") or error.get("detail") or body
    return (one_line(str(error), 500) or "no reason given") + upstream, code


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[1].replace(",", "")[:12]) or None if found else None


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    if "retry-after" in headers:
        from email.utils import mktime_tz, parsedate_tz

        with suppress(ValueError, OverflowError):
            if date := parsedate_tz(headers["retry-after"]):
                return max(mktime_tz(date) - time.time(), 0.0)
    return None
