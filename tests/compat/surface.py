"""What programs may rely on. `python -m tests.compat.surface` adds what is new to the snapshot.

It is a set of plain statements, so one that goes missing names what has broken.
"""

import dataclasses
import inspect
import tempfile
from pathlib import Path

import typer

import pawl
import pawl.evals.events
import pawl.guard
from pawl.agent.log import RunLog
from pawl.cli import app
from pawl.config import settings
from pawl.core import events
from pawl.integrations.langgraph import PawlStore
from pawl.memory.memory import Memory
from pawl.memory.records import Recalled, Remembered
from pawl.server.app import team_app
from pawl.workspace.sittings import Agents

SNAPSHOT = Path(__file__).with_name("surface.txt")
METHODS = {
    pawl.Workspace: "run arun stream guard close",
    Agents: "holding_servers",
    RunLog: "list events delete",
    Memory: "remember ingest search recall forget",
    pawl.guard.Guard: "baseline propose trace score record status promote rollback",
}
TABLES = {
    "": settings.Settings,
    "memory.": settings.MemorySettings,
    "models.*.": settings.ModelSettings,
    "models.*.price.": settings.PriceSettings,
}


def surface():
    return {*_commands(typer.main.get_command(app), "pawl"), *_python(), *_data(), *_routes()}


def _commands(command, name):
    yield f"{name} needs {sorted(one.name for one in command.params if one.required)}"
    for one in command.params:
        flags = [flag for flag in (*one.opts, *one.secondary_opts) if flag.startswith("-")]
        value = "" if getattr(one, "is_flag", False) else " VALUE"
        yield from (f"{name} {flag}{value}" for flag in flags if not one.hidden)
        yield from [] if flags else [f"{name} takes {one.name}"]
    for word, inner in getattr(command, "commands", {}).items():
        yield from _commands(inner, f"{name} {word}")


def _python():
    named = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in (pawl, pawl.guard)
        for name in module.__all__
    }
    for owner, names in METHODS.items():
        named |= {f"{owner.__name__}.{name}": getattr(owner, name) for name in names.split()}
    for name, thing in (named | {"PawlStore": PawlStore}).items():
        yield name
        if thing not in (pawl.guard.Guard, pawl.Call, pawl.guard.Packet) and not _is_error(thing):
            yield from _parameters(name, inspect.signature(thing).parameters.values())
    for kind in (*named.values(), Remembered, Recalled):
        if dataclasses.is_dataclass(kind):
            yield from (f"{kind.__name__}.{one.name}" for one in dataclasses.fields(kind))


def _is_error(thing):
    return isinstance(thing, type) and issubclass(thing, Exception)


def _parameters(name, parameters):
    named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
    yield f"{name}() needs {[one.name for one in named if one.default is one.empty]}"
    for place, one in enumerate(named):
        yield f"{name}({one.name})"
        yield from [] if one.kind == one.KEYWORD_ONLY else [f"{name}({one.name}) at {place}"]


def _data():
    for prefix, table in TABLES.items():
        yield from (f"setting {prefix}{key}" for key in table.model_fields)
    for name, kind in events._BY_TYPE.items():
        own = {one.name for one in dataclasses.fields(kind)} - {"run_id", "seq", "time"}
        yield from (f"event {name}: {field}" for field in own)


def _routes():
    with tempfile.TemporaryDirectory() as folder, pawl.open(folder, project=folder) as workspace:
        schema = team_app(workspace, (), 1000, 1).openapi()
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield (name := f"{method.upper()} {path}")
            yield from (f"{name}: {one['name']}" for one in route.get("parameters", ()))
            if body := route.get("requestBody"):
                shape = body["content"]["application/json"]["schema"].get("$ref", "")
                shape = schema["components"]["schemas"].get(shape.rpartition("/")[2], {})
                yield f"{name} needs {shape.get('required', [])}"
                yield from (f"{name}: {field}" for field in shape.get("properties", ()))


if __name__ == "__main__":
    known = SNAPSHOT.read_text().splitlines() if SNAPSHOT.exists() else []
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted({*known, *surface()})))
