"""Converts the conversation to pydantic-ai's messages, and the model's messages to our own parts."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import replace
from itertools import count
from typing import Any

import xxhash
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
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

from dynctx.context.conversation import Exchange, parsed_arguments
from dynctx.events import Call, Image, Part, Share, Text, Thinking

_STRICT_ABOUT_CALLS = ("anthropic", "azure", "bedrock", "openai", "openrouter")
_LOST_RESULT = "The result of this call was lost from the journal. Check what it did before you repeat it."


def messages_of(
    exchanges: Iterable[Exchange], *, images: bool = True, marks: Mapping[int, CachePoint] | None = None
) -> list[ModelMessage]:
    """Return exchanges as they are to be sent. The objects are new, so the caller may alter them.

    `marks` has the cache breakpoints to put at the ends of some steps.
    """
    messages: list[ModelMessage] = []
    for exchange in exchanges:
        if response := exchange.response:
            parts = [_response_part(part) for part in response.parts]
            message = ModelResponse(parts, model_name=response.model, provider_name=response.provider)
            messages.append(with_pointers(message, exchange.folded))
        answer: list[ModelRequestPart] = [_tool_return_part(call, exchange, images) for call in exchange.calls]
        answer += [_user_part(group, images) for group in exchange.texts if group]
        if marks and answer and exchange.step in marks:
            answer.append(UserPromptPart([marks[exchange.step]]))
        messages.append(with_pointers(ModelRequest(answer), exchange.folded))
    return messages


def with_pointers(message: ModelMessage, pointers: Mapping[str, str]) -> ModelMessage:
    """Return a message with its folded parts replaced. This is the one place where a fold reaches a request."""
    if not pointers:
        return message
    texts = count()

    def folded(part: Any) -> Any:
        if isinstance(part, ToolReturnPart) and (pointer := pointers.get(f"result:{part.tool_call_id}")):
            return ToolReturnPart(part.tool_name, pointer, part.tool_call_id, outcome=part.outcome)
        if isinstance(part, ToolCallPart) and (pointer := pointers.get(f"call:{part.tool_call_id}")):
            return replace(part, args=pointer)
        if isinstance(part, TextPart) and part.content.strip() and (pointer := pointers.get(f"text:{next(texts)}")):
            return replace(part, content=pointer)
        return part

    shortened = copy(message)
    shortened.parts = [*map(folded, message.parts)]
    return shortened


def sanitize_call_ids(provider: str, messages: list[ModelMessage]) -> list[ModelMessage]:
    """Mend the calls for which Claude and GPT would refuse a whole history: an odd name, or an odd id.

    Models invent such names, and other providers give such ids. An id is renewed from its message's place, which
    holds for as long as the prefix does.
    """
    if provider not in _STRICT_ABOUT_CALLS:
        return messages
    ids: dict[str, str] = {}

    def mended(part: Any) -> Any:
        if not isinstance(part, ToolCallPart | ToolReturnPart):
            return part
        name = re.sub(r"[^\w-]", "_", part.tool_name, flags=re.ASCII)[:64] or "_"
        return replace(part, tool_name=name, tool_call_id=ids.get(part.tool_call_id, part.tool_call_id))

    sent: list[ModelMessage] = []
    for place, message in enumerate(messages):
        if isinstance(message, ModelResponse):
            foreign = [call.tool_call_id for call in message.tool_calls if message.provider_name != provider]
            ids = {old: f"call_{xxhash.xxh3_64_hexdigest(f'{place} {old}'.encode())}" for old in foreign}
        sanitized = copy(message)
        sanitized.parts = [mended(part) for part in message.parts]
        sent.append(sanitized)
    return sent


def reported_usage(response: ModelResponse) -> Share:
    """Return the token counts that the provider reported for a response."""
    usage = response.usage
    return Share(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=usage.cache_write_tokens,
    )


def stored_part(part: ModelResponsePart, source: str) -> Part | None:
    """Return a part as the journal keeps it, or None for blank text, which providers refuse.

    `source` is who is charged if it is a call.
    """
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


def _response_part(part: Part) -> ModelResponsePart:
    """Convert a stored part for sending. Arguments that are not valid JSON are wrapped in an object that is."""
    marks: dict[str, Any] = {"id": part.item_id, "provider_name": part.provider, "provider_details": part.details}
    if isinstance(part, Call):
        valid = parsed_arguments(part.arguments) is not None
        arguments = part.arguments if valid else {"invalid_json": part.arguments}
        return ToolCallPart(part.name, arguments, part.id, tool_kind=part.tool_kind, **marks)
    if isinstance(part, Thinking):
        return ThinkingPart(part.text, signature=part.signature, **marks)
    return TextPart(part.text, **marks)


def _tool_return_part(call: Call, exchange: Exchange, images: bool) -> ToolReturnPart:
    """Return a call's result for sending, or a failure if the journal has none."""
    result = exchange.results.get(call.id)
    if result is None:
        return ToolReturnPart(call.name, _LOST_RESULT, call.id, outcome="failed")
    if call.tool_kind and result.outcome == "success" and (data := parsed_arguments(result.text)):
        return ToolReturnPart.narrow_type(ToolReturnPart(call.name, data, call.id, tool_kind=call.tool_kind))
    content: Any = result.text
    if result.images and images and f"result:{call.id}" not in exchange.folded:
        content = [result.text, *map(_image_content, result.images)]
    return ToolReturnPart(call.name, content, call.id, outcome="success" if result.outcome == "success" else "failed")


def _user_part(group: list[str | Image], images: bool) -> UserPromptPart:
    text = "\n\n".join(item for item in group if isinstance(item, str))
    pictures = [_image_content(item) for item in group if images and isinstance(item, Image)]
    return UserPromptPart([text, *pictures] if pictures else text)


def _image_content(image: Image) -> BinaryContent:
    return BinaryContent(base64.b64decode(image.base64), media_type=image.media_type)
