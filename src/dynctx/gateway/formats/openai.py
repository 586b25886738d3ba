"""OpenAI's Chat Completions and Responses APIs."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from dynctx.events import Call, Part, Share, Text, Thinking
from dynctx.gateway.formats.base import Content, Format, Json, blocks_of, is_text, plain_text, with_texts

_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks")


def _texts(content: Any) -> list[Part]:
    return [Text(text=block["text"]) for block in blocks_of(content) if is_text(block)]


def _share(total: int, details: Json | None, output: int) -> Share:
    details = details or {}
    return Share(
        input_tokens=total,
        output_tokens=output,
        cache_read_tokens=details.get("cached_tokens") or 0,
        cache_write_tokens=details.get("cache_write_tokens") or 0,
    )


class Chat(Format):
    def identity(self, message: Json) -> Any:
        content = [block.get("text", block) for block in blocks_of(message.get("content"))]
        return [message["role"], content, message.get("tool_calls"), message.get("tool_call_id")]

    def read(self, message: Json) -> Content:
        if message["role"] == "tool":
            return Content(results={message["tool_call_id"]: plain_text(message.get("content"))})
        if not self.is_models(message):
            return Content(said=[block.get("text", "") for block in blocks_of(message.get("content"))])
        reasoning = next((message[name] for name in _REASONING_FIELDS if message.get(name)), None)
        parts: list[Part] = [Thinking(text=str(reasoning))] if reasoning else []
        parts += _texts(message.get("content"))
        for call in message.get("tool_calls") or ():
            if function := call.get("function"):
                name = function["name"]
                parts.append(Call(id=call["id"], name=name, arguments=function["arguments"], source=name))
        return Content(parts)

    def folded(self, message: Json, pointers: Mapping[str, str], text_numbers: Iterator[int]) -> Json:
        if message["role"] == "tool" and (pointer := pointers.get(f"result:{message['tool_call_id']}")):
            return message | {"content": pointer}
        if not self.is_models(message):
            return message
        folded = dict(message)
        if message.get("content"):
            folded["content"] = with_texts(message["content"], pointers, text_numbers)
        if message.get("tool_calls"):
            folded["tool_calls"] = [
                call | {"function": call["function"] | {"arguments": pointers[key]}}
                if (key := f"call:{call['id']}") in pointers
                else call
                for call in message["tool_calls"]
            ]
        return folded

    def without_reasoning(self, message: Json) -> Json | None:
        return {key: value for key, value in message.items() if key not in _REASONING_FIELDS}

    def usage_in(self, event: Json) -> Json | None:
        return event.get("usage")

    def share_of(self, usage: Json) -> Share:
        details = usage.get("prompt_tokens_details")
        return _share(usage.get("prompt_tokens", 0), details, usage.get("completion_tokens", 0))


class Responses(Format):
    messages_field = "input"
    cache_seconds = 1800.0

    def messages(self, body: Json) -> list[Json]:
        return [] if body.get("previous_response_id") or body.get("conversation") else super().messages(body)

    def is_models(self, message: Json) -> bool:
        kind = message.get("type", "")
        return super().is_models(message) or kind == "reasoning" or kind.endswith("_call")

    def identity(self, message: Json) -> Any:
        return {key: value for key, value in message.items() if key not in ("id", "status")}

    def read(self, message: Json) -> Content:
        kind = message.get("type")
        if kind in ("function_call_output", "custom_tool_call_output"):
            return Content(results={message["call_id"]: plain_text(message["output"])})
        if kind in ("function_call", "custom_tool_call"):
            arguments = message["arguments"] if kind == "function_call" else json.dumps({"input": message["input"]})
            return Content(
                [Call(id=message["call_id"], name=message["name"], arguments=arguments, source=message["name"])]
            )
        if kind == "reasoning":
            return Content([Thinking(text=plain_text(message.get("summary")))])
        if message.get("role") == "assistant":
            return Content(_texts(message["content"]))
        return Content(said=[block.get("text", "") for block in blocks_of(message.get("content"))])

    def folded(self, message: Json, pointers: Mapping[str, str], text_numbers: Iterator[int]) -> Json:
        if message.get("role") == "assistant":
            return message | {"content": with_texts(message["content"], pointers, text_numbers)}
        if "output" in message and (pointer := pointers.get(f"result:{message.get('call_id')}")):
            return message | {"output": pointer}
        if pointer := pointers.get(f"call:{message.get('call_id')}"):
            if message["type"] == "function_call":
                return message | {"arguments": pointer}
            if message["type"] == "custom_tool_call":
                return message | {"input": json.loads(pointer)["input"]}
        return message

    def without_reasoning(self, message: Json) -> Json | None:
        """Leave out reasoning, and the ids by which the provider binds the other items to it."""
        if message.get("type") == "reasoning":
            return None
        is_bound = message.get("type", "message") in ("message", "function_call", "custom_tool_call")
        return {key: value for key, value in message.items() if key != "id"} if is_bound else message

    def usage_in(self, event: Json) -> Json | None:
        usage: Json | None = event.get("usage") or (event.get("response") or {}).get("usage")
        return usage

    def share_of(self, usage: Json) -> Share:
        return _share(usage.get("input_tokens", 0), usage.get("input_tokens_details"), usage.get("output_tokens", 0))
