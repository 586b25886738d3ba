"""Reaches every other provider, through an HTTP transport that answers requests with litellm, in process."""

import json
import os
import warnings
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx2
from pydantic_ai.profiles import ModelProfile

from dynctx.errors import DynctxError, extra
from dynctx.providers.table import ROUTES

_BUILT_IN = ", ".join(ROUTES)
_RETRY_HEADERS = ("retry-after", "retry-after-ms", "x-should-retry")
_CACHE_POINTS = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]


def _import_litellm() -> Any:
    """Import litellm without letting it use the network or the project's files."""
    # Without these, the import fetches a price table and loads the project's .env.
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
    os.environ["LITELLM_MODE"] = "PRODUCTION"
    with extra("litellm"):
        import litellm

    litellm.suppress_debug_info = True
    warnings.filterwarnings("ignore", "Items? .* the `ReadOnly` qualifier")  # About its own types, in mid-request.
    return litellm


class LiteLLMTransport(httpx2.AsyncBaseTransport):
    """Answers Chat Completions requests by calling litellm, in the place of a server."""

    def __init__(self, model: str, base_url: str | None, key: str | None, timeout: float | None) -> None:
        self._model = model
        self._base_url = base_url
        self._key = key
        self._timeout = timeout
        provider = model.partition("/")[0]
        try:
            self._litellm = _import_litellm()
        except DynctxError as error:  # The provider may be a misspelt one of ours.
            raise DynctxError(f"{provider!r} is not a built-in provider ({_BUILT_IN}). {error}") from error
        if provider not in self._litellm.provider_list:
            raise DynctxError(
                f"There is no provider {provider!r}. Use {_BUILT_IN}, "
                "or litellm:PROVIDER/NAME with a provider that litellm has."
            )

    def profile(self) -> ModelProfile:
        """Return the model's profile from litellm's own table. Its lookup functions would ask some servers."""
        table = self._litellm.model_cost
        known = table.get(self._model) or table.get(self._model.partition("/")[2]) or {}
        return ModelProfile(
            context_window=known.get("max_input_tokens"), supports_image_input=bool(known.get("supports_vision"))
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        if "claude" in self._model:
            body["cache_control_injection_points"] = _CACHE_POINTS
        try:
            chunks = await self._litellm.acompletion(
                **body,
                api_base=self._base_url,
                api_key=self._key,
                timeout=self._timeout,
                max_retries=0,
                num_retries=0,
                drop_params=True,
            )
        except Exception as error:
            status, payload = self._failure(error)
            provider_headers = getattr(error, "litellm_response_headers", None) or {}
            headers = {name: provider_headers[name] for name in _RETRY_HEADERS if name in provider_headers}
            return httpx2.Response(status, json=payload, headers=headers)
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=self._events(chunks))

    async def _events(self, chunks: Any) -> AsyncIterator[bytes]:
        """Yield litellm's chunks as server-sent events. A failure becomes the last event."""
        try:
            async for chunk in chunks:
                data = chunk.model_dump(exclude_none=True)
                for choice in data.get("choices", ()):
                    # litellm makes one up for a stream that just stops.
                    if not (chunks.received_finish_reason or chunks.intermittent_finish_reason):
                        choice.pop("finish_reason", None)
                if usage := data.get("usage"):
                    details = usage.setdefault("prompt_tokens_details", {})
                    details.setdefault("cache_write_tokens", usage.get("cache_creation_input_tokens", 0))
                yield _event(data)
        except Exception as error:
            yield _event(self._failure(error)[1])
        finally:
            with suppress(Exception):
                await chunks.aclose()

    def _failure(self, error: Exception) -> tuple[int, dict[str, Any]]:
        """Return the HTTP status and the body, in OpenAI's format, for an error from litellm."""
        status = getattr(error, "status_code", 400)
        code = str(status)
        if isinstance(error, self._litellm.ContextWindowExceededError):
            code = "context_length_exceeded"
        elif "insufficient_quota" in str(getattr(error, "body", "")):  # litellm calls that a rate limit.
            code = "insufficient_quota"
        return status, {"error": {"message": str(error), "code": code}}


def _event(data: dict[str, Any]) -> bytes:
    return f"data: {json.dumps(data, default=str)}\n\n".encode()
