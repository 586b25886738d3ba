"""Applies a session's folds and summaries to a history that is not ours. The two are aligned from their ends."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    UserPromptPart,
)

from dynctx.context.conversation import Conversation
from dynctx.events import Thinking
from dynctx.providers.messages import with_pointers


def apply_compactions(messages: Sequence[ModelMessage], conversation: Conversation) -> list[ModelMessage]:
    """Return the host's messages as they are to be sent. They are not altered."""
    opening, *exchanges = conversation.exchanges
    steps = [at for at, message in enumerate(messages) if isinstance(message, ModelResponse) and _is_step(message)]
    if len(steps) < len(exchanges):  # The host has cut its history itself.
        return list(messages)
    exchange_at = dict(zip(reversed(steps), reversed(exchanges), strict=False))
    sent: list[ModelMessage] = []
    start = 0
    if conversation.step > len(exchanges):  # There has been a summary.
        start = min(exchange_at, default=len(messages))
        system = [part for message in messages[:start] for part in message.parts if isinstance(part, SystemPromptPart)]
        texts = (text for group in opening.texts for text in group if isinstance(text, str))
        sent.append(ModelRequest([*system, UserPromptPart("\n\n".join(texts))]))
    exchange = opening
    for at, message in enumerate(messages[start:], start):
        exchange = exchange_at.get(at, exchange)
        if isinstance(message, ModelRequest):
            sent.append(with_pointers(message, exchange.folded))
        elif at in exchange_at:
            keeps_thinking = any(isinstance(part, Thinking) for part in exchange.parts)
            sent.append(with_pointers(message if keeps_thinking else _without_thinking(message), exchange.folded))
        else:  # It is from before the session, whose first prompt counts as one break.
            sent.append(message if conversation.prefix_breaks <= 1 else _without_thinking(message))
    return sent


def _is_step(message: ModelResponse) -> bool:
    return bool(message.tool_calls or (message.text or "").strip())


def _without_thinking(message: ModelResponse) -> ModelResponse:
    """Return a message without its thinking. The ids of the other parts go too, as providers bind them to it."""
    if not any(isinstance(part, ThinkingPart) for part in message.parts):
        return message
    kept = (part for part in message.parts if not isinstance(part, ThinkingPart))
    return replace(
        message, parts=[replace(part, id=None) if isinstance(part, TextPart | ToolCallPart) else part for part in kept]
    )
