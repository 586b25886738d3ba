"""dynctx's tools and strategies in a pydantic-ai agent of your own.

python examples/own_agent.py "Why did the nightly build fail?"
"""

import sys

import pydantic_ai
from pydantic_ai import Agent

from dynctx import DynamicContext

pydantic_ai.BANNER_ENABLED = False
agent = Agent("anthropic:claude-sonnet-5-5", instructions="You look after the build.", capabilities=[DynamicContext()])


@agent.tool_plain
def nightly_log() -> str:
    """The log of last night's build."""
    return "\n".join("error: the disk is full" if step == 31_415 else f"step {step} ok" for step in range(100_000))


if __name__ == "__main__":
    with agent.run_stream_sync(sys.argv[1]) as run:
        print(run.get_output())
