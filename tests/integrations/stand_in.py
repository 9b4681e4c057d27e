"""A stand-in for an agent's CLI, named by its first argument. It calls no model.

It acts out what the recipes must cope with: where each CLI takes its prompt, when it may write,
what it leaves behind, and how it prints its answer.
"""

import json
import os
import sys
from pathlib import Path

name, *words = sys.argv[1:]


def option(flag, default=None):
    return words[words.index(flag) + 1] if flag in words else default


contract = Path(option("--message-file")).read_text() if name == "aider" else sys.stdin.read()
role = os.environ["PAWL_ROLE"]
Path(os.environ["HEARD"], role).write_text(contract)
if os.environ.get("UNREACHABLE") == role:
    sys.exit(0 if name == "aider" else 1)

may_write = {
    "claude": "Write" in option("--tools", "Write"),
    "codex": option("--sandbox") == "workspace-write",
    "gemini": option("--approval-mode") in ("yolo", "plan"),
    "qwen": option("--approval-mode") == "yolo",
    "opencode": json.loads(os.environ.get("OPENCODE_PERMISSION", "{}")).get("edit") != "deny",
    "aider": option("--chat-mode") != "ask",
}
if may_write[name]:
    Path("a/new").write_text(role)

verdict = {"verdict": "block"} if role == "reviewer" else {}
answer = "Done.\n" + json.dumps({"findings": [f"Seen by the {role}."], **verdict}, indent=1)
usage = {"input_tokens": 100, "output_tokens": 10}
if option("--output-format") == "stream-json":
    message = {"content": [{"type": "text", "text": answer}], "usage": usage}
    print(json.dumps({"type": "assistant", "message": message}))
    print(json.dumps({"type": "result", "result": answer, "usage": usage}))
elif "--json" in words:
    print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": answer}}))
    print(json.dumps({"type": "turn.completed", "usage": usage}))
    Path(option("--output-last-message", os.devnull)).write_text(answer)
else:
    print(answer)

if name == "aider":
    print("Tokens: 100 sent, 10 received.")
    Path(".aider.tags.cache.v4").mkdir()
    for left in (
        ".aider.tags.cache.v4/cache.db",
        option("--chat-history-file", ".aider.chat.history.md"),
        option("--input-history-file", ".aider.input.history"),
        os.devnull if "--no-gitignore" in words else ".gitignore",
    ):
        Path(left).write_text("Left behind.")
