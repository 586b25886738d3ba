"""Turns `PROVIDER:NAME` into a connection to a model."""

import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, cast

from pydantic import AnyHttpUrl
from pydantic_ai.models import Model, known_model_names
from pydantic_ai.settings import ModelSettings

from dynctx.config.network import ProxyTransport, proxy_for
from dynctx.config.settings import Settings
from dynctx.context.limits import ModelLimits
from dynctx.context.state import Breakpoints, ContextState
from dynctx.errors import DynctxError
from dynctx.events import Share
from dynctx.ledger.prices import PriceList
from dynctx.providers.builders import BUILDERS, Wanted
from dynctx.providers.local import served_window
from dynctx.providers.names import providers_with_keys
from dynctx.providers.prefix import PrefixClient
from dynctx.providers.refresh import refresh
from dynctx.providers.table import ROUTES, NoKey, Route, route_for

_UNKNOWN_WINDOW = 32_768
"""For a model object of the caller's that does not state one."""
_OLD_CLAUDE_OUTPUT = {"claude-3-5": 8192, "claude-3-haiku": 4096, "claude-3-opus": 4096, "claude-3-sonnet": 4096}
_UNKNOWN_CLAUDE_OUTPUT = 16_384
_END_OF_REQUEST = {
    "anthropic": "anthropic_cache",
    "bedrock": "bedrock_cache_messages",
    "openrouter": "openrouter_cache_messages",
}
"""The setting that puts a cache breakpoint at the end of each request."""


@dataclass(frozen=True)
class ModelConnection:
    """A model, and what the harness needs to know about it."""

    name: str
    model: Model
    settings: ModelSettings
    prices: PriceList
    window: int
    takes_images: bool
    is_window_known: bool
    """Whether the window is the user's or a listed one, and not a guess."""
    window_setting: int | None
    stall_timeout: float
    base_url: str | None
    """The setting, if there was one."""
    route: Route | None = None
    """None for a model object that the caller built, as is `client`."""
    client: PrefixClient | None = None
    address: str = ""

    async def close(self) -> None:
        if self.client:
            await self.client.aclose()

    @property
    def splicing_client(self) -> PrefixClient | None:
        """The HTTP client, if it can be left to send again what it has sent before."""
        return self.client if self.route and self.route.splices else None

    @property
    def keeps_reasoning(self) -> bool:
        """Whether earlier reasoning is still sent once the history has been shortened."""
        return bool(self.route and self.route.keeps_reasoning(self.model.model_name))

    async def served_window(self) -> int | None:
        """Ask for the real window, if the model is on a local server."""
        if not (self.route and self.route.api == "local" and self.client and self.address):
            return None
        return await served_window(
            self.model.system, self.address, self.model.model_name, self.client, self.route.key()
        )

    def limits(self, settings: Settings) -> ModelLimits:
        """Return the size limits that follow from this model's window."""
        return ModelLimits.sized(self.window, settings.inline_chars, takes_images=self.takes_images)

    @property
    def cache_seconds(self) -> float:
        """How long the provider keeps an unused prefix."""
        retention = self.model.resolve_cache_retention(self.settings)
        return retention.total_seconds() if retention else 300

    def new_state(self, settings: Settings) -> ContextState:
        """Return an empty conversation with this model."""
        return ContextState(self.limits(settings), self.prices, self.cache_seconds, self.breakpoints)

    @property
    def breakpoints(self) -> Breakpoints:
        """Claude has them, and pydantic-ai can put one after a tool's result on any route but OpenRouter."""
        if not (self.route and _marks_cache(self.route, self.model.model_name)):
            return "none"
        return "fixed" if self.route.api == "openrouter" else "movable"

    @property
    def cache_refresher(self) -> Callable[[], Awaitable[Share]] | None:
        """A function that refreshes the cache of the last request, if the provider has a way to."""
        client = self.client
        if not (client and self.route and self.route.api == "anthropic"):
            return None

        async def refresh_last() -> Share:
            assert client.last_request
            return await refresh(client, client.last_request)

        return refresh_last

    def settings_for_session(self, session: str) -> ModelSettings:
        """Return the settings of a session's requests. OpenAI sends those with one key to the same cache."""
        if self.route and self.route.api == "openai" and self.model.profile.get("context_window"):
            return cast(ModelSettings, {**self.settings, "openai_prompt_cache_key": f"dynctx-{session}"})
        return self.settings


class NoModel(NoKey):
    """No model is named, and no key is set."""


def _models_with_keys() -> list[str]:
    return [f"{name}:{ROUTES[name].default_model}" for name in providers_with_keys()]


def suggested_models() -> list[str]:
    """Return the models of the providers whose keys are set."""
    defaults = _models_with_keys()
    providers = tuple(f"{name.partition(':')[0]}:" for name in defaults)
    known = (name.replace("google:", "gemini:") for name in known_model_names())
    return list(dict.fromkeys([*defaults, *(name for name in known if name.startswith(providers))]))


def default_model() -> str:
    """Return the default model of the first provider whose key is set, or raise `NoModel`."""
    if defaults := _models_with_keys():
        return defaults[0]
    raise NoModel(
        "No model is configured. Set ANTHROPIC_API_KEY or OPENAI_API_KEY (or that of GEMINI, OPENROUTER, DEEPSEEK or "
        "XAI), or name a local one, such as --model ollama:qwen3-coder. `dynctx demo` needs no key."
    )


