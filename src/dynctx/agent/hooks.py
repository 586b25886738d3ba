"""Where strategies take part in the loop: the tools and instructions on offer, a request, and a call.

`Hooks` serves the built-in strategies. If there is a strategy of the caller's, or tracing, the adapter in
`integrations/pydantic_ai/adapter.py` takes its place and calls pydantic-ai's hooks at the same points.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pydantic_ai import RunContext, Tool
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RunUsage

from dynctx.agent.requests import Requests
from dynctx.agent.system_prompt import with_cache_prefix
from dynctx.agent.user_input import UserInput
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.events import Section
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy
from dynctx.strategies.step import Ending
from dynctx.tools.registry import core_tools

ReadyCall = Callable[[], Awaitable[Any]]
"""Runs a call whose arguments have been checked."""


@dataclass(frozen=True)
class Offer:
    """What the model could be sent as its system prompt and its tools."""

    instructions: list[Section]
    tools: list[ToolDefinition]
    owners: dict[str, str]
    """For each tool that a strategy brought, the strategy."""


@dataclass(frozen=True)
class Rejected:
    """A strategy wants another answer. The model is told the reason."""

    reason: str


class Hooks:
    """The strategies of one session, as the loop calls on them."""

    def __init__(self, session: Session, strategies: Sequence[Strategy], system_prompt: str, read_only: bool) -> None:
        self.session = session
        self.strategies = strategies
        self.system_prompt = Section(source="prompt", text=with_cache_prefix(system_prompt, session.settings))
        self.tools, self.owners = session_tools(session, strategies, read_only=read_only)
        self.definitions: dict[str, ToolDefinition] = {}
        """The tools that were last offered."""
        self.requests: Requests

    async def around_run(
        self, message: UserInput | None, requests: Requests, steps: Callable[[], Awaitable[Ending]]
    ) -> Ending:
        """Get ready for a turn, and call `steps`, which is the loop."""
        self.requests = requests
        texts = ((strategy.name, strategy.get_instructions()) for strategy in self.strategies)
        instructions = [Section(source=name, text=text) for name, text in texts if isinstance(text, str)]
        tools = as_offered([tool.tool_def for tool in self.tools.values()], self.session.settings)
        self.definitions = {tool.name: tool for tool in tools}
        self._offer = Offer([self.system_prompt, *instructions], tools, self.owners)
        return await steps()

    async def offer(self) -> Offer:
        """Return the instructions and the tools for the next request."""
        return self._offer

    async def ask(self, parameters: ModelRequestParameters) -> ModelResponse | Rejected:
        """Send the conversation, and return the model's next message."""
        return await self.requests.send_conversation(parameters)

    async def review(self, response: ModelResponse) -> Rejected | None:
        """Return why an answer will not do, if a strategy says so."""
        return None

    @asynccontextmanager
    async def calling(self, response: ModelResponse) -> AsyncIterator[None]:
        """Surround the running of a message's calls."""
        yield

    async def check(self, call: ToolCallPart) -> ReadyCall:
        """Check a call's name and arguments. Raises `ToolFailed` or pydantic's `ValidationError`."""
        if not (definition := self.definitions.get(call.tool_name)):
            known = ", ".join(map(repr, sorted(self.definitions)))
            raise ToolFailed(f"Unknown tool name: {call.tool_name!r}. Available tools: {known}")
        schema = self.tools[call.tool_name].function_schema
        arguments = schema.validator.validate_json(call.args_as_json_str())
        context = RunContext(deps=None, model=self.requests.model, usage=RunUsage(), tool_call_id=call.tool_call_id)
        handler: Callable[[dict[str, Any]], Awaitable[Any]] = partial(schema.call, ctx=context)
        for strategy in reversed(self.strategies):
            handler = partial(_wrapped, strategy, context, call, definition, handler)
        return partial(handler, arguments)


HooksFactory = Callable[[Session, Sequence[Strategy], str, bool], Hooks]
"""Takes the arguments of `Hooks`."""


def session_tools(
    session: Session, strategies: Sequence[Strategy], *, read_only: bool
) -> tuple[dict[str, Tool[Any]], dict[str, str]]:
    """Return the core tools and the strategies' plain ones by name, and for each of the latter its strategy."""
    tools = {tool.name: tool for tool in core_tools(session, read_only=read_only)}
    owners = {}
    for strategy in strategies:
        for tool in strategy.tools():
            if tool.name in tools:
                raise DynctxError(f"There are two tools named {tool.name}. Rename the one that {strategy.name} brings.")
            tools[tool.name] = tool
            owners[tool.name] = strategy.name
    return tools, owners


def as_offered(tools: Sequence[ToolDefinition], settings: Settings) -> list[ToolDefinition]:
    """Apply the settings `deny_tools` and `cache_prefix`."""
    offered = [tool for tool in tools if not settings.denies_tool(tool.name)]
    if settings.cache_prefix and offered:  # Some providers put the tools before the system prompt.
        offered[0] = replace(offered[0], description=with_cache_prefix(offered[0].description or "", settings))
    return offered


async def _wrapped(
    strategy: Strategy,
    context: RunContext[Any],
    call: ToolCallPart,
    definition: ToolDefinition,
    handler: Callable[[dict[str, Any]], Awaitable[Any]],
    arguments: dict[str, Any],
) -> Any:
    return await strategy.wrap_tool_execute(context, call=call, tool_def=definition, args=arguments, handler=handler)
