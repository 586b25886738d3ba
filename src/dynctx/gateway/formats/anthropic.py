"""Anthropic's Messages API."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dynctx.events import Call, Share, Text, Thinking
from dynctx.gateway.formats.base import Content, Format, Json, blocks_of, is_text, plain_text, with_texts
from dynctx.providers.refresh import anthropic_usage

_REASONING = ("thinking", "redacted_thinking")
_MARK = "cache_control"
_MOST_MARKS = 4


class Anthropic(Format):
    def identity(self, message: Json) -> Any:
        blocks = (_unmarked(block) for block in blocks_of(message["content"]) if block["type"] not in _REASONING)
        return [message["role"], *blocks]

    def read(self, message: Json) -> Content:
        content = Content()
        for block in blocks_of(message["content"]):
            if block["type"] == "tool_result":
                content.results[block["tool_use_id"]] = plain_text(block.get("content"))
            elif not self.is_models(message):
                content.said.append(block.get("text", ""))
            elif block["type"] == "tool_use":
                arguments = json.dumps(block["input"], ensure_ascii=False)
                content.parts.append(
                    Call(id=block["id"], name=block["name"], arguments=arguments, source=block["name"])
                )
            elif block["type"] in _REASONING:
                content.parts.append(Thinking(text=block.get("thinking", "")))
            elif is_text(block):
                content.parts.append(Text(text=block["text"]))
        return content

    def folded(self, message: Json, pointers: Mapping[str, str], text_numbers: Iterator[int]) -> Json:
        def folded(block: Json) -> Json:
            if block["type"] == "tool_use" and (pointer := pointers.get(f"call:{block['id']}")):
                return block | {"input": json.loads(pointer)}
            if block["type"] == "tool_result" and (pointer := pointers.get(f"result:{block['tool_use_id']}")):
                return block | {"content": pointer}
            return block

        blocks = [folded(block) for block in blocks_of(message["content"])]
        return message | {"content": with_texts(blocks, pointers, text_numbers) if self.is_models(message) else blocks}

    def without_reasoning(self, message: Json) -> Json | None:
        kept = [block for block in blocks_of(message["content"]) if block["type"] not in _REASONING]
        return message | {"content": kept} if kept else None

    def with_note(self, messages: Sequence[Json], text: str) -> list[Json]:
        """Add the note to the user's last message, as a `system` message after it has to stay last."""
        noted = list(messages)
        last = max(index for index, message in enumerate(noted) if message["role"] == "user")
        noted[last] = noted[last] | {"content": [*blocks_of(noted[last]["content"]), {"type": "text", "text": text}]}
        return noted

    def marks_cache(self, body: Json) -> bool:
        return _end_mark(body) is not None

    def has_long_cache(self, body: Json) -> bool:
        return (_end_mark(body) or {}).get("ttl") == "1h"

    def with_breakpoints(self, body: Json, places: Sequence[int]) -> Json:
        """Add ours. Where that makes too many, the client's give way, but for its last and that of its prompt."""
        mark = _end_mark(body)
        messages = list(body["messages"])
        counts = [len(_marks_in(blocks_of(message["content"]))) for message in messages]
        marked = [index for index, count in enumerate(counts) if count]
        ours = {next((at for at in reversed(range(place)) if messages[at]["role"] == "user"), 0) for place in places}
        ours = {index for index in ours if index not in marked and (_MARK in body or index < marked[-1])}
        for index in ours:
            *others, last = blocks_of(messages[index]["content"])
            messages[index] = messages[index] | {"content": [*others, last | {_MARK: _mark_at(index, messages, mark)}]}

        prompt = {name: blocks_of(body[name]) for name in ("tools", "system") if body.get(name)}
        in_prompt = sum(len(_marks_in(blocks)) for blocks in prompt.values())
        extra = in_prompt + sum(counts) + len(ours) + (_MARK in body) - _MOST_MARKS
        if extra <= 0:
            return body | {"messages": messages}
        for index in marked if _MARK in body else marked[:-1]:
            blocks = blocks_of(messages[index]["content"])
            extra -= counts[index]
            messages[index] = messages[index] | {"content": [*map(_unmarked, blocks)]}
        for name, blocks in prompt.items():
            prompt[name] = list(blocks)
            for index, block in enumerate(blocks):
                if extra > 0 and _MARK in block:
                    prompt[name][index] = _unmarked(block)
                    extra -= 1
        return body | prompt | {"messages": messages} if extra <= 0 else body

    def usage_in(self, event: Json) -> Json | None:
        usage: Json | None = event.get("usage") or event.get("message", {}).get("usage")
        return usage

    def share_of(self, usage: Json) -> Share:
        return anthropic_usage({"input_tokens": 0, **usage})


def _unmarked(block: Json) -> Json:
    if block.get("type") == "tool_result" and isinstance(block.get("content"), list):
        block = block | {"content": [*map(_unmarked, block["content"])]}
    return {key: value for key, value in block.items() if key != _MARK} if _MARK in block else block


def _marks_in(blocks: list[Json]) -> list[Json]:
    """Return the breakpoints among some blocks, and inside their results."""
    marks = []
    for block in blocks:
        if isinstance(block.get("content"), list):
            marks += _marks_in(block["content"])
        if block.get(_MARK):
            marks.append(block[_MARK])
    return marks


def _end_mark(body: Json) -> Json | None:
    """Return the client's last breakpoint in the conversation, if it has one."""
    marks = (mark for message in reversed(body["messages"]) for mark in _marks_in(blocks_of(message["content"])))
    return body.get(_MARK) or next(marks, None)


def _mark_at(index: int, messages: list[Json], end_mark: Json | None) -> Json | None:
    """Return a breakpoint like the next one, as one that lasts longer may not follow one that lasts less long."""
    later = (mark for message in messages[index + 1 :] for mark in _marks_in(blocks_of(message["content"])))
    return next(later, end_mark)
