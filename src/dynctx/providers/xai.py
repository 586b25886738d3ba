"""xAI's gRPC API."""

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import ModelRequestPart, ToolReturnPart
from pydantic_ai.models.xai import XaiModel


class GrokModel(XaiModel):
    """pydantic-ai's model, which would put a note or the user's words between a call and its result."""

    async def _map_request_parts(
        self, parts: Sequence[ModelRequestPart], pending_tool_call_ids: list[str]
    ) -> list[Any]:
        results = [part for part in parts if isinstance(part, ToolReturnPart)]
        rest = [part for part in parts if not isinstance(part, ToolReturnPart)]
        return [
            *await super()._map_request_parts(results, pending_tool_call_ids),
            *await super()._map_request_parts(rest, []),
        ]
