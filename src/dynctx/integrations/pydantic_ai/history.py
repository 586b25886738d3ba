"""Applying a session's folds and summaries to a history that is not ours. The two are aligned from their ends."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from dynctx.context.conversation import Conversation, Exchange
from dynctx.events import Thinking


def shortened(messages: Sequence[ModelMessage], conversation: Conversation) -> list[ModelMessage]:
    opening, *exchanges = conversation.exchanges
    places = [at for at, message in enumerate(messages) if isinstance(message, ModelResponse) and _is_step(message)]
    if len(places) < len(exchanges):  # The host has cut its history itself.
        return list(messages)
    ours = dict(zip(reversed(places), reversed(exchanges), strict=False))
    sent: list[ModelMessage] = []
    start, exchange = 0, opening
    if conversation.step > len(exchanges):  # There has been a summary.
        start = min(ours, default=len(messages))
        system = [part for message in messages[:start] for part in message.parts if isinstance(part, SystemPromptPart)]
        texts = (text for group in opening.texts for text in group if isinstance(text, str))
        sent.append(ModelRequest([*system, UserPromptPart("\n\n".join(texts))]))
    for at, message in enumerate(messages[start:], start):
        exchange = ours.get(at, exchange)
        if isinstance(message, ModelResponse):
            keeps_thinking = at in ours or conversation.compactions <= 1
            sent.append(_response(message, exchange if at in ours else Exchange(), keeps_thinking))
        else:
            parts = [
                ToolReturnPart(part.tool_name, pointer, part.tool_call_id, outcome=part.outcome)
                if isinstance(part, ToolReturnPart) and (pointer := exchange.folded.get(f"result:{part.tool_call_id}"))
                else part
                for part in message.parts
            ]
            sent.append(replace(message, parts=parts))
    return sent


def _is_step(message: ModelResponse) -> bool:
    return bool(message.tool_calls or (message.text or "").strip())


def _response(message: ModelResponse, exchange: Exchange, keeps_thinking: bool) -> ModelResponse:
    """Thinking goes wherever our own copy has lost it."""
    own = exchange.response.parts if exchange.response else None
    keeps_thinking = keeps_thinking and (own is None or any(isinstance(part, Thinking) for part in own))
    drops = not keeps_thinking and any(isinstance(part, ThinkingPart) for part in message.parts)
    texts, parts = count(), list[ModelResponsePart]()
    for part in message.parts:
        if isinstance(part, ToolCallPart):
            parts.append(call := replace(part, id=None if drops else part.id))
            call.args = exchange.folded.get(f"call:{part.tool_call_id}") or call.args
        elif isinstance(part, TextPart) and part.content.strip():
            text = exchange.folded.get(f"text:{next(texts)}", part.content)
            parts.append(replace(part, content=text, id=None if drops else part.id))
        elif not (drops and isinstance(part, ThinkingPart)):
            parts.append(part)
    return replace(message, parts=parts)
