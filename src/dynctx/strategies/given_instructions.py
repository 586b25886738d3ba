"""Adds the setting `instructions` to the system prompt, on the ledger's line for instructions."""

from typing import Any

from dynctx.strategies.base import BuiltIn


class GivenInstructions(BuiltIn):
    """It is there only if the setting is, and has no control."""

    name = "instructions"

    def get_instructions(self) -> str:
        return self.session.settings.instructions.strip()

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False
