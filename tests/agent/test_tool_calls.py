"""Which calls of one message run at once."""

import asyncio

import pytest
from loopback import call, calls
from pydantic_ai import Tool
from pydantic_ai.tools import ToolAnnotations

from dynctx.session.session import Session
from dynctx.tools.base import tool
from dynctx.tools.registry import TOOLS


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


async def test_a_deny_rule_holds_for_a_tool_that_asks_for_what_it_touches(agent, monkeypatch):
    @tool("Count words.", read_only=True, asks_permission=True)
    async def words(session: Session, text: str) -> str:
        return str(len(text.split()))

    monkeypatch.setitem(TOOLS, "words", words)
    message = calls(call("words", text="a secret"), call("words", text="two words"))
    denied, allowed = await agent.results(message, deny=["words(*secret*)"])
    assert ("deny rule" in denied, allowed) == (True, "2")
