"""Harbor's own trials, with a local folder for a container and a scripted model."""

import asyncio
import json
import os
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.exports import need_harbor
from tests.support.processes import bytes_below, is_running, unique_sleep, write_files
from tests.support.server import Fail, done, shell

need_harbor()

from harbor.agents.factory import AgentFactory  # noqa: E402
from harbor.models.trial.config import AgentConfig, TrialConfig  # noqa: E402
from harbor.trial.trial import Trial  # noqa: E402
from harbor.utils.trajectory_validator import validate_trajectory  # noqa: E402

AGENT = "pawl.integrations.harbor:Pawl"
FOLDER = "tests.support.container:Folder"
KEY = "the-key-of-the-scripted-server"
REPOSITORY = Path(__file__).parents[2]
SOLVE = shell("echo hello > hello.txt")
GRADE = "#!/bin/sh\ncat hello.txt | grep -c hello > ../logs/verifier/reward.txt\n"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    task = {
        "task.toml": "",
        "instruction.md": "Write hello.txt.",
        "environment/Dockerfile": "FROM scratch\n",
        "tests/test.sh": GRADE,
    }
    write_files(task, Path("task"))
    return tmp_path / "root"


@pytest.fixture
def trial(root, server):
    """Runs a trial in an image that has pawl already."""
    (root / "installed-agent/pawl").mkdir(parents=True)
    (root / "installed-agent/pawl/venv").symlink_to(sys.prefix)

    def trial(*replies, agent=(), **options):
        server.play(*replies)
        agent = {"import_path": AGENT, "model_name": "openai/scripted"} | dict(agent)
        options = {"skip_install": True, "base_url": server.url} | options
        config = TrialConfig(
            task={"path": "task"},
            trial_name="trial",
            trials_dir=".",
            agent=agent | {"kwargs": options},
            environment={"import_path": FOLDER, "kwargs": {"root": str(root)}},
        )

        async def run():
            return await (await Trial.create(config)).run()

        return asyncio.run(run())

    return trial


def outcome(result):
    error = result.exception_info and result.exception_info.exception_type
    return result.verifier_result.rewards["reward"], error


def test_harbors_command_installs_this_pawl_where_python_is_too_old_and_scores_it(root, server):
    """The one test that installs from the package index, by way of uv's cache."""
    write_files({"bin/python3": "#!/bin/sh\nexit 1\n", "app/pawl.py": "raise SystemExit(9)"}, root)
    (root / "bin/python3").chmod(0o755)
    (root / "bin/uv").symlink_to(os.environ.get("UV") or shutil.which("uv"))
    (root / "bin/python3.13").symlink_to(Path(sys.executable).resolve())
    cache = os.environ.get("UV_CACHE_DIR") or f"{pwd.getpwuid(os.getuid()).pw_dir}/.cache/uv"
    server.play(shell("command -v python3 pawl"), SOLVE, done())
    command = [
        *(Path(sys.executable).with_name("harbor"), "run", "--path", "task", "--job-name", "job"),
        *("--agent", AGENT, "--model", "openai/gpt-4o", "--base-url", server.url),
        *("--env", FOLDER, "--ek", f"root={root}", "--ak", "max_steps=9"),
    ]
    variables = {
        "PYTHONPATH": str(REPOSITORY),
        "PATH": f"{root}/bin:/usr/bin:/bin",
        "UV_CACHE_DIR": cache,
        "UV_PYTHON_DOWNLOADS": "never",
    }
    ended = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    (path,) = Path("jobs/job").glob("*/result.json")
    result = json.loads(path.read_text())
    assert result["exception_info"] is None
    assert result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_info"]["version"][0].isdigit()
    assert result["agent_result"]["n_input_tokens"] == sum(prompt for prompt, _ in server.billed)
    assert result["agent_result"]["cost_usd"] > 0
    assert validate_trajectory(path.parent / "agent/trajectory.json")
    assert f"{root}/bin/python3" in server.told(1)
    assert "installed-agent" not in server.told(1)
    assert sorted(os.listdir(root / "app")) == ["hello.txt", "pawl.py"]


def test_the_instruction_arrives_word_for_word_and_is_on_no_command_line(trial, server, root):
    text = "--help 'a' \"b\" $(touch c) `touch d` $HOME \\n; wörd\n" + "long " * 30_000 + "end"
    Path("task/instruction.md").write_text(text)
    result = trial(SOLVE, done(), context_limit=500_000)
    assert outcome(result) == (1, None)
    assert text in server.sent(0)
    assert os.listdir(root / "app") == ["hello.txt"]
    assert result.agent_result.n_output_tokens == sum(output for _, output in server.billed)
    assert result.agent_result.cost_usd is None


