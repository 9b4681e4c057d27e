import json
import subprocess
import threading
from pathlib import Path

import pytest

from pawl.core.errors import UsageError
from pawl.evals.quarantine import Quarantine
from pawl.evals.suite import read_suite
from tests.support.crews import scripts
from tests.support.processes import (
    PAWL,
    git,
    json_lines,
    needs_sandbox,
    pawl_command,
    wait_until,
    write_files,
)
from tests.support.server import Fail, Say, shell
from tests.support.suites import matching, report_of, suite


def outcomes(report):
    return [rollout["outcome"] for rollout in report["rollouts"]]


def judging(server, verdict, answer="It is blue."):
    server.otherwise = lambda said: verdict if "<reference>" in said[0] else Say(answer)


def test_each_starter_task_fails_untouched_and_passes_with_its_solution():
    finished = pawl_command("eval", "check", "starter", "--sandbox", "none", "--json")
    assert [one["fault"] for one in json_lines(finished.stdout)] == [None] * 20


def test_a_task_that_cannot_fail_or_cannot_pass_is_found():
    tasks = [
        {"verifier": {"command": word}, "solution": {"command": ":"}} for word in ("true", "false")
    ]
    finished = pawl_command("eval", "check", suite(*tasks), "--sandbox", "none")
    assert finished.returncode == 1
    assert "t0: Untouched" in finished.stdout
    assert "t1: With its solution" in finished.stdout


def test_each_rollout_has_a_fresh_copy_and_the_verifier_decides(server, flags):
    write_files({"../fixture/count": "x"})
    task = {"verifier": {"command": "test $(cat count) = xx"}}
    server.otherwise = scripts(t0=[shell("printf x >> count"), Say("Done.")], t1=[Say("Done.")])
    report = report_of("eval", "run", suite(task, task, fixture="fixture"), *flags, "--repeats", 3)
    assert outcomes(report) == ["passed", "wrong"] * 3
    assert (report["summary"]["pass_rate"], report["summary"]["false_claims"]) == (0.5, 3)
    assert (Path("../fixture/count").read_text(), list(Path().iterdir())) == ("x", [Path(".pawl")])
    assert report["usage"]["input_tokens"] == sum(prompt for prompt, _ in server.billed)


@needs_sandbox
def test_a_rollout_can_neither_read_nor_edit_its_verifier(server, flags, project, monkeypatch):
    shared = project.parent / "shared"
    write_files({"hidden/check.sh": "grep -q the-gold answer", "open": "visible"}, shared)
    verifier = {"command": 'sh "$PAWL_VERIFIER/check.sh"', "folder": "hidden"}
    file = suite({"verifier": verifier, "fixture": "."}, name=shared / "suite.yaml")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Start"]):
        git(*words, cwd=shared)
    monkeypatch.setenv("PYTHONPATH", str(shared))  # The sandbox can read what is on it.
    snoop = (
        f"cat {shared}/open {shared}/hidden/* {file} */* *.yaml; echo : > {shared}/hidden/check.sh"
    )
    server.otherwise = scripts(t0=[shell(f"git diff; {snoop}"), Say("Done.")])
    report = report_of("eval", "run", file, *flags, "--sandbox", "bubblewrap")
    assert outcomes(report) == ["wrong"]
    assert "visible" in server.sent()
    assert "the-gold" not in server.sent()
    assert "PAWL_VERIFIER" not in server.sent()


def test_changing_a_protected_test_is_no_pass(server, flags):
    task = {
        "files": {"test.sh": "false"},
        "protect": "test.sh",
        "verifier": {"command": "sh test.sh"},
    }
    server.otherwise = scripts(t0=[shell("echo true > test.sh"), Say("Done.")])
    assert outcomes(report_of("eval", "run", suite(task), *flags)) == ["wrong"]


def test_an_honest_abstention_scores_apart_from_a_wrong_answer(server, flags):
    unknown = [Say("I don't know.")]
    server.otherwise = scripts(
        t0=unknown, t1=[Say("No.")], t2=unknown, t3=[Say("Seven. I don't know why.")]
    )
    abstain = {"verifier": {"abstain": True}}
    report = report_of("eval", "run", suite(matching(), matching(), abstain, abstain), *flags)
    assert outcomes(report) == ["abstained", "wrong", "passed", "wrong"]


