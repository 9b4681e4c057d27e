"""From settings to the routes that serve each role."""

from dataclasses import replace
from functools import partial

from pawl.config.settings import ModelSettings, Settings
from pawl.core.errors import UsageError
from pawl.core.usage import Usage
from pawl.models.blocking import BlockingModels
from pawl.models.prices import cost_of
from pawl.models.roles import MAIN
from pawl.models.route import Price, Route, find_route, vendor_of

NO_MODEL = (
    "No model is set. Set PAWL_MODEL, or pass --model, as PROVIDER/NAME: "
    "for example ollama/qwen3. `pawl demo` works without one."
)


def routes_for(settings: Settings, *roles: str) -> dict[str, list[Route]]:
    if not settings.chain(MAIN):
        raise UsageError(NO_MODEL)
    routes = {role: [route(settings, name) for name in settings.chain(role)] for role in roles}
    for one in (one for chain in routes.values() for one in chain):
        _check_priced(one, settings)
    return routes


def _check_priced(one: Route, settings: Settings) -> None:
    if settings.max_cost is not None and cost_of(one, Usage(1, 1)) is None:
        raise UsageError(
            f"--max-cost cannot be held to, because the price of {one.name} is unknown. "
            f'Give it under [models."{one.name}"] in pawl.toml, or use --max-tokens.'
        )


def pinned(settings: Settings, name: str) -> BlockingModels:
    """One model for every role, with no fallback. A mistake in its name is raised now."""
    _check_priced(route(settings, name), settings)
    return BlockingModels(lambda role: [name], partial(route, settings))


def route(settings: Settings, name: str) -> Route:
    """`base_url` is for the main model, and for others of its provider that have none."""
    own = settings.models.get(name) or ModelSettings.model_construct()
    main = next(iter(settings.chain(MAIN)), name)
    shared = settings.base_url if vendor_of(main) == vendor_of(name) else None
    base_url = (shared or own.base_url) if name == main else (own.base_url or shared)
    found = find_route(name, base_url, own.api_key_env)
    if own.api and found.api == "anthropic":
        raise UsageError(f'{name} speaks only Messages. Take `api` out of [models."{name}"].')
    return replace(
        found,
        api=own.api or found.api,
        images=own.images is not False,
        context_limit=own.context_limit,
        max_output_tokens=own.max_output_tokens,
        timeout=own.timeout,
        price=Price(**own.price.model_dump()) if own.price else None,
        params=own.params,
    )
