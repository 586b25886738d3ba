"""Chat Completions as servers other than OpenAI's speak it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, cast

from openai.types.chat import ChatCompletionAssistantMessageParam
from openai.types.chat.chat_completion_chunk import Choice
from pydantic_ai.messages import ModelResponseStreamEvent, ThinkingPart
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

_SIGNED = "thinking_blocks"
"""litellm's field for Claude's signed reasoning."""


@dataclass
class _Stream(OpenAIStreamedResponse):
    """Tells calls apart by their ids, and keeps the signatures of reasoning."""

    _call_ids: dict[int, str] = field(default_factory=dict, init=False)
    """The id of the latest call that had each index."""
    _call_numbers: dict[tuple[int, str | None], int] = field(default_factory=dict, init=False)
    _signed_blocks: int = field(default=0, init=False)

    def _map_tool_call_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        """Number the calls anew, as some servers give them all the index 0. A call starts with its id and name."""
        for delta in choice.delta.tool_calls or []:
            if delta.id and delta.function and delta.function.name:
                self._call_ids[delta.index] = delta.id
            call = (delta.index, self._call_ids.get(delta.index))
            delta.index = self._call_numbers.setdefault(call, len(self._call_numbers))
        return super()._map_tool_call_delta(choice)

    def _map_thinking_delta(self, choice: Choice) -> Iterable[ModelResponseStreamEvent]:
        if not (blocks := getattr(choice.delta, _SIGNED, None)):
            yield from super()._map_thinking_delta(choice)
            return
        for block in blocks:
            is_redacted = block.get("type") == "redacted_thinking"
            signature = block.get("data") if is_redacted else block.get("signature")
            part_id = (_SIGNED, self._signed_blocks)
            # With the signature, litellm repeats all the text that it has streamed.
            is_repeated = signature and self._parts_manager.get_part_by_vendor_id(part_id)
            yield from self._parts_manager.handle_thinking_delta(
                vendor_part_id=part_id,
                id="redacted_thinking" if is_redacted else _SIGNED,
                content="" if is_repeated else block.get("thinking") or "",
                signature=signature or None,
                provider_name=self.provider_name,
            )
            if signature:
                self._signed_blocks += 1


class ChatModel(OpenAIChatModel):
    """pydantic-ai's model, with the mends of `_Stream`. It sends signed reasoning back as it came."""

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _Stream

    @dataclass
    class _MapModelResponseContext(OpenAIChatModel._MapModelResponseContext):
        signed: list[dict[str, str]] = field(default_factory=list)

        def _map_response_thinking_part(self, item: ThinkingPart) -> None:
            if item.signature and item.id == "redacted_thinking":
                self.signed.append({"type": "redacted_thinking", "data": item.signature})
            elif item.signature and item.id == _SIGNED:
                self.signed.append({"type": "thinking", "thinking": item.content, "signature": item.signature})
            else:
                super()._map_response_thinking_part(item)

        def _into_message_param(self) -> ChatCompletionAssistantMessageParam | None:
            message = super()._into_message_param()
            if message and self.signed:
                cast(dict[str, Any], message)[_SIGNED] = self.signed
            return message