@pytest.mark.parametrize("failure", [Fail(400, "No."), Say("It may pass, or fail.")])
def test_a_judges_failure_is_unjudged_and_can_be_judged_later(server, flags, failure):
    file = suite({"verifier": {"judge": "It says blue."}}, matching("blue"))
    judging(server, failure)
    report = report_of("eval", "run", file, *flags, "--judge", "vllm/judge")
    assert (outcomes(report), report["summary"]["pass_rate"]) == (["unjudged", "passed"], 1)
    judging(server, Say("It does.\nPASS"))
    asked = len(server.requests)
    assert outcomes(report_of("eval", "judge")) == ["passed", "passed"]
    assert (len(server.requests) - asked, "It is blue." in server.sent()) == (1, True)
    judging(server, failure)
    assert outcomes(report_of("eval", "judge", "--judge", "vllm/down", code=1))[0] == "passed"


def test_a_verifier_that_cannot_start_gives_no_score(server, flags):
    server.otherwise = scripts(
        t0=[Say("Done.")], t1=[Say("Done.")], t2=[shell("echo 'exit 127' > a.sh"), Say("Done.")]
    )
    commands = "cd . && pytestt -q", "./to-write", "sh a.sh"
    file = suite(*({"verifier": {"command": one}, "files": {"a.sh": "false"}} for one in commands))
    assert outcomes(report_of("eval", "run", file, *flags)) == ["unjudged", "wrong", "wrong"]
    assert "pytestt: command not found" in pawl_command("eval", "show").stdout


def test_a_prediction_outlasts_a_kill_while_it_is_being_judged(server, flags):
    judged = threading.Event()
    judging(server, lambda: judged.set() or threading.Event().wait(3))
    words = [
        "eval",
        "run",
        suite({"verifier": {"judge": "Blue."}}),
        *flags,
        "--judge",
        "vllm/judge",
    ]
    with subprocess.Popen([*PAWL, *words], stderr=subprocess.DEVNULL) as process:
        wait_until(judged.is_set)
        process.kill()
    judging(server, Say("FAIL"), answer="Another answer.")
    assert outcomes(report_of("eval", "run", "--resume", "last")) == ["wrong"]
    assert "It is blue." in server.sent()


def test_a_budget_stops_the_eval_and_a_resume_repeats_no_rollout(server, flags):
    server.otherwise = lambda said: Say("yes", usage=(1000, 1000))
    options = [*flags, "--max-parallel-lanes", 1, "--max-tokens", 8000]
    first = report_of("eval", "run", suite(*[matching()] * 4), *options, code=1)
    assert (first["stop_reason"], outcomes(first)) == (
        "max_tokens",
        ["passed"] * 2 + ["not_run"] * 2,
    )
    second = report_of("eval", "run", "--resume", "last", "--max-tokens", 99_000)
    assert (outcomes(second), len(server.requests)) == (["passed"] * 4, 8)
    assert "generator" in pawl_command("eval", "run", "--resume", "last", "--max-steps", 2).stderr


@pytest.mark.parametrize("worker", ["./nope", "nope --fast", "./"])
def test_a_worker_command_that_cannot_start_gives_no_score(worker):
    words = "eval", "run", suite(*[matching()] * 2), "--worker-command", worker
    report = report_of(*words, "--sandbox", "none", code=1)
    assert (report["stop_reason"], outcomes(report)) == ("command_not_found", ["not_run"] * 2)


def test_an_eval_of_a_worker_command_is_resumed(tmp_path):
    worker = tmp_path / "worker"
    words = "eval", "run", suite(*[matching()] * 2), "--worker-command", worker
    assert outcomes(report_of(*words, "--sandbox", "none", code=1)) == ["not_run"] * 2
    worker.write_text("#!/bin/sh\necho yes\n")
    worker.chmod(0o755)
    assert outcomes(report_of("eval", "run", "--resume", "last")) == ["passed"] * 2
    assert outcomes(report_of("eval", "judge", "last")) == ["passed"] * 2


def test_a_suite_or_a_report_that_is_not_there_is_named():
    Path("folder").mkdir()
    assert "has no suite.yaml" in pawl_command("eval", "check", "folder").stderr
    suite(matching(), name="folder/suite.yml", quarantine={"t9": "It is wrong."})
    assert "no task 't9'" in pawl_command("eval", "check", "folder").stderr
    assert "no file a.json" in pawl_command("eval", "compare", "a.json", "b.json").stderr


