"""The system prompt and the tools, fixed for a session, and whose each of them is."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import ModelRequestParameters

from dynctx.agent.hooks import Offer
from dynctx.context.warming import WARM
from dynctx.events import Notice, PromptSet, Section
from dynctx.providers.registry import ModelConnection
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy
from dynctx.tools.registry import TOOLS


class FixedPrompt:
    """Keeps the start of every request the same, so that the provider's cache holds."""

    def __init__(self, session: Session, strategies: Sequence[Strategy]) -> None:
        self._session = session
        self._strategies = strategies
        self._owners: dict[str, str] = {}
        self._offered: list[str] = []

    def update(self, offer: Offer, connection: ModelConnection, *, run_begins: bool) -> None:
        """Keep the stored prompt unless the model, the strategies or the tools differ, which breaks the cache anyway.

        Instructions that have changed are sent as notes instead.
        """
        session = self._session
        stored = session.state.conversation.prompt
        offered = [tool.name for tool in offer.tools]
        if stored and not run_begins and offered == self._offered:
            return
        self._offered = offered
        tools = self._tool_sections(offer)
        wanted = PromptSet(
            model=connection.name,
            strategies=session.arms,
            instructions=offer.instructions,
            tools=tools,
            keeps_reasoning=connection.keeps_reasoning,
        )
        if not stored or _fixed_part(stored) != _fixed_part(wanted):
            session.emit(wanted)
        elif run_begins:
            for section in offer.instructions:
                if section not in stored.instructions and section.source != "prompt":
                    session.note(section.source, f"This is new:\n{section.text}", topic=section.source)
        for notice in session.policy.new_notices({*TOOLS, *offered}):
            session.emit(Notice(text=notice))

    def parameters(self, offer: Offer) -> ModelRequestParameters:
        """Return the offered tools with the stored system prompt."""
        stored = self._session.state.conversation.prompt
        text = "\n\n".join(section.text for section in (stored or offer).instructions)
        return ModelRequestParameters(function_tools=offer.tools, instruction_parts=[InstructionPart(text)])

    def source_of(self, tool: str, arguments: dict[str, Any]) -> str:
        """Return who is charged for a call."""
        return self._claimant(tool, arguments) or self._owners.get(tool, "assistant")

    def _tool_sections(self, offer: Offer) -> list[Section]:
        sections = []
        for tool in offer.tools:
            owner = offer.owners.get(tool.name) or self._claimant(tool.name, {})
            self._owners[tool.name] = owner or tool.name
            if not tool.defer_loading:
                definition = {"name": tool.name, "description": tool.description, "schema": tool.parameters_json_schema}
                sections.append(Section(source=owner or "tools", text=json.dumps(definition, ensure_ascii=False)))
        return sections

    def _claimant(self, tool: str, arguments: dict[str, Any]) -> str | None:
        return next((strategy.name for strategy in self._strategies if strategy.claims(tool, arguments)), None)


def _fixed_part(prompt: PromptSet) -> tuple[object, ...]:
    """Return what can't be changed by a note."""
    arms = {name: is_on for name, is_on in prompt.strategies.items() if name != WARM}  # It changes no request.
    return prompt.model, arms, prompt.tools, prompt.keeps_reasoning
