"""Makes requests to the provider, streams them for the user to watch, and retries them in this one place."""

import asyncio
import json
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import httpx2
from pydantic_ai.capabilities import TRANSIENT_MODEL_ERRORS
from pydantic_ai.exceptions import (
    ContentFilterError,
    ModelAPIError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelInvalidResponseError,
    ModelQuotaExceededError,
)
from pydantic_ai.messages import (
    FinishReason,
    ModelMessage,
    ModelResponse,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from dynctx.events import Delta, Event, Retry
from dynctx.providers.errors import LONGEST_WAIT, asked_wait, explain, has_too_many_tokens, where
from dynctx.providers.messages import sanitize_call_ids
from dynctx.providers.registry import ModelConnection
from dynctx.providers.stall import StallWatch

FIRST_WAIT = 1.0
_LONGEST_BACKOFF = 30.0
_OTHER_ENDINGS: dict[str, FinishReason] = {
    "eos": "stop",
    "eos_token": "stop",
    "stop_sequence": "stop",
    "model_length": "length",
}
"""Stop reasons of servers that imitate OpenAI's. Any other unknown one, such as `abort`, is a broken stream."""


class RetryingModel(WrapperModel):
    """Returns only whole messages, so that the loop can't run a call that was cut off in transit.

    `bill` is given what each attempt brought, and `keep` what had arrived when the user interrupted.
    With no `keep` the answer is not for the user, and is not streamed to them.
    """

    def __init__(
        self,
        model: Model,
        connection: ModelConnection,
        retries: int,
        emit: Callable[[Event], None],
        bill: Callable[[ModelResponse], None],
        keep: Callable[[ModelResponse], None] | None = None,
    ) -> None:
        super().__init__(model)
        self._connection = connection
        self._retries = retries
        self._emit = emit
        self._bill = bill
        self._keep = keep

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        messages = sanitize_call_ids(self.system, messages)
        for attempt in count(1):
            watch = StallWatch(self._connection.stall_timeout, self._emit, self._last_byte)
            try:
                async with watch.watching(self.model_name):
                    with _sdk_errors(self.model_name):
                        return await self._attempt(messages, model_settings, model_request_parameters, watch)
            except ModelAPIError as error:
                backoff = min(_LONGEST_BACKOFF, FIRST_WAIT * 2 ** (attempt - 1)) * random.uniform(0.75, 1)
                wait = asked_wait(error) or backoff
                gives_up = not _is_retryable(error) or attempt > self._retries or wait > LONGEST_WAIT
                if (gives_up or isinstance(error, ModelConnectionError)) and (address := self._address()):
                    error.add_note(where(address, error))
                if gives_up:
                    raise
                self._emit(Retry(attempt=attempt, seconds=round(wait, 2), reason=explain(error)))
                await asyncio.sleep(wait)
        raise AssertionError

    def _last_byte(self) -> float:
        return self._connection.client.last_byte if self._connection.client else 0

    def _address(self) -> httpx2.URL | None:
        """Return where the last request went. Only litellm knows that of its own, unless the user has said."""
        connection = self._connection
        if connection.client and connection.client.last_url and connection.model.system != "litellm":
            return connection.client.last_url
        return httpx2.URL(connection.address) if connection.address else None

    async def _attempt(
        self,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
        watch: StallWatch,
    ) -> ModelResponse:
        """Make one request and bill it. Raise if the message was refused or did not arrive whole."""
        if not getattr(self.wrapped, "stream_function", True):  # A caller's `FunctionModel` that can't stream.
            response = await self.wrapped.request(messages, settings, parameters)
            self._bill(response)
            return response
        async with self.wrapped.request_stream(messages, settings, parameters) as stream:
            try:
                async for event in stream:
                    watch.saw_output()
                    if self._keep and (delta := _delta(event)):
                        self._emit(delta)
            except BaseException as error:
                self._bill(stream.get())
                if self._keep and isinstance(error, asyncio.CancelledError) and not watch.has_stalled:
                    self._keep(stream.get())
                raise
        response = stream.get()
        self._bill(response)
        details = response.provider_details or {}
        response.finish_reason = response.finish_reason or _OTHER_ENDINGS.get(details.get("finish_reason", ""))
        if response.finish_reason == "content_filter":  # It can stop a message anywhere, even inside a call.
            raise ContentFilterError(f"The provider refused to go on. {details.get('refusal', '')}")
        if details.get("finish_reason") == "model_context_window_exceeded":
            raise ModelContextWindowExceededError(self.model_name, "The window filled before the message was finished")
        scripted = self.system in ("function", "test")
        if response.finish_reason == "error" or not (scripted or response.finish_reason):
            raise ModelConnectionError(self.model_name, "The stream ended before the message did")
        return response


@contextmanager
def _sdk_errors(model: str) -> Iterator[None]:
    """Raise as a provider's error what an SDK lets through: JSON that it can't read, or a failure to get a token.

    The cloud SDKs' errors are known by their modules' names, so that the SDKs need not be imported.
    """
    try:
        yield
    except json.JSONDecodeError as error:
        raise ModelConnectionError(model, "The stream was malformed") from error
    except Exception as error:
        if type(error).__module__ in ("google.auth.exceptions", "botocore.exceptions"):
            raise ModelAPIError(model, f"Signing in failed: {error}") from error
        raise


def _is_retryable(error: ModelAPIError) -> bool:
    """Return whether a failed request is worth making again.

    This judges as the SDKs do: `x-should-retry` decides, and 409 is a lock's timeout. A spent quota is never retried.
    """
    if has_too_many_tokens(error):
        return False
    if "Failed to decode" in error.message:  # One malformed line of a stream.
        return True
    if isinstance(error, ModelHTTPError) and error.provider_retry_hint is not None:
        return error.provider_retry_hint and not isinstance(error, ModelQuotaExceededError)
    conflict = isinstance(error, ModelHTTPError) and error.status_code == 409
    return conflict or isinstance(error, (*TRANSIENT_MODEL_ERRORS, ModelInvalidResponseError))


def _delta(event: ModelResponseStreamEvent) -> Delta | None:
    """Return the text or thinking that a stream event adds, if any."""
    match event:
        case PartStartEvent(part=TextPart(content=text)) | PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
            return Delta(kind="text", text=text) if text else None
        case PartStartEvent(part=ThinkingPart(content=thought)) if thought:
            return Delta(kind="thinking", text=thought)
        case PartDeltaEvent(delta=ThinkingPartDelta(content_delta=more)) if more:
            return Delta(kind="thinking", text=more)
    return None
