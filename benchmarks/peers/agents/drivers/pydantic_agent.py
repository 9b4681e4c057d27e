"""pydantic-ai, with the shell, files, compaction and persistence of its makers' harness.

Its ready-made `Coder` is not used: that repairs broken JSON, and its commands outlive a run.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any

from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.capabilities import CompactionThreshold, LocalWorkspace
from pydantic_ai.messages import repair_messages
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai_harness import compaction
from pydantic_ai_harness.detect_loops import DetectLoops
from pydantic_ai_harness.file_system import FileSystem
from pydantic_ai_harness.shell import Shell
from pydantic_ai_harness.tool_output_limits import ToolOutputLimits


def capabilities(job: dict[str, Any]) -> list[Any]:
    kept = job["window"] // 5
    clear = compaction.ClearToolResults(min_clear_tokens=job["window"] // 10)
    return [
        LocalWorkspace("."),
        Shell(default_timeout=job["timeout"], max_output_chars=job["max_output"]),
        FileSystem(),
        ToolOutputLimits(),
        DetectLoops(action="error"),
        CompactionThreshold(fraction=0.7, context_window=job["window"], capability=clear),
        CompactionThreshold(fraction=0.85, context_window=job["window"]),
        # Each is asked in turn, until one compacts.
        clear,
        compaction.SummarizingCompaction(keep_tokens=kept),
        compaction.SlidingWindowCompaction(keep_tokens=kept),
    ]


async def drain(context: object, events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


async def main(job: dict[str, Any]) -> None:
    parts, task, history = capabilities(job), job["task"], None
    if job["store"]:
        from pydantic_ai_harness import step_persistence as steps

        store = steps.SqliteStepStore(database=Path.home() / "steps.db", max_snapshots_per_run=2)
        run_id = "second" if job["resume"] else "first"
        parts.append(steps.StepPersistence(store=store, run_id=run_id, capture_frontier=True))
        if job["resume"]:
            task = "Go on."
            stored = await steps.continue_run(store, run_id="first", include_interrupted=True)
            history = repair_messages(stored)
    client = AsyncOpenAI(base_url=job["url"], max_retries=job["retries"])
    model = OpenAIChatModel("scripted", provider=OpenAIProvider(openai_client=client))
    await Agent(model, capabilities=parts, retries=job["retries"]).run(
        task,
        message_history=history,
        usage_limits=UsageLimits(request_limit=job["max_steps"]),
        event_stream_handler=drain if job["stream"] else None,
    )


if __name__ == "__main__":
    asyncio.run(main(json.loads(sys.argv[1])))
