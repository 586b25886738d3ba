"""Which calls of one message run at once."""

import asyncio

import pytest
from loopback import call, calls
from pydantic_ai import Tool
from pydantic_ai.tools import ToolAnnotations


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "(1 1) (2 2)"),
        ({"annotations": ToolAnnotations(read_only=False)}, "(1 1) (2 2)"),
        ({"annotations": ToolAnnotations(read_only=True)}, "(1 (2 1) 2)"),
        ({"annotations": ToolAnnotations(read_only=True), "sequential": True}, "(1 1) (2 2)"),
    ],
)
async def test_a_users_tool_runs_alone_unless_it_only_reads(agent, options, expected):
    log = []

    async def work(number: int) -> str:
        log.append(f"({number}")
        await asyncio.sleep(0.02 * number)
        log.append(f"{number})")
        return str(number)

    both = calls(call("work", number=1), call("work", number=2))
    assert await agent.results(both, tools=[Tool(work, **options)]) == ["1", "2"]
    assert " ".join(log) == expected


async def test_a_read_sees_the_write_before_it_and_not_the_one_after(agent):
    message = calls(
        call("write", path="a", content="first"),
        call("read", path="a"),
        call("edit", path="a", old="first", new="second"),
        call("read", path="a"),
    )
    results = await agent.results(message)
    assert ("first" in results[1], "second" in results[3]) == (True, True)
