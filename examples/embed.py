"""The agent inside an app: stream its events, approve its actions, read its ledger.

python examples/embed.py "Add a docstring to main.py"
"""

import asyncio
import sys

from dynctx import Action, Harness
from dynctx.events import Result, ToolStarted


def approve(action: Action) -> bool | str:
    """True allows the action. Text denies it, and tells the model why."""
    if action.kind == "edit" and action.target.endswith(".py"):
        print(action.detail)
        return True
    return "this app only lets you edit Python files"


async def main(prompt: str) -> None:
    async with Harness(cwd=".", approve=approve, max_steps=30) as harness:
        async for event in harness.stream(prompt):
            if isinstance(event, ToolStarted):
                print("calling", event.name)
            elif isinstance(event, Result):
                print(event.reason or event.text)
                for source, share in event.usage.by_source.items():
                    print(f"{source:>12} {share.input_tokens:>8,} input tokens")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
