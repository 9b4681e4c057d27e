"""`replay/FILE`."""

import json
from pathlib import Path

import pytest

from pawl import UsageError
from tests.support.processes import pawl_command
from tests.support.server import done, shell

WRITE = {"name": "write_file", "arguments": {"path": "out", "content": "é"}}
SCRIPT = [{"tool_calls": [WRITE]}, "Done.", {"text": "Sure."}]
LINES = "".join(json.dumps(reply, ensure_ascii=False) + "\n" for reply in SCRIPT)


def play(workspace, content):
    script = workspace.project.parent / "script"
    script.write_bytes(content)
    return workspace.run("Go.", model=f"replay/{script}", yes=True, sandbox="none")


@pytest.mark.parametrize(
    "content",
    [
        LINES.encode(),
        LINES.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        LINES.encode("utf-16"),
        json.dumps(SCRIPT, indent=2).encode(),
    ],
)
def test_a_written_script_is_played_however_it_was_saved(workspace, content):
    assert play(workspace, content).answer == "Sure."
    assert Path("out").read_text() == "é"


def test_a_recorded_run_is_played_again(agent, workspace):
    agent(shell("echo once >> log"), done("Recorded."))
    recording = pawl_command("runs", "show", "last", "--json").stdout
    assert play(workspace, recording.encode()).answer == "Recorded."
    assert Path("log").read_text() == "once\nonce\n"


def test_a_script_that_runs_out_fails_the_run(workspace):
    result = play(workspace, b'"Done."')
    assert result.status == "failed"
    assert "no more replies" in result.detail


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "holds no replies"),
        (b'"a"\n{"text": ', "line 2: not JSON"),
        (b'"a"\n\n{"txet": "b"}', "line 3: this is not a reply"),
        (b'{"tool_calls": [{}]}', "has no name"),
        (b'"caf\xe9"', "Save the file as UTF-8"),
        (b"[" * 100_000, "too deeply nested"),
    ],
    ids=range(6),
)
def test_a_bad_script_is_explained(workspace, content, complaint):
    with pytest.raises(UsageError, match=complaint):
        play(workspace, content)
