"""One tenant's stored runs."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from pawl.agent.folder import RunFolder
from pawl.core.errors import UsageError
from pawl.core.events import Event, RunFinished, RunResumed, RunStarted
from pawl.core.messages import Json
from pawl.core.text import well_formed
from pawl.db.sqlite import Database

LAST = "last"

_PAGE = 200
_COLUMNS = "id, project, instruction, started_at, status"


@dataclass(frozen=True)
class RunRecord:
    run_id: str
    project: str
    instruction: str
    #: Seconds since the epoch.
    started_at: float
    #: How the run ended. For one that has not: `running`, or `interrupted` if it was killed.
    status: str


class RunLog:
    def __init__(self, database: Database, tenant: str, project: Path) -> None:
        self._database = database
        self._tenant = tenant
        self._project = well_formed(str(project))

    def list(self, limit: int | None = None) -> list[RunRecord]:
        """The latest first."""
        return [*self._select("1", limit=limit)]

    def find(self, run_id: str) -> RunRecord:
        """Takes an id, the start of one, or `last` for the latest run in this project."""
        if run_id == LAST:
            found = [*self._select("project = ?", self._project, limit=1)]
        else:
            start = well_formed(run_id)
            found = [*self._select("?2 != '' AND instr(id, ?2) = 1", start, limit=2)]
        if len(found) == 1:
            return found[0]
        if found:
            raise UsageError(f"More than one run begins with {run_id!r}. Give more of the id.")
        lacking = "No run has been made in this project" if run_id == LAST else f"No run {run_id!r}"
        raise UsageError(f"{lacking}. `pawl runs list` shows the runs in the store.")

    def events(self, run_id: str) -> Iterator[Event]:
        return self._events(self.find(run_id).run_id)

    def delete(self, run_id: str) -> str:
        """Erases a run that is not alive, and returns its whole id."""
        run_id = self.find(run_id).run_id
        with self.folder(run_id) as folder:
            with self._database.transaction():
                for rows in ("run_events WHERE run_id", "runs WHERE id"):
                    sql = f"DELETE FROM {rows} = ? AND tenant = ?"
                    self._database.execute(sql, run_id, self._tenant)
            folder.remove()
        self._database.erase_deleted()
        return run_id

    def quoting(self, *texts: str) -> Sequence[str]:
        """The ids of the runs whose events hold any of the texts."""
        holds = " OR ".join(["instr(data, ?) > 0"] * len(texts))
        rows = self._database.execute(
            f"SELECT DISTINCT run_id FROM run_events WHERE tenant = ? AND ({holds})",
            self._tenant,
            *(json.dumps(text)[1:-1] for text in texts),
        )
        return [run_id for (run_id,) in rows]

    def folder(self, run_id: str | None = None) -> RunFolder:
        """A run's folder, or that of a new run."""
        self._database.open()
        return RunFolder(self._database.folder / "runs" / (run_id or os.urandom(6).hex()))

    def latest(self, run_id: str, *kinds: type[Event]) -> Event | None:
        rows = self._database.execute(
            "SELECT data FROM run_events WHERE tenant = ? AND run_id = ? "
            f"AND type IN ({', '.join('?' * len(kinds))}) ORDER BY seq DESC LIMIT 1",
            self._tenant,
            run_id,
            *(kind.type for kind in kinds),
        )
        return Event.from_dict(json.loads(rows[0][0])) if rows else None

    def settings(self, run_id: str) -> Json:
        """What the run was last started or resumed with."""
        return cast(RunStarted, self.latest(run_id, RunStarted, RunResumed)).settings

    def append(self, data: Json) -> None:
        """Stores an event, given as its dictionary."""
        execute = self._database.execute
        key = self._tenant, data["run_id"]
        insert = "INSERT INTO run_events VALUES (?, ?, ?, ?, ?)"
        row = (*key, data["seq"], data["type"], json.dumps(data))
        if data["type"] not in (RunStarted.type, RunResumed.type, RunFinished.type):
            execute(insert, *row)
            return
        with self._database.transaction():
            execute(insert, *row)
            execute(
                "INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6) ON CONFLICT (tenant, id) "
                "DO UPDATE SET active_at = ?5, status = ?6",
                *key,
                self._project,
                data.get("instruction", ""),
                data["time"],
                data.get("status"),
            )

    def _events(self, run_id: str) -> Iterator[Event]:
        seq = 0
        while rows := self._database.execute(
            "SELECT seq, data FROM run_events WHERE tenant = ? AND run_id = ? AND seq > ? "
            f"ORDER BY seq LIMIT {_PAGE}",
            self._tenant,
            run_id,
            seq,
        ):
            seq = rows[-1][0]
            yield from (Event.from_dict(json.loads(data)) for _, data in rows)

    def _select(self, condition: str, *values: str, limit: int | None) -> Iterator[RunRecord]:
        for run_id, project, instruction, started_at, status in self._database.read(
            f"SELECT {_COLUMNS} FROM runs WHERE tenant = ? AND {condition} "
            "ORDER BY active_at DESC LIMIT ?",
            self._tenant,
            *values,
            -1 if limit is None else limit,
        ):
            status = status or ("running" if self.folder(run_id).is_held() else "interrupted")
            yield RunRecord(run_id, project, instruction, started_at, status)
