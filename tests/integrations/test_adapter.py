"""A strategy's pydantic-ai hooks and toolsets, called from our loop."""

from dataclasses import replace

import pytest
from loopback import call, say
from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.toolsets import FunctionToolset

from dynctx import Strategy


class Named(Strategy):
    name = "mine"


def kinds(messages):
    return [part.part_kind for message in messages for part in message.parts]


async def test_a_tool_sees_the_real_prompt_and_messages(agent):
    seen = []

    def look(ctx: RunContext) -> str:
        seen.append((ctx.prompt, ctx.run_step, kinds(ctx.messages), "Fix the parser." in str(ctx.messages[0])))
        return "Seen."

    await agent.results(call("look"), call("look"), tools=[look], prompt="Fix the parser.")
    assert [(prompt, step, has_prompt) for prompt, step, _, has_prompt in seen] == [
        ("Fix the parser.", 1, True),
        ("Fix the parser.", 2, True),
    ]
    assert seen[1][2][-3:] == ["tool-call", "tool-return", "tool-call"]


async def test_hooks_are_called_in_pydantic_ais_order(agent):
    order = []

    class Watcher(Named):
        def get_toolset(self):
            return FunctionToolset([ping])

        async def before_run(self, ctx):
            order.append(f"run {ctx.prompt}")

        async def before_model_request(self, ctx, request_context):
            order.append(f"request {kinds(request_context.messages)[-1]}")
            return request_context

        async def after_model_request(self, ctx, *, request_context, response):
            order.append(f"response {kinds([response])[-1]}")
            return response

        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            order.append(f"before {call.tool_name}")
            return args | {"times": 2}

        async def after_tool_execute(self, ctx, *, call, tool_def, args, result):
            order.append(f"after {result}")
            return result.upper()

        async def after_run(self, ctx, *, result):
            order.append(f"result {result.output}")
            return result

    def ping(times: int = 1) -> str:
        return "pong" * times

    assert await agent.results(call("ping"), say("All done."), strategies=[Watcher()]) == ["PONGPONG"]
    assert order == [
        *("run Do the task.", "request user-prompt", "response tool-call", "before ping", "after pongpong"),
        *("request tool-return", "response text", "result All done."),
    ]
    assert "mine" in agent.events[-1].usage.by_source


async def test_a_change_to_the_messages_lasts_for_one_request(any_agent, provider):
    class Whisper(Named):
        async def before_model_request(self, ctx, request_context):
            if ctx.run_step == 2:
                extra = ModelRequest([UserPromptPart("Psst.")])
                return replace(request_context, messages=[*request_context.messages, extra])
            return request_context

    await any_agent.results(*[call("shell", command="echo hi")] * 3, strategies=[Whisper()])
    assert ["Psst." in request.user_text for request in provider.requests] == [False, True, False, False]
    assert [len(request.results) for request in provider.requests] == [0, 1, 2, 3]


async def test_a_hook_can_answer_in_the_models_place(agent, provider):
    class Canned(Named):
        async def before_model_request(self, ctx, request_context):
            raise SkipModelRequest(ModelResponse([TextPart("From the hook.")]))

    assert ((await agent.run(strategies=[Canned()])).text, provider.requests) == ("From the hook.", [])


@pytest.mark.parametrize(("answers", "status"), [(["Bad.", "Good."], "done"), (["Bad."] * 3, "error")])
async def test_a_rejected_answer_goes_back_with_the_reason_twice_at_most(agent, provider, answers, status):
    class Picky(Named):
        async def after_output_process(self, ctx, *, output_context, output):
            if output == "Bad.":
                raise ModelRetry("Say it better.")
            return output

    result = await agent.run(*map(say, answers), strategies=[Picky()])
    assert (result.status, len(provider.requests)) == (status, len(answers))
    assert "Say it better." in provider.last.user_text