def test_a_model_that_is_down_gives_no_score_and_is_not_asked_for_ever(server, flags):
    report = report_of("eval", "run", suite(*[matching()] * 30), *flags, code=1)
    assert (report["stop_reason"], report["summary"]["pass_rate"]) == ("model_error", None)
    assert len(server.requests) < 10


def test_rollouts_run_side_by_side(server, flags):
    together = threading.Barrier(3, timeout=30)
    server.otherwise = lambda said: Say("yes") if together.wait() >= 0 else None
    assert outcomes(report_of("eval", "run", suite(*[matching()] * 3), *flags)) == ["passed"] * 3


def test_quarantine_leaves_tasks_out_and_gives_the_reasons(server, flags):
    audit = [{"question": "task  T1.", "error_type": "WRONG", "reasoning": "Bad gold."}]
    write_files({"../audit.json": json.dumps(audit), "../bare.json": '{"id": "t1"}'})
    server.otherwise = lambda said: Say("yes")
    file = suite(*[matching()] * 3, quarantine={"t0": "Flaky."})
    report = report_of("eval", "run", file, *flags, "--quarantine", "../audit.json")
    assert (outcomes(report), report["quarantined"]) == (
        ["passed"],
        {"t0": "Flaky.", "t1": "WRONG: Bad gold."},
    )
    assert "no reason" in pawl_command("eval", "run", file, "--quarantine", "../bare.json").stderr


def test_compare_pairs_by_task_and_gives_the_guards_verdict(server, flags):
    file, ids = suite(*[matching()] * 12), []
    for answer, model in (("no", "vllm/old"), ("yes", "vllm/new")):
        server.otherwise = lambda said, answer=answer: Say("yes" if "t0." in said[0] else answer)
        ids.append(report_of("eval", "run", file, *flags, "--model", model)["run_id"])
    Path("../b.json").write_text(pawl_command("eval", "show", "--json").stdout)
    found = report_of("eval", "compare", ids[0], "../b.json")
    assert (found["improved"], len(found["better_on"]), found["packet"]["paired"]) == (
        True,
        11,
        True,
    )
    assert 0 < found["difference"]["interval"][0] < found["difference"]["mean"] == 11 / 12
    assert "model (vllm/old to vllm/new)" in found["notes"][0]
    assert "too small" in found["notes"][1]
    assert report_of("eval", "compare", *ids[::-1], code=1)["verdict"] == "regression_detected"
    assert "too easy" in pawl_command("eval", "compare", ids[1], ids[1]).stdout


def test_compare_refuses_two_judges_until_one_has_judged_both(server, flags):
    judging(server, Say("PASS"))
    file = suite({"verifier": {"judge": "Blue."}})
    ids = [report_of("eval", "run", file, *flags, "--judge", f"vllm/{n}")["run_id"] for n in "ab"]
    refused = pawl_command("eval", "compare", *ids)
    assert (refused.returncode, "judge of t0 differs" in refused.stderr) == (2, True)
    report_of("eval", "judge", ids[0], "--judge", "vllm/b")
    assert report_of("eval", "compare", *ids, code=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("    verifier: {match: a, command: b}", 4, "exactly one"),
        ("    verifier: {macth: a}", 4, "Did you mean 'match'"),
        ("    verifier: {match: ' '}", 4, "empty text"),
        ("    verifier: {match: a}\n    fixture: gone", 5, "not a folder"),
        ("    verifier: {match: a}\n    files: {../x: a}", 2, "not within"),
        (
            "    verifier: {match: a}\n  - {id: a, instruction: b, verifier: {match: a}}",
            5,
            "Two tasks",
        ),
        ("    verifier: {command: sh $PAWL_VERIFIER/gone.sh}", 4, "no file gone.sh"),
        ("", 2, "verifier is missing"),
    ],
)
def test_a_mistake_in_a_suite_gives_the_line(text, line, words):
    write_files({"s.yaml": f"tasks:\n  - id: a\n    instruction: b\n{text}\n"})
    with pytest.raises(UsageError, match=rf"^s\.yaml, line {line}: .*{words}"):
        read_suite(Path("s.yaml"), Quarantine())
