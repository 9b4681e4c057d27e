"""What holds on both databases, and between them."""

import os
import threading
from pathlib import Path

import pytest

import pawl
from pawl.db.stores import open_database
from tests.support.postgres import PASSWORD, temporary_postgres
from tests.support.processes import pawl_command, wait_until
from tests.support.server import call, done
from tests.support.suites import report_of

ODD = "A NUL \0, a noncharacter \ufdd00 and 100% of ?1 $2 \\ 日本."


def dump(location):
    with pawl.open(location) as workspace:
        (run,) = workspace.runs.list()
        file = workspace.runs.files.find(run.run_id, "out")
        return (
            [record.to_dict() for record in workspace.memory.export()],
            list(workspace.runs.events(run.run_id)),
            b"".join(workspace.runs.files.read(file)),
            workspace.guard("agent").status(),
            [hit.text for hit in workspace.for_tenant("other").memory.search("deploy")],
        )


def test_a_store_goes_to_postgres_and_back_whole(store, postgres, agent):
    workspace = agent.workspace
    workspace.memory.remember(ODD)
    workspace.for_tenant("other").memory.remember("We deploy on Tuesdays.")
    workspace.guard("agent").baseline({"prompt": ODD})
    with workspace.guard("agent").trace(ODD):
        agent(call("write_file", path="out", content="made"), done(), artifacts="out")
    there = postgres.new_store()
    assert report_of("store", "copy", store, there)["counts"]["memories"] == 2
    report_of("store", "copy", there, "../back")
    assert dump(store) == dump(there) == dump("../back")
    assert dump(there)[0][0]["text"] == ODD
    assert "is not empty" in pawl_command("store", "copy", store, there).stderr
    assert "no store at" in pawl_command("store", "copy", postgres.new_store(), "../x").stderr


def test_a_backup_made_while_writers_run_is_of_one_moment(store, workspace):
    stop = threading.Event()

    def write(name):
        for number in range(10**6):
            workspace.memory.remember(f"Note {number} of {name}.")
            if stop.wait(0.002):
                return

    writers = [threading.Thread(target=write, args=[name]) for name in "ab"]
    for writer in writers:
        writer.start()
    wait_until(lambda: workspace.memories.store.count() > 20)
    copied = report_of("store", "backup", "../backup")["counts"]["memories"]
    stop.set()
    for writer in writers:
        writer.join()
    with pawl.open("../backup") as backup:
        assert 20 < copied == backup.memories.store.clock() < workspace.memories.store.count()


def test_a_postgres_store_from_a_newer_release_is_refused_untouched(postgres):
    database = open_database(location := postgres.new_store())
    database.execute("UPDATE store_format SET version = 999")
    refused = pawl_command("remember", "Anything.", "--store", location)
    assert (refused.returncode, "Upgrade pawl" in refused.stderr) == (1, True)
    assert database.execute(
        "SELECT version, (SELECT count(*) FROM memories) FROM store_format"
    ) == [(999, 0)]
    database.close()


@pytest.mark.parametrize(
    ("old", "new"),
    [("pawl:", "nobody:"), ("/postgres?", "/none?"), ("schema=", "schema=A"), ("?", "?x=y&")],
)
def test_a_wrong_url_is_explained_without_its_password(postgres, old, new):
    refused = pawl_command("runs", "list", "--store", postgres.new_store().replace(old, new))
    assert refused.returncode in (1, 2)
    assert ("URL" in refused.stderr, PASSWORD in refused.stderr) == (True, False)


def test_another_machine_sees_a_run_as_running_and_cannot_take_it(postgres, server, flags):
    location, seen = postgres.new_store(), []

    def look():
        elsewhere = os.environ | {"XDG_STATE_HOME": str(Path("../elsewhere").resolve())}
        seen.append(report_of("runs", "list", "--store", location, env=elsewhere)["status"])
        seen.append(
            pawl_command("runs", "delete", "last", "--store", location, env=elsewhere).stderr
        )
        return done()[0]

    server.play(look, done()[1])
    report_of("run", "Do it.", *flags, "--store", location)
    assert (seen[0], "still running" in seen[1]) == ("running", True)


def test_work_goes_on_after_the_server_restarts():
    with temporary_postgres() as own, pawl.open(own.new_store()) as workspace:
        workspace.memory.remember("Before.")
        own.stop()
        threading.Timer(0.5, own.start).start()
        workspace.memory.remember("After.")
        assert workspace.memories.store.count() == 2
