"""Making one set of settings of the user's file, the project's, the environment and the flags."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from pawl.config.declarations import SETTINGS
from pawl.config.external_agents import KEYS as EXTERNAL_AGENT
from pawl.config.external_agents import for_external_agent
from pawl.config.resuming import restored, with_edits
from pawl.config.settings import Settings, respelled, validated
from pawl.config.trust import held_back as waiting_for_trust
from pawl.config.trust import loosens, risky
from pawl.core.errors import UsageError
from pawl.core.memory_policy import AUTO, NO_ENCODER
from pawl.core.messages import Json
from pawl.core.project import CONFIG_NAME, absolute, user_config_folder
from pawl.formats.path_lists import refuse_joined
from pawl.formats.toml import read_toml
from pawl.models.route import REPLAY, vendor_of
from pawl.sandbox.tracked import earlier_config

_VARIABLES = {key: one.variable for key, one in SETTINGS.items() if one.variable}
_TABLES = [key for key, one in SETTINGS.items() if one.depth]


@dataclass(frozen=True)
class Resolved:
    """The settings that all sources give together, and what the user must be told of them."""

    settings: Settings
    warnings: tuple[str, ...] = ()
    #: Why no work may start with these settings, if none may.
    refusal: str | None = None
    #: The settings of the project's file that wait for trust, and so were left out.
    ignored: tuple[str, ...] = ()

    def checked(self) -> Settings:
        """For work that is about to start."""
        if self.refusal:
            raise UsageError(self.refusal)
        return self.settings


def resolve(
    project: Path, options: Json, stored: Json | None = None, guarded: Json | None = None
) -> Resolved:
    """The settings in force. `stored` is what a resumed run had: flags and edits overrule it."""
    options = checked_options(for_external_agent(options, stored or {}))
    given, held_back = layers(project, guarded or {}, options)
    values, files = _merge(*(layer for _, layer in given)), _merge(given[0][1], given[1][1])
    variables = _merge(*(layer for _, layer in _from_environment()))
    waiting = held_back
    if stored is not None:
        then = stored.get("from_files")
        values = with_edits(restored(stored, values, options), then, files, held_back)
        address = {"base_url": values.pop("base_url", None)}
        same = vendor_of(_main(values) or "") == vendor_of(_main(stored) or "")
        values |= address if same or address["base_url"] != stored["base_url"] else {}
        files |= {key: then[key] for key in held_back if then and key in then}
        waiting = {key: value for key, value in held_back.items() if value != files.get(key)}
        if "model" not in options and variables.get("model") not in (None, _main(values)):
            variables = {}  # They describe another model than this run's.
    address = {"base_url": variables["base_url"]} if "base_url" in variables else {}
    values = _merge(values, address | options) | {"from_files": files}
    values = _merge({"deny": files.get("deny", [])}, values)  # Also for a run that began earlier.
    if "check" in waiting and not values.get("check"):
        values["project_check"] = waiting["check"]
        waiting = {key: value for key, value in waiting.items() if key != "check"}
    settings = Settings.model_validate(values)
    resolved = _with_notice(settings, project, waiting) if waiting else Resolved(settings)
    if not earlier_config(project):
        return resolved
    changed = (
        f"{project / CONFIG_NAME} changed while an agent was at work, so its earlier settings "
        "still hold, except where it is now stricter. Read it, then run `pawl trust`."
    )
    return replace(resolved, warnings=(changed, *resolved.warnings))


def _with_notice(settings: Settings, project: Path, waiting: Json) -> Resolved:
    file = f"{project / CONFIG_NAME}, which you have not trusted as it now stands"
    fix = "Read it, then run `pawl trust`"
    refusal = None
    has_worker = settings.chain("main") or settings.is_external
    if not (waiting.keys().isdisjoint(("model", "roles")) or has_worker):
        refusal = f"The model is set in {file}. {fix}. Or pass a --model of your own."
    notice = f"Ignoring {', '.join(waiting)} in {file}. {fix}."
    return Resolved(settings, (notice,), refusal, tuple(waiting))


def layers(project: Path, guarded: Json, flags: Json) -> tuple[list[tuple[str, Json]], Json]:
    """What each source but the flags sets, a later one winning; and what waits for trust."""
    users, projects = user_config_folder() / CONFIG_NAME, project / CONFIG_NAME
    mine = read_file(users)
    own = _projects_own(project, mine)
    # Of the flags only the choice of a model counts here: a flag beats the file in any case.
    chosen: Json = {key: flags[key] for key in ("model", "roles") if key in flags}
    variables = (layer for _, layer in _from_environment())
    held_back = waiting_for_trust(project, own, _merge(mine, *variables, chosen))
    allowed = {key: value for key, value in own.items() if key not in held_back}
    if "protect" in held_back:
        allowed["protect"] = [one for one in own["protect"] if not loosens("protect", [one], {})]
    return [
        (str(users), mine),
        (str(projects), allowed),
        ("the guard", checked_options(guarded)),
        *_from_environment(),
    ], held_back


def _projects_own(project: Path, users: Json) -> Json:
    """The project's settings. A change to them during a run can only tighten."""
    if not (copy := earlier_config(project)):
        return read_file(project / CONFIG_NAME)
    earlier = _anchored(validated(respelled(read_toml(copy)), str(copy)), project)
    try:
        now = read_file(project / CONFIG_NAME)
    except UsageError:
        return earlier
    before = _merge(users, earlier)
    looser = {*risky(now), *(key for key, value in now.items() if loosens(key, value, before))}
    return _merge(earlier, {key: value for key, value in now.items() if key not in looser})


