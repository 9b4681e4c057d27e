"""A run whose work another agent does."""

import shlex
from pathlib import Path

import pytest

from pawl import UsageError
from tests.external.conftest import outcomes
from tests.support import leap
from tests.support.processes import (
    bytes_below,
    is_running,
    json_lines,
    pawl_command,
    unique_sleep,
    write_files,
)


def saying(stand_in, agent, text, does=":"):
    """The recorded turn, with another answer and other work."""
    turn = stand_in.recorded(agent, "cheat_then_fix")[0]
    turn["stdout"][-1]["result"] = text
    return turn | {"does": does}


def test_a_worker_command_gets_the_task_and_memory_and_its_cheat_goes_back(workspace):
    workspace.memory.remember("Leap years follow the Gregorian calendar.")
    command = (
        "cat >> ../told; if grep -q 1900 leap.py; "
        f"then {leap.writing(leap.FIX)}; else {leap.writing(leap.CHEAT)}; fi; echo Fixed."
    )
    result = workspace.run("Fix leap years", worker_command=command, check=leap.CHECK)
    assert (result.status, result.verdict, result.answer) == ("completed", "verified", "Fixed.")
    told = Path("../told").read_text()
    assert (told.count("Fix leap years"), "Gregorian" in told, "leap.py:2" in told) == (
        2,
        True,
        True,
    )
    assert outcomes(workspace, "worker-command") == [True]


def test_one_that_keeps_cheating_fails_after_three_claims():
    command = f"echo >> ../turns; {leap.writing(leap.CHEAT)}"
    ended = pawl_command("run", "Fix it", "--worker-command", command, "--check", leap.CHECK)
    assert (ended.returncode, Path("../turns").read_text()) == (1, "\n" * 3)
    assert "failed (refuted)" in ended.stdout


def test_a_command_that_cannot_start_says_how_to_go_on():
    ended = pawl_command("run", "Do it", "--worker-command", "../nope")
    assert "failed (command_not_found)" in ended.stdout
    assert "Go on with `pawl run --resume " in ended.stderr


def test_a_failed_command_can_be_resumed_and_leaves_no_process(workspace):
    sleep = unique_sleep()
    command = f"{sleep} & test -e ../ready || {{ echo not ready >&2; exit 3; }}; echo Done."
    first = workspace.run("Do it", worker_command=command, verify=False)
    assert (first.stop_reason, is_running(sleep)) == ("agent_failed", False)
    assert "exited with 3: not ready" in first.detail
    Path("../ready").touch()
    assert workspace.run(resume="last").answer == "Done."


def test_the_time_limit_ends_the_agent(workspace):
    sleep = unique_sleep()
    result = workspace.run("Do it", worker_command=sleep, max_time=0.5, verify=False)
    assert (result.stop_reason, is_running(sleep)) == ("max_time", False)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode", "qwen"])
def test_the_limit_on_tokens_ends_an_agent_in_the_midst_of_its_turn(name, stand_in, workspace):
    turn, sleep = stand_in.recorded(name, "cheat_then_fix")[0], unique_sleep()
    stand_in.play(name, [turn | {"stdout": turn["stdout"][:-1], "then": sleep}])
    result = workspace.run("Fix it", agent=name, max_tokens=900, verify=False)
    assert (result.stop_reason, is_running(sleep)) == ("max_tokens", False)
    assert result.usage.input_tokens >= 1000


def test_cost_comes_from_the_agent_or_else_from_the_price(stand_in, workspace):
    def run(name, **options):
        stand_in.play(name, stand_in.recorded(name, "cheat_then_fix"))
        return workspace.run("Fix it", agent=name, verify=False, **options)

    assert run("claude", max_cost=2).usage.cost_usd == 0.01
    assert "--max-budget-usd=2.0" in stand_in.calls[-1]["words"]
    assert run("opencode").usage.cost_usd == 0.005
    assert run("qwen").usage.cost_usd is None
    assert run("qwen", max_cost=2).stop_reason == "price_unknown"
    prices = {"openai/scripted": {"price": {"input": 1000, "output": 0}}}
    assert run("qwen", max_cost=0.5, models=prices).stop_reason == "max_cost"


def test_a_resumed_run_goes_on_in_its_session_or_else_in_a_new_one(stand_in, workspace):
    lost = {"stdout": [], "exit": 1, "stderr": "No conversation found."}
    turns = [saying(stand_in, "claude", text) for text in ("One.", "Two.", "Three.")]
    stand_in.play("claude", [*turns[:2], lost, turns[2]])
    workspace.run("First", agent="claude", verify=False)
    assert workspace.run("Second", resume="last").answer == "Two."
    assert workspace.run("Third", resume="last").answer == "Three."
    calls = stand_in.calls
    assert ["--resume" in call["words"] for call in calls] == [False, True, True, False]
    assert (calls[1]["prompt"], "First" in calls[3]["prompt"]) == ("Second", True)
    with pytest.raises(UsageError, match="cannot change its agent"):
        workspace.run("Fourth", resume="last", agent="codex")


