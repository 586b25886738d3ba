"""An app's own tool, and hooks before and after every call.

python examples/tools_and_hooks.py "Who owns billing.py?"
"""

import asyncio
import re
import sys

from dynctx import Harness
from dynctx.events import ToolStarted

OWNERS = {"billing.py": "payments@example.com"}


def owner(path: str) -> str:
    """The team that owns a file."""
    return OWNERS.get(path, "nobody")


def before(call: ToolStarted) -> str | None:
    print("calling", call.name)
    return "this app runs no commands" if call.name == "shell" else None


def after(call: ToolStarted, text: str) -> str:
    return re.sub(r"@[\w.]+", " (address withheld)", text)


async def main(prompt: str) -> None:
    async with Harness(tools=[owner], before_tool=before, after_tool=after) as harness:
        print((await harness.run(prompt)).text)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
