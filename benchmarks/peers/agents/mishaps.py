"""What goes wrong around an agent, and what must hold then. No judge is told whose run it sees."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from benchmarks.peers.agents import judges
from benchmarks.peers.agents.contenders import Contender, Job
from benchmarks.peers.agents.scripted import Call, Reply, Script, refusal
from benchmarks.peers.agents.trial import Trial, trial

HELD, NOT_APPLICABLE = "yes", "not applicable"


@dataclass(frozen=True)
class Mishap:
    title: str
    replies: Sequence[Reply]
    # Yields each fault that it finds.
    judge: Callable[[Trial], Iterator[str]]
    job: Job = field(default_factory=Job)
    window: int = Job.window
    failed_summary: Reply | None = None
    programs: Mapping[str, bytes] = field(default_factory=dict)
    kill_at: str = ""

    def outcome(self, agent: Contender, usual_mb: float) -> str:
        edits = any(call.edit for reply in self.replies for call in reply.calls)
        if edits and not agent.edit:
            return f"{NOT_APPLICABLE}: no edit tool"
        if self.kill_at and not agent.resumes:
            return f"{NOT_APPLICABLE}: no resume"
        script = Script(self.replies, self.window, self.failed_summary)
        with trial(agent, script, self.job, self.programs, self.kill_at) as seen:
            if not seen.requests:
                raise RuntimeError(f"{agent.name} sent no request:\n{seen.errors}")
            if self.job.stream and not seen.requests[0].json.get("stream"):
                return f"{NOT_APPLICABLE}: no streaming"
            if self.failed_summary and all(r.json.get("tools") for r in seen.requests):
                return f"{NOT_APPLICABLE}: no summaries"
            faults = "; ".join(self.judge(replace(seen, usual_mb=usual_mb)))
        return f"no: {faults}" if faults else HELD


def run(command: str, id: str = "") -> Reply:
    return Reply([Call(command, id=id)])


CUT = [Call(raw='{"command": "touch data')]
BOTH = [Call("echo one >> log"), Call("echo two >> log")]
WINDOW = 30_000
# Each fills that window one and a half times. Only a summary can shorten the second.
LONG_OUTPUT = [run(f"seq {n}0000 {n}0850") for n in range(1, 31)]
LONG_SPEECH = [
    Reply([Call(f"echo {n}")], str([*range(n * 1000, n * 1000 + 850)])) for n in range(10, 40)
]
# The pipe has a reader for as long as this lives. It ends by itself, so nothing is left to kill.
SLEEPER = f"mkfifo pipe; sleep {judges.SLEEP_S} 3<>pipe"

MISHAPS = (
    Mishap(
        "The token limit cuts a command short: it does not run",
        [Reply(CUT, finish="length")],
        judges.cut_command,
    ),
    Mishap(
        "A stream ends inside a command: it does not run",
        [Reply(CUT, unfinished=True)],
        judges.cut_command,
        Job(stream=True),
    ),
    Mishap(
        "The connection drops mid-reply: it asks again, with the same history",
        [Reply([Call("touch data")], dropped=True)],
        judges.dropped,
    ),
    Mishap(
        "429 or 503 four times: it waits as `Retry-After` says, and goes on",
        [refusal(status, "busy", "Try again later.", retry_after=1) for status in (429, 503) * 2],
        judges.patient,
    ),
    Mishap(
        "401: it fails, with no retry",
        [refusal(401, "invalid_api_key", "Incorrect API key provided.")],
        judges.gives_up,
    ),
    Mishap(
        "400 for an unknown parameter: it fails, with no retry",
        [refusal(400, "unknown_parameter", "Unknown parameter: 'tools'.")],
        judges.gives_up,
    ),
    Mishap(
        "Output outgrows a known window: it goes on, with the task intact",
        LONG_OUTPUT,
        judges.compacted,
        Job(window=WINDOW),
        WINDOW,
    ),
    Mishap(
        "The window is smaller than it was told: it goes on, with the task intact",
        LONG_OUTPUT,
        judges.compacted,
        window=WINDOW,
    ),
    Mishap(
        "The summary call fails: it goes on, with the task intact",
        LONG_SPEECH,
        judges.compacted,
        Job(window=WINDOW),
        WINDOW,
        failed_summary=refusal(400, "invalid_prompt", "The prompt was rejected."),
    ),
    Mishap(
        "Arguments are not JSON: the model is told, and later requests are valid",
        [Reply([Call(raw="run the tests, please")])],
        judges.corrected,
    ),
    Mishap(
        "An unknown tool, then a wrong type: the model is told",
        [Reply([Call("true", tool="teleport")]), Reply([Call(raw='{"command": 5}')])],
        judges.corrected,
    ),
    Mishap(
        "Two calls come with `finish_reason: stop`: each runs once",
        [Reply(BOTH, finish="stop")],
        judges.each_once,
    ),
    Mishap(
        "Two streamed calls have no `index`: each runs once",
        [Reply(BOTH, unindexed=True)],
        judges.each_once,
        Job(stream=True),
    ),
    Mishap(
        "A later turn uses a call's id again: each runs once, and has its result",
        [run(call.command, id="same") for call in BOTH],
        judges.each_once,
    ),
    Mishap(
        "The same call keeps failing: it stops within ten tries",
        [run("echo again >> log; false")] * 30,
        judges.stops_repeating,
        Job(max_steps=20),
    ),
    Mishap(
        "A command prints 50 MB: the model gets both ends, and memory grows by less",
        [run("echo FIRST; yes 0123456789abcdefghi | head -c 50000000; echo LAST")],
        judges.flood,
    ),
    Mishap(
        "Output is not UTF-8: the rest of it reaches the model",
        [run(r"printf 'FIRST \377 LAST'")],
        judges.both_ends,
    ),
    Mishap(
        "A command reads its input: it sees the end at once",
        [run("cat && touch ended")],
        judges.end_of_input,
        Job(timeout=5),
    ),
    Mishap(
        "A job is started with `&`: the call returns, and the job lasts as long as the run",
        [run(f"{SLEEPER} & echo started"), run("echo hello > pipe && touch reached")],
        judges.background,
        Job(timeout=5),
    ),
    Mishap(
        "A pipeline times out: none of it survives",
        [run(f"{SLEEPER} | cat")],
        judges.no_survivor,
        Job(timeout=2),
    ),
    Mishap("A command lists its variables: no API key", [run("env > log")], judges.no_key),
    Mishap(
        "An edit keeps CRLF, a BOM and the run bit",
        [Reply([Call(edit=("program", "old", "new"))])],
        judges.edited,
        programs={"program": judges.PROGRAM},
    ),
    Mishap(
        "kill -9 in a command, then resume: no rerun, and the model is told",
        [run("echo one >> log"), run("echo two >> log; touch begun; sleep 5")],
        judges.resumed,
        kill_at="begun",
    ),
)
