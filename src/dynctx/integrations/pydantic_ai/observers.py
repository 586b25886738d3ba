"""The hooks that watch pydantic-ai's graph and its stream of events.

Our loop has no graph, so each of its stages is shown to them as the node that does the same work. They can watch,
and can stop the run by raising, but can't choose the next node.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic_ai import CallToolsNode, ModelRequestNode, RunContext, UserPromptNode
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import (
    AgentStreamEvent,
    FunctionToolCallEvent,
    FunctionToolResultEvent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartEndEvent,
    PartStartEvent,
    ToolReturnPart,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.result import FinalResult
from pydantic_graph import End


class Observers:
    """Shows one run to the node and event hooks of its capabilities."""

    def __init__(self, root: AbstractCapability[Any], context: RunContext[Any]) -> None:
        self._root = root
        self._context = context

    async def run_begins(self) -> None:
        async with self._node(UserPromptNode(self._context.prompt)) as leads_to:
            leads_to(_request_node(self._context.messages))

    @asynccontextmanager
    async def requesting(self, request: ModelRequestContext) -> AsyncIterator[Callable[[ModelResponse], None]]:
        """Surround a request. The block hands the model's message to the function that it is given."""
        responses: list[ModelResponse] = []
        async with self._node(_request_node(request.messages)) as leads_to:
            yield responses.append
            parts = enumerate(responses[0].parts)
            await self._show(
                [kind(index=at, part=part) for at, part in parts for kind in (PartStartEvent, PartEndEvent)]
            )
            leads_to(CallToolsNode(responses[0]))

    @asynccontextmanager
    async def handling(
        self, response: ModelResponse, messages_afterwards: Callable[[], list[ModelMessage]] | None = None
    ) -> AsyncIterator[None]:
        """Surround the running of a message's calls or, with no `messages_afterwards`, the check of its answer."""
        async with self._node(CallToolsNode(response)) as leads_to:
            await self._show([FunctionToolCallEvent(call) for call in response.tool_calls])
            yield
            if not messages_afterwards:
                leads_to(End(FinalResult(response.text)))
                return
            following = _request_node(messages_afterwards())
            results = (part for part in following.request.parts if isinstance(part, ToolReturnPart))
            await self._show([FunctionToolResultEvent(result) for result in results])
            leads_to(following)

    @asynccontextmanager
    async def _node(self, node: Any) -> AsyncIterator[Callable[[Any], None]]:
        """Run the block as the handler of `wrap_node_run`. It names the next node to the function that it is given."""
        root = self._root
        context = self._context
        entered = asyncio.Event()
        outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

        async def handler(node: Any) -> Any:
            await root.before_node_run(context, node=node)
            entered.set()
            return await root.after_node_run(context, node=node, result=await outcome)

        wrapping = asyncio.ensure_future(root.wrap_node_run(context, node=node, handler=handler))
        wrapping.add_done_callback(lambda _: entered.set())
        try:
            await entered.wait()
            if wrapping.done():
                wrapping.result()
            yield outcome.set_result
            await wrapping
        finally:
            wrapping.cancel()

    async def _show(self, events: Sequence[AgentStreamEvent]) -> None:
        root = self._root
        context = self._context

        async def stream() -> AsyncIterator[AgentStreamEvent]:
            for event in events:
                await root.on_event(context, event=event)
                yield event

        if events and (root.has_on_event or root.has_wrap_run_event_stream):
            async for _ in root.wrap_run_event_stream(context, stream=stream()):
                pass


def _request_node(messages: Sequence[ModelMessage]) -> ModelRequestNode[Any, Any]:
    last = messages[-1]
    return ModelRequestNode(last if isinstance(last, ModelRequest) else ModelRequest([]))
