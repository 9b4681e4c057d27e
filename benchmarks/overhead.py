"""What pawl costs beside a bare HTTP loop, on the same scripted steps in one run.

Each step runs one `echo`. CPU time is that of the process and all that it starts, and leaves out
the server. pawl stores its log and uses no sandbox. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

STEPS, LONG_STEPS = 200, 2000


class Script(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    steps_left = 0

    def do_POST(self) -> None:
        size = len(self.rfile.read(int(self.headers["content-length"])))
        step, Script.steps_left = Script.steps_left, Script.steps_left - 1
        function = {"name": "run_command", "arguments": json.dumps({"command": f"echo {step}"})}
        calls = [{"index": 0, "id": f"call{step}", "type": "function", "function": function}]
        delta = {"tool_calls": calls} if step > 0 else {"content": "Done."}
        chunks = [
            {"choices": [{"delta": {"role": "assistant", **delta}}]},
            {"choices": [{"delta": {}, "finish_reason": "tool_calls" if step > 0 else "stop"}]},
            {"choices": [], "usage": {"prompt_tokens": size // 4, "completion_tokens": 9}},
        ]
        body = "".join(f"data: {line}\n\n" for line in [*map(json.dumps, chunks), "[DONE]"])
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


@dataclass(frozen=True)
class Cost:
    cpu_ms: float
    peak_mb: float
    stored_bytes: int


def measure(command: list[str], steps: int) -> Cost:
    Script.steps_left = steps
    with tempfile.TemporaryDirectory() as folder:
        environment = {"PATH": os.environ["PATH"], "HOME": folder, "PAWL_PROJECT": folder}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        if status or Script.steps_left >= 0:
            sys.exit(f"{command} did not finish its steps.")
        stored = sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
    peak_bytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost((used.ru_utime + used.ru_stime) * 1000, peak_bytes / 1e6, stored)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--model", default="openai/scripted")
    options = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", 0), Script)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    bare = [sys.executable, str(Path(__file__).resolve().with_name("bare_loop.py")), url]
    pawl = [sys.executable, "-m", "pawl", "run", "Count.", "--model", options.model, "--json"]
    pawl += ["--base-url", url, "--yes", "--sandbox", "none", "--max-steps", "9999"]

    measure(pawl, 0)  # Compiles the bytecode.
    cases = [(command, steps) for command in (bare, pawl) for steps in (0, STEPS)]
    rounds = [[measure(*case) for case in cases] for _ in range(options.repeats)]
    bare_start, bare_whole, start, whole = (
        statistics.median(cost.cpu_ms for cost in costs) for costs in zip(*rounds, strict=True)
    )
    bare_step, step = (bare_whole - bare_start) / STEPS, (whole - start) / STEPS
    *_, empty, short = rounds[-1]
    long = measure(pawl, LONG_STEPS)
    short_bytes = (short.stored_bytes - empty.stored_bytes) / STEPS
    long_bytes = (long.stored_bytes - empty.stored_bytes) / LONG_STEPS
    rows = [
        (f"CPU a step: {step:.2f} ms against {bare_step:.2f} ms", step / bare_step, 1.6),
        (f"Start-up CPU: {start:.0f} ms against {bare_start:.0f} ms", start / bare_start, 3),
        (f"Peak memory in MB, {STEPS} steps", short.peak_mb, 100),
        (f"Peak memory in MB, {LONG_STEPS} steps", long.peak_mb, 100),
        (
            f"Log bytes a step: {long_bytes:.0f} at {LONG_STEPS}, {short_bytes:.0f} at {STEPS}",
            long_bytes / short_bytes,
            1.1,
        ),
    ]
    for label, figure, target in rows:
        verdict = "met" if figure <= target else "MISSED"
        print(f"{label:52}{figure:7.2f}   at most {target:<4g} {verdict}")
    sys.exit(any(figure > target for _, figure, target in rows))


if __name__ == "__main__":
    main()
