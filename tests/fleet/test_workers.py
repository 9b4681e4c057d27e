"""Workers are processes of their own, each with its own home folder and no checkout."""

import os
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.crews import WRITE, crew, plan, run, start
from tests.support.postgres import temporary_postgres
from tests.support.processes import (
    commit_all,
    git,
    is_running,
    json_lines,
    needs_sandbox,
    pawl_command,
    unique_sleep,
    wait_until,
    write_files,
)
from tests.support.server import Say, call, done
from tests.support.serving import client, events_of, running, serving, token_of


@pytest.fixture
def fleet(project, postgres, monkeypatch):
    """Starts so many workers."""
    monkeypatch.setenv("PAWL_STORE", postgres.new_store())
    write_files({f"{name}/old": f"{name}\n" for name in "abcdefghi"})
    commit_all()
    (project.parent / "outside").mkdir()
    with ExitStack() as stack:

        def workers(many):
            started = []
            for _ in range(many):
                home = project.parent / f"machine-{os.urandom(3).hex()}"
                home.mkdir()
                options = {"cwd": home, "env": os.environ | {"HOME": str(home)}}
                started.append(stack.enter_context(running("worker", ready="is ready", **options)))
            return started

        workers.stack, workers.outside = stack, project.parent / "outside"
        yield workers


def test_a_worker_needs_a_shared_store():
    assert "postgresql://" in pawl_command("worker", "--store", "folder").stderr


def test_lanes_run_on_workers_within_the_cap_and_their_work_comes_back(fleet):
    fleet(3)
    alive = fleet.outside
    worker = f"""touch {alive}/$PAWL_LANE; sleep 0.5
        echo $HOME $(ls {alive} | wc -l) > $PAWL_SCOPE/seen
        grep -c "is $PWD$" > $PAWL_SCOPE/told; rm {alive}/$PAWL_LANE; echo Hello
        case $PAWL_LANE in b) cp a/seen b/from-a ;; e) echo x > a/old ;; esac"""
    file = plan(*"abcde", dependencies=("a->b",), max_parallel_lanes=2)
    result = run(file, worker, "--check", "test -e b/from-a")
    assert (result.reasons["e"], result.reasons["integrator"]) == ("trespass", "task_complete")
    homes, counts = zip(*(result.file(f"{name}/seen").split() for name in "abcd"), strict=True)
    assert (max(counts), all("machine-" in home for home in homes)) == ("2", True)
    assert result.file("a/told") == "1\n"
    assert Path(result.lanes["e"]["log"]).read_text() == "Hello\n"
    git("apply", "--check", result.lanes["e"]["diff"])
    assert "machine-" not in run(plan("a"), "echo $HOME > a/x", "--local").file("a/x")


def test_with_a_worker_killed_and_the_database_restarted_each_lane_lands_once(fleet, monkeypatch):
    own = fleet.stack.enter_context(temporary_postgres())
    monkeypatch.setenv("PAWL_STORE", own.new_store())
    workers = fleet(3)
    worker = f"touch {fleet.outside}/$PAWL_LANE; echo once >> $PAWL_SCOPE/old; sleep 1.5"
    with start(plan(*"abcdefghi", max_parallel_lanes=3), worker) as process:
        wait_until(lambda: all("Took" in one.said() for one in workers))
        workers[0].kill()
        wait_until(lambda: len(list(fleet.outside.iterdir())) >= 5)
        own.stop()
        own.start()
        events = json_lines(process.communicate(timeout=120)[0])
    branch = events[-1]["branch"]
    assert (events[-1]["status"], git("rev-list", "--count", branch)) == ("completed", "10\n")
    assert [git("show", f"{branch}:{name}/old").count("once") for name in "abcdefghi"] == [1] * 9
    assert any("takes over" in event.get("message", "") for event in events)


def test_a_worker_that_comes_back_cannot_land_its_lane_again(fleet):
    (first,) = fleet(1)
    worker = f"echo $HOME >> a/old; mkdir {fleet.outside}/first && sleep 2; true"
    with start(
        plan("a", "b", dependencies=("a->b",)),
        f"if [ $PAWL_LANE = a ]; then {worker}; else sleep 3; fi",
    ) as process:
        wait_until((fleet.outside / "first").exists)
        first.send_signal(signal.SIGSTOP)
        fleet(1)
        wait_until(lambda: crew("status").lanes["a"]["status"] == "completed", 60)
        first.send_signal(signal.SIGCONT)
        last = json_lines(process.communicate(timeout=60)[0])[-1]
    assert git("show", f"{last['branch']}:a/old").count("machine-") == 1
    assert git("rev-list", "--count", last["branch"]) == "2\n"


