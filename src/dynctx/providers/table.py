"""What dynctx knows about each provider.

A model's window, images and output limit come from pydantic-ai's profile of it, and its prices from genai-prices.
This table has the rest, and what to assume of a model that they don't list. docs/providers.md repeats it for users.
"""

import os
from dataclasses import dataclass, field
from typing import Literal

from dynctx.errors import DynctxError

Api = Literal[
    "anthropic", "openai", "azure", "gemini", "vertex", "openrouter", "deepseek", "bedrock", "xai", "local", "litellm"
]


class NoKey(DynctxError):
    """The provider needs credentials, and none are set."""


@dataclass(frozen=True)
class Route:
    """How one provider is reached. Of several variables, the first that is set counts."""

    api: Api
    """Which of the functions in `builders.py` makes the model."""
    key_variables: tuple[str, ...] = ()
    address_variables: tuple[str, ...] = ()
    address: str = ""
    """Where the provider is unless the user says otherwise. It is empty where that depends on the account."""
    default_model: str | None = None
    """The model that is used if none is named and this provider's key is set."""
    window: int = 128_000
    """For a model whose window is not listed."""
    images: bool | tuple[str, ...] = False
    """Whether a model that is not listed takes images, or the words in the names of the only models that do."""
    needs_output_limit: bool = False
    """Whether a request for Claude has to state its longest answer."""
    cache_marks: bool = False
    """Whether the cache is used only where a request marks it. The other providers cache prefixes unasked."""
    reasoning: Literal["drop", "keep", "by model"] = "drop"
    """What becomes of earlier reasoning when history is shortened.

    Anthropic and OpenAI bind it to everything before it, so it has to go. DeepSeek and Gemini refuse calls without it.
    """
    splices: bool = False
    """Whether the JSON that was sent can be sent again as it is: see `prefix.py`."""
    given_key: str | None = field(default=None, repr=False)
    """The setting `api_key`, which wins over the environment."""

    def key(self) -> str | None:
        """Return the key, if there is one."""
        return self.given_key or first_set(*self.key_variables)

    def required_key(self) -> str:
        """Return the key, or raise `NoKey`."""
        if not (key := self.key()):
            raise NoKey(f"Set {self.key_variables[0]} to use this model.")
        return key

    def keeps_reasoning(self, model: str) -> bool:
        """Return whether a model's earlier reasoning is still sent once the history has been shortened."""
        if self.reasoning == "by model":
            return needs_its_reasoning(model)
        return self.reasoning == "keep"

    def window_of(self, model: str) -> int:
        """Return the window to assume for a model that is not listed."""
        if self.api == "local":  # The server's settings decide, whatever the model could take.
            return self.window
        return next((size for family, size in _FAMILY_WINDOWS.items() if family in model.lower()), self.window)


_FAMILIES_THAT_NEED_REASONING = ("deepseek", "gemini", "kimi", "minimax", "glm")
_FAMILY_WINDOWS = {"claude": 200_000, "gemini": 1_048_576}


def needs_its_reasoning(model: str) -> bool:
    """Return whether a model's name says that it refuses calls without their reasoning."""
    return any(family in model.lower() for family in _FAMILIES_THAT_NEED_REASONING)


def _local(name: str, port: int) -> Route:
    prefix = name.upper()
    address = f"http://127.0.0.1:{port}/v1"
    return Route("local", (f"{prefix}_API_KEY",), (f"{prefix}_BASE_URL",), address, window=32_768, splices=True)


# The last name of each tuple is often litellm's, which served these providers in the first release.
ROUTES: dict[str, Route] = {
    "anthropic": Route(
        "anthropic",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL",),
        "https://api.anthropic.com",
        default_model="claude-sonnet-5-5",
        window=32_768,
        needs_output_limit=True,
        cache_marks=True,
        splices=True,
    ),
    "openai": Route(
        "openai",
        ("OPENAI_API_KEY",),
        ("OPENAI_BASE_URL",),
        "https://api.openai.com/v1",
        default_model="gpt-6.1-sol",
        window=32_768,
        splices=True,
    ),
    "gemini": Route(
        "gemini",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL", "GEMINI_API_BASE"),
        "https://generativelanguage.googleapis.com",
        default_model="gemini-3.1-pro-preview",
        images=True,
        reasoning="keep",
    ),
    "openrouter": Route(
        "openrouter",
        ("OPENROUTER_API_KEY", "OR_API_KEY"),
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        "https://openrouter.ai/api/v1",
        default_model="anthropic/claude-sonnet-5.5",
        cache_marks=True,
        reasoning="by model",
    ),
    "deepseek": Route(
        "deepseek",
        ("DEEPSEEK_API_KEY",),
        ("DEEPSEEK_BASE_URL", "DEEPSEEK_API_BASE"),
        "https://api.deepseek.com",
        default_model="deepseek-v4-pro",
        images=("flash",),
        reasoning="keep",
    ),
    "xai": Route(
        "xai", ("XAI_API_KEY",), ("XAI_BASE_URL", "XAI_API_BASE"), "https://api.x.ai/v1", default_model="grok-4.3"
    ),
    "vertex": Route(
        "vertex",
        ("GOOGLE_API_KEY",),
        ("GOOGLE_VERTEX_BASE_URL", "VERTEXAI_API_BASE"),
        images=True,
        reasoning="keep",
    ),
    "azure": Route(
        "azure", ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"), ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"), splices=True
    ),
    "bedrock": Route(
        "bedrock",
        ("AWS_BEARER_TOKEN_BEDROCK",),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEDROCK_RUNTIME_ENDPOINT"),
        needs_output_limit=True,
        cache_marks=True,
    ),
    "ollama": _local("ollama", 11434),
    "llamacpp": _local("llamacpp", 8080),
    "vllm": _local("vllm", 8000),
}
_LITELLM = Route("litellm", window=32_768, cache_marks=True, reasoning="by model", splices=True)
_ALIASES = {
    "openai-chat": "openai",
    "openai-responses": "openai",
    "google": "gemini",
    "google-cloud": "vertex",
    "google-vertex": "vertex",
    "vertex_ai": "vertex",
}
_LITELLM_NAMES = {"vertex": "vertex_ai"}


def first_set(*variables: str) -> str | None:
    """Return the value of the first of these environment variables that is not blank."""
    return next((value for name in variables if (value := os.environ.get(name, "").strip())), None)


def route_for(provider: str, model: str) -> tuple[Route, str]:
    """Return the route to a model, and the model's name as that route knows it."""
    provider = _ALIASES.get(provider, provider)
    if provider == "litellm":
        return _LITELLM, model
    if provider == "bedrock":
        model = model.removeprefix("converse/")
    if provider not in ROUTES or _needs_litellm(provider, model):
        return _LITELLM, f"{_LITELLM_NAMES.get(provider, provider)}/{model}"
    return ROUTES[provider], model


def _needs_litellm(provider: str, model: str) -> bool:
    """Return whether a provider of the table is asked for in a way that only litellm understands."""
    if provider == "vertex":
        return not model.startswith("gemini") or bool(first_set("VERTEXAI_CREDENTIALS"))
    if provider == "bedrock":
        return "/" in model and not model.startswith("arn:")
    if provider == "azure":
        signs_in = not ROUTES["azure"].key() and first_set("AZURE_AD_TOKEN", "AZURE_CLIENT_ID")
        return "/" in model or bool(signs_in)
    return False
