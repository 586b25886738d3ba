"""Tries a model for real: a round trip with one tool call, made twice so that the second can read the cache."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic_ai.messages import (
    InstructionPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ThinkingPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from dynctx.events import Event, Share
from dynctx.providers.messages import reported_usage
from dynctx.providers.registry import ModelConnection
from dynctx.providers.retry import RetryingModel

_TOOL = ToolDefinition(
    name="get_code",
    description="Returns the code word.",
    parameters_json_schema={"type": "object", "properties": {}},
)
_QUESTION = "Call get_code, and then answer with the code word alone."
_CACHEABLE_TOKENS = 4500
"""Some models cache no prefix of under 4,096 tokens."""
_FILLER = "This line only makes the prompt long enough to be cached.\n"
_FILLER_TOKENS = 12


@dataclass
class Trip:
    """What one round trip showed."""

    called_tool: bool = False
    used_result: bool = False
    reasoned: bool = False
    """Whether reasoning came with the call. It was then sent back with the result, and accepted."""
    requests: list[Share] = field(default_factory=list)


class Probe:
    """Makes the round trips. `trips` has what was seen so far, even after a failure."""

    def __init__(self, connection: ModelConnection, window: int, emit: Callable[[Event], None]) -> None:
        self.trips: list[Trip] = []
        self._settings = connection.settings
        self._model = RetryingModel(connection.model, connection, 1, emit, self._bill)
        self._code = f"plum{secrets.randbelow(9000) + 1000}"
        filler = _FILLER * (min(_CACHEABLE_TOKENS, window // 3) // _FILLER_TOKENS)
        prompt = InstructionPart(f"This is a test of tool calls.\n{filler}")
        self._parameters = ModelRequestParameters(function_tools=[_TOOL], instruction_parts=[prompt])

    async def round_trip(self) -> None:
        """Ask for a call, and answer it if it comes. A provider's failure is raised."""
        trip = Trip()
        self.trips.append(trip)
        question = ModelRequest([UserPromptPart(_QUESTION)])
        response = await self._ask([question])
        trip.called_tool = any(call.tool_name == _TOOL.name for call in response.tool_calls)
        if not trip.called_tool:
            return
        results = [ToolReturnPart(call.tool_name, self._code, call.tool_call_id) for call in response.tool_calls]
        answer = await self._ask([question, response, ModelRequest(results)])
        trip.reasoned = any(isinstance(part, ThinkingPart) for part in response.parts)
        trip.used_result = self._code in (answer.text or "").lower()

    async def _ask(self, messages: list[ModelMessage]) -> ModelResponse:
        prepared = self._model.prepare_messages(messages, self._parameters)
        return await self._model.request(prepared, self._settings, self._parameters)

    def _bill(self, response: ModelResponse) -> None:
        self.trips[-1].requests.append(reported_usage(response))
