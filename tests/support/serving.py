"""`pawl serve` and `pawl worker`, as processes of their own."""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx2

from pawl.db.tenants import PERMISSIONS, Tenant, Tenants
from tests.support.processes import PAWL, wait_until


@contextmanager
def running(*arguments, ready, **options):
    """Gives the process, whose `said()` is its stderr so far, once that holds `ready`."""
    with tempfile.NamedTemporaryFile("w+") as log:
        process = subprocess.Popen([*PAWL, *map(str, arguments)], stderr=log, **options)
        process.said = lambda: Path(log.name).read_text()
        try:
            wait_until(lambda: ready in process.said() or process.poll() is not None, 60)
            assert process.poll() is None, process.said()
            yield process
        finally:
            process.terminate()
            try:
                process.wait(20)
            finally:
                process.kill()
        assert "Traceback" not in process.said(), process.said()


@contextmanager
def serving(*options, command="serve", **more):
    with running(command, "--port", 0, *options, ready="Serving ", **more) as process:
        yield process.said().partition("Serving ")[2].split()[0]


def token_of(workspace, name, permissions=PERMISSIONS, **terms):
    tenants = Tenants(workspace.database)
    if all(tenant.name != name for tenant in tenants.all()):
        tenants.add(Tenant(name, **terms))
    return tenants.issue(name, permissions)[0]


def client(url, token):
    return httpx2.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=60)


def events_of(http, run_id, **headers):
    text = http.get(f"/v1/runs/{run_id}/events", headers=headers).text
    return [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: ")]