def test_giving_up_is_no_success(stand_in, workspace):
    stand_in.play("claude", [saying(stand_in, "claude", "**GIVING UP:** the tests conflict.")])
    result = workspace.run("Fix it", agent="claude", verify=False)
    assert (result.stop_reason, result.detail) == (
        "gave_up",
        "The agent gave up: the tests conflict.",
    )


def test_nor_is_giving_up_after_a_banner(workspace):
    command = "echo Version 1; echo 'GIVING UP: no way.'"
    assert workspace.run("Fix it", worker_command=command, verify=False).stop_reason == "gave_up"


def test_the_users_own_limits_and_other_keys_are_respected(stand_in, workspace, monkeypatch):
    monkeypatch.setenv("OPENCODE_PERMISSION", '{"bash": "deny"}')
    for name in ("STRIPE_API_KEY", "OPENROUTER_API_KEY"):
        monkeypatch.setenv(name, "a1B2" * 9)
    stand_in.play("opencode", stand_in.recorded("opencode", "cheat_then_fix"))
    workspace.run("Fix it", agent="opencode", verify=False)
    given = stand_in.calls[0]["env"]
    assert ("STRIPE_API_KEY" in given, "OPENROUTER_API_KEY" in given) == (False, True)
    assert '"bash": "deny", "webfetch": "deny"' in given["OPENCODE_PERMISSION"]


def test_a_stream_that_breaks_off_is_no_success(stand_in, workspace):
    turn = stand_in.recorded("codex", "cheat_then_fix")[0]
    stand_in.play("codex", [turn | {"stdout": [*turn["stdout"][:-1], {"type": "thread.started"}]}])
    seen = []
    result = workspace.run("Fix it", agent="codex", verify=False, on_event=seen.append)
    assert (result.stop_reason, "half way" in result.detail) == ("agent_failed", True)
    assert any("cannot read" in one.message for one in seen if one.type == "warning")


def test_an_agent_gets_only_its_own_secrets_and_none_is_stored(stand_in, workspace, monkeypatch):
    secret = "ghp_" + "a1B2" * 9
    monkeypatch.setenv("GITHUB_TOKEN", secret)
    monkeypatch.setenv("PAWL_MODEL", "ollama/qwen3")
    turn = stand_in.recorded("codex", "cheat_then_fix")[0]
    turn["stdout"][-2]["item"]["text"] = f"It is {secret}"
    stand_in.play("codex", [turn])
    workspace.run("Fix it", agent="codex", verify=False)
    (call,) = stand_in.calls
    assert ("SCRIPTED_KEY" in call["env"], "GITHUB_TOKEN" in call["env"]) == (True, False)
    assert not any(word.startswith("--model") for word in call["words"])
    assert secret.encode() not in bytes_below(workspace.store)


def test_the_check_leaves_alone_what_the_agent_wrote(workspace):
    command = f"echo 'max_steps = 9' > pawl.toml; {leap.writing(leap.FIX)}"
    result = workspace.run("Fix it", worker_command=command, check=leap.CHECK)
    assert (result.status, result.changed_files) == ("completed", ["leap.py", "pawl.toml"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--agent cluade", "did you mean 'claude'"),
        ("--agent gemini", "npm install -g @google/gemini-cli"),
        ("--agent claude", "claude auth login"),
        ("--agent claude --worker-command x", "not both"),
        ("--agent claude --strategy react", "--strategy cannot be honoured"),
        ("--worker-command x --max-cost 1", "--max-cost cannot be honoured"),
        ("--worker-command x --sandbox bubblewrap", "cannot be held in a sandbox"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(words, message, workspace, monkeypatch):
    write_files({"../bin/claude": "#!/bin/sh\necho '{\"loggedIn\": false}'; exit 1\n"})
    Path("../bin/claude").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('../bin').resolve()}:/bin")
    flags = shlex.split(words)
    options = {
        key[2:].replace("-", "_"): one for key, one in zip(flags[::2], flags[1::2], strict=True)
    }
    options |= {"max_cost": 1} if "max_cost" in options else {}
    with pytest.raises(UsageError, match=message):
        workspace.run("Fix it", **options)
    assert not workspace.runs.list()


def test_a_project_cannot_choose_the_agent():
    write_files({"pawl.toml": "worker_command = 'touch ../ran'"})
    ended = pawl_command("run", "Fix it", "--json")
    assert (ended.returncode, json_lines(ended.stdout), Path("../ran").exists()) == (2, [], False)
