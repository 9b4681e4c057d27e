"""`pawl runs prune`, and what `pawl doctor` says of the space."""

import time
from pathlib import Path

import pytest

from pawl.guard.trace import Trace
from pawl.runs.stored import open_run
from pawl.workspace.pruning import plan_pruning, prune
from tests.support import crews
from tests.support.histories import store_run
from tests.support.processes import bytes_below, commit_all, git, pawl_command, write_files
from tests.support.server import call, done
from tests.support.suites import report_of, verified_trail

DAY = 86_400


def left(log):
    return [one.run_id for one in log.list()]


def test_nothing_goes_without_a_yes_and_both_limits_must_hold(workspace):
    for age in (90, 60, 40, 10, 0):
        store_run(workspace.runs, f"{age}-days", "Go", time.time() - age * DAY)
    said = pawl_command("runs", "prune").stdout
    assert ("To erase: 3 runs." in said, "Pass --yes" in said) == (True, True)
    assert report_of("runs", "prune", "--keep", 1)["runs"][0] == "10-days"
    assert report_of("runs", "prune", "--older-than", "10 weeks")["runs"] == ["90-days"]
    assert "is no age" in pawl_command("runs", "prune", "--older-than", "", "--yes").stderr
    assert len(left(workspace.runs)) == 5
    assert report_of("runs", "prune", "--keep", 4, "--older-than", 5, "-y")["runs"] == ["90-days"]
    assert "Erased 3 runs." in pawl_command("runs", "prune", "--older-than", 5, "--yes").stdout
    assert left(workspace.runs) == ["0-days"]
    assert pawl_command("runs", "prune", "--keep", -1).returncode == 2


def test_a_pruned_run_takes_its_files_along_and_a_kept_one_still_undoes(store, agent, workspace):
    write_files({"own": "quetzal", "shared": "otter"})
    note = workspace.memory.remember("We deploy on Tuesdays.")
    agent(call("write_file", path="own", content="new"), done(), artifacts=["own"])
    agent(call("write_file", path="shared", content="new"), done())
    before = {path for path in workspace.store.rglob("*") if path.is_file()}
    assert pawl_command("runs", "prune", "--keep", 1, "--yes").returncode == 0
    gone = {path.relative_to(workspace.store).parts[0] for path in before if not path.exists()}
    assert gone >= {"runs", "snapshots", "blobs"}
    assert b"quetzal" not in bytes_below(workspace.store)
    assert pawl_command("undo").returncode == 0
    assert (Path("shared").read_text(), workspace.memory.get(note.id).state) == ("otter", "active")
    (space,) = (one for one in report_of("doctor")["findings"] if one["subject"] == "space")
    assert all(part in space["detail"] for part in ("runs' events", "memory", "snapshots"))


def test_it_spares_what_is_at_work_in_a_live_canary_or_unfinished(store, workspace):
    write_files({"a/old": ""})
    commit_all()
    failed = crews.run(crews.plan("a"), "touch a/half; exit 1")["run_id"]
    completed = crews.run(crews.plan("a"), "touch a/new")
    guard = workspace.guard("bot")
    guard.baseline({"prompt": "v1"})
    version = guard.propose({"prompt": "v2"})
    for run_id in ("tried", "busy", "plain"):
        store_run(workspace.runs, run_id, "Go", 0, status=None)
    guard.record(Trace(agent_id="bot", task="", trace_id="tried", config_version=version))
    with open_run(workspace.runs, "busy"):
        said = report_of("runs", "prune", "--keep", 0, "--yes")
    assert (said["runs"], said["crews"]) == (["plain"], [completed["run_id"]])
    assert set(said["spared"]) == {"still at work", "in a live canary", "an unfinished crew"}
    assert (left(workspace.crews.log), failed in git("for-each-ref")) == ([failed], True)
    assert git("show", f"{completed['branch']}:a/new") == ""
    guard.rollback()
    assert report_of("runs", "prune", "--keep", 0, "--yes")["runs"] == ["busy", "tried"]
    assert "rolled_back" in verified_trail("bot")


@pytest.mark.parametrize("meanwhile", ["resumed", "deleted"])
def test_a_run_that_was_used_since_the_preview_is_left_alone(agent, workspace, meanwhile):
    run_id = agent(done()).run_id
    plan = plan_pruning(workspace, 0, 0)
    agent(done(), resume=run_id) if meanwhile == "resumed" else workspace.runs.delete(run_id)
    prune(workspace, plan, lambda done: None)
    kept = meanwhile == "resumed"
    assert (left(workspace.runs), workspace.runs.folder(run_id).path.exists()) == (
        [run_id] * kept,
        kept,
    )
