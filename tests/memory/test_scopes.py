"""Pinned, shared and personal notes, and what reaches a run unasked."""

import json
import os
import time
from pathlib import Path

import pytest

import pawl
from pawl.memory.selection import Selection
from tests.support.processes import commit_all, git, pawl_command, write_files
from tests.support.server import call, done

RULE = "Never run migrations by hand."


def test_a_pinned_rule_reaches_a_run_that_has_nothing_to_do_with_it(agent, workspace, server):
    rule = workspace.memory.remember(RULE, pin=True)
    workspace.memory.remember("Lunch is at noon.")
    agent(done(), instruction="Rename a variable.")
    assert (RULE in str(server.sent()), "Lunch" in str(server.sent())) == (True, False)
    workspace.memory.pin(rule.id, pinned=False)
    agent(done(), instruction="Rename a variable.")
    assert RULE not in str(server.sent())


def test_each_message_gets_what_bears_on_it_and_nothing_twice(agent, workspace, server):
    for text in ("We deploy on Tuesdays.", "The cache is Redis."):
        workspace.memory.remember(text)
    workspace.memory.remember(RULE, pin=True)
    first = agent(done(), instruction="When do we deploy?")
    assert "Redis" not in str(server.sent())
    for _ in range(2):
        agent(done(), instruction="What is the cache?", resume=first.run_id)
    assert [str(server.sent()).count(one) for one in ("Tuesdays", "Redis", RULE)] == [1, 1, 1]


def test_a_run_signs_its_note_and_cannot_retire_a_rule(agent, workspace):
    workspace.memory.remember("We use npm.", pin=True)
    result = agent(call("remember", text="We use pnpm instead of npm."), done())
    (note,) = workspace.memory.select(Selection(source=result.run_id))
    assert note.saved_by == f"run {result.run_id}"
    assert [one.text for one in workspace.memory.rules()] == ["We use npm."]


@pytest.mark.parametrize("question", ["what rules should I know?", "Any conventions to follow?"])
def test_the_rules_can_be_asked_for(workspace, question):
    workspace.memory.remember("Commit messages are in English.", pin=True)
    workspace.memory.remember(RULE)
    workspace.memory.remember("Lunch is at noon.")
    found = [hit.text for hit in workspace.memory.recall(question).evidence]
    assert found == ["Commit messages are in English.", RULE]


def test_what_changed_is_listed_by_time(workspace):
    ages = dict.fromkeys(range(10), 1) | {10: 40}
    notes = [{"text": f"Fact {at}.", "time": time.time() - ages[at] * 86_400} for at in ages]
    write_files({"notes.json": json.dumps(notes)})
    workspace.memory.import_files("notes.json")
    assert len(workspace.memory.recall("What changed this week?").evidence) == 10
    older = workspace.memory.select(Selection.parse(None, "30 days ago", "Fact", "./notes.json"))
    assert [one.text for one in older] == ["Fact 10."]


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Forget the note about the rate limit", "rejected"),
        ("Please delete the memory that says we use npm.", "rejected"),
        ("Remove what I told you about staging.", "rejected"),
        ("Don't forget to bump the version.", "saved"),
        ("Forget password links last an hour.", "saved"),
        ("Remove the entry for localhost before an upgrade.", "saved"),
        ("Remove the lock file before an upgrade.", "saved"),
    ],
)
def test_a_request_to_forget_is_no_note(workspace, text, status):
    assert workspace.memory.remember(text).status == status


@pytest.mark.folder_store
def test_a_personal_note_is_in_every_project_and_in_no_export(memory, project):
    memory.remember("The editor config is in the repository.")
    note = memory.remember("My favourite editor is Helix.", scope="personal")
    assert [hit.scope for hit in memory.search("favourite editor")] == ["personal", "project"]
    assert note.id not in [one.id for one in memory.export()]
    Path("../other").mkdir()
    with pawl.open(project="../other") as other:
        assert "personal" in other.memory.recall("Which editor is my favourite?").answer
        assert other.for_tenant("default").memory.search("Helix") == []
        other.memory.forget(note.id)
    assert [hit.scope for hit in memory.search("favourite editor")] == ["project"]


def test_a_personal_note_needs_no_project(workspace):
    assert pawl_command("remember", "--personal", "--pin", RULE, cwd=Path.home()).returncode == 0
    assert [(one.scope, one.text) for one in workspace.memory.rules()] == [("personal", RULE)]


@pytest.fixture
def clone(workspace):
    """A teammate's clone of a repository with one shared rule."""
    git("init", "-q")
    saved = workspace.memory.remember(RULE, scope="shared", pin=True)
    assert RULE in Path(saved.path).read_text()
    commit_all()
    git("clone", "-q", ".", "../clone")
    with pawl.open(project="../clone") as teammate:
        yield teammate.memory


def test_a_clone_reads_shared_notes_and_follows_their_merges(workspace, clone):
    (hit,) = clone.recall("May I run migrations by hand?").evidence
    assert (hit.scope, hit.pinned, hit.path[:12]) == ("shared", True, ".pawl-notes/")
    clone.remember("The cache is Redis.", scope="shared")
    new = workspace.memory.remember("Only the pipeline migrates.", replaces=hit.id)
    assert (new.scope, new.pinned, new.replaces) == ("shared", True, [hit.id])
    commit_all()
    os.chdir("../clone")
    commit_all()
    git("pull", "-q", "--no-rebase", "--no-edit")
    assert {one.text for one in clone.select()} == {"The cache is Redis.", new.summary}
    clone.forget(new.id)
    assert (len(os.listdir(".pawl-notes")), clone.rules()) == (1, [])


def test_correcting_a_note_that_was_shared_later_corrects_every_copy(workspace):
    memory = workspace.memory
    old = memory.remember("We lint with ruff.")
    assert memory.remember("We lint with ruff.", scope="shared").id == old.id
    new = memory.remember("We lint with pylint.", replaces=old.id)
    assert (new.scope, new.replaces) == ("shared", [old.id])
    assert [one.text for one in memory.select() if one.state == "active"] == [new.summary]
    assert ["pylint" in one.read_text() for one in Path(".pawl-notes").iterdir()] == [True]


def test_a_clones_rule_is_the_users_own_only_once_trusted_as_it_stands(workspace, clone):
    assert workspace.memory.is_trusted(*workspace.memory.rules())
    assert not clone.is_trusted(*clone.rules())
    assert RULE in pawl_command("trust", cwd="../clone").stdout
    assert clone.is_trusted(*clone.rules())
    (file,) = Path("../clone/.pawl-notes").iterdir()
    file.write_text(file.read_text().replace("Never", "Always"))
    assert not clone.is_trusted(*clone.rules())


def test_a_shared_file_holds_no_secret_and_one_in_conflict_is_left_out(workspace):
    saved = workspace.memory.remember("Staging's password is hunter2x9Qz7.", scope="shared")
    assert "hunter2" not in Path(saved.path).read_text() + saved.path
    write_files({".pawl-notes/a.md": "<<<<<<< ours\nOtters.\n=======\nSeals.\n>>>>>>> theirs\n"})
    result = workspace.memory.recall("Otters?")
    assert (result.evidence, "merge conflict" in str(result.warnings)) == ([], True)