@pytest.mark.parametrize("provider", ["anthropic", "chutes"])
def test_only_the_models_own_key_goes_in_and_no_log_has_it(
    trial, server, root, monkeypatch, provider
):
    own = f"{provider.upper()}_API_KEY"
    monkeypatch.setenv(own, "the-key-of-this-provider")
    names = shell("ps eww -p $(cat ../installed-agent/pawl/runs/*/pid) | grep -o '[A-Z]*_API_KEY'")
    model = {"model_name": f"{provider}/scripted"}
    trial(names, done(), agent=model, base_url=server.url.removesuffix("/v1"))
    assert [word for word in server.told(1).split() if "API_KEY" in word] == [own]
    assert "the-key-of-this-provider" in str(server.headers[0])
    assert b"the-key-of" not in bytes_below("trial") + bytes_below(root / "logs")


def test_a_run_that_fails_is_graded_on_what_it_did(trial):
    result = trial(SOLVE, max_steps=1)
    assert outcome(result) == (1, None)
    assert result.agent_result.metadata == {"status": "failed", "stop_reason": "max_steps"}


def test_a_providers_failure_is_reported_as_one_and_graded(trial, server):
    result = trial(SOLVE, Fail(400, "No credit."))
    assert outcome(result) == (1, "ApiError")
    assert "No credit." in result.exception_info.exception_message
    assert result.agent_result.n_input_tokens == server.billed[0][0]


@pytest.mark.parametrize(
    ("failure", "error"),
    [
        (Fail(401, "Incorrect API key."), "AgentAuthenticationError"),
        (Fail(404, "No such model."), "ModelNotFoundError"),
        (Fail(429, "Slow down.", {"retry-after": "9999"}), "ApiRateLimitError"),
    ],
)
def test_each_kind_of_failure_is_the_error_that_harbor_knows(trial, server, failure, error):
    assert trial(failure, reasoning_effort="low").exception_info.exception_type == error
    assert server.requests[0]["reasoning_effort"] == "low"


def test_a_run_that_cannot_start_says_why(trial):
    result = trial(max_cost=1)
    assert outcome(result) == (0, "NonZeroAgentExitCodeError")
    assert "price of openai/scripted is unknown" in result.exception_info.exception_message
    assert not Path("trial/agent/trajectory.json").exists()


def test_at_harbors_timeout_pawl_is_stopped_before_it_is_graded(root, trial, server):
    """Harbor's timeout is a cancellation. This one comes when the command runs, not by a clock."""
    sleep = unique_sleep()
    server.play(shell(sleep))
    options = {"skip_install": True, "base_url": server.url}
    config = TrialConfig(
        task={"path": "task"},
        trials_dir=".",
        agent={"import_path": AGENT, "model_name": "openai/scripted", "kwargs": options},
        environment={"import_path": FOLDER, "kwargs": {"root": str(root)}},
    )

    async def cancel():
        made = await Trial.create(config)
        await made.agent_environment.start(force_build=False)
        running = asyncio.create_task(made.agent.run("Wait.", made.agent_environment, None))
        while not (is_running(sleep) or running.done()):
            await asyncio.sleep(0.02)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert not is_running(sleep)

    asyncio.run(cancel())
    trajectory = json.loads((root / "logs/agent/trajectory.json").read_text())
    assert trajectory["extra"]["status"] == "cancelled"
    assert trajectory["final_metrics"]["total_prompt_tokens"] == server.billed[0][0]


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (None, {}, "Give --model"),
        ("nowhere/x", {}, "one of openai"),
        ("gemini/x", {}, "Set GEMINI_API_KEY"),
        ("anthropic/x", {}, "Set ANTHROPIC_API_KEY"),
        ("vllm/x", {}, "Give --base-url"),
        ("openai/x", {"source": "pawl-agent"}, "a wheel that exists"),
        ("openai/x", {"version": "1"}, "not installed from an index"),
        ("openai/x", {"strategy": "guess"}, "hierarchical"),
    ],
)
def test_a_mistake_is_named_before_any_container_is_built(root, model, options, words):
    with pytest.raises(ValueError, match=words):
        AgentFactory.run_preflight(AgentConfig(import_path=AGENT, model_name=model, kwargs=options))
