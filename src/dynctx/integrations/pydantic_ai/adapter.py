"""Calls a strategy's pydantic-ai hooks and toolsets from our loop, as pydantic-ai's own agent would."""

import inspect
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic_ai import Agent, RunContext
from pydantic_ai.agent import AgentRunResult
from pydantic_ai.capabilities import CombinedCapability
from pydantic_ai.exceptions import ModelRetry, SkipModelRequest, ToolFailed
from pydantic_ai.messages import InstructionPart, ModelResponse, ToolCallPart
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.output import OutputContext
from pydantic_ai.settings import merge_model_settings
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, CombinedToolset, FunctionToolset, PreparedToolset
from pydantic_ai.usage import RunUsage

from dynctx.agent.hooks import Hooks, Offer, ReadyCall, Rejected, as_offered
from dynctx.agent.requests import Requests
from dynctx.agent.user_input import UserInput
from dynctx.events import Section
from dynctx.integrations.pydantic_ai.observers import Observers
from dynctx.integrations.pydantic_ai.tool_search import note_found_tools, with_found_tools
from dynctx.integrations.pydantic_ai.tracing import tracing
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy
from dynctx.strategies.step import Ending

_TEXT_OUTPUT = OutputContext(mode="text", output_type=str, object_def=None, has_function=False, allows_text=True)


def hooks_for(session: Session, strategies: Sequence[Strategy], system_prompt: str, read_only: bool) -> Hooks:
    """Return the adapter if anything needs it. The built-in strategies alone don't, and are quicker without."""
    is_needed = tracing(session.settings) or any(each.needs_hooks() or each.companions() for each in strategies)
    return (CapabilityHooks if is_needed else Hooks)(session, strategies, system_prompt, read_only)


def capabilities_of(session: Session, strategies: Sequence[Strategy]) -> list[Any]:
    companions = [companion for strategy in strategies for companion in strategy.companions()]
    return [*strategies, *companions, *tracing(session.settings)]


def owners_of(tools: Sequence[ToolDefinition], session: Session) -> dict[str, str]:
    """Return, for each tool that came in a strategy's toolset, that strategy."""
    return {
        tool.name: tool.capability_id for tool in tools if tool.capability_id and tool.capability_id in session.arms
    }