def _from_environment() -> list[tuple[str, Json]]:
    found: list[tuple[str, Json]] = []
    for key, name in (*_VARIABLES.items(), ("memory", "PAWL_ENCODER")):
        if value := os.environ.get(name, "").strip():
            layer = {key: {"encoder": value} if key == "memory" else value}
            found.append((name, _anchored(layer, Path())))
    return found


def overridden(options: Json) -> set[str]:
    """The guarded settings that a flag or a variable has a say in."""
    given = {key for key, value in options.items() if value is not None}
    given |= {key for key, name in _VARIABLES.items() if os.environ.get(name, "").strip()}
    return given | {"model", "roles"} if given & {"model", "roles"} else given


def checked_options(options: Json) -> Json:
    """Flags or keywords as checked, plain values, without those that were not given."""
    given = {key: value for key, value in options.items() if value is not None}
    return _anchored(validated(given, None), Path())


def read_file(path: Path) -> Json:
    """The checked settings of a pawl.toml, or none if there is no such file."""
    if not os.path.lexists(path):
        return {}
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Remove it, or put a TOML file in its place.")
    given = respelled(read_toml(path))
    try:
        refuse_joined(given.get("protect"))
    except ValueError as error:
        raise UsageError(f"{path}: protect is not valid: {error}.") from error
    values = validated(given, str(path))
    for key in filter(values.__contains__, EXTERNAL_AGENT):
        raise UsageError(f"{path}: {key} is no setting. Give it on the command line.")
    return _anchored(values, path.parent)


def _merge(*layers: Json) -> Json:
    merged: Json = {}
    for layer in layers:
        model = _main(layer)
        if model and vendor_of(_main(merged) or model) != vendor_of(model):
            merged.pop("base_url", None)  # It was given for another provider's key.
        if model:
            merged.pop("model", None)
        tables = {key: merged.get(key, {}) | layer[key] for key in _TABLES if key in layer}
        for key in layer.keys() & {"protect", "deny"}:
            tables[key] = list(dict.fromkeys([*merged.get(key, ()), *layer[key]]))
        merged |= layer | tables
    return merged


def _main(values: Json) -> str | None:
    return values.get("model") or next(iter(values.get("roles", {}).get("main", ())), None)


def _anchored(values: Json, folder: Path) -> Json:
    """Makes paths whole, so that they mean the same when a run is resumed from elsewhere."""

    def whole(path: str) -> str:
        return os.path.abspath(absolute(folder) / os.path.expanduser(path))

    def model(name: str) -> str:
        provider, _, path = name.partition("/")
        return f"{REPLAY}/{whole(path)}" if provider == REPLAY and path else name

    def encoder(name: object) -> object:
        is_folder = (
            isinstance(name, str)
            and name not in (AUTO, NO_ENCODER)
            and (name.startswith((".", "~")) or os.path.isdir(whole(name)))
        )
        return whole(str(name)) if is_folder else name

    anchored = dict(values)
    for key, value in values.items():
        if key == "model":
            anchored[key] = model(value)
        elif key == "roles":
            anchored[key] = {role: list(map(model, names)) for role, names in value.items()}
        elif key == "models":
            anchored[key] = {model(name): table for name, table in value.items()}
        elif key == "memory":
            local = {
                name: encoder(value[name]) for name in ("encoder", "reranker") if name in value
            }
            anchored[key] = value | local
        elif key in ("readable", "writable"):
            anchored[key] = list(map(whole, value))
    return anchored
