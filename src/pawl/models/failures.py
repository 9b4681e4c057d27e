"""Telling a failure that will pass from one that will not, and from a context that is too long."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Literal

from pawl.core.text import one_line

#: `passing` is worth another attempt. `unreachable` is too, but it is more often a wrong address.
Kind = Literal["passing", "unreachable", "lasting", "overflow"]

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


class ModelError(Exception):
    def __init__(
        self,
        message: str,
        kind: Kind,
        *,
        retry_after: float | None = None,
        limit: int | None = None,
        prompt_tokens: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        #: For an overflow, the window and the prompt's size, if the server named them.
        self.limit = limit
        self.prompt_tokens = prompt_tokens
        self.route = ""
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
    return error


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
    return ModelError(message, "passing" if passing else "lasting", retry_after=_wait(headers))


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


def _error_in(body: str) -> tuple[str, int | None]:
    """The server's own words, and the HTTP status that it names, if any."""
    try:
        error = json.loads(body)
    except (ValueError, RecursionError):
        error = body
    code = None
    while isinstance(error, dict | list) and error:
        if isinstance(error, list):
            error = error[0]
            continue
        if isinstance(error.get("code"), int) and 400 <= error["code"] < 600:
            code = error["code"]
        error = error.get("error") or error.get("message") or error.get("detail") or body
    return one_line(str(error), 500) or "no reason given", code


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