class CapabilityHooks(Hooks):
    """Each hook gets a `RunContext` with the run's real prompt and messages."""

    async def around_run(
        self, message: UserInput | None, requests: Requests, steps: Callable[[], Awaitable[Ending]]
    ) -> Ending:
        self.requests = requests
        agent = Agent[Any, str](name="dynctx")  # It is never run. Hooks and spans read its name.
        context = self._context = RunContext[Any](
            deps=None,
            agent=agent,
            model=requests.model,
            usage=RunUsage(),
            prompt=message.text if message else None,
            messages=requests.messages(),
            run_id=str(uuid.uuid4()),
            conversation_id=self.session.id,
            pending_messages=[],
        )
        combined = CombinedCapability(capabilities_of(self.session, self.strategies))
        root = self._root = context.root_capability = await combined.for_agent(agent).for_run(context)
        root.apply(lambda each: context.capabilities.update({each.id: each} if each.id else {}))
        self._observers = Observers(root, context)
        self._answer = ""
        ending = Ending()

        async def run_steps() -> AgentRunResult[Any]:
            nonlocal ending
            await root.before_run(context)
            toolset = await self._toolset().for_run(context)
            async with toolset:
                self._manager = ToolManager(toolset, root_capability=root)
                await self._observers.run_begins()
                ending = await steps()
            context.messages[:] = self._messages_so_far()
            return _result(self._answer, context)

        try:
            result = await root.wrap_run(context, handler=run_steps)
        except Exception as error:
            result = await root.on_run_error(context, error=error)
        await root.after_run(context, result=result)
        return ending

    async def offer(self) -> Offer:
        context = self._context
        context.run_step += 1
        context.messages[:] = self.requests.messages()
        note_found_tools(context)
        self._manager = await self._manager.for_run_step(replace(context))
        context.tool_manager = self._manager
        instructions = [self.system_prompt]
        for capability in self._root.capabilities if isinstance(self._root, CombinedCapability) else [self._root]:
            source = capability.id if capability.id in self.session.arms else None
            texts = await _resolved(capability.get_instructions(), context)
            instructions += [Section(source=source or "prompt", text=text) for text in texts]
        texts = await _resolved(await self._manager.toolset.get_instructions(context), context)
        instructions += [Section(source="prompt", text=text) for text in texts]
        tools = self._manager.tool_defs
        self.definitions = {tool.name: tool for tool in tools}
        return Offer(instructions, tools, self.owners | owners_of(tools, self.session))

    async def ask(self, parameters: ModelRequestParameters) -> ModelResponse | Rejected:
        root = self._root
        context = self._context
        context.messages[:] = self.requests.messages()
        self._conversation = deepcopy(context.messages)
        settings = await _called(root.get_model_settings(), context)
        context.model_settings = settings = merge_model_settings(self.requests.settings, settings)
        native = [tool for each in root.get_native_tools() if (tool := await _called(each, context))]
        request = ModelRequestContext(
            model=self.requests.model,
            messages=await root.process_history(context, list(context.messages)),
            model_settings=settings,
            model_request_parameters=with_found_tools(replace(parameters, native_tools=native), context),
        )
        try:
            async with self._observers.requesting(request) as answered:
                response = await root.wrap_model_request(context, request_context=request, handler=self._request)
                answered(response)
        except ModelRetry as retry:
            return Rejected(retry.message)
        context.messages.append(response)
        return response

    async def review(self, response: ModelResponse) -> Rejected | None:
        root = self._root
        context = self._context

        async def process(output: Any) -> Any:
            output = await root.before_output_process(context, output_context=_TEXT_OUTPUT, output=output)
            return await root.after_output_process(context, output_context=_TEXT_OUTPUT, output=output)

        try:
            async with self._observers.handling(response):
                text = response.text or ""
                self._answer = await root.wrap_output_process(
                    context, output_context=_TEXT_OUTPUT, output=text, handler=process
                )
        except ModelRetry as retry:
            return Rejected(retry.message)
        return None

    @asynccontextmanager
    async def calling(self, response: ModelResponse) -> AsyncIterator[None]:
        async with self._observers.handling(response, self.requests.messages):
            yield

    async def check(self, call: ToolCallPart) -> ReadyCall:
        validated = await self._manager.validate_tool_call(call, wrap_validation_errors=False)
        if validated.tool and validated.tool.tool_def.kind == "external":
            raise ToolFailed(f"{call.tool_name} runs outside the agent, which dynctx does not support.")
        if validated.tool and validated.tool.tool_def.kind == "unapproved":
            return partial(self._manager.handle_call, call, wrap_validation_errors=False)
        return partial(self._manager.execute_tool_call, validated, wrap_validation_errors=False)

    def _toolset(self) -> AbstractToolset[Any]:
        root = self._root

        async def prepare(context: RunContext[Any], tools: list[ToolDefinition]) -> list[ToolDefinition]:
            return await root.prepare_tools(context, as_offered(tools, self.session.settings))

        toolsets: list[AbstractToolset[Any]] = [FunctionToolset(list(self.tools.values()))]
        if isinstance(brought := root.get_toolset(), AbstractToolset):
            toolsets.append(brought)
        prepared = PreparedToolset(CombinedToolset(toolsets), prepare)
        return root.get_wrapper_toolset(prepared) or prepared

    async def _request(self, request: ModelRequestContext) -> ModelResponse:
        root = self._root
        context = self._context
        try:
            request = await root.before_model_request(context, request)
            request = await root.prepare_model_request(context, request)
            response = await self._send(request)
        except SkipModelRequest as skip:
            response = skip.response
        except ModelRetry:
            raise
        except Exception as error:
            response = await root.on_model_request_error(context, request_context=request, error=error)
        context.usage.requests += 1
        context.usage.incr(response.usage)
        return await root.after_model_request(context, request_context=request, response=response)

    async def _send(self, request: ModelRequestContext) -> ModelResponse:
        """Unless a hook has changed the messages or the model, the request is made just as it is without hooks."""
        parameters = request.model_request_parameters
        model = request.model if isinstance(request.model, WrapperModel) else self.requests.retrying(request.model)
        model = self._root.get_wrapper_model(model) or model
        reads_the_history = parameters.native_tools or any(tool.defer_loading for tool in parameters.function_tools)
        if model is self.requests.model and request.messages == self._conversation and not reads_the_history:
            return await self.requests.send_conversation(parameters, request.model_settings)
        return await self.requests.send(model, request.messages, request.model_settings, parameters)

    def _messages_so_far(self) -> list[Any]:
        return [message for message in self.requests.messages() if message.parts]


def _result(answer: str, context: RunContext[Any]) -> AgentRunResult[Any]:
    result: AgentRunResult[Any] = AgentRunResult(answer)
    result.all_messages().extend(context.messages)
    result.usage.incr(context.usage)
    return result


async def _called(value: Any, context: RunContext[Any]) -> Any:
    """pydantic-ai lets a function, plain or async, with or without the context, stand for many a value."""
    if callable(value):
        value = value(context) if inspect.signature(value).parameters else value()
    return await value if inspect.isawaitable(value) else value


async def _resolved(instructions: Any, context: RunContext[Any]) -> list[str]:
    given = instructions if isinstance(instructions, list | tuple) else [instructions]
    values = [await _called(each, context) for each in given]
    return [each.content if isinstance(each, InstructionPart) else each for each in values if each]
