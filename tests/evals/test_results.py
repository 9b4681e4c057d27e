"""What an eval tests, how it is scored, and how two are compared. The model is scripted."""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pawl.evals.comparison import compare
from pawl.evals.events import EvalFinished
from pawl.evals.reports import of_comparison
from pawl.evals.state import summarise
from pawl.guard.gate import exit_code
from tests.support.crews import scripts
from tests.support.processes import pawl_command, write_files
from tests.support.server import Fail, Say, shell
from tests.support.suites import matching, report_of, suite


def outcomes(report):
    return [rollout["outcome"] for rollout in report["rollouts"]]


def finished(results, **more):
    common = {"repeat": 1, "digest": "d", "by": "v", "status": "completed", **more}
    rollouts = [{"task": f"t{at}", "outcome": one, **common} for at, one in enumerate(results)]
    about = {"suite": "s", "generator": {"model": "m"}, "quarantined": {}, "stop_reason": ""}
    return EvalFinished(status="completed", summary=summarise(rollouts), rollouts=rollouts, **about)


@settings(max_examples=60)
@given(st.integers(0, 12), st.integers(0, 12), st.integers(1, 40))
def test_the_verdict_and_the_interval_agree(lost, won, same):
    old = ["passed"] * lost + ["wrong"] * won + ["passed"] * same
    new = ["wrong"] * lost + ["passed"] * (won + same)
    found = compare(finished(old), finished(new))
    low, high = found["difference"]["interval"]
    assert low <= round(found["difference"]["mean"], 4) <= high
    assert (high < 0, low > 0) == (exit_code(found) == 1, found["improved"])
    assert exit_code(found) != 0 or low >= -found["margin"]


@pytest.mark.parametrize("rest", [[], ["not_run"] * 9, ["unjudged"] * 9])
def test_tasks_with_no_score_keep_an_eval_from_being_cleared(rest):
    whole = finished(["passed"] * 109)
    assert exit_code(compare(whole, whole)) == 0
    assert exit_code(compare(whole, finished(["passed"] * 100 + rest))) == 3


def test_a_comparison_counts_the_wrong_answers_of_the_tasks_that_it_rates():
    side = compare(finished(["passed", "wrong", "wrong"]), finished(["passed"] * 2))["a"]
    assert (side["pass_rate"], side["wrong"]) == (0.5, 1)


def test_a_comparison_shows_what_each_took_and_what_it_could_show():
    old, new = (finished(["passed"] * 20, tokens=tokens, steps=2) for tokens in (1000, 30_000))
    text = of_comparison(compare(old, new)).markdown()
    assert "| 30,000 | 2.0 |" in text
    assert "30.0 times the tokens" in text
    assert "20 tasks can show is 25 points" in text
    assert compare(*[finished(["passed"] * 4)] * 2)["detectable"] is None


def test_rules_for_the_answer_and_several_verifiers(server, flags):
    server.otherwise = lambda said: Say("It uses 80 and 443.\nFinal answer: **80 and 443**")
    expected = [
        ({"all_of": ["80", "443"], "must_not": "22"}, "passed"),
        ({"all_of": ["80", "22"]}, "wrong"),
        ({"must_not": "443"}, "wrong"),
        ({"exact": "80 and 443", "regex": r"\d+ and"}, "passed"),
        ([{"command": "true"}, {"regex": "^It"}], "wrong"),
    ]
    file = suite(*({"verifier": one} for one, _ in expected))
    assert outcomes(report_of("eval", "run", file, *flags)) == [one for _, one in expected]


def test_the_judge_sees_all_that_fits_and_past_that_the_result_says_so(server, flags):
    def reply(said):
        if "<reference>" not in said[0]:
            half = "word " * (2000 if "t0" in said[0] else 8000)
            return Say(said[1] if len(said) > 1 else f"{half}needle {half}")
        if len(said[0]) > 40_000:
            return Fail(400, "The prompt is too long: it exceeds the context length.")
        return Say("PASS" if "needle" in said[0] else "FAIL")

    server.otherwise = reply
    file = suite(*[{"verifier": {"judge": "Right."}}] * 2)
    report = report_of("eval", "run", file, *flags, "--judge", "vllm/judge")
    assert outcomes(report) == ["passed", "unjudged"]
    assert "saw only" in report["rollouts"][1]["detail"]


def test_an_untrusted_prompt_is_refused_and_a_given_one_is_used(server, flags):
    write_files({"pawl.toml": 'prompt = "Be terse."'})
    server.otherwise = lambda said: Say("yes")
    refused = pawl_command("eval", "run", file := suite(matching()), *flags)
    assert (refused.returncode, "sets prompt" in refused.stderr, server.requests) == (2, True, [])
    report_of("eval", "run", file, *flags, "--prompt", "Be brave.")
    assert "Be brave." in server.sent()


def test_evals_that_differ_in_agents_md_are_compared(server, flags):
    write_files({"../fixture/AGENTS.md": "Say no.", "../new.md": "Say yes."})
    server.otherwise = lambda said: Say("yes" if "Say yes." in server.sent() else "no")
    words = "eval", "run", suite(matching(), fixture="fixture"), *flags
    ids = [report_of(*words)["run_id"]]
    write_files({"../fixture/AGENTS.md": "Say maybe."})
    ids.append(report_of(*words, "--overlay", "AGENTS.md=../new.md")["run_id"])
    found = report_of("eval", "compare", *ids, code=3)
    assert found["flipped"] == {"t0": [0, 1]}
    assert "guidance" in found["notes"][0]
    assert "overlay" in found["notes"][0]


@pytest.mark.parametrize("where", ["fixture/.venv", "activated", "named"])
def test_the_rollouts_own_code_is_tested_whatever_is_installed(server, flags, where, monkeypatch):
    fixture, venv = Path("../fixture").resolve(), Path("..", where).resolve()
    write_files({"src/calc.py": "VALUE = 1\n"}, fixture)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    next(venv.glob("lib/*/site-packages")).joinpath("_calc.pth").write_text(f"{fixture}/src\n")
    python = f"{venv}/bin/python" if where == "named" else "python"
    if where != "named":
        monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
        monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    server.otherwise = scripts(t0=[shell("echo VALUE = 2 > src/calc.py"), Say("Done.")])
    task = {"verifier": {"command": f"{python} -c 'import calc; assert calc.VALUE == 2'"}}
    assert outcomes(report_of("eval", "run", suite(task, fixture="fixture"), *flags)) == ["passed"]


def test_choosing_tasks_gating_on_the_score_and_running_failures_again(server, flags):
    server.otherwise = lambda said: Say("yes" if "t0" in said[0] else "<b>no|\x1b")
    words = "eval", "run", suite(*[matching()] * 3), *flags, "--task", "t0", "--task", "t1"
    files = "--junit", "../junit.xml", "--markdown", "../report.md"
    assert outcomes(report_of(*words, *files, "--min-pass", "60%", code=1)) == ["passed", "wrong"]
    cases = ElementTree.parse("../junit.xml").iter("testcase")
    assert [(one.get("name"), len(one)) for one in cases] == [("t0", 0), ("t1", 1)]
    assert r"\<b\>no\|" in Path("../report.md").read_text()
    assert "50.0% of 2 tasks" in pawl_command("eval", "list").stdout
    again = report_of("eval", "run", "--failed", "last")
    assert [one["task"] for one in again["rollouts"]] == ["t1"]
