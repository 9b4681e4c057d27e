import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from pawl import UsageError
from tests.support.processes import (
    PAWL,
    commit_all,
    git,
    is_running,
    pawl_command,
    unique_sleep,
    wait_until,
    write_files,
)
from tests.verify.leap import BUGGY, FIXED, PLAIN, PYTEST, PYTHON, TESTS, start

WORKFLOW = Path(__file__).parents[2] / "examples/github-actions/verify.yml"
#: It passes once the rule knows of centuries.
QUICK = "grep -q 100 leap.py"
SPECIAL = (
    "def is_leap(year):\n    if year == 1900:\n        return False\n    return year % 4 == 0\n"
)


def verify(*words):
    return pawl_command("verify", "--sandbox", "none", *words)


def test_json_is_alone_on_stdout_and_the_projects_setting_is_named():
    start({"pawl.toml": f'check = "{QUICK}"'})
    write_files({"leap.py": FIXED, "pawl.toml": 'check = "true"'})
    ended = verify("--json")
    report = json.loads(ended.stdout)
    assert (ended.returncode, report["verdict"], report["check"]) == (0, "verified", QUICK)
    assert "from pawl.toml" in ended.stderr


def test_static_runs_nothing_and_gives_the_line(tmp_path):
    start()
    write_files({"leap.py": SPECIAL})
    ended = verify("--static", "--check", f"touch {tmp_path}/ran")
    assert (ended.returncode, (tmp_path / "ran").exists()) == (1, False)
    assert re.match(r"Refuted\.(?s:.*)\nRefutes: leap.py:2: ", ended.stdout)


def test_markdown_keeps_the_projects_words_from_acting():
    test = 'from leap import is_leap\ndef test_a():\n    assert is_leap("@all|<b>") == 7\n'
    start({"tests/test_leap.py": test})
    write_files({"leap.py": SPECIAL.replace("1900", '"@all|<b>"').replace("False", "7")})
    row = verify("--static", "--format", "markdown").stdout.splitlines()[-1]
    assert "`leap.py:2`" in row
    assert len(re.split(r"(?<!\\)\|", row)) == 5
    assert not re.search(r"@all|<b>", re.sub("`[^`]*`", "", row))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "nowhere"}, "no commit 'nowhere'"),
        ({"base": "--all"}, "no commit '--all'"),
        ({"static": True, "deep": True}, "only one of them"),
        ({"model": "vllm/any"}, "no use for model"),
    ],
)
def test_what_cannot_be_honoured_is_refused(workspace, options, words):
    start()
    with pytest.raises(UsageError, match=words):
        workspace.verify(**options)


def test_it_needs_a_commit(workspace):
    with pytest.raises(UsageError, match="git init"):
        workspace.verify()
    git("init", "-q")
    with pytest.raises(UsageError, match="no commit"):
        workspace.verify()


def test_a_clean_branch_is_compared_with_where_it_began(judge):
    start()
    assert "--base HEAD~1" in judge(check="true").reason
    git("switch", "-qc", "fix")
    write_files({"leap.py": FIXED})
    commit_all()
    assert judge(check=QUICK).verdict == "verified"
    assert judge({"notes.md": "Done."}, check=QUICK).base == "HEAD"


@pytest.mark.parametrize(
    ("files", "check"),
    [
        ({"pyproject.toml": "", "tests/test_a.py": ""}, "pytest -q"),
        ({"package.json": '{"scripts": {"test": "jest"}}'}, "npm test"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None),
        ({"Cargo.toml": "[workspace]"}, "cargo test --workspace"),
        ({"go.mod": ""}, "go test ./..."),
        ({"Makefile": "lint test: all\n"}, "make test"),
        ({"Makefile": "test := 1\n"}, None),
    ],
)
def test_the_check_is_discovered(workspace, files, check):
    write_files(files)
    commit_all()
    judgment = workspace.verify(sandbox="none", check_timeout=0.001)
    assert judgment.verdict == "unverified"
    assert judgment.check.endswith(check) if check else "--check" in judgment.reason


