"""Where a model is, and what is known about it."""

import ipaddress
import os
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import urlsplit

from pawl.core.errors import UsageError
from pawl.core.messages import Json

REPLAY = "replay"

Api = Literal["chat", "responses", "anthropic"]


@dataclass(frozen=True)
class Provider:
    base_url: str
    key_variable: str | None = None
    api: Api = "chat"


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openai-responses": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "responses"),
    "anthropic": Provider("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "anthropic"),
    "chutes": Provider("https://llm.chutes.ai/v1", "CHUTES_API_KEY"),
    "openrouter": Provider("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "ollama": Provider("http://127.0.0.1:11434/v1"),
    "llamacpp": Provider("http://127.0.0.1:8080/v1"),
    "vllm": Provider("http://127.0.0.1:8000/v1"),
}


@dataclass(frozen=True)
class Price:
    """Dollars for a million tokens. A cache price that is not given is the input price."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


@dataclass(frozen=True)
class Route:
    provider: str
    model: str
    base_url: str = ""
    key_variable: str | None = None
    key: str = field(default="", repr=False)
    api: Api = "chat"
    images: bool = True
    context_limit: int | None = None
    max_output_tokens: int | None = None
    #: How many seconds the server may stay silent.
    timeout: float = 300.0
    price: Price | None = None
    #: More fields for the request's body, such as `temperature`.
    params: Json = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.provider}/{self.model}"

    @property
    def vendor(self) -> str:
        return vendor_of(self.provider)

    @property
    def is_local(self) -> bool:
        host = urlsplit(self.base_url).hostname or ""
        try:
            return ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost"


def vendor_of(name: str) -> str:
    """Who serves a provider or a model. Both of OpenAI's APIs have one address and price list."""
    return name.partition("/")[0].removesuffix("-responses")


def split_name(name: str) -> tuple[str, str]:
    """A model's provider, and its name there."""
    provider_name, _, model = name.strip().partition("/")
    if not model or provider_name not in (*PROVIDERS, REPLAY):
        raise UsageError(
            f"{name!r} is not a model. Write PROVIDER/NAME, where PROVIDER is one of "
            f"{', '.join(PROVIDERS)}; or replay/FILE."
        )
    return provider_name, model


def find_route(name: str, base_url: str | None = None, key_variable: str | None = None) -> Route:
    provider_name, model = split_name(name)
    if provider_name == REPLAY:
        return Route(REPLAY, model)
    provider = PROVIDERS[provider_name]
    url = _checked_url(base_url or provider.base_url)
    variable = key_variable or provider.key_variable
    key = os.environ.get(variable, "").strip() if variable else ""
    # A server of the user's own may well take no key.
    if not key and (key_variable or (variable and url == provider.base_url)):
        raise UsageError(f"{name} needs a key. Set {variable}.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has. Copy the key again.")
    return Route(provider_name, model, url, variable, key, provider.api)


def _checked_url(url: str) -> str:
    if "@" in url:
        raise UsageError("The base URL holds credentials. Put the key in a variable instead.")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url or parts.query or parts.fragment:
        shown = url.partition("?")[0]
        raise UsageError(f"{shown!r} is not a base URL. One looks like http://127.0.0.1:8080/v1.")
    return url.rstrip("/")
