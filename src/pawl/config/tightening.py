"""Whether a setting in a project's file asks for more than its user's own settings allow."""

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
        own = [one.get(key) for one in users.get("models", {}).values()]
        return any(most is not None and value > most for most in (limit, *own))
    if key in ("model", "roles"):
        chains = {"main": [value]} if key == "model" else value
        named = ((role, name) for role, names in chains.items() for name in names)
        return not all(_stays_near(role, name.strip(), users) for role, name in named)
    if key == "effort":
        return get_args(Effort).index(value) > get_args(Effort).index(users.get(key, "low"))
    if key == "memory":
        own = users.get(key, {})
        return any(one != own.get(name, one) and one is not False for name, one in value.items())
    if key == "protect":
        return any(pattern.lstrip().startswith("!") for pattern in value)
    return key == "artifacts" and not set(users.get(key, ())) <= set(value)


def _stays_near(role: str, name: str, users: Json) -> bool:
    """Whether what a role is shown would go only where the user sends it anyway."""
    roles = users.get("roles", {})
    main = users.get("model") or next(iter(roles.get("main", ())), None)
    if name == main or (role != "main" and name in roles.get(role, ())):
        return True
    if name.lower().endswith("cloud"):  # Ollama hands these to its own servers.
        return False
    if not main:
        provider = PROVIDERS.get(name.partition("/")[0])
        return provider is not None and not provider.key_variables
    addresses = (users.get("models", {}).get(one, {}).get("base_url") for one in (main, name))
    return vendor_of(name) == vendor_of(main) and len(set(addresses)) == 1
