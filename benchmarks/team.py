"""The server under 50 clients on both databases, four workers beside one, and recall on both.

Run it from the repository's root as `python -m benchmarks.team`. It starts the tests' PostgreSQL.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pawl
from pawl.core.memory_policy import MemoryPolicy
from pawl.db.stores import open_database
from pawl.evals.memory.haystacks import Haystack, read_haystacks
from pawl.evals.memory.retrieval import evaluate
from pawl.memory.memory import Memory
from pawl.memory.store import MemoryStore
from pawl.plan.planner import make_plan
from pawl.plan.request import PlanRequest
from tests.support.postgres import temporary_postgres
from tests.support.processes import commit_all
from tests.support.serving import client, running, serving, token_of

CLIENTS, TENANTS, ROUNDS = 50, 5, 10
LANES, WAIT = 16, 3


def load(name: str, store: str, servers: int = 1) -> None:
    """Each client sends its next request as soon as it has an answer. A tenant uses all servers."""
    taken: defaultdict[str, list[float]] = defaultdict(list)
    with pawl.open(store) as workspace, ExitStack() as stack:
        urls = [stack.enter_context(serving("--store", store)) for _ in range(servers)]
        tokens = [token_of(workspace, f"t{number}") for number in range(TENANTS)]

        def work(number: int) -> None:
            with client(urls[number // TENANTS % servers], tokens[number % TENANTS]) as http:
                for turn in range(ROUNDS):
                    text = f"Tenant t{number % TENANTS} holds item i{number}x{turn}."
                    for route, body in (
                        ("memory/remember", {"text": text}),
                        ("memory/recall", {"text": f"Who holds i{number}x{turn}?"}),
                        ("traces", {"agent_id": "bot", "success": True}),
                    ):
                        started = time.perf_counter()
                        http.post(f"/v1/{route}", json=body).raise_for_status()
                        taken[route].append(1000 * (time.perf_counter() - started))

        for url in urls:
            with client(url, token_of(workspace, "warm")) as http:
                http.post("/v1/memory/remember", json={"text": f"{url} loads its encoder."})
        started = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(work, range(CLIENTS)))
        rate = CLIENTS * ROUNDS * len(taken) / (time.perf_counter() - started)
        for tenant in (f"t{number}" for number in range(TENANTS)):
            owners = [note.text.split()[1] for note in workspace.for_tenant(tenant).memory.export()]
            if owners != [tenant] * (CLIENTS // TENANTS * ROUNDS):
                raise SystemExit(f"Notes of {tenant} were lost or crossed.")
    cuts = {route: statistics.quantiles(times, n=100) for route, times in taken.items()}
    figures = ", ".join(f"{route} {cut[49]:.0f} and {cut[98]:.0f}" for route, cut in cuts.items())
    print(f"{name}: {rate:.0f} requests a second. p50 and p99 in ms: {figures}", flush=True)


def crew_seconds(store: str, workers: int) -> float:
    scopes = tuple(f"lane{number}" for number in range(LANES))
    plan = make_plan(PlanRequest("Wait", scopes, review=False, max_parallel_lanes=LANES))
    Path("../plan.json").write_text(json.dumps(plan))
    worker = f"sleep {WAIT}; mkdir $PAWL_SCOPE; echo done > $PAWL_SCOPE/file"
    words = ["crew", "run", "../plan.json", "--worker-command", worker, "--store", store]
    with ExitStack() as stack:
        for _ in range(workers):
            stack.enter_context(running("worker", "--store", store, ready="is ready"))
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "pawl", *words], check=True, capture_output=True)
        return time.perf_counter() - started


def recall(haystacks: list[Haystack], store: Path | str) -> float:
    with closing(open_database(store)) as database:
        report = evaluate(
            haystacks,
            lambda haystack: Memory(MemoryStore(database, haystack.tenant), MemoryPolicy()),
            ["hybrid"],
            lambda *_: None,
        )
    return float(report["arms"]["hybrid"]["recall_at_10"]["all"]["value"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recall", type=Path, metavar="DATA", help="only that, on its last two")
    data = parser.parse_args().recall
    haystacks = read_haystacks(data)[-2:] if data else []
    with tempfile.TemporaryDirectory() as folder, temporary_postgres() as postgres:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        Path(folder, "project").mkdir()
        os.chdir(Path(folder, "project"))
        if haystacks:
            both = [recall(haystacks, one) for one in (Path(folder, "store"), postgres.new_store())]
            print("Recall in the top 10: {} on SQLite, {} on PostgreSQL".format(*both))
            return
        load("SQLite", f"{folder}/store")
        load("PostgreSQL", postgres.new_store())
        load("SQLite, two servers", f"{folder}/shared", servers=2)
        load("PostgreSQL, two servers", postgres.new_store(), servers=2)
        commit_all()
        one, four = (crew_seconds(postgres.new_store(), workers) for workers in (1, 4))
        print(f"{LANES} lanes of {WAIT} s: {one:.1f} s on one worker, {four:.1f} s on four.")
        print(f"That is {one / four:.2f} times as fast.")


if __name__ == "__main__":
    main()
