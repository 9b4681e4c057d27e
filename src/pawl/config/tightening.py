"""Whether a setting in a project's file asks for more than its user's own settings allow."""

from collections.abc import Iterator
from typing import Any, get_args

from pawl.config.settings import Settings
from pawl.core.messages import Json
from pawl.models.providers import PROVIDERS
from pawl.models.quirks import Effort
from pawl.models.route import vendor_of

LIMITS = (
    *("max_steps", "max_tokens", "max_cost", "max_time", "context_limit", "check_timeout"),
    *("max_depth", "max_parallel_lanes", "lane_timeout", "stall_timeout"),
)
#: What holds where the settings name no limit.
_USUAL = {"context_limit": 200_000, "max_parallel_lanes": 4}


def loosens(key: str, value: Any, users: Json) -> bool:
    """`users` is what the user's own file, variables and flags set."""
    if key in LIMITS:
        limit = users.get(key, Settings.model_fields[key].default)
        limit = _USUAL.get(key) if limit is None else limit
        return limit is not None and bool(value > limit)
    if key in ("model", "roles"):
        return not all(_stays_near(name, users) for name in _models({key: value}))
    if key == "effort":
        return get_args(Effort).index(value) > get_args(Effort).index(users.get(key, "low"))
    if key == "memory":
        own = users.get(key, {})
        return any(one != own.get(name, one) and one is not False for name, one in value.items())
    if key == "protect":
        return any(pattern.lstrip().startswith("!") for pattern in value)
    return key == "artifacts" and not set(users.get(key, ())) <= set(value)


def _stays_near(name: str, users: Json) -> bool:
    """Whether the project's code would go only where the user sends it anyway."""
    chosen = list(_models(users))
    if name in chosen:
        return True
    if name.endswith("cloud"):  # Ollama hands these to its own servers.
        return False
    if not chosen:
        provider = PROVIDERS.get(name.partition("/")[0])
        return provider is not None and not provider.key_variables
    own_address = users.get("models", {}).get(chosen[0], {}).get("base_url")
    return vendor_of(name) == vendor_of(chosen[0]) and not own_address


def _models(values: Json) -> Iterator[str]:
    """The main one comes first."""
    roles = values.get("roles", {})
    yield from filter(None, [values.get("model")])
    yield from (name for role in sorted(roles, key="main".__ne__) for name in roles[role])
