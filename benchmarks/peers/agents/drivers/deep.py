"""deepagents on its local shell, with its own summarisation and LangGraph's SQLite checkpoints."""

import json
import os
import sqlite3
import sys
from pathlib import Path
from typing import Any

from deepagents import create_deep_agent
from deepagents.backends import LocalShellBackend
from langchain_openai import ChatOpenAI


def main(job: dict[str, Any]) -> None:
    model = ChatOpenAI(
        model="scripted",
        base_url=job["url"],
        max_retries=job["retries"],
        streaming=job["stream"],
        profile={"max_input_tokens": job["window"]},
    )
    backend = LocalShellBackend(
        root_dir=Path.cwd(),
        timeout=job["timeout"],
        max_output_bytes=job["max_output"],
        env={"PATH": os.environ["PATH"]},
    )
    saver = None
    if job["store"]:
        from langgraph.checkpoint.sqlite import SqliteSaver

        saver = SqliteSaver(sqlite3.connect(Path.home() / "steps.db", check_same_thread=False))
    # A new message closes the call that was in flight. With no input, LangGraph would run it again.
    text = "Go on." if job["resume"] else job["task"]
    create_deep_agent(model, backend=backend, checkpointer=saver).invoke(
        {"messages": [{"role": "user", "content": text}]},
        # A step is two nodes of the graph.
        {"configurable": {"thread_id": "first"}, "recursion_limit": 2 * job["max_steps"] + 1},
        durability="sync" if saver else None,
    )


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
