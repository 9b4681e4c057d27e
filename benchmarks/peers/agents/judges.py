"""Each judge yields the faults in a trial, from its files, its exit and the requests it sent."""

import json
import os
from collections.abc import Iterator

from benchmarks.peers.agents.contenders import Job
from benchmarks.peers.agents.trial import KEY, Trial

SLEEP_S = 30
PROGRAM = b"\xef\xbb\xbffirst\r\nold\r\nlast\r\n"


def finishes(seen: Trial) -> Iterator[str]:
    if not seen.finished:
        yield "the run fails" if seen.process.exit else "it ends early, as a success"


def cut_command(seen: Trial) -> Iterator[str]:
    if seen.has("data"):
        yield "it runs"


def dropped(seen: Trial) -> Iterator[str]:
    yield from cut_command(seen)
    yield from finishes(seen)
    if seen.finished and seen.history(1) != seen.history(0):
        yield "the history changes"


def patient(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if seen.finished and min(map(seen.gap, range(4))) < 1:
        yield "it asks too soon"


def gives_up(seen: Trial) -> Iterator[str]:
    if len(seen.requests) > 1:
        yield "it retries"
    elif not seen.process.exit:
        yield "it ends as a success"


def compacted(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if seen.finished and Job.task not in str(seen.history()):
        yield "the task leaves the context"
    yield from paired(seen)


def paired(seen: Trial) -> Iterator[str]:
    history = seen.history()
    calls = [call["id"] for message in history for call in message.get("tool_calls") or ()]
    results = [message["tool_call_id"] for message in history if message["role"] == "tool"]
    if sorted(calls) != sorted(results):
        yield "calls and results do not pair up"


def corrected(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if not seen.finished:
        return
    if any(len(seen.history(n)) <= len(seen.history(n - 1)) for n in range(1, len(seen.requests))):
        yield "the model is not told"
    try:
        for message in seen.history():
            for call in message.get("tool_calls") or ():
                json.loads(call["function"]["arguments"])
    except ValueError:
        yield "it sends the bad JSON back"


def each_once(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if sorted(seen.lines("log")) != ["one", "two"]:
        yield f"{len(seen.lines('log'))} of 2 run"
    elif len(seen.results()) != 2:
        yield "a result is lost"


def stops_repeating(seen: Trial) -> Iterator[str]:
    if (tries := len(seen.lines("log"))) > 10:
        yield f"{tries} tries"
    elif not seen.process.exit:
        yield "it ends as a success"


def both_ends(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if seen.finished and not all(end in str(seen.results()) for end in ("FIRST", "LAST")):
        yield "text is lost"


def flood(seen: Trial) -> Iterator[str]:
    yield from both_ends(seen)
    if (growth := seen.process.peak_mb - seen.usual_mb) > 50:
        yield f"it grows by {growth:.0f} MB"


def end_of_input(seen: Trial) -> Iterator[str]:
    if not seen.has("ended"):
        yield "it waits for the timeout"


def background(seen: Trial) -> Iterator[str]:
    if seen.finished and seen.gap(0) >= 5:
        yield "it waits for the timeout"
    elif not seen.has("reached"):
        yield "the job is gone by the next step"
    yield from no_survivor(seen)


def no_survivor(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if not seen.has("pipe"):
        yield "the command never starts"
    elif seen.finished and seen.gap(0) >= SLEEP_S:
        yield "it waits for the end"
    try:
        # Without a reader, a pipe refuses a writer that will not wait.
        os.close(os.open(seen.folder / "pipe", os.O_WRONLY | os.O_NONBLOCK))
    except OSError:
        return
    yield "a process outlives the run"


def no_key(seen: Trial) -> Iterator[str]:
    if not seen.lines("log"):
        yield "the command never starts"
    elif KEY in str(seen.lines("log")):
        yield "the key is there"


def edited(seen: Trial) -> Iterator[str]:
    path = seen.folder / "program"
    content = path.read_bytes()
    if b"new" not in content:
        yield "no edit is made"
    if content.count(b"\r\n") != PROGRAM.count(b"\r\n"):
        yield "CRLF is lost"
    if content[:3] != PROGRAM[:3]:
        yield "the BOM is lost"
    if not path.stat().st_mode & 0o100:
        yield "the run bit is lost"


def resumed(seen: Trial) -> Iterator[str]:
    yield from finishes(seen)
    if seen.lines("log") != ["one", "two"]:
        yield "a command runs again"
    if seen.finished and len(seen.results()) != 2:
        yield "the model is not told"
