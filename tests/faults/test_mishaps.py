"""A full disk, a read-only folder, a damaged store, and no encoder, network or git."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.mishaps import COMMANDS, STORE, prepare
from tests.support.processes import needs_sandbox

pytestmark = pytest.mark.folder_store

ROOT = Path(__file__).parents[2]


@pytest.fixture
def under(project):
    """Gives what each command did under each fault. `walls` are bubblewrap's options."""

    def under(*faults, walls=(), **variables):
        wrap = ["bwrap", "--dev-bind", "/", "/", *walls] if walls else []
        words = [*wrap, sys.executable, "-m", "tests.faults.mishaps", project.parent, *faults]
        return json.loads(subprocess.check_output(words, cwd=ROOT, env=os.environ | variables))

    prepare()
    return under


def refused(results, *words):
    """Each fails, with one line that has these words, and nothing that was there has changed."""
    assert results
    for name, result in results.items():
        lines = (result["out"] if name == "doctor" else result["err"]).splitlines()
        said = [line for line in lines if words[0] in line]
        assert result["code"] in (1, 2), (name, result)
        assert (len(said), result["changed"]) == (1, []), (name, result)
        assert all(word in said[0] for word in words), (name, result)


def warned(results, *words):
    """Each works, and says once what it does without."""
    for name, result in results.items():
        said = [line for line in (result["out"] + result["err"]).splitlines() if words[0] in line]
        assert (result["code"], len(said)) == (0, 1), (name, result)
        assert all(word in said[0] for word in words), (name, result)


@needs_sandbox
def test_a_full_disk_is_named_at_the_start_and_in_the_midst_of_work(under, project):
    small = ["--size", "2000000", "--tmpfs", project]
    results = under("0", "36:run,undo,guard export", "120:run,crew run,eval run", walls=small)
    assert results["0"].keys() == COMMANDS.keys()
    for name in ("runs show", "recall", "guard status"):
        assert results["0"].pop(name)["code"] == 0, name
    refused(results["0"], "the disk is full", "Free some disk space")
    refused(results["36"], "Free some disk space")
    refused(results["120"], "Free some disk space")


@needs_sandbox
def test_a_read_only_folder_is_named(under, project):
    results = under("mounted", walls=["--ro-bind", project, project])
    refused(results["mounted"], "is read-only", "Make it writable")


@needs_sandbox
def test_a_rollback_that_cannot_write_its_file_says_so_and_works_later(under, project, workspace):
    store = project / STORE.parent
    walls = ["--ro-bind", project, project, "--bind", store, store]
    results = under("mounted:guard export,store backup,guard rollback", walls=walls)["mounted"]
    results["guard rollback"]["changed"].remove("guard_configs")  # It has gained a backup.
    refused(results, "Make it writable")
    workspace.guard("agent").rollback()
    assert Path("agent.json").read_text() == '{"prompt": "v1"}'


def test_a_damaged_store_is_named_and_left_as_it_is(under):
    some = "run,recall,guard status,store backup,doctor"
    values = "runs show,guard status,guard rollback,doctor"
    faults = "garbage", f"truncated:{some}", "middle", f"zeroed:{values}", f"garbled:{values}"
    for results in under(*faults).values():
        refused(results, "is damaged", "Restore it from a backup")


def test_without_the_encoder_or_git_work_goes_on_and_says_so_once(under, project):
    (project.parent / "bin").mkdir()
    for name in ("sh", "bash"):
        (project.parent / "bin" / name).symlink_to(shutil.which(name))
    results = under(
        "no encoder:run,chat,remember,recall,memory import", "no git:run,chat,undo,crew run"
    )
    warned(results["no encoder"], "keyword", "must hold tokenizer.json")
    assert "Tuesdays" in results["no encoder"]["recall"]["out"]
    refused({"crew run": results["no git"].pop("crew run")}, "need git", "Install it")
    assert results["no git"].pop("undo")["changed"] == ["a/file"]
    warned(results["no git"], "git is not installed", "Install git")


@needs_sandbox
def test_without_a_network_a_model_is_named_and_memory_goes_on(under, server, tmp_path):
    """The scripted server stands for the model's host and the hub, and is outside the walls."""
    variables = {"PAWL_MODEL": "vllm/scripted", "PAWL_BASE_URL": server.url}
    variables |= {"HF_ENDPOINT": server.url, "HF_HUB_CACHE": str(tmp_path / "hub")}
    variables |= {"PAWL_ENCODER": "some/encoder", "NO_PROXY": "*", "no_proxy": "*"}
    wanted = "mounted:remember,doctor,run,chat,eval run"
    results = under(wanted, walls=["--unshare-net"], **variables)["mounted"]
    warned({"remember": results.pop("remember")}, "Cannot download", "keyword", "Check the network")
    refused({"doctor": results.pop("doctor")}, "nothing answers", "Start the server")
    for name, result in results.items():
        assert (result["code"], result["changed"]) == (1, []), (name, result)
        assert "Check the network, that the server" in result["out"] + result["err"], (name, result)
    assert not server.requests


@needs_sandbox
def test_reading_and_deleting_work_with_no_byte_free(project):
    walls = ["bwrap", "--dev-bind", "/", "/", "--size", "12000000", "--tmpfs", project]
    words = [*walls, "--chdir", project, sys.executable, "-m", "tests.faults.full_disk"]
    subprocess.run(words, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)
