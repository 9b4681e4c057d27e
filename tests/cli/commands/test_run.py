"""`pawl run` and `pawl runs`, as a user or a script calls them."""

import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import (
    PAWL,
    bytes_below,
    json_lines,
    needs_sandbox,
    pawl_command,
    write_files,
)
from tests.support.server import Say, call, done, shell

ROOT = Path(__file__).parents[3]


@needs_sandbox
def test_a_failing_test_is_fixed_in_the_sandbox(server, monkeypatch):
    write_files({"a.py": "N = 1\n", "test_a.py": "import a\ndef test_a():\n    assert a.N == 2\n"})
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PAWL_MODEL", "anthropic/scripted")
    monkeypatch.setenv("PAWL_BASE_URL", server.url)
    server.play(Say("Done."), call("edit_file", path="a.py", old="1", new="2"), done())
    finished = pawl_command("run", "Fix the failing test", "--check", "pytest -q", "--yes")
    assert finished.returncode == 0
    for part in (
        "1 failed",
        "verified: It",
        "-N = 1\n+N = 2",
        "completed: 4 steps, 1 file changed",
    ):
        assert part in finished.stdout


def test_json_prints_one_event_a_line(server, flags):
    server.play(shell("touch a"), done("Made."))
    events = json_lines(pawl_command("run", "--instruction", "Go.", *flags, "--json").stdout)
    assert len({event["run_id"] for event in events}) == 1
    last = events[-1]
    assert (last["type"], last["status"], last["answer"]) == ("run.finished", "completed", "Made.")
    assert (last["changed_files"], last["usage"]["cost_usd"]) == (["a"], None)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["--model", "gpt"], "PROVIDER/NAME"),
        (["--base-url", "localhost:80"], "not a base URL"),
        (["--strategy", "fast"], "--strategy"),
        (["--max-steps", "-1"], "--max-steps"),
        (["--max-cost", "nan"], "--max-cost"),
        (["--check", ""], "--check"),
        (["--check", "false", "--check", "true"], "once"),
        (["--tenant", ""], "tenant"),
        (["--project", "missing"], "--project"),
        (["--resume", "last"], "No run"),
        (["--instruction", "Twice."], "once"),
        (["--read-only", "--artifact", "a"], "--artifact"),
    ],
)
def test_bad_usage_gets_one_message_and_spends_nothing(server, flags, options, complaint):
    finished = pawl_command("run", "Go.", *flags, *options, "--json")
    assert (finished.returncode, finished.stdout, server.requests) == (2, "", [])
    assert complaint in finished.stderr
    assert len(finished.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("options", "variable"), [([], "PAWL_MODEL"), (["--model", "anthropic/x"], "ANTHROPIC_API_KEY")]
)
def test_the_variable_to_set_is_named(options, variable):
    finished = pawl_command("run", "Go.", *options)
    assert finished.returncode == 2
    assert variable in finished.stderr


def test_a_path_typed_in_a_subfolder_is_protected(server, flags):
    write_files({"pkg/tests/a": "", ".pawl/.keep": ""})
    server.play(shell("rm pkg/tests/a"), done())
    finished = pawl_command("run", "Go.", *flags, "--protect", "tests/**", cwd="pkg")
    assert (finished.returncode, finished.stderr) == (1, "Protected paths changed: pkg/tests/a.\n")


def test_with_no_terminal_and_no_yes_nothing_is_spent(server, flags):
    flags.remove("--yes")
    finished = pawl_command("run", "Go.", *flags)
    assert (finished.returncode, server.requests) == (2, [])
    assert "--yes" in finished.stderr


def test_at_a_terminal_each_write_is_shown_and_asked_about(server, flags):
    flags.remove("--yes")
    server.play(shell("touch wanted"), call("write_file", path="not", content="\x1b[2J"), done())
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*PAWL, "run", "Go.", *flags], stdin=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    for number, answer in enumerate([b"y\n", b"\n"], 1):
        while shown.count(b"[y/N]") < number:
            shown += os.read(ours, 4096)
        os.write(ours, answer)
    assert process.wait(60) == 0
    os.close(ours)
    assert b"$ touch wanted" in shown
    assert rb"+ \x1b[2J" in shown
    assert sorted(os.listdir()) == [".pawl", "wanted"]


def test_escape_sequences_never_reach_the_terminal(server, flags):
    server.play(shell(r"printf '\033]0;title\007'"), done("\x1b[2J"))
    assert "\x1b" not in pawl_command("run", "Go.", *flags).stdout


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")


@pytest.mark.usefixtures("no_sandbox")
def test_without_a_sandbox_yes_needs_to_be_told_so(server, flags):
    server.play(done(), done())
    refused = pawl_command("run", "Go.", *flags[:-2])
    assert (refused.returncode, server.requests) == (2, [])
    assert "--sandbox none" in refused.stderr
    assert "no shell" in pawl_command("run", "Go.", *flags[:-2], "--read-only").stderr
    assert pawl_command("run", "Go.", *flags).returncode == 0


@pytest.mark.usefixtures("no_sandbox")
def test_the_harness_entry_point_goes_on_and_says_how(server, flags):
    server.play(shell(": > made"), done())
    command = [sys.executable, ROOT / "agent.py", "--instruction", "Go.", *flags[:4]]
    finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert (finished.returncode, Path("made").exists()) == (0, True)
    assert "no approval" in finished.stderr
    assert "No sandbox" in finished.stderr


def test_an_empty_list_says_if_the_store_is_missing():
    assert "There is no store at" in pawl_command("runs", "list", "--store", "mistyped").stdout
    assert not Path("mistyped").exists()


def test_runs_are_listed_shown_and_erased(agent, workspace):
    run_id = agent(shell("seq 50000"), done(), instruction="A private matter.").run_id
    listed = pawl_command("runs", "list").stdout.split()
    assert [listed[0], listed[3], *listed[-3:]] == [run_id, "completed", "A", "private", "matter."]
    assert "> run_command seq 50000" in pawl_command("runs", "show", run_id[:4]).stdout
    assert pawl_command("runs", "delete", run_id).returncode == 0
    assert pawl_command("runs", "list", "--json").stdout == ""
    assert pawl_command("runs", "show", run_id).returncode == 2
    assert b"private matter" not in bytes_below(workspace.store)
    assert b"49999" not in bytes_below(workspace.store)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", *PAWL[1:], "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"pydantic", "httpx2", "apsw", "asyncio", "numpy", "rich"})
