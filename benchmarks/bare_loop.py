"""The least that an agent can be: ask, run the command, ask again. It stores nothing."""

import json
import subprocess
import sys
from typing import Any

import httpx2

PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "run_command", "parameters": PARAMETERS}}]


def main(url: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": "Count."}]
    with httpx2.Client(trust_env=False) as client:
        while True:
            body = {"model": "scripted", "stream": True, "tools": TOOLS, "messages": messages}
            with client.stream("POST", f"{url}/chat/completions", json=body) as response:
                lines = [line[6:] for line in response.iter_lines() if line.startswith("data: {")]
            chunks = [json.loads(line) for line in lines]
            delta = chunks[0]["choices"][0]["delta"]
            if "tool_calls" not in delta:
                return
            messages.append(delta)
            for call in delta["tool_calls"]:
                command = json.loads(call["function"]["arguments"])["command"]
                output = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
                messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": output.stdout}
                )


if __name__ == "__main__":
    main(sys.argv[1])