def settings_for(name: str, settings: Settings, first: ModelConnection) -> Settings:
    """Return the settings for the model `name`, without those that describe only the `first` model."""
    same_provider = name.partition(":")[0] == first.name.partition(":")[0]
    reset = {} if name == first.name else dict.fromkeys(("context_window", "prices", "images", "effort"))
    account = {"base_url": first.base_url} if same_provider else {"base_url": None, "api_key": None}
    return settings.model_copy(update=reset | account)


def connect(choice: str | Model, settings: Settings) -> ModelConnection:
    """Build the model that `PROVIDER:NAME` names, or take the caller's own. No request is made."""
    options: dict[str, Any] = {"max_retries": 0, "cache": True}
    if settings.effort:
        options["thinking"] = False if settings.effort == "off" else settings.effort
    if isinstance(choice, Model):
        return _with_callers_model(choice, settings, options)
    provider, _, name = choice.partition(":")
    if not provider or not name:
        raise DynctxError(f"Give the model as PROVIDER:NAME, such as anthropic:claude-sonnet-5-5, not {choice!r}.")
    route, name = route_for(provider.lower(), name)
    route = replace(route, given_key=settings.api_key)
    client = PrefixClient(ProxyTransport(), settings.stall_timeout)
    wanted = Wanted(provider.lower(), name, route, _given_address(settings, route), client, options)
    model = BUILDERS[route.api](wanted)
    if wanted.address and route.api != "litellm":
        proxy_for(wanted.address)  # A proxy that can't be used is refused now, and not retried in the first request.

    listed_window = model.profile.get("context_window")
    window = settings.context_window or listed_window or route.window_of(name)
    if route.needs_output_limit and (limit := _output_limit(model, window, settings)):
        options["max_tokens"] = limit
    if _marks_cache(route, name):
        # The prompt and the request's end take two of the four breakpoints, and the conversation's anchors the rest.
        lifetime = "1h" if settings.long_cache else True
        options |= {f"{route.api}_cache_instructions": lifetime, _END_OF_REQUEST[route.api]: lifetime}
    vendor, _, priced_name = name.partition("/") if route.api == "litellm" else (model.system, "", name)
    return ModelConnection(
        name=choice,
        model=model,
        settings=cast(ModelSettings, options),
        prices=PriceList(
            vendor, priced_name, settings.prices, long_cache=settings.long_cache and _marks_cache(route, name)
        ),
        window=window,
        takes_images=_takes_images(model, route) if settings.images is None else settings.images,
        is_window_known=route.api != "local" and bool(settings.context_window or listed_window),
        window_setting=settings.context_window,
        stall_timeout=settings.stall_timeout,
        base_url=settings.base_url,
        route=route,
        client=wanted.client,
        address=wanted.address,
    )


def _marks_cache(route: Route, model: str) -> bool:
    return route.api == "anthropic" or (route.api in _END_OF_REQUEST and "claude" in model)


def _with_callers_model(model: Model, settings: Settings, options: dict[str, Any]) -> ModelConnection:
    takes_images = model.profile.get("supports_image_input", True) if settings.images is None else settings.images
    return ModelConnection(
        name=f"{model.system}:{model.model_name}",
        model=model,
        settings=cast(ModelSettings, options | {"framing_announcement": "never"}),
        prices=PriceList(model.system, model.model_name, settings.prices),
        window=settings.context_window or model.profile.get("context_window") or _UNKNOWN_WINDOW,
        takes_images=takes_images,
        is_window_known=True,
        window_setting=settings.context_window,
        stall_timeout=settings.stall_timeout,
        base_url=settings.base_url,
    )


def _takes_images(model: Model, route: Route) -> bool:
    """Return whether a model takes images. pydantic-ai assumes that one which it has never heard of does."""
    if isinstance(route.images, tuple):
        return any(word in model.model_name for word in route.images)
    is_listed = bool(model.profile.get("context_window"))
    return model.profile.get("supports_image_input", True) and (
        is_listed or route.images or "claude" in model.model_name
    )


def _output_limit(model: Model, window: int, settings: Settings) -> int | None:
    """Return the longest answer to ask of Claude, or None where pydantic-ai's choice for a listed model is right."""
    name = model.model_name
    is_anthropic = model.system == "anthropic"
    if (is_anthropic and not settings.context_window) or not (is_anthropic or "claude" in name):
        return None
    unlisted = next((size for old, size in _OLD_CLAUDE_OUTPUT.items() if old in name), _UNKNOWN_CLAUDE_OUTPUT)
    return min(window // 4, cast(int | None, model.profile.get("anthropic_max_output_tokens")) or unlisted)


def _given_address(settings: Settings, route: Route) -> str | None:
    """Return the checked address from the `base_url` setting or else from the environment, if either has one."""
    given = {"base_url": settings.base_url} | {name: os.environ.get(name) for name in route.address_variables}
    for origin, url in given.items():
        if url and url.strip():
            try:
                AnyHttpUrl(url)
            except ValueError as error:
                raise DynctxError(f"{origin} must be an address such as http://127.0.0.1:8080/v1.") from error
            return url.strip()
    return None
