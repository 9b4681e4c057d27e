"""Writing suites, and running commands that print one JSON object."""

import json
import os
import pty
from contextlib import suppress
from pathlib import Path

from tests.support.processes import PAWL, json_lines, pawl_command


def suite(*tasks, name="../suite.yaml", **more):
    """JSON is YAML. A task gets an id and an instruction unless it has its own."""
    listed = [{"id": f"t{at}", "instruction": f"Task t{at}."} | one for at, one in enumerate(tasks)]
    Path(name).write_text(json.dumps({"tasks": listed, **more}, indent=1))
    return name


def matching(word="yes", **more):
    return {"verifier": {"match": word}, **more}


def report_of(*arguments, code=0, **options):
    finished = pawl_command(*arguments, "--json", **options)
    assert finished.returncode == code, finished.stderr
    return json_lines(finished.stdout)[-1]


def at_terminal(answer, *arguments):
    """Runs the command at a terminal, and types the answer once it is asked for."""
    pid, terminal = pty.fork()
    if not pid:
        os.execv(PAWL[0], [*PAWL, *map(str, arguments)])
    shown = b""
    with suppress(OSError):
        while chunk := os.read(terminal, 4096):
            shown += chunk
            if shown.endswith(b"[y/N] "):
                os.write(terminal, f"{answer}\n".encode())
    os.close(terminal)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), shown.decode()


def verified_trail(agent):
    """The types of the guard's events, once its export has been verified."""
    assert pawl_command("guard", "export", agent, "--out", "../proof").returncode == 0
    assert pawl_command("guard", "verify", "../proof/event_trail.jsonl").returncode == 0
    return [event["type"] for event in json_lines(Path("../proof/event_trail.jsonl").read_text())]
