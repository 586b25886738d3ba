"""A strategy of one's own, with its control, and what each costs.

The project's CHANGELOG.md is useful now and then. The strategy offers it as a file; the control puts it in the prompt.

python examples/own_strategy.py "Which release added retries?"
"""

import asyncio
import shutil
import sys
from pathlib import Path

from dynctx import Harness, Strategy


class ChangelogInPrompt(Strategy):
    name = "changelog"

    def get_instructions(self) -> str:
        return (self.session.root / "CHANGELOG.md").read_text()


class Changelog(Strategy):
    name = "changelog"

    async def start(self) -> None:
        # Calls that read $CTX/changelog are charged to this strategy.
        shutil.copy(self.session.root / "CHANGELOG.md", self.session.context.folder(self.name))

    def get_instructions(self) -> str:
        return "The project's release notes are in $CTX/changelog/. Grep them when history matters."

    def control(self) -> Strategy:
        return ChangelogInPrompt()


async def main(prompt: str) -> None:
    for arm, without in (("strategy", []), ("control", ["changelog"])):
        async with Harness(strategies=[Changelog()], without=without, mode="read-only") as harness:
            result = await harness.run(prompt)
        print(f"{arm}: {result.usage.by_source['changelog'].input_tokens} tokens. {result.text}")


if __name__ == "__main__":
    if not Path("CHANGELOG.md").is_file():
        sys.exit("Run this in a project that has a CHANGELOG.md.")
    asyncio.run(main(sys.argv[1]))
