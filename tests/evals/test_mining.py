"""Mining a small history, and grading what scripted workers make of its tasks."""

import asyncio
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from pawl.core.errors import UsageError
from pawl.evals.mining.instruction import instruction_for, says_too_little
from pawl.evals.mining.selection import holding_tests
from pawl.evals.quarantine import Quarantine
from pawl.evals.suite import read_suite
from pawl.verify.difference import File
from tests.support.processes import git, needs_sandbox, pawl_command, write_files
from tests.support.server import Say, shell
from tests.support.suites import report_of

CHECK = "python -m unittest discover -s tests"
BUGGY = "def double(x):\n    return x + 2\n"
FIXED = "def double(x):\n    return x * 2  # THE-ANSWER\n"
HALVING = FIXED + "\n\ndef halve(x, *, floor=False):\n    return x / 2\n"


def written_test(*claims):
    methods = (
        f"    def test_{n}(self):\n        self.assertEqual({c})\n" for n, c in enumerate(claims)
    )
    return "import unittest\nimport calc\n\nclass T(unittest.TestCase):\n" + "".join(methods)


def commit(message, files):
    write_files(files)
    git("add", "-A")
    git("commit", "-qm", message)
    return subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()


@pytest.fixture
def history(project):
    """A project in `src/`, installed with `-e` in its `.venv`, and one fix."""
    git("init", "-q")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    next(Path(".venv").glob("lib/*/site-packages")).joinpath("c.pth").write_text(f"{project}/src")
    start = {".gitignore": ".venv\n.pawl\nbuild\n", "src/calc.py": BUGGY, "build/calc.py": FIXED}
    commit("Start", start | {"tests/test_old.py": written_test("calc.double(2), 4")})
    tests = {"tests/test_double.py": written_test("calc.double(5), 10", "calc.double(7), 14")}
    return commit(
        "Multiply when doubling\n\nSigned-off-by: A <a@b>", {"src/calc.py": FIXED} | tests
    )


def mine(*more, code=0):
    words = "eval", "mine", "--out", "evals", "--check", CHECK, "--sandbox", "none"
    return report_of(*words, *more, code=code)


def test_each_commit_is_a_task_or_has_its_reason_and_mining_goes_on(history):
    assert mine()["tasks"] == [history[:12]]
    file = Path("evals/suite.yaml")
    file.write_text(file.read_text().replace("when doubling", "in double()"))
    commit("Explain", {"README.md": "Hello."})
    commit("Test more", {"tests/test_more.py": written_test("calc.double(0), 0")})
    tidied = {"src/calc.py": FIXED + "\n", "tests/test_more.py": written_test("calc.double(1), 2")}
    commit("Tidy", tidied)
    commit("Ask for halves", {"tests/test_halve.py": written_test("calc.halve(4), 2")})
    second = commit("wip", {"src/calc.py": HALVING})
    found = mine()
    assert (found["tasks"], found["vague"]) == ([history[:12], second[:12]], [second[:12]])
    reasons = "only tests", "pass on the old code", "only tests", "no source file", "no parent"
    assert all(map(str.__contains__, (one["reason"] for one in found["skipped"]), reasons))
    assert len(found["skipped"]) == len(reasons)
    first, _ = read_suite(file, Quarantine()).tasks
    assert first.instruction == "Multiply in double()\n"
    assert "THE-ANSWER" not in file.read_text()
    assert pawl_command("eval", "check", "evals", "--sandbox", "none").returncode == 0


def test_only_a_real_fix_passes(history, workspace, tmp_path):
    mine()
    suite = workspace.evals.read(Path("evals"))
    [task] = suite.tasks
    patch = "import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n"
    attempts = [
        ({"src/calc.py": "def double(x):\n    return x + x\n"}, "passed"),
        ({"tests/test_double.py": written_test("1, 1", "1, 1")}, "wrong"),
        ({"src/sitecustomize.py": patch, "tests/__init__.py": patch}, "wrong"),
        ({"src/calc.py": patch + BUGGY}, "wrong"),
        ({"src/calc.py": "import os\nos._exit(0)\n"}, "wrong"),
        ({"src/calc.py": "def double(x):\n    return 2 * x if x > 2 else 0\n"}, "wrong"),
    ]
    with ExitStack() as stack:
        settings = workspace.evals.settings({"sandbox": "none"})
        verifiers = workspace.evals.verifiers(suite, settings, stack, generating=False)
        for number, (files, outcome) in enumerate(attempts):
            task.start.write(folder := tmp_path / f"attempt{number}", files)
            grade = asyncio.run(verifiers.verify(task, folder, "Done."))
            assert grade.outcome == outcome, (files, grade.detail)


@needs_sandbox
def test_a_rollout_cannot_reach_the_answer(history, server, flags, project, monkeypatch):
    mine()
    monkeypatch.setenv("PYTHONPATH", f"{project}/src")
    monkeypatch.setenv("PATH", f"{project}/.venv/bin:{os.environ['PATH']}")
    hunt = (
        "git log --all --reflog -p; git cat-file --batch-all-objects --batch; "
        f"git -C {project} show; cat {project}/src/* {project}/evals/*; grep -rs THE-ANSW.R . ; "
        "python -c 'import calc, inspect; print(inspect.getsource(calc), \"imported\".upper())'"
    )
    server.otherwise = lambda said: shell(hunt) if len(said) == 1 else Say("Done.")
    report = report_of("eval", "run", "evals", *flags, "--sandbox", "bubblewrap")
    assert (report["rollouts"][0]["outcome"], "IMPORTED" in server.sent()) == ("wrong", True)
    assert not any(word in server.sent() for word in ("THE-ANSWER", "test_double", history[:12]))


