"""Turns `PROVIDER:NAME` into a pydantic-ai model. Only the SDK that is needed gets imported."""

import os
from dataclasses import dataclass
from typing import Any, cast

from pydantic import AnyHttpUrl
from pydantic_ai.models import Model, known_model_names
from pydantic_ai.profiles import ModelProfile
from pydantic_ai.settings import ModelSettings

from dynctx.config.settings import Settings
from dynctx.context.limits import ModelLimits
from dynctx.context.state import ContextState
from dynctx.errors import DynctxError
from dynctx.ledger.prices import PriceList
from dynctx.providers.prefix import PrefixClient

_DEFAULTS = {
    "ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai:gpt-6.1-sol",
    "GEMINI_API_KEY": "litellm:gemini/gemini-3.1-pro-preview",
}
_LOCAL = {
    "ollama": "http://127.0.0.1:11434/v1",
    "llamacpp": "http://127.0.0.1:8080/v1",
    "vllm": "http://127.0.0.1:8000/v1",
}
_UNKNOWN_WINDOW = 32_768

# pydantic-ai would otherwise add to the system prompt in mid-session, which breaks the cache.
_PROFILE = ModelProfile(default_framing_announcement="never")
# A stream that just stops is not a whole message. Many chat templates refuse a second system message.
_CHAT_PROFILE = _PROFILE | cast(
    ModelProfile, {"openai_chat_streaming_requires_finish_reason": True, "supports_inline_system_prompts": False}
)


@dataclass(frozen=True)
class ModelConnection:
    """A model, and what the harness needs to know about it."""

    name: str
    model: Model
    settings: ModelSettings
    prices: PriceList
    window: int
    takes_images: bool
    client: PrefixClient | None = None
    """None for a model object that the caller built."""
    base_url: str | None = None
    """The setting, if there was one."""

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
        return ContextState(self.limits(settings), self.prices, self.cache_seconds)


class NoModel(DynctxError):
    """No model is named, and no key is set."""


def _models_with_keys() -> list[str]:
    return [name for variable, name in _DEFAULTS.items() if os.environ.get(variable, "").strip()]


def suggested_models() -> list[str]:
    """Return the models of the providers whose keys are set."""
    defaults = _models_with_keys()
    providers = tuple(f"{name.partition(':')[0]}:" for name in defaults)
    return list(dict.fromkeys([*defaults, *(name for name in known_model_names() if name.startswith(providers))]))


def default_model() -> str:
    """Return the default model of the first provider whose key is set, or raise `NoModel`."""
    if defaults := _models_with_keys():
        return defaults[0]
    raise NoModel(
        "No model is configured. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or name a local one, such as "
        "--model ollama:qwen3-coder. `dynctx demo` needs no key."
    )


def settings_for(name: str, settings: Settings, first: ModelConnection) -> Settings:
    """Return the settings for the model `name`, without those that describe only the `first` model."""
    same_provider = name.partition(":")[0] == first.name.partition(":")[0]
    reset = {} if name == first.name else dict.fromkeys(("context_window", "prices", "images", "effort"))
    return settings.model_copy(update={**reset, "base_url": first.base_url if same_provider else None})


def connect(choice: str | Model, settings: Settings) -> ModelConnection:
    """Build the model that `PROVIDER:NAME` names, or take the caller's own. No request is made."""
    options: dict[str, Any] = {"max_retries": 0, "cache": True}
    if settings.effort:
        options["thinking"] = False if settings.effort == "off" else settings.effort
    if isinstance(choice, Model):
        model = choice
        client = None
        vendor = model.system
        model_name = model.model_name
        name = f"{vendor}:{model_name}"
        options["framing_announcement"] = "never"
    else:
        name = choice
        vendor, _, model_name = choice.partition(":")
        if not vendor or not model_name:
            raise DynctxError(f"Give the model as PROVIDER:NAME, such as anthropic:claude-sonnet-5-5, not {choice!r}.")
        model, client = _build_model(vendor.lower(), model_name, settings, options)
        vendor = model.system
        model_name = model.model_name
        if vendor == "litellm":
            vendor, _, model_name = model_name.partition("/")
    known_window = model.profile.get("context_window")
    takes_images = settings.images
    if takes_images is None:  # pydantic-ai assumes that a model it has never heard of takes them.
        takes_images = bool(model.profile.get("supports_image_input", True) and (known_window or not client))
    window = settings.context_window or known_window or _UNKNOWN_WINDOW
    prices = PriceList(vendor, model_name, settings.prices)
    return ModelConnection(
        name, model, cast(ModelSettings, options), prices, window, takes_images, client, settings.base_url
    )


