"""`pawl runs export` as Markdown and as events, and `pawl runs files`."""

import json
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from tests.support.crews import scripts
from tests.support.exports import runs
from tests.support.processes import json_lines, write_files
from tests.support.server import Say, call, done, shell

HOSTILE = "```\n</pre><script>x</script>\n````\n~~~\n# EVIL ![i](u) @EVIL\r``````\x1b[2J\u202e`"


def test_the_transcript_tells_the_run_in_order(agent, capsys):
    result = agent(shell("echo made | tee new"), done("All there."), check="test -f new")
    agent(done("Still there."), resume="last", instruction="Look again.")
    page = runs(capsys, "export", result.run_id[:5], "--format", "markdown")
    told = [
        *("Status: completed", "Cost: unknown", "Do the task.", "echo made | tee new"),
        *("test -f new", "The check passed", "All there.", "resumed", "Look again."),
        *("Still there.", "```diff", "+made"),
    ]
    for words in told:
        assert words in page
        page = page.partition(words)[2]


def test_stored_text_stays_text(agent, capsys):
    write_files({"hostile": HOSTILE, "tests/test_`<b>EVIL.py": "x"})
    calls = [
        ("run_command", {"command": "cat hostile; cp hostile copy; rm tests/*"}),
        ("write_file", {"path": "written", "content": HOSTILE}),
        ("`<img src=EVIL>\n# EVIL", {}),
        ("read_file", HOSTILE),
    ]
    model = "vllm/`<b>EVIL"
    agent(Say(HOSTILE, calls), done(HOSTILE), instruction=HOSTILE, model=model, check="cat copy")
    page = runs(capsys, "export", "last")
    blocks = MarkdownIt("commonmark", {"html": True}).parse(page)
    tokens = [*blocks, *(child for block in blocks for child in block.children or ())]
    assert {one.type for one in tokens if "EVIL" in one.content} == {
        *("fence", "code_inline", "inline")
    }
    assert not [one for one in tokens if one.type.startswith(("html", "image", "link"))]
    assert page.replace("\n", "").isprintable()
    assert "A test was deleted" in page


def test_long_output_is_shortened_and_children_are_shown(agent, server, capsys):
    write_files({"long": "start\n" + "filler\n" * 1500})
    server.otherwise = scripts(
        Lead=[call("delegate", tasks=[{"goal": "Count"}]), Say("Done.")],
        Count=[call("read_file", path="long"), Say("Many lines.")],
    )
    agent(instruction="Lead the way.")
    child = runs(capsys, "export", "last").partition("## Delegated run")[2]
    assert "characters left out" in child
    assert "Many lines." in child


def test_the_events_are_those_stored_and_can_be_replayed(agent, capsys, workspace):
    result = agent(shell("echo once >> log"), done("Logged."))
    text = runs(capsys, "export", "last", "--format", "jsonl")
    assert json_lines(text) == [one.to_dict() for one in workspace.runs.events(result.run_id)]
    Path("../run.jsonl").write_text(text)
    again = workspace.run("Again.", model="replay/../run.jsonl", yes=True, sandbox="none")
    assert (again.answer, Path("log").read_text()) == ("Logged.", "once\nonce\n")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["last"], "No run has been made"),
        (["nothing", "--format", "jsonl"], "pawl runs list"),
        (["last", "--format", "html"], "'atif', 'jsonl', 'markdown'"),
    ],
)
def test_a_mistake_is_named(capsys, arguments, words):
    assert words in runs(capsys, "export", *arguments, code=2)


def test_a_kept_file_is_listed_and_printed_as_the_run_left_it(agent, capsysbinary):
    agent(shell(r"printf 'a\000\377' > made.bin"), done(), artifacts=["made.bin"])
    Path("made.bin").unlink()
    assert runs(capsysbinary, "files", "last").split() == [b"3", b"made.bin"]
    assert json.loads(runs(capsysbinary, "files", "last", "--json"))["name"] == "made.bin"
    assert runs(capsysbinary, "files", "last", "made.bin") == b"a\0\xff"
    assert b"has no file 'other'" in runs(capsysbinary, "files", "last", "other", code=2)
