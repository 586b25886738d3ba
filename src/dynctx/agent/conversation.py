"""The model's history, as a fold over events.

A live session and a resumed one build it in the same way from the same events, which is why a resumed
request begins with the last one, byte for byte.
"""

import base64
import json
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from dynctx.events import (
    Call,
    Event,
    Note,
    OutputOpened,
    Part,
    PromptSet,
    Response,
    RunStarted,
    Text,
    Thinking,
    ToolResult,
    ToolStarted,
    UserMessage,
)

_LOST = "The result of this call was lost from the journal. Check what it did before you repeat it."


@dataclass
class Exchange:
    """A message of the model's, and everything sent in answer. The first exchange has only the answer."""

    response: Response | None = None
    results: dict[str, ToolResult] = field(default_factory=dict)
    texts: list[list[str]] = field(default_factory=lambda: [[]])
    """Notes and user messages, in one group for each run."""

    @property
    def calls(self) -> list[Call]:
        return [part for part in self.response.parts if isinstance(part, Call)] if self.response else []


class Conversation:
    def __init__(self) -> None:
        self.prompt: PromptSet | None = None
        self.exchanges = [Exchange()]
        self.started: dict[str, int | None] = {}
        """The last message's calls that began to run, each with the number of its output file if it has one."""

    def observe(self, event: Event) -> None:
        last = self.exchanges[-1]
        match event:
            case PromptSet():
                self.prompt = event
                self._drop_thinking()
            case RunStarted():
                last.texts.append([])
            case UserMessage():
                last.texts[-1].append(event.text)
            case Note():
                last.texts[-1].append(f"<note>{event.text}</note>")
            case Response() if any(not isinstance(part, Thinking) for part in event.parts):
                self.exchanges.append(Exchange(event))
                self.started = {}
            case ToolStarted():
                self.started[event.id] = None
            case OutputOpened(id=str(call_id)):
                self.started[call_id] = event.number
            case ToolResult():
                last.results.setdefault(event.id, event)

    def unanswered(self) -> list[Call]:
        last = self.exchanges[-1]
        return [call for call in last.calls if call.id not in last.results]

    def messages(self, start: int = 0, *, images: bool = True) -> list[ModelMessage]:
        """The exchanges from number `start` on, as new objects that the caller may alter."""
        messages: list[ModelMessage] = []
        for exchange in self.exchanges[start:]:
            if response := exchange.response:
                parts = [_sendable(part) for part in response.parts]
                messages.append(ModelResponse(parts, model_name=response.model, provider_name=response.provider))
            answer: list[ModelRequestPart] = [
                _returned(call, exchange.results.get(call.id), images) for call in exchange.calls
            ]
            answer += [UserPromptPart("\n\n".join(group)) for group in exchange.texts if group]
            messages.append(ModelRequest(answer))
        return messages

    def _drop_thinking(self) -> None:
        """Providers bind thinking to everything before it, and other parts' ids to the thinking."""
        for exchange in self.exchanges:
            if response := exchange.response:
                kept = (part for part in response.parts if not isinstance(part, Thinking))
                parts = [part.model_copy(update={"item_id": None}) for part in kept]
                exchange.response = response.model_copy(update={"parts": parts})


def stored_part(part: ModelResponsePart, source: str) -> Part | None:
    """`source` is who is charged if it is a call. Blank text is dropped: providers refuse it."""
    if not isinstance(part, TextPart | ThinkingPart | ToolCallPart):
        return None
    marks: dict[str, Any] = {"item_id": part.id, "provider": part.provider_name, "details": part.provider_details}
    if isinstance(part, ToolCallPart):
        arguments = part.args if isinstance(part.args, str) else json.dumps(part.args or {})
        return Call(
            id=part.tool_call_id,
            name=part.tool_name,
            arguments=arguments or "{}",
            source=source,
            tool_kind=part.tool_kind,
            **marks,
        )
    if isinstance(part, ThinkingPart):
        return Thinking(text=part.content, signature=part.signature, **marks)
    return Text(text=part.content, **marks) if part.content.strip() else None


def parsed_arguments(text: str) -> dict[str, Any] | None:
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def _sendable(part: Part) -> ModelResponsePart:
    marks: dict[str, Any] = {"id": part.item_id, "provider_name": part.provider, "provider_details": part.details}
    if isinstance(part, Call):
        valid = parsed_arguments(part.arguments) is not None
        arguments = part.arguments if valid else {"invalid_json": part.arguments}
        return ToolCallPart(part.name, arguments, part.id, tool_kind=part.tool_kind, **marks)
    if isinstance(part, Thinking):
        return ThinkingPart(part.text, signature=part.signature, **marks)
    return TextPart(part.text, **marks)


def _returned(call: Call, result: ToolResult | None, images: bool) -> ToolReturnPart:
    if result is None:
        return ToolReturnPart(call.name, _LOST, call.id, outcome="failed")
    if call.tool_kind and result.outcome == "success" and (data := parsed_arguments(result.text)):
        return ToolReturnPart.narrow_type(ToolReturnPart(call.name, data, call.id, tool_kind=call.tool_kind))
    content: Any = result.text
    if result.images and images:
        pictures = (BinaryContent(base64.b64decode(i.base64), media_type=i.media_type) for i in result.images)
        content = [result.text, *pictures]
    return ToolReturnPart(call.name, content, call.id, outcome="success" if result.outcome == "success" else "failed")
