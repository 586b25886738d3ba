"""The system prompt and the tools, fixed for a session, and whose each of them is."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import CapabilityInstructionSource, InstructionPart
from pydantic_ai.models import ModelRequestParameters

from dynctx.config.settings import TOOLS
from dynctx.events import Notice, PromptSet, Section
from dynctx.session.session import Session
from dynctx.strategies.base import Strategy


class FixedPrompt:
    def __init__(self, session: Session, model: str, strategies: Sequence[Strategy], arms: dict[str, bool]) -> None:
        self.brought_by: dict[str, str] = {}
        """For a strategy's plain tool, the strategy."""
        self._session, self._model, self._strategies, self._arms = session, model, strategies, arms
        self._owners: dict[str, str] = {}
        self._offered: list[str] = []

    def source(self, tool: str, arguments: dict[str, Any]) -> str:
        """Who is charged for a call."""
        return self._claimant(tool, arguments) or self._owners.get(tool, "assistant")

    def plain_instructions(self) -> list[Section]:
        """Of the strategies that pydantic-ai is not given, as they need no hooks."""
        texts = ((each.name, each.get_instructions()) for each in self._strategies if not each.needs_hooks())
        return [Section(source=name, text=text) for name, text in texts if isinstance(text, str)]

    def fix(self, parameters: ModelRequestParameters, *, run_begins: bool) -> PromptSet:
        """The stored prompt, unless the model, the strategies or the tools differ, which breaks the prefix anyway."""
        session, offered = self._session, [tool.name for tool in parameters.function_tools]
        if (stored := session.conversation.prompt) and not run_begins and offered == self._offered:
            return stored
        self._offered, tools = offered, self._tools(parameters)
        instructions = [Section(source=_author(p), text=p.content) for p in parameters.instruction_parts or ()]
        instructions += self.plain_instructions()
        if stored and (stored.model, stored.strategies, stored.tools) == (self._model, self._arms, tools):
            for section in instructions if run_begins else ():
                if section not in stored.instructions and section.source != "prompt":
                    session.note(section.source, f"This is new:\n{section.text}", topic=section.source)
            return stored
        session.emit(
            prompt := PromptSet(model=self._model, strategies=self._arms, instructions=instructions, tools=tools)
        )
        for notice in session.policy.new_notices({*TOOLS, *self._owners}):
            session.emit(Notice(text=notice))
        return prompt

    def _tools(self, parameters: ModelRequestParameters) -> list[Section]:
        tools = []
        for tool in parameters.function_tools:
            owner = tool.capability_id if tool.capability_id in self._arms else self._claimant(tool.name, {})
            owner = self.brought_by.get(tool.name, owner)
            self._owners[tool.name] = owner or tool.name
            if not tool.defer_loading:
                definition = {"name": tool.name, "description": tool.description, "schema": tool.parameters_json_schema}
                tools.append(Section(source=owner or "tools", text=json.dumps(definition, ensure_ascii=False)))
        return tools

    def _claimant(self, tool: str, arguments: dict[str, Any]) -> str | None:
        return next((strategy.name for strategy in self._strategies if strategy.claims(tool, arguments)), None)


def _author(part: InstructionPart) -> str:
    source = part.id.source if part.id else None
    return source.id if isinstance(source, CapabilityInstructionSource) else "prompt"