def test_a_killed_crew_takes_up_what_its_workers_did_and_a_cancel_reaches_them(fleet):
    fleet(1)
    sleep, ran = unique_sleep(), fleet.outside / "ran"
    worker = (
        f"echo $PAWL_LANE >> {ran}; {WRITE}; if [ $PAWL_LANE = a ]; then sleep 2; else {sleep}; fi"
    )
    with start(plan("a", "b", max_parallel_lanes=1), worker) as process:
        wait_until(ran.exists)
        process.kill()
    with running("crew", "resume", ready="b: started") as resumed:
        wait_until(lambda: is_running(sleep))
        assert crew("cancel").changed == ["a/new"]
        assert resumed.wait(30) == 1
    assert (ran.read_text(), is_running(sleep)) == ("a\nb\n", False)


def test_the_budget_holds_across_workers(fleet, server, flags):
    fleet(3)
    server.otherwise = lambda said: Say(
        calls=[("read_file", {"path": f"{len(said)}"})], usage=(1000, 1000)
    )
    result = run(plan(*"abc"), None, *flags, "--max-tokens", 60_000)
    assert result["stop_reason"] == "max_tokens"
    assert 56_000 <= len(server.requests) * 2000 <= 60_000 + 3 * 2000


@needs_sandbox
def test_a_servers_run_goes_to_a_worker(fleet, server, workspace, monkeypatch):
    with serving() as url, client(url, token_of(workspace, "acme")) as http:
        monkeypatch.setenv("PAWL_MODEL", "vllm/scripted")
        monkeypatch.setenv("PAWL_BASE_URL", server.url)
        (worker,) = fleet(1)
        server.play(call("run_command", command="sleep 2; cp given made"), done())
        task = {"instruction": "Copy it.", "files": {"given": "x"}, "check": "test -e made"}
        first, second = (http.post("/v1/runs", json=task).json()["run_id"] for _ in "ab")
        assert http.post(f"/v1/runs/{second}/cancel").json()["status"] == "cancelled"
        assert events_of(http, first)[-1]["changed_files"] == ["made"]
        assert (f"run {first}" in worker.said(), len(server.requests)) == (True, 3)


@needs_sandbox
def test_the_server_takes_on_a_run_whose_workers_have_gone(fleet, server, workspace, monkeypatch):
    monkeypatch.setenv("PAWL_MODEL", "vllm/scripted")
    monkeypatch.setenv("PAWL_BASE_URL", server.url)
    (worker,) = fleet(1)
    sleep = unique_sleep()
    server.play(call("run_command", command=sleep), done())
    with serving() as url, client(url, token_of(workspace, "acme")) as http:
        runs = [http.post("/v1/runs", json={"instruction": "Go."}).json()["run_id"] for _ in "ab"]
        wait_until(lambda: is_running(sleep))
        worker.terminate()
        assert [events_of(http, run)[-1]["status"] for run in runs] == ["cancelled", "completed"]


def test_lanes_that_need_the_checkout_stay_where_it_is(fleet):
    fleet(1)
    write_files({"local.txt": "mine", "prepare.sh": 'cp "$PAWL_CHECKOUT/local.txt" .'})
    git("add", "prepare.sh")
    git("commit", "-m", "A script")
    result = run(plan("a"), "cp local.txt a/new", "--setup", "sh prepare.sh")
    assert result.file("a/new") == "mine"


def test_an_ignored_report_comes_back_from_a_worker_and_goes_with_its_crew(fleet, workspace):
    def in_the_database():
        execute = workspace.database.execute
        tables = execute("SELECT schemaname, tablename FROM pg_tables WHERE schemaname ~ 'dbos$'")
        ours = [table for table in tables if table[0].startswith(workspace.database.schema)]
        return str([execute('SELECT t::text FROM "{}"."{}" t'.format(*one)) for one in ours])

    fleet(1)
    write_files({".gitignore": "out/"})
    commit_all()
    result = run(plan("a"), "touch a/new; mkdir out; echo 1 > out/report; echo quaint-words")
    (kept,) = result.lanes["a"]["kept"]
    assert Path(kept).read_text() == "1\n"
    assert "quaint-words" in in_the_database()
    assert pawl_command("crew", "delete", "last").returncode == 0
    assert "quaint-words" not in in_the_database()
    assert not Path(kept).exists()