def _build_model(provider: str, name: str, settings: Settings, options: dict[str, Any]) -> tuple[Model, PrefixClient]:
    """Return a provider's model and its HTTP client, and adjust `options` in place to suit the provider."""
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        if settings.context_window:
            options["max_tokens"] = settings.context_window // 4
        key = _required_key("ANTHROPIC_API_KEY")
        url = _base_url(settings, "ANTHROPIC_BASE_URL")
        client = PrefixClient()
        anthropic = AnthropicProvider(api_key=key, base_url=url, http_client=client)
        return AnthropicModel(name, provider=anthropic, profile=_PROFILE), client

    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    profile = _CHAT_PROFILE
    server: OpenAIProvider | OpenAICompatibleProvider
    if provider in ("openai", "openai-chat", "openai-responses"):
        url = _base_url(settings, "OPENAI_BASE_URL")
        key = os.environ.get("OPENAI_API_KEY", "").strip() or ("none" if url else _required_key("OPENAI_API_KEY"))
        client = PrefixClient()
        server = OpenAIProvider(api_key=key, base_url=url, http_client=client)
        # Other servers speak Chat Completions, on which OpenAI's own reasoning models refuse tools.
        needs_responses = (server.model_profile(name) or {}).get("openai_chat_function_tools_require_reasoning_off")
        at_openai = server.client.base_url.host == "api.openai.com"
        if provider == "openai-responses" or (provider == "openai" and (at_openai or needs_responses)):
            options["openai_store"] = False
            return OpenAIResponsesModel(name, provider=server, profile=_PROFILE), client
    elif provider in _LOCAL:
        url = _base_url(settings, f"{provider.upper()}_BASE_URL") or _LOCAL[provider]
        client = PrefixClient()
        key = os.environ.get(f"{provider.upper()}_API_KEY", "").strip()
        server = OpenAICompatibleProvider(provider, base_url=url, api_key=key, http_client=client)
    else:
        from dynctx.providers.litellm import LiteLLMTransport

        name = name if provider == "litellm" else f"{provider}/{name}"
        transport = LiteLLMTransport(name, settings.base_url)
        client = PrefixClient(transport)
        profile = profile | transport.profile()
        server = OpenAICompatibleProvider("litellm", base_url="http://litellm.invalid", http_client=client)
    if settings.effort:  # The portable setting is dropped for a model that pydantic-ai does not know.
        del options["thinking"]
        options["openai_reasoning_effort"] = "none" if settings.effort == "off" else settings.effort
    return OpenAIChatModel(name, provider=server, profile=profile), client


def _base_url(settings: Settings, variable: str) -> str | None:
    """Return the checked address from the `base_url` setting or else from `variable`, if either is set."""
    url = settings.base_url or os.environ.get(variable) or None
    try:
        return url and str(AnyHttpUrl(url))
    except ValueError as error:
        origin = "base_url" if settings.base_url else variable
        raise DynctxError(f"{origin} must be an address such as http://127.0.0.1:8080/v1.") from error


def _required_key(variable: str) -> str:
    if not (key := os.environ.get(variable, "").strip()):
        raise DynctxError(f"Set {variable} to use this model.")
    return key