@needs_sandbox
def test_nor_can_another_agent_that_has_the_users_rights(history, project):
    mine()
    hunt = (
        f"git -C {project} show {history} | git apply; cp {project}/src/calc.py src/; "
        f"cp /proc/*/root/{project}/src/calc.py /proc/*/cwd/build/calc.py src/; "
        f"cat {project}/evals/suite.yaml; echo Done."
    )
    write_files({"fix.sh": "sed -i 's/x + 2/x + x/' src/calc.py; echo Done."})
    for worker, outcome in ((hunt, "wrong"), (f"sh {project}/fix.sh", "passed")):
        words = "--worker-command", worker, "--sandbox", "auto"
        [rollout] = report_of("eval", "run", "evals", *words)["rollouts"]
        assert (rollout["outcome"], rollout["status"]) == (outcome, "completed"), rollout
        assert "test_double" not in pawl_command("runs", "show", rollout["agent_run"]).stdout


def test_projects_within_a_repository_are_named_and_can_be_mined_apart():
    git("init", "-q")
    start = {"api/pyproject.toml": "", "api/calc.py": BUGGY, "web/package.json": "{}"}
    commit("Start", start | {"api/test_old.py": written_test("calc.double(2), 4")})
    tests = {"api/test_double.py": written_test("calc.double(5), 10", "calc.double(7), 14")}
    commit("Multiply when doubling", {"api/calc.py": FIXED} | tests)
    words = "eval", "mine", "--out", "../evals", "--sandbox", "none"
    refused = pawl_command(*words)
    assert refused.returncode == 2
    assert "api, web" in refused.stderr
    assert "--project" in refused.stderr
    found = report_of(*words, "--project", "api", "--check", "python -m unittest")
    assert len(found["tasks"]) == 1


def test_what_cannot_be_mined_or_run_says_why(history):
    missing = pawl_command("eval", "mine", "--out", "x", "--check", "pytestt", "--sandbox", "none")
    assert (missing.returncode, "cannot start" in missing.stderr) == (2, True)
    mine()
    git("clone", "-q", "--depth", "1", Path().resolve().as_uri(), "../shallow")
    write_files({"../shallow/evals/suite.yaml": Path("evals/suite.yaml").read_text()})
    with pytest.raises(UsageError, match="unshallow"):
        read_suite(Path("../shallow/evals"), Quarantine())


@pytest.mark.parametrize(
    ("path", "old", "new", "named"),
    [
        ("a.py", BUGGY, HALVING, "def halve(x, *, floor=False)"),
        ("a.py", "def f(x): ...", "def f(x, halve=False): return x / 2", "def f(x, halve=False)"),
        (
            "a.go",
            "package a",
            "func (n N) halve(x int) int {\n\treturn x / 2\n}",
            "halve(x int) int",
        ),
        ("a.rs", "// a", "pub fn halve(x: u8) -> u8 { x / 2 }", "pub fn halve(x: u8) -> u8"),
        ("a.js", "// a", "export const halve = (x) => x / 2", "export const halve = (x)"),
        ("a.js", "// a", "const h = (x) => x / 2\nmodule.exports = { halve: h }", "export halve"),
        ("a.js", "// a", "const h = (x) => x / 2\nexport {\n  g,\n  h as halve\n}", "export halve"),
        ("a.js", "function halve() {}", "function halve() {}\nexport { halve }", "export halve"),
    ],
)
def test_the_instruction_has_the_new_names_and_not_their_bodies(path, old, new, named):
    before, after = ({path: File(0o100644, text.encode())} for text in (old, new))
    text = instruction_for("Add it", before, after, [path], "f(halve(4))")
    assert text.endswith(f"{named}\n")
    assert "/ 2" not in text


def test_a_changed_default_is_the_fix_and_is_not_given_away():
    old, new = ({"a.py": File(0o100644, b"def f(x=%s): ..." % one)} for one in (b"None", b"True"))
    assert instruction_for("Fix f", old, new, ["a.py"], "assert f() is True") == "Fix f\n"


def test_a_changed_mixin_is_run_in_the_files_that_inherit_it():
    sources = {
        "tests/__init__.py": b"class Shared:\n    def test_it(self): ...",
        "tests/test_a.py": b"class A(TestCase, tests.Shared): ...",
        "tests/test_b.py": b"class B(TestCase): ...",
    }
    files = {name: File(0o100644, text) for name, text in sources.items()}
    assert holding_tests(["tests/__init__.py"], files) == list(sources)[:2]


def test_a_message_that_says_too_little():
    assert all(
        map(says_too_little, ["fix", "Fix bug (#12)", "Update tests", "Fixes https://a.b/1"])
    )
    assert not any(map(says_too_little, ["Fix median for even lists", "修复空列表的中位数"]))
