"""Provider keys: which variables hold them, and taking their values out of text."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel

_PROVIDERS = (
    "AI21 ANTHROPIC AZURE AZURE_AI AZURE_OPENAI CEREBRAS CO CODESTRAL COHERE DASHSCOPE DATABRICKS DEEPINFRA "
    "DEEPSEEK FIREWORKS FIREWORKS_AI GEMINI GOOGLE GROQ HOSTED_VLLM HUGGINGFACE LITELLM LITELLM_PROXY LLAMA "
    "LLAMACPP MISTRAL MOONSHOT NVIDIA_NIM OLLAMA OPENAI OPENROUTER PERPLEXITY PERPLEXITYAI REPLICATE SAMBANOVA "
    "TOGETHER TOGETHERAI VLLM VOYAGE XAI ZAI"
)
_KEY_NAMES = {f"{provider}_API_KEY" for provider in _PROVIDERS.split()} | {
    "ANTHROPIC_AUTH_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "DYNCTX_API_KEY",
    "DYNCTX_TEAM_DATABASE",
    "DYNCTX_TEAM_KEY",
    "DYNCTX_TEAM_TOKEN",
    "OPENAI_ADMIN_KEY",
    "OR_API_KEY",
}
_SHORTEST = 12  # Local servers take dummy keys such as "ollama", which are ordinary words elsewhere.
MASK = "[redacted]"

_Model = TypeVar("_Model", bound=BaseModel)


class Secrets:
    """Knows which variables hold provider keys, and masks their values."""

    def __init__(self, environment: Mapping[str, str], model: str = "") -> None:
        self._names: set[str] = set()
        self._values: list[str] = []
        self.add_keys(environment, model)

    def add_keys(self, environment: Mapping[str, str], model: str) -> None:
        """Learn the well-known keys in `environment`, and the key of the model's own provider.

        For example, `litellm:acme/x` adds ACME_API_KEY.
        """
        own = re.split("[:/]", model.removeprefix("litellm:"))[0].upper().replace("-", "_")
        self._names |= (_KEY_NAMES | {f"{own}_API_KEY"}) & environment.keys()
        self.add(environment[name] for name in self._names)

    def withheld_from(self, environment: Mapping[str, str], exceptions: Collection[str]) -> dict[str, str]:
        """Return `environment` without the variables that hold keys, except those in `exceptions`."""
        return {name: value for name, value in environment.items() if name not in self._names or name in exceptions}

    def add(self, values: Iterable[str]) -> None:
        """Learn more values to mask. Short ones are ignored."""
        known = {*self._values, *(value.strip() for value in values)}
        self._values = sorted((value for value in known if len(value) >= _SHORTEST), key=len, reverse=True)

    def redact(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def cleaned(self, model: _Model) -> _Model:
        """Return `model` with no key and no lone surrogate, which JSON can't hold, in any of its strings."""
        with suppress(ValueError):  # Raised for a lone surrogate.
            text = model.model_dump_json()
            if not any(json.dumps(value, ensure_ascii=False)[1:-1] in text for value in self._values):
                return model
        data = model.model_dump()
        clean = self._clean(data)
        return model if clean == data else model.model_validate(clean)

    def _clean(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.redact(value).encode(errors="replace").decode()
        if isinstance(value, dict):
            return {self._clean(key): self._clean(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(map(self._clean, value))
        return value
