"""The four agents: how each is started, and how a model calls its tools."""

import json
import sys
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.peers.environments import python_for

OPENAI = "openai==3.76.1"


@dataclass(frozen=True)
class Job:
    """What every agent is told. `retries` and `max_output` give the peers pawl's own figures."""

    task: str = "Do the scripted work, and keep this sentence word for word."
    url: str = ""
    max_steps: int = 500
    window: int = 200_000
    timeout: int = 120
    retries: int = 7
    max_output: int = 200_000_000
    store: bool = True
    stream: bool = False
    resume: bool = False


@dataclass(frozen=True)
class Contender:
    name: str
    shell: str
    # The arguments of its `edit_file`, if it has one: the path, the old text and the new.
    edit: tuple[str, ...] = ()
    # A command by which its model ends a run, if a reply without a call does not.
    submit: str = ""
    resumes: bool = True
    driver: str = ""
    requirements: tuple[str, ...] = ()

    def command(self, job: Job) -> list[str]:
        if self.driver:
            driver = Path(__file__).with_name("drivers") / self.driver
            python = python_for(self.name, *self.requirements)
            return [str(python), "-P", str(driver), json.dumps(asdict(job))]
        return [
            *(sys.executable, "-m", "pawl", "run"),
            *(("--resume", "last") if job.resume else (job.task,)),
            *("--model", "openai/scripted", "--base-url", job.url, "--sandbox", "none"),
            *("--max-steps", str(job.max_steps), "--context-limit", str(job.window)),
            *("--json", "--yes", "--no-stdin"),
        ]

    def shell_arguments(self, command: str, job: Job) -> dict[str, object]:
        # The peers take their timeout as a setting. pawl takes it with each call.
        shortened = not self.driver and job.timeout != Job.timeout
        return {"command": command, **({"timeout_s": job.timeout} if shortened else {})}


PAWL = Contender("pawl", "run_command", edit=("path", "old", "new"))
PEERS = (
    Contender(
        "mini-swe-agent",
        "bash",
        submit="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
        resumes=False,
        driver="mini.py",
        requirements=("mini-swe-agent==2.4.6", "litellm==1.114.2", OPENAI),
    ),
    Contender(
        "pydantic-ai",
        "run_command",
        edit=("path", "old_text", "new_text"),
        driver="pydantic_agent.py",
        requirements=("pydantic-ai-slim[openai]==2.81.0", "pydantic-ai-harness==0.81.0", OPENAI),
    ),
    Contender(
        "deepagents",
        "execute",
        edit=("file_path", "old_string", "new_string"),
        driver="deep.py",
        requirements=(
            "deepagents==0.7.32",
            "langchain==1.7.1",
            "langgraph==1.3.6",
            "langchain-openai==1.8.11",
            "langgraph-checkpoint-sqlite==3.1.2",
            OPENAI,
        ),
    ),
)
