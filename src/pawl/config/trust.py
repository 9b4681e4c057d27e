"""What a project's pawl.toml and .mcp.json may do before its user has said that they trust it.

Trust is given to a folder and to the risky settings that it had then. A later `git pull` that
changes them takes it away. Each file has its own record, so a change to one leaves the other be.
"""

import hashlib
import json
import os
from pathlib import Path

from pawl.core.errors import UsageError
from pawl.core.messages import Json
from pawl.core.project import user_config_folder
from pawl.core.recall import NO_ENCODER
from pawl.models.route import REPLAY

_HARMLESS = {
    *("strategy", "artifacts", "protect", "check_timeout", "context_limit", "effort"),
    *("max_steps", "max_tokens", "max_cost", "max_time"),
    *("max_depth", "max_parallel_lanes", "lane_timeout", "stall_timeout"),
}
_STRICT = {"read_only": True, "yes": False, "network": False, "sandbox": "bubblewrap"}


def risky(values: Json) -> Json:
    """The settings that could weaken the sandbox, send a key elsewhere or start a program."""
    return {key: value for key, value in values.items() if not _is_harmless(key, value)}


def is_trusted(project: Path, values: Json) -> bool:
    return _holds(_record(project), _statement(project, risky(values)))


def trusts_servers(project: Path, servers: Json) -> bool:
    return _holds(_servers_record(project), _statement(project, servers))


def trust(project: Path, values: Json, servers: Json | None = None) -> None:
    record = _record(project)
    try:
        record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        record.write_text(_statement(project, risky(values)))
        _servers_record(project).unlink(missing_ok=True)
        if servers:
            _servers_record(project).write_text(_statement(project, servers))
    except OSError as error:
        raise UsageError(f"Cannot write to {record.parent}: {error.strerror}.") from error


def revoke(project: Path) -> None:
    _record(project).unlink(missing_ok=True)
    _servers_record(project).unlink(missing_ok=True)


def _holds(record: Path, statement: str) -> bool:
    try:
        return record.read_text() == statement
    except (OSError, ValueError):
        return False


def _is_harmless(key: str, value: object) -> bool:
    if key in ("model", "roles"):  # A script is a list of commands by another name.
        return f"{REPLAY}/" not in json.dumps(value)
    if key == "memory" and isinstance(value, dict):  # So is a model that pawl would load and run.
        return {value.get("encoder"), value.get("reranker")} <= {None, NO_ENCODER}
    return key in _HARMLESS or (key in _STRICT and value == _STRICT[key])


def _record(project: Path) -> Path:
    return user_config_folder() / "trusted" / hashlib.sha256(os.fsencode(project)).hexdigest()[:32]


def _servers_record(project: Path) -> Path:
    return _record(project).with_suffix(".servers")


def _statement(project: Path, values: Json) -> str:
    digest = hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
    return json.dumps({"project": str(project), "settings": digest}) + "\n"
