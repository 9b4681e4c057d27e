"""Running an attempt so that its outcome outlasts a kill: as a workflow of DBOS.

DBOS is one a process, and slow to import. So only a crew imports this, and `delegate` does not.
"""

import json
import os
import sqlite3
from collections.abc import Awaitable, Callable
from contextlib import closing
from pathlib import Path
from typing import Any, cast

from dbos import DBOS, Serializer, SetWorkflowID

from pawl.core.events import Event
from pawl.core.lane_events import LaneFinished
from pawl.core.messages import Json

#: DBOS leaves the workflows of another version alone, so this does not follow pawl's.
_VERSION = "1"
_POLL_SECONDS = 0.05

Work = Callable[[], Awaitable[LaneFinished]]

_work: dict[str, Work] = {}


class _AsJson(Serializer):
    """Pickle would run code from the store."""

    def serialize(self, data: Any) -> str:
        return json.dumps(data, default=repr)

    def deserialize(self, serialized_data: str) -> Any:
        return json.loads(serialized_data)


@DBOS.workflow(name="lane")
async def _lane(key: str) -> Json:
    return await _attempt(key)


@DBOS.step(name="attempt")
async def _attempt(key: str) -> Json:
    return (await _work[key]()).to_dict()


class Durable:
    """The file is one crew's, and only the holder of that crew's lock opens it."""

    def __init__(self, path: Path) -> None:
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode = WAL")
        DBOS(
            config={
                "name": "pawl",
                "system_database_url": f"sqlite:///{path}",
                "application_version": _VERSION,
                # With its predecessor's id it would take up that one's attempts, half done.
                "executor_id": os.urandom(8).hex(),
                "serializer": _AsJson(),
                "notification_listener_polling_interval_sec": _POLL_SECONDS,
                "log_level": "CRITICAL",
                "enable_otlp": False,
            }
        )
        DBOS.launch()

    async def perform(self, key: str, work: Work) -> LaneFinished:
        _work[key] = work
        try:
            with SetWorkflowID(key):
                return cast(LaneFinished, Event.from_dict(await _lane(key)))
        finally:
            del _work[key]

    async def recover(self, key: str) -> LaneFinished | None:
        """The outcome of an attempt that was under way at a kill, if it had come to one."""
        if not await DBOS.get_workflow_status_async(key):
            return None
        for step in await DBOS.list_workflow_steps_async(key):
            if step["output"]:
                return cast(LaneFinished, Event.from_dict(step["output"]))
        await DBOS.cancel_workflow_async(key)
        return None

    def close(self) -> None:
        DBOS.destroy()
