"""Holds a recorded run in one form, whichever agent made it."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dynctx.events import Call, Part, Share


@dataclass
class Step:
    """Holds one request: what was said before it, the model's message, and the results of its calls by their ids."""

    said: list[str] = field(default_factory=list)
    """What the user or the harness added before the request."""
    parts: list[Part] = field(default_factory=list)
    results: dict[str, str] = field(default_factory=dict)
    billed: Share | None = None
    """The provider's usage figures, if the file has ones that match its text."""
    has_long_cache: bool = False
    """Whether it wrote to the one-hour cache."""
    time: datetime | None = None
    model: str | None = None
    follows: int | None = None
    """After a rewind, the number of the step that it goes on from. Steps count from 1, and 0 is the start."""
    id: str | None = None
    """The provider's id for the message, by which a copy in another file is known."""
    is_copy: bool = False
    """Whether another file has the bill for it."""

    def add_call(self, call_id: str, name: str, arguments: Any) -> None:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        self.parts.append(Call(id=call_id, name=name, arguments=text, source=name))


@dataclass
class Recording:
    """Holds one conversation: its system prompt and its steps."""

    name: str
    agent: str
    model: str | None = None
    system: str = ""
    steps: list[Step] = field(default_factory=list)
    is_subagent: bool = False
    unsent: list[str] = field(default_factory=list)
    """What has been said since the last step."""
    title: str = ""
    """The user's first message, where the file tells that from the harness's own."""

    @property
    def has_long_cache(self) -> bool:
        return any(step.has_long_cache for step in self.steps)

    def our_name_for(self, tool: str) -> str:
        """Return the name of our tool that does the job of one of this agent's. Our `grep` also lists files."""
        return "grep" if tool == "Glob" else tool.lower()

    def say(self, text: str) -> None:
        """Add a message from the user or the harness, which goes with the next step. Blank text is ignored."""
        if text.strip():
            self.unsent.append(text)

    def new_step(self, **fields: Any) -> Step:
        """Add a step, with all that has been said since the last."""
        self.steps.append(Step(self.unsent, **fields))
        self.unsent = []
        self.model = self.model or self.steps[-1].model
        return self.steps[-1]
