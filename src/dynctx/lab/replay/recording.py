"""Holds a recorded run in one form, whichever agent made it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dynctx.events import Call, Part, Share


@dataclass
class Step:
    """Holds one message from the model, with the results of its calls by their ids."""

    parts: list[Part] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    said: list[str] = field(default_factory=list)
    """What the user or the harness added after the results."""
    billed: Share | None = None
    """The usage of the request that this step answered, if the file has figures that match its text."""
    time: datetime | None = None
    changes_tools: bool = False
    """Whether its results add tool definitions, which breaks the cache."""

    def add_call(self, call_id: str, name: str, arguments: Any) -> None:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        self.parts.append(Call(id=call_id, name=name, arguments=text, source=name))


@dataclass
class Recording:
    """Holds one run: its system prompt, the messages before the model's first, and its steps."""

    name: str
    agent: str
    model: str | None = None
    system: str = ""
    opening: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    cache_seconds: float = 300

    def our_name_for(self, tool: str) -> str:
        """Return the name of our tool that does the job of one of this agent's. Our `grep` also lists files."""
        return "grep" if tool == "Glob" else tool.lower()

    def say(self, text: str) -> None:
        """Add a message from the user or the harness after the latest step. Blank text is ignored."""
        if not text.strip():
            return
        if self.steps:
            self.steps[-1].said.append(text)
        else:
            self.opening.append(text)