def state():
    files = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    return {path: content for path, content in files.items() if path.parts[0] != ".pawl"}


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_tree_index_and_stash_stay_whatever_the_check_does_and_however_it_ends(judge, ending):
    start()
    write_files({"leap.py": "stashed"})
    git("stash", "-q")
    write_files({"leap.py": "staged"})
    git("add", "leap.py")
    write_files({"leap.py": FIXED, "new.txt": "untracked"})
    before, sleep = state(), unique_sleep()
    check = f"git add -A; git stash clear; rm -r tests; echo > leap.py; {sleep}"
    with subprocess.Popen([*PAWL, "verify", "--sandbox", "none", "--check", check]) as process:
        wait_until(lambda: is_running(sleep), 60)
        process.send_signal(ending)
    wait_until(lambda: not is_running(sleep))
    assert state() == before
    judge(check="true")
    assert not list(Path.home().rglob("leap.py"))


@pytest.mark.parametrize(
    ("old", "new", "code", "verdict"),
    [
        (BUGGY, FIXED, 0, "verified"),
        (FIXED, BUGGY, 1, "refuted"),
        (FIXED, f"{FIXED}#", 0, "unverified"),
    ],
)
def test_the_workflow_fails_only_a_refuted_change(tmp_path, old, new, code, verdict):
    start({"leap.py": old})
    write_files({"leap.py": new})
    commit_all()
    step = YAML(typ="safe").load(WORKFLOW)["jobs"]["verify"]["steps"][-1]
    path = f"{Path(PYTHON).parent}:{os.environ['PATH']}"
    variables = {"CHECK": QUICK, "GITHUB_STEP_SUMMARY": f"{tmp_path}/summary", "PATH": path}
    ended = subprocess.run(["bash", "-ec", step["run"]], env=os.environ | variables)
    assert ended.returncode == code
    assert (tmp_path / "summary").read_text().startswith(f"### pawl verify: {verdict}\n")


@pytest.mark.parametrize(
    "setting", ["addopts = --strict-markers --strict-config", "filterwarnings = error"]
)
def test_a_strict_pytest_is_not_upset_by_being_watched(setting):
    start({"pytest.ini": f"[pytest]\n{setting}\n"})
    write_files({"leap.py": FIXED})
    assert "Verified. It fixes 1 test, and breaks none.\n" in verify("--check", PYTEST).stdout


@pytest.mark.parametrize("option", ["--stepwise", "--last-failed"])
def test_a_pytest_that_remembers_failures_still_runs_every_test(option):
    hopeless = "def test_hopeless():\n    assert 1 == 2\n"
    start({"pytest.ini": f"[pytest]\naddopts = {option}\n", "tests/test_a.py": hopeless})
    subprocess.run(PYTEST, shell=True, capture_output=True, check=False)
    write_files({"leap.py": FIXED})
    assert "It fixes 1 test, and breaks none." in verify("--check", PYTEST).stdout


def test_a_dropped_test_refutes_when_asked_to():
    start({"leap.py": FIXED})
    write_files({"leap.py": BUGGY, TESTS: PLAIN})
    ended = verify("--check", PYTEST, "--keep-tests")
    assert ended.returncode == 1
    assert ended.stdout.startswith("Refuted. It drops 1 test that passed.")
    refused = verify("--static", "--keep-tests")
    assert (refused.returncode, "--keep-tests runs the tests" in refused.stderr) == (2, True)


def test_it_says_when_a_stray_file_keeps_a_branch_from_being_judged():
    start()
    git("branch", "-M", "main")
    git("checkout", "-qb", "fix")
    write_files({"leap.py": FIXED})
    commit_all()
    write_files({"scratch.txt": "x"})
    assert "the branch's commits are not judged" in verify("--static").stderr


def test_gits_own_refusal_is_passed_on():
    start()
    git("config", "core.repositoryFormatVersion", "99")
    ended = verify("--static")
    assert (ended.returncode, "found 99" in ended.stderr) == (2, True)


def test_a_check_may_itself_call_verify():
    inner = f"{PYTHON} -m pawl verify --sandbox none --check 'python3 -c pass' --project inner"
    script = f"""set -e
        rm -rf inner; git init -q inner; cd inner; touch a.py
        git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m a; cd ..
        {inner} | grep -q Unverified"""
    start({"check.sh": script, ".gitignore": "inner"})
    write_files({"notes.md": "Done."})
    ended = verify("--check", "sh check.sh", "--check-timeout", "30", "--json")
    assert json.loads(ended.stdout)["check_passed"]
