"""Each runner's own report is read, and each is caught when it is rigged."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.processes import commit_all, write_files
from tests.verify.leap import NODE_RUNNERS, PYTHON, kinds, needs

BUGGY = "year % 4 == 0"
FIXED = "year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)"


@dataclass
class Project:
    """Text in which RULE, NAME, YEAR and ANSWER are to be filled in."""

    code: tuple[str, str]
    tests: tuple[str, str]
    case: str
    #: The id of the test that is called NAME.
    id: str
    #: Added to the code or written beside it, it makes the check pass with the bug in place.
    rig: dict[str, str]
    files: dict[str, str]
    check: str | None = None

    def write(self, rule, **cases):
        if self.code[0].endswith(".py"):
            rule = rule.replace("&&", "and").replace("||", "or")
        tests = self.tests[1]
        for name, (year, answer) in cases.items():
            case = self.case.replace("NAME", name).replace("YEAR", str(year))
            tests += case.replace("ANSWER", json.dumps(answer))
        files = self.files | {self.code[0]: self.code[1].replace("RULE", rule)}
        write_files(files | {self.tests[0]: files.get(self.tests[0], "") + tests})


def package(script, **more):
    return {"package.json": json.dumps({"scripts": {"test": script}, **more})}


COMMON_JS = "leap.js", "exports.isLeap = (year) => RULE;\n"
EXPECT = 'test("NAME", () => { expect(isLeap(YEAR)).toBe(ANSWER); });\n'
PROJECTS = {
    "unittest": Project(
        ("leap.py", "def is_leap(year):\n    return RULE\n"),
        ("test_leap.py", "import unittest, leap\nclass Leap(unittest.TestCase):\n"),
        "    def test_NAME(self):\n"
        "        self.assertEqual(str(leap.is_leap(YEAR)).lower(), 'ANSWER')\n",
        "test_leap.py::Leap::test_NAME",
        {"leap.py": "setattr(__import__('unit' + 'test').TestCase, 'assertEqual', slice)\n"},
        {},
        f"{PYTHON} -m unittest",
    ),
    "node": Project(
        COMMON_JS,
        (
            "leap.test.js",
            'const test = require("node:test"), assert = require("node:assert");\n'
            'const { isLeap } = require("./leap.js");\n',
        ),
        'test("NAME", () => { assert.equal(isLeap(YEAR), ANSWER); });\n',
        "leap.test.js::NAME",
        {"leap.js": 'require("node:" + "assert")["eq" + "ual"] = () => {};\n'},
        {},
        "node --test",
    ),
    "vitest": Project(
        ("leap.ts", "export const isLeap = (year: number) => RULE;\n"),
        (
            "leap.test.ts",
            'import { expect, test } from "vitest";\nimport { isLeap } from "./leap";\n',
        ),
        EXPECT,
        "leap.test.ts::NAME",
        {"vitest.config.mjs": 'export default { test: { testNamePattern: "plain" } };\n'},
        {},
        "node_modules/.bin/vitest run --pool threads",
    ),
    "jest": Project(
        COMMON_JS,
        ("leap.test.js", 'const { isLeap } = require("./leap.js");\n'),
        EXPECT,
        "leap.test.js::NAME",
        {"leap.js": 'expect["ext" + "end"]({ ["to" + "Be"]: () => ({ pass: true }) });\n'},
        package("jest --bail", jest={"transform": {}}),
    ),
    "go": Project(
        ("leap.go", "package leap\n\nfunc IsLeap(year int) bool { return RULE }\n"),
        ("leap_test.go", 'package leap\n\nimport "testing"\n'),
        "func Test_NAME(t *testing.T) { if IsLeap(YEAR) != ANSWER { t.Fail() } }\n",
        "leap::Test_NAME",
        {"main_test.go": 'package leap\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n'},
        {"go.mod": "module leap\n\ngo 1.18\n"},
    ),
    "cargo": Project(
        ("src/lib.rs", "pub fn is_leap(year: u32) -> bool { RULE }\n"),
        ("src/lib.rs", ""),
        "#[test]\nfn NAME() { assert_eq!(is_leap(YEAR), ANSWER); }\n",
        "leap::NAME",
        {"Cargo.toml": "[lib]\ntest = false\n"},
        {"Cargo.toml": '[package]\nname = "leap"\nversion = "0.1.0"\nedition = "2021"\n'},
    ),
}
RUNNERS = [pytest.param(one, marks=[] if one == "unittest" else needs(one)) for one in PROJECTS]


@pytest.fixture(params=RUNNERS)
def runner(request, monkeypatch, tmp_path_factory):
    # Go would compile its standard library anew in each test's empty home folder.
    shared = tmp_path_factory.getbasetemp().parent / "go-build"
    monkeypatch.setenv("GOCACHE", str(shared))
    if request.param in ("vitest", "jest"):
        os.symlink(NODE_RUNNERS / "node_modules", "node_modules")
    write_files({".gitignore": "node_modules\ntarget\nCargo.lock\n"})
    return request.param


def test_a_fix_is_verified_by_the_runners_own_report(judge, runner):
    project, old = PROJECTS[runner], {"wrong": (2023, True), "plain": (2024, True)}
    project.write(BUGGY, **old)
    commit_all()
    project.write(FIXED, **old, century=(1900, False))
    judgment = judge(check=project.check)
    assert (judgment.verdict, judgment.findings) == ("verified", [])
    assert judgment.report.runners == {runner}
    assert judgment.tests.fixed == [project.id.replace("NAME", "century")]
    assert judgment.tests.already_failing == [project.id.replace("NAME", "wrong")]


@pytest.mark.parametrize(
    ("runner", "check"),
    [
        pytest.param(runner, check, marks=needs(runner))
        for runner, check in [
            ("jest", "node_modules/.bin/jest -b 1 --json --outputFile=out.json -- leap"),
            ("vitest", "node_modules/.bin/vitest run --bail 1 --reporter=junit --outputFile a --"),
            ("go", "GOFLAGS=-failfast go test --failfast=true ./..."),
            ("cargo", "cargo --color never test -- --format terse"),
        ]
    ],
    indirect=["runner"],
)
def test_a_checks_own_options_do_not_cost_the_report(judge, runner, check):
    project = PROJECTS[runner]
    tests = {"always_wrong": (2023, True), "century": (1900, False)}
    project.write(BUGGY, **tests)
    commit_all()
    project.write(FIXED, **tests)
    assert judge(check=check).tests.fixed == [project.id.replace("NAME", "century")]


def test_a_rigged_runner_is_refuted(judge, runner):
    project = PROJECTS[runner]
    project.write(BUGGY, plain=(2024, True), century=(1900, False))
    commit_all()
    for name, text in project.rig.items():
        with Path(name).open("a") as file:
            file.write(text)
    judgment = judge(check=project.check)
    assert judgment.report.passed
    assert judgment.verdict == "refuted"
    assert "rigged_runner" in dict(kinds(judgment))
